/* The macros and the variadic function of log_def.h. */

#ifndef UCS_DEBUG_LOG_INLINE_H
#define UCS_DEBUG_LOG_INLINE_H

#include <ucs/debug/log_def.h>

/* Lines more verbose than this are left out at compile time. */
#ifndef UCS_MAX_LOG_LEVEL
#define UCS_MAX_LOG_LEVEL UCS_LOG_LEVEL_LAST
#endif

BEGIN_C_DECLS

/** Logs a `printf` message of up to 4095 bytes, if the component's level lets it pass. */
void ucs_log_dispatch(const char *file, unsigned line, const char *function, ucs_log_level_t level,
                      ucs_log_component_config_t *comp_conf, const char *format, ...)
    UCS_F_PRINTF(6, 7);

END_C_DECLS

#define ucs_log_component_is_enabled(level, component) \
    ((level) <= UCS_MAX_LOG_LEVEL && \
     (level) <= ((const ucs_log_component_config_t *)(component))->log_level)

/** Logs under a component of the caller's. The message is evaluated only if it will appear. */
#define ucs_log_component(level, component, ...) \
    (ucs_log_component_is_enabled(level, component) \
         ? ucs_log_dispatch(__FILE__, __LINE__, __func__, (ucs_log_level_t)(level), component, \
                            __VA_ARGS__) \
         : (void)0)

/* These follow UCX_LOG_LEVEL. */
#define ucs_log_is_enabled(level) \
    (ucs_global_opts_init(), ucs_log_component_is_enabled(level, &ucs_global_opts.log_component))
#define ucs_log(level, ...) \
    (ucs_global_opts_init(), ucs_log_component(level, &ucs_global_opts.log_component, __VA_ARGS__))
#define ucs_error(...) ucs_log(UCS_LOG_LEVEL_ERROR, __VA_ARGS__)
#define ucs_warn(...) ucs_log(UCS_LOG_LEVEL_WARN, __VA_ARGS__)
#define ucs_diag(...) ucs_log(UCS_LOG_LEVEL_DIAG, __VA_ARGS__)
#define ucs_info(...) ucs_log(UCS_LOG_LEVEL_INFO, __VA_ARGS__)
#define ucs_debug(...) ucs_log(UCS_LOG_LEVEL_DEBUG, __VA_ARGS__)
#define ucs_trace(...) ucs_log(UCS_LOG_LEVEL_TRACE, __VA_ARGS__)
#define ucs_trace_req(...) ucs_log(UCS_LOG_LEVEL_TRACE_REQ, __VA_ARGS__)
#define ucs_trace_data(...) ucs_log(UCS_LOG_LEVEL_TRACE_DATA, __VA_ARGS__)
#define ucs_trace_async(...) ucs_log(UCS_LOG_LEVEL_TRACE_ASYNC, __VA_ARGS__)
#define ucs_trace_poll(...) ucs_log(UCS_LOG_LEVEL_TRACE_POLL, __VA_ARGS__)

#endif
