/* A board that serves whoever is at the other end of its UART: see linux.c.
 * It sleeps whenever it has nothing to do, and starts over when the other end restarts. */

#include "board/board.h"
#include "protocol.h"

#define RING 1024
#define WINDOW 8

static char arena[12288], link_buffer[FERROLANE_SERIAL_SIZE(RING, WINDOW)];
static uint64_t memory[MEMORY_BYTES / sizeof(uint64_t)];
static const ucp_request_param_t plain;
static const ucp_request_param_t with_request = {.op_attr_mask = UCP_OP_ATTR_FLAG_NO_IMM_CMPL};

static ucp_worker_h worker;
static ucp_ep_h ep;
static struct share ours, theirs;
static int is_asked[RESET + 1], has_failed;

static void progress(void)
{
    if (ucp_worker_progress(worker) == 0) {
        ucp_worker_wait(worker);
    }
}

static int is_done(ucs_status_ptr_t request)
{
    return !UCS_PTR_IS_PTR(request) || ucp_request_check_status(request) != UCS_INPROGRESS;
}

static ucs_status_t wait_for(ucs_status_ptr_t request)
{
    if (!UCS_PTR_IS_PTR(request)) {
        return UCS_PTR_STATUS(request);
    }
    while (!is_done(request)) {
        progress();
    }
    ucs_status_t status = ucp_request_check_status(request);
    ucp_request_free(request);
    return status;
}

/* Handlers only take notes, and the main loop does the work. */
static ucs_status_t on_message(void *flag, const void *header, size_t header_length, void *data,
                               size_t length, const ucp_am_recv_param_t *param)
{
    (void)header, (void)header_length;
    if (flag == &is_asked[SHARE]) {
        BOARD_CHECK(length == sizeof(theirs) && !(param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV));
        __builtin_memcpy(&theirs, data, length);
    }
    *(int *)flag = 1;
    return UCS_OK;
}

static void on_failure(void *unused, ucp_ep_h failed, ucs_status_t status)
{
    (void)unused, (void)failed, (void)status;
    has_failed = 1;
}

static ucp_address_t *start(void)
{
    ferrolane_board_t board = {
        .arena = arena,
        .arena_size = sizeof(arena),
        .limits = {.links = 1, .endpoints = 2, .requests = 4, .am_handlers = 3,
                   .message_bytes = 4096, .regions = 1, .remote_keys = 1},
    };
    board_fill_hooks(&board);
    BOARD_CHECK(ferrolane_setup(&board) == UCS_OK);

    static const ucp_params_t params = {
        .field_mask = UCP_PARAM_FIELD_FEATURES,
        .features = UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_STREAM | UCP_FEATURE_RMA |
                    UCP_FEATURE_AMO32 | UCP_FEATURE_WAKEUP,
    };
    static const ucp_worker_params_t worker_params;
    ucp_context_h context;
    BOARD_CHECK(ucp_init(&params, NULL, &context) == UCS_OK);
    BOARD_CHECK(ucp_worker_create(context, &worker_params, &worker) == UCS_OK);
    BOARD_CHECK(share_memory(context, memory, &ours));
    for (unsigned id = SHARE; id <= RESET; id++) {
        ucp_am_handler_param_t handler = {
            .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB |
                          UCP_AM_HANDLER_PARAM_FIELD_ARG,
            .id = id,
            .cb = on_message,
            .arg = &is_asked[id],
        };
        BOARD_CHECK(ucp_worker_set_am_recv_handler(worker, &handler) == UCS_OK);
    }

    static const ferrolane_serial_link_t link = {
        .buffer = link_buffer,
        .size = sizeof(link_buffer),
        .ring = RING,
        .read = board_uart_read,
        .write = board_uart_write,
    };
    ucp_address_t *other_end;
    board_start_uart(115200);
    BOARD_CHECK(ferrolane_worker_add_serial_link(worker, &link, &other_end) == UCS_OK);
    return other_end;
}

static void copy_their_memory(void)
{
    static uint8_t half[MEMORY_BYTES / 2];
    uint64_t second = theirs.address + sizeof(half);
    ucp_rkey_h key;
    if (ucp_ep_rkey_unpack(ep, theirs.key, &key) != UCS_OK) {
        return;
    }
    if (wait_for(ucp_get_nbx(ep, half, sizeof(half), theirs.address, key, &plain)) == UCS_OK &&
        wait_for(ucp_put_nbx(ep, half, sizeof(half), second, key, &plain)) == UCS_OK &&
        wait_for(ucp_ep_flush_nbx(ep, &plain)) == UCS_OK) {
        wait_for(ucp_am_send_nbx(ep, COPY, NULL, 0, NULL, 0, &plain));
    }
    ucp_rkey_destroy(key);
}

/* A message that is too long for the board comes back empty. */
static void echo_message(ucp_tag_message_h message, const ucp_tag_recv_info_t *info, uint64_t number)
{
    static uint8_t bytes[LONGEST_MESSAGE];
    BOARD_CHECK(info->sender_tag == number);
    void *receive = ucp_tag_msg_recv_nbx(worker, bytes, sizeof(bytes), message, &with_request);
    size_t length = wait_for(receive) == UCS_OK ? info->length : 0;
    for (size_t i = 0; i < length; i++) {
        BOARD_CHECK(bytes[i] == pattern(number, i));
    }
    wait_for(ucp_tag_send_nbx(ep, bytes, length, number, &plain));
}

static void serve(void)
{
    static uint8_t chunk[STREAM_BYTES];
    static const ucp_request_param_t whole = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FLAG_NO_IMM_CMPL,
        .flags = UCP_STREAM_RECV_FLAG_WAITALL,
    };
    size_t length;
    void *streaming = ucp_stream_recv_nbx(ep, chunk, sizeof(chunk), &length, &whole);
    for (uint64_t number = 0;;) {
        ucp_tag_recv_info_t info;
        ucp_tag_message_h message = ucp_tag_probe_nb(worker, 0, 0, 1, &info);
        if (message) {
            echo_message(message, &info, number++);
        } else if (has_failed) {
            break;
        } else if (is_asked[SHARE]) {
            is_asked[SHARE] = 0;
            wait_for(ucp_am_send_nbx(ep, SHARE, NULL, 0, &ours, sizeof(ours), &plain));
        } else if (is_asked[COPY]) {
            is_asked[COPY] = 0;
            copy_their_memory();
        } else if (is_asked[RESET]) {
            board_print("resetting, after % bytes of stack", board_stack_used(), 0);
            board_reset_system();
        } else if (streaming && is_done(streaming)) {
            int is_good = wait_for(streaming) == UCS_OK &&
                          wait_for(ucp_stream_send_nbx(ep, chunk, sizeof(chunk), &plain)) == UCS_OK;
            streaming = is_good ? ucp_stream_recv_nbx(ep, chunk, sizeof(chunk), &length, &whole) : 0;
        } else {
            progress();
        }
    }
    wait_for(streaming);
}

int main(void)
{
    ucp_ep_params_t params = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .address = start(),
        .err_mode = UCP_ERR_HANDLING_MODE_PEER,
        .err_handler = {.cb = on_failure},
    };
    for (;;) {
        BOARD_CHECK(ucp_ep_create(worker, &params, &ep) == UCS_OK);
        serve();
        board_print("the other end has gone", 0, 0);
        wait_for(ucp_ep_close_nbx(ep, &plain));
        has_failed = 0;
    }
}
