/* What the steps share: checked driver calls, medians, and patterns in device memory. */
#define _GNU_SOURCE
#include <cuda.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
#define COUNT(array) (sizeof(array) / sizeof *(array))

/* Unbuffered, so that two processes print in order and a timeout loses nothing. */
#define say(format, ...) dprintf(STDOUT_FILENO, format "\n", ##__VA_ARGS__)

#define FAIL(format, ...) (say("%s:%d: " format, __FILE__, __LINE__, __VA_ARGS__), _exit(1))
#define REQUIRE(cond) ((cond) ? (void)0 : FAIL("failed: %s", #cond))
#define CU(call)                                                \
    ({                                                          \
        CUresult result_ = (call);                              \
        if (result_) FAIL("%s: %s", #call, error_name(result_)); \
    })

/* For a call whose result is the finding. */
#define OBSERVE(what, call) say("%-58s %s", what, error_name(call))
#define FACT(what, format, ...) say("%-58s " format, what, __VA_ARGS__)

#define ELAPSED_US(...) ({ double start_ = now_us(); __VA_ARGS__; now_us() - start_; })
#define MEDIAN_US(rounds, ...)                                                     \
    ({                                                                             \
        double times_[rounds];                                                     \
        for (int n_ = 0; n_ < (rounds); n_++) times_[n_] = ELAPSED_US(__VA_ARGS__); \
        median(times_, rounds);                                                    \
    })

static inline const char *error_name(CUresult result)
{
    static char text[80];
    const char *name = NULL;
    if (result == CUDA_SUCCESS) return "ok";
    cuGetErrorName(result, &name);
    snprintf(text, sizeof text, "%d %s", result, name ? name + strlen("CUDA_ERROR_") : "");
    return text;
}

static inline const char *yes_no(int yes)
{
    return yes ? "yes" : "no";
}

static inline _Noreturn void cannot_run(const char *why)
{
    say("cannot run: %s", why);
    _exit(77);
}

static inline double now_us(void)
{
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1e6 + t.tv_nsec * 1e-3;
}

static inline int by_value(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static inline double median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, by_value);
    return values[count / 2];
}

static inline void start_driver(void)
{
    CUresult result = cuInit(0);
    if (result) {
        OBSERVE("cuInit", result);
        cannot_run("there is no usable GPU");
    }
}

/* Makes the first GPU's primary context current, as the CUDA runtime does. */
static inline CUcontext start_context(void)
{
    CUcontext context;
    start_driver();
    CU(cuDevicePrimaryCtxRetain(&context, 0));
    CU(cuCtxSetCurrent(context));
    return context;
}

static inline CUstream new_stream(void)
{
    CUstream stream;
    CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

static inline CUevent new_event(void)
{
    CUevent event;
    CU(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    return event;
}

static inline void poll_event(CUevent event)
{
    CUresult result;
    while ((result = cuEventQuery(event)) == CUDA_ERROR_NOT_READY) {}
    CU(result);
}

static inline void copy_and_wait(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
{
    CU(cuMemcpyAsync(to, from, size, stream));
    CU(cuStreamSynchronize(stream));
}

/* Addresses are unified, so every kind of memory is named by a CUdeviceptr. */
static inline CUdeviceptr device_memory(size_t size)
{
    CUdeviceptr address;
    CU(cuMemAlloc(&address, size));
    return address;
}

static inline CUdeviceptr pinned_memory(size_t size)
{
    void *address;
    CU(cuMemHostAlloc(&address, size, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP));
    return (CUdeviceptr)address;
}

static inline CUdeviceptr pageable_memory(size_t size)
{
    void *address = mmap(NULL, size, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    REQUIRE(address != MAP_FAILED);
    return (CUdeviceptr)address;
}

static inline CUresult pin(CUdeviceptr address, size_t size)
{
    return cuMemHostRegister((void *)address, size,
                             CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
}

static inline CUdeviceptr registered_memory(size_t size)
{
    CUdeviceptr address = pageable_memory(size);
    CU(pin(address, size));
    return address;
}

/* One pointer attribute, or 0 if the driver leaves it unset. */
static inline unsigned long long attribute(CUdeviceptr address, CUpointer_attribute which)
{
    unsigned long long value = 0;
    CU(cuPointerGetAttributes(1, &which, (void *[]){&value}, address));
    return value;
}

/* Counts the whole GPU, so other programs on it disturb the figure. */
static inline long free_mib(void)
{
    size_t available, total;
    CU(cuMemGetInfo(&available, &total));
    return available / MIB;
}

static inline unsigned char *new_pattern(size_t size, uint32_t seed)
{
    unsigned char *bytes = malloc(size);
    REQUIRE(bytes);
    for (size_t i = 0; i < size; i++) bytes[i] = (seed = seed * 1664525 + 1013904223) >> 24;
    return bytes;
}

static inline void write_pattern(CUdeviceptr address, size_t size, uint32_t seed)
{
    unsigned char *bytes = new_pattern(size, seed);
    CU(cuMemcpy(address, (CUdeviceptr)bytes, size));
    CU(cuCtxSynchronize());
    free(bytes);
}

static inline int has_pattern(CUdeviceptr address, size_t size, uint32_t seed)
{
    unsigned char *expected = new_pattern(size, seed), *found = calloc(size, 1);
    CU(cuMemcpy((CUdeviceptr)found, address, size));
    int same = !memcmp(expected, found, size);
    free(expected);
    free(found);
    return same;
}

/* Fills the source with a pattern that no buffer has held before, and returns its seed. */
static inline uint32_t fresh_pattern(CUdeviceptr address, size_t size)
{
    static uint32_t seed = 1000;
    write_pattern(address, size, ++seed);
    return seed;
}
