/* IPC handles: their cost, and their life cycle. The child exports, and the parent imports. */
#include "probe.h"

#include "pair.h"

#define ROUNDS 21
#define CHECKED (4 * KIB)

struct export {
    CUdeviceptr address;
    unsigned long long buffer_id;
    CUipcMemHandle handle;
};

static struct export export_new(size_t size, uint32_t seed)
{
    struct export export = {0};
    if (is_child) {
        export.address   = device_memory(size);
        export.buffer_id = attribute(export.address, CU_POINTER_ATTRIBUTE_BUFFER_ID);
        write_pattern(export.address, CHECKED, seed);
        CU(cuIpcGetMemHandle(&export.handle, export.address));
    }
    from_child(&export, sizeof export);
    return export;
}

static void free_in_child(struct export export)
{
    barrier();
    if (is_child) CU(cuMemFree(export.address));
    barrier();
}

static void costs(size_t size)
{
    double get[ROUNDS], open[ROUNDS], close[ROUNDS];
    for (int i = 0; i < ROUNDS; i++) {
        struct export export = {0};
        if (is_child) {
            export.address = device_memory(size);
            write_pattern(export.address + size - CHECKED, CHECKED, i);
            get[i] = ELAPSED_US(CU(cuIpcGetMemHandle(&export.handle, export.address)));
        }
        from_child(&export, sizeof export);
        if (!is_child) {
            CUdeviceptr mapped;
            open[i] = ELAPSED_US(CU(open_handle(&mapped, export.handle)));
            REQUIRE(has_pattern(mapped + size - CHECKED, CHECKED, i));
            close[i] = ELAPSED_US(CU(cuIpcCloseMemHandle(mapped)));
        }
        free_in_child(export);
    }
    from_child(get, sizeof get);
    if (!is_child)
        say("%4zu MiB: get %.1f us, open %.0f us, close %.0f us", size / MIB, median(get, ROUNDS),
            median(open, ROUNDS), median(close, ROUNDS));
}

static void handles(void)
{
    struct export export = export_new(4 * MIB, 1);
    CUdeviceptr first, second;
    CUipcMemHandle inner;
    if (is_child) {
        OBSERVE("opening one's own handle", open_handle(&first, export.handle));
        FACT("getting a handle again", "%.1f us",
             MEDIAN_US(ROUNDS, CU(cuIpcGetMemHandle(&inner, export.address + MIB))));
        FACT("an inner pointer has the same handle", "%s",
             yes_no(!memcmp(&inner, &export.handle, sizeof inner)));
    }
    from_child(&inner, sizeof inner);
    if (!is_child) {
        CU(open_handle(&first, inner));
        FACT("an inner pointer's handle opens at the base", "%s", yes_no(has_pattern(first, CHECKED, 1)));
        FACT("an import's type, legacy IPC and range", "%llu, %llu, %llu",
             attribute(first, CU_POINTER_ATTRIBUTE_MEMORY_TYPE),
             attribute(first, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE),
             attribute(first, CU_POINTER_ATTRIBUTE_RANGE_SIZE));
        OBSERVE("exporting an import", cuIpcGetMemHandle(&inner, first));
        CUresult again = open_handle(&second, export.handle);
        OBSERVE("opening a handle twice", again);
        if (!again) FACT("  at the same address", "%s", yes_no(first == second));
        for (int i = 0; i < 3; i++) OBSERVE("  closing it", cuIpcCloseMemHandle(first));
        OBSERVE("opening a handle of zeros", open_handle(&first, (CUipcMemHandle){0}));
    }
    free_in_child(export);
    if (!is_child) OBSERVE("opening a handle of freed memory", open_handle(&first, export.handle));
    barrier();
}

/* The driver packs small allocations into one block. */
static void neighbours(void)
{
    struct export a = export_new(CHECKED, 2), b = export_new(CHECKED, 3);
    if (!is_child) {
        CUdeviceptr first, second;
        FACT("two allocations of 4 KiB are apart by", "%lld bytes", (long long)(b.address - a.address));
        CU(open_handle(&first, a.handle));
        double time = ELAPSED_US(CU(open_handle(&second, b.handle)));
        REQUIRE(has_pattern(first, CHECKED, 2) && has_pattern(second, CHECKED, 3));
        FACT("  their imports are apart by", "%lld bytes", (long long)(second - first));
        FACT("  opening the second", "%.0f us", time);
        FACT("  its range", "%llu", attribute(second, CU_POINTER_ATTRIBUTE_RANGE_SIZE));
        CU(cuIpcCloseMemHandle(first));
        CU(cuIpcCloseMemHandle(second));
    }
    free_in_child(a);
    free_in_child(b);
}

/* Reads through an import only if its memory is still allocated, so that the GPU never faults. */
static void show_held(const char *when, long free_before, CUdeviceptr mapped, uint32_t seed)
{
    long held = free_before - free_mib();
    FACT(when, "%ld MiB still held", held);
    if (mapped && held >= 1000) FACT("  the import has the old data", "%s", yes_no(has_pattern(mapped, CHECKED, seed)));
}

static void free_while_open(void)
{
    CUdeviceptr mapped = 0, remapped;
    long before = free_mib();
    barrier();
    struct export old = export_new(GIB, 4);
    if (!is_child) CU(open_handle(&mapped, old.handle));
    free_in_child(old);
    if (!is_child) show_held("1 GiB freed while imported", before, mapped, 4);
    barrier();
    struct export new = export_new(GIB, 5);
    if (!is_child) {
        FACT("  allocated again: same address, buffer id, handle", "%s, %s, %s",
             yes_no(new.address == old.address), yes_no(new.buffer_id == old.buffer_id),
             yes_no(!memcmp(&new.handle, &old.handle, sizeof new.handle)));
        CUresult result = open_handle(&remapped, new.handle);
        OBSERVE("  opening the new handle beside the old", result);
        if (!result) {
            FACT("  it has the new data", "%s", yes_no(has_pattern(remapped, CHECKED, 5)));
            CU(cuIpcCloseMemHandle(remapped));
        }
        CU(cuIpcCloseMemHandle(mapped));
    }
    free_in_child(new);
    if (!is_child) show_held("  after closing", before, 0, 0);
    barrier();
}

static void exit_while_open(void)
{
    CUdeviceptr mapped = 0;
    struct export export = export_new(GIB, 6), unopened = export_new(4 * MIB, 7);
    if (!is_child) CU(open_handle(&mapped, export.handle));
    barrier();
    if (is_child) _exit(0);
    join();
    sleep(1);
    long before = free_mib();
    OBSERVE("opening a handle of a process that has ended", open_handle(&(CUdeviceptr){0}, unopened.handle));
    OBSERVE("closing an import of 1 GiB from it", cuIpcCloseMemHandle(mapped));
    FACT("  which released", "%ld MiB", free_mib() - before);
}

int main(void)
{
    split();
    start_context();
    costs(2 * MIB);
    costs(64 * MIB);
    costs(GIB);
    barrier();
    handles();
    neighbours();
    free_while_open();
    exit_while_open();
}
