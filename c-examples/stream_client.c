/* Sends a line to stream_server on loopback and prints the answer. Usage: stream_client PORT LINE
 */
#include "common.h"

#include <arpa/inet.h>

static void on_error(void *arg, ucp_ep_h ep, ucs_status_t status)
{
    (void)arg;
    (void)ep;
    check(status, "the connection");
}

static void connect_to(struct node *node, int port)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    ucp_ep_params_t params = {
        .field_mask = UCP_EP_PARAM_FIELD_SOCK_ADDR | UCP_EP_PARAM_FIELD_FLAGS |
                      UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .sockaddr = {(struct sockaddr *)&address, sizeof address},
        .flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER,
        .err_mode = UCP_ERR_HANDLING_MODE_PEER,
        .err_handler = {on_error, NULL},
    };

    check(ucp_ep_create(node->worker, &params, &node->ep), "ucp_ep_create");
}

int main(int argc, char **argv)
{
    const ucp_request_param_t plain = {0};
    const ucp_request_param_t whole = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                       .flags = UCP_STREAM_RECV_FLAG_WAITALL};
    struct node node = {0};

    require(argc == 3 && *argv[2], "the arguments are PORT and LINE");
    size_t length = strlen(argv[2]), received;
    char *answer = calloc(1, length + 1);
    require(answer != NULL, "calloc");

    open_worker(&node, UCP_FEATURE_STREAM);
    connect_to(&node, atoi(argv[1]));
    check(await(&node, ucp_stream_send_nbx(node.ep, argv[2], length, &plain)), "send");
    check(await(&node, ucp_stream_recv_nbx(node.ep, answer, length, &received, &whole)), "receive");
    puts(answer);

    free(answer);
    check(await(&node, ucp_ep_close_nbx(node.ep, &plain)), "ucp_ep_close_nbx");
    close_worker(&node);
    return EXIT_SUCCESS;
}
