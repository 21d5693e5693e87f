/* Numbered traffic from rank 0 to rank 1 over two links, which a third process cuts. */
#include "listen.h"
#include "network.h"

#include <limits.h>

enum { WINDOW = 32, OPS_BEFORE = 100, OPS_AFTER = 300, MAX_OPS = 8192 };
enum { DEADLINE_S = 30, TIMEOUT_S = 45, OUTAGE_S = 3 };

/* A scenario's argument is a kind of traffic combined with a fault and a way to connect. */
enum kind { TAG, AM, STREAM, PUT, FETCH_ADD, GET, KIND_MASK = 7 };
enum variation {
    DOWN = 1 << 3,
    BLACKHOLE = 1 << 4,
    BOTH = 1 << 5,        /* on both links, rather than the busier one */
    HEALS = 1 << 6,       /* after OUTAGE_S, which is within the grace time */
    PEER_MODE = 1 << 7,   /* with UCP_ERR_HANDLING_MODE_PEER, for comparison */
    PLAIN_MODE = 1 << 8,  /* with UCP_ERR_HANDLING_MODE_NONE */
    BY_VARIABLE = 1 << 9, /* with FERROLANE_FAILOVER=y */
    BY_LISTENER = 1 << 10,
};

#define issued (board->value[0])
#define all_issued (board->value[1])
#define cut_at_ms (board->value[2])

static void direct(int arg)
{
    enum cut how = arg & DOWN ? CARRIER_LOSS : SILENT_DROP;

    enter_host(1);
    UNTIL(issued >= OPS_BEFORE);
    int rail = rail_bytes(1) > rail_bytes(0), cuts = arg & BOTH ? 2 : !!(arg & (DOWN | BLACKHOLE));
    for (int i = 0; i < cuts; i++)
        cut_rail(rail ^ i, how);
    cut_at_ms = now() * 1000;
    if (arg & HEALS) {
        sleep(OUTAGE_S);
        for (int i = 0; i < cuts; i++)
            repair_rail(rail ^ i, how);
    }
}

/* Operation n carries payload n. */

enum { LARGEST = 128 * KIB, CYCLE_BYTES = 8 + 1000 + 16 * KIB + LARGEST, FENCE_EVERY = 8 };
enum { GET_CYCLE = 100 }; /* gets read this many payloads in turn */
#define REGION_SIZE ((size_t)(MAX_OPS + FENCE_EVERY) / 4 * CYCLE_BYTES)

static const size_t sizes[] = {8, 1000, 16 * KIB, LARGEST};
static struct slot {
    struct op op;
    uint64_t number;
    uint64_t data[LARGEST / 8];
} slots[WINDOW];

static struct region region;
static struct remote remote;
static bool may_fail;

static size_t size_of(uint64_t n)
{
    return sizes[n % COUNT(sizes)];
}

static size_t offset_of(uint64_t n)
{
    size_t offset = n / COUNT(sizes) * CYCLE_BYTES;

    for (size_t i = 0; i < n % COUNT(sizes); i++)
        offset += sizes[i];
    return offset;
}

static void issue(enum kind kind, struct slot *slot, uint64_t n)
{
    static const uint64_t one = 1;

    slot->number = n;
    fill(slot->data, kind == FETCH_ADD ? sizeof one : size_of(n), n);
    if (kind == TAG) {
        tag_send(&slot->op, slot->data, size_of(n), n);
    } else if (kind == AM) {
        am_send(&slot->op, 0, &slot->number, sizeof n, slot->data, size_of(n), 0);
    } else if (kind == STREAM) {
        stream_send(&slot->op, slot->data, size_of(n));
    } else if (kind == FETCH_ADD) {
        atomic(&slot->op, UCP_ATOMIC_OP_ADD, &one, slot->data, sizeof one, &remote, 0);
    } else if (kind == GET) {
        memset(slot->data, 0, size_of(n));
        get(&slot->op, slot->data, size_of(n), &remote, offset_of(n % GET_CYCLE));
    } else {
        if (n % FENCE_EVERY == 0)
            ucp_worker_fence(me.worker);
        put(&slot->op, slot->data, size_of(n), &remote, offset_of(n));
    }
}

static bool overdue(void)
{
    return cut_at_ms && now() > cut_at_ms / 1000.0 + DEADLINE_S;
}

/* Returns whether the operation succeeded. It may fail only once both links are being cut. */
static bool retire(struct op *op, const char *what, uint64_t n)
{
    UNTIL(op->done || overdue());
    CHECK(op->done, "%s %lu still pending %d s after the cut; %d error callbacks", what, n,
          DEADLINE_S, me.errors);
    ucs_status_t status = AWAIT(op);
    CHECK(status == UCS_OK || (may_fail && issued >= OPS_BEFORE), "%s %lu, %s the cut: %s", what, n,
          issued < OPS_BEFORE ? "before" : "after", ucs_status_string(status));
    return status == UCS_OK;
}

/* Returns the number of operations that failed, the closing flush included. */
static long send_traffic(enum kind kind)
{
    long last = LONG_MAX, retired = 0, failed = 0;
    struct op flushing;

    while (retired < last) {
        if (kind != FETCH_ADD && issued == MAX_OPS - OPS_AFTER)
            UNTIL(cut_at_ms); /* the receiver has no room for more */
        if (last == LONG_MAX && (cut_at_ms || failed))
            last = issued + OPS_AFTER;
        if (issued < last && issued - retired < WINDOW) {
            issue(kind, &slots[issued % WINDOW], issued);
            issued++;
            continue;
        }
        struct slot *slot = &slots[retired++ % WINDOW];
        if (!retire(&slot->op, "operation", slot->number))
            failed++;
        else if (kind == FETCH_ADD)
            CHECK(slot->data[0] == slot->number, "add %lu fetched %lu", slot->number, *slot->data);
        else if (kind == GET)
            verify(slot->data, size_of(slot->number), slot->number % GET_CYCLE);
    }
    all_issued = true;
    return failed + !retire(flush(&flushing), "the flush after operation", retired);
}

static uint64_t am_arrived;

/* With both links cut, a receive may fail. Rank 0 judges the outcome and then ends this rank. */
static void check_received(struct op *op, const void *data, uint64_t n)
{
    if (AWAIT(op) != UCS_OK && may_fail)
        UNTIL(false);
    CHECK(op->status == UCS_OK, "receive %lu: %s", n, ucs_status_string(op->status));
    verify(data, size_of(n), n);
}

static struct slot *am_slots[MAX_OPS];

static ucs_status_t on_numbered_am(void *arg, const void *header, size_t header_length, void *data,
                                   size_t length, const ucp_am_recv_param_t *param)
{
    uint64_t n;

    EXPECT(header_length == sizeof n);
    memcpy(&n, header, sizeof n);
    CHECK(n == am_arrived && n < MAX_OPS, "message %lu arrived in place of %lu", n, am_arrived);
    EXPECT(length == size_of(n));
    struct slot *slot = am_slots[am_arrived++] = allocate(sizeof *slot);
    return am_take(&slot->op, slot->data, data, length, param);
}

/* Looks past the next fence first: if that has landed, put n must be whole. */
static bool put_landed(uint64_t n)
{
    uint64_t after_fence = (n / FENCE_EVERY + 1) * FENCE_EVERY;
    bool overtaken = *(_Atomic char *)(region.base + offset_of(after_fence)) != 0;
    bool landed = matches(region.base + offset_of(n), size_of(n), n);

    CHECK(landed || !overtaken, "put %lu overtook put %lu across a fence", after_fence, n);
    return landed;
}

static void consume(enum kind kind, uint64_t n)
{
    struct op op;

    if (kind == TAG) {
        check_received(tag_recv(&op, slots->data, LARGEST, 0, ANY), slots->data, n);
    } else if (kind == STREAM) {
        stream_recv(&op, slots->data, size_of(n), UCP_STREAM_RECV_FLAG_WAITALL);
        check_received(&op, slots->data, n);
    } else if (kind == AM) {
        UNTIL(am_arrived > n);
        check_received(&am_slots[n]->op, am_slots[n]->data, n);
        free(am_slots[n]);
    } else if (kind == PUT) {
        UNTIL(put_landed(n));
        memset(region.base + offset_of(n), 0, size_of(n)); /* so that a repeat shows */
    }
}

static void receive_traffic(enum kind kind)
{
    size_t length;

    for (long n = 0;; n++) {
        UNTIL(n < issued || all_issued);
        if (n >= issued)
            break;
        consume(kind, n);
    }
    barrier();
    spin_for(0.3);
    CHECK(!has_arrived(0, ANY) && !ucp_stream_recv_data_nb(me.ep, &length), "data arrived twice");
    if (kind == PUT)
        CHECK(all_zero(region.base, offset_of(issued)), "a put was applied twice");
    if (kind == FETCH_ADD)
        CHECK(*(long *)region.base == issued, "%ld adds made %ld", issued, *(long *)region.base);
}

static void check_total_loss(long failed)
{
    CHECK(failed > 0, "every operation succeeded with both links cut");
    UNTIL(me.errors > 0 || overdue());
    note("failed after %.1f s", now() - cut_at_ms / 1000.0);
    spin_for(0.3);
    CHECK(me.errors == 1, "%d error callbacks", me.errors);
    close_endpoint(&me.ep, UCP_EP_CLOSE_FLAG_FORCE);
    kill_rank(1);
}

static void connect_as(int arg)
{
    if (arg & BY_VARIABLE)
        setenv("FERROLANE_FAILOVER", "y", 1);
    me.err_mode = arg & PLAIN_MODE  ? UCP_ERR_HANDLING_MODE_NONE
                  : arg & PEER_MODE ? UCP_ERR_HANDLING_MODE_PEER
                                    : UCP_ERR_HANDLING_MODE_FAILOVER;
    open_plain_node();
    if (arg & BY_LISTENER) {
        meet_at(HOST_1_ON_RAIL_0);
    } else {
        swap_addresses();
        connect_peer();
    }
}

static void run_traffic(int arg)
{
    enum kind kind = arg & KIND_MASK;

    live_on_own_host();
    may_fail = (arg & BOTH) && !(arg & HEALS);
    connect_as(arg);
    on_am(0, 0, on_numbered_am, NULL);
    if (kind >= PUT && rank == 0)
        remote = attach();
    if (kind >= PUT && rank == 1)
        region = expose(allocate(REGION_SIZE), kind == FETCH_ADD ? sizeof(long) : REGION_SIZE);
    for (int n = 0; kind == GET && rank == 1 && n < GET_CYCLE; n++)
        fill(region.base + offset_of(n), size_of(n), n);
    barrier();
    if (rank == 1) {
        receive_traffic(kind);
    } else if (may_fail) {
        check_total_loss(send_traffic(kind));
        _exit(0);
    } else {
        send_traffic(kind);
        if (arg & (DOWN | BLACKHOLE))
            note("finished %.1f s after the cut", now() - cut_at_ms / 1000.0);
        barrier();
    }
    withdraw(region, remote);
    finish();
}

#define SCENARIO(name, arg)                                                                        \
    {                                                                                              \
        name, run_traffic, TCP, arg, TIMEOUT_S, true, build_slow_network, direct                   \
    }
#define EACH_KIND(name, fault)                                                                     \
    SCENARIO(name "_tag", TAG | (fault)), SCENARIO(name "_am", AM | (fault)),                      \
        SCENARIO(name "_stream", STREAM | (fault)), SCENARIO(name "_put", PUT | (fault)),          \
        SCENARIO(name "_get", GET | (fault)), SCENARIO(name "_fetch_add", FETCH_ADD | (fault))

SCENARIOS = {
    EACH_KIND("both_down", DOWN | BOTH),
    EACH_KIND("both_blackholed", BLACKHOLE | BOTH),
    SCENARIO("both_down_peer_mode_tag", TAG | DOWN | BOTH | PEER_MODE),
    SCENARIO("both_blackholed_peer_mode_tag", TAG | BLACKHOLE | BOTH | PEER_MODE),
    EACH_KIND("one_down", DOWN),
    EACH_KIND("one_blackholed", BLACKHOLE),
    SCENARIO("one_down_by_listener_tag", TAG | DOWN | BY_LISTENER),
    SCENARIO("one_blackholed_by_listener_am", AM | BLACKHOLE | BY_LISTENER),
    SCENARIO("one_down_by_variable_tag", TAG | DOWN | PLAIN_MODE | BY_VARIABLE),
    SCENARIO("one_down_by_variable_put", PUT | DOWN | PLAIN_MODE | BY_VARIABLE),
    EACH_KIND("outage_down", DOWN | BOTH | HEALS),
    SCENARIO("outage_blackholed_tag", TAG | BLACKHOLE | BOTH | HEALS),
    SCENARIO("outage_blackholed_fetch_add", FETCH_ADD | BLACKHOLE | BOTH | HEALS),
    EACH_KIND("outage_plain_mode", BLACKHOLE | BOTH | HEALS | PLAIN_MODE), /* TCP alone copes */
    EACH_KIND("no_fault", 0),
};
REGISTER;
