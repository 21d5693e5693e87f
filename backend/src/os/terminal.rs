//! Serial devices in raw mode: eight bits, no parity, one stop bit and no flow control.

use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;

use super::checked;

macro_rules! rates {
    ($($baud:literal $code:ident)*) => { [$(($baud, libc::$code)),*] };
}

/// Below these, probes alone would fill the line.
pub const RATES: [(u32, libc::speed_t); 21] = rates! {
    1200 B1200 2400 B2400 4800 B4800 9600 B9600 19200 B19200 38400 B38400 57600 B57600
    115_200 B115200 230_400 B230400 460_800 B460800 500_000 B500000 576_000 B576000
    921_600 B921600 1_000_000 B1000000 1_152_000 B1152000 1_500_000 B1500000 2_000_000 B2000000
    2_500_000 B2500000 3_000_000 B3000000 3_500_000 B3500000 4_000_000 B4000000
};

fn settings(device: &File) -> io::Result<libc::termios> {
    let mut settings = MaybeUninit::zeroed();
    // SAFETY: the call fills the struct, for which zeros are valid too.
    unsafe {
        checked(libc::tcgetattr(device.as_raw_fd(), settings.as_mut_ptr()))
            .map_err(|_| io::Error::new(io::ErrorKind::InvalidInput, "it is no serial device"))?;
        Ok(settings.assume_init())
    }
}

/// The device never blocks, and is locked against others who ask.
pub fn open(path: &str, baud: u32) -> io::Result<File> {
    let flags = libc::O_NOCTTY | libc::O_NONBLOCK;
    let device = File::options().read(true).write(true).custom_flags(flags).open(path)?;
    let (fd, mut raw) = (device.as_raw_fd(), settings(&device)?);
    let wrong_rate =
        || io::Error::new(io::ErrorKind::InvalidInput, format!("it cannot run at {baud} baud"));
    let (_, speed) = RATES.into_iter().find(|&(rate, _)| rate == baud).ok_or_else(wrong_rate)?;
    // SAFETY: the calls take a descriptor, and settings that outlive them.
    unsafe {
        checked(libc::flock(fd, libc::LOCK_EX | libc::LOCK_NB))
            .map_err(|_| io::Error::new(io::ErrorKind::ResourceBusy, "another program uses it"))?;
        libc::cfmakeraw(&mut raw);
        raw.c_iflag &= !(libc::IXOFF | libc::IXANY | libc::INPCK);
        raw.c_cflag = raw.c_cflag & !(libc::CSTOPB | libc::CRTSCTS) | libc::CLOCAL | libc::CREAD;
        // A read of nothing then means that the device has hung up.
        (raw.c_cc[libc::VMIN], raw.c_cc[libc::VTIME]) = (1, 0);
        // The libc crate ties cfsetspeed to a symbol version, which `cc -static` cannot link.
        raw.c_cflag = raw.c_cflag & !(libc::CBAUD | libc::CIBAUD) | speed;
        checked(libc::tcsetattr(fd, libc::TCSANOW, &raw))?;
        if settings(&device)?.c_cflag & libc::CBAUD != speed {
            return Err(wrong_rate());
        }
        libc::tcflush(fd, libc::TCIFLUSH);
    }
    Ok(device)
}

/// Drops what has not left yet. Closing would wait for it.
pub fn discard_output(device: &File) {
    // SAFETY: the call takes no pointer.
    unsafe { libc::tcflush(device.as_raw_fd(), libc::TCOFLUSH) };
}
