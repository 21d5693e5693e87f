/* The life of a request, which ends once. */
#include "rank.h"

static unsigned refusals_at_begin;

ucp_request_param_t begin(struct request *request, void *callback)
{
    request->state = PENDING;
    request->handle = NULL;
    refusals_at_begin = refusal_count();
    return (ucp_request_param_t){
        .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
        .cb.send = callback,
        .user_data = request,
    };
}

size_t shape(struct request *request, ucp_request_param_t *param, void **buffer)
{
    size_t size = request->op->size, first = pick(size + 1);

    *buffer = request->buffer;
    if (pick(5) > 0)
        return size;
    request->parts[0] = (ucp_dt_iov_t){request->buffer, first};
    request->parts[1] = (ucp_dt_iov_t){request->buffer + first, size - first};
    param->op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
    param->datatype = ucp_dt_make_iov();
    *buffer = request->parts;
    return COUNT(request->parts);
}

void end_request(struct request *request, ucs_status_t status)
{
    struct op *op = request->op;
    bool was_pending = request->handle != NULL;

    CHECK(request->state == PENDING, "%s: it ended twice", describe(op));
    request->status = status;
    request->handle = NULL;
    if (op) {
        if (status != UCS_OK)
            judge_request_error(request, was_pending);
        else if (request == &op->send)
            send_succeeded(op);
        retire_buffer(request->buffer, op->size);
        job->steps++;
    }
    request->state = status == UCS_OK ? SUCCEEDED : FAILED;
}

bool started(struct request *request, ucs_status_ptr_t result)
{
    bool was_refused = refusal_count() != refusals_at_begin;

    if (UCS_PTR_IS_PTR(result)) {
        if (request->state == PENDING)
            request->handle = result;
    } else if (UCS_PTR_STATUS(result) == UCS_ERR_NO_MEMORY && was_refused) {
        request->state = UNSTARTED;
        return false;
    } else {
        end_request(request, UCS_PTR_STATUS(result));
    }
    return true;
}

void on_end(void *handle, ucs_status_t status, void *request)
{
    end_request(request, status);
    ucp_request_free(handle);
}

void cancel(struct request *request)
{
    request->is_cancelled = true;
    if (request->handle)
        CALL(ucp_request_cancel, worker, request->handle);
}
