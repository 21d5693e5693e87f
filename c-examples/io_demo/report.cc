#include "report.h"

#include <unistd.h>

#include <chrono>
#include <cstdarg>
#include <cstdio>
#include <ctime>
#include <fstream>
#include <stdexcept>

static bool clock_times;

double now()
{
    using namespace std::chrono;
    return duration<double>(steady_clock::now().time_since_epoch()).count();
}

void use_clock_times(bool on)
{
    clock_times = on;
}

void say(const char *format, ...)
{
    char text[1024], stamp[32];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    // A quoted name must not start a line of its own.
    std::replace_if(text, text + strlen(text), [](unsigned char c) { return c < ' '; }, '?');

    timespec time;
    tm local;
    clock_gettime(CLOCK_REALTIME, &time);
    if (clock_times)
        strftime(stamp, sizeof(stamp), "%F %T", localtime_r(&time.tv_sec, &local));
    else
        snprintf(stamp, sizeof(stamp), "%lld", static_cast<long long>(time.tv_sec));
    printf("[%s.%06ld] [DEMO] %s\n", stamp, time.tv_nsec / 1000, text);
    fflush(stdout);
}

void validate(const char *data, const Message &message, const std::string &sender)
{
    size_t offset = first_damage(data, message);
    if (offset < message.size)
        throw std::runtime_error("bad data from " + sender + " in operation " +
                                 std::to_string(message.serial) + ", at byte " +
                                 std::to_string(offset) + " of " + std::to_string(message.size));
}

void Tally::add(const Message &request)
{
    operations[request.kind]++;
    bytes[request.kind] += request.size;
}

std::string Tally::describe(double seconds) const
{
    auto part = [&](const char *name, Kind kind) {
        return name + std::to_string(double(bytes[kind]) / seconds / (1 << 20)) +
               " MBs total:" + std::to_string(operations[kind]);
    };
    return "total:" + std::to_string(total()) + part(" | read ", READ) + part(" | write ", WRITE);
}

Reporter::Reporter(const Options &options) :
    interval(options.report_interval > 0 ? options.report_interval : FOREVER), last(now())
{
}

double Reporter::take_interval()
{
    double elapsed = now() - last;
    if (elapsed < interval)
        return 0;
    last += elapsed;
    return elapsed;
}

std::string describe_memory(size_t buffers, size_t buffer_bytes)
{
    uint64_t mapped = 0, resident = 0, shared = 0;
    std::ifstream("/proc/self/statm") >> mapped >> resident >> shared;
    auto kilobytes = [](uint64_t bytes) { return std::to_string(bytes / 1024) + "K"; };
    uint64_t page = uint64_t(sysconf(_SC_PAGESIZE));
    return "buffers:" + std::to_string(buffers) + " rss:" + kilobytes(resident * page) +
           " private:" + kilobytes((resident - shared) * page) +
           " in_buffers:" + kilobytes(buffer_bytes);
}
