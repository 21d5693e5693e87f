/* Four ways to learn that a copy of 8 bytes from the device has completed. */
#include "probe.h"

#include <sys/eventfd.h>

#define ROUNDS 1001

static CUstream stream;
static CUevent event;
static CUdeviceptr word;
static uint32_t sequence;
static int wakeup;

static void nothing(void) {}

static void synchronize(void)
{
    CU(cuStreamSynchronize(stream));
}

static void record_event(void)
{
    CU(cuEventRecord(event, stream));
}

static void query_event(void)
{
    poll_event(event);
}

static void write_word(void)
{
    CU(cuStreamWriteValue32(stream, word, ++sequence, 0));
}

static void poll_word(void)
{
    while (__atomic_load_n((uint32_t *)word, __ATOMIC_ACQUIRE) != sequence) {}
}

static void wake(void *unused)
{
    (void)unused;
    eventfd_write(wakeup, 1);
}

static void launch_wake(void)
{
    CU(cuLaunchHostFunc(stream, wake, NULL));
}

static void sleep_until_woken(void)
{
    REQUIRE(eventfd_read(wakeup, &(eventfd_t){0}) == 0);
}

/* Each round copies another value, so a signal that overtakes its data fails the check. */
static void row(const char *name, void (*signal)(void), void (*wait)(void))
{
    CUdeviceptr device = device_memory(8 * ROUNDS), host = pinned_memory(8);
    unsigned char *expected = new_pattern(8 * ROUNDS, fresh_pattern(device, 8 * ROUNDS));
    double submit[ROUNDS], done[ROUNDS];
    for (int i = 0; i < ROUNDS; i++) {
        done[i] = ELAPSED_US(CU(cuMemcpyAsync(host, device + 8 * i, 8, stream)));
        submit[i] = ELAPSED_US(signal());
        done[i] += submit[i] + ELAPSED_US(wait());
        REQUIRE(!memcmp((void *)host, expected + 8 * i, 8));
    }
    say("%-34s %8.1f %14.1f", name, median(submit, ROUNDS), median(done, ROUNDS));
    free(expected);
}

/* A host function that waits for us holds the stream, so the event stays pending. */
static void hold_stream(void *unused)
{
    (void)unused;
    sleep_until_woken();
}

static void query_costs(void)
{
    CU(cuLaunchHostFunc(stream, hold_stream, NULL));
    record_event();
    FACT("cuEventQuery, pending", "%.0f ns", MEDIAN_US(21, for (int i = 0; i < 1000; i++)
                                                 REQUIRE(cuEventQuery(event) == CUDA_ERROR_NOT_READY)));
    wake(NULL);
    synchronize();
    FACT("cuEventQuery, complete", "%.0f ns",
         MEDIAN_US(21, for (int i = 0; i < 1000; i++) CU(cuEventQuery(event))));
    OBSERVE("cuEventQuery, never recorded", cuEventQuery(new_event()));
}

static void call_driver(void *result)
{
    *(CUresult *)result = cuEventQuery(event);
}

int main(void)
{
    start_context();
    stream = new_stream();
    event  = new_event();
    word   = pinned_memory(4);
    *(uint32_t *)word = 0;
    REQUIRE((wakeup = eventfd(0, 0)) >= 0);
    say("%-34s %8s %14s", "us", "submit", "copy and wait");
    row("cuStreamSynchronize", nothing, synchronize);
    row("event, polled", record_event, query_event);
    row("stream write to a pinned word", write_word, poll_word);
    row("host function to an eventfd", launch_wake, sleep_until_woken);
    query_costs();

    CUresult result;
    CU(cuLaunchHostFunc(stream, call_driver, &result));
    synchronize();
    OBSERVE("cuEventQuery inside a host function", result);
}
