//! Reads another thread's data structures while that thread runs. The kernel copies each page, so a
//! stale pointer cannot fault, and the read is no data race in Rust's memory model.
//!
//! The copy goes through a pipe, since sandboxes forbid `process_vm_readv`.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use ferrolane_core::inspect::Peek;

/// No page is smaller, and an empty pipe takes this much at once.
const PAGE: usize = 4096;
const KEPT: usize = 64;
/// A snapshot that takes longer is cut short, because peers wait for the service thread.
const MOST_TIME: Duration = Duration::from_millis(500);

struct Page {
    start: Option<usize>,
    bytes: [u8; PAGE],
}

pub struct Snapshot {
    pipe: (PipeReader, PipeWriter),
    pages: RefCell<Vec<Page>>,
    deadline: Cell<Instant>,
    reads: Cell<u32>,
    is_late: Cell<bool>,
}

impl Snapshot {
    pub fn new() -> io::Result<Snapshot> {
        let pages = (0..KEPT).map(|_| Page { start: None, bytes: [0; PAGE] }).collect();
        let (deadline, reads, is_late) = (Instant::now().into(), 0.into(), false.into());
        Ok(Snapshot { pipe: io::pipe()?, pages: RefCell::new(pages), deadline, reads, is_late })
    }

    /// Forgets the pages copied so far, and starts the time limit again.
    pub fn restart(&self) -> &Snapshot {
        for page in self.pages.borrow_mut().iter_mut() {
            page.start = None;
        }
        self.deadline.set(Instant::now() + MOST_TIME);
        self.is_late.set(false);
        self
    }

    /// Whether this snapshot ran out of time. From then on every list appears to end.
    pub fn is_late(&self) -> bool {
        self.is_late.get()
    }

    fn copy(&self, start: usize, into: &mut [u8; PAGE]) {
        let (mut reader, writer) = (&self.pipe.0, self.pipe.1.as_raw_fd());
        // SAFETY: the kernel checks the address. A direct call bypasses sanitizers' wrappers, which
        // would object to freed memory.
        let copied = unsafe { libc::syscall(libc::SYS_write, writer, start, PAGE) };
        into.fill(0);
        _ = reader.read_exact(&mut into[..copied.max(0) as usize]);
    }
}

impl Peek for Snapshot {
    fn peek(&self, address: usize, into: &mut [u8]) {
        self.reads.set(self.reads.get().wrapping_add(1));
        if self.reads.get().is_multiple_of(256) && Instant::now() > self.deadline.get() {
            self.is_late.set(true);
        }
        let (offset, page) = (address % PAGE, &mut self.pages.borrow_mut()[address / PAGE % KEPT]);
        // Fields are aligned, so a read across two pages comes from a stale pointer.
        if self.is_late() || offset + into.len() > PAGE {
            return;
        }
        if page.start.replace(address - offset) != Some(address - offset) {
            self.copy(address - offset, &mut page.bytes);
        }
        into.copy_from_slice(&page.bytes[offset..][..into.len()]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_copies_what_is_there_and_survives_what_is_not() {
        let (snapshot, word) = (Snapshot::new().unwrap(), Box::new(0x1122_3344_u32));
        let read = |address| {
            let mut bytes = [0; 4];
            snapshot.restart().peek(address, &mut bytes);
            u32::from_ne_bytes(bytes)
        };
        assert_eq!([8, usize::MAX, usize::MAX - 7].map(read), [0; 3]);
        assert_eq!(read((&raw const *word).expose_provenance()), *word);
    }
}
