/* What pinning costs, and whether two processes can both pin one memfd mapping. */
#include "probe.h"

#include "pair.h"

#define ROUNDS 11

static void costs(size_t size)
{
    double times[6][ROUNDS];
    CUdeviceptr private = pageable_memory(size), shared = shared_memory(size), pinned;
    for (int i = 0; i < ROUNDS; i++) {
        times[0][i] = ELAPSED_US(pinned = pinned_memory(size));
        times[1][i] = ELAPSED_US(CU(cuMemFreeHost((void *)pinned)));
        times[2][i] = ELAPSED_US(CU(pin(private, size)));
        times[3][i] = ELAPSED_US(CU(cuMemHostUnregister((void *)private)));
        times[4][i] = ELAPSED_US(CU(pin(shared, size)));
        times[5][i] = ELAPSED_US(CU(cuMemHostUnregister((void *)shared)));
    }
    dprintf(STDOUT_FILENO, "%6zu KiB", size / KIB);
    for (size_t c = 0; c < COUNT(times); c++) dprintf(STDOUT_FILENO, " %10.0f", median(times[c], ROUNDS));
    say();
}

static void misuse(void)
{
    CUdeviceptr memory = pageable_memory(MIB), device = device_memory(MIB);
    CU(pin(memory, 64 * KIB));
    OBSERVE("registering a range again", pin(memory, 64 * KIB));
    OBSERVE("registering an overlapping range", pin(memory + 32 * KIB, 64 * KIB));
    OBSERVE("registering an unaligned range", pin(memory + 512 * KIB + 1, 100));
    OBSERVE("a copy that is only partly registered", cuMemcpyAsync(device, memory, 128 * KIB, new_stream()));
    OBSERVE("unregistering what is not registered", cuMemHostUnregister((void *)(memory + 256 * KIB)));
    CU(cuCtxSynchronize());
}

int main(void)
{
    CUdeviceptr ring = shared_memory(MIB);
    split();
    start_context();
    CUdeviceptr device = device_memory(MIB);
    CU(pin(ring, MIB));
    if (is_child) {
        write_pattern(device, MIB, 1);
        copy_and_wait(ring, device, MIB, new_stream());
    }
    barrier();
    join();
    copy_and_wait(device, ring, MIB, new_stream());
    REQUIRE(has_pattern(device, MIB, 1));
    say("Two processes registered one memfd mapping, and moved data through it.");

    say("%-10s %10s %10s %10s %10s %10s %10s", "us", "allocate", "free", "register", "unregister",
        "memfd", "unregister");
    for (size_t size = 4 * KIB; size <= 16 * MIB; size *= 16) costs(size);
    misuse();
}
