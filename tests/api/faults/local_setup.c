/* Setting up between neighbours: shortages in the handshake, a wrong pid, and keys of a stopped owner. */
#include "log.h"

#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define is_ready (board->value[0])

static pid_t said_pid;
static bool lacks_peer_pidfd;

/* As some sandboxes and older kernels answer. */
int getsockopt(int socket, int level, int name, void *value, socklen_t *length)
{
    enum { PEER_PIDFD = 77 };

    if (lacks_peer_pidfd && level == SOL_SOCKET && name == PEER_PIDFD)
        return errno = ENOPROTOOPT, -1;
    int result = syscall(SYS_getsockopt, socket, level, name, value, length);
    if (result == 0 && said_pid && level == SOL_SOCKET && name == SO_PEERCRED)
        ((struct ucred *)value)->pid = said_pid;
    return result;
}

/* Both ranks have their buffers at the same addresses, so a copy with the wrong pid succeeds. */
static void exchange_twin_buffers(void)
{
    static char out[4 * MIB], in[4 * MIB];
    struct op send, receive;

    for (int round = 0; round < 4; round++) {
        fill(out, sizeof out, 2 * round + rank);
        tag_send(&send, out, sizeof out, 1);
        UNTIL(has_arrived(1, EXACT));
        barrier();
        /* A sender that is away leaves the whole copy to its receiver. */
        ASLEEP_UNTIL(is_ready >= 2 * round + rank);
        tag_recv(&receive, in, sizeof in, 1, EXACT);
        is_ready++;
        COMPLETE(&receive);
        COMPLETE(&send);
        verify(in, sizeof in, 2 * round + peer_rank);
        barrier();
    }
}

static void socket_names_own_pid(int in_own_namespace)
{
    if (in_own_namespace)
        enter_pid_namespace();
    said_pid = getpid();
    start(UCP_ERR_HANDLING_MODE_PEER);
    exchange_twin_buffers();
    finish();
}

static void sleep_for_ever(int unused)
{
    pause();
}

static void socket_names_a_stranger(int unused)
{
    said_pid = fork_child(sleep_for_ever, 0);
    lacks_peer_pidfd = true;
    start(UCP_ERR_HANDLING_MODE_PEER);
    exchange_twin_buffers();
    SETUP(kill(said_pid, SIGKILL) == 0 && waitpid(said_pid, NULL, 0) == said_pid);
    spin_for(0.2);
    exercise();
    finish();
}

static void leave_address_space(long spare)
{
    struct rlimit limit;

    SETUP(getrlimit(RLIMIT_AS, &limit) == 0);
    limit.rlim_cur = spare < 0 ? limit.rlim_max : (rlim_t)(status_kib("VmSize") * KIB + spare);
    SETUP(setrlimit(RLIMIT_AS, &limit) == 0);
}

/* Each step of the handshake fails in its turn on rank 0, while both ranks dial and send. */
static void short_in_handshake(int of_memory)
{
    for (int spare = 0; spare < 8; spare++) {
        char got[8];
        struct op send, receive;

        step("%d spare", spare);
        me.err_mode = UCP_ERR_HANDLING_MODE_PEER;
        open_plain_node();
        swap_addresses();
        tag_recv(&receive, got, sizeof got, 1, EXACT);
        char *payload = filled(sizeof got, rank);
        if (rank == 0)
            of_memory ? leave_address_space(spare * spare * 300 * KIB) : leave_descriptors(spare);
        barrier();
        if (rank == 0)
            spin_for(0.03);
        connect_peer();
        tag_send(&send, payload, sizeof got, 1);
        spin_for(0.1);
        of_memory ? leave_address_space(-1) : return_descriptors();
        COMPLETE(&send);
        COMPLETE(&receive);
        verify(got, sizeof got, peer_rank);
        finish();
    }
}

/* The callee can accept a call, but cannot take the descriptors that come with it. */
static void callee_stays_short(int has_network)
{
    struct op op;

    open_plain_node();
    swap_addresses();
    if (rank == 1)
        leave_descriptors(3);
    barrier();
    if (rank == 1) {
        CHECK(WITHIN(30, is_ready), "the caller has stopped");
        return_descriptors();
        recv_payload(8, 1);
    } else {
        watch_log();
        connect_peer();
        tag_send(&op, filled(8, 1), 8, 1);
        spin_for(12);
        if (has_network)
            COMPLETE(&op);
        expect_one_line(has_network ? "WARN network descriptors" : "WARN so far descriptors");
        is_ready = true;
        COMPLETE(&op);
        EXPECT((strcmp(transport_of(me.ep), "tcp") == 0) == has_network);
    }
    barrier();
}

/* A context that was made with the last descriptors still knows its neighbours. */
static void context_made_in_shortage(int unused)
{
    ucp_params_t params = {UCP_PARAM_FIELD_FEATURES, FEATURES};
    ucs_status_t status = UCS_ERR_IO_ERROR;

    for (int spare = rank == 0 ? 0 : 64; status != UCS_OK; spare++) {
        EXPECT(spare <= 64);
        leave_descriptors(spare);
        status = ucp_init(&params, NULL, &me.context);
        return_descriptors();
    }
    OK(ucp_worker_create(me.context, &(ucp_worker_params_t){0}, &me.worker));
    swap_addresses();
    connect_peer();
    exercise();
    finish();
}

/* The callee's child holds the socket at which the call waits. */
static void callee_dies_before_answer(int unused)
{
    struct op op;

    me.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    open_plain_node();
    swap_addresses();
    if (rank == 1) {
        fork_child(sleep_for_ever, 0);
        is_ready = true;
        raise(SIGSTOP);
    }
    ASLEEP_UNTIL(is_ready);
    usleep(100000);
    connect_peer();
    tag_send_sync(&op, "message", 8, 1);
    spin_for(0.2);
    EXPECT(!op.done);
    kill_rank(1);
    CHECK(WITHIN(PATIENCE_S, op.done && me.errors > 0), "the death went unnoticed");
}

/* With `is_hidden`, the owner's files are out of sight, and it has to be asked for them. */
static void keys_of_stopped_owner(int is_hidden)
{
    enum { KEYS = 2000 };
    static ucp_rkey_h keys[KEYS];
    uint64_t one = 1, old, *word;
    struct op op;

    start(UCP_ERR_HANDLING_MODE_PEER);
    exercise();
    if (rank == 1) {
        struct region region = expose(NULL, 4 * KIB);

        barrier();
        EXPECT(*(uint64_t *)region.base == 2);
        return;
    }
    struct remote remote = hear_remote();
    if (is_hidden)
        mount_fresh("tmpfs", "/proc", NULL);
    SETUP(kill(PEER->pid, SIGSTOP) == 0);
    usleep(100000);
    double start = now();
    for (int i = 0; i < KEYS; i++) {
        OK(ucp_ep_rkey_unpack(me.ep, remote.packed_key, &keys[i]));
        CHECK(now() - start < 1.9, "%d keys took %.1f s", i + 1, now() - start);
    }
    if (!is_hidden)
        OK(ucp_rkey_ptr(keys[0], remote.address, (void **)&word));
    SETUP(kill(PEER->pid, SIGCONT) == 0);
    UNTIL(ucp_rkey_ptr(keys[0], remote.address, (void **)&word) == UCS_OK);
    __atomic_fetch_add(word, 1, __ATOMIC_SEQ_CST);
    /* With its mapping, the key needs its owner no more. */
    SETUP(kill(PEER->pid, SIGSTOP) == 0);
    usleep(100000);
    remote.rkey = keys[0];
    COMPLETE(atomic(&op, UCP_ATOMIC_OP_OR, &one, &old, sizeof one, &remote, 0));
    SETUP(kill(PEER->pid, SIGCONT) == 0);
    remote.rkey = keys[1];
    COMPLETE(atomic(&op, UCP_ATOMIC_OP_ADD, &one, &old, sizeof one, &remote, 0));
    EXPECT(old == 1);
    OK(ucp_ep_rkey_unpack(me.ep, remote.packed_key, &keys[0]));
    OK(ucp_rkey_ptr(keys[0], remote.address, (void **)&word));
    EXPECT(*word == 2);
    barrier();
}

SCENARIOS = {
    {"local_socket_names_own_pid", socket_names_own_pid, SHM, false},
    {"local_socket_names_own_pid_1", socket_names_own_pid, SHM, true},
    {"local_socket_names_a_stranger", socket_names_a_stranger, SHM},
    {"local_handshake_short_of_descriptors", short_in_handshake, SHM, false},
    {"local_handshake_short_of_memory", short_in_handshake, SHM, true},
    {"local_callee_stays_short", callee_stays_short, SHM, false, 60, true},
    {"local_callee_stays_short", callee_stays_short, SHM_TCP, true, 60, true},
    {"local_context_made_in_shortage", context_made_in_shortage, SHM},
    {"local_callee_dies_before_answer", callee_dies_before_answer, SHM},
    {"local_keys_of_stopped_owner", keys_of_stopped_owner, SHM, false},
    {"local_keys_of_stopped_hidden_owner", keys_of_stopped_owner, SHM, true},
};
REGISTER;
