#include "options.h"

#include <getopt.h>
#include <netdb.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <random>
#include <stdexcept>

#include "message.h"

namespace {

const char USAGE[] = R"(Usage: io_demo [OPTIONS]              serve reads and writes
       io_demo [OPTIONS] SERVER...    issue them

A SERVER is HOST, HOST:PORT, or HOST:PORT:COUNT for COUNT consecutive ports. Write an IPv6
address in brackets. A TIME is like 1.5s, 200ms, 10m, 2h or inf. A SIZE is like 512, 64K or 1M.

Both sides:
  -p PORT       where the server listens; 0 picks a free one (1337)
  -A            carry everything in active messages, not tags; set it on both sides
  -q            check every payload; a server with -q turns away clients without it
  -k SIZE       cut payloads into chunks of this size (whole)
  -r SIZE       the length of a request or a reply, without its payload (256)
  -b COUNT      rotate through this many more buffers, to defeat the cache (0)
  -z            register the buffers beforehand
  -m host       the kind of memory; there is only this one
  -c COUNT      give up after so many failures in a row to connect or to listen (inf)
  -y TIME       the pause between those attempts (5s)
  -n TIME       how long a connection may take to come up (20s)
  -l TIME       stop after this long (inf)
  -L COUNT      the most progress calls in one turn of the loop (1)
  -P TIME       the pause between reports; 0 turns them off (1s)
  -V            add a line for each connection to a report
  -H            stamp lines with the time of day
  -v            log every operation
  --sleep       wait for events, and do not spin

Client:
  -o LIST       read, write or read,write (write)
  -d MIN[:MAX]  the sizes of payloads (4096)
  -i COUNT      stop after so many operations; 0 is no limit (1000)
  -w COUNT      the most operations in flight (16)
  -a COUNT      the most in flight on one connection (16)
  -t TIME       drop a connection whose oldest operation takes longer (50s)
  -D            list the operations that a timeout caught
  -s SEED       decides the operations, their sizes and their data (random)
  -C ID         a client id, which the server logs
  -I ADDRESS    connect from this local address
  --rate COUNT  start at most so many operations a second (inf)
)";

[[noreturn]] void refuse(const std::string &text, const std::string &wanted)
{
    throw std::invalid_argument("'" + text + "' is not " + wanted);
}

std::vector<std::string> split(const std::string &text, char separator)
{
    std::vector<std::string> parts(1);
    for (char c : text) {
        if (c == separator)
            parts.emplace_back();
        else
            parts.back() += c;
    }
    return parts;
}

uint64_t number(const std::string &text, uint64_t least, uint64_t most = UNLIMITED)
{
    uint64_t value = 0;
    const char *last = text.data() + text.size();
    auto [end, error] = std::from_chars(text.data(), last, value);
    if (error != std::errc() || end != last || value < least || value > most)
        refuse(text, "a whole number from " + std::to_string(least) +
                         (most == UNLIMITED ? "" : " to " + std::to_string(most)));
    return value;
}

uint64_t size(const std::string &text)
{
    size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
    std::string unit = text.substr(digits);
    size_t power = unit.empty() ? 0 : std::string("BKMGT").find(char(toupper(unit[0])));
    if (digits == 0 || unit.size() > 1 || power == std::string::npos)
        refuse(text, "a size such as 512, 64K or 1M");
    uint64_t count = number(text.substr(0, digits), 0);
    if (count == 0 || count > LARGEST_PAYLOAD >> (10 * power))
        refuse(text, "a size from 1 to 1G");
    return count << (10 * power);
}

double seconds(const std::string &text)
{
    static const std::pair<std::string, double> UNITS[] = {
        {"", 1}, {"s", 1}, {"m", 60}, {"h", 3600}, {"ms", 1e-3}, {"us", 1e-6}, {"ns", 1e-9}};
    char *end = nullptr;
    double value = strtod(text.c_str(), &end);
    for (auto &[unit, scale] : UNITS) {
        if (end != text.c_str() && value >= 0 && unit == end)
            return value * scale;
    }
    refuse(text, "a time such as 1.5s, 200ms, 10m or inf");
}

Address resolve(const std::string &host, uint64_t port)
{
    addrinfo hints{}, *found = nullptr;
    hints.ai_socktype = SOCK_STREAM;
    if (int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found))
        throw std::invalid_argument("cannot find host '" + host + "': " + gai_strerror(error));
    Address address;
    memcpy(&address.storage, found->ai_addr, found->ai_addrlen);
    address.length = found->ai_addrlen;
    address.text = (host.find(':') == std::string::npos ? host : "[" + host + "]") + ":" +
                   std::to_string(port);
    freeaddrinfo(found);
    return address;
}

void add_servers(Options &options, const std::string &text)
{
    size_t bracket = text.rfind('[', 0) == 0 ? text.find(']') : std::string::npos;
    bool bracketed = bracket != std::string::npos;
    auto parts = split(bracketed ? text.substr(bracket + 1) : text, ':');
    if (parts.size() > 3 || parts[0].empty() != bracketed)
        refuse(text, "a server such as host, host:1337, host:1337:4 or [::1]:1337");
    std::string host = bracketed ? text.substr(1, bracket - 1) : parts[0];
    uint64_t first = parts.size() > 1 ? number(parts[1], 1, 65535) : options.port;
    uint64_t count = parts.size() > 2 ? number(parts[2], 1, 65536 - first) : 1;
    for (uint64_t port = first; port < first + count; port++)
        options.servers.push_back(resolve(host, port));
}

void set_operations(Options &options, const std::string &text)
{
    options.reads = options.writes = false;
    for (auto &name : split(text, ',')) {
        if (name != "read" && name != "write")
            refuse(name, "read or write");
        (name == "read" ? options.reads : options.writes) = true;
    }
}

void set_sizes(Options &options, const std::string &text)
{
    auto ends = split(text, ':');
    options.smallest = size(ends.front());
    options.largest = size(ends.back());
    if (ends.size() > 2 || options.smallest > options.largest)
        refuse(text, "a range such as 4K:1M");
}

enum { SLEEP = 256, RATE };

void apply(Options &options, int flag, const std::string &value)
{
    switch (flag) {
    case 'p': options.port = uint16_t(number(value, 0, 65535)); break;
    case 'o': set_operations(options, value); break;
    case 'd': set_sizes(options, value); break;
    case 'k': options.chunk = size(value); break;
    case 'r': options.message_size = size(value); break;
    case 'b': options.spare_buffers = number(value, 0, 1 << 20); break;
    case 'i': options.iterations = value == "inf" ? 0 : number(value, 0); break;
    case 'w': options.window = number(value, 1); break;
    case 'a': options.connection_window = number(value, 1); break;
    case 'c': options.attempts = value == "inf" ? UNLIMITED : number(value, 0); break;
    case 'L': options.progress_calls = number(value, 1); break;
    case 's': options.seed = number(value, 0); break;
    case 'C': options.client_id = number(value, 1); break;
    case 'I': options.source = resolve(value, 0); break;
    case 'n': options.connect_timeout = seconds(value); break;
    case 't': options.timeout = seconds(value); break;
    case 'y': options.retry_interval = seconds(value); break;
    case 'l': options.run_time = seconds(value); break;
    case 'P': options.report_interval = seconds(value); break;
    case 'A': options.active_messages = true; break;
    case 'q': options.validate = true; break;
    case 'z': options.register_buffers = true; break;
    case 'v': options.verbose = true; break;
    case 'D': options.list_timeouts = true; break;
    case 'H': options.clock_times = true; break;
    case 'V': options.report_connections = true; break;
    case SLEEP: options.sleep = true; break;
    case RATE: options.rate = value == "inf" ? FOREVER : double(number(value, 1)); break;
    case 'm':
        if (value != "host")
            refuse(value, "a kind of memory that io_demo has; use host");
        break;
    case 'h': fputs(USAGE, stdout); exit(0);
    default: throw std::invalid_argument("see io_demo -h");
    }
}

} // namespace

Options parse_options(int argc, char **argv)
{
    static const option LONG[] = {{"sleep", no_argument, nullptr, SLEEP},
                                  {"rate", required_argument, nullptr, RATE},
                                  {"help", no_argument, nullptr, 'h'},
                                  {}};
    static const char SHORT[] = "p:o:d:k:r:b:i:w:a:c:L:s:C:I:n:t:y:l:P:m:AqzvDHVh";
    Options options;
    options.seed = std::random_device()();
    for (int flag; (flag = getopt_long(argc, argv, SHORT, LONG, nullptr)) != -1;)
        apply(options, flag, optarg ? optarg : "");
    for (int index = optind; index < argc; index++)
        add_servers(options, argv[index]);
    if (options.message_size < sizeof(Message) || options.message_size > LARGEST_MESSAGE)
        throw std::invalid_argument("-r must be from " + std::to_string(sizeof(Message)) + " to " +
                                    std::to_string(LARGEST_MESSAGE));
    if (options.largest / options.chunk >= MOST_CHUNKS)
        throw std::invalid_argument("-k cuts the largest payload into too many chunks; raise it");
    if (options.iterations == 0)
        options.iterations = UNLIMITED;
    return options;
}
