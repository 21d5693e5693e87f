/* Sleeping: no wake-up is lost, and a sleeper uses no CPU. */
#include "peer.h"

#include <pthread.h>
#include <semaphore.h>
#include <sys/epoll.h>

enum { WAKE_ROUNDS = 3000 };
enum sleeper { ARM_AND_POLL, WORKER_WAIT };

static void sleep_until(atomic_bool *done, enum sleeper sleeper)
{
    begin_wait("a wake-up");
    while (!*done) {
        if (ucp_worker_progress(me.worker) || *done)
            continue;
        if (sleeper == WORKER_WAIT)
            OK(ucp_worker_wait(me.worker));
        else
            CHECK(!sleep_on_efd(PATIENCE_S * 1000), "a wake-up was lost");
    }
}

static void *signal_late(void *done)
{
    usleep(100000);
    *(atomic_bool *)done = true;
    OK(ucp_worker_signal(me.worker));
    return NULL;
}

/* A library that never sleeps loses no wake-ups, so an idle worker must be seen to sleep. */
static void check_really_sleeps(enum sleeper sleeper)
{
    atomic_bool done = false;
    pthread_t thread;
    int wakeups = 0;

    SETUP(pthread_create(&thread, NULL, signal_late, &done) == 0);
    for (begin_wait("a signal"); !done; wakeups++) {
        ucp_worker_progress(me.worker);
        if (done)
            break;
        if (sleeper == WORKER_WAIT)
            OK(ucp_worker_wait(me.worker));
        else
            sleep_on_efd(PATIENCE_S * 1000);
    }
    pthread_join(thread, NULL);
    CHECK(wakeups < 200, "an idle worker woke %d times in 0.1 s", wakeups);
}

static void wake_on_message(int sleeper)
{
    char *buffer = allocate(MIXED_MAX);

    start_as(UCP_FEATURE_WAKEUP, UCS_THREAD_MODE_SINGLE);
    for (int i = 0; i < 2 * WAKE_ROUNDS; i++) {
        size_t size = i % 101 == 0 ? mixed_size(i) : 8;
        struct op op;

        step("round %d, %zu bytes", i / 2, size);
        if (i % 2 == rank) {
            fill(buffer, size, i);
            tag_send(&op, buffer, size, i);
        } else {
            tag_recv(&op, buffer, size, i, EXACT);
        }
        sleep_until(&op.done, sleeper);
        COMPLETE(&op);
        verify(buffer, size, i);
    }
    barrier();
    check_really_sleeps(sleeper);
    finish();
}

static sem_t may_signal;
static atomic_bool signalled;

static void *signal_rounds(void *unused)
{
    for (int i = 0; i < WAKE_ROUNDS; i++) {
        sem_wait(&may_signal);
        signalled = true;
        OK(ucp_worker_signal(me.worker));
    }
    return NULL;
}

static void wake_on_signal(int sleeper)
{
    pthread_t thread;

    start_as(UCP_FEATURE_WAKEUP, UCS_THREAD_MODE_SINGLE);
    if (rank == 0) {
        sem_init(&may_signal, 0, 0);
        SETUP(pthread_create(&thread, NULL, signal_rounds, NULL) == 0);
        for (int i = 0; i < WAKE_ROUNDS; i++) {
            signalled = false;
            sem_post(&may_signal);
            sleep_until(&signalled, sleeper);
        }
        pthread_join(thread, NULL);
        check_really_sleeps(sleeper);
    }
    barrier();
    exercise();
    finish();
}

/* A spinning thread would take the whole second, or half of it on a crowded machine. */
static void expect_no_cpu_since(double cpu)
{
    CHECK(cpu_seconds() - cpu < 0.1, "used %.2f s of CPU while asleep", cpu_seconds() - cpu);
}

static void idle_is_free(int sleeper)
{
    char buffer[8];
    struct op op;

    start_as(UCP_FEATURE_WAKEUP, UCS_THREAD_MODE_SINGLE);
    exercise();
    if (rank == 0) {
        sleep(1);
        send_payload(sizeof buffer, 1);
    } else {
        double cpu = cpu_seconds();

        sleep_until(&tag_recv(&op, buffer, sizeof buffer, 1, EXACT)->done, sleeper);
        expect_no_cpu_since(cpu);
        COMPLETE(&op);
    }
    finish();
}

static void *signal_after_a_second(void *done)
{
    usleep(900000);
    return signal_late(done);
}

/* openucx/ucx#6384: the receiver is stopped, so the sender has nothing to do but wait for room. */
static void full_ring(int sleeper)
{
    enum { MESSAGES = 20000, SIZE = 2000 };
    static struct op ops[MESSAGES];
    atomic_bool second_is_over = false;
    atomic_long *has_left_barrier = &board->value[0];
    pthread_t timer;

    start_as(UCP_FEATURE_WAKEUP, UCS_THREAD_MODE_SINGLE);
    exercise();
    if (rank == 1) {
        *has_left_barrier = true;
        for (int i = 0; i < MESSAGES; i++)
            recv_payload(SIZE, 1);
        finish();
        return;
    }
    void *payload = filled(SIZE, 1);
    UNTIL(*has_left_barrier);
    SETUP(kill(PEER->pid, SIGSTOP) == 0);
    for (int i = 0; i < MESSAGES; i++)
        tag_send(&ops[i], payload, SIZE, 1);
    spin_for(0.2);

    double cpu = cpu_seconds();
    SETUP(pthread_create(&timer, NULL, signal_after_a_second, &second_is_over) == 0);
    sleep_until(&second_is_over, sleeper);
    pthread_join(timer, NULL);
    expect_no_cpu_since(cpu);
    CHECK(!ops[MESSAGES - 1].done, "setup: the sends never had to wait");

    SETUP(kill(PEER->pid, SIGCONT) == 0);
    for (int i = 0; i < MESSAGES; i++) {
        sleep_until(&ops[i].done, sleeper);
        COMPLETE(&ops[i]);
    }
    finish();
}

static void sleep_in_epoll(int epoll, atomic_bool *done)
{
    struct epoll_event event;

    for (begin_wait("the caller's epoll descriptor"); !*done;) {
        if (ucp_worker_progress(me.worker) || *done || ucp_worker_arm(me.worker) == UCS_ERR_BUSY)
            continue;
        CHECK(epoll_wait(epoll, &event, 1, PATIENCE_S * 1000) == 1, "a wake-up was lost");
        EXPECT(event.data.ptr == &me);
    }
}

static void own_epoll(int edge)
{
    ucp_params_t params = {UCP_PARAM_FIELD_FEATURES, FEATURES | UCP_FEATURE_WAKEUP};
    ucp_worker_params_t worker_params = {
        .field_mask = UCP_WORKER_PARAM_FIELD_EVENTS | UCP_WORKER_PARAM_FIELD_EVENT_FD |
                      UCP_WORKER_PARAM_FIELD_USER_DATA,
        .events = UCP_WAKEUP_TX | UCP_WAKEUP_RX | edge,
        .event_fd = epoll_create1(0),
        .user_data = &me,
    };
    struct epoll_event event;
    int fd;

    OK(ucp_init(&params, NULL, &me.context));
    OK(ucp_worker_create(me.context, &worker_params, &me.worker));
    STATUS_IS(UCS_ERR_UNSUPPORTED, ucp_worker_get_efd(me.worker, &fd));
    swap_addresses();
    connect_peer();
    for (long i = 0; i < WAKE_ROUNDS; i++) {
        long word = i % 2 == rank ? i : -1;
        struct op op;

        if (i % 2 == rank)
            tag_send(&op, &word, sizeof word, 1);
        else
            tag_recv(&op, &word, sizeof word, 1, EXACT);
        sleep_in_epoll(worker_params.event_fd, &op.done);
        COMPLETE(&op);
        EXPECT(word == i);
    }
    barrier();
    spin_for(0.05);
    UNTIL(ucp_worker_arm(me.worker) == UCS_OK);
    OK(ucp_worker_signal(me.worker));
    EXPECT(epoll_wait(worker_params.event_fd, &event, 1, PATIENCE_S * 1000) == 1);
    CHECK(epoll_wait(worker_params.event_fd, &event, 1, 0) == !edge,
          "an event that was not handled is reported %s", edge ? "twice" : "only once");
    finish();
}

static void wait_for_put(int unused)
{
    struct region region = {0};
    struct remote remote = {0};
    uint64_t value = 7;
    struct op op;

    start_as(UCP_FEATURE_WAKEUP, UCS_THREAD_MODE_SINGLE);
    if (rank == 0) {
        remote = attach();
        usleep(100000);
        COMPLETE(put(&op, &value, sizeof value, &remote, 0));
        COMPLETE(flush(&op));
    } else {
        region = expose(NULL, sizeof value);
        for (begin_wait("ucp_worker_wait_mem"); *(_Atomic uint64_t *)region.base != value;) {
            if (!ucp_worker_progress(me.worker) && *(_Atomic uint64_t *)region.base != value)
                ucp_worker_wait_mem(me.worker, region.base);
        }
    }
    withdraw(region, remote);
    finish();
}

SCENARIOS = {
    {"wake_message_efd", wake_on_message, SHM | TCP, ARM_AND_POLL, .timeout_s = 90},
    {"wake_message_wait", wake_on_message, SHM | TCP, WORKER_WAIT},
    {"wake_signal_efd", wake_on_signal, EVERY, ARM_AND_POLL},
    {"wake_signal_wait", wake_on_signal, EVERY, WORKER_WAIT},
    {"wake_idle_efd", idle_is_free, SHM | TCP, ARM_AND_POLL, .overlaps = true},
    {"wake_idle_wait", idle_is_free, SHM | TCP, WORKER_WAIT, .overlaps = true},
    {"wake_full_ring_efd", full_ring, SHM | TCP, ARM_AND_POLL, .timeout_s = 90, .overlaps = true},
    {"wake_full_ring_wait", full_ring, SHM | TCP, WORKER_WAIT, .overlaps = true},
    {"wake_own_epoll", own_epoll, SHM | TCP},
    {"wake_own_epoll_edge", own_epoll, SHM | TCP, UCP_WAKEUP_EDGE},
    {"wake_memory", wait_for_put, SHM | TCP},
};
REGISTER;
