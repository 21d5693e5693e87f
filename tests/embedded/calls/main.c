/* Setting up with what is refused first, the order of the cases, and the end. */

#include "calls.h"

#define RUN(name) (name(), swap(NULL, NULL, 0), report(#name))

ucp_context_h context;
ucp_worker_h worker;
ucp_address_t *other_core;
ucp_ep_h ep;
char logged[256];

static char region[FERROLANE_SHARED_SIZE(1024)] BOARD_SHARED;
static volatile unsigned second_core_starts BOARD_SHARED;
static uint8_t memory[20000];
static size_t arena_size, cleaned, invalidated;
static int live_requests;

static void report(const char *name)
{
    if (board_core() == 0) {
        board_print(name, 0, 0);
    }
}

static void keep_line(void *unused, ucs_log_level_t level, const char *line)
{
    (void)unused;
    if (level <= UCS_LOG_LEVEL_WARN) {
        for (char *to = logged; (*to++ = *line++);) {
        }
    }
}

static void begin_request(void *request)
{
    fill(request, REQUEST_SIZE, 5);
    live_requests++;
}

static void end_request(void *request)
{
    CHECK(is_filled(request, REQUEST_SIZE, 5));
    live_requests--;
}

static const ucp_params_t context_params = {
    .field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_REQUEST_SIZE |
                  UCP_PARAM_FIELD_REQUEST_INIT | UCP_PARAM_FIELD_REQUEST_CLEANUP,
    .features = UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_STREAM | UCP_FEATURE_RMA |
                UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64 | UCP_FEATURE_WAKEUP,
    .request_size = REQUEST_SIZE,
    .request_init = begin_request,
    .request_cleanup = end_request,
};

static void set_up(void)
{
    /* The worst alignment, and a guard on both sides. */
    uint8_t *arena = memory + 33 - (uintptr_t)memory % 16;
    ferrolane_board_t board = {
        .arena = arena,
        .limits = {.links = 1, .endpoints = ENDPOINTS, .requests = REQUESTS,
                   .request_size = REQUEST_SIZE, .am_handlers = AM_HANDLERS,
                   .message_bytes = MESSAGE_BYTES, .regions = REGIONS, .remote_keys = REMOTE_KEYS},
    };
    arena_size = ferrolane_arena_size(&board.limits);
    CHECK(arena_size + 64 < sizeof(memory));
    fill(memory, 16, 1);
    fill(arena + arena_size, 16, 1);

    ferrolane_limits_t absurd = {.links = 65535, .endpoints = 65535};
    CHECK(ferrolane_arena_size(&absurd) == SIZE_MAX && ferrolane_arena_size(NULL) == SIZE_MAX);
    CHECK(ucp_init(&context_params, NULL, &context) == UCS_ERR_NO_MEMORY);
    CHECK(ferrolane_setup(NULL) == UCS_ERR_INVALID_PARAM);
    board.log = keep_line;
    CHECK(ferrolane_setup(&board) == UCS_ERR_INVALID_PARAM && has_logged("a hook is NULL"));
    board_fill_hooks(&board);
    board.log = keep_line;
    ferrolane_board_t boundless = board;
    boundless.limits = absurd;
    boundless.arena_size = ferrolane_arena_size(&absurd);
    CHECK(ferrolane_setup(&boundless) == UCS_ERR_BUFFER_TOO_SMALL);
    board.arena_size = arena_size - 1;
    CHECK(ferrolane_setup(&board) == UCS_ERR_BUFFER_TOO_SMALL && has_logged("need an arena of"));
    board.arena_size = arena_size;
    OK(ferrolane_setup(&board));
    CHECK(ferrolane_setup(&board) == UCS_ERR_ALREADY_EXISTS);
}

static void make_worker(void)
{
    ucp_config_t *config;
    OK(ucp_config_read(NULL, NULL, &config));
    OK(ucp_init(&context_params, config, &context));
    ucp_config_release(config);

    PARAMS(ucp_worker_params_t, params, UCP_WORKER_PARAM_FIELD_THREAD_MODE);
    params.thread_mode = UCS_THREAD_MODE_MULTI;
    CHECK(ucp_worker_create(context, &params, &worker) == UCS_ERR_UNSUPPORTED);
    params.thread_mode = UCS_THREAD_MODE_SERIALIZED;
    OK(ucp_worker_create(context, &params, &worker));
    ucp_worker_h second;
    CHECK(ucp_worker_create(context, &params, &second) == UCS_ERR_EXCEEDS_LIMIT);
}

/* The emulated cores have no caches. */
static void check_lines(void *arg, void *start, size_t length)
{
    size_t offset = (size_t)((char *)start - region);
    CHECK(arg == region && (offset | length) % 64 == 0 && offset + length <= sizeof(region));
}

static void clean(void *arg, void *start, size_t length)
{
    check_lines(arg, start, length);
    cleaned += length;
}

static void invalidate(void *arg, void *start, size_t length)
{
    check_lines(arg, start, length);
    invalidated += length;
}

static ucs_status_t add_link(void *start, size_t size, unsigned side)
{
    ferrolane_shared_link_t link = {start, size, side, region, board_doorbell, clean, invalidate};
    return ferrolane_worker_add_shared_link(worker, &link, &other_core);
}

static void make_link(void)
{
    CHECK(add_link(region + 8, 1152, 0) == UCS_ERR_INVALID_PARAM);
    CHECK(add_link(region, 1151, 0) == UCS_ERR_INVALID_PARAM);
    CHECK(add_link(region, 1152, 2) == UCS_ERR_INVALID_PARAM);
    CHECK(add_link(region, FERROLANE_SHARED_SIZE(1 << 14), 0) == UCS_ERR_BUFFER_TOO_SMALL);
    CHECK(has_logged("message_bytes"));
    OK(add_link(region, sizeof(region), board_core()));
    CHECK(add_link(region, sizeof(region), board_core()) == UCS_ERR_EXCEEDS_LIMIT);
}

/* Core 0 is alone. Its sends take every request, and it can still give up on them. */
static void closing_without_a_peer(void)
{
    void *sends[REQUESTS];
    for (int i = 0; i < REQUESTS; i++) {
        sends[i] = ucp_tag_send_nbx(ep, "lost", 4, 1, &plain);
        CHECK(UCS_PTR_IS_PTR(sends[i]));
    }
    /* Attempts that were given up leave nothing behind. */
    for (int i = 0; i < 50; i++) {
        ucp_ep_h attempt;
        OK(connect(other_core, &attempt));
        force_close(attempt);
    }
    force_close(ep);
    for (int i = 0; i < REQUESTS; i++) {
        CHECK(wait_for(sends[i]) == UCS_ERR_CANCELED);
    }
    report("closing_without_a_peer");
}

static void sending_before_the_peer_starts(void)
{
    char word[6];
    if (board_core() == 0) {
        void *early = ucp_tag_send_nbx(ep, "early", 6, 1, &plain);
        CHECK(ucp_worker_progress(worker) == 0 && !ucp_request_is_completed(early));
        second_core_starts = 0;
        board_start_second_core();
        DONE(early);
    } else {
        DONE(ucp_tag_recv_nbx(worker, word, sizeof(word), 0, 0, &plain));
        CHECK(__builtin_memcmp(word, "early", 6) == 0);
    }
}

static void addresses_of_workers(void)
{
    ucp_address_t *own;
    size_t length;
    char theirs[128];
    ucp_ep_h second;
    OK(ucp_worker_get_address(worker, &own, &length));
    CHECK(length <= sizeof(theirs));
    swap(own, theirs, length);
    CHECK(connect(own, &second) == UCS_ERR_UNREACHABLE && has_logged("no link leads to"));
    ucp_worker_release_address(worker, own);
    theirs[length - 1] ^= 1;
    CHECK(connect((ucp_address_t *)theirs, &second) == UCS_ERR_INVALID_ADDR);
    theirs[length - 1] ^= 1;
    OK(connect((ucp_address_t *)theirs, &second));
    DONE(ucp_tag_send_nbx(second, NULL, 0, 2, &plain));
    DONE(ucp_tag_recv_nbx(worker, NULL, 0, 2, ALL_BITS, &plain));
    DONE(ucp_ep_close_nbx(second, &plain));
}

static void start(void)
{
    make_worker();
    make_link();
    OK(connect(other_core, &ep));
}

/* The context takes its worker with it. */
static void end(size_t spare)
{
    ucp_worker_release_address(worker, other_core);
    ucp_cleanup(context);
    CHECK(live_requests == 0 && ferrolane_arena_spare() == spare);
}

int main(void)
{
    set_up();
    size_t spare = ferrolane_arena_spare();
    start();
    if (board_core() == 0) {
        closing_without_a_peer();
        end(spare);
        start();
    }
    if (board_core() == 0 || second_core_starts++ == 0) {
        RUN(sending_before_the_peer_starts);
        RUN(addresses_of_workers);
        RUN(tagged_messages);
        RUN(active_messages);
        RUN(streams);
        RUN(put_and_get);
        RUN(atomics);
        RUN(floods_of_accesses);
        RUN(overlapping_flushes);
        RUN(flood_of_messages);
        RUN(every_limit_at_once);
        RUN(signal_from_interrupt);
        RUN(oversized_active_message);
        RUN(offers_from_lost_connections);
        board_print("% bytes of stack, in an arena of %", board_stack_used(), arena_size);
        restart_of_second_core();
    }
    RUN(after_restart);
    end(spare);
    CHECK(cleaned > 0 && invalidated > 0 && is_filled(memory, 16, 1));
    CHECK(is_filled(memory + 33 - (uintptr_t)memory % 16 + arena_size, 16, 1));
    return 0;
}
