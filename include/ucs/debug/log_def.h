/* Logging.
 * Written by `make headers` from ffi/src: make changes there. */

#ifndef UCS_DEBUG_LOG_DEF_H
#define UCS_DEBUG_LOG_DEF_H

#include <ucs/config/global_opts.h>
#include <stdarg.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/** Indexed by `ucs_log_level_t`. */
extern const char * ucs_log_level_names[14];

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#include <ucs/debug/log_inline.h>

#endif
