/* VMM memory shared by descriptor. The child exports, and the parent imports. */
#include "probe.h"

#include "pair.h"
#include "vmm.h"

#include <errno.h>
#include <sys/syscall.h>

#define CHUNKS 32
#define SMALL (2 * MIB)

static void export_range(size_t size)
{
    double times[CHUNKS];
    CUdeviceptr range = reserve(CHUNKS * size), last = range + (CHUNKS - 1) * size;
    map_new_chunks(range, size, CHUNKS);
    write_pattern(range, CHUNKS * size, 1);
    for (int i = 0, fd; i < CHUNKS; i++) {
        times[i] = ELAPSED_US(CU(export_chunk(&fd, range + i * size)));
        descriptor_from_child(&fd);
    }
    say("%d chunks of %zu MiB, us for each: export %.0f", CHUNKS, size / MIB, median(times, CHUNKS));
    barrier();
    barrier();
    REQUIRE(has_pattern(last - 4 * KIB, 8 * KIB, 2));
    CU(cuMemUnmap(range, CHUNKS * size));
}

static void import_range(size_t size)
{
    double import[CHUNKS], map[CHUNKS];
    int fds[CHUNKS];
    CUdeviceptr range = reserve(CHUNKS * size), last = range + (CHUNKS - 1) * size;
    for (int i = 0; i < CHUNKS; i++) descriptor_from_child(&fds[i]);
    barrier();
    for (int i = 0; i < CHUNKS; i++) {
        CUmemGenericAllocationHandle chunk;
        import[i] = ELAPSED_US(CU(import_chunk(&chunk, fds[i])));
        map[i]    = ELAPSED_US(CU(cuMemMap(range + i * size, size, 0, chunk, 0)));
        CU(cuMemRelease(chunk));
        close(fds[i]);
    }
    double access = ELAPSED_US(allow_access(range, CHUNKS * size));
    REQUIRE(has_pattern(range, CHUNKS * size, 1));
    write_pattern(last - 4 * KIB, 8 * KIB, 2);
    double unmap = ELAPSED_US(CU(cuMemUnmap(range, CHUNKS * size)));
    say("  import %.0f, map %.1f, set access %.0f, unmap %.0f; one copy spans them all",
        median(import, CHUNKS), median(map, CHUNKS), access / CHUNKS, unmap / CHUNKS);
    barrier();
}

static void by_pidfd(void)
{
    int fd = -1;
    CUdeviceptr address = reserve(SMALL);
    if (is_child) {
        map_new_chunks(address, SMALL, 1);
        write_pattern(address, SMALL, 3);
        CU(export_chunk(&fd, address));
    }
    from_child(&fd, sizeof fd);
    if (!is_child) {
        int pidfd = syscall(SYS_pidfd_open, child, 0);
        fd        = pidfd < 0 ? -1 : syscall(SYS_pidfd_getfd, pidfd, fd, 0);
        FACT("pidfd_getfd from a child", "%s", fd < 0 ? strerror(errno) : "ok");
        if (fd >= 0) {
            CUmemGenericAllocationHandle chunk;
            CU(import_chunk(&chunk, fd));
            map_chunk(address, SMALL, chunk);
            REQUIRE(has_pattern(address, SMALL, 3));
        }
    }
    barrier();
}

static CUresult try_part(CUmemGenericAllocationHandle chunk, size_t offset)
{
    CUdeviceptr address = reserve(SMALL);
    CUresult result     = cuMemMap(address, SMALL, offset, chunk, 0);
    if (!result) CU(cuMemUnmap(address, SMALL));
    return result;
}

static void lifetime(void)
{
    int fd = -1;
    CUdeviceptr address = reserve(GIB);
    long before         = free_mib();
    barrier();
    if (is_child) {
        map_new_chunks(address, GIB, 1);
        write_pattern(address, MIB, 4);
        CU(export_chunk(&fd, address));
        CU(cuMemUnmap(address, GIB));
    }
    descriptor_from_child(&fd);
    barrier();
    if (!is_child) {
        CUmemGenericAllocationHandle chunk;
        FACT("1 GiB freed, with only its descriptor open", "%ld MiB still held", before - free_mib());
        CU(import_chunk(&chunk, fd));
        close(fd);
        OBSERVE("  mapping its first 2 MiB alone", try_part(chunk, 0));
        OBSERVE("  mapping its second 2 MiB alone", try_part(chunk, SMALL));
        map_chunk(address, GIB, chunk);
        FACT("  with only an import mapped", "%ld MiB still held", before - free_mib());
        REQUIRE(has_pattern(address, MIB, 4));
        CU(cuMemUnmap(address, GIB));
        FACT("  after unmapping", "%ld MiB still held", before - free_mib());
    }
    barrier();
}

static void ranges(void)
{
    CUdeviceptr range = reserve(8 * SMALL), inner = range + SMALL + 64, base;
    size_t size;
    int fd;
    map_new_chunks(range, SMALL, 4);
    say("In the second of 4 chunks of 2 MiB, in a reservation of 16 MiB:");
    CU(cuMemGetAddressRange(&base, &size, inner));
    FACT("  cuMemGetAddressRange", "%zu MiB at %llu MiB", size / MIB, (base - range) / MIB);
    FACT("  RANGE attributes", "%llu MiB at %llu MiB", attribute(inner, CU_POINTER_ATTRIBUTE_RANGE_SIZE) / MIB,
         (attribute(inner, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR) - range) / MIB);
    FACT("  MAPPING attributes", "%llu MiB at %llu MiB", attribute(inner, CU_POINTER_ATTRIBUTE_MAPPING_SIZE) / MIB,
         (attribute(inner, CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR) - range) / MIB);
    unsigned long long id = attribute(inner, CU_POINTER_ATTRIBUTE_BUFFER_ID);
    FACT("  same buffer id as the first chunk", "%s", yes_no(id == attribute(range, CU_POINTER_ATTRIBUTE_BUFFER_ID)));
    CU(cuMemUnmap(range + SMALL, SMALL));
    map_new_chunks(range + SMALL, SMALL, 1);
    FACT("  same buffer id with a new chunk in its place", "%s",
         yes_no(id == attribute(inner, CU_POINTER_ATTRIBUTE_BUFFER_ID)));
    CU(export_chunk(&fd, inner));
    OBSERVE("importing one's own descriptor", import_chunk(&(CUmemGenericAllocationHandle){0}, fd));
    OBSERVE("importing another kind of descriptor", import_chunk(&(CUmemGenericAllocationHandle){0}, link_fd));
}

int main(void)
{
    split();
    start_context();
    (is_child ? export_range : import_range)(SMALL);
    (is_child ? export_range : import_range)(20 * MIB);
    by_pidfd();
    lifetime();
    join();
    ranges();
}
