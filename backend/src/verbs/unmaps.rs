//! Learning from the kernel, through userfaultfd, which memory the program has given up.
//!
//! A thread that unmaps watched memory waits until the event is read. It may hold any lock, the
//! allocator's too, so the reader is a thread of its own that never allocates or frees. Watching is
//! in write-protect mode with nothing protected, so no page fault ever comes here.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};

use crate::log;
use crate::sys::memory::{Mapping, page_size};
use crate::sys::{events, process};

// From linux/userfaultfd.h.
const API: u64 = 0xaa;
const USER_MODE_ONLY: i32 = 1;
const FEATURES_REMAP_REMOVE_UNMAP: u64 = 1 << 2 | 1 << 3 | 1 << 6;
const MODE_WRITE_PROTECT: u64 = 1 << 1;
const IOCTL_API: u32 = 0xc018_aa3f;
const IOCTL_REGISTER: u32 = 0xc020_aa00;
const IOCTL_WRITE_PROTECT: u32 = 0xc018_aa06;
const EVENT_REMAP: u8 = 0x14;
const MESSAGE: usize = 32;

const REMEMBERED: usize = 64;
const EVERYTHING: Range<usize> = 0..usize::MAX;

#[derive(Clone)]
struct History {
    count: usize,
    ranges: [Range<usize>; REMEMBERED],
}

/// One for the process, since the kernel lets only one descriptor watch a mapping.
struct Monitor {
    file: File,
    /// Held from before an event is read until it is noted, and never while memory is freed.
    history: Mutex<History>,
    /// A watched page that nobody uses.
    decoy: Mapping,
}

impl Monitor {
    fn start() -> io::Result<&'static Monitor> {
        // SAFETY: the call takes no pointer.
        let open = |flags: i32| unsafe {
            libc::syscall(libc::SYS_userfaultfd, libc::O_CLOEXEC | libc::O_NONBLOCK | flags) as i32
        };
        // Before the flag, in Linux 5.11, a kernel could not tell of several unmappings at once.
        let fd = open(USER_MODE_ONLY);
        if fd < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new.
        let file = unsafe { File::from_raw_fd(fd) };
        let history = Mutex::new(History { count: 0, ranges: [const { 0..0 }; REMEMBERED] });
        let monitor = Monitor { file, history, decoy: Mapping::private(page_size())? };
        monitor.control(IOCTL_API, [API, FEATURES_REMAP_REMOVE_UNMAP, 0, 0])?;
        let decoy = monitor.decoy.start().addr().get();
        monitor.watch(decoy..decoy + page_size())?;
        let monitor: &'static Monitor = Box::leak(monitor.into());
        // Starting a thread allocates, so that must be over before any other memory is watched.
        let (started, has_started) = mpsc::sync_channel(1);
        process::spawn_quiet("ferrolane-unmap", move || {
            _ = started.send(());
            while monitor.note_event() {}
            std::mem::forget(started);
        })?;
        has_started.recv().map_err(io::Error::other)?;
        Ok(monitor)
    }

    fn control(&self, request: u32, mut words: [u64; 4]) -> io::Result<()> {
        // SAFETY: each request takes a struct of at most four such words.
        let result =
            unsafe { libc::ioctl(self.file.as_raw_fd(), request as _, words.as_mut_ptr()) };
        if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }

    fn watch(&self, range: Range<usize>) -> io::Result<()> {
        self.control(
            IOCTL_REGISTER,
            [range.start as u64, range.len() as u64, MODE_WRITE_PROTECT, 0],
        )
    }

    fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns false if the program has closed the descriptor.
    fn note_event(&self) -> bool {
        _ = events::wait_readable(self.file.as_raw_fd(), None);
        let (mut history, mut message) = (self.history(), [0; MESSAGE]);
        match (&self.file).read(&mut message) {
            Ok(length) if length == MESSAGE => {}
            result => return result.is_err_and(|error| crate::sys::must_wait(&error)),
        }
        let word = |index: usize| {
            u64::from_ne_bytes(message[8 * index..][..8].try_into().unwrap_or_default()) as usize
        };
        let end = if message[0] == EVENT_REMAP { word(1) + word(3) } else { word(2) };
        let place = history.count % REMEMBERED;
        history.ranges[place] = word(1)..end;
        history.count += 1;
        true
    }

    /// The kernel sends its event after the pages are gone, and another thread may map new ones
    /// there before it is read. From the unmapping until then, this request fails with `EAGAIN`.
    fn is_up_to_date(&self) -> bool {
        let decoy = [self.decoy.start().addr().get() as u64, page_size() as u64, 0, 0];
        self.control(IOCTL_WRITE_PROTECT, decoy).is_ok()
    }
}

/// One reader's place in the history.
pub struct Watch {
    monitor: &'static Monitor,
    seen: usize,
}

impl Watch {
    pub fn new() -> Option<Watch> {
        // A forked child has neither the thread nor the watches, and starts its own.
        static MONITOR: Mutex<(u32, Option<&'static Monitor>)> = Mutex::new((0, None));
        let mut current = MONITOR.lock().unwrap_or_else(PoisonError::into_inner);
        if current.0 != std::process::id() {
            let started = Monitor::start().inspect_err(|error| {
                log!(Diag, "registrations are not cached, for lack of userfaultfd: {error}")
            });
            *current = (std::process::id(), started.ok());
        }
        current.1.map(|monitor| Watch { monitor, seen: monitor.history().count })
    }

    /// Returns whether any later change to the pages of `range` will be reported.
    pub fn cover(&self, range: Range<usize>) -> bool {
        // Whole mappings are watched, since a part would be split off, and their number is limited.
        let span = private_span(&range);
        span.is_some_and(|span| self.monitor.watch(span).is_ok())
    }

    /// Passes on every range that was given up since the last call, or more.
    pub fn catch_up(&mut self, mut on_gone: impl FnMut(Range<usize>)) {
        if !self.monitor.is_up_to_date() {
            return on_gone(EVERYTHING);
        }
        let history = {
            let history = self.monitor.history();
            if history.count == self.seen {
                return;
            }
            history.clone()
        };
        let news = std::mem::replace(&mut self.seen, history.count)..history.count;
        if news.len() > REMEMBERED {
            return on_gone(EVERYTHING);
        }
        news.for_each(|index| on_gone(history.ranges[index % REMEMBERED].clone()));
    }
}

/// The mappings that `range` lies in, if all are private and anonymous. The pages of any other
/// can be taken away through its file, of which there is no event.
fn private_span(range: &Range<usize>) -> Option<Range<usize>> {
    let mut span: Option<Range<usize>> = None;
    for line in BufReader::new(File::open("/proc/self/maps").ok()?).split(b'\n') {
        let line = line.ok()?;
        let line = String::from_utf8_lossy(&line);
        let mut fields = line.split_ascii_whitespace();
        let (start, end) = fields.next()?.split_once('-')?;
        let (start, end) =
            (usize::from_str_radix(start, 16).ok()?, usize::from_str_radix(end, 16).ok()?);
        if end <= range.start {
            continue;
        }
        let is_private = fields.next()?.ends_with('p') && fields.nth(2)? == "0";
        if !is_private || start > span.as_ref().map_or(range.start, |span| span.end) {
            return None;
        }
        span = Some(span.map_or(start, |span| span.start)..end);
        if end >= range.end {
            return span;
        }
    }
    None
}
