/* What the driver says about each kind of memory, and what asking costs. */
#include "probe.h"

#include "vmm.h"

#define A(name) CU_POINTER_ATTRIBUTE_##name
#define SIZE (2 * MIB)

static struct kind {
    const char *name;
    CUdeviceptr address;
} kinds[12];
static int kind_count;

static void add(const char *name, CUdeviceptr address)
{
    kinds[kind_count++] = (struct kind){name, address};
}

static void add_vmm(const char *name, CUmemLocation location, CUmemAllocationHandleType handle_type)
{
    CUmemGenericAllocationHandle chunk;
    CUresult result = create_chunk(&chunk, SIZE, location, handle_type);
    if (result) {
        OBSERVE(name, result);
        return;
    }
    CUdeviceptr address = reserve(4 * SIZE);
    map_chunk(address, SIZE, chunk);
    add(name, address);
}

static void add_kinds(void)
{
    CUdeviceptr managed, pooled;
    CU(cuMemAllocManaged(&managed, 64 * KIB, CU_MEM_ATTACH_GLOBAL));
    CU(cuMemAllocAsync(&pooled, SIZE, NULL));
    CU(cuCtxSynchronize());
    add("pageable", pageable_memory(SIZE));
    add("pinned", pinned_memory(SIZE));
    add("registered", registered_memory(SIZE));
    add("device", device_memory(SIZE));
    add("managed", managed);
    add("pool", pooled);
    add_vmm("VMM", on_device, DESCRIPTOR);
    add_vmm("VMM, private", on_device, CU_MEM_HANDLE_TYPE_NONE);
    add_vmm("VMM on host", (CUmemLocation){.type = CU_MEM_LOCATION_TYPE_HOST_NUMA}, DESCRIPTOR);
    for (int i = 0; i < kind_count; i++) {
        uint32_t seed = fresh_pattern(kinds[i].address, 4 * KIB);
        REQUIRE(has_pattern(kinds[i].address, 4 * KIB, seed));
    }
    add("reserved", reserve(SIZE));
    add("freed", device_memory(SIZE));
    CU(cuMemFree(kinds[kind_count - 1].address));
}

/* The kernel answers EFAULT where a load would crash. */
static int cpu_can_read(CUdeviceptr address)
{
    int fds[2];
    REQUIRE(pipe(fds) == 0);
    int can = write(fds[1], (void *)address, 1) == 1;
    close(fds[0]);
    close(fds[1]);
    return can;
}

/* Prints "-" if the driver writes nothing, and "set" for a handle or an address. */
static void show_attribute(CUdeviceptr address, CUpointer_attribute which)
{
    const uint64_t poison = 0xa5a5a5a5a5a5a5a5;
    uint64_t value        = poison;
    CUresult result       = cuPointerGetAttributes(1, &which, (void *[]){&value}, address);
    int width             = 8;
    while (width && (uint8_t)(value >> 8 * (width - 1)) == 0xa5) width--;
    if (width < 8) value &= (1ull << 8 * width) - 1;

    char text[24] = "-";
    if (result) snprintf(text, sizeof text, "error%d", result);
    else if (value >> 32 || (value && (which == A(CONTEXT) || which == A(MEMPOOL_HANDLE))))
        snprintf(text, sizeof text, "set/%d", width);
    else if (width) snprintf(text, sizeof text, "%d/%d", (int)value, width);
    dprintf(STDOUT_FILENO, " %10s", text);
}

static void show_attributes(void)
{
    static const struct {
        const char *name;
        CUpointer_attribute which;
    } columns[] = {
        {"type", A(MEMORY_TYPE)},       {"context", A(CONTEXT)},
        {"managed", A(IS_MANAGED)},     {"ordinal", A(DEVICE_ORDINAL)},
        {"buffer id", A(BUFFER_ID)},    {"legacy IPC", A(IS_LEGACY_CUDA_IPC_CAPABLE)},
        {"handles", A(ALLOWED_HANDLE_TYPES)}, {"pool", A(MEMPOOL_HANDLE)},
        {"range", A(RANGE_SIZE)},       {"mapping", A(MAPPING_SIZE)},
    };
    dprintf(STDOUT_FILENO, "%-13s", "value/bytes");
    for (size_t c = 0; c < COUNT(columns); c++) dprintf(STDOUT_FILENO, " %10s", columns[c].name);
    say(" CPU reads");
    for (int i = 0; i < kind_count; i++) {
        dprintf(STDOUT_FILENO, "%-13s", kinds[i].name);
        for (size_t c = 0; c < COUNT(columns); c++) show_attribute(kinds[i].address + 64, columns[c].which);
        say(" %s", yes_no(cpu_can_read(kinds[i].address)));
    }
}

/* A thousand calls in microseconds are one call in nanoseconds. */
static double query_ns(CUdeviceptr address, unsigned count)
{
    CUpointer_attribute which[] = {A(MEMORY_TYPE), A(IS_MANAGED), A(DEVICE_ORDINAL), A(CONTEXT),
                                   A(BUFFER_ID),   A(RANGE_START_ADDR), A(RANGE_SIZE)};
    uint64_t values[COUNT(which)];
    void *results[COUNT(which)];
    for (size_t i = 0; i < COUNT(which); i++) results[i] = &values[i];
    return MEDIAN_US(21, for (int i = 0; i < 1000; i++) cuPointerGetAttributes(count, which, results, address));
}

static void show_costs(CUcontext context)
{
    say("\n%-13s %8s %8s %11s %9s   result of: singular, cuIpcGetMemHandle, VMM export", "ns",
        "1 attr", "7 attrs", "no context", "singular");
    for (int i = 0; i < kind_count; i++) {
        CUdeviceptr address = kinds[i].address;
        unsigned type;
        int fd;
        CU(cuCtxSetCurrent(NULL));
        double bare                  = query_ns(address, 7);
        unsigned long long bare_type = attribute(address, A(MEMORY_TYPE));
        CU(cuCtxSetCurrent(context));
        REQUIRE(bare_type == attribute(address, A(MEMORY_TYPE)));
        double singular = MEDIAN_US(21, for (int n = 0; n < 1000; n++)
                                            cuPointerGetAttribute(&type, A(MEMORY_TYPE), address));
        say("%-13s %8.0f %8.0f %11.0f %9.0f   %d, %d, %d", kinds[i].name, query_ns(address, 1),
            query_ns(address, 7), bare, singular, cuPointerGetAttribute(&type, A(MEMORY_TYPE), address),
            cuIpcGetMemHandle(&(CUipcMemHandle){0}, address), export_chunk(&fd, address));
    }
}

int main(void)
{
    CUdeviceptr host = pageable_memory(SIZE);
    FACT("query of a host pointer before cuInit", "%.0f ns", query_ns(host, 7));
    start_driver();
    FACT("the same after cuInit, before any context", "%.0f ns", query_ns(host, 7));
    CUcontext context = start_context();
    add_kinds();
    show_attributes();
    show_costs(context);
    for (int i = 0; i < 1000; i++) device_memory(SIZE);
    FACT("query of a host pointer among 1,000 allocations", "%.0f ns", query_ns(host, 7));
}
