/* Stable Rust cannot define a variadic function, so this one formats and hands over. */
#include <ucs/debug/log_def.h>

void _ferrolane_log_message(const char *file, unsigned line, ucs_log_level_t level,
                            const ucs_log_component_config_t *component, const char *message);

void ucs_log_dispatch(const char *file, unsigned line, const char *function, ucs_log_level_t level,
                      ucs_log_component_config_t *comp_conf, const char *format, ...)
{
    char message[4096] = "";
    va_list arguments;

    (void)function;
    if (format != NULL) {
        va_start(arguments, format);
        vsnprintf(message, sizeof(message), format, arguments);
        va_end(arguments);
    }
    _ferrolane_log_message(file, line, level, comp_conf, message);
}
