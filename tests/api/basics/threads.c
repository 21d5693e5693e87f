/* The three thread modes. */
#include "peer.h"

#include <pthread.h>

enum { THREADS = 4 };

static void expect_mode(ucs_thread_mode_t wanted)
{
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_THREAD_MODE};

    OK(ucp_worker_query(me.worker, &attr));
    EXPECT(attr.thread_mode == wanted);
}

static void run_threads(void *(*body)(void *))
{
    pthread_t threads[THREADS];

    for (uintptr_t i = 0; i < THREADS; i++)
        SETUP(pthread_create(&threads[i], NULL, body, (void *)i) == 0);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void single(int unused)
{
    start_as(0, UCS_THREAD_MODE_SINGLE);
    expect_mode(UCS_THREAD_MODE_SINGLE);
    exercise();
    finish();
}

static void *take_turn(void *unused)
{
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

    pthread_mutex_lock(&turn);
    exercise();
    pthread_mutex_unlock(&turn);
    return NULL;
}

static void serialized(int unused)
{
    start_as(0, UCS_THREAD_MODE_SERIALIZED);
    expect_mode(UCS_THREAD_MODE_SERIALIZED);
    run_threads(take_turn);
    finish();
}

/* Every thread has a tag of its own, on which its messages must stay in order. */
static void *thread_traffic(void *arg)
{
    char *out = allocate(MIXED_MAX), *in = allocate(MIXED_MAX);
    ucp_tag_t tag = (uintptr_t)arg;

    for (uint64_t i = 0; i < 150; i++) {
        size_t size = mixed_size(i + tag);
        struct op sending, receiving;

        fill(out, size, (tag * 1000 + i) * 2 + rank);
        tag_send(&sending, out, size, tag);
        COMPLETE(tag_recv(&receiving, in, size, tag, EXACT));
        verify(in, size, (tag * 1000 + i) * 2 + peer_rank);
        COMPLETE(&sending);
    }
    free(out);
    free(in);
    return NULL;
}

static void multi(int unused)
{
    start_as(0, UCS_THREAD_MODE_MULTI);
    expect_mode(UCS_THREAD_MODE_MULTI);
    run_threads(thread_traffic);
    finish();
}

static pthread_barrier_t all_threads;

/* Each thread has a worker of its own, and sends to that of the next. */
static void *own_worker(void *arg)
{
    static ucp_address_t *addresses[THREADS];
    static atomic_int finished;
    const ucp_request_param_t plain = {0};
    uintptr_t index = (uintptr_t)arg;
    char *out = filled(MIB, index), *in = allocate(MIB);
    struct region region;
    ucp_worker_h worker;
    size_t length;
    ucp_ep_h ep;

    OK(ucp_worker_create(me.context, &(ucp_worker_params_t){0}, &worker));
    OK(ucp_worker_get_address(worker, &addresses[index], &length));
    pthread_barrier_wait(&all_threads);
    ucp_ep_params_t params = {UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, addresses[(index + 1) % THREADS]};
    OK(ucp_ep_create(worker, &params, &ep));
    for (int i = 0; i < 50; i++) {
        OK(try_map(&region, in, MIB));
        OK(ucp_mem_unmap(me.context, region.memh));
    }
    ucs_status_ptr_t requests[] = {ucp_tag_recv_nbx(worker, in, MIB, 0, ANY, &plain),
                                   ucp_tag_send_nbx(ep, out, MIB, 0, &plain)};
    for (size_t i = 0; i < COUNT(requests); i++) {
        while (UCS_PTR_IS_PTR(requests[i]) &&
               ucp_request_check_status(requests[i]) == UCS_INPROGRESS)
            if (!ucp_worker_progress(worker))
                idle();
        OK(await_request(requests[i]));
    }
    verify(in, MIB, (index + THREADS - 1) % THREADS);
    for (finished++; finished < THREADS; idle())
        ucp_worker_progress(worker);
    ucp_worker_release_address(worker, addresses[index]);
    ucp_worker_destroy(worker);
    return NULL;
}

static void shared_context(int unused)
{
    ucp_params_t params = {
        .field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_MT_WORKERS_SHARED,
        .features = FEATURES,
        .mt_workers_shared = 1,
    };
    ucp_context_attr_t attr = {.field_mask = UCP_ATTR_FIELD_THREAD_MODE};

    OK(ucp_init(&params, NULL, &me.context));
    OK(ucp_context_query(me.context, &attr));
    EXPECT(attr.thread_mode == UCS_THREAD_MODE_MULTI);
    pthread_barrier_init(&all_threads, NULL, THREADS);
    run_threads(own_worker);
    ucp_cleanup(me.context);
}

SCENARIOS = {
    {"thread_single", single, EVERY},
    {"thread_serialized", serialized, EVERY},
    {"thread_multi", multi, EVERY},
    {"thread_shared_context", shared_context, SHM | TCP, .alone = true},
};
REGISTER;
