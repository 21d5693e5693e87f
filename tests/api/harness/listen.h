/* Listeners and their clients, within the scenario's own network namespaces. */
#pragma once

#include "peer.h"

#include <netinet/in.h>

/* `text` is an IPv4 or IPv6 address. */
struct sockaddr_storage socket_address(const char *text, int port);
int port_of(const struct sockaddr_storage *address);
/* Writes the port that was bound back to `address`. */
ucs_status_t try_listen(struct sockaddr_storage *address, ucp_listener_params_t params,
                        ucp_listener_h *listener);
ucp_listener_params_t on_connection(ucp_listener_conn_callback_t callback, void *arg);
/* Listens on loopback, and tells the other rank the address. */
ucp_listener_h listen_and_tell(int family, ucp_listener_conn_callback_t callback, void *arg);
/* A connection callback that stores the request in `slot`. */
void keep_request(ucp_conn_request_h request, void *slot);
ucs_status_t try_accept(ucp_conn_request_h request, ucp_ep_h *ep);
ucp_ep_params_t client_params(const void *address);
void connect_listener(const void *address);
/* Both ranks call this: rank 1 listens on `host` just long enough for rank 0 to connect. */
void meet_at(const char *host);
