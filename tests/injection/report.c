/* Says what a job was, and what it still waited for. */
#include "job.h"

enum { SHOWN_OPS = 2, SHOWN_LINES = 40 };

static const char *const op_names[OP_KINDS] = {
    "tag", "probed tag", "synchronous tag", "cancelled tag", "AM",    "stream",
    "put", "get",        "atomic add",      "atomic fetch",  "flush",
};
static const char *const mode_names[] = {"NONE", "PEER", "FAILOVER"};
static const char *const closing_names[CLOSINGS] = {"graceful", "flushed", "early", "forced",
                                                    "aborting"};

const char *describe(const struct op *op)
{
    static char text[128];

    if (!op)
        return "a flush or close";
    snprintf(text, sizeof text, "operation %td (%s of %zu bytes, %d to %d on channel %td)",
             op - job->ops, op_names[op->kind], op->size, op->from->rank, op->to->rank,
             op->from->channel - job->channels);
    return text;
}

static const char *state_of(const struct request *request)
{
    if (has_ended(request))
        return ucs_status_string(request->status);
    return request->state == PENDING ? "pending" : "unstarted";
}

static void print_op(FILE *out, const struct op *op)
{
    fprintf(out, "        %s: send %s, receive %s\n", describe(op), state_of(&op->send),
            state_of(&op->receive));
}

static void print_end(FILE *out, const struct end *end)
{
    const char *way = end == end->channel->ends ? "server" : "client";
    int sends = 0, receives = 0;

    fprintf(out,
            "    channel %td%s, rank %d to %d: %s, %s, %s%s, %d of %d started, %s close %s%s\n",
            end->channel - job->channels, end->channel->broken ? " (broken)" : "", end->rank,
            end->other->rank, end->channel->by_listener ? way : "by address", mode_names[end->mode],
            end->created ? "created" : "not created", end->saw_error ? ", failed" : "",
            end->next_send, end->op_count, closing_names[end->closing], state_of(&end->close),
            end->flush.state == PENDING ? ", flush pending" : "");
    if (end->finished || job->processes[end->rank].dead)
        return;
    EACH_OP(op, end) {
        if (op->send.state == PENDING && sends++ < SHOWN_OPS)
            print_op(out, op);
    }
    EACH_OP(op, end->other) {
        bool is_missing = op->send.state == SUCCEEDED && is_message(op) && !op->delivered &&
                          !end->channel->broken;

        if ((op->receive.state == PENDING || is_missing) && receives++ < SHOWN_OPS)
            print_op(out, op);
    }
}

static void print_job(FILE *out)
{
    fprintf(out, "    transports %s, threshold %s, budget %s%s, exit on loss %c, leave early %c\n",
            job->transports, job->threshold, job->budget, job->limits_budget ? " at most" : "",
            "ny"[job->exits_on_loss], "ny"[job->leaves_early]);
    fprintf(out, "    victim %d; faults:", job->victim);
    for (enum fault kind = 0; kind < FAULT_KINDS; kind++) {
        if (job->fired[kind] > 0)
            fprintf(out, " %s %lu,", fault_names[kind], job->fired[kind]);
    }
    fprintf(out, "\n    ranks:");
    for (const struct process *p = job->processes; p < job->processes + job->ranks; p++) {
        fprintf(out, " %td is pid %d, %s%s;", p - job->processes, p->pid,
                p->sleeps ? "sleeps" : "polls", p->dead ? ", dead" : p->finished ? ", done" : "");
    }
    fprintf(out, "\n");
    EACH_END(end) {
        if (!end->finished || !end->other->finished)
            print_end(out, end);
    }
}

/* Calls that are repeated log the same text, which is shown once. */
static void print_log(FILE *out, char *log)
{
    const char *shown[SHOWN_LINES];
    int count = 0;

    for (char *line = strtok(log, "\n"); line && count < SHOWN_LINES; line = strtok(NULL, "\n")) {
        const char *after_time = strchr(line, ']') ?: line;
        bool is_new = true;

        for (int i = 0; i < count; i++)
            is_new &= strcmp(shown[i], after_time) != 0;
        if (is_new) {
            shown[count++] = after_time;
            fprintf(out, "    log: %s\n", line);
        }
    }
}

void print_failure(char *log)
{
    char *text;
    size_t length;
    FILE *out = open_memstream(&text, &length);

    SETUP(out != NULL);
    fprintf(out, "FAIL seed %lu: %s\n", job->seed, job->verdict);
    print_job(out);
    print_log(out, log);
    fprintf(out, "    again: make injection INJECTION_SEED=%lu INJECTION_REPEAT=20\n", job->seed);
    fclose(out);
    /* One write keeps it apart from the reports of other seeds. */
    SETUP(write(STDOUT_FILENO, text, length) >= 0);
    free(text);
}
