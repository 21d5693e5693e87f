/* `ucp_cases CASE SIZE` reports a cost of whichever libucp it loads, for each byte on its input. */
#include "harness.h"
#include <dlfcn.h>
#include <pthread.h>
#include <ucp/api/ucp.h>

enum { DATA = 1, ACK = 2, MOST_DEPTH = 100000, MOST_PEERS = 64 };
static ucp_context_h context;
static ucp_worker_h worker;
static ucp_ep_h ep;
static ucp_rkey_h rkey;
static uint64_t remote, sent, received;
static size_t size;
static unsigned window;
static uint64_t scale; /* the depth, or the number of endpoints or peers */
static ucp_address_t *peer_address;
static char *out, *in, *exposed;
static const ucp_request_param_t plain;

static void progress(void) { ucp_worker_progress(worker); }

static void finish(ucs_status_ptr_t request)
{
    ucs_status_t status;
    if (!request) return;
    REQUIRE(!UCS_PTR_IS_ERR(request));
    while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS) progress();
    REQUIRE(status == UCS_OK);
    ucp_request_free(request);
}

static char *next_out(unsigned slot)
{
    stamp(out + slot * size, size, ++sent);
    return out + slot * size;
}

static void check_in(unsigned slot) { REQUIRE(stamped(in + slot * size, size, ++received)); }

static void acknowledge(void)
{
    finish(side ? ucp_tag_send_nbx(ep, NULL, 0, ACK, &plain)
                : ucp_tag_recv_nbx(worker, NULL, 0, ACK, -1, &plain));
}

static void tag_lat(uint64_t n)
{
    while (n--) {
        if (!side) finish(ucp_tag_send_nbx(ep, next_out(0), size, DATA, &plain));
        finish(ucp_tag_recv_nbx(worker, in, size, DATA, -1, &plain));
        check_in(0);
        if (side) finish(ucp_tag_send_nbx(ep, next_out(0), size, DATA, &plain));
    }
}

static void tag_stream(uint64_t n)
{
    void *requests[64];
    while (n--) {
        for (unsigned i = 0; i < window; i++)
            requests[i] = side ? ucp_tag_recv_nbx(worker, in + i * size, size, DATA, -1, &plain)
                               : ucp_tag_send_nbx(ep, next_out(i), size, DATA, &plain);
        for (unsigned i = 0; i < window; i++) {
            finish(requests[i]);
            if (side) check_in(i);
        }
        acknowledge();
    }
}

/* Many receives posted with the source bits masked out, matched newest first. */
static void tag_deep(uint64_t n)
{
    static void *requests[MOST_DEPTH];
    static uint64_t got[MOST_DEPTH];
    while (n--) {
        for (uint64_t i = 0; side && i < scale; i++)
            requests[i] = ucp_tag_recv_nbx(worker, &got[i], 8, (i + 1) << 32, ~0xffff00ul, &plain);
        acknowledge();
        for (uint64_t i = scale; i--;) {
            finish(side ? requests[i] : ucp_tag_send_nbx(ep, &i, 8, (i + 1) << 32 | 0x700, &plain));
            REQUIRE(!side || got[i] == i);
            got[i] = -1;
        }
        acknowledge();
    }
}

static ucs_status_t on_am(void *arg, const void *header, size_t header_length, void *data,
                          size_t length, const ucp_am_recv_param_t *param)
{
    REQUIRE(length == size && !(param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV));
    REQUIRE(stamped(data, size, ++received));
    return UCS_OK;
}

static void am_lat(uint64_t n)
{
    while (n--) {
        if (!side) finish(ucp_am_send_nbx(ep, DATA, NULL, 0, next_out(0), size, &plain));
        while (received < sent + side) progress();
        if (side) finish(ucp_am_send_nbx(ep, DATA, NULL, 0, next_out(0), size, &plain));
    }
}

static void stream_lat(uint64_t n)
{
    ucp_request_param_t all = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                               .flags        = UCP_STREAM_RECV_FLAG_WAITALL};
    size_t length;
    while (n--) {
        if (!side) finish(ucp_stream_send_nbx(ep, next_out(0), size, &plain));
        finish(ucp_stream_recv_nbx(ep, in, size, &length, &all));
        check_in(0);
        if (side) finish(ucp_stream_send_nbx(ep, next_out(0), size, &plain));
    }
}

/* In the one-sided cases the follower only progresses, inside meet(). */
static void put_get(uint64_t n)
{
    while (!side && n--) {
        finish(ucp_put_nbx(ep, next_out(0), size, remote, rkey, &plain));
        finish(ucp_ep_flush_nbx(ep, &plain));
        finish(ucp_get_nbx(ep, in, size, remote, rkey, &plain));
        check_in(0);
    }
}

static void fetch_add(uint64_t n)
{
    uint64_t one = 1, before;
    ucp_request_param_t fetch = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER,
        .datatype = ucp_dt_make_contig(8), .reply_buffer = &before};
    while (!side && n--) {
        finish(ucp_atomic_op_nbx(ep, UCP_ATOMIC_OP_ADD, &one, 1, remote, rkey, &fetch));
        REQUIRE(before == sent++);
    }
}

static void idle(uint64_t n)
{
    while (n--) progress();
}

/* Three calls that take the worker's lock, and no waiting for a peer. */
static void post_cancel(uint64_t n)
{
    while (n--) {
        void *request = ucp_tag_recv_nbx(worker, in, size, DATA, -1, &plain);
        ucp_request_cancel(worker, request);
        ucp_request_free(request);
    }
}

static ucp_worker_h sink;
static _Atomic uint64_t handled, to_handle;

static ucs_status_t count_am(void *arg, const void *header, size_t header_length, void *data,
                             size_t length, const ucp_am_recv_param_t *param)
{
    REQUIRE(stamped(data, size, handled + 1));
    handled++;
    return UCS_OK;
}

static void *progress_on_other_core(void *has_moved)
{
    pin_to(1);
    *(_Atomic int *)has_moved = 1;
    while (handled < to_handle) progress(), ucp_worker_progress(sink);
    return NULL;
}

/* The sender may be only one window ahead, so the cost shows it if either thread is starved. */
static void send_beside_progress(uint64_t n)
{
    static const ucp_request_param_t eager = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                              .flags        = UCP_AM_SEND_FLAG_EAGER};
    pthread_t thread;
    _Atomic int has_moved = 0;
    if (side) return;
    to_handle = sent + n;
    REQUIRE(pthread_create(&thread, NULL, progress_on_other_core, (void *)&has_moved) == 0);
    /* It starts on this core, where it would wait a whole time slice for its first turn. */
    while (!has_moved) sched_yield();
    started = now();
    while (n--) {
        while (sent - handled >= window) {}
        void *request = ucp_am_send_nbx(ep, ACK, NULL, 0, next_out(sent % window), size, &eager);
        REQUIRE(!UCS_PTR_IS_ERR(request));
        if (request) ucp_request_free(request);
    }
    pthread_join(thread, NULL);
}

static void nap(void) { usleep(2000); }

static ucp_ep_h connect_to(ucp_worker_h from, const ucp_address_t *address)
{
    ucp_ep_params_t peer = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = address};
    ucp_ep_h made;
    REQUIRE(ucp_ep_create(from, &peer, &made) == UCS_OK);
    return made;
}

/* Each carries a message, and is idle from then on. */
static void add_endpoints(void)
{
    for (uint64_t i = 0; i < scale; i++) {
        ep = connect_to(worker, peer_address);
        acknowledge();
    }
}

/* Each side talks to a worker of its own. The follower leaves its core to the leader's thread. */
static void turn_to_sink(void)
{
    ucp_am_handler_param_t handler = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB,
        .id = ACK, .cb = count_am};
    ucp_address_t *address;
    size_t length;
    REQUIRE(ucp_worker_create(context, &(ucp_worker_params_t){0}, &sink) == UCS_OK);
    REQUIRE(ucp_worker_set_am_recv_handler(sink, &handler) == UCS_OK);
    REQUIRE(ucp_worker_get_address(sink, &address, &length) == UCS_OK);
    ep = connect_to(worker, address);
    if (side) while_waiting = nap;
}

static ucp_worker_h others[MOST_PEERS];

static void progress_all(void)
{
    for (uint64_t i = 0; i < scale && others[i]; i++) ucp_worker_progress(others[i]);
    progress();
}

/* More workers on the follower's side, each of which sends the leader one message. */
static void add_peers(void)
{
    while_waiting = progress_all;
    for (uint64_t i = 0; i < scale; i++) {
        if (!side) {
            acknowledge();
            continue;
        }
        REQUIRE(ucp_worker_create(context, &(ucp_worker_params_t){0}, &others[i]) == UCS_OK);
        void *sending = ucp_tag_send_nbx(connect_to(others[i], peer_address), NULL, 0, ACK, &plain);
        while (sending && ucp_request_check_status(sending) == UCS_INPROGRESS) progress_all();
        finish(sending);
    }
    meet();
    while_waiting = progress;
}

static void connect_workers(void)
{
    ucp_params_t wanted = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                           .features = UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_STREAM |
                                       UCP_FEATURE_RMA | UCP_FEATURE_AMO64};
    ucp_worker_params_t mode   = {.field_mask  = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                  .thread_mode = getenv("BENCH_MULTI") ? UCS_THREAD_MODE_MULTI
                                                                       : UCS_THREAD_MODE_SINGLE};
    ucp_ep_params_t peer       = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS};
    ucp_am_handler_param_t handler = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB,
        .id = DATA, .cb = on_am};
    ucp_address_t *address;
    size_t length;
    REQUIRE(ucp_init(&wanted, NULL, &context) == UCS_OK);
    REQUIRE(ucp_worker_create(context, &mode, &worker) == UCS_OK);
    REQUIRE(ucp_worker_set_am_recv_handler(worker, &handler) == UCS_OK);
    REQUIRE(ucp_worker_get_address(worker, &address, &length) == UCS_OK);
    peer.address = peer_address = trade(address, length);
    REQUIRE(ucp_ep_create(worker, &peer, &ep) == UCS_OK);
    while_waiting = progress;
    finish(ucp_ep_flush_nbx(ep, &plain));
    acknowledge();
    meet();
}

/* The target is the library's own allocation, or heap memory registered with it. */
static void expose(int allocate)
{
    ucp_mem_map_params_t map = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                      UCP_MEM_MAP_PARAM_FIELD_FLAGS,
        .address = allocate ? NULL : patterned(size, 1), .length = size,
        .flags = allocate ? UCP_MEM_MAP_ALLOCATE : 0};
    ucp_mem_attr_t attr = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    ucp_mem_h memh;
    void *packed;
    size_t length;
    REQUIRE(ucp_mem_map(context, &map, &memh) == UCS_OK);
    REQUIRE(ucp_mem_query(memh, &attr) == UCS_OK);
    exposed = memset(attr.address, 0, size);
    REQUIRE(ucp_rkey_pack(context, memh, &packed, &length) == UCS_OK);
    REQUIRE(ucp_ep_rkey_unpack(ep, trade(packed, length), &rkey) == UCS_OK);
    remote = *(uint64_t *)trade(&exposed, 8);
}

static double resident_kib(void)
{
    long pages = 0;
    FILE *statm = fopen("/proc/self/statm", "r");
    REQUIRE(statm && fscanf(statm, "%*d %ld", &pages) == 1);
    return pages * (sysconf(_SC_PAGESIZE) / 1024.0);
}

static void require_library_in(const char *folder)
{
    Dl_info info;
    if (!folder) return;
    REQUIRE(dladdr(dlsym(RTLD_NEXT, "ucp_worker_create"), &info));
    REQUIRE(!strncmp(info.dli_fname, folder, strlen(folder)));
}

static void run_case(const char *name)
{
#define IS(text) !strcmp(name, text)
    double start = now();
    connect_workers();
    if (IS("startup")) return report((now() - start) * 1e9);
    if (IS("resident")) return report(resident_kib());
    out = patterned(size * window, 0);
    in  = patterned(size * window, 1);
    if (IS("idle_endpoints")) add_endpoints();
    if (IS("lat_with_peers")) add_peers();
    if (IS("beside_progress")) return turn_to_sink(), measure(send_beside_progress, 1);
    if (IS("post_cancel")) return measure(post_cancel, 3);
    if (IS("tag_lat") || IS("lat_with_peers")) return measure(tag_lat, 2);
    if (IS("am_lat")) return measure(am_lat, 2);
    if (IS("stream_lat")) return measure(stream_lat, 2);
    if (IS("tag_stream")) return measure(tag_stream, window);
    if (IS("tag_deep")) return measure(tag_deep, scale);
    if (IS("idle") || IS("idle_endpoints")) return measure(idle, 1);
    expose(strstr(name, "_heap") == NULL);
    if (IS("put_get") || IS("put_get_heap")) return measure(put_get, 1);
    if (IS("fetch_add") || IS("fetch_add_heap")) return measure(fetch_add, 1);
    REQUIRE(!"a known case");
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 3);
    size          = atol(argv[2]);
    scale         = getenv("BENCH_SCALE") ? atol(getenv("BENCH_SCALE")) : 10000;
    touch_payload = getenv("BENCH_TOUCH") != NULL;
    REQUIRE(scale <= (strcmp(argv[1], "lat_with_peers") ? MOST_DEPTH : MOST_PEERS));
    require_library_in(getenv("BENCH_LIBDIR"));
    window = window_for(size);
    split();
    run_case(argv[1]);
    meet();
    if (received && !touch_payload && size > 16 && strcmp(argv[1], "am_lat"))
        REQUIRE(!memcmp(in + 8, out + 8, size - 16));
    while_waiting = NULL;
    meet();
    ucp_worker_destroy(worker);
    return join();
}
