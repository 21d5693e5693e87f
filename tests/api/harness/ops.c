/* UCP operations in one calling convention, and traffic that checks its own payloads. */
#include "peer.h"

static void on_sent(void *request, ucs_status_t status, void *user_data)
{
    struct op *op = user_data;

    CHECK(!op->done, "an operation completed twice");
    op->status = status;
    op->done = true;
}

static void on_tag_received(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                            void *user_data)
{
    if (status == UCS_OK || status == UCS_ERR_MESSAGE_TRUNCATED)
        ((struct op *)user_data)->info = *info;
    on_sent(request, status, user_data);
}

static void on_data_received(void *request, ucs_status_t status, size_t length, void *user_data)
{
    ((struct op *)user_data)->info.length = length;
    on_sent(request, status, user_data);
}

ucp_request_param_t send_param(struct op *op)
{
    *op = (struct op){.kind = "operation", .status = UCS_INPROGRESS, .info = {.length = SIZE_MAX}};
    return (ucp_request_param_t){
        .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
        .cb.send = on_sent,
        .user_data = op,
    };
}

ucp_request_param_t tag_recv_param(struct op *op)
{
    ucp_request_param_t param = send_param(op);

    op->kind = "receive";
    param.op_attr_mask |= UCP_OP_ATTR_FIELD_RECV_INFO;
    param.cb.recv = on_tag_received;
    param.recv_info.tag_info = &op->info;
    return param;
}

ucp_request_param_t data_recv_param(struct op *op)
{
    ucp_request_param_t param = send_param(op);

    op->kind = "receive";
    param.cb.recv_am = on_data_received; /* the stream callback has the same type */
    return param;
}

struct op *track(struct op *op, ucs_status_ptr_t result)
{
    if (UCS_PTR_IS_PTR(result))
        op->request = result;
    else
        on_sent(NULL, UCS_PTR_STATUS(result), op);
    return op;
}

ucs_status_t await(struct op *op, const char *what)
{
    for (begin_wait(what); !op->done;)
        spin();
    if (op->request)
        ucp_request_free(op->request);
    op->request = NULL;
    return op->status;
}

ucs_status_t await_request(ucs_status_ptr_t result)
{
    ucs_status_t status;

    if (!UCS_PTR_IS_PTR(result))
        return status_of(result);
    UNTIL((status = ucp_request_check_status(result)) != UCS_INPROGRESS);
    ucp_request_free(result);
    return status;
}

void complete(struct op *op, const char *what)
{
    require_status(await(op, what), UCS_OK, op->kind);
}

struct op *tag_send(struct op *op, const void *buffer, size_t size, ucp_tag_t tag)
{
    ucp_request_param_t param = send_param(op);

    return track(op, ucp_tag_send_nbx(me.ep, buffer, size, tag, &param));
}

struct op *tag_send_sync(struct op *op, const void *buffer, size_t size, ucp_tag_t tag)
{
    ucp_request_param_t param = send_param(op);

    return track(op, ucp_tag_send_sync_nbx(me.ep, buffer, size, tag, &param));
}

struct op *tag_recv(struct op *op, void *buffer, size_t size, ucp_tag_t tag, ucp_tag_t mask)
{
    ucp_request_param_t param = tag_recv_param(op);

    return track(op, ucp_tag_recv_nbx(me.worker, buffer, size, tag, mask, &param));
}

struct op *msg_recv(struct op *op, void *buffer, size_t size, ucp_tag_message_h message)
{
    ucp_request_param_t param = tag_recv_param(op);

    return track(op, ucp_tag_msg_recv_nbx(me.worker, buffer, size, message, &param));
}

bool has_arrived(ucp_tag_t tag, ucp_tag_t mask)
{
    ucp_tag_recv_info_t info;

    return ucp_tag_probe_nb(me.worker, tag, mask, 0, &info) != NULL;
}

struct op *am_send(struct op *op, unsigned id, const void *header, size_t header_size,
                   const void *buffer, size_t size, uint32_t flags)
{
    ucp_request_param_t param = send_param(op);

    param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    param.flags = flags;
    return track(op, ucp_am_send_nbx(me.ep, id, header, header_size, buffer, size, &param));
}

struct op *am_recv(struct op *op, void *descriptor, void *buffer, size_t size)
{
    ucp_request_param_t param = data_recv_param(op);

    param.op_attr_mask |= UCP_OP_ATTR_FIELD_RECV_INFO;
    param.recv_info.length = &op->info.length;
    return track(op, ucp_am_recv_data_nbx(me.worker, descriptor, buffer, size, &param));
}

ucs_status_t am_take(struct op *op, void *buffer, void *data, size_t size,
                     const ucp_am_recv_param_t *param)
{
    if (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) {
        am_recv(op, data, buffer, size);
        return UCS_INPROGRESS;
    }
    if (size > 0)
        memcpy(buffer, data, size);
    *op = (struct op){.kind = "receive", .done = true, .status = UCS_OK};
    return UCS_OK;
}

void on_am(unsigned id, uint32_t flags, ucp_am_recv_callback_t callback, void *arg)
{
    ucp_am_handler_param_t param = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                      UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = id,
        .flags = flags | UCP_AM_FLAG_WHOLE_MSG,
        .cb = callback,
        .arg = arg,
    };

    OK(ucp_worker_set_am_recv_handler(me.worker, &param));
}

struct op *stream_send(struct op *op, const void *buffer, size_t size)
{
    ucp_request_param_t param = send_param(op);

    return track(op, ucp_stream_send_nbx(me.ep, buffer, size, &param));
}

struct op *stream_recv(struct op *op, void *buffer, size_t size, uint32_t flags)
{
    ucp_request_param_t param = data_recv_param(op);

    param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    param.flags = flags;
    return track(op, ucp_stream_recv_nbx(me.ep, buffer, size, &op->info.length, &param));
}

struct op *flush(struct op *op)
{
    ucp_request_param_t param = send_param(op);

    return track(op, ucp_ep_flush_nbx(me.ep, &param));
}

struct op *flush_worker(struct op *op)
{
    ucp_request_param_t param = send_param(op);

    return track(op, ucp_worker_flush_nbx(me.worker, &param));
}

void send_payload(size_t size, ucp_tag_t tag)
{
    void *buffer = filled(size, tag);
    struct op op;

    complete(tag_send(&op, buffer, size, tag), "a send");
    explicit_bzero(buffer, size); /* a completed send has let go of its buffer */
    free(buffer);
}

void recv_payload(size_t size, ucp_tag_t tag)
{
    void *buffer = allocate(size);
    struct op op;

    complete(tag_recv(&op, buffer, size, tag, EXACT), "a receive");
    verify(buffer, size, tag);
    free(buffer);
}

static const size_t mixed_sizes[] = {8, MIXED_MAX, 1, 70000, 200, 300000, 0, 9000, 2000, 33000, 64};

size_t mixed_size(size_t index)
{
    return mixed_sizes[index % COUNT(mixed_sizes)];
}

static struct batch new_batch(size_t count)
{
    struct batch batch = {count, allocate(count * sizeof(struct op)),
                          allocate(count * sizeof(void *))};

    for (size_t i = 0; i < count; i++)
        batch.buffers[i] = allocate(mixed_size(i));
    return batch;
}

static void free_batch(struct batch batch)
{
    for (size_t i = 0; i < batch.count; i++)
        free(batch.buffers[i]);
    free(batch.buffers);
    free(batch.ops);
}

struct batch send_batch(size_t count)
{
    struct batch batch = new_batch(count);

    for (size_t i = 0; i < count; i++) {
        fill(batch.buffers[i], mixed_size(i), i);
        tag_send(&batch.ops[i], batch.buffers[i], mixed_size(i), i);
    }
    return batch;
}

struct batch post_batch(size_t count)
{
    struct batch batch = new_batch(count);

    for (size_t i = 0; i < count; i++)
        tag_recv(&batch.ops[i], batch.buffers[i], mixed_size(i), 0, ANY);
    return batch;
}

void complete_batch(struct batch batch)
{
    for (size_t i = 0; i < batch.count; i++)
        complete(&batch.ops[i], "a batch of sends");
    free_batch(batch);
}

void check_batch(struct batch batch)
{
    for (size_t i = 0; i < batch.count; i++) {
        struct op *op = &batch.ops[i];

        complete(op, "a batch of receives");
        CHECK(op->info.sender_tag == i && op->info.length == mixed_size(i),
              "receive %zu reports tag %lu and %zd bytes, wanted %zu bytes", i, op->info.sender_tag,
              op->info.length, mixed_size(i));
        verify(batch.buffers[i], mixed_size(i), i);
    }
    free_batch(batch);
}

void exercise(void)
{
    struct batch receives = post_batch(2 * COUNT(mixed_sizes));

    complete_batch(send_batch(receives.count));
    check_batch(receives);
    barrier();
}
