//! Log lines from C callers. `ffi/c/log.c` formats them, since Rust cannot define a variadic.

use core::ffi::{c_char, c_uint};

use ferrolane_core::Level;

use super::c_text;
use crate::abi::{ucs_log_component_config_t, ucs_log_level_t};

const LEVELS: [Level; 12] = [
    Level::Fatal,
    Level::Error,
    Level::Warn,
    Level::Diag,
    Level::Info,
    Level::Debug,
    Level::Trace,
    Level::Request,
    Level::Data,
    Level::Async,
    Level::Func,
    Level::Poll,
];

/// The underscore keeps it out of every export list.
#[unsafe(no_mangle)]
unsafe extern "C" fn _ferrolane_log_message(
    file: *const c_char,
    line: c_uint,
    level: ucs_log_level_t,
    component: *const ucs_log_component_config_t,
    message: *const c_char,
) {
    // SAFETY: each pointer is null or valid during the call.
    let (path, component, message) =
        unsafe { (c_text::text(file), component.as_ref(), c_text::text(message)) };
    let mut name = String::new();
    if let Some(component) = component {
        let is_filtered = !component.file_filter.is_null() && !file.is_null()
            // SAFETY: both are C strings.
            && unsafe { libc::fnmatch(component.file_filter, file, 0) } != 0;
        if is_filtered || (level > component.log_level && (level as usize) < LEVELS.len()) {
            return;
        }
        name.extend(component.name.iter().take_while(|&&c| c != 0).map(|&c| char::from(c as u8)));
    }
    let level = LEVELS.get(level as usize).copied().unwrap_or(Level::Info);
    let file_name = path.rsplit('/').next().unwrap_or_default();
    for text in message.lines() {
        ferrolane::log::write(level, format_args!("{file_name}:{line} {name}: {text}"));
    }
}
