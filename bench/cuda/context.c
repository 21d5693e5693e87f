/* What a context costs, what works without one, and what is left of CUDA after a fork. */
#include "probe.h"

#include "pair.h"

static CUdeviceptr device, pinned;
static CUstream stream;
static CUevent event;

static long resident_mib(void)
{
    long pages;
    FILE *file = fopen("/proc/self/statm", "r");
    REQUIRE(file && fscanf(file, "%*d %ld", &pages) == 1);
    fclose(file);
    return pages * sysconf(_SC_PAGESIZE) / MIB;
}

/* The parent watches the GPU's free memory while the child starts. */
static void cost(void)
{
    if (!is_child) start_context();
    long before = is_child ? 0 : free_mib();
    barrier();
    if (is_child) {
        double time = ELAPSED_US(start_driver());
        FACT("cuInit", "%.0f ms, %ld MiB resident", time / 1e3, resident_mib());
        time = ELAPSED_US(start_context());
        FACT("primary context", "%.0f ms, %ld MiB resident", time / 1e3, resident_mib());
    }
    barrier();
    if (!is_child) FACT("device memory of a context", "%ld MiB", before - free_mib());
    barrier();
    join();
}

static void try_calls(void)
{
    CUcontext context;
    CUdeviceptr base;
    CUipcMemHandle handle;
    CUpointer_attribute type = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    OBSERVE("  cuCtxGetCurrent", cuCtxGetCurrent(&context));
    OBSERVE("  cuPointerGetAttributes", cuPointerGetAttributes(1, &type, (void *[]){&base}, device));
    OBSERVE("  cuMemGetAddressRange", cuMemGetAddressRange(&base, &(size_t){0}, device));
    OBSERVE("  cuIpcGetMemHandle", cuIpcGetMemHandle(&handle, device));
    OBSERVE("  cuMemAlloc", cuMemAlloc(&base, 8));
    OBSERVE("  cuMemHostAlloc", cuMemHostAlloc(&(void *){0}, 8, 0));
    OBSERVE("  cuMemHostRegister", pin(pageable_memory(4 * KIB), 4 * KIB));
    OBSERVE("  cuStreamCreate", cuStreamCreate(&(CUstream){0}, CU_STREAM_NON_BLOCKING));
    OBSERVE("  cuEventCreate", cuEventCreate(&(CUevent){0}, 0));
    OBSERVE("  cuMemcpyAsync on the null stream", cuMemcpyAsync(pinned, device, 8, NULL));
}

static void try_stream_calls(uint32_t seed)
{
    CUresult copied = cuMemcpyAsync(pinned, device, 8, stream);
    OBSERVE("  cuMemcpyAsync on an existing stream", copied);
    OBSERVE("  cuStreamWriteValue32", cuStreamWriteValue32(stream, pinned + 8, 1, 0));
    OBSERVE("  cuEventRecord", cuEventRecord(event, stream));
    OBSERVE("  cuStreamSynchronize", cuStreamSynchronize(stream));
    OBSERVE("  cuEventQuery", cuEventQuery(event));
    REQUIRE(copied || !memcmp((void *)pinned, new_pattern(8, seed), 8));
}

/* In a child, as the driver may crash. */
static void in_fork(const char *title, void (*calls)(void))
{
    int status;
    say("%s", title);
    pid_t pid = fork();
    REQUIRE(pid >= 0);
    if (pid == 0) {
        alarm(20);
        calls();
        _exit(0);
    }
    REQUIRE(waitpid(pid, &status, 0) == pid);
    if (WIFSIGNALED(status)) say("  the next call ended the process: %s", strsignal(WTERMSIG(status)));
    else if (WEXITSTATUS(status)) _exit(WEXITSTATUS(status));
}

static void init_again(void)
{
    OBSERVE("  cuInit", cuInit(0));
    OBSERVE("  cuDevicePrimaryCtxRetain", cuDevicePrimaryCtxRetain(&(CUcontext){0}, 0));
    try_calls();
}

static void init_then_fork(void)
{
    start_driver();
    in_fork("In a child forked after cuInit alone:", init_again);
}

static void allocate(void)
{
    device = device_memory(MIB);
    pinned = pinned_memory(MIB);
    stream = new_stream();
    event  = new_event();
}

static void use_after_reset(void)
{
    unsigned long long old_id, new_id;
    CUcontext old = start_context();
    allocate();
    CU(cuCtxGetId(old, &old_id));
    CU(cuDevicePrimaryCtxReset(0));
    try_calls();
    CUcontext new = start_context();
    CU(cuCtxGetId(new, &new_id));
    FACT("  retained again: same handle, same id", "%s, %s", yes_no(new == old), yes_no(new_id == old_id));
    OBSERVE("  cuEventQuery of an old event", cuEventQuery(event));
    OBSERVE("  cuStreamQuery of an old stream", cuStreamQuery(stream));
}

int main(void)
{
    say("Before cuInit:");
    try_calls();
    in_fork("", init_then_fork);
    in_fork("After cuDevicePrimaryCtxReset:", use_after_reset);
    split();
    cost();

    CUcontext context;
    allocate();
    uint32_t seed = fresh_pattern(device, 8);
    CU(cuCtxPopCurrent(&context));
    say("With no current context:");
    try_calls();
    try_stream_calls(seed);
    FACT("push and pop of a context", "%.0f ns", MEDIAN_US(21, for (int i = 0; i < 1000; i++) {
        CU(cuCtxPushCurrent(context));
        CU(cuCtxPopCurrent(&context));
    }));
    CU(cuCtxPushCurrent(context));
    in_fork("In a child forked with a context:", init_again);
    FACT("the parent still works", "%s", yes_no(has_pattern(device, 8, seed)));
}
