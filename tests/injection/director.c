/* The ranks' parent. It runs their incidents, and sees when one blocks, stalls or crashes.
 * Its clock counts little of a tick that came late, so a loaded machine gets more patience. */
#include "director.h"

#include <fcntl.h>
#include <stdarg.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define TICK_S 0.002
#define CALL_PATIENCE_S 3.5
#define DESTROY_PATIENCE_S 6.0
#define STALL_PATIENCE_S 8.0

static struct director {
    double clock, stepped_at;
    unsigned steps;
    struct {
        bool running, stopped, exited;
        unsigned long calls;
        double called_at;
    } ranks[MAX_RANKS];
    int log_fd;
    size_t log_length;
    char log[64 * KIB];
} self;

static void set_verdict(const char *format, ...) PRINTF_LIKE;
static void set_verdict(const char *format, ...)
{
    va_list args;

    if (atomic_exchange(&job->failed, true))
        return;
    va_start(args, format);
    vsnprintf(job->verdict, sizeof job->verdict, format, args);
    va_end(args);
    job->has_verdict = true;
}

void fail(const char *format, ...)
{
    char text[sizeof job->verdict];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    if (rank < 0)
        fprintf(stderr, "%s\n", text);
    else
        set_verdict("rank %d: %s", rank, text);
    _exit(2);
}

static void start_ranks(void)
{
    int log[2];

    SETUP(pipe(log) == 0 && fcntl(log[0], F_SETFL, O_NONBLOCK) == 0);
    for (int member = 0; member < job->ranks; member++) {
        pid_t pid = fork();

        SETUP(pid >= 0);
        if (pid == 0) {
            rank = member;
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            dup2(log[1], STDOUT_FILENO);
            dup2(log[1], STDERR_FILENO);
            close(log[0]);
            close(log[1]);
            run_rank();
        }
        job->processes[member].pid = pid;
        self.ranks[member].running = true;
    }
    close(log[1]);
    self.log_fd = log[0];
}

static void read_log(void)
{
    char text[4 * KIB];
    ssize_t length;

    while ((length = read(self.log_fd, text, sizeof text)) > 0) {
        size_t kept = MIN((size_t)length, sizeof self.log - 1 - self.log_length);

        memcpy(self.log + self.log_length, text, kept);
        self.log_length += kept;
    }
}

double director_clock(void)
{
    return self.clock;
}

bool is_running(int member)
{
    return self.ranks[member].running;
}

void send_signal(int member, int signal)
{
    if (!self.ranks[member].running)
        return;
    if (signal == SIGKILL)
        job->processes[member].dead = true;
    self.ranks[member].stopped = signal == SIGSTOP;
    kill(job->processes[member].pid, signal);
}

static bool may_exit_on_loss(int member)
{
    if (!job->exits_on_loss || !job->struck)
        return false;
    EACH_END(end) {
        if (end->rank == member && end->mode == UCP_ERR_HANDLING_MODE_NONE && !end->finished &&
            (job->processes[end->other->rank].dead ||
             (job->incident == FAULT_RESET && involves(end, job->victim))))
            return true;
    }
    return false;
}

/* Returns whether any rank still runs. */
static bool reap(void)
{
    bool any_runs = false;

    for (int member = 0; member < job->ranks; member++) {
        struct process *process = &job->processes[member];
        int status;

        if (self.ranks[member].running && waitpid(process->pid, &status, WNOHANG) > 0) {
            self.ranks[member].running = false;
            job->steps++;
            if (WIFSIGNALED(status) && !(process->dead && WTERMSIG(status) == SIGKILL))
                set_verdict("rank %d: SIG%s in %s", member, sigabbrev_np(WTERMSIG(status)),
                            process->call ?: "another thread, or no call");
            else if (WIFEXITED(status) && WEXITSTATUS(status) == 1 && job->struck)
                self.ranks[member].exited = process->dead = true;
            else if (WIFEXITED(status) && (WEXITSTATUS(status) != 0 || !process->finished))
                set_verdict("rank %d: it exited with status %d", member, WEXITSTATUS(status));
        }
        any_runs |= self.ranks[member].running;
    }
    return any_runs;
}

static void watch_calls(void)
{
    for (int member = 0; member < job->ranks; member++) {
        const struct process *process = &job->processes[member];
        const char *call = process->call;
        typeof(*self.ranks) *seen = &self.ranks[member];

        if (!call || !seen->running || seen->stopped || seen->calls != process->calls) {
            seen->calls = process->calls;
            seen->called_at = self.clock;
        } else if (self.clock - seen->called_at >
                   (strcmp(call, "ucp_worker_destroy") ? CALL_PATIENCE_S : DESTROY_PATIENCE_S)) {
            set_verdict("rank %d: %s blocks", member, call);
        }
    }
    if (self.steps != job->steps) {
        self.steps = job->steps;
        self.stepped_at = self.clock;
    } else if (self.clock - self.stepped_at > STALL_PATIENCE_S) {
        set_verdict("nothing has advanced for %.0f s", STALL_PATIENCE_S);
    }
}

static void check_afterwards(void)
{
    int exits = 0, fatal_lines = 0;

    /* An exit may be seen before the one that caused it, so they are judged last. */
    for (int member = 0; member < job->ranks; member++) {
        if (self.ranks[member].exited && !may_exit_on_loss(member))
            set_verdict("rank %d: it exited, but had lost no peer in mode NONE", member);
        exits += self.ranks[member].exited;
    }
    for (struct op *op = job->ops; op < job->ops + job->op_count; op++) {
        if (op->kind == OP_CANCELLED && op->send.status == UCS_ERR_CANCELED && op->delivered &&
            op->from->closing != CLOSE_EARLY && !op->from->channel->broken)
            set_verdict("%s: it was cancelled, and arrived", describe(op));
    }
    for (const char *line = self.log; (line = strstr(line, "FATAL")); line++)
        fatal_lines++;
    /* The victim may have been killed between its line and its exit. */
    if (fatal_lines < exits || fatal_lines > exits + (job->incident == FAULT_KILL))
        set_verdict("%d ranks exited, with %d FATAL lines", exits, fatal_lines);
}

bool direct(void)
{
    self = (struct director){0};
    begin_incidents();
    start_ranks();
    while (!job->failed && reap()) {
        double before = now();

        usleep(TICK_S * 1e6);
        self.clock += MIN(now() - before, 2 * TICK_S);
        read_log();
        advance_incident();
        advance_descriptor_limit();
        watch_calls();
    }
    /* A rank that fails has to finish writing its verdict. */
    for (int tries = 0; job->failed && !job->has_verdict && tries < 1000; tries++)
        usleep(1000);
    /* No rank is to see another's death, which would change what is reported. */
    for (int member = 0; member < job->ranks; member++)
        send_signal(member, SIGSTOP);
    for (int member = 0; member < job->ranks; member++) {
        if (self.ranks[member].running) {
            kill(job->processes[member].pid, SIGKILL);
            waitpid(job->processes[member].pid, NULL, 0);
        }
    }
    read_log();
    close(self.log_fd);
    check_afterwards();
    if (job->failed)
        print_failure(self.log);
    return !job->failed;
}
