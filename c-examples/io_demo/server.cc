// The server: it answers a read with data, and a write with a receipt.
#include <netinet/in.h>
#include <unistd.h>

#include <cinttypes>
#include <stdexcept>

#include "network.h"
#include "report.h"
#include "roles.h"

namespace {

class Server {
public:
    explicit Server(const Options &options) : options(options), network(options)
    {
        network.on_open = [this](Connection &client) {
            say("accepted %s", client.name.c_str());
            served[client.id] = 0;
        };
        network.on_close = [this](Connection &client) {
            say("lost %s: %s", client.name.c_str(), client.failure.c_str());
            served.erase(client.id);
        };
        network.on_message = [this](auto &&...arguments) { answer(arguments...); };
    }

    void run()
    {
        double end = now() + options.run_time;
        listen();
        Reporter reporter(options);
        while (!interrupted && now() < end) {
            network.poll(std::min(end, reporter.due()));
            if (double seconds = reporter.take_interval())
                report(seconds);
        }
        listener.reset();
        network.close_all();
    }

private:
    // One IPv6 socket takes both families, where the host has IPv6.
    ucs_status_t try_listening()
    {
        sockaddr_in6 any6{};
        any6.sin6_family = AF_INET6;
        any6.sin6_port = htons(options.port);
        sockaddr_in any4{};
        any4.sin_family = AF_INET;
        any4.sin_port = htons(options.port);
        ucp_listener_params_t params{};
        params.field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | UCP_LISTENER_PARAM_FIELD_CONN_HANDLER;
        params.sockaddr = {reinterpret_cast<sockaddr *>(&any4), sizeof(any4)};
        if (access("/proc/net/if_inet6", F_OK) == 0)
            params.sockaddr = {reinterpret_cast<sockaddr *>(&any6), sizeof(any6)};
        params.conn_handler.arg = &network;
        params.conn_handler.cb = [](ucp_conn_request_h request, void *network) {
            static_cast<Network *>(network)->accept(request);
        };
        ucp_listener_h created = nullptr;
        ucs_status_t status = ucp_listener_create(network.worker.handle, &params, &created);
        listener.reset(status == UCS_OK ? created : nullptr);
        return status;
    }

    void listen()
    {
        ucs_status_t status;
        for (uint64_t failures = 1; (status = try_listening()) != UCS_OK; failures++) {
            if (failures >= options.attempts || interrupted)
                require(status, "listen");
            say("cannot listen on port %u: %s", options.port, ucs_status_string(status));
            for (double retry = now() + options.retry_interval; now() < retry && !interrupted;)
                usleep(10000);
        }
        ucp_listener_attr_t bound{};
        bound.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR;
        require(ucp_listener_query(listener.get(), &bound), "ask for the port");
        // Both families keep the port in the same place.
        sockaddr_in address;
        memcpy(&address, &bound.sockaddr, sizeof(address));
        say("listening on port %u", ntohs(address.sin_port));
    }

    void answer(Connection &client, const Message &request, const char *payload)
    {
        if (request.kind != READ && request.kind != WRITE)
            return client.fail("it sent a reply to a server");
        if (options.validate && !request.pattern)
            return client.fail("its data cannot be checked; give it -q too");
        if (request.kind == WRITE)
            validate(payload, request, client.name);
        if (options.verbose)
            say("%s %u of %u bytes for %s", request.kind == READ ? "read" : "write", request.serial,
                request.size, client.name.c_str());
        Message reply = request;
        reply.kind = request.kind == READ ? READ_DONE : WRITE_DONE;
        network.send(client, reply);
        tally.add(request);
        served[client.id]++;
    }

    void report(double seconds)
    {
        say("%s | active:%zu %s", tally.describe(seconds).c_str(), served.size(),
            network.worker.memory_use().c_str());
        tally = {};
        for (auto [id, count] : served) {
            if (options.report_connections)
                say("  %s completed:%" PRIu64, network.connections.at(id).name.c_str(), count);
        }
    }

    const Options &options;
    Network network;
    std::unique_ptr<ucp_listener, void (*)(ucp_listener_h)> listener{nullptr, ucp_listener_destroy};
    Tally tally;
    std::map<uint32_t, uint64_t> served;
};

} // namespace

int run_server(const Options &options)
{
    Server(options).run();
    return 0;
}
