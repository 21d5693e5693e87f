/* Clients and servers. Rank 1 listens. */
#include "listen.h"

static void serve(bool reject_first)
{
    ucp_conn_request_h request = NULL;
    ucp_listener_h listener = listen_and_tell(AF_INET, keep_request, &request);
    ucp_conn_request_attr_t attr = {.field_mask = UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ADDR};

    if (reject_first) {
        UNTIL(request != NULL);
        OK(ucp_listener_reject(listener, request));
        request = NULL;
    }
    UNTIL(request != NULL);
    OK(ucp_conn_request_query(request, &attr));
    EXPECT(attr.client_address.ss_family == AF_INET);
    OK(try_accept(request, &me.ep));
    exercise();
    ucp_listener_destroy(listener);
}

static void be_client(bool rejected_first)
{
    struct sockaddr *address = hear(NULL);
    struct op op;

    if (rejected_first) {
        connect_listener(address);
        CHECK(AWAIT(tag_send(&op, "lost", 4, 0)) != UCS_OK, "a rejected send succeeded");
        UNTIL(me.errors > 0);
        STATUS_IS(UCS_ERR_REJECTED, me.last_error);
        close_endpoint(&me.ep, UCP_EP_CLOSE_FLAG_FORCE);
        me.errors--;
    }
    connect_listener(address);
    exercise();
}

static void listener(int reject_first)
{
    me.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    open_plain_node();
    (rank == 0 ? be_client : serve)(reject_first);
    exercise(); /* an endpoint outlives its listener */
    finish();
}

static void expect_same_address(const struct sockaddr_storage *a, const struct sockaddr_storage *b)
{
    size_t size = a->ss_family == AF_INET ? offsetof(struct sockaddr_in, sin_zero)
                                          : sizeof(struct sockaddr_in6);

    EXPECT(port_of(a) != 0 && memcmp(a, b, size) == 0);
}

/* What one end calls local, the other calls remote. */
static void addresses(int family)
{
    ucp_ep_attr_t attr = {.field_mask =
                              UCP_EP_ATTR_FIELD_LOCAL_SOCKADDR | UCP_EP_ATTR_FIELD_REMOTE_SOCKADDR};

    if (family == AF_INET6)
        setenv("UCX_TCP_AF_PRIO", "inet6", 1);
    open_plain_node();
    meet_at(family == AF_INET ? "127.0.0.1" : "::1");
    exercise();
    OK(ucp_ep_query(me.ep, &attr));
    EXPECT(attr.local_sockaddr.ss_family == family);
    tell(&attr.local_sockaddr, sizeof attr.local_sockaddr);
    expect_same_address(&attr.remote_sockaddr, hear(NULL));
    finish();
}

static void client_identity(int unused)
{
    enum { CLIENT_ID = 0x1234abcd };
    struct sockaddr_storage local = socket_address("127.0.0.9", 0);
    ucp_params_t params = {UCP_PARAM_FIELD_FEATURES, FEATURES};
    ucp_worker_params_t worker_params = {.field_mask = UCP_WORKER_PARAM_FIELD_CLIENT_ID,
                                         .client_id = CLIENT_ID + rank};
    ucp_conn_request_attr_t attr = {.field_mask = UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ID |
                                                  UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ADDR};
    ucp_conn_request_h request = NULL;
    ucp_listener_h listener = NULL;

    OK(ucp_init(&params, NULL, &me.context));
    OK(ucp_worker_create(me.context, &worker_params, &me.worker));
    if (rank == 0) {
        ucp_ep_params_t ep_params = client_params(hear(NULL));

        shell("ip address add 127.0.0.9/8 dev lo");
        ep_params.flags |= UCP_EP_PARAMS_FLAGS_SEND_CLIENT_ID;
        ep_params.field_mask |= UCP_EP_PARAM_FIELD_LOCAL_SOCK_ADDR;
        ep_params.local_sockaddr = (ucs_sock_addr_t){(void *)&local, sizeof(struct sockaddr_in)};
        OK(try_endpoint(ep_params, &me.ep));
    } else {
        listener = listen_and_tell(AF_INET, keep_request, &request);
        UNTIL(request != NULL);
        OK(ucp_conn_request_query(request, &attr));
        EXPECT(attr.client_id == CLIENT_ID);
        local = socket_address("127.0.0.9", port_of(&attr.client_address));
        expect_same_address(&attr.client_address, &local);
        OK(try_accept(request, &me.ep));
    }
    exercise();
    if (listener)
        ucp_listener_destroy(listener);
    finish();
}

static void keep_endpoint(ucp_ep_h ep, void *slot)
{
    *(ucp_ep_h *)slot = ep;
}

/* The older callback is handed a finished endpoint, which ucp_ep_modify_nb can then label. */
static void accept_handler(int unused)
{
    ucp_listener_params_t params = {.field_mask = UCP_LISTENER_PARAM_FIELD_ACCEPT_HANDLER,
                                    .accept_handler = {keep_endpoint, &me.ep}};
    ucp_ep_params_t label = {.field_mask = UCP_EP_PARAM_FIELD_USER_DATA, .user_data = &label};
    struct sockaddr_storage address = socket_address("127.0.0.1", 0);
    ucp_stream_poll_ep_t ready;
    ucp_listener_h listener;
    char byte = 0;
    struct op op;

    open_plain_node();
    if (rank == 0) {
        connect_listener(hear(NULL));
        COMPLETE(stream_send(&op, "x", 1));
    } else {
        OK(try_listen(&address, params, &listener));
        tell(&address, sizeof address);
        UNTIL(me.ep != NULL);
        OK(await_request(ucp_ep_modify_nb(me.ep, &label)));
        UNTIL(ucp_stream_worker_poll(me.worker, &ready, 1, 0) == 1);
        EXPECT(ready.ep == me.ep && ready.user_data == &label);
        COMPLETE(stream_recv(&op, &byte, 1, 0));
        EXPECT(byte == 'x');
        ucp_listener_destroy(listener);
    }
    exercise();
    finish();
}

static void moves_to_shared_memory(int err_mode)
{
    me.err_mode = err_mode;
    open_plain_node();
    meet_at("127.0.0.1");
    exercise();
    CHECK(WITHIN(PATIENCE_S, strcmp(transport_of(me.ep), "shm") == 0), "still on %s",
          transport_of(me.ep));
    exercise();
    finish();
}

static void port_in_use_or_closed(int unused)
{
    struct sockaddr_storage address = socket_address("127.0.0.1", 0);
    ucp_conn_request_h request = NULL;
    ucp_listener_h listener, second;

    me.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    open_plain_node();
    OK(try_listen(&address, on_connection(keep_request, &request), &listener));
    STATUS_IS(UCS_ERR_BUSY, try_listen(&address, on_connection(keep_request, &request), &second));
    ucp_listener_destroy(listener);
    if (try_endpoint(client_params(&address), &me.ep) == UCS_OK) {
        CHECK(WITHIN(PATIENCE_S, me.errors == 1), "no error from a port that nobody listens on");
        close_endpoint(&me.ep, UCP_EP_CLOSE_FLAG_FORCE);
    }
    EXPECT(request == NULL);
    close_node();
}

static void peer_closes(int flags)
{
    me.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    open_plain_node();
    meet_at("127.0.0.1");
    exercise();
    barrier();
    if (rank == 0) {
        OK(close_endpoint(&me.ep, flags));
    } else {
        CHECK(WITHIN(PATIENCE_S, me.errors == 1), "the server never heard of the close");
        EXPECT(me.last_error == UCS_ERR_CONNECTION_RESET ||
               (flags && me.last_error == UCS_ERR_ENDPOINT_TIMEOUT));
        close_endpoint(&me.ep, UCP_EP_CLOSE_FLAG_FORCE);
        me.errors--;
    }
    finish();
}

SCENARIOS = {
    {"listener_accept", listener, SHM_TCP | TCP, false},
    {"listener_reject", listener, SHM_TCP | TCP, true},
    {"listener_ipv4", addresses, SHM_TCP | TCP, AF_INET},
    {"listener_ipv6", addresses, SHM_TCP | TCP, AF_INET6},
    {"listener_client_identity", client_identity, SHM_TCP | TCP},
    {"listener_accept_handler", accept_handler, SHM_TCP | TCP},
    {"listener_moves_to_shm", moves_to_shared_memory, SHM_TCP, UCP_ERR_HANDLING_MODE_NONE},
    {"listener_moves_to_shm_peer_mode", moves_to_shared_memory, SHM_TCP,
     UCP_ERR_HANDLING_MODE_PEER},
    {"listener_port_in_use_or_closed", port_in_use_or_closed, TCP, .alone = true},
    {"listener_client_closes", peer_closes, SHM_TCP | TCP},
    {"listener_client_forces_close", peer_closes, SHM_TCP | TCP, UCP_EP_CLOSE_FLAG_FORCE},
};
REGISTER;
