#include "worker.h"

#include <poll.h>

#include <cmath>
#include <stdexcept>

#include "report.h"

void require(ucs_status_t status, const char *action)
{
    if (status != UCS_OK)
        throw std::runtime_error(std::string("cannot ") + action + ": " +
                                 ucs_status_string(status));
}

Worker::Worker(const Options &options) : options(options)
{
    ucp_params_t context_params{};
    context_params.field_mask = UCP_PARAM_FIELD_FEATURES;
    context_params.features = UCP_FEATURE_STREAM;
    context_params.features |= options.active_messages ? UCP_FEATURE_AM : UCP_FEATURE_TAG;
    if (options.sleep)
        context_params.features |= UCP_FEATURE_WAKEUP;
    require(ucp_init(&context_params, nullptr, &context), "create a context");

    ucp_worker_params_t params{};
    params.field_mask = UCP_WORKER_PARAM_FIELD_CLIENT_ID;
    params.client_id = options.client_id;
    require(ucp_worker_create(context, &params, &handle), "create a worker");
    if (options.sleep)
        require(ucp_worker_get_efd(handle, &events), "get the worker's descriptor");
}

Worker::~Worker()
{
    ucp_worker_destroy(handle);
    for (Buffer &buffer : buffers) {
        if (buffer.registration)
            ucp_mem_unmap(context, buffer.registration);
    }
    ucp_cleanup(context);
}

bool Worker::progress()
{
    uint64_t calls = 0;
    while (calls < options.progress_calls && ucp_worker_progress(handle) > 0)
        calls++;
    return calls > 0;
}

void Worker::idle(double deadline)
{
    if (!options.sleep || ucp_worker_arm(handle) != UCS_OK)
        return;
    pollfd wanted{events, POLLIN, 0};
    // Timeouts are noticed at least this often.
    constexpr double LONGEST_NAP = 0.05;
    poll(&wanted, 1, int(std::ceil(1000 * std::clamp(deadline - now(), 0.0, LONGEST_NAP))));
}

Buffer *Worker::take_buffer(size_t size)
{
    if (free_buffers.size() <= options.spare_buffers)
        free_buffers.push_front(&buffers.emplace_back());
    Buffer *buffer = free_buffers.front();
    free_buffers.pop_front();
    if (buffer->bytes.size() >= size)
        return buffer;

    if (buffer->registration)
        require(ucp_mem_unmap(context, buffer->registration), "unregister a buffer");
    buffer->registration = nullptr;
    // Powers of two let a buffer settle after a few steps.
    size_t capacity = 64;
    while (capacity < size)
        capacity *= 2;
    buffer->bytes.assign(capacity, 0);
    if (options.register_buffers) {
        ucp_mem_map_params_t params{};
        params.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH;
        params.address = buffer->bytes.data();
        params.length = capacity;
        require(ucp_mem_map(context, &params, &buffer->registration), "register a buffer");
    }
    return buffer;
}

std::string Worker::memory_use() const
{
    size_t bytes = 0;
    for (const Buffer &buffer : buffers)
        bytes += buffer.bytes.size();
    return describe_memory(buffers.size(), bytes);
}
