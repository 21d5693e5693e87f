/* The UCG API: collectives over groups of UCP workers.
 * Written by `make headers` from ffi/src: make changes there. */

#ifndef UCG_API_UCG_H
#define UCG_API_UCG_H

#include <ucg/api/ucg_def.h>
#include <ucg/api/ucg_inline.h>

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Makes a collective and connects the members that it needs, or finds an equal one in the cache.
 * The arrays are read now, and the buffers only once it is started.
 */
ucs_status_t ucg_collective_create(ucg_group_h group,
                                   const ucg_collective_params_t *params,
                                   ucg_coll_h *coll);

/**
 * Starts a collective. All members start those of a group in the same order. Returns NULL if it
 * has succeeded already, an error, or a request for `ucg_request_free`. Unless it is persistent,
 * its handle is gone once it has ended.
 */
ucs_status_ptr_t ucg_collective_start_nb(ucg_coll_h coll);

/**
 * Like `ucg_collective_start_nb` with a request of the caller's, and `UCS_INPROGRESS` while that
 * is in use. Before `req` lie as many bytes as `ucg_context_query` gives for `request_size`.
 */
ucs_status_t ucg_collective_start_nbr(ucg_coll_h coll, void *req);

/**
 * Ends a handle that is persistent or was never started. One that runs goes on to its end first.
 */
void ucg_collective_destroy(ucg_coll_h coll);

/** Prints this member's plan, one step to a line. */
void ferrolane_ucg_collective_print(ucg_coll_h coll, FILE *stream);

/** Like `ucg_init`, for a program that was built with the headers of that version. */
ucs_status_t ucg_init_version(unsigned int api_major_version,
                              unsigned int api_minor_version,
                              const ucp_params_t *params,
                              const ucp_config_t *config,
                              ucg_context_h *context_p);

/**
 * Like `ucp_init`. Collectives need none of the features, so ask for those that UCP calls need.
 */
ucs_status_t ucg_init(const ucp_params_t *params,
                      const ucp_config_t *config,
                      ucg_context_h *context_p);

/** Like `ucp_cleanup`. */
void ucg_cleanup(ucg_context_h context_p);

/** Like `ucp_context_query`. The request size also holds for `ucg_collective_start_nbr`. */
ucs_status_t ucg_context_query(ucg_context_h context_p, ucp_context_attr_t *attr);

/** Like `ucp_context_print_info`. */
void ucg_context_print_info(ucg_context_h context, FILE *stream);

/** Like `ucp_worker_create`, whose workers can have groups too. */
ucs_status_t ucg_worker_create(ucg_context_h context,
                               const ucp_worker_params_t *params,
                               ucp_worker_h *worker_p);

/** The same as `ucp_worker_progress`: both advance UCP's operations and the collectives. */
unsigned int ucg_worker_progress(ucp_worker_h worker);

/** Makes this worker's side of a group. It contacts nobody, and keeps none of the arrays. */
ucs_status_t ucg_group_create(ucp_worker_h worker,
                              const ucg_group_params_t *params,
                              ucg_group_h *group_p);

/**
 * Ends a group with all its collective handles. Collectives that still run are cancelled; their
 * callbacks run in a later progress call, and their requests must still be freed.
 */
void ucg_group_destroy(ucg_group_h group);

/** The same as `ucg_worker_progress` on the group's worker. */
unsigned int ucg_group_progress(ucg_group_h group);

/** Reads one of the group's counters, which a `ferrolane_ucg_counter` names. */
ucs_status_t ferrolane_ucg_group_counter(ucg_group_h group,
                                         unsigned int counter,
                                         uint64_t *value_p);

/** Returns `UCS_INPROGRESS`, or how the collective has ended. It makes no progress. */
ucs_status_t ucg_request_check_status(void *request);

/**
 * Ends a collective with `UCS_ERR_CANCELED`, here and on the members that still need this one,
 * unless it has ended already. Wait for the request as usual. The group stays usable.
 */
void ucg_request_cancel(ucp_worker_h worker, void *request);

/** Gives a request back. A collective that runs goes on, but its callback will not run. */
void ucg_request_free(void *request);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif
