/* Which calls are refused, and which spoil the capture, while another thread captures a graph. */
#include "probe.h"

#include <pthread.h>

static CUcontext context;
static CUstream stream;
static CUevent event;
static CUdeviceptr device, pinned;

#define CALLS(X)                                                                  \
    X(query, "cuPointerGetAttributes",                                            \
      cuPointerGetAttributes(1, &(CUpointer_attribute){CU_POINTER_ATTRIBUTE_MEMORY_TYPE}, \
                             (void *[]){&(unsigned){0}}, device))                 \
    X(copy, "cuMemcpyAsync", cuMemcpyAsync(pinned, device, 8, stream))            \
    X(write, "cuStreamWriteValue32", cuStreamWriteValue32(stream, pinned, 1, 0))  \
    X(record, "cuEventRecord", cuEventRecord(event, stream))                      \
    X(poll, "cuEventQuery", cuEventQuery(event))                                  \
    X(wait, "cuStreamSynchronize", cuStreamSynchronize(stream))                   \
    X(create, "cuStreamCreate", cuStreamCreate(&(CUstream){0}, CU_STREAM_NON_BLOCKING)) \
    X(allocate, "cuMemAlloc", cuMemAlloc(&(CUdeviceptr){0}, 8))                   \
    X(allocate_host, "cuMemHostAlloc", cuMemHostAlloc(&(void *){0}, 8, 0))        \
    X(pin, "cuMemHostRegister", pin(pageable_memory(4 * KIB), 4 * KIB))           \
    X(export, "cuIpcGetMemHandle", cuIpcGetMemHandle(&(CUipcMemHandle){0}, device)) \
    X(wait_all, "cuCtxSynchronize", cuCtxSynchronize())

#define DEFINE(id, name, call) static CUresult try_##id(void) { return call; }
#define ENTRY(id, name, call) {name, try_##id},
CALLS(DEFINE)

static const struct {
    const char *name;
    CUresult (*call)(void);
} calls[] = {CALLS(ENTRY)};

struct attempt {
    CUresult (*call)(void);
    CUstreamCaptureMode mode;
    CUresult result;
};

static void *other_thread(void *argument)
{
    struct attempt *attempt = argument;
    CU(cuCtxSetCurrent(context));
    CU(cuThreadExchangeStreamCaptureMode(&attempt->mode));
    attempt->result = attempt->call();
    return NULL;
}

static void during_capture(CUresult (*call)(void), CUstreamCaptureMode mode)
{
    struct attempt attempt = {call, mode, CUDA_SUCCESS};
    CUstream captured      = new_stream();
    CUgraph graph;
    pthread_t thread;
    CU(cuEventRecord(event, stream));
    CU(cuStreamSynchronize(stream));
    CU(cuStreamBeginCapture(captured, CU_STREAM_CAPTURE_MODE_GLOBAL));
    CU(cuMemsetD8Async(device, 1, 8, captured));
    REQUIRE(pthread_create(&thread, NULL, other_thread, &attempt) == 0);
    pthread_join(thread, NULL);
    dprintf(STDOUT_FILENO, " %8d /%4d", attempt.result, cuStreamEndCapture(captured, &graph));
    CU(cuStreamDestroy(captured));
}

int main(void)
{
    context = start_context();
    stream  = new_stream();
    event   = new_event();
    device  = device_memory(MIB);
    pinned  = pinned_memory(MIB);
    say("%-30s %14s %14s", "result: call / end of capture", "default mode", "relaxed mode");
    for (size_t i = 0; i < COUNT(calls); i++) {
        dprintf(STDOUT_FILENO, "%-30s", calls[i].name);
        during_capture(calls[i].call, CU_STREAM_CAPTURE_MODE_GLOBAL);
        during_capture(calls[i].call, CU_STREAM_CAPTURE_MODE_RELAXED);
        say();
    }
    REQUIRE(has_pattern(device, MIB, fresh_pattern(device, MIB)));
}
