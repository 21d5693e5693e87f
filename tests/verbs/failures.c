/* Cut rails, killed peers and aborted transfers. */
#include "fabric.h"
#include "log.h"

/* A probe is due after half the keepalive interval, and the adapter retries for 4 s. */
#define DETECTION_S 20

enum { UNPLUGGED, PORT_DOWN, TO_TCP };

static void repair(int unused)
{
    if (getenv("IN_GUEST"))
        shell("ip link set rail0 up && ip link set port0 master switch && "
              "until rdma link show rxe0/1 | grep -q ACTIVE; do sleep 0.1; done");
}

/* Messages of all sizes match any tag, so one that is lost, repeated or late fails the check. */
static void cut_in_mid_transfer(int how)
{
    enum { MESSAGES = 66, BEFORE_CUT = 12 };
    const int rails = how == TO_TCP ? 1 : 2;
    struct op op;

    use_the_switch(rails);
    if (how == TO_TCP)
        setenv("UCX_TLS", "rc,tcp", 1);
    start(UCP_ERR_HANDLING_MODE_FAILOVER);
    UNTIL(lanes_of("rc_verbs") == rails && lanes_of("tcp") == (how == TO_TCP));
    barrier();
    long before[] = {counter("rxe2", "rcvd_pkts"), counter("rxe3", "rcvd_pkts")};
    struct batch batch = rank == 0 ? send_batch(MESSAGES) : post_batch(MESSAGES);
    if (rank == 1) {
        UNTIL(batch.ops[BEFORE_CUT].done);
        shell(how == PORT_DOWN ? "ip link set rail0 down" : "ip link set port0 nomaster");
        int left = 0;
        for (int i = 0; i < MESSAGES; i++)
            left += !batch.ops[i].done;
        EXPECT(left > 0 && counter("rxe2", "rcvd_pkts") > before[0]);
        double cut_at = now();
        check_batch(batch);
        EXPECT(how == TO_TCP || counter("rxe3", "rcvd_pkts") > before[1]);
        note("%d messages open at the cut, done %.1f s later", left, now() - cut_at);
    } else {
        complete_batch(batch);
        COMPLETE(flush(&op));
    }
    UNTIL(lanes_of("rc_verbs") == rails - 1);
    barrier();
    EXPECT(!has_arrived(0, ANY));
    barrier();

    step("after the repair");
    if (rank == 0)
        repair(0);
    UNTIL(lanes_of("rc_verbs") == rails);
    long repaired = counter("rxe2", "rcvd_pkts");
    exercise();
    EXPECT(counter("rxe2", "rcvd_pkts") > repaired + 20);
    finish();
}

static void cut_without_failover(int unused)
{
    use_the_switch(1);
    start(UCP_ERR_HANDLING_MODE_PEER);
    exercise();
    if (rank == 0)
        shell("ip link set rail0 down");
    EXPECT(WITHIN(DETECTION_S, me.errors == 1));
    STATUS_IS(UCS_ERR_ENDPOINT_TIMEOUT, me.last_error);
    close_endpoint(&me.ep, UCP_EP_CLOSE_FLAG_FORCE);
    close_node();
}

enum { BUSY_CABLE, IDLE_CABLE, OWN_PORT };

/* Endpoints in mode NONE. The adapter's retries last 30 s, and an idle pair needs none. */
static void cut_for_a_while(int what)
{
    struct op send, receive;
    char in[8];

    use_the_switch(1);
    start(UCP_ERR_HANDLING_MODE_NONE);
    exercise();
    spin_for(3);
    barrier();
    watch_log();
    if (rank == 0)
        shell(what == OWN_PORT ? "ip link set rail0 down" : "ip link set port0 nomaster");
    spin_for(what == IDLE_CABLE ? 36 : 1);
    barrier();
    if (what != IDLE_CABLE) {
        if (rank == 0)
            tag_send(&send, filled(8, 1), 8, 1);
        else
            tag_recv(&receive, in, 8, 1, EXACT);
        spin_for(what == BUSY_CABLE ? 22 : 8);
        if (rank == 0)
            expect_one_line("WARN lost rxe0:1 192.0.2.2 localhost");
        barrier();
    }
    if (rank == 0)
        repair(0);
    if (what != IDLE_CABLE)
        COMPLETE(rank == 0 ? &send : &receive);
    barrier();
    exercise();
    spin_for(2);
    if (rank == 0 && what != IDLE_CABLE)
        expect_one_line("WARN restored rxe0:1 192.0.2.2");
    finish();
}

enum { ASLEEP, READING };

static void killed(int survivor)
{
    const size_t size = 16 * MIB;
    long before = packets();
    struct op op;

    me.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    start_as(UCP_FEATURE_WAKEUP, UCS_THREAD_MODE_SINGLE);
    (rank == 0 ? send_payload : recv_payload)(8, 1);
    barrier();
    if (rank == 1) {
        if (survivor == READING)
            tag_send(&op, allocate(size), size, 2);
        ASLEEP_UNTIL(false);
    }
    if (survivor == READING)
        UNTIL(has_arrived(2, EXACT));
    /* Neither the timer nor a probe that is answered wakes an idle worker. */
    for (begin_wait("an unbroken sleep"); survivor == ASLEEP && !sleep_on_efd(4000);)
        ucp_worker_progress(me.worker);
    expect_carried(before, 8);
    kill_rank(1);
    double killed_at = now();
    if (survivor == ASLEEP) {
        CHECK(!sleep_on_efd(1000 * DETECTION_S), "nothing woke the worker");
    } else {
        ASLEEP_UNTIL(PEER->gone);
        EXPECT(AWAIT(tag_recv(&op, allocate(size), size, 2, EXACT)) != UCS_OK);
    }
    while (me.errors == 0) {
        if (!ucp_worker_progress(me.worker))
            CHECK(!sleep_on_efd(1000 * DETECTION_S), "nothing woke the worker");
    }
    note("noticed after %.1f s", now() - killed_at);
    EXPECT(me.errors == 1 && now() - killed_at < DETECTION_S);
    close_endpoint(&me.ep, UCP_EP_CLOSE_FLAG_FORCE);
    close_node();
}

/* What waits for a dead peer's acknowledgement must leave buffers for the others. */
static void killed_beside_others(int unused)
{
    enum { MESSAGES = 200, SIZE = 4000 };
    static struct op ops[MESSAGES];
    static char buffer[SIZE];

    start(UCP_ERR_HANDLING_MODE_PEER);
    /* A lane that has run out of credits gets more of them than there are buffers. */
    for (int i = 0; i < MESSAGES; i++) {
        if (rank == 0)
            tag_send(&ops[i], buffer, SIZE, 1);
        else
            tag_recv(&ops[i], buffer, SIZE, 1, EXACT);
    }
    for (int i = 0; i < MESSAGES; i++)
        COMPLETE(&ops[i]);
    barrier();
    if (rank == 1)
        UNTIL(false);
    struct neighbour neighbour = open_neighbour();
    greet(neighbour);
    kill_rank(1);
    UNTIL(PEER->gone);
    for (int i = 0; i < MESSAGES; i++)
        tag_send(&ops[i], buffer, SIZE, 1);
    greet(neighbour);
    EXPECT(me.errors == 0);
    UNTIL(me.errors == 1);
}

/* The kernel takes a second to give up on each host that is down, which must delay no other. */
static void cut_while_dialling(int unused)
{
    enum { WORKERS = 12 };
    size_t size;

    use_the_switch(1);
    me.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    open_plain_node();
    if (rank == 0)
        shell("ip link set port0 nomaster && ip neighbour flush all");
    for (int i = 0; i < WORKERS; i++) {
        ucp_worker_h worker;
        ucp_address_t *address;

        if (rank == 0) {
            OK(try_connect(hear(&size), &me.ep));
            continue;
        }
        OK(ucp_worker_create(me.context, &(ucp_worker_params_t){0}, &worker));
        OK(ucp_worker_get_address(worker, &address, &size));
        tell(address, size);
    }
    if (rank == 0)
        greet(open_neighbour());
    EXPECT(me.errors == 0);
    barrier();
}

/* The sender takes its buffer back, so the receiver must not accept what it reads there. */
static void aborted_offer(int unused)
{
    const size_t size = MIB;
    void *buffer = filled(size, 1);
    ucp_ep_h second;
    struct op op;

    start(UCP_ERR_HANDLING_MODE_NONE);
    exercise();
    if (rank == 0) {
        ucp_ep_h first = me.ep;

        OK(try_connect(me.peer_address, &second));
        me.ep = second;
        tag_send(&op, buffer, size, 9);
        me.ep = first;
        OK(close_endpoint(&second, UCP_EP_CLOSE_FLAG_FORCE));
        STATUS_IS(UCS_ERR_CANCELED, AWAIT(&op));
        fill(buffer, size, 2);
    }
    barrier();
    if (rank == 1)
        STATUS_IS(UCS_ERR_MESSAGE_TRUNCATED, AWAIT(tag_recv(&op, buffer, size, 9, EXACT)));
    barrier();
    exercise();
    finish();
}

/* Once a forced close has ended a get, the adapter writes nothing more to its buffer. */
static void aborted_get(int unused)
{
    const size_t size = 4 * MIB;
    char *buffer = allocate(size);
    struct op op;

    start(UCP_ERR_HANDLING_MODE_NONE);
    struct region region = expose(filled(size, 1), size);
    struct remote remote = attach();
    COMPLETE(flush(&op));
    barrier();
    if (rank == 0) {
        get(&op, buffer, size, &remote, 0);
        OK(close_endpoint(&me.ep, UCP_EP_CLOSE_FLAG_FORCE));
        STATUS_IS(UCS_ERR_CANCELED, AWAIT(&op));
        memset(buffer, 0, size);
        spin_for(0.5);
        EXPECT(all_zero(buffer, size));
    }
    withdraw(region, remote);
    finish();
}

SCENARIOS = {
    {"killed_peer_while_asleep", killed, RC, ASLEEP, .timeout_s = 60, .overlaps = true},
    {"killed_peer_while_reading", killed, RC, READING, .timeout_s = 60, .overlaps = true},
    {"killed_peer_beside_others", killed_beside_others, RC, .timeout_s = 60, .overlaps = true},
    {"aborted_offer", aborted_offer, RC},
    {"aborted_get", aborted_get, RC},
    {"cut_cable", cut_in_mid_transfer, RC, UNPLUGGED, .timeout_s = 90, .before = repair},
    {"cut_port", cut_in_mid_transfer, RC, PORT_DOWN, .timeout_s = 90, .before = repair},
    {"cut_last_rail_for_tcp", cut_in_mid_transfer, RC, TO_TCP, .timeout_s = 90, .before = repair},
    {"cut_while_dialling", cut_while_dialling, RC, .before = repair},
    {"cut_for_a_while_busy", cut_for_a_while, RC, BUSY_CABLE, .timeout_s = 90, .before = repair},
    {"cut_for_a_while_idle", cut_for_a_while, RC, IDLE_CABLE, .timeout_s = 90, .before = repair},
    {"cut_for_a_while_port", cut_for_a_while, RC, OWN_PORT, .timeout_s = 90, .before = repair},
    {"cut_without_failover", cut_without_failover, RC, .timeout_s = 60, .before = repair,
     .after = repair},
};
REGISTER;
