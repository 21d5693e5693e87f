/* The functions of libucg. They share libucp's state, so their code is in libucp, which lends it
 * out through one table. Add new entries at the end. */

#include <ucg/api/ucg.h>

/* CALL(`return` or nothing, result type, name, parameters, arguments) */
#define UCG_CALLS(CALL) \
    CALL(return, ucs_status_t, init_version, \
         (unsigned major, unsigned minor, const ucp_params_t *params, const ucp_config_t *config, \
          ucg_context_h *context_p), (major, minor, params, config, context_p)) \
    CALL(return, ucs_status_t, init, \
         (const ucp_params_t *params, const ucp_config_t *config, ucg_context_h *context_p), \
         (params, config, context_p)) \
    CALL(, void, cleanup, (ucg_context_h context), (context)) \
    CALL(return, ucs_status_t, context_query, (ucg_context_h context, ucp_context_attr_t *attr), \
         (context, attr)) \
    CALL(, void, context_print_info, (ucg_context_h context, FILE *stream), (context, stream)) \
    CALL(return, ucs_status_t, worker_create, \
         (ucg_context_h context, const ucp_worker_params_t *params, ucp_worker_h *worker_p), \
         (context, params, worker_p)) \
    CALL(return, unsigned, worker_progress, (ucp_worker_h worker), (worker)) \
    CALL(return, ucs_status_t, group_create, \
         (ucp_worker_h worker, const ucg_group_params_t *params, ucg_group_h *group_p), \
         (worker, params, group_p)) \
    CALL(, void, group_destroy, (ucg_group_h group), (group)) \
    CALL(return, unsigned, group_progress, (ucg_group_h group), (group)) \
    CALL(return, ucs_status_t, collective_create, \
         (ucg_group_h group, const ucg_collective_params_t *params, ucg_coll_h *coll), \
         (group, params, coll)) \
    CALL(return, ucs_status_ptr_t, collective_start_nb, (ucg_coll_h coll), (coll)) \
    CALL(return, ucs_status_t, collective_start_nbr, (ucg_coll_h coll, void *req), (coll, req)) \
    CALL(, void, collective_destroy, (ucg_coll_h coll), (coll)) \
    CALL(return, ucs_status_t, request_check_status, (void *request), (request)) \
    CALL(, void, request_cancel, (ucp_worker_h worker, void *request), (worker, request)) \
    CALL(, void, request_free, (void *request), (request))

#define MEMBER(keyword, result, name, parameters, arguments) result (*name) parameters;

extern const struct ferrolane_ucg_calls {
    UCG_CALLS(MEMBER)
} ferrolane_ucg_calls;
