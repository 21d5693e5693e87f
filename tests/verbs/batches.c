/* Work requests leave in chains, and none waits for a later call. */
#include "fabric.h"
#include "log.h"

#define RECEIVED (board->value[0])

/* Soft-RoCE's doorbell is a write, and the kernel counts those for each thread. */
static long doorbells(void)
{
    long count = -1;
    FILE *file = fopen("/proc/thread-self/io", "r");

    SETUP(file && fscanf(file, "rchar: %*d wchar: %*d syscr: %*d syscw: %ld", &count) == 1);
    fclose(file);
    return count;
}

static void within_one_call(int unused)
{
    const size_t message = 63 * KIB, size = 4 * MIB;
    char *buffer = filled(size, 1 + rank);
    struct op op;

    if (!getenv("IN_GUEST"))
        skip("it needs the guest's doorbell");
    start(UCP_ERR_HANDLING_MODE_PEER);
    struct region region = expose(buffer, size);
    struct remote remote = attach();
    COMPLETE(flush(&op));
    spin_for(0.2);
    barrier();
    if (rank == 0) {
        long before = doorbells();
        tag_send(&op, buffer, message, 1);
        long for_message = doorbells() - before;
        EXPECT(op.done);
        ASLEEP_UNTIL(RECEIVED);

        before = doorbells();
        put(&op, buffer, size, &remote, 0);
        long for_put = doorbells() - before;
        COMPLETE(&op);
        note("8 frames in %ld posts, 4 pieces in %ld", for_message, for_put);
        EXPECT(for_message == 2 && for_put == 1);
    } else {
        char *room = allocate(message);

        COMPLETE(tag_recv(&op, room, message, 1, EXACT));
        verify(room, message, 1);
        RECEIVED = true;
    }
    barrier();
    verify(buffer, size, 1);
    withdraw(region, remote);
    finish();
}

enum { MESSAGES = 1500, WAIT_EVERY = 100 };

static int completed;

/* A caller that has heard of a send's end may never return to the library. */
static void on_sent(void *request, ucs_status_t status, void *index)
{
    OK(status);
    if ((long)index % WAIT_EVERY == 0)
        ASLEEP_UNTIL(RECEIVED > (long)index);
    completed++;
    ucp_request_free(request);
}

static void send_backlog(void)
{
    static long values[MESSAGES];

    for (long i = 0; i < MESSAGES; i++) {
        ucp_request_param_t param = {
            .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
            .cb.send = on_sent,
            .user_data = (void *)i,
        };

        values[i] = i;
        completed += ucp_tag_send_nbx(me.ep, &values[i], sizeof i, 1, &param) == NULL;
    }
    EXPECT(completed < MESSAGES / 4);
    UNTIL(completed == MESSAGES);
}

static void backlog(int unused)
{
    long requests, inlined, signalled, posts, completions, polls, value;
    struct op op;

    setenv("UCX_LOG_LEVEL", "info", 1);
    watch_log();
    start(UCP_ERR_HANDLING_MODE_PEER);
    COMPLETE(flush(&op));
    barrier();
    long before = doorbells();
    if (rank == 0)
        send_backlog();
    for (; rank == 1 && RECEIVED < MESSAGES; RECEIVED++) {
        COMPLETE(tag_recv(&op, &value, sizeof value, 1, EXACT));
        EXPECT(value == RECEIVED);
    }
    long rung = doorbells() - before;
    finish();

    const char *line = strstr(take_log(), "requests=");
    EXPECT(line != NULL);
    EXPECT(sscanf(line, "requests=%ld inline=%ld signalled=%ld posts=%ld completions=%ld polls=%ld",
                  &requests, &inlined, &signalled, &posts, &completions, &polls) == 6);
    if (rank == 0) {
        note("%ld requests, %ld inline, %ld signalled, %ld posts", requests, inlined, signalled,
             posts);
        EXPECT(inlined >= MESSAGES && signalled < requests / 8);
        EXPECT(posts < requests / 4 && rung < MESSAGES / 4);
    } else {
        note("%ld completions in %ld polls", completions, polls);
        EXPECT(completions >= MESSAGES && polls < completions);
    }
}

SCENARIOS = {
    {"batches_within_one_call", within_one_call, RC},
    {"batches_of_a_backlog", backlog, RC},
};
REGISTER;
