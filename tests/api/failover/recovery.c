/* Links that come back, and endpoints that end while a lane is being given up. */
#include "network.h"
#include "peer.h"

#define stage (board->value[0])
#define rounds (board->value[1])
#define rounds_wanted (board->value[2])

enum { ROUND_BYTES = MIB, RECOVERY_S = 15 };

static void await_rounds(long more)
{
    long goal = rounds + more;

    CHECK(WITHIN(RECOVERY_S, rounds >= goal), "no traffic for %d s", RECOVERY_S);
}

static void cut_each_in_turn(int how)
{
    enter_host(1);
    await_rounds(5);
    for (int rail = 0; rail < RAILS; rail++) {
        step("link %d cut", rail);
        cut_rail(rail, how);
        double cut_at = now();
        await_rounds(3);
        note("resumed after %.2f s", now() - cut_at);
        step("link %d repaired", rail);
        repair_rail(rail, how);
        size_t before = rail_bytes(rail);
        CHECK(WITHIN(RECOVERY_S, rail_bytes(rail) > before + 4 * MIB), "it was not taken back");
    }
    rounds_wanted = rounds + 3;
}

static void steady_traffic(int unused)
{
    live_on_own_host();
    start(UCP_ERR_HANDLING_MODE_FAILOVER);
    for (long round = 0;; round++) {
        bool last = rounds_wanted && round >= rounds_wanted;
        struct op op;

        if (rank == 0) {
            send_payload(ROUND_BYTES, 2 * round);
            COMPLETE(tag_recv(&op, &last, sizeof last, 2 * round + 1, EXACT));
            rounds++;
        } else {
            recv_payload(ROUND_BYTES, 2 * round);
            COMPLETE(tag_send(&op, &last, sizeof last, 2 * round + 1));
        }
        if (last)
            break;
    }
    finish();
}

static void cut_all_for_a_while(int unused)
{
    UNTIL(stage == RANKS);
    for (int rail = 0; rail < RAILS; rail++)
        cut_rail(rail, SILENT_DROP);
    stage++;
    sleep(3);
    for (int rail = 0; rail < RAILS; rail++)
        repair_rail(rail, SILENT_DROP);
}

static ucs_status_t exercise_in_handler(void *done, const void *header, size_t header_size,
                                        void *data, size_t size, const ucp_am_recv_param_t *param)
{
    stage++;
    UNTIL(stage > RANKS);
    exercise();
    *(bool *)done = true;
    return UCS_OK;
}

/* Neither rank leaves its handler between the loss of all links and their return. */
static void repaired_inside_handlers(int unused)
{
    bool done = false;
    struct op op;

    live_on_own_host();
    start(UCP_ERR_HANDLING_MODE_FAILOVER);
    on_am(1, 0, exercise_in_handler, &done);
    exercise();
    barrier();
    am_send(&op, 1, NULL, 0, NULL, 0, 0);
    UNTIL(done);
    finish();
}

enum { SENDING = 1, CUT, CLOSED };
enum { DESTROY = 1 << 16, DELAY_MS_MASK = DESTROY - 1 };

static void cut_when_sending(int arg)
{
    UNTIL(stage == SENDING);
    cut_rail(0, CARRIER_LOSS);
    usleep((arg & DELAY_MS_MASK) * 1000);
    stage = CUT;
}

/* The delay moves the close across the steps of giving up a lane. */
static void leave_during_failover(int arg)
{
    enum { MESSAGES = 64 };
    bool destroys = arg & DESTROY;
    struct op ops[MESSAGES];
    char *buffer = allocate(4 * MIB);

    live_on_own_host();
    start(UCP_ERR_HANDLING_MODE_FAILOVER);
    exercise();
    for (int i = 0; i < MESSAGES; i++) {
        if (rank == 0)
            tag_send(&ops[i], buffer, 4 * MIB, 1);
        else
            tag_recv(&ops[i], buffer, 4 * MIB, 1, EXACT);
    }
    if (rank == 0) {
        stage = SENDING;
        UNTIL(stage == CUT);
    } else if (destroys) {
        CHECK(WITHIN(RECOVERY_S, me.errors > 0), "the other worker's end went unnoticed");
    } else {
        UNTIL(stage == CLOSED);
    }
    if (rank == 0 && !destroys) {
        close_endpoint(&me.ep, UCP_EP_CLOSE_FLAG_FORCE);
        for (int i = 0; i < MESSAGES - 1; i++)
            AWAIT(&ops[i]);
        EXPECT(AWAIT(&ops[MESSAGES - 1]) != UCS_OK);
        stage = CLOSED;
    }
    if (rank == 1 || !destroys)
        spin_for(1);
    EXPECT(me.errors <= rank);
    close_node();
}

#define LEAVE(name, arg)                                                                           \
    {                                                                                              \
        name, leave_during_failover, TCP, arg, 0, true, build_slow_network, cut_when_sending       \
    }

SCENARIOS = {
    {"repaired_after_down", steady_traffic, TCP, CARRIER_LOSS, 60, true, build_slow_network,
     cut_each_in_turn},
    {"repaired_after_blackhole", steady_traffic, TCP, SILENT_DROP, 60, true, build_slow_network,
     cut_each_in_turn},
    {"repaired_inside_handlers", repaired_inside_handlers, TCP, 0, 60, true, build_network,
     cut_all_for_a_while},
    LEAVE("close_at_the_cut", 0),
    LEAVE("close_soon_after_the_cut", 200),
    LEAVE("close_late_after_the_cut", 800),
    LEAVE("destroy_at_the_cut", DESTROY),
    LEAVE("destroy_soon_after_the_cut", DESTROY | 200),
    LEAVE("destroy_late_after_the_cut", DESTROY | 800),
};
REGISTER;
