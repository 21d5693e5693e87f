/* Peers that die, stop or leave. Rank 1 is the victim. */
#include "peer.h"

/* Longer than PATIENCE_S, so that a late answer is reported with its delay. */
enum { GIVE_UP_S = 25, TIMEOUT_S = 35 };
enum { LARGE_COUNT = 8, LARGE = 16 * MIB };

static double await_death(void)
{
    while (!PEER->gone)
        idle();
    return now();
}

static void check_in_time(const char *what, bool happened, double died)
{
    CHECK(happened, "no %s within %d s; %d error callbacks", what, GIVE_UP_S, me.errors);
    CHECK(now() - died < PATIENCE_S, "%s only after %.1f s", what, now() - died);
}

#define SOON(what, died, condition)                                                                \
    check_in_time(what, WITHIN((died) + GIVE_UP_S - now(), condition), died)

/* The error is reported once, later sends fail, and the endpoint can still be closed. */
static void check_aftermath(double died)
{
    struct op op;

    step("afterwards");
    SOON("error callback", died, me.errors > 0);
    note("'%s' after %.3f s", ucs_status_string(me.last_error), now() - died);
    CHECK(AWAIT(tag_send(&op, "late", 4, 0)) != UCS_OK, "a send to a dead peer succeeded");
    spin_for(0.1);
    CHECK(me.errors == 1, "%d error callbacks", me.errors);
    close_endpoint(&me.ep, UCP_EP_CLOSE_FLAG_FORCE);
    close_node();
}

static void killed_idle(int unused)
{
    start(UCP_ERR_HANDLING_MODE_PEER);
    exercise();
    spin_for(0.1);
    barrier();
    if (rank == 1)
        kill_rank(1);
    check_aftermath(await_death());
}

static void send_large(struct op ops[LARGE_COUNT])
{
    void *buffer = filled(LARGE, 0);

    for (int i = 0; i < LARGE_COUNT; i++)
        tag_send(&ops[i], buffer, LARGE, i);
}

/* The receiver dies as the first message starts to land, never having matched the others. */
static void killed_receiving(int unused)
{
    struct op ops[LARGE_COUNT];

    start(UCP_ERR_HANDLING_MODE_PEER);
    exercise();
    if (rank == 1) {
        volatile char *buffer = allocate(LARGE);

        UNTIL(has_arrived(LARGE_COUNT - 1, EXACT));
        tag_recv(&ops[0], (void *)buffer, LARGE, 0, EXACT);
        UNTIL(buffer[0] != 0);
        kill_rank(1);
    }
    send_large(ops);
    UNTIL(PEER->gone);
    double died = now();
    for (int i = 0; i < LARGE_COUNT; i++) {
        step("message %d", i);
        SOON("send completion", died, ops[i].done);
        CHECK(AWAIT(&ops[i]) != UCS_OK || i == 0, "send %d succeeded but was never matched", i);
    }
    check_aftermath(died);
}

/* The sender dies as the first message starts to land. The others are received after that. */
static void killed_sending(int unused)
{
    ucp_tag_message_h messages[LARGE_COUNT];
    ucp_tag_recv_info_t info;
    struct op ops[LARGE_COUNT];
    double died = 0;

    start(UCP_ERR_HANDLING_MODE_PEER);
    exercise();
    if (rank == 1) {
        send_large(ops);
        UNTIL(false);
    }
    for (int i = 0; i < LARGE_COUNT; i++)
        UNTIL((messages[i] = ucp_tag_probe_nb(me.worker, i, EXACT, 1, &info)));
    for (int i = 0; i < LARGE_COUNT; i++) {
        char *buffer = allocate(LARGE);

        step("message %d", i);
        msg_recv(&ops[i], buffer, LARGE, messages[i]);
        if (i == 0) {
            UNTIL(*(volatile char *)buffer != 0);
            kill_rank(1);
            died = await_death();
        }
        SOON("receive completion", died, ops[i].done);
        if (AWAIT(&ops[i]) == UCS_OK)
            verify(buffer, LARGE, 0);
        free(buffer);
    }
    check_aftermath(died);
}

static void killed_both(int unused)
{
    start(UCP_ERR_HANDLING_MODE_NONE);
    exercise();
    fill(expose(NULL, MIB).base, MIB, rank);
    struct remote remote = attach();
    void *buffer = allocate(MIB);
    struct op op;
    barrier();
    COMPLETE(get(&op, buffer, MIB, &remote, 0));
    verify(buffer, MIB, 1 - rank);
    barrier();
    kill_rank(rank);
}

/* The scenario has a /dev/shm and an IPC namespace of its own, so both began empty. */
static void check_nothing_left(int unused)
{
    FILE *table = fopen("/proc/sysvipc/shm", "r");
    int files = count_entries("/dev/shm"), segments = -1; /* the heading */

    SETUP(table != NULL);
    for (int c; (c = getc(table)) != EOF;)
        segments += c == '\n';
    CHECK(files == 0 && segments == 0, "left %d files in /dev/shm and %d SysV segments", files,
          segments);
}

static void stopped_receiver(int unused)
{
    enum { MESSAGES = 1100 };
    atomic_long *resumed = &board->value[0];

    start(UCP_ERR_HANDLING_MODE_PEER);
    exercise();
    if (rank == 0) {
        barrier();
        SETUP(kill(PEER->pid, SIGSTOP) == 0);
        struct batch sends = send_batch(MESSAGES);
        spin_for(2);
        EXPECT(!*resumed);
        SETUP(kill(PEER->pid, SIGCONT) == 0);
        complete_batch(sends);
    } else {
        struct batch receives = post_batch(MESSAGES);

        barrier();
        check_batch(receives);
        *resumed = true;
    }
    finish();
}

/* Rank 0 connects, sends and closes. Only then does rank 1 make its first endpoint. */
static void connect_after_close(int unused)
{
    void *buffer = rank == 1 ? filled(MIB, 2) : allocate(MIB);
    struct op op;

    open_plain_node();
    swap_addresses();
    if (rank == 0) {
        connect_peer();
        send_payload(MIB, 1);
        OK(close_endpoint(&me.ep, 0));
        barrier();
        tag_recv(&op, buffer, MIB, 2, EXACT);
    } else {
        recv_payload(MIB, 1);
        barrier();
        connect_peer();
        tag_send(&op, buffer, MIB, 2);
    }
    CHECK(WITHIN(PATIENCE_S, op.done), "1 MiB on the new endpoint: no result within 5 s");
    COMPLETE(&op);
    verify(buffer, MIB, 2);
    finish();
}

/* Asking to hear about a peer's death should not cost an application its atomics. */
static void atomics_in_peer_mode(int unused)
{
    static uint64_t word = 40;
    uint64_t addend = 2, fetched = 0;
    struct op op;

    start(UCP_ERR_HANDLING_MODE_PEER);
    struct region region = expose(&word, sizeof word);
    struct remote remote = attach();
    COMPLETE(atomic(&op, UCP_ATOMIC_OP_ADD, &addend, &fetched, sizeof word, &remote, 0));
    ucp_rkey_destroy(remote.rkey);
    barrier();
    EXPECT(fetched == 40 && word == 42);
    OK(ucp_mem_unmap(me.context, region.memh));
    finish();
}

SCENARIOS = {
    {"killed_idle", killed_idle, SHM | TCP, .timeout_s = TIMEOUT_S, .overlaps = true},
    {"killed_receiving", killed_receiving, SHM | TCP, .timeout_s = TIMEOUT_S, .overlaps = true},
    {"killed_sending", killed_sending, SHM | TCP, .timeout_s = TIMEOUT_S, .overlaps = true},
    {"killed_leaves_nothing", killed_both, SHM, .after = check_nothing_left},
    {"stopped_receiver", stopped_receiver, SHM | TCP, .overlaps = true},
    {"connect_after_peer_closed", connect_after_close, SHM | TCP, .overlaps = true},
    {"atomics_in_peer_mode", atomics_in_peer_mode, SHM | TCP, .overlaps = true},
};
REGISTER;
