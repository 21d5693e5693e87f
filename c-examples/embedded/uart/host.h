/* The Linux side's set-up: a worker that sleeps while it waits, and an endpoint to the board. */

#ifndef UART_HOST_H
#define UART_HOST_H

#include "../../common.h"
#include "protocol.h"

#include <ferrolane/serial.h>

static const ucp_request_param_t plain;
static struct node node;
static ucs_status_t failure;
static uint8_t memory[MEMORY_BYTES];
static ucp_mem_h memory_handle;
static struct share ours, theirs;
static bool is_answered;

static inline void progress_or_sleep(void)
{
    if (ucp_worker_progress(node.worker) == 0)
        check(ucp_worker_wait(node.worker), "ucp_worker_wait");
}

static inline void sleep_until_done(ucs_status_ptr_t request)
{
    while (UCS_PTR_IS_PTR(request) && ucp_request_check_status(request) == UCS_INPROGRESS) {
        check(failure, "the endpoint");
        progress_or_sleep();
    }
}

static inline ucs_status_t wait_for(ucs_status_ptr_t request)
{
    sleep_until_done(request);
    return await(&node, request);
}

/* It takes any tag, so its caller sees the order. */
static inline ucp_tag_recv_info_t receive_any(void *room, size_t length)
{
    ucp_request_param_t with_request = {.op_attr_mask = UCP_OP_ATTR_FLAG_NO_IMM_CMPL};
    ucp_tag_recv_info_t info;
    void *receive = ucp_tag_recv_nbx(node.worker, room, length, 0, 0, &with_request);
    require(UCS_PTR_IS_PTR(receive), "ucp_tag_recv_nbx");
    sleep_until_done(receive);
    check(ucp_tag_recv_request_test(receive, &info), "the receive");
    ucp_request_free(receive);
    return info;
}

static inline ucs_status_t on_answer(void *unused, const void *header, size_t header_length, void *data,
                              size_t length, const ucp_am_recv_param_t *param)
{
    (void)unused, (void)header, (void)header_length;
    if (length == sizeof theirs && !(param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV))
        memcpy(&theirs, data, length);
    is_answered = true;
    return UCS_OK;
}

static inline void on_failure(void *unused, ucp_ep_h ep, ucs_status_t status)
{
    (void)unused, (void)ep;
    failure = status;
}

/* Sends an active message, and waits for the one that answers it. */
static inline void ask(unsigned id, const void *data, size_t length)
{
    is_answered = false;
    check(wait_for(ucp_am_send_nbx(node.ep, id, NULL, 0, data, length, &plain)), "ucp_am_send_nbx");
    while (!is_answered) {
        check(failure, "the endpoint");
        progress_or_sleep();
    }
}

static inline void start(void)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    open_worker(&node, UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_STREAM | UCP_FEATURE_RMA |
                           UCP_FEATURE_AMO32 | UCP_FEATURE_WAKEUP);
    memory_handle = share_memory(node.context, memory, &ours);
    require(memory_handle, "registering memory");
    for (unsigned id = SHARE; id <= COPY; id++) {
        ucp_am_handler_param_t handler = {
            .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB,
            .id = id,
            .cb = on_answer};
        check(ucp_worker_set_am_recv_handler(node.worker, &handler), "setting a handler");
    }
}

/* Makes an endpoint, and returns the key to the board's memory. The board need not be up yet. */
static inline ucp_rkey_h meet_board(void)
{
    ucp_address_t *board;
    ucp_rkey_h key;
    check(ferrolane_worker_get_serial_address(node.worker, 0, &board), "finding the device");
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                                            UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                                            UCP_EP_PARAM_FIELD_ERR_HANDLER,
                              .address = board,
                              .err_mode = UCP_ERR_HANDLING_MODE_PEER,
                              .err_handler = {.cb = on_failure}};
    failure = UCS_OK;
    check(ucp_ep_create(node.worker, &params, &node.ep), "ucp_ep_create");
    ucp_worker_release_address(node.worker, board);
    ask(SHARE, &ours, sizeof ours);
    check(ucp_ep_rkey_unpack(node.ep, theirs.key, &key), "ucp_ep_rkey_unpack");
    return key;
}

static inline void finish(void)
{
    check(wait_for(ucp_ep_close_nbx(node.ep, &plain)), "ucp_ep_close_nbx");
    check(ucp_mem_unmap(node.context, memory_handle), "ucp_mem_unmap");
    close_worker(&node);
}

#endif
