//! Log lines.

use std::fmt;

pub use ferrolane_core::Level;

pub fn enabled(level: Level) -> bool {
    level <= Level::Warn
}

pub fn write(level: Level, text: fmt::Arguments<'_>) {
    println!("UCX {level:?} {text}");
}

/// Writes one line, as in `log!(Warn, "no device named {name}")`.
#[macro_export]
macro_rules! log {
    ($level:ident, $($text:tt)*) => {
        if $crate::log::enabled($crate::log::Level::$level) {
            $crate::log::write($crate::log::Level::$level, format_args!($($text)*));
        }
    };
}
