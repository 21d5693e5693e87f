/* send_datagram LENGTH QUEUE_PAIR: sends that many zeros to a queue pair of the guest's rxe0.
 * It is a program of its own, because the scenarios must start without libibverbs. */
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>

#define NEED(condition) ((condition) ? (void)0 : (perror(#condition), exit(1)))
#define GID_INDEX 1
/* That of the library's queue pairs. */
#define QUEUE_KEY 0x464c616e

static struct ibv_context *open_rxe0(void)
{
    struct ibv_device **device = ibv_get_device_list(NULL);

    NEED(device);
    while (*device && strcmp(ibv_get_device_name(*device), "rxe0") != 0)
        device++;
    return *device ? ibv_open_device(*device) : NULL;
}

static struct ibv_qp *open_pair(struct ibv_pd *domain, struct ibv_cq *queue)
{
    struct ibv_qp_init_attr wish = {
        .send_cq = queue, .recv_cq = queue, .cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_UD};
    struct ibv_qp_attr next = {.qp_state = IBV_QPS_INIT, .port_num = 1, .qkey = QUEUE_KEY};
    struct ibv_qp *pair = ibv_create_qp(domain, &wish);

    NEED(pair);
    NEED(!ibv_modify_qp(pair, &next, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY));
    next.qp_state = IBV_QPS_RTR;
    NEED(!ibv_modify_qp(pair, &next, IBV_QP_STATE));
    next.qp_state = IBV_QPS_RTS;
    NEED(!ibv_modify_qp(pair, &next, IBV_QP_STATE | IBV_QP_SQ_PSN));
    return pair;
}

int main(int argc, char **argv)
{
    static char zeros[4096];
    struct ibv_ah_attr route = {
        .grh = {.sgid_index = GID_INDEX, .hop_limit = 1}, .is_global = 1, .port_num = 1};
    struct ibv_context *context = open_rxe0();
    struct ibv_pd *domain;
    struct ibv_cq *queue;
    struct ibv_mr *region;
    struct ibv_wc done;

    NEED(argc == 3 && context && !ibv_query_gid(context, 1, GID_INDEX, &route.grh.dgid));
    NEED(domain = ibv_alloc_pd(context));
    NEED(queue = ibv_create_cq(context, 2, NULL, NULL, 0));
    NEED(region = ibv_reg_mr(domain, zeros, sizeof zeros, 0));
    struct ibv_send_wr *refused, send = {
        .sg_list = &(struct ibv_sge){(uintptr_t)zeros, atoi(argv[1]), region->lkey},
        .num_sge = 1,
        .opcode = IBV_WR_SEND,
        .send_flags = IBV_SEND_SIGNALED,
        .wr.ud = {ibv_create_ah(domain, &route), atoi(argv[2]), QUEUE_KEY},
    };
    NEED(send.wr.ud.ah && !ibv_post_send(open_pair(domain, queue), &send, &refused));
    while (ibv_poll_cq(queue, 1, &done) == 0)
        continue;
    return done.status != IBV_WC_SUCCESS;
}
