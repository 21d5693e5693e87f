/* The UCP API: tagged and active messages, streams, remote memory and atomics.
 * Written by `make headers` from ffi/src: make changes there. */

#ifndef UCP_API_UCP_H
#define UCP_API_UCP_H

#include <ucp/api/ucp_def.h>
#include <ucp/api/ucp_compat.h>
#include <ucp/api/ucp_version.h>
#include <stdio.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Reads settings from the `ucx.conf` files, then `filename` if it exists, then the environment.
 *
 * With the `env_prefix` "MPI", `MPI_UCX_TLS` overrides `UCX_TLS`. A value that does not parse
 * gives `UCS_ERR_INVALID_PARAM`. Pass the result to `ucp_config_release` when done.
 *
 * # Safety
 * `env_prefix` and `filename` are each a string or NULL. `config_p` can be written to.
 */
ucs_status_t ucp_config_read(const char *env_prefix, const char *filename, ucp_config_t **config_p);

/**
 * Frees settings. Contexts made from them are not affected.
 *
 * # Safety
 * `config` came from `ucp_config_read` and is not used again.
 */
void ucp_config_release(ucp_config_t *config);

/**
 * Changes one setting, named as "TLS" or "FERROLANE_FAILOVER".
 *
 * A setting of UCX that has no effect here is accepted. An unknown name or a value that does not
 * parse gives `UCS_ERR_INVALID_PARAM` and changes nothing.
 *
 * # Safety
 * `config` came from `ucp_config_read` and no other thread uses it. `name` and `value` are strings.
 */
ucs_status_t ucp_config_modify(ucp_config_t *config, const char *name, const char *value);

/**
 * Writes settings to `stream`, in the syntax of `ucx.conf`.
 *
 * With `UCS_CONFIG_PRINT_CONFIG` alone, every line is `UCX_NAME=value`. Any further flag adds
 * the `FERROLANE_` settings.
 *
 * # Safety
 * `config` came from `ucp_config_read`, `stream` is open for writing, and `title` is a string or
 * NULL.
 */
void ucp_config_print(const ucp_config_t *config,
                      FILE *stream,
                      const char *title,
                      ucs_config_print_flags_t print_flags);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#include <ucp/api/ucp_inline.h>

#endif
