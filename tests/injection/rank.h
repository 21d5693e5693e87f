/* The parts of a rank. Each `advance` takes a step if it can, never waits, and says if it did. */
#pragma once

#include "job.h"

#define EACH_OWN_END(end) EACH_END(end) if (end->rank == rank)

/* Makes a call of the library, which the director times. */
#define CALL(function, ...)                                                                        \
    ({                                                                                             \
        const char *outer __attribute__((cleanup(leave_call))) = enter_call(#function);            \
        function(__VA_ARGS__);                                                                     \
    })

/* Repeats a call that sets something up, until the shortage has passed. */
#define INSIST(function, ...)                                                                      \
    for (unsigned refusals = refusal_count();                                                      \
         !is_set_up(CALL(function, __VA_ARGS__), refusals, #function); refusals = refusal_count())

/* rank.c */
extern ucp_context_h context;
extern ucp_worker_h worker;
const char *enter_call(const char *name);
void leave_call(const char **outer);
/* Seconds since the rank began. */
double elapsed(void);
/* Whether a call that sets something up succeeded. It may fail only for an injected shortage, which
 * `refusals`, the count from before the call, tells. */
bool is_set_up(ucs_status_t status, unsigned refusals, const char *what);

/* buffer.c */
void reserve_buffers(void);
char *take_buffer(size_t size);
/* Marks memory that the library has given back. */
void retire_buffer(char *buffer, size_t size);
void check_retired_buffers(void);
uint64_t pattern_of(const struct op *op);
/* Checks the bytes of an operation, which must not have been seen before. */
void deliver(struct op *op, const void *data, size_t length);

/* request.c */
ucp_request_param_t begin(struct request *request, void *callback);
/* Takes the call's result. False means that it found no memory, and is to be made again. */
bool started(struct request *request, ucs_status_ptr_t result);
void end_request(struct request *request, ucs_status_t status);
void on_end(void *handle, ucs_status_t status, void *request);
void cancel(struct request *request);
/* Describes the request's buffer as one block or as a list. Returns the call's count. */
size_t shape(struct request *request, ucp_request_param_t *param, void **buffer);

/* excuse.c: which errors are in order. */
bool has_lost_peer(const struct end *end);
bool may_be_reset(const struct end *end);
bool is_damaged(const struct end *end);
void judge_endpoint_error(struct end *end, const char *what, ucs_status_t status);
void judge_request_error(struct request *request, bool was_pending);

/* send.c */
bool advance_send(struct end *end);
void send_succeeded(struct op *op);

/* receive.c */
ucp_tag_t tag_of(const struct op *op);
bool advance_receive(struct end *end);
bool has_received_all(const struct end *end);

/* am.c */
enum { AM_ID = 1 };
void set_am_handler(void);
bool collect_am(struct op *op);
void drop_am(struct op *op);

/* region.c */
bool advance_region(struct end *end);
bool unpack_key(struct end *end);
void unmap_region(struct end *end);

/* connect.c */
bool advance_connect(struct end *end);
void stop_listening(struct end *end);

/* close.c */
bool advance_close(struct end *end);
