/* One rank's UCP objects, and the operations that scenarios are written in. */
#pragma once

#include "harness.h"

#include <ucp/api/ucp.h>

#define FEATURES                                                                                   \
    (UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_STREAM | UCP_FEATURE_RMA | UCP_FEATURE_AMO32 | \
     UCP_FEATURE_AMO64)
#define EXACT (~(ucp_tag_t)0)
#define ANY ((ucp_tag_t)0)

extern struct node {
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_ep_h ep;
    ucp_err_handling_mode_t err_mode;
    ucp_address_t *peer_address;
    size_t peer_address_size;
    int errors; /* calls of the endpoint error callback */
    ucs_status_t last_error;
} me;

void require_status(ucs_status_t got, ucs_status_t wanted, const char *what);
#define STATUS_IS(wanted, call) require_status(call, wanted, #call)
#define OK(call) STATUS_IS(UCS_OK, call)

/* The macro itself evaluates its argument twice. */
static inline ucs_status_t status_of(ucs_status_ptr_t result)
{
    return UCS_PTR_STATUS(result);
}

/* Waiting. Every wait progresses `me.worker`; one that never ends is reported as a hang. */
void begin_wait(const char *what);
void idle(void);
void spin(void);
void spin_for(double seconds);
void barrier(void);
/* Waits without any progress. */
#define ASLEEP_UNTIL(condition)                                                                    \
    for (begin_wait(#condition " at " HERE); !(condition);)                                        \
    idle()
#define UNTIL(condition)                                                                           \
    for (begin_wait(#condition " at " HERE); !(condition);)                                        \
    spin()
#define WITHIN(seconds, condition)                                                                 \
    ({                                                                                             \
        double deadline_ = now() + (seconds);                                                      \
        bool met_;                                                                                 \
        UNTIL((met_ = (condition)) || now() > deadline_);                                          \
        met_;                                                                                      \
    })

/* Messages over the socket pair. The caller frees what it hears. */
void tell(const void *data, size_t size);
void *hear(size_t *size);

/* Setup. `start` is `open_node`, `swap_addresses` and `connect_peer` with the usual choices. */
void start(ucp_err_handling_mode_t err_mode);
void start_as(uint64_t more_features, ucs_thread_mode_t thread_mode);
void open_node(ucp_params_t params, ucs_thread_mode_t thread_mode);
void open_plain_node(void);
void swap_addresses(void);
ucs_status_t try_endpoint(ucp_ep_params_t params, ucp_ep_h *ep);
ucs_status_t try_connect(const void *address, ucp_ep_h *ep);
void connect_peer(void);
ucs_status_t close_endpoint(ucp_ep_h *ep, uint32_t flags);
void close_node(void);
/* Both ranks call this: it checks that no error was reported, then closes everything. */
void finish(void);
/* "self", "shm" or "tcp": the most direct kind that ucp_ep_query names. */
const char *transport_of(ucp_ep_h ep);
/* Returns whether the worker was armed and its descriptor stayed quiet for `timeout_ms`. */
bool sleep_on_efd(int timeout_ms);

/* One operation in flight. It must stay in place until it is done. */
struct op {
    const char *kind;
    void *request;
    atomic_bool done;
    ucs_status_t status;
    ucp_tag_recv_info_t info; /* `length` is set for every kind of receive */
};

ucp_request_param_t send_param(struct op *op);
ucp_request_param_t tag_recv_param(struct op *op);
ucp_request_param_t data_recv_param(struct op *op);
/* Takes the result of a *_nbx call that was given one of the parameter sets above. */
struct op *track(struct op *op, ucs_status_ptr_t result);
ucs_status_t await(struct op *op, const char *what);
#define AWAIT(op) await(op, #op " at " HERE)
/* Polls and frees a request that has no `struct op`. */
ucs_status_t await_request(ucs_status_ptr_t result);
void complete(struct op *op, const char *what);
#define COMPLETE(op) complete(op, #op " at " HERE)

struct op *tag_send(struct op *op, const void *buffer, size_t size, ucp_tag_t tag);
struct op *tag_send_sync(struct op *op, const void *buffer, size_t size, ucp_tag_t tag);
struct op *tag_recv(struct op *op, void *buffer, size_t size, ucp_tag_t tag, ucp_tag_t mask);
struct op *msg_recv(struct op *op, void *buffer, size_t size, ucp_tag_message_h message);
bool has_arrived(ucp_tag_t tag, ucp_tag_t mask);
struct op *am_send(struct op *op, unsigned id, const void *header, size_t header_size,
                   const void *buffer, size_t size, uint32_t flags);
struct op *am_recv(struct op *op, void *descriptor, void *buffer, size_t size);
/* In an AM callback: fetches or copies the payload, and returns what the callback should. */
ucs_status_t am_take(struct op *op, void *buffer, void *data, size_t size,
                     const ucp_am_recv_param_t *param);
void on_am(unsigned id, uint32_t flags, ucp_am_recv_callback_t callback, void *arg);
struct op *stream_send(struct op *op, const void *buffer, size_t size);
struct op *stream_recv(struct op *op, void *buffer, size_t size, uint32_t flags);
struct op *flush(struct op *op);
struct op *flush_worker(struct op *op);

/* Blocking transfers of a payload whose seed is its tag. */
void send_payload(size_t size, ucp_tag_t tag);
void recv_payload(size_t size, ucp_tag_t tag);
/* Both ranks call this: tagged messages of many sizes, both ways. */
void exercise(void);

/* Messages 0 to count - 1, of sizes on both sides of any sensible rendezvous threshold. */
struct batch {
    size_t count;
    struct op *ops;
    void **buffers;
};

#define MIXED_MAX (MIB + 3)
size_t mixed_size(size_t index);
struct batch send_batch(size_t count);
/* The receives match any tag, so a message out of order fails `check_batch`. */
struct batch post_batch(size_t count);
void complete_batch(struct batch batch);
void check_batch(struct batch batch);

/* Memory that this rank exposes, and the other rank's view of it. */
struct region {
    char *base;
    ucp_mem_h memh;
};

struct remote {
    uint64_t address;
    void *packed_key;
    size_t packed_size;
    ucp_rkey_h rkey;
};

/* With a null `memory` the library allocates. */
ucs_status_t try_map(struct region *region, void *memory, size_t size);
struct region expose(void *memory, size_t size);
struct remote hear_remote(void);
struct remote attach(void);
/* Both ranks call this, to undo `expose` and `attach`. */
void withdraw(struct region region, struct remote remote);
struct op *put(struct op *op, const void *buffer, size_t size, struct remote *to, ptrdiff_t offset);
struct op *get(struct op *op, void *buffer, size_t size, struct remote *from, ptrdiff_t offset);
struct op *atomic(struct op *op, ucp_atomic_op_t opcode, const void *operand, void *reply,
                  size_t width, struct remote *on, ptrdiff_t offset);
