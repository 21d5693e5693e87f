// The client: it keeps its windows full, and connects again to servers that it loses.
#include <cinttypes>
#include <random>
#include <stdexcept>

#include "network.h"
#include "report.h"
#include "roles.h"

namespace {

// No turn of the loop takes this many seconds by itself.
constexpr double SUSPENSION = 2;

struct Operation {
    Message request;
    double started;
};

struct Target {
    const Address *address = nullptr;
    Connection *connection = nullptr;
    uint64_t failures = 0, completed = 0;
    double retry_at = 0;
    // By a count that, unlike the serial numbers, never wraps. So the oldest comes first.
    std::map<uint64_t, Operation> in_flight;

    bool is_up() const { return connection && connection->remote_id && connection->failure.empty(); }
    const char *name() const { return address->text.c_str(); }
};

const char *verb(const Message &request)
{
    return request.kind == READ ? "read" : "write";
}

class Client {
public:
    explicit Client(const Options &options) : options(options), network(options), random(options.seed)
    {
        for (const Address &address : options.servers)
            targets.emplace_back().address = &address;
        network.on_open = [this](Connection &connection) {
            say("connected to %s", connection.name.c_str());
        };
        network.on_close = [this](Connection &connection) { lose(connection); };
        network.on_message = [this](auto &&...arguments) { complete(arguments...); };
    }

    int run()
    {
        say("random seed: %" PRIu64, options.seed);
        double start = now(), end = start + options.run_time;
        next_start = start;
        Reporter reporter(options);
        while (overall.total() < options.iterations && !interrupted && !gave_up && now() < end) {
            allow_for_suspension();
            for (Target &target : targets)
                tend(target);
            bool throttled = fill_windows();
            network.poll(std::min({end, reporter.due(), throttled ? next_start : FOREVER}));
            if (double seconds = reporter.take_interval())
                report(seconds);
        }
        bool failed = gave_up || overall.total() == 0;
        say("%s: %s | lost:%" PRIu64 " disconnects:%" PRIu64 " timeouts:%" PRIu64,
            failed ? "failed" : "finished", overall.describe(now() - start).c_str(), lost,
            disconnects, timeouts);
        network.on_close = [](Connection &) {};
        network.on_open = network.on_close;
        network.close_all();
        return failed;
    }

private:
    // Time in which the client itself did not run is not held against its servers.
    void allow_for_suspension()
    {
        double gap = now() - last_turn;
        last_turn += gap;
        if (gap < SUSPENSION)
            return;
        for (Target &target : targets) {
            for (auto &[number, operation] : target.in_flight)
                operation.started += gap;
        }
    }

    void tend(Target &target)
    {
        double time = last_turn;
        if (!target.connection && time >= target.retry_at) {
            target.connection = &network.connect(*target.address);
            by_connection[target.connection->id] = &target;
        }
        if (!target.is_up() || target.in_flight.empty() ||
            time - target.in_flight.begin()->second.started <= options.timeout)
            return;
        timeouts++;
        target.connection->fail("an operation timed out");
        for (auto &[number, operation] : target.in_flight) {
            if (options.list_timeouts)
                say("%s %u of %u bytes has waited %.3f s", verb(operation.request),
                    operation.request.serial, operation.request.size, time - operation.started);
        }
    }

    // Returns whether it stopped only for the sake of --rate.
    bool fill_windows()
    {
        size_t full = 0;
        while (full < targets.size() && in_flight < options.window &&
               overall.total() + in_flight < options.iterations) {
            Target &target = targets[turn % targets.size()];
            if (!target.is_up() || target.in_flight.size() >= options.connection_window) {
                full++;
            } else if (now() < next_start) {
                return true;
            } else {
                full = 0;
                issue(target);
            }
            turn++;
        }
        return false;
    }

    void issue(Target &target)
    {
        Message request{};
        request.kind = options.reads && (!options.writes || random() % 2) ? READ : WRITE;
        request.size = uint32_t(options.smallest + random() % (options.largest - options.smallest + 1));
        request.pattern = options.validate ? uint32_t(random()) | 1 : 0;
        request.serial = uint32_t(++issued);
        double time = now();
        target.in_flight[issued] = {request, time};
        in_flight++;
        // After a pause it catches up by at most one window.
        next_start = std::max(next_start, time - double(options.window) / options.rate) + 1 / options.rate;
        if (options.verbose)
            say("%s %u of %u bytes at %s", verb(request), request.serial, request.size, target.name());
        network.send(*target.connection, request);
    }

    void complete(Connection &connection, const Message &reply, const char *payload)
    {
        Target &target = *by_connection.at(connection.id);
        auto found = target.in_flight.find(issued - (uint32_t(issued) - reply.serial));
        if (found == target.in_flight.end() || reply.size != found->second.request.size ||
            reply.kind != (found->second.request.kind == READ ? READ_DONE : WRITE_DONE))
            throw std::runtime_error("bad reply from " + connection.name + ": operation " +
                                     std::to_string(reply.serial) + " was not asked for like that");
        const Message &request = found->second.request;
        if (request.kind == READ)
            validate(payload, request, connection.name);
        recent.add(request);
        overall.add(request);
        target.completed++;
        target.failures = 0;
        target.in_flight.erase(found);
        in_flight--;
    }

    void lose(Connection &connection)
    {
        Target &target = *by_connection.at(connection.id);
        say("%s %s: %s", connection.remote_id ? "lost" : "cannot connect to", target.name(),
            connection.failure.c_str());
        disconnects += connection.remote_id != 0;
        lost += target.in_flight.size();
        in_flight -= target.in_flight.size();
        target.in_flight.clear();
        target.connection = nullptr;
        target.retry_at = now() + options.retry_interval;
        by_connection.erase(connection.id);
        if (++target.failures >= options.attempts) {
            say("giving up on %s after %" PRIu64 " failures in a row", target.name(), target.failures);
            gave_up = true;
        }
    }

    void report(double seconds)
    {
        auto active = std::count_if(targets.begin(), targets.end(), std::mem_fn(&Target::is_up));
        say("%s | active:%td/%zu %s", recent.describe(seconds).c_str(), active, targets.size(),
            network.worker.memory_use().c_str());
        recent = {};
        for (const Target &target : targets) {
            if (options.report_connections)
                say("  %s %s completed:%" PRIu64 " in flight:%zu", target.name(),
                    target.is_up() ? "up" : "down", target.completed, target.in_flight.size());
        }
    }

    const Options &options;
    Network network;
    std::mt19937_64 random;
    std::vector<Target> targets;
    std::map<uint32_t, Target *> by_connection;
    Tally recent, overall;
    uint64_t issued = 0, in_flight = 0, turn = 0, lost = 0, disconnects = 0, timeouts = 0;
    double next_start = 0, last_turn = now();
    bool gave_up = false;
};

} // namespace

int run_client(const Options &options)
{
    return Client(options).run();
}
