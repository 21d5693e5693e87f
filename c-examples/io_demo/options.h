// The command line of io_demo.
#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

constexpr double FOREVER = std::numeric_limits<double>::infinity();
constexpr uint64_t UNLIMITED = std::numeric_limits<uint64_t>::max();
constexpr uint64_t LARGEST_PAYLOAD = uint64_t{1} << 30;
constexpr uint64_t MOST_CHUNKS = 1 << 18;
constexpr uint64_t LARGEST_MESSAGE = 4096;

struct Address {
    sockaddr_storage storage{};
    socklen_t length = 0;
    std::string text;
};

// Times are in seconds.
struct Options {
    std::vector<Address> servers;
    std::optional<Address> source;
    uint16_t port = 1337;
    bool reads = false, writes = true;
    uint64_t smallest = 4096, largest = 4096, chunk = UNLIMITED;
    uint64_t spare_buffers = 0;
    uint64_t message_size = 256;
    uint64_t iterations = 1000;
    uint64_t window = 16, connection_window = 16;
    uint64_t attempts = UNLIMITED;
    uint64_t progress_calls = 1;
    uint64_t seed = 0, client_id = 0;
    double connect_timeout = 20, timeout = 50, retry_interval = 5, run_time = FOREVER;
    double report_interval = 1;
    double rate = FOREVER;
    bool active_messages = false, validate = false, register_buffers = false, sleep = false;
    bool verbose = false, list_timeouts = false, clock_times = false, report_connections = false;
};

// Throws std::invalid_argument.
Options parse_options(int argc, char **argv);
