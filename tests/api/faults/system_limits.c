/* A limit of the system gives a fallback or a status, never a signal. */
#include "log.h"

#include <fcntl.h>
#include <malloc.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>

/* Only the soft limit is set, so that the scenario can lift it. */
static void limit(int resource, rlim_t value)
{
    struct rlimit limits;

    SETUP(getrlimit(resource, &limits) == 0);
    limits.rlim_cur = value < limits.rlim_max ? value : limits.rlim_max;
    SETUP(setrlimit(resource, &limits) == 0);
}

static void share_memory(void)
{
    char *in = allocate(MIB);
    struct op op;
    void *mapped;

    exercise();
    EXPECT(strcmp(transport_of(me.ep), "shm") == 0);
    struct region region = expose(NULL, MIB);
    struct remote remote = attach();
    OK(ucp_rkey_ptr(remote.rkey, remote.address, &mapped));
    fill(mapped, MIB, rank);
    barrier();
    verify(region.base, MIB, peer_rank);
    COMPLETE(get(&op, in, MIB, &remote, 0));
    verify(in, MIB, rank);
    withdraw(region, remote);
}

static void file_size(int bytes)
{
    limit(RLIMIT_FSIZE, bytes);
    start(UCP_ERR_HANDLING_MODE_NONE);
    share_memory();
    finish();
    barrier();
    char line[512];
    FILE *segments = fopen("/proc/sysvipc/shm", "r");
    SETUP(segments && fgets(line, sizeof line, segments));
    CHECK(!fgets(line, sizeof line, segments), "a segment is left: %s", line);
}

static void file_size_lowered_on_one_side(int unused)
{
    open_plain_node();
    if (rank == 0)
        limit(RLIMIT_FSIZE, 0);
    swap_addresses();
    connect_peer();
    share_memory();
    finish();
}

/* Segments do not reach another IPC namespace, though the same ids are in use there. */
static void file_size_without_segments(int unused)
{
    SETUP(unshare(CLONE_NEWIPC) == 0);
    watch_log();
    limit(RLIMIT_FSIZE, 2 * KIB);
    open_plain_node();
    swap_addresses();
    if (rank == 1)
        recv_payload(8, 1);
    connect_peer();
    if (rank == 0) {
        send_payload(8, 1);
        expect_one_line("WARN share memory ulimit");
    }
    exercise();
    EXPECT(strcmp(transport_of(me.ep), "tcp") == 0);
    struct region region = expose(NULL, MIB);
    struct remote remote = attach();
    struct op op;
    COMPLETE(put(&op, filled(MIB, rank), MIB, &remote, 0));
    COMPLETE(flush(&op));
    barrier();
    verify(region.base, MIB, peer_rank);
    withdraw(region, remote);
    finish();
}

static void file_size_and_fixed_place(int unused)
{
    char *place = mmap(NULL, 2 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ucp_mem_map_params_t params = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                      UCP_MEM_MAP_PARAM_FIELD_FLAGS,
        .address = memset(place, 1, 2 * MIB),
        .length = MIB,
        .flags = UCP_MEM_MAP_ALLOCATE | UCP_MEM_MAP_FIXED,
    };
    ucp_mem_h memh;

    limit(RLIMIT_FSIZE, 0);
    open_plain_node();
    OK(ucp_mem_map(me.context, &params, &memh));
    EXPECT(all_zero(place, MIB) && place[MIB] == 1);
    OK(ucp_mem_unmap(me.context, memh));
    close_node();
}

static void log_an_error(void)
{
    sigset_t signals;
    struct region region;

    open_plain_node();
    STATUS_IS(UCS_ERR_NO_MEMORY, try_map(&region, NULL, SIZE_MAX / 4));
    close_node();
    SETUP(sigprocmask(SIG_BLOCK, NULL, &signals) == 0);
    EXPECT(!sigismember(&signals, SIGPIPE) && !sigismember(&signals, SIGXFSZ));
}

static void log_to_closed_pipe(int unused)
{
    int ends[2];

    signal(SIGPIPE, SIG_DFL);
    SETUP(pipe(ends) == 0 && close(ends[0]) == 0 && dup2(ends[1], STDOUT_FILENO) >= 0);
    log_an_error();
}

/* The library appends both to its log and to the file that `ferrolane run` names. */
static void log_to_full_file(int unused)
{
    watch_log();
    mount_fresh("tmpfs", "/dev/shm", NULL);
    SETUP(creat("/dev/shm/witness", 0600) >= 0);
    SETUP(setenv("FERROLANE_RUN_WITNESS", "/dev/shm/witness", true) == 0);
    limit(RLIMIT_FSIZE, 0);
    log_an_error();
}

static void *hoard_heap(void)
{
    void *list = NULL, **block;

    limit(RLIMIT_AS, status_kib("VmSize") * KIB);
    for (size_t size = MIB; size >= sizeof list; size = size > KIB ? size / 2 : size - sizeof list)
        while ((block = malloc(size)))
            *block = list, list = block;
    return list;
}

static void return_heap(void *list)
{
    limit(RLIMIT_AS, RLIM_INFINITY);
    for (void *next; list; list = next)
        next = *(void **)list, free(list);
}

/* Not a byte is left while a peer calls, and while the program asks for more of everything. */
static void heap_is_used_up(int unused)
{
    static char memory[KIB];
    ucp_params_t params = {UCP_PARAM_FIELD_FEATURES, FEATURES};
    ucp_context_h context;
    ucp_worker_h worker;
    struct region region;
    struct op op;

    open_plain_node();
    swap_addresses();
    if (rank == 1) {
        ASLEEP_UNTIL(board->value[0]);
        connect_peer();
        send_payload(8, 1);
    } else {
        char got[8];

        tag_recv(&op, got, sizeof got, 1, EXACT);
        void *hoard = hoard_heap();
        board->value[0] = true;
        STATUS_IS(UCS_ERR_NO_MEMORY, ucp_init(&params, NULL, &context));
        STATUS_IS(UCS_ERR_NO_MEMORY,
                  ucp_worker_create(me.context, &(ucp_worker_params_t){0}, &worker));
        for (int tries = 0; try_map(&region, memory, sizeof memory) != UCS_ERR_NO_MEMORY; tries++)
            EXPECT(tries < 100);
        spin_for(0.2);
        return_heap(hoard);
        COMPLETE(&op);
        connect_peer();
    }
    exercise();
    finish();
}

/* The handshake is over and the peer has sent, but the worker has not looked yet. */
static void heap_is_used_up_after_handshake(int unused)
{
    char got[8];
    struct op op;

    open_plain_node();
    swap_addresses();
    if (rank == 1) {
        ASLEEP_UNTIL(board->value[0]);
        connect_peer();
        send_payload(sizeof got, 1);
        board->value[1] = true;
    } else {
        tag_recv(&op, got, sizeof got, 1, EXACT);
        board->value[0] = true;
        ASLEEP_UNTIL(board->value[1]);
        void *hoard = hoard_heap();
        spin_for(0.2);
        return_heap(hoard);
        COMPLETE(&op);
        verify(got, sizeof got, 1);
        connect_peer();
    }
    exercise();
    void *hoard = hoard_heap();
    finish();
    return_heap(hoard);
}

/* The C library would otherwise fall back on space that it has set aside for other threads. */
static void use_one_arena(int unused)
{
    SETUP(mallopt(M_ARENA_MAX, 1) == 1);
}

SCENARIOS = {
    {"limit_file_size_0", file_size, SHM_TCP, 0},
    {"limit_file_size_64k", file_size, SHM, 64 * KIB},
    {"limit_file_size_lowered", file_size_lowered_on_one_side, SHM},
    {"limit_file_size_without_segments", file_size_without_segments, SHM_TCP},
    {"limit_file_size_and_fixed_place", file_size_and_fixed_place, SHM, .alone = true},
    {"limit_log_to_closed_pipe", log_to_closed_pipe, LOOP},
    {"limit_log_to_full_file", log_to_full_file, LOOP},
    {"limit_heap_used_up", heap_is_used_up, SHM | TCP, .before = use_one_arena},
    {"limit_heap_used_up_after_handshake", heap_is_used_up_after_handshake, SHM,
     .before = use_one_arena},
};
REGISTER;
