/* The message calls of ucp_compat.h, used as the MPIs use them. Both ranks send and receive. */
#include "peer.h"

#define BYTES ucp_dt_make_contig(1)

static const size_t sizes[] = {0, 8, 20000, MIB};

/* The user's part of a request. */
struct area {
    int calls;
    ucs_status_t status;
    ucp_tag_recv_info_t info;
};

static int all_calls;

static void clear_area(void *request)
{
    *(struct area *)request = (struct area){0};
}

static void on_sent(void *request, ucs_status_t status)
{
    ((struct area *)request)->status = status;
    ((struct area *)request)->calls++;
    all_calls++;
}

static void on_tag(void *request, ucs_status_t status, ucp_tag_recv_info_t *info)
{
    ((struct area *)request)->info = *info;
    on_sent(request, status);
}

static void on_stream(void *request, ucs_status_t status, size_t length)
{
    ((struct area *)request)->info.length = length;
    on_sent(request, status);
}

static void start_with_areas(void)
{
    open_node(
        (ucp_params_t){.field_mask = UCP_PARAM_FIELD_REQUEST_SIZE | UCP_PARAM_FIELD_REQUEST_INIT,
                       .request_size = sizeof(struct area),
                       .request_init = clear_area},
        UCS_THREAD_MODE_SINGLE);
    swap_addresses();
    connect_peer();
}

/* The MPIs fill in the area only after the send has returned. */
static struct area *sent(ucs_status_ptr_t result)
{
    EXPECT(!UCS_PTR_IS_ERR(result));
    CHECK(!result || ((struct area *)result)->calls == 0,
          "a callback ran before its send returned");
    return result;
}

static ucp_tag_recv_info_t retire(struct area *request)
{
    if (!request)
        return (ucp_tag_recv_info_t){0};
    EXPECT(UCS_PTR_IS_PTR(request));
    UNTIL(ucp_request_is_completed(request));
    struct area area = *request;
    EXPECT(area.calls == 1 && area.status == UCS_OK);
    clear_area(request);
    ucp_request_release(request);
    return area.info;
}

static void tags(int synchronous)
{
    ucp_tag_recv_info_t info;
    ucp_tag_message_h message;

    start_with_areas();
    for (size_t i = 0; i < 2 * COUNT(sizes); i++) {
        size_t size = sizes[i / 2];
        char *out = filled(size, i), *in = allocate(size);
        struct area *receiving,
            *sending = sent(synchronous ? ucp_tag_send_sync_nb(me.ep, out, size, BYTES, i, on_sent)
                                        : ucp_tag_send_nb(me.ep, out, size, BYTES, i, on_sent));

        step("%zu bytes", size);
        UNTIL((message = ucp_tag_probe_nb(me.worker, i, EXACT, i % 2, &info)));
        if (i % 2)
            receiving = ucp_tag_msg_recv_nb(me.worker, in, size, BYTES, message, on_tag);
        else
            receiving = ucp_tag_recv_nb(me.worker, in, size, BYTES, i, EXACT, on_tag);
        EXPECT(UCS_PTR_IS_PTR(receiving));
        CHECK(size > 8 || receiving->calls == 1, "an arrived message did not complete at once");
        info = retire(receiving);
        EXPECT(info.sender_tag == i && info.length == size);
        verify(in, size, i);
        retire(sending);
    }
    finish();
}

/* Open MPI's blocking receive ignores the result, and reads everything from its own request. */
static void external_requests(int unused)
{
    ucp_context_attr_t attr = {.field_mask = UCP_ATTR_FIELD_REQUEST_SIZE};
    ucp_tag_recv_info_t info;
    ucs_status_t status;

    start_with_areas();
    EXPECT(ucp_request_alloc(me.worker) == NULL);
    OK(ucp_context_query(me.context, &attr));
    for (size_t i = 0; i < 2 * COUNT(sizes); i++) {
        size_t size = sizes[i / 2], room = i % 2 ? size / 2 : size;
        char *out = filled(size, i), *in = allocate(size);
        char *sending = (char *)filled(attr.request_size, 1) + attr.request_size;
        char *receiving = (char *)filled(attr.request_size, 2) + attr.request_size;

        step("%zu bytes into %zu", size, room);
        ucs_status_t send_status = ucp_tag_send_nbr(me.ep, out, size, BYTES, i, sending);
        UNTIL(has_arrived(i, EXACT));
        ucp_tag_recv_nbr(me.worker, in, room, BYTES, i, EXACT, receiving);
        UNTIL((status = ucp_request_test(receiving, &info)) != UCS_INPROGRESS);
        STATUS_IS(room < size ? UCS_ERR_MESSAGE_TRUNCATED : UCS_OK, status);
        EXPECT(info.sender_tag == i && info.length == size);
        EXPECT(room < size || matches(in, size, i));
        if (send_status == UCS_INPROGRESS)
            UNTIL((send_status = ucp_request_check_status(sending)) != UCS_INPROGRESS);
        OK(send_status);
    }
    finish();
}

/* Unlike ucp_request_free, ucp_request_release keeps the callback. */
static void released_early(int unused)
{
    char buffer[64] = {0};

    start_with_areas();
    ucp_request_release(ucp_tag_recv_nb(me.worker, buffer, sizeof buffer, BYTES, 1, EXACT, on_tag));
    barrier();
    send_payload(sizeof buffer, 1);
    UNTIL(all_calls == 1);
    verify(buffer, sizeof buffer, 1);
    finish();
}

static void streams(int unused)
{
    start_with_areas();
    for (size_t i = 1; i < COUNT(sizes); i++) {
        char *out = filled(sizes[i], i), *in = allocate(sizes[i]);
        size_t length = 0;
        struct area *receiving = ucp_stream_recv_nb(me.ep, in, sizes[i], BYTES, on_stream, &length,
                                                    UCP_STREAM_RECV_FLAG_WAITALL);

        STATUS_IS(UCS_INPROGRESS, ucp_stream_recv_request_test(receiving, &length));
        barrier();
        retire(sent(ucp_stream_send_nb(me.ep, out, sizes[i], BYTES, on_sent, 0)));
        UNTIL(ucp_stream_recv_request_test(receiving, &length) == UCS_OK);
        EXPECT(length == sizes[i] && retire(receiving).length == sizes[i]);
        verify(in, sizes[i], i);
        barrier();
    }
    finish();
}

static size_t am_arrived;

static ucs_status_t old_handler(void *arg, void *data, size_t length, ucp_ep_h reply_ep,
                                unsigned flags)
{
    size_t i = am_arrived++;

    CHECK(i % 2 == 0 && length == sizes[i / 2], "message %zu is out of order", i);
    EXPECT(arg == &am_arrived && reply_ep == me.ep);
    verify(data, length, i);
    return UCS_OK;
}

static ucs_status_t new_handler(void *arg, const void *header, size_t header_length, void *data,
                                size_t length, const ucp_am_recv_param_t *param)
{
    CHECK(am_arrived++ % 2 == 1, "a new-style message overtook an old-style one");
    return UCS_OK;
}

/* MPICH sends two-entry lists to an old handler, and relies on their order with new-style ones. */
static void active_messages(int unused)
{
    struct area *old_sends[COUNT(sizes)];
    ucp_dt_iov_t lists[COUNT(sizes)][2];
    struct op new_sends[COUNT(sizes)];

    start_with_areas();
    OK(ucp_worker_set_am_handler(me.worker, 0, old_handler, &am_arrived, UCP_AM_FLAG_WHOLE_MSG));
    on_am(1, 0, new_handler, NULL);
    barrier();
    for (size_t i = 0; i < COUNT(sizes); i++) {
        char *out = filled(sizes[i], 2 * i);

        lists[i][0] = (ucp_dt_iov_t){out, sizes[i] / 3};
        lists[i][1] = (ucp_dt_iov_t){out + sizes[i] / 3, sizes[i] - sizes[i] / 3};
        old_sends[i] = sent(
            ucp_am_send_nb(me.ep, 0, lists[i], 2, ucp_dt_make_iov(), on_sent, UCP_AM_SEND_REPLY));
        am_send(&new_sends[i], 1, NULL, 0, NULL, 0, 0);
    }
    for (size_t i = 0; i < COUNT(sizes); i++) {
        retire(old_sends[i]);
        COMPLETE(&new_sends[i]);
    }
    UNTIL(am_arrived == 2 * COUNT(sizes));
    finish();
}

enum closer { DESTROY, DISCONNECT, CLOSE_NB };

/* Each way to close delivers what was queued. */
static void closing(int closer)
{
    start(UCP_ERR_HANDLING_MODE_NONE);
    if (rank == 0) {
        struct batch sends = send_batch(33);

        if (closer == DESTROY)
            ucp_ep_destroy(me.ep);
        else
            OK(await_request(closer == DISCONNECT
                                 ? ucp_disconnect_nb(me.ep)
                                 : ucp_ep_close_nb(me.ep, UCP_EP_CLOSE_MODE_FLUSH)));
        me.ep = NULL;
        complete_batch(sends);
    } else {
        check_batch(post_batch(33));
    }
    finish();
}

SCENARIOS = {
    {"compat_tag", tags, EVERY, false},
    {"compat_tag_sync", tags, EVERY, true},
    {"compat_external_requests", external_requests, EVERY},
    {"compat_released_early", released_early, EVERY},
    {"compat_stream", streams, EVERY},
    {"compat_am", active_messages, EVERY},
    {"compat_ep_destroy", closing, SHM | TCP, DESTROY},
    {"compat_disconnect", closing, SHM | TCP, DISCONNECT},
    {"compat_ep_close", closing, SHM | TCP, CLOSE_NB},
};
REGISTER;
