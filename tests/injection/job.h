/* What a seed plans, and what has become of it. The ranks and their director share it in memory
 * that does not depend on the library. */
#pragma once

#include "faults.h"
#include "harness.h"

#include <ucp/api/ucp.h>

enum { MAX_RANKS = 4, MAX_CHANNELS = 12, MAX_OPS = 4096 };

enum op_kind {
    OP_TAG,
    OP_PROBED,
    OP_SYNC,
    OP_CANCELLED, /* a tag send that is cancelled at once */
    OP_AM,
    OP_STREAM,
    OP_PUT,
    OP_GET,
    OP_ADD,
    OP_FETCH,
    OP_FLUSH,
    OP_KINDS,
};

enum state { UNSTARTED, PENDING, SUCCEEDED, FAILED };

/* One call that may return a request. The pointers belong to the rank that makes it. */
struct request {
    _Atomic enum state state;
    ucs_status_t status;
    void *handle;
    bool is_cancelled;
    char *buffer;
    ucp_dt_iov_t parts[2];
    struct op *op;
};

struct op {
    enum op_kind kind;
    struct end *from, *to;
    size_t size;
    size_t offset;   /* of an access, in the target's region */
    uint64_t choice; /* picks among the ways to make it */
    double pause;    /* before the next one starts */
    struct request send, receive;
    atomic_bool awaited;   /* the receiver has posted a receive, or probed */
    atomic_bool flushed;   /* a flush has confirmed the access */
    atomic_bool delivered; /* the right bytes were seen where they belong */
    void *am_data;         /* kept past the handler */
    bool am_is_rendezvous;
};

enum closing {
    CLOSE_GRACEFUL,
    CLOSE_FLUSHED,
    CLOSE_EARLY,  /* graceful, with sends still pending */
    CLOSE_FORCED, /* once the other end has everything */
    CLOSE_ABORT,  /* forced, in the middle of the traffic */
    CLOSINGS,
};

/* One endpoint of a pair, with the operations that it starts. */
struct end {
    int rank;
    struct channel *channel;
    struct end *other;
    ucp_err_handling_mode_t mode;
    enum closing closing;
    double create_at, receive_at;
    bool receives_late; /* only after the send has started */
    bool floods;        /* nothing that it sends is received before the healthy pairs are done */
    struct op *ops;
    int op_count, abort_at;

    /* The memory that the other end accesses. */
    size_t region_size;
    bool allocates_region;
    char key[256];
    atomic_bool has_key;

    atomic_bool connected, close_started, closed_gracefully, finished;

    /* The rest belongs to its rank. */
    ucp_ep_h ep;
    ucp_listener_h listener;
    ucp_conn_request_h connection;
    ucp_mem_h memh;
    ucp_rkey_h rkey;
    char *region;
    struct request flush, close;
    int next_send, next_receive;
    struct op *last_am;
    double send_at, flush_at;
    bool created, predates_incident, flushed, saw_error, stream_failed;
    bool abandoned, had_closed; /* whether its close had succeeded by then */
};

struct channel {
    struct end ends[2]; /* a listener is at the first */
    bool by_listener;
    atomic_int port;
    atomic_bool broken; /* both ends give it up, and any of its operations may fail */
};

struct process {
    pid_t pid;
    bool sleeps;
    char address[2048];
    atomic_bool has_address, finished;
    atomic_bool dead; /* killed, or ended by the library */
    const char *_Atomic call;
    atomic_ulong calls;
};

struct job {
    uint64_t seed;
    int ranks, channel_count, op_count;
    const char *transports, *threshold, *budget;
    bool limits_budget, exits_on_loss;
    bool leaves_early; /* a rank that is done does not wait for the others */
    uint64_t faults;   /* a bit for each kind */
    enum fault incident;
    int victim;
    unsigned incident_at; /* a count of steps */
    struct process processes[MAX_RANKS];
    struct channel channels[MAX_CHANNELS];
    struct op ops[MAX_OPS];

    atomic_uint steps, checked, resets_due;
    atomic_bool struck, healthy_done, failed, has_verdict;
    atomic_ulong fired[FAULT_KINDS];
    char verdict[320];
};

extern struct job *job;

#define EACH_END(name)                                                                             \
    for (struct end *name = job->channels[0].ends; name; name = end_after(name))
#define EACH_OP(name, end)                                                                         \
    for (struct op *name = (end)->ops; name < (end)->ops + (end)->op_count; name++)

static inline struct end *end_after(struct end *end)
{
    struct channel *next = end->channel + 1;

    if (end == end->channel->ends)
        return end + 1;
    return next < job->channels + job->channel_count ? next->ends : NULL;
}

static inline bool is_tagged(const struct op *op)
{
    return op->kind <= OP_CANCELLED;
}

static inline bool is_message(const struct op *op)
{
    return op->kind <= OP_STREAM;
}

static inline bool is_store(const struct op *op)
{
    return op->kind == OP_PUT || op->kind == OP_ADD || op->kind == OP_FETCH;
}

static inline bool has_ended(const struct request *request)
{
    return request->state >= SUCCEEDED;
}

static inline bool involves(const struct end *end, int member)
{
    return end->rank == member || end->other->rank == member;
}

static inline bool is_planned(enum fault kind)
{
    return job->faults >> kind & 1;
}

/* plan.c */
uint64_t mix(uint64_t value);
/* A number below `limit`, from this process's sequence. */
uint64_t pick(uint64_t limit);
void seed_picks(uint64_t seed);
void plan(uint64_t seed);

/* report.c */
const char *describe(const struct op *op);
void print_failure(char *log);

/* director.c: runs the planned job, and returns whether it passed. */
bool direct(void);

/* rank.c */
_Noreturn void run_rank(void);
