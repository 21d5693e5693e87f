// A storage-like client and server on the public UCP API: reads and writes of checked data, which
// carry on through timeouts, dead peers and restarts. `io_demo -h` lists the options.
#include <cstdio>
#include <stdexcept>

#include "report.h"
#include "roles.h"

volatile sig_atomic_t interrupted;

int main(int argc, char **argv)
{
    try {
        Options options = parse_options(argc, argv);
        use_clock_times(options.clock_times);
        for (int number : {SIGINT, SIGTERM})
            signal(number, [](int) { interrupted = 1; });
        return options.servers.empty() ? run_server(options) : run_client(options);
    } catch (const std::invalid_argument &error) {
        fprintf(stderr, "io_demo: %s\n", error.what());
        return 2;
    } catch (const std::exception &error) {
        say("ERROR: %s", error.what());
        return 1;
    }
}
