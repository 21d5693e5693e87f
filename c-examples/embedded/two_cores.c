/* Two cores exchange tagged messages through shared memory, and check every byte.
 * Both run this program, and sleep whenever they wait for the other. */

#include "board/board.h"

#define MESSAGES 2000
/* Several frames, so the longer messages go by rendezvous. */
#define LONGEST 500

static char region[FERROLANE_SHARED_SIZE(1024)] BOARD_SHARED;
static char arena[8192];
static ucp_worker_h worker;

static ucs_status_t wait_for(ucs_status_ptr_t request)
{
    if (!UCS_PTR_IS_PTR(request)) {
        return UCS_PTR_STATUS(request);
    }
    ucs_status_t status;
    while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS) {
        if (ucp_worker_progress(worker) == 0) {
            ucp_worker_wait(worker);
        }
    }
    ucp_request_free(request);
    return status;
}

static ucp_context_h start_library(void)
{
    ferrolane_board_t board = {
        .arena = arena,
        .arena_size = sizeof(arena),
        .limits = {.links = 1, .endpoints = 1, .requests = 4, .message_bytes = 2048},
    };
    board_fill_hooks(&board);
    board_print("the limits need % of the arena's % bytes", ferrolane_arena_size(&board.limits),
                sizeof(arena));
    BOARD_CHECK(ferrolane_setup(&board) == UCS_OK);

    static const ucp_params_t params = {
        .field_mask = UCP_PARAM_FIELD_FEATURES,
        .features = UCP_FEATURE_TAG | UCP_FEATURE_WAKEUP,
    };
    static const ucp_worker_params_t worker_params;
    ucp_context_h context;
    BOARD_CHECK(ucp_init(&params, NULL, &context) == UCS_OK);
    BOARD_CHECK(ucp_worker_create(context, &worker_params, &worker) == UCS_OK);
    return context;
}

static ucp_ep_h connect_to_other_core(void)
{
    ferrolane_shared_link_t link = {
        .region = region,
        .size = sizeof(region),
        .side = board_core(),
        .doorbell = board_doorbell,
    };
    ucp_address_t *other_core;
    BOARD_CHECK(ferrolane_worker_add_shared_link(worker, &link, &other_core) == UCS_OK);

    ucp_ep_params_t params = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
        .address = other_core,
    };
    ucp_ep_h ep;
    BOARD_CHECK(ucp_ep_create(worker, &params, &ep) == UCS_OK);
    ucp_worker_release_address(worker, other_core);
    return ep;
}

static uint8_t pattern(unsigned sender, unsigned number, size_t offset)
{
    return (uint8_t)(sender * 101 + number * 7 + offset * 13 + offset / 256);
}

static void exchange(ucp_ep_h ep, unsigned number)
{
    static uint8_t sent[LONGEST], received[LONGEST];
    size_t length = number * 37 % (LONGEST + 1);
    for (size_t i = 0; i < length; i++) {
        sent[i] = pattern(board_core(), number, i);
    }

    /* The receive takes any tag, so it also checks the order. Its request tells what came. */
    static const ucp_request_param_t plain;
    static const ucp_request_param_t with_request = {.op_attr_mask = UCP_OP_ATTR_FLAG_NO_IMM_CMPL};
    void *receive = ucp_tag_recv_nbx(worker, received, sizeof(received), 0, 0, &with_request);
    BOARD_CHECK(UCS_PTR_IS_PTR(receive));
    BOARD_CHECK(wait_for(ucp_tag_send_nbx(ep, sent, length, number, &plain)) == UCS_OK);

    ucp_tag_recv_info_t info;
    while (ucp_tag_recv_request_test(receive, &info) == UCS_INPROGRESS) {
        if (ucp_worker_progress(worker) == 0) {
            ucp_worker_wait(worker);
        }
    }
    BOARD_CHECK(wait_for(receive) == UCS_OK && info.sender_tag == number && info.length == length);
    for (size_t i = 0; i < length; i++) {
        BOARD_CHECK(received[i] == pattern(1 - board_core(), number, i));
    }
}

int main(void)
{
    if (board_core() == 0) {
        board_start_second_core();
    }
    ucp_context_h context = start_library();
    ucp_ep_h ep = connect_to_other_core();
    for (unsigned number = 0; number < MESSAGES; number++) {
        exchange(ep, number);
    }

    static const ucp_request_param_t plain;
    BOARD_CHECK(wait_for(ucp_ep_close_nbx(ep, &plain)) == UCS_OK);
    ucp_worker_destroy(worker);
    ucp_cleanup(context);
    board_print("checked % messages, with % bytes of stack", MESSAGES, board_stack_used());
    return 0;
}
