/* Tagged messages, active messages and streams. */

#include "calls.h"

#define LONG 3000

static const size_t lengths[] = {0, 1, PIECE - 64, PIECE, PIECE + 1, 5 * PIECE, LONG};
static uint8_t sent[LONG], received[LONG];

void tagged_messages(void)
{
    for (unsigned i = 0; i < ucs_static_array_size(lengths); i++) {
        size_t length = lengths[i];
        fill(sent, length, i + board_core());
        ucp_dt_iov_t parts[] = {{sent, length / 3}, {sent + length / 3, length - length / 3}};
        ucp_request_param_t gather = {.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE,
                                      .datatype = ucp_dt_make_iov()};
        void *send = ucp_tag_send_sync_nbx(ep, parts, 2, (ucp_tag_t)i << 40, &gather);

        ucp_tag_recv_info_t info;
        ucp_tag_message_h message;
        while (!(message = ucp_tag_probe_nb(worker, (ucp_tag_t)i << 40, ALL_BITS, 1, &info))) {
            advance();
        }
        CHECK(info.length == length);
        DONE(ucp_tag_msg_recv_nbx(worker, received, LONG, message, &plain));
        CHECK(is_filled(received, length, i + OTHER));
        DONE(send);
    }

    void *receive = ucp_tag_recv_nbx(worker, received, 10, 3, ALL_BITS, &plain);
    DONE(ucp_tag_send_nbx(ep, sent, LONG, 3, &plain));
    CHECK(wait_for(receive) == UCS_ERR_MESSAGE_TRUNCATED);
    receive = ucp_tag_recv_nbx(worker, received, 10, 4, ALL_BITS, &plain);
    ucp_request_cancel(worker, receive);
    CHECK(wait_for(receive) == UCS_ERR_CANCELED);
}

static void *kept;
static size_t kept_length;

static ucs_status_t keep(void *arg, const void *header, size_t header_length, void *data,
                         size_t length, const ucp_am_recv_param_t *param)
{
    CHECK(arg == NULL && header_length == 64 && is_filled(header, 64, OTHER));
    CHECK(param->reply_ep == ep && kept == NULL);
    kept = data;
    kept_length = length;
    return UCS_INPROGRESS;
}

void active_messages(void)
{
    uint8_t header[65];
    fill(header, sizeof(header), board_core());
    PARAMS(ucp_worker_attr_t, attr, UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER);
    OK(ucp_worker_query(worker, &attr));
    CHECK(attr.max_am_header == 64);
    CHECK(wait_for(ucp_am_send_nbx(ep, 1, header, 65, NULL, 0, &plain)) == UCS_ERR_INVALID_PARAM);

    set_handler(1, UCP_AM_FLAG_PERSISTENT_DATA, keep);
    for (unsigned i = 0; i < 2 * ucs_static_array_size(lengths); i++) {
        size_t length = lengths[i / 2];
        uint32_t way = i % 2 && length < LONG ? UCP_AM_SEND_FLAG_EAGER : 0;
        ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                     .flags = UCP_AM_SEND_FLAG_REPLY | way};
        kept = NULL;
        swap(NULL, NULL, 0);
        fill(sent, length, i + board_core());
        void *send = ucp_am_send_nbx(ep, 1, header, 64, sent, length, &param);
        while (!kept) {
            advance();
        }
        DONE(ucp_am_recv_data_nbx(worker, kept, received, LONG, &plain));
        CHECK(kept_length == length && is_filled(received, length, i + OTHER));
        DONE(send);
    }
    set_handler(1, 0, NULL);
}

/* More is sent than the library can hold, and it is read at other boundaries. */
void streams(void)
{
    fill(sent, LONG, board_core());
    void *sends[] = {ucp_stream_send_nbx(ep, sent, LONG, &plain),
                     ucp_stream_send_nbx(ep, sent, LONG, &plain)};
    ucp_request_param_t all = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                               .flags = UCP_STREAM_RECV_FLAG_WAITALL};
    for (size_t at = 0, length; at < 2 * LONG; at += 50) {
        DONE(ucp_stream_recv_nbx(ep, received + at % LONG, 50, &length, &all));
        if ((at + 50) % LONG == 0) {
            CHECK(is_filled(received, LONG, OTHER));
            fill(received, LONG, 9);
        }
    }
    DONE(sends[0]);
    DONE(sends[1]);
}
