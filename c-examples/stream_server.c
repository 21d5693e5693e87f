/* Serves one stream_client on loopback, by sending its line back in capitals.
 * Usage: stream_server [PORT]. Without a port, the system picks one. */
#include "common.h"

#include <arpa/inet.h>
#include <ctype.h>

static void on_connection_request(ucp_conn_request_h request, void *slot)
{
    *(ucp_conn_request_h *)slot = request;
}

static void on_client_gone(void *gone, ucp_ep_h ep, ucs_status_t status)
{
    (void)ep;
    printf("the client has gone: %s\n", ucs_status_string(status));
    *(bool *)gone = true;
}

static ucp_listener_h listen_on(struct node *node, int port, ucp_conn_request_h *request)
{
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    ucp_listener_params_t params = {
        .field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
        .sockaddr = {(struct sockaddr *)&address, sizeof address},
        .conn_handler = {on_connection_request, request},
    };
    ucp_listener_attr_t attr = {.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR};
    ucp_listener_h listener;

    check(ucp_listener_create(node->worker, &params, &listener), "ucp_listener_create");
    check(ucp_listener_query(listener, &attr), "ucp_listener_query");
    memcpy(&address, &attr.sockaddr, sizeof address);
    printf("listening on port %d\n", ntohs(address.sin_port));
    fflush(stdout);
    return listener;
}

/* A stream has no message boundaries, so each piece is answered as it comes. */
static void answer_piece(struct node *node)
{
    const ucp_request_param_t plain = {0};
    size_t length;
    char *piece = ucp_stream_recv_data_nb(node->ep, &length);

    if (!UCS_PTR_IS_PTR(piece))
        return;
    char *answer = malloc(length);
    require(answer != NULL, "malloc");
    for (size_t i = 0; i < length; i++)
        answer[i] = toupper((unsigned char)piece[i]);
    ucp_stream_data_release(node->ep, piece);
    check(await(node, ucp_stream_send_nbx(node->ep, answer, length, &plain)), "send");
    free(answer);
}

int main(int argc, char **argv)
{
    struct node node = {0};
    bool client_gone = false;
    ucp_ep_params_t params = {
        .field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .err_mode = UCP_ERR_HANDLING_MODE_PEER,
        .err_handler = {on_client_gone, &client_gone},
    };
    ucp_request_param_t force = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                 .flags = UCP_EP_CLOSE_FLAG_FORCE};

    open_worker(&node, UCP_FEATURE_STREAM);
    ucp_listener_h listener = listen_on(&node, argc > 1 ? atoi(argv[1]) : 0, &params.conn_request);
    while (!params.conn_request)
        progress(&node);
    check(ucp_ep_create(node.worker, &params, &node.ep), "ucp_ep_create");
    ucp_listener_destroy(listener);

    while (!client_gone) {
        answer_piece(&node);
        progress(&node);
    }
    await(&node, ucp_ep_close_nbx(node.ep, &force));
    close_worker(&node);
    return EXIT_SUCCESS;
}
