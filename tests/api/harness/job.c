/* Runs one scenario in namespaces of its own and records how it ended. */
#include "job.h"

#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define ADDRESS_SPACE_CAP (6 * GIB)

struct board *board;
int rank = LEADER, peer_rank = LEADER;
enum transport transport;
int socket_to_peer = -1, socket_from_peer = -1;

static const char *const role_names[ROLES] = {"rank 0", "rank 1", "director", "harness"};

/* The first verdict stands: later ones are usually its consequences. */
void decide(struct board *on, const char *kind, int role, const char *reason)
{
    const char *doing = on->role[role].step;

    if (!atomic_exchange(&on->decided, true))
        snprintf(on->verdict, sizeof on->verdict, "%s %s: %s%s%s", kind, role_names[role], doing,
                 *doing ? ": " : "", reason);
}

void fail(const char *format, ...)
{
    char reason[200];
    va_list args;

    va_start(args, format);
    vsnprintf(reason, sizeof reason, format, args);
    va_end(args);
    decide(board, "FAIL", rank, reason);
    _exit(1);
}

void skip(const char *reason)
{
    decide(board, "SKIP", rank, reason);
    _exit(1);
}

void mount_fresh(const char *type, const char *path, const char *options)
{
    SETUP(unshare(CLONE_NEWNS) == 0);
    SETUP(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
    SETUP(mount(type, path, type, 0, options) == 0);
}

void enter_pid_namespace(void)
{
    int status;

    SETUP(unshare(CLONE_NEWPID) == 0);
    pid_t child = fork();
    SETUP(child >= 0);
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        mount_fresh("proc", "/proc", NULL);
        return;
    }
    SETUP(waitpid(child, &status, 0) == child);
    if (WIFSIGNALED(status))
        decide(board, "crash", rank, strsignal(WTERMSIG(status)));
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 1);
}

void kill_rank(int victim)
{
    board->role[victim].may_be_killed = true;
    SETUP(kill(board->role[victim].pid, SIGKILL) == 0);
}

static void loopback_up(void)
{
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    int fd = socket(AF_INET, SOCK_DGRAM, 0);

    SETUP(ioctl(fd, SIOCSIFFLAGS, &request) == 0);
    close(fd);
}

/* Whatever address or process id a scenario corrupts, it can name only the scenario's own. */
static void isolate(void)
{
    /* RoCE needs its interfaces, which are in the first network namespace. */
    SETUP(unshare((transport == RC ? 0 : CLONE_NEWNET) | CLONE_NEWIPC) == 0);
    if (transport != RC) {
        loopback_up();
        mount_fresh("sysfs", "/sys", NULL);
    }
    mount_fresh("tmpfs", "/dev/shm", "size=4g");
    SETUP(setrlimit(RLIMIT_AS, &(struct rlimit){ADDRESS_SPACE_CAP, ADDRESS_SPACE_CAP}) == 0);
    SETUP(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0);
    enter_pid_namespace();
}

static void redirect_output(const struct job *job)
{
    int fd = open(job->log_path, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND, 0644);

    SETUP(fd >= 0);
    dup2(fd, STDOUT_FILENO);
    dup2(fd, STDERR_FILENO);
    close(fd);
}

static pid_t spawn(int role, hook_fn *hook, int arg, int ranks, const int sockets[RANKS])
{
    pid_t pid = fork();

    SETUP(pid >= 0);
    if (pid > 0)
        return pid;
    rank = role;
    if (role < RANKS) {
        peer_rank = ranks - 1 - role;
        socket_to_peer = sockets[role];
        socket_from_peer = sockets[ranks == 1 ? 1 : role];
    }
    SELF->pid = getpid();
    hook(arg);
    SELF->waiting_for = "exit() to return";
    exit(0);
}

static void judge_exit(int role, int status)
{
    char reason[40];

    if (WIFSIGNALED(status)) {
        if (WTERMSIG(status) != SIGKILL || !board->role[role].may_be_killed)
            decide(board, "crash", role, strsignal(WTERMSIG(status)));
    } else if (WEXITSTATUS(status) != 0) {
        snprintf(reason, sizeof reason, "exit status %d", WEXITSTATUS(status));
        decide(board, "crash", role, reason);
    }
    if (board->decided)
        _exit(1);
    board->role[role].gone = true;
}

/* The leader is process 1 of the scenario's PID namespace: when it ends, everything ends. */
void lead(const struct job *job)
{
    const struct scenario *scenario = job->scenario;
    pid_t pids[ROLES] = {0};
    int ranks = scenario->alone || job->transport->bit == LOOP ? 1 : RANKS;
    int sockets[RANKS], status;

    board = job->board;
    transport = job->transport->bit;
    SETUP(setpgid(0, 0) == 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    redirect_output(job);
    isolate();
    setenv("UCX_TLS", job->transport->tls, 1);
    if (scenario->before)
        scenario->before(scenario->arg);

    SETUP(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets) == 0);
    for (int role = 0; role < ranks; role++)
        pids[role] = spawn(role, scenario->run, scenario->arg, ranks, sockets);
    if (scenario->director)
        pids[DIRECTOR] = spawn(DIRECTOR, scenario->director, scenario->arg, ranks, sockets);
    for (int left = ranks + !!scenario->director; left > 0;) {
        pid_t pid = wait(&status);
        SETUP(pid > 0);
        for (int role = 0; role < LEADER; role++) {
            if (pids[role] == pid) {
                judge_exit(role, status);
                left--;
            }
        }
    }
    if (scenario->after)
        scenario->after(scenario->arg);
    _exit(0);
}
