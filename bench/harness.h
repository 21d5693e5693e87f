/* Two pinned processes, a shared page between them, and a timed loop. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "payload.h"

static int side; /* 0 leads and reports, 1 follows */
static int link_fd;
static pid_t follower;
static void (*while_waiting)(void);
static struct {
    _Atomic uint64_t arrived[2], batch;
} *board;

static void *shared_pages(size_t size)
{
    void *p = mmap(NULL, size, PROT_READ | PROT_WRITE,
                   MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    REQUIRE(p != MAP_FAILED);
    return p;
}

static void split(void)
{
    int fds[2];
    board = shared_pages(sizeof *board);
    REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, fds) == 0);
    REQUIRE((follower = fork()) >= 0);
    side    = follower == 0;
    link_fd = fds[side];
    close(fds[!side]);
    if (side) prctl(PR_SET_PDEATHSIG, SIGKILL);
    alarm(120);
    pin_to(side);
}

static void meet(void)
{
    uint64_t round = ++board->arrived[side];
    while (board->arrived[!side] < round)
        if (while_waiting) while_waiting();
}

static void *trade(const void *mine, size_t length)
{
    void *theirs = malloc(65536);
    REQUIRE(write(link_fd, mine, length) == (ssize_t)length);
    REQUIRE(read(link_fd, theirs, 65536) > 0);
    return theirs;
}

/* Both sides sleep until a byte arrives on standard input; false once it is closed. */
static int next_turn(void)
{
    char go = 0;
    if (side) return read(link_fd, &go, 1) == 1 && go;
    go = read(STDIN_FILENO, &go, 1) == 1;
    REQUIRE(write(link_fd, &go, 1) == 1);
    return go;
}

static void report(double figure)
{
    if (!side) dprintf(STDOUT_FILENO, "%.2f\n", figure);
}

/* A case that must first set something up sets it again afterwards. */
static double started;

static double timed(void (*run)(uint64_t), uint64_t iterations)
{
    meet();
    started = now();
    run(iterations);
    double seconds = now() - started;
    meet();
    return seconds;
}

/* One batch of about 10 ms a turn, reported in nanoseconds an operation. */
static void measure(void (*run)(uint64_t iterations), double operations_per_iteration)
{
    uint64_t batch = 0;
    timed(run, 1);
    if (!side) board->batch = 1;
    for (meet(); batch != board->batch; meet()) {
        batch = board->batch;
        /* One stall must not pass for a batch that is long enough. */
        double first = timed(run, batch), second = timed(run, batch);
        if ((first < 0.008 || second < 0.008) && !side) board->batch = batch * 2;
    }
    report(0);
    while (next_turn()) {
        timed(run, batch / 8 + 1);
        report(timed(run, batch) * 1e9 / batch / operations_per_iteration);
    }
}

static int join(void)
{
    int status = 0;
    REQUIRE(side || waitpid(follower, &status, 0) == follower);
    return status != 0;
}
