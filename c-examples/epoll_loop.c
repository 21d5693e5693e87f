/* A worker inside an epoll loop: the receiver uses no CPU between messages. */
#include "common.h"

#include <sys/epoll.h>

enum { TICK = 1, TICKS = 5 };

static const ucp_request_param_t plain = {0};

static void sleep_until_done(struct node *node, int epoll, void *request)
{
    struct epoll_event event;

    while (ucp_request_check_status(request) == UCS_INPROGRESS) {
        if (ucp_worker_progress(node->worker))
            continue;
        /* Arming closes the gap before the sleep: BUSY means that something has just arrived. */
        ucs_status_t status = ucp_worker_arm(node->worker);
        if (status == UCS_ERR_BUSY)
            continue;
        check(status, "ucp_worker_arm");
        require(epoll_wait(epoll, &event, 1, -1) == 1, "epoll_wait");
    }
}

static void receive_ticks(struct node *node)
{
    struct epoll_event interest = {.events = EPOLLIN};
    int epoll = epoll_create1(EPOLL_CLOEXEC), worker_fd;

    /* The program's own sockets and timers can go into the same set. */
    check(ucp_worker_get_efd(node->worker, &worker_fd), "ucp_worker_get_efd");
    require(epoll_ctl(epoll, EPOLL_CTL_ADD, worker_fd, &interest) == 0, "epoll_ctl");
    for (int expected = 1; expected <= TICKS; expected++) {
        int tick = 0;
        ucs_status_ptr_t request =
            ucp_tag_recv_nbx(node->worker, &tick, sizeof tick, TICK, WHOLE_TAG, &plain);

        if (UCS_PTR_IS_PTR(request))
            sleep_until_done(node, epoll, request);
        check(await(node, request), "ucp_tag_recv_nbx");
        require(tick == expected, "ticks arrive in order");
        printf("tick %d\n", tick);
    }
    close(epoll);
}

static void send_ticks(struct node *node)
{
    for (int tick = 1; tick <= TICKS; tick++) {
        usleep(20000);
        check(await(node, ucp_tag_send_nbx(node->ep, &tick, sizeof tick, TICK, &plain)), "send");
    }
}

int main(void)
{
    struct node node = start_pair(UCP_FEATURE_TAG | UCP_FEATURE_WAKEUP);

    (node.rank == 0 ? send_ticks : receive_ticks)(&node);
    return finish_pair(&node);
}
