/* Only one of the two sides asks for failover, and both get it. */
#include "listen.h"
#include "network.h"

#define stage (board->value[0])

enum { BY_MODE, BY_SETTING, LATER, BY_SERVER };
enum { CONNECTED = 1, CUT };
enum { SIZE = 300000 };

static void cut_first_rail(int unused)
{
    UNTIL(stage == CONNECTED);
    cut_rail(0, SILENT_DROP);
    stage = CUT;
}

static void exchange_streams(uint64_t seed)
{
    char *buffer = allocate(SIZE);
    struct op sending, receiving;

    stream_send(&sending, filled(SIZE, seed + rank), SIZE);
    COMPLETE(stream_recv(&receiving, buffer, SIZE, UCP_STREAM_RECV_FLAG_WAITALL));
    COMPLETE(&sending);
    verify(buffer, SIZE, seed + peer_rank);
}

static void one_side_asks(int how)
{
    bool asks = rank == 1;

    live_on_own_host();
    if (asks && how == BY_SETTING)
        setenv("FERROLANE_FAILOVER", "y", 1);
    bool by_mode = asks && (how == BY_MODE || how == BY_SERVER);
    me.err_mode = by_mode ? UCP_ERR_HANDLING_MODE_FAILOVER : UCP_ERR_HANDLING_MODE_PEER;
    if (how == BY_SERVER) {
        open_plain_node();
        meet_at(HOST_1_ON_RAIL_0);
    } else {
        start(me.err_mode);
    }
    exchange_streams(10);
    if (how == LATER) {
        me.err_mode = asks ? UCP_ERR_HANDLING_MODE_FAILOVER : UCP_ERR_HANDLING_MODE_PEER;
        connect_peer();
    }
    exercise();
    spin_for(1);
    barrier();
    if (rank == 0)
        stage = CONNECTED;
    UNTIL(stage == CUT);
    exchange_streams(20);
    exercise();
    finish();
}

#define ASKED(name, how) {name, one_side_asks, TCP, how, 60, true, build_network, cut_first_rail}

SCENARIOS = {
    ASKED("asked_by_one_mode", BY_MODE),
    ASKED("asked_by_one_setting", BY_SETTING),
    ASKED("asked_by_a_later_endpoint", LATER),
    ASKED("asked_by_the_server", BY_SERVER),
};
REGISTER;
