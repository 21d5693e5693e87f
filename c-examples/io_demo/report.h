// The clock, log lines, and the figures in reports.
#pragma once

#include <cstdint>
#include <string>

#include "message.h"
#include "options.h"

double now();

void use_clock_times(bool on);
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);

// Throws std::runtime_error if the payload is not what its message describes.
void validate(const char *data, const Message &message, const std::string &sender);

struct Tally {
    uint64_t operations[2] = {}, bytes[2] = {};

    void add(const Message &request);
    uint64_t total() const { return operations[READ] + operations[WRITE]; }
    std::string describe(double seconds) const;
};

class Reporter {
public:
    explicit Reporter(const Options &options);

    // The seconds that the next report covers, or zero if none is due.
    double take_interval();
    double due() const { return last + interval; }

private:
    double interval, last;
};

std::string describe_memory(size_t buffers, size_t buffer_bytes);
