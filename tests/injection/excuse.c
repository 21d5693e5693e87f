/* Which errors are in order. A fault that passes, a stop and a flood excuse none. */
#include "rank.h"

/* What a graceful close has confirmed outlives its sender. */
bool has_lost_peer(const struct end *end)
{
    return job->processes[end->other->rank].dead && !end->other->closed_gracefully;
}

/* Where only some endpoints ask for failover, the two workers may not have agreed on it yet. */
bool may_be_reset(const struct end *end)
{
    if (job->incident != FAULT_RESET || !job->struck || !involves(end, job->victim))
        return false;
    EACH_END(sibling) {
        if (involves(sibling, end->rank) && involves(sibling, end->other->rank) &&
            sibling->mode != UCP_ERR_HANDLING_MODE_FAILOVER)
            return true;
    }
    return false;
}

bool is_damaged(const struct end *end)
{
    /* The library may have ended the peer, which the director has yet to see. */
    bool may_exit = job->exits_on_loss && job->struck &&
                    (job->incident == FAULT_KILL || job->incident == FAULT_RESET);

    for (int tries = may_exit ? 300 : 1; tries > 0; tries--) {
        if (end->channel->broken || has_lost_peer(end) || may_be_reset(end))
            return true;
        if (may_exit)
            usleep(10000);
    }
    return false;
}

/* An end starts to close only when it has all that was meant for it, or has given up. */
void judge_endpoint_error(struct end *end, const char *what, ucs_status_t status)
{
    CHECK(end->other->close_started || is_damaged(end), "%s failed without a cause: %s", what,
          ucs_status_string(status));
}

/* Whether the process should have exited, in place of ending this request with an error. */
static bool is_unreported_loss(const struct end *end, const struct op *op, bool is_receive)
{
    if (!job->exits_on_loss || !has_lost_peer(end) || end->other->close_started ||
        end->channel->broken || !end->ep || end->mode != UCP_ERR_HANDLING_MODE_NONE)
        return false;
    if (!is_receive)
        return op->kind == OP_GET || op->kind == OP_FETCH;
    EACH_OWN_END(sibling) {
        if (sibling->other->rank == end->other->rank && sibling->mode != UCP_ERR_HANDLING_MODE_NONE)
            return false;
    }
    return end->predates_incident && op->kind != OP_STREAM;
}

void judge_request_error(struct request *request, bool was_pending)
{
    struct op *op = request->op;
    bool is_receive = request == &op->receive, is_cancelled = request->status == UCS_ERR_CANCELED;
    struct end *end = is_receive ? op->to : op->from;
    bool may_be_withdrawn =
        op->kind == OP_CANCELLED || ((is_tagged(op) || op->kind == OP_AM) &&
                                     op->from->closing == CLOSE_EARLY && op->from->close_started);

    /* MPICH sees an access that is refused, but no error of a receive. */
    CHECK(!(was_pending || is_receive) || is_cancelled || !is_unreported_loss(end, op, is_receive),
          "%s: the process outlived its loss in mode NONE: %s", describe(op),
          ucs_status_string(request->status));
    /* If the send of such a receive succeeds, its end waits for the message, and stalls. */
    if (may_be_withdrawn && (is_receive || is_cancelled))
        return;
    if (is_receive) {
        CHECK(is_damaged(end), "%s: its receive failed without a cause: %s", describe(op),
              ucs_status_string(request->status));
        end->stream_failed |= op->kind == OP_STREAM;
    } else {
        judge_endpoint_error(end, describe(op), request->status);
    }
}
