#include "calls.h"

#define SWAP_TAG 0xffff0000u

const ucp_request_param_t plain;
ucs_status_t failure;

static void note_failure(void *arg, ucp_ep_h failed, ucs_status_t status)
{
    CHECK(failed != NULL);
    *(ucs_status_t *)arg = status;
}

ucs_status_t connect(const ucp_address_t *address, ucp_ep_h *result)
{
    PARAMS(ucp_ep_params_t, params,
           UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
               UCP_EP_PARAM_FIELD_ERR_HANDLER);
    params.address = address;
    params.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    params.err_handler = (ucp_err_handler_t){note_failure, &failure};
    return ucp_ep_create(worker, &params, result);
}

void force_close(ucp_ep_h closed)
{
    ucp_request_param_t force = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                 .flags = UCP_EP_CLOSE_FLAG_FORCE};
    DONE(ucp_ep_close_nbx(closed, &force));
}

/* It sleeps whenever it can, so a doorbell that is not rung makes the test hang. */
void advance(void)
{
    if (ucp_worker_progress(worker) == 0) {
        OK(ucp_worker_wait(worker));
    }
}

ucs_status_t wait_for(ucs_status_ptr_t request)
{
    if (!UCS_PTR_IS_PTR(request)) {
        return UCS_PTR_STATUS(request);
    }
    while (!ucp_request_is_completed(request)) {
        advance();
    }
    ucs_status_t status = ucp_request_check_status(request);
    ucp_request_free(request);
    return status;
}

void swap(const void *mine, void *theirs, size_t length)
{
    void *receive = ucp_tag_recv_nbx(worker, theirs, length, SWAP_TAG, ALL_BITS, &plain);
    DONE(ucp_tag_send_nbx(ep, mine, length, SWAP_TAG, &plain));
    DONE(receive);
}

static uint8_t byte_at(size_t offset, unsigned seed)
{
    return (uint8_t)((offset + 1) * (2 * seed + 1) + offset / 251 + seed);
}

void fill(void *bytes, size_t length, unsigned seed)
{
    for (size_t i = 0; i < length; i++) {
        ((uint8_t *)bytes)[i] = byte_at(i, seed);
    }
}

int is_filled(const void *bytes, size_t length, unsigned seed)
{
    size_t i = 0;
    while (i < length && ((const uint8_t *)bytes)[i] == byte_at(i, seed)) {
        i++;
    }
    return i == length;
}

int has_logged(const char *text)
{
    for (const char *start = logged; *start; start++) {
        size_t i = 0;
        while (text[i] && text[i] == start[i]) {
            i++;
        }
        if (!text[i]) {
            return 1;
        }
    }
    return 0;
}

void set_handler(unsigned id, uint32_t flags, ucp_am_recv_callback_t handler)
{
    PARAMS(ucp_am_handler_param_t, params,
           UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
               UCP_AM_HANDLER_PARAM_FIELD_CB);
    params.id = id;
    params.flags = flags;
    params.cb = handler;
    OK(ucp_worker_set_am_recv_handler(worker, &params));
}

ucs_status_t map(void *start, size_t length, ucp_mem_h *memory)
{
    PARAMS(ucp_mem_map_params_t, params,
           UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
               UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE);
    params.address = start;
    params.length = length;
    params.memory_type = UCS_MEMORY_TYPE_HOST;
    return ucp_mem_map(context, &params, memory);
}

uint64_t swap_keys(ucp_mem_h memory, ucp_rkey_h *key)
{
    void *packed;
    size_t length;
    char theirs[128];
    OK(ucp_rkey_pack(context, memory, &packed, &length));
    CHECK(length <= sizeof(theirs));
    swap(packed, theirs, length);
    ucp_rkey_buffer_release(packed);
    OK(ucp_ep_rkey_unpack(ep, theirs, key));

    PARAMS(ucp_mem_attr_t, attr, UCP_MEM_ATTR_FIELD_ADDRESS);
    OK(ucp_mem_query(memory, &attr));
    uint64_t own = (uintptr_t)attr.address, other;
    swap(&own, &other, sizeof(own));
    return other;
}
