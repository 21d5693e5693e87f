/* Who owns a request, and when its callback runs. Rank 0 sends and rank 1 receives. */
#include "peer.h"

static const size_t sizes[] = {8, 20000, 2 * MIB};

static void *buffer_for(size_t index)
{
    return rank == 0 ? filled(sizes[index], index) : allocate(sizes[index]);
}

static ucs_status_ptr_t transfer(void *buffer, size_t index, const ucp_request_param_t *param)
{
    step("%zu bytes", sizes[index]);
    return rank == 0 ? ucp_tag_send_nbx(me.ep, buffer, sizes[index], index, param)
                     : ucp_tag_recv_nbx(me.worker, buffer, sizes[index], index, EXACT, param);
}

/* The library's part of a user-allocated request lies just before the handle. */
static void user_allocated(int unused)
{
    enum { GUARD = 256 };
    ucp_context_attr_t attr = {.field_mask = UCP_ATTR_FIELD_REQUEST_SIZE};

    start(UCP_ERR_HANDLING_MODE_NONE);
    OK(ucp_context_query(me.context, &attr));
    if (rank == 0)
        note("request size %zu", attr.request_size);
    char *block = allocate(GUARD + attr.request_size + GUARD);
    char *handle = block + GUARD + attr.request_size;
    for (size_t i = 0; i < COUNT(sizes); i++) {
        ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_REQUEST, .request = handle};
        void *buffer = buffer_for(i);

        memset(block + GUARD, 0xa5, attr.request_size); /* callers pass uninitialised memory */
        if (rank == 0)
            barrier();
        ucs_status_ptr_t result = transfer(buffer, i, &param);
        EXPECT(result == handle || (rank == 0 && result == NULL));
        if (rank == 1) {
            ucp_tag_recv_info_t info;

            STATUS_IS(UCS_INPROGRESS, ucp_request_check_status(handle));
            barrier();
            UNTIL(ucp_tag_recv_request_test(handle, &info) != UCS_INPROGRESS);
            EXPECT(info.sender_tag == i && info.length == sizes[i]);
        }
        if (result) {
            UNTIL(ucp_request_check_status(handle) != UCS_INPROGRESS);
            OK(ucp_request_check_status(handle));
        }
        verify(buffer, sizes[i], i);
        EXPECT(all_zero(block, GUARD) && all_zero(handle, GUARD));
        free(buffer);
    }
    finish();
}

enum { AREA_SIZE = 72, FRESH = 100, USED };
static long initialised, cleaned;

static void init_area(void *request)
{
    fill(request, AREA_SIZE, FRESH);
    initialised++;
}

static void clean_area(void *request)
{
    verify(request, AREA_SIZE, FRESH);
    cleaned++;
}

/* As applications do, this restores the area before freeing: request_init need not run again. */
static void init_area_scenario(int unused)
{
    open_node((ucp_params_t){.field_mask = UCP_PARAM_FIELD_REQUEST_SIZE |
                                           UCP_PARAM_FIELD_REQUEST_INIT |
                                           UCP_PARAM_FIELD_REQUEST_CLEANUP,
                             .request_size = AREA_SIZE,
                             .request_init = init_area,
                             .request_cleanup = clean_area},
              UCS_THREAD_MODE_SINGLE);
    swap_addresses();
    connect_peer();
    for (size_t i = 0; i < COUNT(sizes); i++) {
        ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FLAG_NO_IMM_CMPL};
        void *buffer = buffer_for(i), *request = transfer(buffer, i, &param);

        EXPECT(UCS_PTR_IS_PTR(request));
        verify(request, AREA_SIZE, FRESH);
        fill(request, AREA_SIZE, USED);
        UNTIL(ucp_request_check_status(request) != UCS_INPROGRESS);
        OK(ucp_request_check_status(request));
        verify(request, AREA_SIZE, USED);
        verify(buffer, sizes[i], i);
        fill(request, AREA_SIZE, FRESH);
        ucp_request_free(request);
        free(buffer);
    }
    finish();
    CHECK(cleaned == initialised, "%ld request_init calls, %ld request_cleanup calls", initialised,
          cleaned);
}

static void no_immediate_completion(int unused)
{
    start(UCP_ERR_HANDLING_MODE_NONE);
    exercise(); /* once connected, a small send could complete in place */
    for (size_t i = 0; i < COUNT(sizes); i++) {
        struct op op;
        ucp_request_param_t param = rank == 0 ? send_param(&op) : tag_recv_param(&op);
        void *buffer = buffer_for(i);

        param.op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
        if (rank == 1)
            UNTIL(has_arrived(i, EXACT));
        track(&op, transfer(buffer, i, &param));
        CHECK(op.request, "no request was returned");
        if (i == 0)
            note("callback ran %s the call returned", op.done ? "before" : "after");
        COMPLETE(&op);
        EXPECT(rank == 0 || (op.info.length == sizes[i] && op.info.sender_tag == i));
        verify(buffer, sizes[i], i);
        free(buffer);
    }
    finish();
}

/* A freed request still does its work, but its callback is never called. */
static void freed_early(int unused)
{
    void *buffers[COUNT(sizes)];
    struct op ops[COUNT(sizes)];
    bool pending[COUNT(sizes)];

    start(UCP_ERR_HANDLING_MODE_NONE);
    if (rank == 0)
        barrier();
    for (size_t i = 0; i < COUNT(sizes); i++) {
        ucp_request_param_t param = rank == 0 ? send_param(&ops[i]) : tag_recv_param(&ops[i]);

        buffers[i] = buffer_for(i);
        track(&ops[i], transfer(buffers[i], i, &param));
        pending[i] = !ops[i].done;
        if (ops[i].request)
            ucp_request_free(ops[i].request);
    }
    if (rank == 1)
        barrier();
    for (size_t i = 0; i < COUNT(sizes); i++)
        UNTIL(matches(buffers[i], sizes[i], i));
    exercise();
    for (size_t i = 0; i < COUNT(sizes); i++)
        CHECK(!pending[i] || !ops[i].done, "the callback of freed request %zu ran", i);
    finish();
}

SCENARIOS = {
    {"request_user_allocated", user_allocated, SHM | TCP},
    {"request_init_area", init_area_scenario, SHM | TCP},
    {"request_no_imm_cmpl", no_immediate_completion, SHM | TCP},
    {"request_freed_early", freed_early, SHM | TCP},
};
REGISTER;
