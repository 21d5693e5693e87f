/* Receives what the other end sends, in its order. */
#include "rank.h"

/* A tag is the sending end, whether the send is cancelled, and the operation. */
enum { CANCELLED_BIT = 16, END_SHIFT = 17 };

ucp_tag_t tag_of(const struct op *op)
{
    ucp_tag_t end = op->from->ops - job->ops;

    return end << END_SHIFT | (op->kind == OP_CANCELLED) << CANCELLED_BIT | (op - job->ops);
}

/* Most receives take their end's next message, which checks the order. They differ in bits that no
 * tag has, so the library sees many masks. */
static ucp_tag_t mask_of(const struct op *op)
{
    ucp_tag_t mask = ~((op->choice >> 8) % 16 << 60);

    if (op->kind == OP_CANCELLED || op->from->closing == CLOSE_EARLY || op->choice % 4 == 0)
        return mask;
    return mask >> CANCELLED_BIT << CANCELLED_BIT;
}

static void check_tagged(struct op *op, const ucp_tag_recv_info_t *info)
{
    struct op *sent = &job->ops[info->sender_tag % MAX_OPS];

    CHECK(sent < job->ops + job->op_count && info->sender_tag == tag_of(sent) &&
              sent->from == op->from,
          "%s: its receive got the tag %#lx", describe(op), info->sender_tag);
    /* A later message takes the place of one that was lost. An earlier one may come although a
     * forced close has failed its send, and its own receive was cancelled for that. */
    CHECK(sent == op || op->to->channel->broken || (sent > op && is_damaged(op->to)),
          "%s: its receive got operation %td", describe(op), sent - job->ops);
    deliver(sent, op->receive.buffer, info->length);
}

static void on_tagged(void *handle, ucs_status_t status, const ucp_tag_recv_info_t *info,
                      void *data)
{
    struct request *request = data;

    if (status == UCS_OK)
        check_tagged(request->op, info);
    on_end(handle, status, request);
}

static bool receive_tagged(struct op *op)
{
    static ucp_tag_message_h probed[MAX_OPS];
    ucp_tag_message_h *message = &probed[op - job->ops];
    struct request *request = &op->receive;
    ucp_tag_recv_info_t info;
    void *buffer;

    op->awaited = true;
    if (op->kind == OP_PROBED && !*message) {
        *message = CALL(ucp_tag_probe_nb, worker, tag_of(op), mask_of(op), 1, &info);
        if (!*message)
            return false;
    }
    request->buffer = request->buffer ?: take_buffer(op->size);

    ucp_request_param_t param = begin(request, on_tagged);
    size_t count = shape(request, &param, &buffer);
    param.op_attr_mask |= UCP_OP_ATTR_FIELD_RECV_INFO;
    param.recv_info.tag_info = &info;
    ucs_status_ptr_t result =
        *message ? CALL(ucp_tag_msg_recv_nbx, worker, buffer, count, *message, &param)
                 : CALL(ucp_tag_recv_nbx, worker, buffer, count, tag_of(op), mask_of(op), &param);
    if (result == NULL)
        check_tagged(op, &info);
    return started(request, result);
}

static void on_streamed(void *handle, ucs_status_t status, size_t length, void *data)
{
    struct request *request = data;

    if (status == UCS_OK)
        deliver(request->op, request->buffer, length);
    on_end(handle, status, request);
}

static bool receive_stream(struct op *op)
{
    struct request *request = &op->receive;
    size_t length;
    void *buffer;

    if (op->to->stream_failed)
        return true;
    if (!op->to->ep)
        return false;
    request->buffer = request->buffer ?: take_buffer(op->size);

    ucp_request_param_t param = begin(request, on_streamed);
    size_t count = shape(request, &param, &buffer);
    param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    param.flags = UCP_STREAM_RECV_FLAG_WAITALL;
    ucs_status_ptr_t result = CALL(ucp_stream_recv_nbx, op->to->ep, buffer, count, &length, &param);
    if (result == NULL)
        deliver(op, request->buffer, length);
    return started(request, result);
}

static bool is_withdrawn(const struct op *op)
{
    return op->send.state == FAILED && op->send.status == UCS_ERR_CANCELED;
}

static bool post_next(struct end *end)
{
    struct op *op = &end->other->ops[end->next_receive];

    if (end->next_receive == end->other->op_count || elapsed() < end->receive_at ||
        (end->receives_late && op->send.state == UNSTARTED) ||
        (end->other->floods && !job->healthy_done))
        return false;
    if (is_tagged(op) && !receive_tagged(op) && !is_withdrawn(op))
        return false;
    if (op->kind == OP_STREAM && !receive_stream(op))
        return false;
    end->next_receive++;
    return true;
}

bool advance_receive(struct end *end)
{
    if (end->abandoned)
        return false;

    bool advanced = post_next(end);
    for (int i = 0; i < end->next_receive && !end->other->floods; i++) {
        struct op *op = &end->other->ops[i];

        if (op->am_data)
            advanced |= collect_am(op);
        if (is_tagged(op) && op->receive.handle && is_withdrawn(op) && !op->receive.is_cancelled) {
            cancel(&op->receive);
            advanced = true;
        }
    }
    return advanced;
}

bool has_received_all(const struct end *end)
{
    if (end->next_receive < end->other->op_count)
        return false;
    EACH_OP(op, end->other) {
        bool is_due = is_message(op) ? !is_withdrawn(op) : is_store(op);

        if (op->receive.state == PENDING || op->am_data || (is_due && !op->delivered) ||
            (!is_message(op) && !has_ended(&op->send)))
            return false;
    }
    return true;
}
