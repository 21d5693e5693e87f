/* How an end closes: as planned when its traffic is done, or by force if its channel is broken. */
#include "rank.h"

/* Sends that have outlasted their endpoint wait for a match, which a broken channel never brings.
 * No endpoint is left to close by force, so they end with the worker. */
static bool leaves_sends(const struct end *end)
{
    return end->abandoned && end->had_closed;
}

static bool has_pending(const struct end *end, bool counts_tag_receives)
{
    EACH_OP(op, end) {
        if (op->send.state == PENDING && !leaves_sends(end))
            return true;
    }
    EACH_OP(op, end->other) {
        if (op->receive.state == PENDING && (counts_tag_receives || !is_tagged(op)))
            return true;
    }
    return end->flush.state == PENDING;
}

/* An end flushes to learn that it is connected, that its traffic has left, or that it failed. */
static bool advance_flush(struct end *end, bool has_sent_all)
{
    bool has_callback = end->mode != UCP_ERR_HANDLING_MODE_NONE;

    if (end->flush.state == FAILED) {
        judge_endpoint_error(end, "a flush", end->flush.status);
        end->saw_error |= !has_callback;
    }
    if (has_ended(&end->flush)) {
        end->connected = true;
        end->flush.state = UNSTARTED;
    }
    if (!end->ep || end->flush.state == PENDING)
        return false;

    bool before_reset = job->incident == FAULT_RESET && !end->connected;
    bool before_close = end->closing == CLOSE_FLUSHED && has_sent_all && !end->flushed;
    bool for_error = !has_callback && !end->saw_error && elapsed() >= end->flush_at &&
                     (has_lost_peer(end) || may_be_reset(end));
    if (!before_reset && !before_close && !for_error)
        return false;

    ucp_request_param_t param = begin(&end->flush, on_end);
    if (started(&end->flush, CALL(ucp_ep_flush_nbx, end->ep, &param)))
        end->flushed |= before_close;
    end->flush_at = elapsed() + 0.05;
    return true;
}

static void start_close(struct end *end, bool force)
{
    end->close_started = true;
    if (!end->ep)
        return;

    ucp_request_param_t param = begin(&end->close, on_end);
    param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    param.flags = force ? UCP_EP_CLOSE_FLAG_FORCE : 0;
    if (started(&end->close, CALL(ucp_ep_close_nbx, end->ep, &param)))
        end->ep = NULL;
}

/* A loss must be reported, and must end the endpoint's requests, before the end acts on it. */
static bool must_abandon(const struct end *end)
{
    if (end->channel->broken)
        return true;
    if (end->close_started || !(has_lost_peer(end) || may_be_reset(end)))
        return false;
    return !end->ep || (end->saw_error && !has_pending(end, false));
}

static bool abandon(struct end *end)
{
    /* Later endpoints to the same worker count on this one. */
    if (!end->created && !end->channel->by_listener &&
        job->processes[end->other->rank].has_address)
        return false;
    end->channel->broken = end->abandoned = true;
    end->had_closed = end->close.state == SUCCEEDED;
    EACH_OP(op, end->other) {
        drop_am(op);
        if (op->kind != OP_STREAM)
            cancel(&op->receive);
    }
    /* Cancelling a graceful close makes it a forced one, but it may have ended by then, and only a
     * forced one ends a matched receive. */
    bool force = pick(2);
    EACH_OP(op, end->other)
        force |= op->receive.state == PENDING;
    do
        start_close(end, force);
    while (end->ep);
    cancel(&end->close);
    return true;
}

static bool may_close(const struct end *end)
{
    if (end->next_send < end->op_count || !has_received_all(end))
        return false;
    /* A client that had nothing to deliver may close before its server hears of it. */
    if (!end->created)
        return end->channel->by_listener && end->other->finished;
    if (job->incident == FAULT_RESET && !job->struck)
        return false;
    if (end->closing == CLOSE_EARLY)
        return true;
    if (end->closing == CLOSE_FORCED && !has_received_all(end->other))
        return false;
    return !has_pending(end, true) && (end->closing != CLOSE_FLUSHED || end->flushed || !end->ep);
}

static void finish(struct end *end)
{
    if (end->close.state == FAILED && !end->abandoned)
        judge_endpoint_error(end, "a close", end->close.status);
    end->closed_gracefully = end->close.state == SUCCEEDED && !end->abandoned;
    if (end->rkey)
        CALL(ucp_rkey_destroy, end->rkey);
    unmap_region(end);
    end->finished = true;
    job->steps++;
}

bool advance_close(struct end *end)
{
    if (end->closing == CLOSE_ABORT && end->next_send >= end->abort_at && end->created)
        end->channel->broken = true;
    if (!end->abandoned && must_abandon(end))
        return abandon(end);
    if (end->close_started && !end->ep) {
        if (end->close.state == PENDING || has_pending(end, true))
            return false;
        finish(end);
        return true;
    }
    if (advance_flush(end, end->next_send == end->op_count))
        return true;
    if (!may_close(end))
        return false;
    start_close(end, end->closing == CLOSE_FORCED);
    return true;
}
