/* 1,000 scattered blocks of 4 KiB: a copy for each, against one cuMemcpyBatchAsync. */
#include "probe.h"

#include "pair.h"

#if CUDA_VERSION >= 13000

#define BLOCKS 1000
#define BLOCK (4 * KIB)
/* Gaps keep the driver from merging neighbours. */
#define STRIDE (2 * BLOCK)
#define SPAN (BLOCKS * STRIDE)
#define ROUNDS 21

static CUstream stream;
static CUdeviceptr targets[BLOCKS], sources[BLOCKS];
static size_t sizes[BLOCKS];

static CUresult submit_batch(size_t first, size_t count, CUstream on)
{
    CUmemcpyAttributes order = {.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
    return cuMemcpyBatchAsync(targets + first, sources + first, sizes + first, count, &order,
                              &(size_t){0}, 1, on);
}

static void submit_all(size_t batch)
{
    for (size_t i = 0; i < BLOCKS; i += batch) {
        if (batch == 1) CU(cuMemcpyAsync(targets[i], sources[i], BLOCK, stream));
        else CU(submit_batch(i, batch, stream));
    }
}

static void check(CUdeviceptr to, uint32_t seed)
{
    unsigned char *expected = new_pattern(SPAN, seed), *found = malloc(SPAN);
    CU(cuMemcpy((CUdeviceptr)found, to, SPAN));
    for (size_t at = 0; at < SPAN; at += STRIDE) REQUIRE(!memcmp(expected + at, found + at, BLOCK));
    free(expected);
    free(found);
}

static void row(const char *name, CUdeviceptr to, CUdeviceptr from)
{
    static const size_t batches[] = {1, 50, BLOCKS};
    for (size_t i = 0; i < BLOCKS; i++) {
        targets[i] = to + i * STRIDE;
        sources[i] = from + i * STRIDE;
        sizes[i]   = BLOCK;
    }
    dprintf(STDOUT_FILENO, "%-20s", name);
    for (size_t b = 0; b < COUNT(batches); b++) {
        double submit[ROUNDS], done[ROUNDS];
        uint32_t seed = fresh_pattern(from, SPAN);
        for (int i = 0; i < ROUNDS; i++) {
            submit[i] = ELAPSED_US(submit_all(batches[b]));
            done[i]   = submit[i] + ELAPSED_US(CU(cuStreamSynchronize(stream)));
        }
        check(to, seed);
        dprintf(STDOUT_FILENO, " %7.0f /%6.0f", median(submit, ROUNDS), median(done, ROUNDS));
    }
    say(" %11.0f", MEDIAN_US(ROUNDS, copy_and_wait(to, from, BLOCKS * BLOCK, stream)));
}

int main(void)
{
    split();
    start_context();
    stream             = new_stream();
    CUdeviceptr device = device_memory(SPAN), pinned = pinned_memory(SPAN);
    CUdeviceptr peer   = exchange_memory(device);
    if (!is_child) {
        say("%-20s %15s %15s %15s %11s", "us: submit / done", "single copies", "batches of 50",
            "one batch", "contiguous");
        row("pinned to device", device, pinned);
        row("device to pinned", pinned, device);
        row("device to device", device_memory(SPAN), device);
        row("device to IPC", peer, device);
        row("IPC to device", device, peer);
        OBSERVE("a batch on the null stream", submit_batch(0, 2, NULL));
    }
    CU(cuIpcCloseMemHandle(peer));
    barrier();
    join();
}

#else

int main(void)
{
    cannot_run("it needs the cuda.h of CUDA 13");
}

#endif
