#include "listen.h"

#include <arpa/inet.h>

struct sockaddr_storage socket_address(const char *text, int port)
{
    struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(port)};
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    struct sockaddr_storage address = {0};

    if (inet_pton(AF_INET, text, &v4.sin_addr) == 1) {
        memcpy(&address, &v4, sizeof v4);
    } else {
        SETUP(inet_pton(AF_INET6, text, &v6.sin6_addr) == 1);
        memcpy(&address, &v6, sizeof v6);
    }
    return address;
}

/* Both families keep the port in the same place. */
int port_of(const struct sockaddr_storage *address)
{
    struct sockaddr_in v4;

    memcpy(&v4, address, sizeof v4);
    return ntohs(v4.sin_port);
}

static ucs_sock_addr_t with_length(const void *address)
{
    sa_family_t family;

    memcpy(&family, address, sizeof family);
    return (ucs_sock_addr_t){address, family == AF_INET ? sizeof(struct sockaddr_in)
                                                        : sizeof(struct sockaddr_in6)};
}

ucs_status_t try_listen(struct sockaddr_storage *address, ucp_listener_params_t params,
                        ucp_listener_h *listener)
{
    ucp_listener_attr_t attr = {.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR};

    params.field_mask |= UCP_LISTENER_PARAM_FIELD_SOCK_ADDR;
    params.sockaddr = with_length(address);
    ucs_status_t status = ucp_listener_create(me.worker, &params, listener);
    if (status != UCS_OK)
        return status;
    OK(ucp_listener_query(*listener, &attr));
    EXPECT(attr.sockaddr.ss_family == address->ss_family && port_of(&attr.sockaddr) != 0);
    *address = attr.sockaddr;
    return UCS_OK;
}

ucp_listener_params_t on_connection(ucp_listener_conn_callback_t callback, void *arg)
{
    return (ucp_listener_params_t){.field_mask = UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
                                   .conn_handler = {callback, arg}};
}

static ucp_listener_h announce(const char *host, ucp_listener_conn_callback_t callback, void *arg)
{
    struct sockaddr_storage address = socket_address(host, 0);
    ucp_listener_h listener;

    OK(try_listen(&address, on_connection(callback, arg), &listener));
    tell(&address, sizeof address);
    return listener;
}

ucp_listener_h listen_and_tell(int family, ucp_listener_conn_callback_t callback, void *arg)
{
    return announce(family == AF_INET ? "127.0.0.1" : "::1", callback, arg);
}

void keep_request(ucp_conn_request_h request, void *slot)
{
    *(ucp_conn_request_h *)slot = request;
}

ucs_status_t try_accept(ucp_conn_request_h request, ucp_ep_h *ep)
{
    return try_endpoint(
        (ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST, .conn_request = request},
        ep);
}

ucp_ep_params_t client_params(const void *address)
{
    return (ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_SOCK_ADDR | UCP_EP_PARAM_FIELD_FLAGS,
                             .flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER,
                             .sockaddr = with_length(address)};
}

void connect_listener(const void *address)
{
    require_status(try_endpoint(client_params(address), &me.ep), UCS_OK, "ucp_ep_create");
}

void meet_at(const char *host)
{
    ucp_conn_request_h request = NULL;

    if (rank == 0) {
        void *address = hear(NULL);

        connect_listener(address);
        free(address);
        send_payload(8, 0);
        return;
    }
    ucp_listener_h listener = announce(host, keep_request, &request);
    UNTIL(request != NULL);
    OK(try_accept(request, &me.ep));
    recv_payload(8, 0);
    ucp_listener_destroy(listener);
}
