/* Two workers whose operations never match. Usage: stuck progressing|sleeping|outside|churning */
#include <stdlib.h>
#include <string.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : (puts("failed: " #condition), exit(1)))

enum { POSTED = 100, LARGE = 1 << 20 };

static const ucp_request_param_t plain;
static char data[LARGE];
static ucp_worker_h sender, receiver;

static ucp_worker_h new_worker(ucp_context_h context, const char *name)
{
    ucp_worker_params_t params = {.field_mask = UCP_WORKER_PARAM_FIELD_NAME, .name = name};
    ucp_worker_h worker;

    CHECK(ucp_worker_create(context, &params, &worker) == UCS_OK);
    return worker;
}

static ucp_ep_h connect_to(ucp_worker_h worker)
{
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS};
    ucp_ep_h ep;

    CHECK(ucp_worker_query(worker, &attr) == UCS_OK);
    params.address = attr.address;
    CHECK(ucp_ep_create(sender, &params, &ep) == UCS_OK);
    return ep;
}

static void progress(void)
{
    ucp_worker_progress(sender);
    ucp_worker_progress(receiver);
}

static void finish(void *request)
{
    CHECK(!UCS_PTR_IS_ERR(request));
    while (request && ucp_request_check_status(request) == UCS_INPROGRESS)
        progress();
    if (request)
        ucp_request_free(request);
}

/* Queues grow and shrink, and blocks go back to the heap, under the inspector's eyes. */
static void churn(ucp_ep_h ep)
{
    for (int round = 0; round < 200; round++)
        finish(ucp_tag_send_nbx(ep, data, 8 + round * 150, 0x9000 + round, &plain));
    for (int round = 200; round-- > 0;)
        finish(ucp_tag_recv_nbx(receiver, data + LARGE / 2, LARGE / 2, 0x9000 + round, -1, &plain));
}

int main(int argc, char **argv)
{
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                           .features = UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_WAKEUP};
    ucp_tag_recv_info_t info;
    ucp_context_h context;

    CHECK(argc == 2 && ucp_init(&params, NULL, &context) == UCS_OK);
    sender = new_worker(context, "sender");
    receiver = new_worker(context, "the \"receiver\"\n\033[2J");
    ucp_ep_h ep = connect_to(receiver);

    for (int index = 0; index < POSTED; index++)
        ucp_tag_recv_nbx(receiver, data, 64, 0x1100 + index, 0xffff, &plain);
    finish(ucp_tag_send_nbx(ep, data, 24, 0x1300, &plain));
    ucp_tag_send_nbx(ep, data, LARGE, 0x7777, &plain);
    while (!ucp_tag_probe_nb(receiver, 0x7777, -1, 0, &info))
        progress();

    if (!strcmp(argv[1], "outside")) {
        /* Without a progress call, this endpoint never gets a lane. */
        ucp_ep_h laneless = connect_to(new_worker(context, "third"));
        ucp_tag_send_nbx(laneless, data, 40, 0x4242, &plain);
        ucp_am_send_nbx(laneless, 1, NULL, 0, data, 50, &plain);
    }
    puts("ready");
    fflush(stdout);
    for (;;) {
        if (!strcmp(argv[1], "outside"))
            pause();
        else if (!strcmp(argv[1], "churning"))
            churn(ep);
        else if (!ucp_worker_progress(receiver) && !strcmp(argv[1], "sleeping"))
            ucp_worker_wait(receiver);
    }
}
