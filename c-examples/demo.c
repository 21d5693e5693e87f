/* Latency and bandwidth between two processes, with the data checked. Usage: demo [ROUNDS] */
#include "common.h"

#include <time.h>

enum { PING = 1, BULK, RECEIPT };
enum { WINDOW = 4, BULK_WORDS = 128 * 1024, PINGS_PER_ROUND = 500 };

static const ucp_request_param_t plain = {0};

static double seconds_now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static void send_word(struct node *node, ucp_tag_t tag, uint64_t word)
{
    check(await(node, ucp_tag_send_nbx(node->ep, &word, sizeof word, tag, &plain)), "send");
}

static void expect_word(struct node *node, ucp_tag_t tag, uint64_t expected)
{
    uint64_t word = ~expected;

    check(await(node, ucp_tag_recv_nbx(node->worker, &word, sizeof word, tag, WHOLE_TAG, &plain)),
          "receive");
    require(word == expected, "a small message holds what was sent");
}

/* Returns the seconds that one message takes, one way. */
static double ping_pong(struct node *node, uint64_t pings)
{
    double start = seconds_now();

    for (uint64_t i = 0; i < pings; i++) {
        if (node->rank == 0)
            send_word(node, PING, i);
        expect_word(node, PING, i);
        if (node->rank == 1)
            send_word(node, PING, i);
    }
    return (seconds_now() - start) / pings / 2;
}

/* Returns bytes per second. Filling and checking the buffers is kept off the clock. */
static double stream(struct node *node, uint64_t rounds)
{
    static uint64_t data[WINDOW][BULK_WORDS];
    ucs_status_ptr_t requests[WINDOW];
    double seconds = 0;

    for (uint64_t round = 0; round < rounds; round++) {
        for (size_t i = 0; node->rank == 0 && i < WINDOW * BULK_WORDS; i++)
            data[i / BULK_WORDS][i % BULK_WORDS] = round << 32 | i;
        ping_pong(node, 1);

        double start = seconds_now();
        for (int i = 0; i < WINDOW; i++) {
            requests[i] = node->rank == 0
                              ? ucp_tag_send_nbx(node->ep, data[i], sizeof *data, BULK, &plain)
                              : ucp_tag_recv_nbx(node->worker, data[i], sizeof *data, BULK,
                                                 WHOLE_TAG, &plain);
        }
        for (int i = 0; i < WINDOW; i++)
            check(await(node, requests[i]), "bulk transfer");
        (node->rank == 0 ? expect_word : send_word)(node, RECEIPT, round);
        seconds += seconds_now() - start;

        for (size_t i = 0; node->rank == 1 && i < WINDOW * BULK_WORDS; i++)
            require(data[i / BULK_WORDS][i % BULK_WORDS] == (round << 32 | i),
                    "a large message holds what was sent");
    }
    return rounds * sizeof data / seconds;
}

int main(int argc, char **argv)
{
    int rounds = argc > 1 ? atoi(argv[1]) : 200;

    require(rounds > 0, "ROUNDS is a positive number");
    struct node node = start_pair(UCP_FEATURE_TAG);
    ping_pong(&node, PINGS_PER_ROUND); /* connecting and first-touch page faults are not timed */
    stream(&node, 1);
    double latency = ping_pong(&node, (uint64_t)rounds * PINGS_PER_ROUND);
    double bandwidth = stream(&node, rounds);

    int status = finish_pair(&node);
    if (node.rank == 0 && status == EXIT_SUCCESS) {
        printf("latency    %8.3f us    8-byte messages, one way\n", latency * 1e6);
        printf("bandwidth  %8.2f GB/s  1 MiB messages\n", bandwidth * 1e-9);
        puts("every message held what was sent");
    }
    return status;
}
