/* Active messages: a handler runs at the receiver, which never posts a receive. */
#include "common.h"

enum { HANDLER_ID = 7, MESSAGES = 2 };

static const size_t sizes[MESSAGES] = {100, 1 << 20};

struct inbox {
    ucp_worker_h worker;
    char *data[MESSAGES];
    ucs_status_ptr_t fetches[MESSAGES];
    int arrived;
};

/* Runs inside ucp_worker_progress, so it must not wait. */
static ucs_status_t on_message(void *arg, const void *header, size_t header_length, void *data,
                               size_t length, const ucp_am_recv_param_t *param)
{
    const ucp_request_param_t plain = {0};
    struct inbox *inbox = arg;
    unsigned index;

    require(header_length == sizeof index, "the header is an index");
    memcpy(&index, header, sizeof index); /* the header may be unaligned */
    require(index < MESSAGES && length == sizes[index], "the message is one of ours");
    char *copy = inbox->data[index] = calloc(1, length);
    require(copy != NULL, "calloc");
    inbox->arrived++;

    if (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) {
        /* A large payload is still with the sender, and `data` only stands for it. */
        inbox->fetches[index] = ucp_am_recv_data_nbx(inbox->worker, data, copy, length, &plain);
        return UCS_INPROGRESS;
    }
    memcpy(copy, data, length);
    return UCS_OK;
}

static void send_all(struct node *node)
{
    const ucp_request_param_t plain = {0};

    for (unsigned index = 0; index < MESSAGES; index++) {
        char *data = malloc(sizes[index]);

        require(data != NULL, "malloc");
        memset(data, 'a' + index, sizes[index]);
        check(await(node, ucp_am_send_nbx(node->ep, HANDLER_ID, &index, sizeof index, data,
                                          sizes[index], &plain)),
              "ucp_am_send_nbx");
        free(data);
    }
}

static void receive_all(struct node *node, struct inbox *inbox)
{
    while (inbox->arrived < MESSAGES)
        progress(node);
    for (int index = 0; index < MESSAGES; index++) {
        check(await(node, inbox->fetches[index]), "ucp_am_recv_data_nbx");
        for (size_t i = 0; i < sizes[index]; i++)
            require(inbox->data[index][i] == 'a' + index, "the payload is intact");
        printf("message %d brought %zu bytes\n", index, sizes[index]);
        free(inbox->data[index]);
    }
}

int main(void)
{
    struct node node = start_pair(UCP_FEATURE_AM);
    struct inbox inbox = {.worker = node.worker};
    ucp_am_handler_param_t handler = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB |
                      UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = HANDLER_ID,
        .cb = on_message,
        .arg = &inbox,
    };

    check(ucp_worker_set_am_recv_handler(node.worker, &handler), "ucp_worker_set_am_recv_handler");
    barrier(&node); /* a message that arrives before its handler is dropped */
    if (node.rank == 0)
        send_all(&node);
    else
        receive_all(&node, &inbox);
    return finish_pair(&node);
}
