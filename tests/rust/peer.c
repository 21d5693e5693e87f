/* The C half of src/main.rs. Its standard input is a socket to that program. */
#include "../../c-examples/common.h"

#include <signal.h>
#include <sys/prctl.h>

enum { LENGTH = 1 << 20, ECHO = 5 };

static const ucp_request_param_t plain = {0};
static char data[LENGTH];
static struct {
    char header[6];
    void *descriptor;
    ucp_ep_h reply;
} arrival;

static ucs_status_t keep(void *arg, const void *header, size_t header_length, void *descriptor,
                         size_t length, const ucp_am_recv_param_t *param)
{
    (void)arg;
    require(header_length == sizeof arrival.header && length == LENGTH, "the lengths are right");
    memcpy(arrival.header, header, header_length);
    arrival.descriptor = descriptor;
    arrival.reply = param->reply_ep;
    return UCS_INPROGRESS;
}

static void receive(struct node *node, ucp_tag_t tag)
{
    check(await(node, ucp_tag_recv_nbx(node->worker, data, LENGTH, tag, WHOLE_TAG, &plain)), "tag");
}

static void echo_messages(struct node *node)
{
    ucp_request_param_t all = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                               .flags = UCP_STREAM_RECV_FLAG_WAITALL};
    size_t length;

    receive(node, 1);
    check(await(node, ucp_tag_send_nbx(node->ep, data, LENGTH, 2, &plain)), "tag echo");

    memset(data, 0, LENGTH);
    check(await(node, ucp_stream_recv_nbx(node->ep, data, LENGTH, &length, &all)), "stream");
    check(await(node, ucp_stream_send_nbx(node->ep, data, LENGTH, &plain)), "stream echo");

    memset(data, 0, LENGTH);
    while (!arrival.descriptor)
        progress(node);
    check(await(node, ucp_am_recv_data_nbx(node->worker, arrival.descriptor, data, LENGTH, &plain)),
          "active message");
    check(await(node, ucp_am_send_nbx(arrival.reply, ECHO, arrival.header, sizeof arrival.header,
                                      data, LENGTH, &plain)),
          "active message echo");
}

int main(void)
{
    static uint64_t window[2] = {40};
    struct node node = {.channel = STDIN_FILENO};
    ucp_am_handler_param_t handler = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB |
                      UCP_AM_HANDLER_PARAM_FIELD_FLAGS,
        .id = ECHO, .cb = keep, .flags = UCP_AM_FLAG_PERSISTENT_DATA};
    ucp_mem_map_params_t memory = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH,
        .address = window, .length = sizeof window};
    ucp_mem_h memh;
    ucp_rkey_h rkey;
    void *packed;
    size_t size;

    require(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0, "this program ends with its parent");
    open_worker(&node, UCP_FEATURE_TAG | UCP_FEATURE_STREAM | UCP_FEATURE_AM | UCP_FEATURE_RMA |
                           UCP_FEATURE_AMO64);
    check(ucp_worker_set_am_recv_handler(node.worker, &handler), "setting the handler");
    connect_to_peer(&node);
    check(ucp_mem_map(node.context, &memory, &memh), "ucp_mem_map");
    check(ucp_rkey_pack(node.context, memh, &packed, &size), "ucp_rkey_pack");
    check(ucp_ep_rkey_unpack(node.ep, exchange(&node, packed, size), &rkey), "ucp_ep_rkey_unpack");
    ucp_rkey_buffer_release(packed);
    uint64_t theirs = *(const uint64_t *)exchange(&node, "", 1);

    echo_messages(&node);

    receive(&node, 3);
    check(await(&node, ucp_put_nbx(node.ep, window, sizeof window, theirs, rkey, &plain)), "put");
    check(await(&node, ucp_ep_flush_nbx(node.ep, &plain)), "flush");
    check(await(&node, ucp_tag_send_nbx(node.ep, NULL, 0, 4, &plain)), "the last send");
    receive(&node, 5);
    ucp_rkey_destroy(rkey);
    close_worker(&node);
    return EXIT_SUCCESS;
}
