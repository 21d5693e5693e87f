/* Makes an end's endpoint: from an address, to a listener, or from a listener's request. */
#include "rank.h"

#include <netinet/in.h>

static struct sockaddr_in loopback(int port)
{
    return (struct sockaddr_in){AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
}

static void on_error(void *data, ucp_ep_h ep, ucs_status_t status)
{
    struct end *end = data;

    CHECK(!end->saw_error, "an error callback ran twice");
    CHECK(!has_ended(&end->close), "an error callback ran after the close");
    judge_endpoint_error(end, "an endpoint", status);
    end->saw_error = true;
}

static void on_connection(ucp_conn_request_h connection, void *data)
{
    struct end *end = data;

    CHECK(!end->connection, "one client made two connection requests");
    end->connection = connection;
}

static void start_listening(struct end *end)
{
    struct sockaddr_in address = loopback(0);
    ucp_listener_params_t params = {
        .field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | UCP_LISTENER_PARAM_FIELD_CONN_HANDLER,
        .sockaddr = {(struct sockaddr *)&address, sizeof address},
        .conn_handler = {on_connection, end},
    };
    ucp_listener_attr_t attributes = {.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR};

    INSIST(ucp_listener_create, worker, &params, &end->listener);
    EXPECT(ucp_listener_query(end->listener, &attributes) == UCS_OK);
    memcpy(&address, &attributes.sockaddr, sizeof address);
    end->channel->port = ntohs(address.sin_port);
}

void stop_listening(struct end *end)
{
    if (end->connection && !end->created)
        CALL(ucp_listener_reject, end->listener, end->connection);
    if (end->listener)
        CALL(ucp_listener_destroy, end->listener);
}

static void create(struct end *end, ucp_ep_params_t params)
{
    unsigned refusals = refusal_count();

    params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE;
    params.err_mode = end->mode;
    if (end->mode != UCP_ERR_HANDLING_MODE_NONE) {
        params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLER;
        params.err_handler = (ucp_err_handler_t){on_error, end};
    }

    ucs_status_t status = CALL(ucp_ep_create, worker, &params, &end->ep);
    if (status != UCS_OK) {
        end->ep = NULL;
        if (status != UCS_ERR_NO_MEMORY || refusal_count() == refusals)
            judge_endpoint_error(end, "ucp_ep_create", status);
        else if (end->connection)
            end->channel->broken = true; /* the call has used up the request */
        else
            return;
    }
    end->created = true;
    end->predates_incident = status == UCS_OK && !job->struck;
    job->steps++;
}

/* The nth endpoint to a worker pairs with that worker's nth. */
static bool is_next_to_peer(const struct end *end)
{
    EACH_OWN_END(earlier) {
        if (earlier < end && earlier->other->rank == end->other->rank &&
            !earlier->channel->by_listener && !earlier->created && !earlier->abandoned)
            return false;
    }
    return true;
}

bool advance_connect(struct end *end)
{
    const struct process *peer = &job->processes[end->other->rank];
    struct sockaddr_in server = loopback(end->channel->port);
    bool is_server = end == end->channel->ends;

    if (end->created || end->close_started)
        return false;
    if (end->channel->by_listener && is_server && !end->listener) {
        start_listening(end);
        return true;
    }
    if (elapsed() < end->create_at)
        return false;
    if (!end->channel->by_listener) {
        if (!peer->has_address || !is_next_to_peer(end))
            return false;
        create(end, (ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                      .address = (const ucp_address_t *)peer->address});
    } else if (is_server) {
        if (!end->connection)
            return false;
        create(end, (ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST,
                                      .conn_request = end->connection});
    } else {
        /* The port of a server that has gone may be another's by now. */
        if (!server.sin_port || end->channel->broken || peer->dead)
            return false;
        create(end, (ucp_ep_params_t){
                        .field_mask = UCP_EP_PARAM_FIELD_SOCK_ADDR | UCP_EP_PARAM_FIELD_FLAGS,
                        .flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER,
                        .sockaddr = {(struct sockaddr *)&server, sizeof server}});
    }
    return true;
}
