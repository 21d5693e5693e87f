/* Whether a program's blocking copy has landed when it returns, as seen from another stream. */
#include "probe.h"

#define ROUNDS 1000

static void count_stale(const char *name, CUdeviceptr from, size_t size)
{
    CUstream stream    = new_stream();
    CUdeviceptr device = device_memory(size), seen = pinned_memory(8), last = size - 8;
    int stale          = 0;
    for (uint64_t i = 1; i <= ROUNDS; i++) {
        CU(cuMemcpy(from + last, (CUdeviceptr)&i, 8));
        CU(cuCtxSynchronize());
        CU(cuMemcpy(device, from, size));
        copy_and_wait(seen, device + last, 8, stream);
        stale += *(uint64_t *)seen != i;
        CU(cuCtxSynchronize());
        copy_and_wait(seen, device + last, 8, stream);
        REQUIRE(*(uint64_t *)seen == i);
    }
    FACT(name, "%d of %d reads were stale", stale, ROUNDS);
    CU(cuMemFree(device));
}

static void table(const char *title)
{
    say("%s", title);
    count_stale("  4 KiB from pageable memory", pageable_memory(4 * KIB), 4 * KIB);
    count_stale("  1 MiB from pageable memory", pageable_memory(MIB), MIB);
    count_stale("  64 MiB from device memory", device_memory(64 * MIB), 64 * MIB);

    CUstream stream = new_stream();
    CUdeviceptr to = device_memory(16 * MIB), from = pinned_memory(16 * MIB);
    FACT("  submitting an asynchronous copy of 16 MiB", "%.1f us",
         MEDIAN_US(21, CU(cuMemcpyAsync(to, from, 16 * MIB, stream))));
    CU(cuStreamSynchronize(stream));
}

int main(void)
{
    start_context();
    table("By default:");
    CU(cuCtxSetFlags(CU_CTX_SYNC_MEMOPS));
    table("With CU_CTX_SYNC_MEMOPS:");
}
