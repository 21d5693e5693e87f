// Connections that carry messages with payloads, over tags or active messages.
//
// UCP's callbacks only take notes. `poll` acts on them, so nothing here is re-entered.
#pragma once

#include <functional>
#include <list>
#include <map>

#include "message.h"
#include "worker.h"

struct Connection {
    uint32_t id = 0;
    // Zero until the two ends have swapped ids.
    uint32_t remote_id = 0;
    std::string name;
    ucp_ep_h endpoint = nullptr;
    double deadline = FOREVER;
    // Why it is to be closed, or empty.
    std::string failure;

    void fail(const std::string &reason) { failure = failure.empty() ? reason : failure; }
};

class Network {
public:
    explicit Network(const Options &options);

    Connection &connect(const Address &server);
    void accept(ucp_conn_request_h request);
    // The payload, if the message has one, is made from its pattern.
    void send(Connection &connection, Message message);
    // Progresses and runs the handlers. If nothing happened, it may sleep until `deadline`.
    void poll(double deadline);
    void close_all();

    std::function<void(Connection &)> on_open, on_close;
    std::function<void(Connection &, const Message &, const char *payload)> on_message;
    std::map<uint32_t, Connection> connections;

private:
    enum class Purpose { Sending, Greeting, Listening, Receiving, Cleaning };

    // Requests that belong together, with the memory that they use.
    struct Transfer {
        Network *network = nullptr;
        Purpose purpose = Purpose::Sending;
        uint32_t connection = 0;
        std::vector<char> header;
        Buffer *payload = nullptr;
        std::vector<ucp_dt_iov_t> chunks;
        std::vector<void *> requests;
        // It counts `seal` as well, so that it cannot reach zero early.
        size_t unfinished = 1;
        ucs_status_t status = UCS_OK;
        std::list<Transfer>::iterator place;

        Message message() const;
        void track(ucs_status_ptr_t request);
        void finish_one(ucs_status_t result);
        void seal() { finish_one(UCS_OK); }
    };

    Connection &open(ucp_ep_params_t params, const std::string &name);
    Connection *find(uint32_t id);
    Transfer &begin(Purpose purpose, uint32_t connection);
    void attach_payload(Transfer &transfer, const Message &message);
    ucp_request_param_t params_for(Transfer &transfer) const;
    void set_message_handler();
    void listen_for_message();
    Transfer *begin_receiving(const void *header);
    void receive_chunks(Transfer &transfer);
    void receive_active(const void *header, void *data, size_t length, bool rendezvous);
    void conclude(Transfer &transfer);
    void close(Connection &connection);
    void discard_strays();

    const Options &options;
    uint32_t last_id = 0;
    bool closing = false;
    // Before the worker, which must end first.
    std::list<Transfer> transfers;
    std::deque<Transfer *> finished;
    // Closed connections whose chunks may still arrive, and until when they are looked for.
    std::deque<std::pair<uint32_t, double>> departed;
    double next_sweep = 0;

public:
    Worker worker;
};
