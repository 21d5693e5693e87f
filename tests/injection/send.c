/* Starts an end's operations, in their order. */
#include "rank.h"

static ucs_status_ptr_t send_am(struct op *op, ucp_request_param_t *param)
{
    static const uint32_t protocols[] = {0, 0, UCP_AM_SEND_FLAG_EAGER, UCP_AM_SEND_FLAG_RNDV};
    void *buffer;
    size_t count = shape(&op->send, param, &buffer);

    param->op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    param->flags = protocols[op->choice % COUNT(protocols)];
    /* The job lies at one address in every rank. */
    return CALL(ucp_am_send_nbx, op->from->ep, AM_ID, &op->send.op, sizeof op, buffer, count,
                param);
}

static ucs_status_ptr_t send_bytes(struct op *op, ucp_request_param_t *param)
{
    ucp_ep_h ep = op->from->ep;
    void *buffer;
    size_t count = shape(&op->send, param, &buffer);

    if (op->kind == OP_STREAM)
        return CALL(ucp_stream_send_nbx, ep, buffer, count, param);
    if (op->kind == OP_SYNC)
        return CALL(ucp_tag_send_sync_nbx, ep, buffer, count, tag_of(op), param);
    return CALL(ucp_tag_send_nbx, ep, buffer, count, tag_of(op), param);
}

static ucs_status_ptr_t access_region(struct op *op, ucp_request_param_t *param)
{
    struct end *end = op->from;
    uint64_t address = (uintptr_t)op->to->region + op->offset;

    if (op->kind == OP_PUT)
        return CALL(ucp_put_nbx, end->ep, op->send.buffer, op->size, address, end->rkey, param);
    if (op->kind == OP_GET)
        return CALL(ucp_get_nbx, end->ep, op->send.buffer, op->size, address, end->rkey, param);
    param->op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
    param->datatype = ucp_dt_make_contig(sizeof(uint64_t));
    if (op->kind == OP_FETCH) {
        param->op_attr_mask |= UCP_OP_ATTR_FIELD_REPLY_BUFFER;
        param->reply_buffer = op->send.buffer;
    }
    return CALL(ucp_atomic_op_nbx, end->ep, UCP_ATOMIC_OP_ADD, &op->choice, 1, address, end->rkey,
                param);
}

static bool start(struct op *op)
{
    struct request *request = &op->send;

    request->buffer = request->buffer ?: take_buffer(op->size);
    if (is_message(op) || op->kind == OP_PUT)
        fill(request->buffer, op->size, pattern_of(op));

    ucp_request_param_t param = begin(request, on_end);
    if (op->kind == OP_FLUSH)
        return started(request, CALL(ucp_ep_flush_nbx, op->from->ep, &param));
    if (op->kind == OP_AM)
        return started(request, send_am(op, &param));
    return started(request, is_message(op) ? send_bytes(op, &param) : access_region(op, &param));
}

bool advance_send(struct end *end)
{
    struct op *op = &end->ops[end->next_send];

    if (!end->ep || end->abandoned || end->next_send == end->op_count || elapsed() < end->send_at)
        return false;
    /* Connections are reset only once all are up, which must leave traffic to disturb. */
    if (job->incident == FAULT_RESET && !job->struck)
        return false;
    if (!is_message(op) && op->kind != OP_FLUSH && !end->rkey)
        return unpack_key(end);
    if (!start(op))
        return true;
    if (op->kind == OP_CANCELLED)
        cancel(&op->send);
    job->fired[FAULT_FLOOD] += end->floods && end->next_send == 0;
    end->next_send++;
    end->send_at = elapsed() + op->pause;
    return true;
}

void send_succeeded(struct op *op)
{
    if (op->kind == OP_SYNC)
        CHECK(op->awaited || is_damaged(op->from), "%s: it ended before its receive began",
              describe(op));
    if (op->kind == OP_GET)
        deliver(op, op->send.buffer, op->size);
    if (op->kind == OP_FETCH)
        CHECK(matches(op->send.buffer, op->size, pattern_of(op)), "%s: it fetched a wrong value",
              describe(op));
    if (op->kind != OP_FLUSH)
        return;
    for (struct op *earlier = op->from->ops; earlier < op; earlier++) {
        if (is_store(earlier) && earlier->send.state != FAILED)
            earlier->flushed = true;
    }
    job->checked++;
}
