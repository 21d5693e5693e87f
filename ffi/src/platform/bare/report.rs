//! Text for people: log lines, panics and statuses.

use core::ffi::c_char;
use core::fmt::{self, Write};
use core::panic::PanicInfo;

use ferrolane_core::Level;

use super::board::{ferrolane_board_t, setup};
use crate::abi::ucs_status_t;

const LONGEST_LINE: usize = 200;

macro_rules! log {
    ($level:ident, $($text:tt)*) => {
        $crate::platform::write_log(ferrolane_core::Level::$level, format_args!($($text)*))
    };
}
pub(crate) use log;

#[inline(always)]
pub(crate) fn write_log(level: Level, text: fmt::Arguments<'_>) {
    setup().inspect(|setup| write(&setup.board, level, text));
}

/// Without the feature nothing reads the text, so neither it nor its formatting is in the image.
#[inline(always)]
pub(super) fn write(board: &ferrolane_board_t, level: Level, text: fmt::Arguments<'_>) {
    if cfg!(feature = "log") {
        format_line(board, level, text);
    }
}

#[inline(never)]
fn format_line(board: &ferrolane_board_t, level: Level, text: fmt::Arguments<'_>) {
    let Some(hook) = board.log else { return };
    let mut line = Line { bytes: [0; LONGEST_LINE + 1], length: 0 };
    _ = line.write_fmt(text);
    // SAFETY: the hook gets its own argument, and a string that ends in a zero.
    unsafe { hook(board.arg, level as _, line.bytes.as_ptr().cast()) };
}

/// Keeps as much as fits.
struct Line {
    bytes: [u8; LONGEST_LINE + 1],
    length: usize,
}

impl Write for Line {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for (place, byte) in self.bytes[self.length..LONGEST_LINE].iter_mut().zip(text.bytes()) {
            *place = byte;
            self.length += 1;
        }
        Ok(())
    }
}

#[panic_handler]
fn panic(info: &PanicInfo<'_>) -> ! {
    log!(Fatal, "{info}");
    if let Some(board) = setup().map(|setup| &setup.board) {
        // SAFETY: the hook gets its own argument.
        board.panic.inspect(|hook| unsafe { hook(board.arg) });
    }
    loop {
        core::hint::spin_loop();
    }
}

#[unsafe(no_mangle)]
extern "C" fn ucs_status_string(status: ucs_status_t) -> *const c_char {
    status.text().unwrap_or(c"Unknown error").as_ptr()
}
