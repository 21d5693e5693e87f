//! The link over a stream of bytes, such as a UART.

use core::ffi::c_void;
use core::ptr::NonNull;

use ferrolane_core::Millis;
use ferrolane_core::bare::{Limits, SerialPort, Uart, widen_time};

use super::worker::Firmware;
use super::{board, link, shared_link};
use crate::abi::*;
use crate::ucp::api_fn::{ApiFn, invalid};

// The arena is sized for the other kind of link, and `FERROLANE_SERIAL_SIZE` has these numbers.
const _: () = assert!(
    Limits::port_size::<Firmware, SerialPort<Hooks>>() <= shared_link::PORT_SIZE
        && SerialPort::<Hooks>::OVERHEAD <= 768
        && SerialPort::<Hooks>::SLOT <= 144
);

/// One end of a link over a stream of bytes. See docs/serial.md.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ferrolane_serial_link_t {
    /// All the memory of the link, at any alignment: see `FERROLANE_SERIAL_SIZE`.
    pub buffer: *mut c_void,
    pub size: usize,
    /// A power of two from 512 to 32768. A frame takes up to a quarter. The two ends may differ.
    pub ring: usize,
    /// For how many milliseconds the other end may leave probes unanswered. Zero is for ever.
    pub silence_limit: u32,
    pub arg: *mut c_void,
    /// Each moves as many bytes as it can at once, and returns their number. It gets `arg`, and must
    /// not call the library.
    pub read: Option<unsafe extern "C" fn(arg: *mut c_void, to: *mut c_void, most: usize) -> usize>,
    pub write:
        Option<unsafe extern "C" fn(arg: *mut c_void, from: *const c_void, most: usize) -> usize>,
}

struct Hooks {
    arg: *mut c_void,
    read: unsafe extern "C" fn(*mut c_void, *mut c_void, usize) -> usize,
    write: unsafe extern "C" fn(*mut c_void, *const c_void, usize) -> usize,
}

impl Uart for Hooks {
    fn read(&self, into: &mut [u8]) -> usize {
        // SAFETY: the hook gets its own argument, and that much room.
        unsafe { (self.read)(self.arg, into.as_mut_ptr().cast(), into.len()) }
    }

    fn write(&self, bytes: &[u8]) -> usize {
        // SAFETY: the hook gets its own argument, and that many bytes.
        unsafe { (self.write)(self.arg, bytes.as_ptr().cast(), bytes.len()) }.min(bytes.len())
    }

    fn now(&self, earlier: Millis) -> Millis {
        board::setup().map_or(earlier, |setup| widen_time(setup.milliseconds(), earlier))
    }
}

/// Gives a worker a link for the rest of its life, to another board or to a Linux program. `peer_p`
/// is as for `ferrolane_worker_add_shared_link`. Bytes move only inside calls of the library.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferrolane_worker_add_serial_link(
    worker: ucp_worker_h,
    link: *const ferrolane_serial_link_t,
    peer_p: *mut *mut ucp_address_t,
) -> ucs_status_t {
    // SAFETY: each is null or valid, and the firmware leaves the buffer to the link.
    ApiFn("ferrolane_worker_add_serial_link").status(|api| unsafe {
        let ferrolane_serial_link_t { buffer, size, ring, silence_limit, arg, read, write } =
            *api.input(link, "link")?;
        let start = NonNull::new(buffer.cast()).ok_or_else(|| api.null("buffer"))?;
        let (read, write) = read.zip(write).ok_or_else(|| api.null("read or write"))?;
        let buffer = NonNull::slice_from_raw_parts(start, size);
        let limit = (silence_limit > 0).then_some(silence_limit.into());
        let port = SerialPort::new(buffer, ring, limit, Hooks { arg, read, write });
        let port = port.ok_or_else(|| {
            invalid!(
                api,
                "cannot make rings of {ring} bytes in {size}; \
                 pass a power of two from 512 to 32768, and at least FERROLANE_SERIAL_SIZE(ring, 1)"
            )
        })?;
        link::add(api, worker, (port.longest_frame(), port), peer_p)
    })
}
