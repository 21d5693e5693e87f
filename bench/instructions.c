/* Counts the instructions of the shortest operations over shared memory. It runs under callgrind.
 *
 * One thread drives two workers, so no count depends on a race. Each batch is dumped under its
 * size and the name of its operation. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <ucp/api/ucp.h>
#include <valgrind/callgrind.h>

#define REQUIRE(cond)                                                          \
    do {                                                                       \
        if (__builtin_expect(!(cond), 0)) {                                    \
            fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #cond); \
            exit(1);                                                           \
        }                                                                      \
    } while (0)

enum { TAG = 1, AM_ID = 1, WARM_UP = 20000, ROUNDS = 16384 };
enum operation { NOTHING, TAG_SEND, TAG_RECEIVE, AM_SEND, AM_RECEIVE, IDLE };

static ucp_worker_h sender, receiver;
static ucp_ep_h ep;
static uint64_t sent, inbox;
static enum operation counted;
static const ucp_request_param_t plain;

/* Callgrind counts this thread alone, and only between two toggles. */
#define RUN(operation, call)                                    \
    do {                                                        \
        if (counted == (operation)) {                           \
            CALLGRIND_TOGGLE_COLLECT;                           \
            call;                                               \
            CALLGRIND_TOGGLE_COLLECT;                           \
        } else {                                                \
            call;                                               \
        }                                                       \
    } while (0)

static ucs_status_t on_am(void *arg, const void *header, size_t header_length, void *data,
                          size_t length, const ucp_am_recv_param_t *param)
{
    __builtin_memcpy(&inbox, data, sizeof inbox);
    return UCS_OK;
}

static void on_tag(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info, void *arg)
{
    REQUIRE(status == UCS_OK);
    ucp_request_free(request);
}

static void tag_round(void)
{
    static const ucp_request_param_t with_callback = {.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK,
                                                      .cb.recv      = on_tag};
    void *send, *receive;
    sent++;
    RUN(TAG_RECEIVE, receive = ucp_tag_recv_nbx(receiver, &inbox, 8, TAG, -1, &with_callback));
    RUN(TAG_SEND, send = ucp_tag_send_nbx(ep, &sent, 8, TAG, &plain));
    RUN(TAG_RECEIVE, ucp_worker_progress(receiver));
    REQUIRE(UCS_PTR_IS_PTR(receive));
    REQUIRE(send == NULL);
}

static void am_round(void)
{
    void *send;
    sent++;
    RUN(AM_SEND, send = ucp_am_send_nbx(ep, AM_ID, NULL, 0, &sent, 8, &plain));
    RUN(AM_RECEIVE, ucp_worker_progress(receiver));
    REQUIRE(send == NULL);
}

/* The lane was busy a moment ago, as it is for a program that waits for an answer. */
static void idle_round(void)
{
    unsigned events;
    tag_round();
    RUN(IDLE, events = ucp_worker_progress(receiver));
    REQUIRE(events == 0 || counted != IDLE);
}

static void count(const char *name, enum operation operation, void (*round)(void))
{
    counted = NOTHING;
    for (int i = 0; i < WARM_UP; i++) {
        round();
        do {
            ucp_worker_progress(sender);
        } while (ucp_worker_progress(receiver) || inbox != sent);
    }
    counted = operation;
    for (int i = 0; i < ROUNDS; i++) {
        round();
        REQUIRE(inbox == sent);
        ucp_worker_progress(sender);
    }
    char label[80];
    snprintf(label, sizeof label, "%d %s", ROUNDS, name);
    CALLGRIND_DUMP_STATS_AT(label);
}

static void finish(ucs_status_ptr_t request)
{
    REQUIRE(!UCS_PTR_IS_ERR(request));
    if (!request) return;
    while (ucp_request_check_status(request) == UCS_INPROGRESS) {
        ucp_worker_progress(sender);
        ucp_worker_progress(receiver);
    }
    REQUIRE(ucp_request_check_status(request) == UCS_OK);
    ucp_request_free(request);
}

static ucp_worker_h new_worker(void)
{
    ucp_params_t wanted      = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                .features   = UCP_FEATURE_TAG | UCP_FEATURE_AM};
    ucp_worker_params_t mode = {.field_mask  = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                .thread_mode = UCS_THREAD_MODE_SINGLE};
    ucp_context_h context;
    ucp_worker_h worker;
    REQUIRE(ucp_init(&wanted, NULL, &context) == UCS_OK);
    REQUIRE(ucp_worker_create(context, &mode, &worker) == UCS_OK);
    return worker;
}

int main(void)
{
    ucp_ep_params_t peer           = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS};
    ucp_am_handler_param_t handler = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB,
        .id = AM_ID, .cb = on_am};
    ucp_address_t *address;
    size_t length;
    sender   = new_worker();
    receiver = new_worker();
    REQUIRE(ucp_worker_set_am_recv_handler(receiver, &handler) == UCS_OK);
    REQUIRE(ucp_worker_get_address(receiver, &address, &length) == UCS_OK);
    peer.address = address;
    REQUIRE(ucp_ep_create(sender, &peer, &ep) == UCS_OK);
    void *hello = ucp_tag_recv_nbx(receiver, NULL, 0, TAG, -1, &plain);
    finish(ucp_tag_send_sync_nbx(ep, NULL, 0, TAG, &plain));
    finish(hello);

    count("tag send", TAG_SEND, tag_round);
    count("tag receive", TAG_RECEIVE, tag_round);
    count("active message send", AM_SEND, am_round);
    count("active message receive", AM_RECEIVE, am_round);
    count("idle progress", IDLE, idle_round);
    return 0;
}
