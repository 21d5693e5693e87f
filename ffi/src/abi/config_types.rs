//! Values that settings take.

use core::ffi::{c_char, c_uint};

use super::{sockaddr, socklen_t};

c_enum! {
    /// How much a log line matters. A larger value is more verbose.
    pub enum ucs_log_level_t: c_uint {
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
        /// Marks a line that is to appear at every setting.
        UCS_LOG_LEVEL_PRINT = 13,
    }
}

c_enum! {
    /// How background events reach their owner.
    pub enum ucs_async_mode_t: c_uint {
        UCS_ASYNC_MODE_SIGNAL = 0,
        UCS_ASYNC_MODE_THREAD = 1,
        UCS_ASYNC_MODE_THREAD_SPINLOCK = UCS_ASYNC_MODE_THREAD,
        UCS_ASYNC_MODE_THREAD_MUTEX = 2,
        UCS_ASYNC_MODE_POLL = 3,
        UCS_ASYNC_MODE_LAST = 4,
    }
}

c_enum! {
    /// A switch that can also be set to "try" or "auto".
    pub enum ucs_ternary_auto_value: c_uint {
        UCS_NO = 0,
        UCS_YES = 1,
        UCS_TRY = 2,
        UCS_AUTO = 3,
        UCS_TERNARY_LAST = 4,
    }
}
pub type ucs_ternary_auto_value_t = ucs_ternary_auto_value;

c_enum! {
    /// A switch that can also be set to "auto".
    pub enum ucs_on_off_auto_value: c_uint {
        UCS_CONFIG_OFF = 0,
        UCS_CONFIG_ON = 1,
        UCS_CONFIG_AUTO = 2,
        UCS_CONFIG_ON_OFF_LAST = 3,
    }
}
pub type ucs_on_off_auto_value_t = ucs_on_off_auto_value;

c_enum! {
    /// Reactions to a crash. Ferrolane installs no signal handlers and takes none of them.
    pub enum ucs_handle_error_t: c_uint {
        UCS_HANDLE_ERROR_BACKTRACE = 0,
        UCS_HANDLE_ERROR_FREEZE = 1,
        UCS_HANDLE_ERROR_DEBUG = 2,
        UCS_HANDLE_ERROR_NONE = 3,
        UCS_HANDLE_ERROR_LAST = 4,
    }
}

c_enum! {
    /// What a listing of settings contains.
    pub enum ucs_config_print_flags_t: c_uint {
        /// One `NAME=value` line for each setting.
        UCS_CONFIG_PRINT_CONFIG = 1 << 0,
        /// The title, as a comment.
        UCS_CONFIG_PRINT_HEADER = 1 << 1,
        /// A comment that explains each setting.
        UCS_CONFIG_PRINT_DOC = 1 << 2,
        /// Also the settings that are normally left out.
        UCS_CONFIG_PRINT_HIDDEN = 1 << 3,
        /// A `#` before each setting that still has its default.
        UCS_CONFIG_PRINT_COMMENT_DEFAULT = 1 << 4,
    }
}

/// A list of strings.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucs_config_names_array_t {
    pub names: *mut *mut c_char,
    pub count: c_uint,
    /// Non-zero if the text held more items than were kept.
    pub truncated: c_uint,
}

c_enum! {
    /// How to read the names of an allow list.
    pub enum ucs_config_allow_list_mode_t: c_uint {
        /// Written as "all"; there are no names.
        UCS_CONFIG_ALLOW_LIST_ALLOW_ALL = 0,
        /// Only these names.
        UCS_CONFIG_ALLOW_LIST_ALLOW = 1,
        /// Written with a leading `^`: everything except these names.
        UCS_CONFIG_ALLOW_LIST_NEGATE = 2,
    }
}

/// A choice among named things.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucs_config_allow_list_t {
    pub array: ucs_config_names_array_t,
    pub mode: ucs_config_allow_list_mode_t,
}

/// A borrowed socket address with its size.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucs_sock_addr {
    pub addr: *const sockaddr,
    pub addrlen: socklen_t,
}
pub type ucs_sock_addr_t = ucs_sock_addr;

/// The name and verbosity under which a library logs.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucs_log_component_config {
    pub log_level: ucs_log_level_t,
    pub name: [c_char; 16],
    /// Ferrolane does not read it.
    pub file_filter: *const c_char,
}
pub type ucs_log_component_config_t = ucs_log_component_config;
