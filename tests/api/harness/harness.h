/* Scenario tables, verdicts and the state that a scenario's processes share. No UCP here. */
#pragma once

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define QUOTE_(text) #text
#define QUOTE(text) QUOTE_(text)
#define HERE __FILE__ ":" QUOTE(__LINE__)

/* How long a user is willing to wait for an error. */
#define PATIENCE_S 5

enum transport {
    SHM = 1,
    SHM_TCP = 2, /* a listener is reached over TCP, even by a client that then moves off it */
    TCP = 4,
    LOOP = 8, /* the self transport: there is one rank, and it is its own peer */
    RC = 16,  /* verbs; tests/verbs/run selects it, also for the scenarios of TCP */
    EVERY = SHM | TCP | LOOP,
};

typedef void hook_fn(int arg);

struct scenario {
    const char *name;
    hook_fn *run;        /* runs in rank 0 and in rank 1 */
    unsigned transports; /* one run for each bit */
    int arg;             /* given to every hook */
    int timeout_s;       /* 0: the default */
    bool overlaps;       /* spends its time waiting, so later scenarios may start beside it */
    hook_fn *before;     /* runs in the scenario's namespaces before the ranks start */
    hook_fn *director;   /* runs in a third process, beside the ranks */
    hook_fn *after;      /* runs once the ranks are gone */
    bool alone;          /* rank 0 is its own peer, whatever the transport */
};

struct table {
    const char *file;
    const struct scenario *scenarios;
    size_t count;
};

/* Each file ends with `SCENARIOS = {...}; REGISTER;`. The name of its folder is their group. */
#define SCENARIOS static const struct scenario scenarios[]
#define REGISTER                                                                                   \
    static const struct table *const registered                                                    \
        __attribute__((used, section("scenario_tables"))) = &(const struct table)                  \
    {                                                                                              \
        __FILE__, scenarios, COUNT(scenarios)                                                      \
    }

enum { RANKS = 2, DIRECTOR = RANKS, LEADER, ROLES };

/* What one process shows to the others. */
struct role {
    pid_t pid;
    atomic_bool may_be_killed;
    atomic_bool gone;
    atomic_uint barriers;
    const char *_Atomic waiting_for;
    char step[80];
    char note[160];
};

/* Shared memory that does not depend on the library under test. */
struct board {
    atomic_bool decided;
    char verdict[320];
    struct role role[ROLES];
    atomic_long value[8]; /* each scenario gives these its own meaning */
};

extern struct board *board;
extern int rank;
extern int peer_rank;
extern enum transport transport;
extern int socket_to_peer, socket_from_peer;

#define SELF (&board->role[rank])
#define PEER (&board->role[peer_rank])
#define PRINTF_LIKE __attribute__((format(printf, 1, 2)))

/* Ends the scenario with the verdict FAIL. */
_Noreturn void fail(const char *format, ...) PRINTF_LIKE;
/* Ends a scenario that this machine cannot run. In CI that is a failure too. */
_Noreturn void skip(const char *reason);
/* Names what this process is doing, for a verdict other than ok. */
void step(const char *format, ...) PRINTF_LIKE;
/* Adds a measurement to the scenario's line, whatever the verdict. */
void note(const char *format, ...) PRINTF_LIKE;

#define CHECK(condition, ...) ((condition) ? (void)0 : fail(__VA_ARGS__))
#define EXPECT(condition) CHECK(condition, "expected %s at %s", #condition, HERE)
/* For the scenario's own system calls: a failure here says nothing about the library. */
#define SETUP(condition) CHECK(condition, "setup: %s: %s", #condition, strerror(errno))

double now(void);
double cpu_seconds(void);
void *allocate(size_t size);
void shell(const char *format, ...) PRINTF_LIKE;
void mount_fresh(const char *type, const char *path, const char *options);
/* Returns in a child that is process 1 of a new PID namespace; the caller passes on its fate. */
void enter_pid_namespace(void);
/* Sends SIGKILL to a rank, which may be the caller, without that counting as a crash. */
void kill_rank(int victim);
/* Runs `body` in a forked copy of this rank. `join_child` fails unless it exited with 0. */
pid_t fork_child(hook_fn *body, int arg);
void join_child(pid_t child);
long status_kib(const char *field);
/* Resident memory without program text. A page that two processes share counts half in each. */
long data_kib(void);
int count_entries(const char *directory);
int open_descriptors(void);
/* Takes all but `spare` of the descriptors, under a low limit, until they are returned. */
void leave_descriptors(int spare);
void return_descriptors(void);
void write_file(const char *path, const char *text);

/* Payloads: every 8 bytes depend on both the seed and their offset. */
void fill(void *buffer, size_t size, uint64_t seed);
void *filled(size_t size, uint64_t seed);
bool matches(const void *buffer, size_t size, uint64_t seed);
void verify(const void *buffer, size_t size, uint64_t seed);
bool all_zero(const void *buffer, size_t size);
