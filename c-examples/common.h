/* What the examples share: making a worker, waiting for a request, and finding the other process.
 */
#ifndef EXAMPLES_COMMON_H
#define EXAMPLES_COMMON_H

#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <ucp/api/ucp.h>

#define WHOLE_TAG (~(ucp_tag_t)0)

struct node {
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_ep_h ep;
    int rank;    /* 0 in the parent, 1 in the child */
    int channel; /* a socket to the other process; a real program might use PMI or a file */
};

static inline void require(bool condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "failed: %s\n", what);
        exit(EXIT_FAILURE);
    }
}

static inline void check(ucs_status_t status, const char *what)
{
    if (status != UCS_OK) {
        fprintf(stderr, "%s: %s\n", what, ucs_status_string(status));
        exit(EXIT_FAILURE);
    }
}

/* Yields now and then, in case both processes share a core. */
static inline void progress(struct node *node)
{
    static unsigned idle_calls;

    if (ucp_worker_progress(node->worker))
        idle_calls = 0;
    else if (++idle_calls % 256 == 0)
        sched_yield();
}

/* A *_nbx call returns NULL if it is already done, an error, or a request to wait for and free. */
static inline ucs_status_t await(struct node *node, ucs_status_ptr_t request)
{
    ucs_status_t status;

    if (!UCS_PTR_IS_PTR(request))
        return UCS_PTR_STATUS(request);
    while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS)
        progress(node);
    ucp_request_free(request);
    return status;
}

static inline void open_worker(struct node *node, uint64_t features)
{
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = features};
    ucp_worker_params_t worker_params = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                         .thread_mode = UCS_THREAD_MODE_SINGLE};

    check(ucp_init(&params, NULL, &node->context), "ucp_init");
    check(ucp_worker_create(node->context, &worker_params, &node->worker), "ucp_worker_create");
}

static inline void close_worker(struct node *node)
{
    ucp_worker_destroy(node->worker);
    ucp_cleanup(node->context);
}

/* Gives `mine` to the other process and returns its counterpart, valid until the next call. */
static inline const void *exchange(struct node *node, const void *mine, size_t size)
{
    static _Alignas(8) char theirs[4096];
    ssize_t received;

    require(send(node->channel, mine, size, 0) == (ssize_t)size, "writing to the other process");
    while ((received = recv(node->channel, theirs, sizeof theirs, MSG_DONTWAIT)) < 0)
        progress(node);
    require(received > 0, "the other process is running");
    return theirs;
}

static inline void barrier(struct node *node)
{
    exchange(node, "", 1);
}

/* Swaps worker addresses with the other process, and makes an endpoint to it. */
static inline void connect_to_peer(struct node *node)
{
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS};

    check(ucp_worker_query(node->worker, &attr), "ucp_worker_query");
    params.address = exchange(node, attr.address, attr.address_length);
    check(ucp_ep_create(node->worker, &params, &node->ep), "ucp_ep_create");
    ucp_worker_release_address(node->worker, attr.address);
}

/* Forks, and returns in both processes, each with an endpoint to the other. */
static inline struct node start_pair(uint64_t features)
{
    int sockets[2];

    require(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets) == 0, "socketpair");
    pid_t child = fork();
    require(child >= 0, "fork");
    struct node node = {.rank = child == 0, .channel = sockets[child == 0]};
    close(sockets[!node.rank]);

    open_worker(&node, features);
    connect_to_peer(&node);
    return node;
}

/* Returns the program's exit status, which in the parent covers the child too. */
static inline int finish_pair(struct node *node)
{
    ucp_request_param_t flush_first = {0};
    int child_status = 0;

    barrier(node);
    check(await(node, ucp_ep_close_nbx(node->ep, &flush_first)), "ucp_ep_close_nbx");
    barrier(node);
    close_worker(node);
    if (node->rank == 0)
        require(wait(&child_status) > 0, "wait");
    return child_status == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

#endif
