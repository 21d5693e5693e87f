/* Waiting, setup and teardown for one rank. */
#include "peer.h"

#include <poll.h>
#include <sched.h>
#include <sys/socket.h>

struct node me;

static _Thread_local double idle_since;

void require_status(ucs_status_t got, ucs_status_t wanted, const char *what)
{
    int name = strcspn(what, "(");

    if (got != wanted && wanted == UCS_OK)
        fail("%.*s: %s", name, what, ucs_status_string(got));
    CHECK(got == wanted, "%s: got '%s', wanted '%s'", what, ucs_status_string(got),
          ucs_status_string(wanted));
}

void begin_wait(const char *what)
{
    atomic_store_explicit(&SELF->waiting_for, what, memory_order_relaxed);
    idle_since = 0;
}

/* Yields at first and sleeps later, so that many waiting scenarios can share few cores. */
void idle(void)
{
    if (idle_since == 0)
        idle_since = now();
    double seconds = now() - idle_since;
    if (seconds < 0.0002)
        sched_yield();
    else
        usleep(seconds < 0.5 ? 50 : 5000);
}

void spin(void)
{
    if (me.worker && ucp_worker_progress(me.worker))
        idle_since = 0;
    else
        idle();
}

void spin_for(double seconds)
{
    double end = now() + seconds;

    UNTIL(now() > end);
}

void barrier(void)
{
    unsigned mine = ++SELF->barriers;

    for (begin_wait("a barrier"); PEER->barriers < mine;)
        spin();
}

void tell(const void *data, size_t size)
{
    SETUP(send(socket_to_peer, data, size, 0) == (ssize_t)size);
}

void *hear(size_t *size)
{
    ssize_t length;

    begin_wait("the socket pair");
    while ((length = recv(socket_from_peer, NULL, 0, MSG_PEEK | MSG_TRUNC | MSG_DONTWAIT)) < 0)
        spin();
    void *data = allocate(length);
    SETUP(recv(socket_from_peer, data, length, 0) == length);
    if (size)
        *size = length;
    return data;
}

void open_node(ucp_params_t params, ucs_thread_mode_t thread_mode)
{
    ucp_worker_params_t worker_params = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                         .thread_mode = thread_mode};

    params.field_mask |= UCP_PARAM_FIELD_FEATURES;
    params.features |= FEATURES;
    OK(ucp_init(&params, NULL, &me.context));
    OK(ucp_worker_create(me.context, &worker_params, &me.worker));
}

void open_plain_node(void)
{
    open_node((ucp_params_t){0}, UCS_THREAD_MODE_SINGLE);
}

void swap_addresses(void)
{
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};

    OK(ucp_worker_query(me.worker, &attr));
    tell(attr.address, attr.address_length);
    ucp_worker_release_address(me.worker, attr.address);
    /* Hearing must not progress: the peer's first packet would race with our ucp_ep_create. */
    ucp_worker_h worker = me.worker;
    me.worker = NULL;
    me.peer_address = hear(&me.peer_address_size);
    me.worker = worker;
}

static void count_error(void *arg, ucp_ep_h ep, ucs_status_t status)
{
    CHECK(status != UCS_OK, "the error callback was given UCS_OK");
    me.errors++;
    me.last_error = status;
}

ucs_status_t try_endpoint(ucp_ep_params_t params, ucp_ep_h *ep)
{
    if (me.err_mode != UCP_ERR_HANDLING_MODE_NONE) {
        params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
        params.err_mode = me.err_mode;
        params.err_handler.cb = count_error;
    }
    begin_wait("ucp_ep_create to return");
    return ucp_ep_create(me.worker, &params, ep);
}

ucs_status_t try_connect(const void *address, ucp_ep_h *ep)
{
    return try_endpoint(
        (ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = address}, ep);
}

void connect_peer(void)
{
    require_status(try_connect(me.peer_address, &me.ep), UCS_OK, "ucp_ep_create");
}

void start_as(uint64_t features, ucs_thread_mode_t thread_mode)
{
    open_node((ucp_params_t){.features = features}, thread_mode);
    swap_addresses();
    connect_peer();
}

void start(ucp_err_handling_mode_t err_mode)
{
    me.err_mode = err_mode;
    open_plain_node();
    swap_addresses();
    connect_peer();
}

ucs_status_t close_endpoint(ucp_ep_h *ep, uint32_t flags)
{
    struct op closing;
    ucp_request_param_t param = send_param(&closing);

    param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    param.flags = flags;
    track(&closing, ucp_ep_close_nbx(*ep, &param));
    *ep = NULL;
    return AWAIT(&closing);
}

void close_node(void)
{
    begin_wait("ucp_worker_destroy and ucp_cleanup to return");
    ucp_worker_destroy(me.worker);
    ucp_cleanup(me.context);
    free(me.peer_address);
    me = (struct node){0};
}

void finish(void)
{
    barrier();
    CHECK(me.errors == 0, "unexpected error callback: %s", ucs_status_string(me.last_error));
    step("teardown");
    barrier();
    /* The status is not checked: with both sides closing at once, either may see a reset. */
    if (me.ep)
        close_endpoint(&me.ep, 0);
    barrier();
    close_node();
}

const char *transport_of(ucp_ep_h ep)
{
    ucp_transport_entry_t entries[8];
    ucp_ep_attr_t attr = {.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS,
                          .transports = {entries, COUNT(entries), sizeof *entries}};
    const char *best = "tcp";

    OK(ucp_ep_query(ep, &attr));
    EXPECT(attr.transports.num_entries > 0 && attr.transports.num_entries <= COUNT(entries));
    for (unsigned i = 0; i < attr.transports.num_entries; i++) {
        const char *name = entries[i].transport_name;

        EXPECT(name != NULL && entries[i].device_name != NULL);
        if (strcmp(name, "self") == 0)
            return "self";
        if (*name && strcmp(name, "tcp") != 0)
            best = "shm";
    }
    return best;
}

bool sleep_on_efd(int timeout_ms)
{
    struct pollfd event = {.events = POLLIN};

    OK(ucp_worker_get_efd(me.worker, &event.fd));
    ucs_status_t status = ucp_worker_arm(me.worker);
    if (status == UCS_ERR_BUSY)
        return false;
    require_status(status, UCS_OK, "ucp_worker_arm");
    return poll(&event, 1, timeout_ms) == 0;
}
