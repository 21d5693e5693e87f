/* What all UCG programs here share: checks, a worker, and the parameters of a group. */
#ifndef TESTS_UCG_CHECK_H
#define TESTS_UCG_CHECK_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <ucg/api/ucg_mpi.h>

#define MODIFIER(name) UCG_GROUP_COLLECTIVE_MODIFIER_##name

#define CHECK(condition) \
    ((condition) ? (void)0 \
                 : (fprintf(stderr, "%s:%d: %s does not hold\n", __FILE__, __LINE__, #condition), \
                    exit(EXIT_FAILURE)))

#define CHECK_STATUS(call, expected) check_status(call, expected, #call, __FILE__, __LINE__)
#define OK(call) CHECK_STATUS(call, UCS_OK)

static inline void check_status(ucs_status_t status, ucs_status_t expected, const char *call,
                                const char *file, int line)
{
    if (status != expected) {
        fprintf(stderr, "%s:%d: %s gave '%s', not '%s'\n", file, line, call,
                ucs_status_string(status), ucs_status_string(expected));
        exit(EXIT_FAILURE);
    }
}

typedef struct {
    char bytes[2048];
} address_t;

static inline ucg_context_h open_context(uint64_t features)
{
    ucg_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = features};
    ucg_context_h context;

    OK(ucg_init(&params, NULL, &context));
    return context;
}

static inline ucg_worker_h open_worker(ucg_context_h context, ucs_thread_mode_t mode,
                                       address_t *place)
{
    ucg_worker_params_t params = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                  .thread_mode = mode};
    ucg_worker_h worker;
    ucg_address_t *address;
    size_t length;

    OK(ucg_worker_create(context, &params, &worker));
    OK(ucg_worker_get_address(worker, &address, &length));
    CHECK(length <= sizeof *place);
    memcpy(place, address, length);
    ucg_worker_release_address(worker, address);
    return worker;
}

static inline ucs_status_t look_up(void *addresses, ucg_group_member_index_t index,
                                   ucg_address_t **address, size_t *length)
{
    *address = (ucg_address_t *)((address_t *)addresses + index);
    *length = sizeof(address_t);
    return UCS_OK;
}

static inline void add_longs(void *op, char *src, char *dst, unsigned count, void *datatype)
{
    (void)op, (void)datatype;
    for (unsigned i = 0; i < count; i++)
        ((long *)dst)[i] += ((long *)src)[i];
}

static inline ucg_group_params_t group_params(int size, int index, address_t *addresses)
{
    return (ucg_group_params_t){
        .field_mask = UCG_GROUP_PARAM_FIELD_MEMBER_COUNT | UCG_GROUP_PARAM_FIELD_MEMBER_INDEX |
                      UCG_GROUP_PARAM_FIELD_REDUCE_CB | UCG_GROUP_PARAM_FIELD_RESOLVER_CB,
        .member_count = size,
        .member_index = index,
        .mpi_reduce_f = add_longs,
        .resolve_address_f = look_up,
        .cb_group_obj = addresses,
    };
}

/* Waits for what ucg_collective_start_nb returned, calling `progress` meanwhile. */
static inline ucs_status_t await(ucs_status_ptr_t request, void (*progress)(void))
{
    ucs_status_t status;

    if (!UCS_PTR_IS_PTR(request))
        return UCS_PTR_STATUS(request);
    while ((status = ucg_request_check_status(request)) == UCS_INPROGRESS)
        progress();
    ucg_request_free(request);
    return status;
}

#endif
