/* Settings of the whole process.
 * Written by `make headers` from ffi/src: make changes there. */

#ifndef UCS_CONFIG_GLOBAL_OPTS_H
#define UCS_CONFIG_GLOBAL_OPTS_H

#include <ucs/config/types.h>
#include <ucs/type/status.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/** Settings of the whole process. */
typedef struct {
    /** What `ucs_log` and its short forms log under. */
    ucs_log_component_config_t log_component;
    /**
     * Zero. UCX keeps settings here for parts that Ferrolane lacks, and programs copy all of it.
     */
    uint64_t reserved[52];
} ucs_global_opts_t;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * The one instance. Until `ucs_global_opts_init` has run it lets every level through, so that a
 * program built with UCX's macros reaches `ucs_log_dispatch`, which runs it and then decides.
 */
extern ucs_global_opts_t ucs_global_opts;

/**
 * Applies `UCX_LOG_LEVEL` to `ucs_global_opts`, once. The logging macros call it themselves,
 * since the library does no work at load time.
 */
void ucs_global_opts_init(void);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif
