//! The settings that the logging macros read.

use core::ffi::c_char;
use std::sync::Once;

use crate::abi::{UCS_LOG_LEVEL_TRACE_POLL, ucs_log_component_config_t};

/// Settings of the whole process.
#[repr(C)]
pub struct ucs_global_opts_t {
    /// What `ucs_log` and its short forms log under.
    pub log_component: ucs_log_component_config_t,
    /// Zero. UCX keeps settings here for parts that Ferrolane lacks, and programs copy all of it.
    pub reserved: [u64; 52],
}

/// The one instance. Until `ucs_global_opts_init` has run it lets every level through, so that a
/// program built with UCX's macros reaches `ucs_log_dispatch`, which runs it and then decides.
#[unsafe(no_mangle)]
pub static mut ucs_global_opts: ucs_global_opts_t = ucs_global_opts_t {
    log_component: ucs_log_component_config_t {
        log_level: UCS_LOG_LEVEL_TRACE_POLL,
        name: {
            let mut name = [0; 16];
            (name[0], name[1], name[2]) = (b'U' as c_char, b'C' as c_char, b'X' as c_char);
            name
        },
        file_filter: c"*".as_ptr(),
    },
    reserved: [0; 52],
};

/// Applies `UCX_LOG_LEVEL` to `ucs_global_opts`, once. The logging macros call it themselves,
/// since the library does no work at load time.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_global_opts_init() {
    static DONE: Once = Once::new();
    DONE.call_once(|| {
        let level = ferrolane::internal::log::level();
        // SAFETY: readers come through this function, and `Once` holds them back until it is done.
        unsafe { ucs_global_opts.log_component.log_level = level as _ };
    });
}
