/* Memory stays bounded under floods and churn, and size is no limit. Rank 0 sends. */
#include "listen.h"

#include <sys/mman.h>

#define BUDGET_KIB (256 * 1024L)
#define SLACK_KIB (64 * 1024L)

enum { LATER = 1, FLOOD };

static void expect_within_budget(long before_kib)
{
    long peak = status_kib("VmHWM") - before_kib;

    note("%ld MiB at most", peak / 1024);
    EXPECT(peak < BUDGET_KIB + SLACK_KIB);
}

/* Twice the budget is sent before anything is received, and the message behind it is taken first.
 */
static void flood_then_later_tag(int unused)
{
    enum { SIZE = 8000, MESSAGES = 2 * BUDGET_KIB * KIB / SIZE };
    static struct op ops[MESSAGES];
    char *payload = filled(SIZE, FLOOD);

    start(UCP_ERR_HANDLING_MODE_NONE);
    long before = status_kib("VmHWM");
    for (int i = 0; rank == 0 && i < MESSAGES; i++)
        tag_send(&ops[i], payload, SIZE, FLOOD + i);
    (rank == 0 ? send_payload : recv_payload)(8, LATER);
    for (ucp_tag_t i = 0; i < MESSAGES; i++) {
        COMPLETE(rank == 0 ? &ops[i] : tag_recv(&ops[i], memset(payload, 0, SIZE), SIZE, 0, ANY));
        EXPECT(rank == 0 || (ops[i].info.sender_tag == FLOOD + i && matches(payload, SIZE, FLOOD)));
    }
    expect_within_budget(before);
    finish();
}

/* Each send is waited for, so this program ends only if the budget gives way. */
static void blocking_sends_past_budget(int unused)
{
    enum { SIZE = 4000, MESSAGES = (BUDGET_KIB + 32 * 1024) * KIB / SIZE };

    start(UCP_ERR_HANDLING_MODE_NONE);
    if (rank == 1)
        recv_payload(8, LATER);
    for (int i = 0; i < MESSAGES; i++)
        (rank == 0 ? send_payload : recv_payload)(SIZE, FLOOD);
    if (rank == 0)
        send_payload(8, LATER);
    finish();
}

/* openucx/ucx#9902: the receiver takes nothing until the sender has stalled, or has finished. */
static void ten_million_small_sends(int unused)
{
    enum { MESSAGES = 10 * 1000 * 1000, WINDOW = 1024 };
    static struct op ops[WINDOW];
    static uint64_t words[WINDOW];
    atomic_long *issued = &board->value[0];

    start(UCP_ERR_HANDLING_MODE_NONE);
    long before = status_kib("VmHWM");
    for (long seen = -1; rank == 1 && seen != *issued; spin_for(0.3))
        seen = *issued;
    for (uint64_t i = 0; i < MESSAGES + WINDOW; i++) {
        size_t slot = i % WINDOW;

        if (i >= WINDOW) {
            COMPLETE(&ops[slot]);
            EXPECT(words[slot] == i - WINDOW);
        }
        if (i < MESSAGES && rank == 0) {
            words[slot] = i;
            tag_send(&ops[slot], &words[slot], 8, FLOOD);
            atomic_store_explicit(issued, i, memory_order_relaxed);
        } else if (i < MESSAGES) {
            tag_recv(&ops[slot], &words[slot], 8, FLOOD, EXACT);
        }
    }
    expect_within_budget(before);
    finish();
}

enum { CYCLES = 10000, WARM_UP = 500 };

static void expect_no_growth(void (*cycle)(void), int cycles)
{
    for (int i = 0; i < WARM_UP; i++)
        cycle();
    long before = status_kib("RssAnon");
    int descriptors = open_descriptors();
    for (int i = 0; i < cycles; i++)
        cycle();
    long grown = status_kib("RssAnon") - before;
    CHECK(grown < 512, "grew by %ld KiB in %d cycles", grown, cycles);
    CHECK(WITHIN(2, open_descriptors() <= descriptors + 4), "%d more descriptors",
          open_descriptors() - descriptors);
}

/* Both ends close at once, as in openucx/ucx#2254. */
static void cycle_by_address(void)
{
    connect_peer();
    send_payload(8, 1);
    recv_payload(8, 1);
    close_endpoint(&me.ep, 0);
}

static void churn_by_address(int unused)
{
    open_plain_node();
    swap_addresses();
    expect_no_growth(cycle_by_address, CYCLES);
    finish();
}

static ucp_conn_request_h request;
static void *server_address;

static void cycle_by_listener(void)
{
    if (rank == 0) {
        connect_listener(server_address);
        recv_payload(8, 1);
        close_endpoint(&me.ep, 0);
        return;
    }
    UNTIL(request != NULL);
    OK(try_accept(request, &me.ep));
    request = NULL;
    send_payload(8, 1);
    UNTIL(me.errors > 0);
    close_endpoint(&me.ep, UCP_EP_CLOSE_FLAG_FORCE);
    me.errors = 0;
}

static void churn_by_listener(int unused)
{
    me.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    open_plain_node();
    if (rank == 0)
        server_address = hear(NULL);
    else
        listen_and_tell(AF_INET, keep_request, &request);
    expect_no_growth(cycle_by_listener, CYCLES / 4);
    barrier();
    close_node();
}

enum { CHUNK = 8 * MIB };
#define HUGE_SIZE (4 * GIB + 2 * CHUNK)

/* All chunks but the first and the last are the same memory, which keeps the test small. */
static char *huge_buffer(void)
{
    char *base = mmap(NULL, HUGE_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int chunk = memfd_create("chunk", 0);

    SETUP(base != MAP_FAILED && ftruncate(chunk, CHUNK) == 0);
    for (size_t offset = CHUNK; offset < HUGE_SIZE - CHUNK; offset += CHUNK)
        SETUP(mmap(base + offset, CHUNK, PROT_READ | PROT_WRITE,
                   MAP_SHARED | MAP_FIXED | MAP_POPULATE, chunk, 0) != MAP_FAILED);
    return base;
}

static void over_4_gib(int unused)
{
    static const size_t offsets[] = {0, CHUNK, HUGE_SIZE - CHUNK};
    char *buffer = huge_buffer();
    struct op op;

    start(UCP_ERR_HANDLING_MODE_NONE);
    for (size_t i = 0; rank == 0 && i < COUNT(offsets); i++)
        fill(buffer + offsets[i], CHUNK, i);
    COMPLETE(rank == 0 ? tag_send(&op, buffer, HUGE_SIZE, 1)
                       : tag_recv(&op, buffer, HUGE_SIZE, 1, EXACT));
    EXPECT(rank == 0 || op.info.length == HUGE_SIZE);
    for (size_t i = 0; i < COUNT(offsets); i++)
        verify(buffer + offsets[i], CHUNK, i);
    finish();
}

SCENARIOS = {
    {"flood_then_later_tag", flood_then_later_tag, SHM | TCP},
    {"flood_of_blocking_sends", blocking_sends_past_budget, SHM, .timeout_s = 60, .overlaps = true},
    {"flood_of_small_sends", ten_million_small_sends, SHM, .timeout_s = 90},
    {"churn_by_address", churn_by_address, EVERY, .timeout_s = 60},
    {"churn_by_listener", churn_by_listener, SHM_TCP | TCP, .timeout_s = 60},
    {"message_over_4_gib", over_4_gib, SHM | TCP, .timeout_s = 90},
};
REGISTER;
