/* Tagged messages: a receive picks its message by tag, and a probe tells the size beforehand. */
#include "common.h"

enum { GREETING = 1, ANSWER };

static const ucp_request_param_t plain = {0};
static const char greeting[] = "hello by tag";

static void send_both(struct node *node)
{
    int answer = 42;
    ucs_status_ptr_t first =
        ucp_tag_send_nbx(node->ep, greeting, sizeof greeting, GREETING, &plain);
    ucs_status_ptr_t second = ucp_tag_send_nbx(node->ep, &answer, sizeof answer, ANSWER, &plain);

    check(await(node, first), "sending the greeting");
    check(await(node, second), "sending the answer");
}

static void receive_in_reverse(struct node *node)
{
    ucp_tag_recv_info_t info;
    ucp_tag_message_h message;
    int answer = 0;

    check(await(node,
                ucp_tag_recv_nbx(node->worker, &answer, sizeof answer, ANSWER, WHOLE_TAG, &plain)),
          "receiving the answer");
    require(answer == 42, "the answer is intact");

    /* A mask of 0 matches any tag. The 1 takes the message out of the queue, for us alone. */
    while (!(message = ucp_tag_probe_nb(node->worker, 0, 0, 1, &info)))
        progress(node);
    char *text = calloc(1, info.length);
    require(text != NULL, "calloc");
    check(await(node, ucp_tag_msg_recv_nbx(node->worker, text, info.length, message, &plain)),
          "receiving the greeting");
    require(info.sender_tag == GREETING && strcmp(text, greeting) == 0, "the greeting is intact");
    printf("received %d, then \"%s\"\n", answer, text);
    free(text);
}

int main(void)
{
    struct node node = start_pair(UCP_FEATURE_TAG);

    (node.rank == 0 ? send_both : receive_in_reverse)(&node);
    return finish_pair(&node);
}
