//! A serial device that may be unplugged, and is opened again when it is back.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::time::{Duration, Instant};

use crate::config::SerialDevice;
use crate::log;
use crate::os::{must_wait, terminal};

const REOPEN_EVERY: Duration = Duration::from_millis(200);

pub struct Device {
    pub name: SerialDevice,
    file: Option<File>,
    next_try: Instant,
    /// The error of the last attempt to open it. Each kind of error gets one warning.
    failure: Option<ErrorKind>,
}

impl Device {
    pub fn open(name: &SerialDevice) -> io::Result<Device> {
        let may_pass = [ErrorKind::NotFound, ErrorKind::ResourceBusy];
        let opened = match terminal::open(&name.path, name.baud) {
            Err(error) if !may_pass.contains(&error.kind()) => return Err(error),
            opened => opened,
        };
        let mut device =
            Device { name: name.clone(), file: None, next_try: Instant::now(), failure: None };
        device.note_try(opened);
        Ok(device)
    }

    fn note_try(&mut self, opened: io::Result<File>) {
        let before =
            std::mem::replace(&mut self.failure, opened.as_ref().err().map(io::Error::kind));
        if let Err(error) = &opened
            && self.failure != before
        {
            log!(Warn, "waiting for the serial device {}: {error}", self.name.path);
        }
        (self.file, self.next_try) = (opened.ok(), Instant::now() + REOPEN_EVERY);
    }

    pub fn descriptor(&self) -> Option<RawFd> {
        self.file.as_ref().map(File::as_raw_fd)
    }

    /// Returns when to call again, if the device is still missing.
    pub fn reopen(&mut self) -> Option<Instant> {
        if self.file.is_none() && Instant::now() >= self.next_try {
            self.note_try(terminal::open(&self.name.path, self.name.baud));
        }
        self.file.is_none().then_some(self.next_try)
    }

    pub fn read(&mut self, into: &mut [u8]) -> usize {
        self.transfer(|file| file.read(into))
    }

    pub fn write(&mut self, bytes: &[u8]) -> usize {
        self.transfer(|file| file.write(bytes))
    }

    pub fn discard_output(&self) {
        if let Some(file) = &self.file {
            terminal::discard_output(file);
        }
    }

    fn transfer(&mut self, call: impl FnOnce(&mut File) -> io::Result<usize>) -> usize {
        let error = match self.file.as_mut().map(call) {
            Some(Ok(0)) => ErrorKind::UnexpectedEof.into(),
            Some(Ok(length)) => return length,
            Some(Err(error)) if !must_wait(&error) => error,
            _ => return 0,
        };
        log!(Diag, "lost the serial device {}: {error}", self.name.path);
        (self.file, self.next_try) = (None, Instant::now() + REOPEN_EVERY);
        0
    }
}
