/* Which copies wait for the GPU's next time slice, while another process runs a kernel. */
#include "probe.h"

#include "pair.h"

#define ROUNDS 21

/* Spins until the host sets a word, or for ten seconds, so that it cannot hold the GPU for long. */
static const char spin_ptx[] =
    ".version 7.0\n.target sm_70\n.address_size 64\n"
    ".visible .entry spin(.param .u64 stop) {\n"
    "  .reg .u64 word, now, deadline; .reg .u32 value; .reg .pred more;\n"
    "  ld.param.u64 word, [stop];\n"
    "  mov.u64 deadline, %globaltimer;\n"
    "  add.u64 deadline, deadline, 10000000000;\n"
    "again:\n"
    "  ld.volatile.u32 value, [word];\n"
    "  mov.u64 now, %globaltimer;\n"
    "  setp.lt.u64 more, now, deadline;\n"
    "  setp.eq.and.u32 more, value, 0, more;\n"
    "  @more bra again;\n"
    "  ret;\n"
    "}\n";

static CUstream stream;
static CUevent event;
static CUdeviceptr word;

static void by_synchronize(void)
{
    CU(cuStreamSynchronize(stream));
}

static void by_event(void)
{
    CU(cuEventRecord(event, stream));
    poll_event(event);
}

static void by_stream_write(void)
{
    static uint32_t sequence;
    CU(cuStreamWriteValue32(stream, word, ++sequence, 0));
    while (__atomic_load_n((uint32_t *)word, __ATOMIC_ACQUIRE) != sequence) {}
}

static void row(const char *name, CUdeviceptr to, CUdeviceptr from, void (*wait)(void))
{
    static const size_t sizes[] = {8, 4 * KIB, 16 * KIB, 32 * KIB, 64 * KIB, MIB};
    dprintf(STDOUT_FILENO, "%-32s", name);
    for (size_t s = 0; s < COUNT(sizes); s++) {
        uint32_t seed = fresh_pattern(from, sizes[s]);
        double time   = MEDIAN_US(ROUNDS, CU(cuMemcpyAsync(to, from, sizes[s], stream)); wait());
        REQUIRE(has_pattern(to, sizes[s], seed));
        dprintf(STDOUT_FILENO, " %8.1f", time);
    }
    say();
}

static void run_kernel(void)
{
    CUmodule module;
    CUfunction spin;
    CU(cuModuleLoadData(&module, spin_ptx));
    CU(cuModuleGetFunction(&spin, module, "spin"));
    CU(cuLaunchKernel(spin, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&word}, NULL));
    barrier();
    barrier();
    REQUIRE(cuStreamQuery(stream) == CUDA_ERROR_NOT_READY);
    __atomic_store_n((uint32_t *)word, 1, __ATOMIC_RELEASE);
    by_synchronize();
}

int main(void)
{
    split();
    start_context();
    stream = new_stream();
    event  = new_event();
    word   = pinned_memory(4);
    *(uint32_t *)word = 0;
    if (is_child) {
        run_kernel();
    } else {
        CUdeviceptr device = device_memory(MIB), other = device_memory(MIB), pinned = pinned_memory(MIB);
        barrier();
        say("%-32s %8s %8s %8s %8s %8s %8s", "us", "8 B", "4 KiB", "16 KiB", "32 KiB", "64 KiB", "1 MiB");
        row("device to device", other, device, by_synchronize);
        row("pinned to device", device, pinned, by_synchronize);
        row("device to pinned", pinned, device, by_synchronize);
        row("device to pinned, event", pinned, device, by_event);
        row("device to pinned, stream write", pinned, device, by_stream_write);
        barrier();
    }
    join();
}
