//! Serial devices in raw mode: eight bits, no parity, one stop bit and no flow control.

use std::fs::File;
use std::io::{self, ErrorKind};

use rustix::fs::{FlockOperation, Mode, OFlags};
use rustix::termios::{
    self, ControlModes, InputModes, OptionalActions, QueueSelector, SpecialCodeIndex, Termios,
};

/// In baud. At a lower rate, keepalive probes alone would fill the line.
pub const RATES: [u32; 21] = [
    1200, 2400, 4800, 9600, 19200, 38400, 57600, 115_200, 230_400, 460_800, 500_000, 576_000,
    921_600, 1_000_000, 1_152_000, 1_500_000, 2_000_000, 2_500_000, 3_000_000, 3_500_000,
    4_000_000,
];

fn settings(device: &File) -> io::Result<Termios> {
    termios::tcgetattr(device)
        .map_err(|_| io::Error::new(ErrorKind::InvalidInput, "it is no serial device"))
}

/// Opens the device non-blocking, and takes its advisory lock.
pub fn open(path: &str, baud: u32) -> io::Result<File> {
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let device = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    let mut wanted = settings(&device)?;
    rustix::fs::flock(&device, FlockOperation::NonBlockingLockExclusive)
        .map_err(|_| io::Error::new(ErrorKind::ResourceBusy, "another program uses it"))?;
    wanted.make_raw();
    wanted.input_modes -= InputModes::IXOFF | InputModes::IXANY | InputModes::INPCK;
    wanted.control_modes -= ControlModes::CSTOPB | ControlModes::CRTSCTS;
    wanted.control_modes |= ControlModes::CLOCAL | ControlModes::CREAD;
    // With these two, a read of zero bytes means that the device has hung up.
    wanted.special_codes[SpecialCodeIndex::VMIN] = 1;
    wanted.special_codes[SpecialCodeIndex::VTIME] = 0;
    wanted.set_speed(baud)?;
    termios::tcsetattr(&device, OptionalActions::Now, &wanted)?;
    // Compares the nominal rates, since `output_speed` may be the exact rate of the UART's divisor.
    let nominal_rate = |settings: &Termios| settings.control_modes.bits() & libc::CBAUD;
    if nominal_rate(&settings(&device)?) != nominal_rate(&wanted) {
        let text = format!("it cannot run at {baud} baud");
        return Err(io::Error::new(ErrorKind::InvalidInput, text));
    }
    _ = termios::tcflush(&device, QueueSelector::IFlush);
    Ok(device)
}

/// Drops the bytes that are not transmitted yet, for which a close would wait.
pub fn discard_output(device: &File) {
    _ = termios::tcflush(device, QueueSelector::OFlush);
}
