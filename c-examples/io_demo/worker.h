// A UCP context with one worker, and the payload buffers that belong to it.
#pragma once

#include <ucp/api/ucp.h>

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "options.h"

// Throws std::runtime_error.
void require(ucs_status_t status, const char *action);

struct Buffer {
    std::vector<char> bytes;
    ucp_mem_h registration = nullptr;
};

class Worker {
public:
    explicit Worker(const Options &options);
    Worker(const Worker &) = delete;
    ~Worker();

    // Returns whether anything happened.
    bool progress();
    // With --sleep, waits for an event, a signal or the deadline.
    void idle(double deadline);

    // Buffers stay allocated for as long as the worker, which may still be writing to one.
    Buffer *take_buffer(size_t size);
    void give_back(Buffer *buffer) { free_buffers.push_back(buffer); }
    std::string memory_use() const;

    ucp_worker_h handle = nullptr;

private:
    const Options &options;
    ucp_context_h context = nullptr;
    int events = -1;
    std::deque<Buffer> buffers;
    std::deque<Buffer *> free_buffers;
};
