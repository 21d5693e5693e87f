// The life of a connection, and the loop that acts on finished transfers.
#include "network.h"

#include <netdb.h>

#include "report.h"

constexpr double STRAY_SECONDS = 10, CLOSE_SECONDS = 2;

Network::Network(const Options &options) : options(options), worker(options)
{
    if (options.active_messages)
        set_message_handler();
    else
        listen_for_message();
}

Connection &Network::connect(const Address &server)
{
    auto view = [](const Address &address) {
        return ucs_sock_addr_t{reinterpret_cast<const sockaddr *>(&address.storage), address.length};
    };
    ucp_ep_params_t params{};
    params.field_mask = UCP_EP_PARAM_FIELD_FLAGS | UCP_EP_PARAM_FIELD_SOCK_ADDR;
    params.flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER;
    params.sockaddr = view(server);
    if (options.client_id)
        params.flags |= UCP_EP_PARAMS_FLAGS_SEND_CLIENT_ID;
    if (options.source) {
        params.field_mask |= UCP_EP_PARAM_FIELD_LOCAL_SOCK_ADDR;
        params.local_sockaddr = view(*options.source);
    }
    return open(params, server.text);
}

void Network::accept(ucp_conn_request_h request)
{
    ucp_conn_request_attr_t client{};
    client.field_mask =
        UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ADDR | UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ID;
    char host[NI_MAXHOST] = "?", port[NI_MAXSERV] = "?";
    if (ucp_conn_request_query(request, &client) == UCS_OK)
        getnameinfo(reinterpret_cast<sockaddr *>(&client.client_address), sizeof(sockaddr_storage),
                    host, sizeof(host), port, sizeof(port), NI_NUMERICHOST | NI_NUMERICSERV);
    ucp_ep_params_t params{};
    params.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST;
    params.conn_request = request;
    open(params, host + (":" + std::string(port)) +
                     (client.client_id ? " client_id " + std::to_string(client.client_id) : ""));
}

Connection &Network::open(ucp_ep_params_t params, const std::string &name)
{
    Connection &connection = connections[++last_id];
    connection.id = last_id;
    connection.name = name;
    connection.deadline = now() + options.connect_timeout;
    params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
    params.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    params.err_handler.arg = this;
    params.err_handler.cb = [](void *self, ucp_ep_h endpoint, ucs_status_t status) {
        for (auto &[id, known] : static_cast<Network *>(self)->connections) {
            if (known.endpoint == endpoint)
                known.fail(ucs_status_string(status));
        }
    };
    ucs_status_t status = ucp_ep_create(worker.handle, &params, &connection.endpoint);
    if (status != UCS_OK) {
        connection.endpoint = nullptr;
        connection.fail(ucs_status_string(status));
        return connection;
    }

    // Tags belong to a worker, so each end tells the other which of them mean this connection.
    const uint32_t greeting[2] = {connection.id, options.active_messages};
    Transfer &transfer = begin(Purpose::Greeting, connection.id);
    char *ours = transfer.header.data() + sizeof(greeting);
    memcpy(ours, greeting, sizeof(greeting));
    ucp_request_param_t param = params_for(transfer);
    transfer.track(ucp_stream_send_nbx(connection.endpoint, ours, sizeof(greeting), &param));
    param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    param.flags = UCP_STREAM_RECV_FLAG_WAITALL;
    param.cb.recv_stream = [](void *, ucs_status_t result, size_t, void *owner) {
        static_cast<Transfer *>(owner)->finish_one(result);
    };
    size_t length;
    transfer.track(ucp_stream_recv_nbx(connection.endpoint, transfer.header.data(),
                                       sizeof(greeting), &length, &param));
    transfer.seal();
    return connection;
}

Connection *Network::find(uint32_t id)
{
    auto found = connections.find(id);
    return found != connections.end() && found->second.failure.empty() ? &found->second : nullptr;
}

void Network::conclude(Transfer &transfer)
{
    Connection *connection = find(transfer.connection);
    if (transfer.purpose == Purpose::Listening && !closing) {
        Transfer *rest = transfer.status == UCS_OK ? begin_receiving(transfer.header.data()) : nullptr;
        if (rest)
            receive_chunks(*rest);
        listen_for_message();
    } else if (connection && transfer.status != UCS_OK) {
        connection->fail(ucs_status_string(transfer.status));
    } else if (connection && transfer.purpose == Purpose::Greeting) {
        uint32_t greeting[2];
        memcpy(greeting, transfer.header.data(), sizeof(greeting));
        if (greeting[0] == 0 || greeting[1] != options.active_messages)
            return connection->fail("the two sides differ; give -A to both or to neither");
        connection->remote_id = greeting[0];
        connection->deadline = FOREVER;
        on_open(*connection);
    } else if (connection && transfer.purpose == Purpose::Receiving) {
        on_message(*connection, transfer.message(),
                   transfer.payload ? transfer.payload->bytes.data() : nullptr);
    }
}

void Network::poll(double deadline)
{
    bool busy = worker.progress() || !finished.empty();
    for (size_t count = finished.size(); count > 0; count--) {
        Transfer &transfer = *finished.front();
        finished.pop_front();
        // The peer's greeting came first, but its transfer may still wait for our own to leave.
        Connection *connection = find(transfer.connection);
        if (transfer.purpose == Purpose::Receiving && connection && connection->remote_id == 0) {
            finished.push_back(&transfer);
            continue;
        }
        conclude(transfer);
        for (void *request : transfer.requests)
            ucp_request_free(request);
        if (transfer.payload)
            worker.give_back(transfer.payload);
        transfers.erase(transfer.place);
    }
    double time = now();
    for (auto next = connections.begin(); next != connections.end();) {
        Connection &connection = (next++)->second;
        if (time > connection.deadline)
            connection.fail("it did not come up in time");
        if (!connection.failure.empty()) {
            close(connection);
            busy = true;
        }
    }
    if (!departed.empty() && time > next_sweep)
        discard_strays();
    if (!busy && finished.empty())
        worker.idle(deadline);
}

void Network::close(Connection &connection)
{
    on_close(connection);
    for (Transfer &transfer : transfers) {
        bool awaits_tags = transfer.purpose == Purpose::Receiving && !options.active_messages;
        if (awaits_tags && transfer.connection == connection.id) {
            for (void *request : transfer.requests)
                ucp_request_cancel(worker.handle, request);
        }
    }
    if (connection.endpoint) {
        Transfer &transfer = begin(Purpose::Sending, 0);
        ucp_request_param_t param = params_for(transfer);
        param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
        param.flags = UCP_EP_CLOSE_FLAG_FORCE;
        transfer.track(ucp_ep_close_nbx(connection.endpoint, &param));
        transfer.seal();
    }
    if (connection.remote_id && !options.active_messages)
        departed.emplace_back(connection.id, now() + STRAY_SECONDS);
    connections.erase(uint32_t(connection.id));
}

void Network::close_all()
{
    closing = true;
    for (auto &[id, connection] : connections)
        connection.fail("the run is over");
    for (Transfer &transfer : transfers) {
        if (transfer.purpose == Purpose::Listening && !transfer.requests.empty())
            ucp_request_cancel(worker.handle, transfer.requests.front());
    }
    double deadline = now() + CLOSE_SECONDS;
    while ((!transfers.empty() || !connections.empty()) && now() < deadline)
        poll(deadline);
}
