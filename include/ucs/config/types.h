/* Values that settings take.
 * Written by `make headers` from ffi/src: make changes there. */

#ifndef UCS_CONFIG_TYPES_H
#define UCS_CONFIG_TYPES_H

#include <ucs/sys/compiler_def.h>
#include <ucs/sys/system_types.h>

/** How much a log line matters. A larger value is more verbose. */
typedef enum UCS_E_WORD {
    UCS_LOG_LEVEL_FATAL = 0,
    UCS_LOG_LEVEL_ERROR = 1,
    UCS_LOG_LEVEL_WARN = 2,
    UCS_LOG_LEVEL_DIAG = 3,
    UCS_LOG_LEVEL_INFO = 4,
    UCS_LOG_LEVEL_DEBUG = 5,
    UCS_LOG_LEVEL_TRACE = 6,
    UCS_LOG_LEVEL_TRACE_REQ = 7,
    UCS_LOG_LEVEL_TRACE_DATA = 8,
    UCS_LOG_LEVEL_TRACE_ASYNC = 9,
    UCS_LOG_LEVEL_TRACE_FUNC = 10,
    UCS_LOG_LEVEL_TRACE_POLL = 11,
    UCS_LOG_LEVEL_LAST = 12,
    /** Marks a line that is to appear at every setting. */
    UCS_LOG_LEVEL_PRINT = 13,
} ucs_log_level_t;

/** How background events reach their owner. */
typedef enum UCS_E_WORD {
    UCS_ASYNC_MODE_SIGNAL = 0,
    UCS_ASYNC_MODE_THREAD = 1,
    UCS_ASYNC_MODE_THREAD_SPINLOCK = UCS_ASYNC_MODE_THREAD,
    UCS_ASYNC_MODE_THREAD_MUTEX = 2,
    UCS_ASYNC_MODE_POLL = 3,
    UCS_ASYNC_MODE_LAST = 4,
} ucs_async_mode_t;

/** A switch that can also be set to "try" or "auto". */
enum UCS_E_WORD ucs_ternary_auto_value {
    UCS_NO = 0,
    UCS_YES = 1,
    UCS_TRY = 2,
    UCS_AUTO = 3,
    UCS_TERNARY_LAST = 4,
};

/** A switch that can also be set to "auto". */
enum UCS_E_WORD ucs_on_off_auto_value {
    UCS_CONFIG_OFF = 0,
    UCS_CONFIG_ON = 1,
    UCS_CONFIG_AUTO = 2,
    UCS_CONFIG_ON_OFF_LAST = 3,
};

/** Reactions to a crash. Ferrolane installs no signal handlers and takes none of them. */
typedef enum UCS_E_WORD {
    UCS_HANDLE_ERROR_BACKTRACE = 0,
    UCS_HANDLE_ERROR_FREEZE = 1,
    UCS_HANDLE_ERROR_DEBUG = 2,
    UCS_HANDLE_ERROR_NONE = 3,
    UCS_HANDLE_ERROR_LAST = 4,
} ucs_handle_error_t;

/** What a listing of settings contains. */
typedef enum UCS_E_WORD {
    /** One `NAME=value` line for each setting. */
    UCS_CONFIG_PRINT_CONFIG = (1 << 0),
    /** The title, as a comment. */
    UCS_CONFIG_PRINT_HEADER = (1 << 1),
    /** A comment that explains each setting. */
    UCS_CONFIG_PRINT_DOC = (1 << 2),
    /** Also the settings that are normally left out. */
    UCS_CONFIG_PRINT_HIDDEN = (1 << 3),
    /** A `#` before each setting that still has its default. */
    UCS_CONFIG_PRINT_COMMENT_DEFAULT = (1 << 4),
} ucs_config_print_flags_t;

/** How to read the names of an allow list. */
typedef enum UCS_E_WORD {
    /** Written as "all"; there are no names. */
    UCS_CONFIG_ALLOW_LIST_ALLOW_ALL = 0,
    /** Only these names. */
    UCS_CONFIG_ALLOW_LIST_ALLOW = 1,
    /** Written with a leading `^`: everything except these names. */
    UCS_CONFIG_ALLOW_LIST_NEGATE = 2,
} ucs_config_allow_list_mode_t;

typedef enum ucs_ternary_auto_value ucs_ternary_auto_value_t;

typedef enum ucs_on_off_auto_value ucs_on_off_auto_value_t;

/** A list of strings. */
typedef struct {
    char **names;
    unsigned int count;
    /** Non-zero if the text held more items than were kept. */
    unsigned int truncated;
} ucs_config_names_array_t;

/** A choice among named things. */
typedef struct {
    ucs_config_names_array_t array;
    ucs_config_allow_list_mode_t mode;
} ucs_config_allow_list_t;

/** A borrowed socket address with its size. */
struct ucs_sock_addr {
    const struct sockaddr *addr;
    ucs_socklen_t addrlen;
};

typedef struct ucs_sock_addr ucs_sock_addr_t;

/** The name and verbosity under which a library logs. */
struct ucs_log_component_config {
    ucs_log_level_t log_level;
    char name[16];
    /** Ferrolane does not read it. */
    const char *file_filter;
};

typedef struct ucs_log_component_config ucs_log_component_config_t;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/** Indexed by `ucs_async_mode_t`. */
extern const char * ucs_async_mode_names[5];

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#include <ucs/config/types_inline.h>

#endif
