/* Small copies: the time to submit one, and the time until it has completed. */
#include "probe.h"

#define ROUNDS 501
#define LARGEST (64 * KIB)

static void row(const char *name, CUdeviceptr to, CUdeviceptr from, CUstream stream)
{
    static const size_t sizes[] = {8, 256, 4 * KIB, 16 * KIB, LARGEST};
    dprintf(STDOUT_FILENO, "%-22s", name);
    for (size_t s = 0; s < COUNT(sizes); s++) {
        double submit[ROUNDS], done[ROUNDS];
        uint32_t seed = fresh_pattern(from, sizes[s]);
        for (int i = 0; i < ROUNDS; i++) {
            submit[i] = ELAPSED_US(CU(cuMemcpyAsync(to, from, sizes[s], stream)));
            done[i]   = submit[i] + ELAPSED_US(CU(cuStreamSynchronize(stream)));
        }
        REQUIRE(has_pattern(to, sizes[s], seed));
        dprintf(STDOUT_FILENO, " %6.1f /%5.1f", median(submit, ROUNDS), median(done, ROUNDS));
    }
    say();
}

int main(void)
{
    start_context();
    CUstream stream    = new_stream();
    CUdeviceptr device = device_memory(LARGEST), pinned = pinned_memory(LARGEST);
    CUdeviceptr registered = registered_memory(LARGEST), pageable = pageable_memory(LARGEST);
    say("%-22s %13s %13s %13s %13s %13s", "us: submit / done", "8 B", "256 B", "4 KiB", "16 KiB", "64 KiB");
    row("pinned to device", device, pinned, stream);
    row("registered to device", device, registered, stream);
    row("pageable to device", device, pageable, stream);
    row("device to pinned", pinned, device, stream);
    row("device to registered", registered, device, stream);
    row("device to pageable", pageable, device, stream);
    row("device to device", device_memory(LARGEST), device, stream);
    OBSERVE("a copy past the end of an allocation", cuMemcpyAsync(pinned, device + 8, LARGEST, stream));
    OBSERVE("a copy of no bytes", cuMemcpyAsync(pinned, device, 0, stream));
}
