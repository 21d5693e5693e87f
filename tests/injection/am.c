/* Active messages: taken in the handler or later. Some handlers call progress. */
#include "rank.h"

static void on_data(void *handle, ucs_status_t status, size_t length, void *data)
{
    struct request *request = data;

    if (status == UCS_OK)
        deliver(request->op, request->buffer, length);
    on_end(handle, status, request);
}

bool collect_am(struct op *op)
{
    struct request *request = &op->receive;
    void *buffer, *data = op->am_data;
    size_t length;

    if (!op->am_is_rendezvous) {
        deliver(op, data, op->size);
        drop_am(op);
        return true;
    }
    request->buffer = request->buffer ?: take_buffer(op->size);

    ucp_request_param_t param = begin(request, on_data);
    size_t count = shape(request, &param, &buffer);
    param.op_attr_mask |= UCP_OP_ATTR_FIELD_RECV_INFO;
    param.recv_info.length = &length;
    ucs_status_ptr_t result = CALL(ucp_am_recv_data_nbx, worker, data, buffer, count, &param);
    if (result == NULL)
        deliver(op, request->buffer, length);
    if (started(request, result))
        op->am_data = NULL;
    return true;
}

void drop_am(struct op *op)
{
    if (op->am_data)
        CALL(ucp_am_data_release, worker, op->am_data);
    op->am_data = NULL;
}

static struct op *read_header(const void *header, size_t length)
{
    struct op *op;

    CHECK(length == sizeof op, "an active message has a header of %zu bytes", length);
    memcpy(&op, header, length);
    CHECK(op >= job->ops && op < job->ops + job->op_count && op->send.op == op &&
              op->kind == OP_AM && op->to->rank == rank,
          "an active message has a wrong header");
    return op;
}

static ucs_status_t on_message(void *arg, const void *header, size_t header_length, void *data,
                               size_t length, const ucp_am_recv_param_t *param)
{
    static int depth;
    struct op *op = read_header(header, header_length);
    struct end *end = op->to;

    CHECK(length == op->size, "%s: its handler got %zu bytes", describe(op), length);
    CHECK(!end->last_am || end->last_am < op, "%s: it came twice or out of order", describe(op));
    end->last_am = op;
    if (depth < 3 && pick(4) == 0) {
        depth++;
        for (int calls = 1 + pick(20); calls > 0; calls--)
            CALL(ucp_worker_progress, worker);
        depth--;
    }

    op->am_is_rendezvous = param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV;
    bool may_keep = !end->abandoned && !end->close_started;
    if (op->am_is_rendezvous && may_keep) {
        op->am_data = data;
        if (pick(2))
            collect_am(op);
        return UCS_INPROGRESS;
    }
    if (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_DATA && may_keep && pick(2)) {
        op->am_data = data;
        return UCS_INPROGRESS;
    }
    if (!op->am_is_rendezvous)
        deliver(op, data, length);
    return UCS_OK;
}

void set_am_handler(void)
{
    ucp_am_handler_param_t param = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB |
                      UCP_AM_HANDLER_PARAM_FIELD_FLAGS,
        .id = AM_ID,
        .cb = on_message,
        .flags = UCP_AM_FLAG_WHOLE_MSG | (pick(2) ? UCP_AM_FLAG_PERSISTENT_DATA : 0),
    };

    INSIST(ucp_worker_set_am_recv_handler, worker, &param);
}
