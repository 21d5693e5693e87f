/* The macros and the inline function of ucp.h. */

#ifndef UCP_API_UCP_INLINE_H
#define UCP_API_UCP_INLINE_H

#include <ucp/api/ucp.h>

/** The datatype of consecutive elements of `size` bytes. It need not be destroyed. */
#define ucp_dt_make_contig(size) \
    (UCP_DATATYPE_CONTIG | ((ucp_datatype_t)(size) << UCP_DATATYPE_SHIFT))

/** The datatype of an array of `ucp_dt_iov_t`. */
#define ucp_dt_make_iov() ((ucp_datatype_t)UCP_DATATYPE_IOV)

/** The datatype of a `ucp_dt_local_sgl_t` or a `ucp_dt_remote_sgl_t`. */
#define ucp_dt_make_sgl() ((ucp_datatype_t)UCP_DATATYPE_SGL)

/**
 * Makes a context, which `ucp_cleanup` ends. With a null `config`, settings come from the
 * environment.
 */
static inline ucs_status_t ucp_init(const ucp_params_t *params, const ucp_config_t *config,
                                    ucp_context_h *context_p)
{
    return ucp_init_version(UCP_API_MAJOR, UCP_API_MINOR, params, config, context_p);
}

#endif
