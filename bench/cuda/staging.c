/* Bandwidth through a pool of pinned blocks, by their size and how many are in flight. */
#include "probe.h"

#define TOTAL (64 * MIB)
#define MAX_DEPTH 4

static CUdeviceptr device, pool;
static char *host;
static CUstream stream;
static CUevent events[MAX_DEPTH];

/* With `touch`, the processor also copies each block, as a socket or a ring would. */
static void transfer(int to_device, size_t block, size_t depth, int touch)
{
    size_t count = TOTAL / block;
    for (size_t i = 0; i < count + depth; i++) {
        CUdeviceptr slot = pool + i % depth * block;
        if (i >= depth) {
            poll_event(events[i % depth]);
            if (touch && !to_device) memcpy(host + (i - depth) * block, (void *)slot, block);
        }
        if (i >= count) continue;
        if (touch && to_device) memcpy((void *)slot, host + i * block, block);
        if (to_device) CU(cuMemcpyAsync(device + i * block, slot, block, stream));
        else CU(cuMemcpyAsync(slot, device + i * block, block, stream));
        CU(cuEventRecord(events[i % depth], stream));
    }
}

/* Only a transfer that touches its blocks delivers the data, so that one is checked. */
static void table(int to_device)
{
    CUdeviceptr from = to_device ? (CUdeviceptr)host : device, to = to_device ? device : (CUdeviceptr)host;
    say("GB/s %s the device, with 1 to 4 blocks in flight: alone, and with a memcpy of each",
        to_device ? "to" : "from");
    for (size_t block = 64 * KIB; block <= 4 * MIB; block *= 2) {
        dprintf(STDOUT_FILENO, "%5zu KiB", block / KIB);
        for (int touch = 0; touch < 2; touch++)
            for (size_t depth = 1; depth <= MAX_DEPTH; depth++) {
                uint32_t seed = touch ? fresh_pattern(from, TOTAL) : 0;
                double time   = MEDIAN_US(9, transfer(to_device, block, depth, touch));
                REQUIRE(!touch || has_pattern(to, TOTAL, seed));
                dprintf(STDOUT_FILENO, "%s %6.1f", depth == 1 ? "   " : "", TOTAL / time / 1e3);
            }
        say();
    }
    FACT("one copy, of pageable memory", "%.1f GB/s",
         TOTAL / MEDIAN_US(9, copy_and_wait(to, from, TOTAL, stream)) / 1e3);
}

int main(void)
{
    start_context();
    stream = new_stream();
    device = device_memory(TOTAL);
    pool   = pinned_memory(MAX_DEPTH * 4 * MIB);
    host   = (char *)pageable_memory(TOTAL);
    for (int i = 0; i < MAX_DEPTH; i++) events[i] = new_event();
    write_pattern(pool, MAX_DEPTH * 4 * MIB, 1);
    table(1);
    table(0);
}
