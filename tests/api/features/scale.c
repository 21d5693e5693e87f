/* Many processes and many endpoints. Rank 0 forks the others before it touches the library. */
#include "peer.h"

#include <sys/mman.h>

enum { MAX_PROCESSES = 64, ADDRESS_MAX = 4096 };

static struct directory {
    atomic_int arrivals;
    char addresses[MAX_PROCESSES][ADDRESS_MAX];
} * directory;

static int processes;

/* Naps at once: there are far more processes than cores. */
static void doze(void)
{
    if (!me.worker || !ucp_worker_progress(me.worker))
        usleep(2000);
}

static void meet_all(void)
{
    static int meetings;

    meetings++;
    directory->arrivals++;
    for (begin_wait("the other processes"); directory->arrivals < meetings * processes;)
        doze();
}

static void join(int index)
{
    ucp_address_t *address;
    size_t length;

    open_plain_node();
    OK(ucp_worker_get_address(me.worker, &address, &length));
    memcpy(directory->addresses[index], address, length);
    ucp_worker_release_address(me.worker, address);
    meet_all();
}

static void run_processes(int count, hook_fn *body)
{
    pid_t children[MAX_PROCESSES];

    processes = count;
    directory =
        mmap(NULL, sizeof *directory, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    SETUP(directory != MAP_FAILED);
    for (int index = 1; index < count; index++)
        children[index] = fork_child(body, index);
    body(0);
    for (int index = 1; index < count; index++)
        join_child(children[index]);
}

/* Each pair sends enough to wrap a ring of any size that could meet the limit. */
static void talk_to_all(int index)
{
    enum { SIZE = 4000, EACH = 64 };
    static char inbox[SIZE];
    static struct op sends[MAX_PROCESSES];
    static ucp_ep_h eps[MAX_PROCESSES];
    char *payload = filled(SIZE, index);
    long before = data_kib();
    struct op op;

    join(index);
    for (int other = 0; other < processes; other++)
        OK(try_connect(directory->addresses[other], &eps[other]));
    for (int round = 0; round < EACH; round++) {
        for (int other = 0; other < processes; other++) {
            me.ep = eps[other];
            tag_send(&sends[other], payload, SIZE, index);
        }
        for (int other = 0; other < processes; other++) {
            for (tag_recv(&op, inbox, SIZE, other, EXACT); !op.done;)
                doze();
            COMPLETE(&op);
            verify(inbox, SIZE, other);
        }
        for (int other = 0; other < processes; other++)
            COMPLETE(&sends[other]);
    }
    meet_all();
    long used = data_kib() - before;
    if (index == 0)
        note("%ld KiB each", used);
    CHECK(used < 16 * 1024, "process %d holds %ld KiB", index, used);
    meet_all();
    close_node();
}

static void all_to_all(int unused)
{
    run_processes(MAX_PROCESSES, talk_to_all);
}

enum { PEERS = 10, ENDPOINTS = 10000 };

/* The least CPU time of many tries, which other load on the machine does not change. */
static double idle_progress_cost(void)
{
    double least = 1e9;

    for (int attempt = 0; attempt < 30; attempt++) {
        double began = cpu_seconds();

        for (int i = 0; i < 2000; i++)
            ucp_worker_progress(me.worker);
        double cost = cpu_seconds() - began;
        least = cost < least ? cost : least;
    }
    return least;
}

static void connect_and_send(int endpoints)
{
    for (int i = 0; i < endpoints; i++) {
        OK(try_connect(directory->addresses[1 + i % PEERS], &me.ep));
        send_payload(8, 1);
        if (i % 100 == 99)
            OK(ucp_worker_flush(me.worker));
    }
    meet_all();
}

static void receive_share(int messages)
{
    for (int i = 0; i < messages; i++) {
        while (!has_arrived(1, EXACT))
            doze();
        recv_payload(8, 1);
    }
    meet_all();
}

static void hub_or_spoke(int index)
{
    join(index);
    if (index > 0) {
        receive_share(1);
        receive_share(ENDPOINTS / PEERS);
    } else {
        connect_and_send(PEERS);
        spin_for(0.1);
        double few = idle_progress_cost();
        int descriptors = open_descriptors();
        long before = data_kib();

        connect_and_send(ENDPOINTS);
        long bytes_each = (data_kib() - before) * KIB / ENDPOINTS;
        double slowdown = idle_progress_cost() / few;
        note("%ld bytes each, idle progress %.1f times the cost", bytes_each, slowdown);
        EXPECT(bytes_each < (long)KIB);
        EXPECT(open_descriptors() < descriptors + 10 * PEERS);
        EXPECT(slowdown < 10); /* a thousand times the endpoints */
    }
    meet_all();
    close_node();
}

static void many_endpoints(int unused)
{
    run_processes(1 + PEERS, hub_or_spoke);
}

SCENARIOS = {
    {"scale_64_processes", all_to_all, SHM, .timeout_s = 90, .alone = true},
    {"scale_10000_endpoints", many_endpoints, SHM | TCP, .timeout_s = 90, .alone = true},
};
REGISTER;
