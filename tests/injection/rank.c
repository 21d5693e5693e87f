/* A rank: one worker, which takes its endpoints' steps in a random order until all are closed. */
#include "rank.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>

ucp_context_h context;
ucp_worker_h worker;

static double began;
static int event_fd;

const char *enter_call(const char *name)
{
    job->processes[rank].calls++;
    return atomic_exchange(&job->processes[rank].call, name);
}

void leave_call(const char **outer)
{
    job->processes[rank].call = *outer;
}

double elapsed(void)
{
    return now() - began;
}

bool is_set_up(ucs_status_t status, unsigned refusals, const char *what)
{
    if (status == UCS_OK)
        return true;
    CHECK(refusal_count() != refusals || is_planned(FAULT_DESCRIPTOR_LIMIT),
          "%s failed without a cause: %s", what, ucs_status_string(status));
    usleep(5000);
    return false;
}

/* It needs no descriptor itself, as there may be none to spare. */
static int count_descriptors(void)
{
    int count = 0;

    for (int fd = 0; fd < 1024; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

static void configure(void)
{
    setenv("UCX_NET_DEVICES", "lo", 1);
    unsetenv("RUST_BACKTRACE");
    setenv("UCX_TLS", job->transports, 1);
    setenv("UCX_RNDV_THRESH", job->threshold, 1);
    setenv("FERROLANE_UNEXPECTED_BUDGET", job->budget, 1);
    setenv("FERROLANE_UNEXPECTED_LIMIT", job->limits_budget ? job->budget : "inf", 1);
    setenv("FERROLANE_EXIT_ON_LOSS", job->exits_on_loss ? "y" : "n", 1);
    if (is_planned(FAULT_FILE_LIMIT) && (rank == job->victim || pick(2))) {
        rlim_t limit = pick(2) * (KIB << pick(13));

        SETUP(setrlimit(RLIMIT_FSIZE, &(struct rlimit){limit, limit}) == 0);
        job->fired[FAULT_FILE_LIMIT]++;
    }
}

static void create_worker(void)
{
    struct process *self = &job->processes[rank];
    ucp_params_t params = {
        .field_mask = UCP_PARAM_FIELD_FEATURES,
        .features = UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_STREAM | UCP_FEATURE_RMA |
                    UCP_FEATURE_AMO64 | (self->sleeps ? UCP_FEATURE_WAKEUP : 0),
    };
    ucp_address_t *address;
    size_t length;

    INSIST(ucp_init, &params, NULL, &context);
    INSIST(ucp_worker_create, context, &(ucp_worker_params_t){0}, &worker);
    if (self->sleeps)
        INSIST(ucp_worker_get_efd, worker, &event_fd);
    set_am_handler();
    INSIST(ucp_worker_get_address, worker, &address, &length);
    EXPECT(length <= sizeof self->address);
    memcpy(self->address, address, length);
    ucp_worker_release_address(worker, address);
    self->has_address = true;
}

static bool advance_ends(void)
{
    static unsigned resets;
    bool advanced = false;

    if (rank == job->victim && resets < job->resets_due) {
        resets++;
        reset_connections();
    }
    EACH_OWN_END(end) {
        for (int burst = 1 << pick(6); burst > 0 && !end->finished; burst--) {
            if (!(advance_connect(end) | advance_region(end) | advance_send(end) |
                  advance_receive(end) | advance_close(end)))
                break;
            advanced = true;
        }
    }
    return advanced;
}

/* An armed worker gets no progress until it wakes or is called, so a lost wake-up stalls. */
static void progress(bool has_called)
{
    static bool is_armed;
    struct pollfd event = {event_fd, POLLIN};

    if (is_armed && !has_called && poll(&event, 1, 2) <= 0)
        return;
    is_armed = false;
    for (int spins = job->processes[rank].sleeps ? 1 : 1 << pick(8); spins > 0; spins--) {
        if (CALL(ucp_worker_progress, worker) > 0)
            return;
    }
    if (job->processes[rank].sleeps) {
        ucs_status_t status = CALL(ucp_worker_arm, worker);

        CHECK(status == UCS_OK || status == UCS_ERR_BUSY, "ucp_worker_arm: %s",
              ucs_status_string(status));
        is_armed = status == UCS_OK;
    }
    if (!is_armed && !has_called)
        usleep(300);
}

static bool may_leave(void)
{
    EACH_OWN_END(end) {
        if (!end->finished)
            return false;
    }
    job->processes[rank].finished = true;
    for (int other = 0; other < job->ranks && !job->leaves_early; other++) {
        const struct process *process = &job->processes[other];
        bool stays_stopped =
            job->incident == FAULT_STOP_AND_DESTROY && job->struck && other == job->victim;

        if (!process->finished && !process->dead && !stays_stopped)
            return false;
    }
    return true;
}

void run_rank(void)
{
    int descriptors = count_descriptors();

    seed_picks(mix(job->seed) + rank);
    reserve_buffers();
    configure();
    arm_faults(true);
    create_worker();
    began = now();
    while (!may_leave())
        progress(advance_ends());
    EACH_OWN_END(end)
        stop_listening(end);
    job->steps++;
    CALL(ucp_worker_destroy, worker);
    job->steps++;
    CALL(ucp_cleanup, context);
    arm_faults(false);
    check_retired_buffers();
    CHECK(count_descriptors() == descriptors, "descriptors are leaked: %d",
          count_descriptors() - descriptors);
    exit(0);
}
