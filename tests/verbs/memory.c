/* The registration cache, and the limit on locked memory. */
#include "fabric.h"
#include "log.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/shm.h>

#define SIZE (68 * KIB)

static void *map_at(void *address, int flags, int fd)
{
    void *memory = mmap(address, SIZE, PROT_READ | PROT_WRITE, flags, fd, 0);

    SETUP(memory != MAP_FAILED && (!address || memory == address));
    return memory;
}

static void *map_private(void *address)
{
    return map_at(address, MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0), -1);
}

static void pass(void *buffer, size_t size, uint64_t seed)
{
    struct op op;

    if (rank == 0) {
        fill(buffer, size, seed);
        COMPLETE(tag_send(&op, buffer, size, 1));
    } else {
        COMPLETE(tag_recv(&op, buffer, size, 1, EXACT));
        verify(buffer, size, seed);
    }
}

/* The kernel numbers registrations in a rising series, so one that was made anew would show. */
static void registered_once(int cached)
{
    const int rounds = cached ? 1000 : 10;
    void *buffer = map_private(NULL);
    long before = packets();

    /* This splits the mapping, as NumPy's advice does to its arrays. */
    SETUP(madvise((char *)buffer + 4 * KIB, SIZE - 4 * KIB, MADV_DONTDUMP) == 0);
    /* Each rail has a registration of its own, and a second may come up late. */
    setenv("UCX_MAX_RNDV_RAILS", "1", 1);
    if (!cached)
        setenv("FERROLANE_REGISTRATION_CACHE", "0", 1);
    start(UCP_ERR_HANDLING_MODE_PEER);
    pass(buffer, SIZE, 0);
    long first = registration_of(SIZE);
    EXPECT((first != 0) == cached);
    for (int round = 1; round < rounds; round++)
        pass(buffer, SIZE, round);
    expect_carried(before, rounds * SIZE);
    EXPECT(registration_of(SIZE) == first);
    if (cached) {
        SETUP(munmap(buffer, SIZE) == 0);
        UNTIL(registration_of(SIZE) == 0);
    }
    finish();
}

enum { UNMAP, MAP_OVER, DISCARD, MOVE, CUT_FILE, ATTACH_OVER, OTHER_THREAD, WAYS };
enum { ROUNDS = 6 };

static void *unmap(void *buffer)
{
    SETUP(munmap(buffer, SIZE) == 0);
    return NULL;
}

/* Takes the address as soon as it is free, while the other thread may still be in its call. */
static void map_behind_other_thread(void *buffer)
{
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
    pthread_t thread;

    SETUP(pthread_create(&thread, NULL, unmap, buffer) == 0 && pthread_detach(thread) == 0);
    begin_wait("the address");
    while (mmap(buffer, SIZE, PROT_READ | PROT_WRITE, flags, -1, 0) != buffer)
        sched_yield();
}

/* The kernel reports this to nobody. */
static void attach_over(char *buffer)
{
    int segment = shmget(IPC_PRIVATE, 8 * KIB, 0600);

    SETUP(segment >= 0 && shmat(segment, buffer + 16 * KIB, SHM_REMAP) == buffer + 16 * KIB);
}

static void replace_pages(void *buffer, int way, int round, int file)
{
    if (way == UNMAP)
        SETUP(munmap(buffer, SIZE) == 0);
    if (way == MOVE)
        SETUP(mremap(buffer, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, map_private(NULL)) != MAP_FAILED);
    if (way == DISCARD)
        SETUP(madvise((char *)buffer + 4 * KIB, 8 * KIB, MADV_DONTNEED) == 0);
    else if (way == CUT_FILE)
        SETUP(ftruncate(file, 0) == 0 && ftruncate(file, SIZE) == 0);
    else if (way == ATTACH_OVER && round % 2)
        attach_over(buffer);
    else if (way == OTHER_THREAD)
        map_behind_other_thread(buffer);
    else
        map_private(buffer);
}

/* Both the sender's and the receiver's buffer get new pages at the old address. */
static void remapped(int unused)
{
    int file = memfd_create("buffer", 0);
    long before = packets();

    SETUP(file >= 0 && ftruncate(file, SIZE) == 0);
    start(UCP_ERR_HANDLING_MODE_PEER);
    for (int way = 0; way < WAYS; way++) {
        void *buffer = way == CUT_FILE ? map_at(NULL, MAP_SHARED, file) : map_private(NULL);

        step("way %d", way);
        pass(buffer, SIZE, 100 * way);
        EXPECT((registration_of(SIZE) != 0) == (way != CUT_FILE));
        for (int round = 1; round <= ROUNDS; round++) {
            replace_pages(buffer, way, round, file);
            pass(buffer, SIZE, 100 * way + round);
        }
        SETUP(munmap(buffer, SIZE) == 0);
    }
    expect_carried(before, WAYS * ROUNDS * SIZE);
    finish();
}

static void bounded(int unused)
{
    setenv("FERROLANE_REGISTRATION_CACHE", "1M", 1);
    start(UCP_ERR_HANDLING_MODE_PEER);
    exercise();
    long before = status_kib("VmPin");
    for (int round = 0; round < 100; round++)
        pass(map_private(NULL), SIZE, round);
    EXPECT(before > 0 && status_kib("VmPin") - before < 1500);
    finish();
}

/* Root may lock any amount, so the rank gives that up. */
static void limit_locked_memory(rlim_t bytes)
{
    const uid_t nobody = 65534;

    if (getenv("IN_GUEST"))
        shell("chmod a+rw /dev/infiniband/*");
    SETUP(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){bytes, bytes}) == 0);
    SETUP(geteuid() != 0 || setuid(nobody) == 0);
    watch_log();
}

static void little_locked_memory(int unused)
{
    const size_t size = 6 * MIB;
    char *buffer = allocate(size);
    struct op op;

    limit_locked_memory(4 * MIB);
    start(UCP_ERR_HANDLING_MODE_PEER);
    pass(buffer, size, 1);
    struct region region = expose(buffer, size);
    struct remote remote = attach();
    expect_one_line("register ulimit");
    char *copy = allocate(100 * KIB);
    COMPLETE(get(&op, copy, 100 * KIB, &remote, 0));
    verify(copy, 100 * KIB, 1);
    withdraw(region, remote);
    finish();
}

static void no_locked_memory(int unused)
{
    setenv("UCX_TLS", "rc,tcp", 1);
    setenv("UCX_NET_DEVICES", "all", 1);
    limit_locked_memory(64 * KIB);
    start(UCP_ERR_HANDLING_MODE_PEER);
    expect_one_line("verbs ulimit");
    exercise();
    EXPECT(lanes_of("rc_verbs") == 0);
    finish();
}

SCENARIOS = {
    {"cache_1000_sends_register_once", registered_once, RC, true, .timeout_s = 90},
    {"cache_off", registered_once, RC, false},
    {"cache_remapped_buffers", remapped, RC, .timeout_s = 60},
    {"cache_is_bounded", bounded, RC},
    {"little_locked_memory", little_locked_memory, RC},
    {"no_locked_memory", no_locked_memory, RC},
};
REGISTER;
