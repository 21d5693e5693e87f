//! Log lines from C callers. `ffi/c/log.c` formats them, since Rust cannot define a variadic.

use core::ffi::{c_char, c_uint};

use ferrolane_core::Level;

use super::c_text;
use super::global_opts::ucs_global_opts_init;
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
    ucs_global_opts_init();
    // SAFETY: each pointer is null or valid during the call.
    let (path, component, message) =
        unsafe { (c_text::text(file), component.as_ref(), c_text::text(message)) };
    let mut name = String::new();
    if let Some(component) = component {
        if level > component.log_level && (level as usize) < LEVELS.len() {
            return;
        }
        name.extend(component.name.iter().take_while(|&&c| c != 0).map(|&c| char::from(c as u8)));
    }
    let level = LEVELS.get(level as usize).copied().unwrap_or(Level::Info);
    let file_name = path.rsplit('/').next().unwrap_or_default();
    for text in message.lines() {
        ferrolane::internal::log::write(level, format_args!("{file_name}:{line} {name}: {text}"));
    }
}
