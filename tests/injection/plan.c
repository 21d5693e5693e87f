/* Turns a seed into a job: its ranks, settings, endpoints, operations and faults. */
#include "job.h"

#define ONE_OF(...) ((const char *[]){__VA_ARGS__})[pick(COUNT(((const char *[]){__VA_ARGS__})))]

enum { FLOOD_OPS = 1500 };

static uint64_t picks;

uint64_t mix(uint64_t value)
{
    for (int round = 0; round < 3; round++) {
        value = (value + 1) * 0x9e3779b97f4a7c15;
        value ^= value >> 31;
    }
    return value;
}

void seed_picks(uint64_t seed)
{
    picks = mix(seed);
}

uint64_t pick(uint64_t limit)
{
    return mix(picks++) % limit;
}

static double pick_delay(void)
{
    return pick(3) ? 0 : pick(150) * 1e-3;
}

/* Every power of two is as likely, and sizes at its edge are frequent. */
static size_t pick_size(void)
{
    size_t power = (size_t)1 << (pick(400) == 0 ? 23 : pick(6) == 0 ? 15 + pick(6) : pick(17));

    return pick(4) ? power + pick(power / 2 + 1) : power + pick(3) - 1;
}

static struct op *add_op(struct end *end, enum op_kind kind, size_t size)
{
    struct op *op = &job->ops[job->op_count++];

    *op = (struct op){kind, end, end->other, size, .choice = pick(UINT64_MAX)};
    op->send.op = op->receive.op = op;
    if (kind == OP_FLUSH || kind == OP_ADD || kind == OP_FETCH)
        op->size = kind == OP_FLUSH ? 0 : sizeof(uint64_t);
    if (kind == OP_STREAM && size == 0)
        op->size = 1;
    if (!is_message(op) && kind != OP_FLUSH) {
        op->offset = end->other->region_size;
        end->other->region_size += (op->size + 8) & ~(size_t)7;
    }
    end->op_count++;
    return op;
}

static void plan_traffic(struct end *end, int count)
{
    /* Some endpoints carry only a few kinds, so that no other kind hides what they lack. */
    unsigned kinds = pick(2) ? ~0u : 1u << pick(OP_FLUSH);
    bool pauses = pick(2) || job->incident == FAULT_RESET;

    kinds |= 1u << pick(OP_KINDS);
    end->ops = &job->ops[job->op_count];
    while (end->op_count < count) {
        enum op_kind kind = pick(OP_KINDS);

        if (!(kinds >> kind & 1))
            continue;

        struct op *op = add_op(end, kind, pick_size());
        if (pauses && pick(4) == 0)
            op->pause = pick(20) * 1e-3;
    }
    if (end->other->region_size > 0)
        add_op(end, OP_FLUSH, 0);
    end->abort_at = pick(end->op_count + 1);
}

static void plan_flood(struct end *end)
{
    enum op_kind kind = pick(2) ? OP_TAG : OP_STREAM;

    end->floods = true;
    end->closing = end->other->closing = CLOSE_GRACEFUL;
    end->create_at = 0;
    end->ops = &job->ops[job->op_count];
    while (end->op_count < FLOOD_OPS)
        add_op(end, kind, KIB << pick(4));
}

/* `mode` is -1 where each end picks its own. */
static struct channel *add_channel(int first, int second, int mode)
{
    struct channel *channel = &job->channels[job->channel_count++];
    int swapped = pick(2);

    channel->by_listener = strstr(job->transports, "tcp") && pick(3) == 0;
    for (int side = 0; side < 2; side++) {
        struct end *end = &channel->ends[side];

        end->rank = side == swapped ? first : second;
        end->channel = channel;
        end->other = &channel->ends[!side];
        end->ops = job->ops;
        end->mode = mode < 0 ? (int)pick(3) : mode;
        end->closing = pick(2) ? pick(CLOSINGS) : pick(CLOSE_FORCED);
        end->create_at = pick_delay();
        end->receive_at = pick_delay();
        end->receives_late = pick(2);
        end->allocates_region = pick(2);
        /* A reset here also drops what the kernel has acknowledged, so a close needs a flush. */
        if (job->incident == FAULT_RESET)
            end->closing = CLOSE_FLUSHED;
        /* What an abort leaves unreceived would use up its sender's share of a fixed budget. */
        if (job->limits_budget && end->closing == CLOSE_ABORT)
            end->closing = CLOSE_FORCED;
        /* A peer that is cut off in mid-frame cannot be told why. */
        if (end->closing == CLOSE_ABORT && job->exits_on_loss)
            job->leaves_early = false;
    }
    return channel;
}

static void plan_pair(int first, int second, int mode)
{
    if (job->incident == FAULT_FLOOD && first == job->victim && second == first + 1) {
        struct end *ends = add_channel(first, second, mode)->ends;

        plan_flood(&ends[ends[1].rank == first]);
        return;
    }
    for (int count = 1 + pick(2); count > 0; count--) {
        struct end *ends = add_channel(first, second, mode)->ends;
        int busy = pick(2);

        plan_traffic(&ends[busy], 1 + pick(pick(4) ? 50 : 3));
        plan_traffic(&ends[!busy], pick(3) ? pick(50) : 0);
    }
}

static void plan_faults(void)
{
    int one_in = (int[]){2, 4, 4, 10, 1000}[pick(5)];

    for (enum fault kind = 0; kind < FAULT_STOPS; kind++)
        job->faults |= (uint64_t)(pick(one_in) == 0) << kind;
    /* The limit on files never passes, so there must be a way without them. */
    if (!strstr(job->transports, "tcp") || pick(2))
        job->faults &= ~((uint64_t)1 << FAULT_FILE_LIMIT);
    /* A reset needs a descriptor. */
    if (job->incident == FAULT_RESET)
        job->faults &= ~((uint64_t)1 << FAULT_DESCRIPTOR_LIMIT);
}

void plan(uint64_t seed)
{
    static const enum fault incidents[] = {
        NO_INCIDENT, NO_INCIDENT, FAULT_STOPS, FAULT_LONG_STOP,      FAULT_KILL,
        FAULT_KILL,  FAULT_RESET, FAULT_FLOOD, FAULT_STOP_AND_CLOSE, FAULT_STOP_AND_DESTROY,
    };

    seed_picks(seed);
    job->seed = seed;
    job->ranks = 3 + pick(2);
    job->incident = incidents[pick(COUNT(incidents))];
    job->victim = pick(job->ranks - 1);
    job->transports = job->incident == FAULT_RESET
                          ? "tcp"
                          : ONE_OF("sm", "posix", "tcp", "tcp", "sm,tcp", "sm,tcp");
    job->threshold = ONE_OF("auto", "auto", "auto", "1k", "1m");
    job->budget = job->incident == FAULT_FLOOD ? "1m" : ONE_OF("auto", "auto", "64k", "1m");
    job->limits_budget = job->incident == FAULT_FLOOD && pick(2);
    job->exits_on_loss = pick(2);
    job->leaves_early = job->incident != FAULT_STOP_AND_CLOSE && pick(2);
    plan_faults();

    int mode = pick(2) ? -1 : (int)pick(3);
    if (job->incident == FAULT_RESET && pick(2))
        mode = UCP_ERR_HANDLING_MODE_FAILOVER;
    for (int first = 0; first < job->ranks; first++) {
        job->processes[first].sleeps = pick(3) > 0;
        for (int second = first + 1; second < job->ranks; second++)
            plan_pair(first, second, mode);
    }
    job->incident_at = pick(pick(4) ? job->op_count : 20);
}
