//! Detects through userfaultfd which memory the program has unmapped.
//!
//! A thread that unmaps watched memory waits until the event is read. It may hold any lock, the
//! allocator's too, so the reader is a thread of its own that never allocates or frees. Watching is
//! in write-protect mode with nothing protected, so no page fault ever comes here.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::sync::{Mutex, MutexGuard, mpsc};

use rustix::mm::{UserfaultfdFlags, userfaultfd};

use crate::log;
use crate::os::locked;
use crate::os::memory::{Mapping, page_size};
use crate::os::{events, thread};

// From linux/userfaultfd.h.
const API: u64 = 0xaa;
const USER_MODE_ONLY: UserfaultfdFlags = UserfaultfdFlags::from_bits_retain(1);
const FEATURES_REMAP_REMOVE_UNMAP: u64 = 1 << 2 | 1 << 3 | 1 << 6;
const MODE_WRITE_PROTECT: u64 = 1 << 1;
const IOCTL_API: u32 = 0xc018_aa3f;
const IOCTL_REGISTER: u32 = 0xc020_aa00;
const IOCTL_CONTINUE: u32 = 0xc020_aa07;
const EVENT_REMAP: u8 = 0x14;
const MESSAGE: usize = 32;

const REMEMBERED: usize = 64;
const EVERYTHING: Range<usize> = 0..usize::MAX;

#[derive(Clone)]
struct History {
    count: usize,
    ranges: [Range<usize>; REMEMBERED],
}

impl History {
    fn note(&mut self, gone: Range<usize>) {
        self.ranges[self.count % REMEMBERED] = gone;
        self.count += 1;
    }
}

/// One for the process, since the kernel lets only one descriptor watch a mapping.
struct Monitor {
    file: File,
    /// Held from before an event is read until it is noted, and never while memory is freed.
    history: Mutex<History>,
}

impl Monitor {
    fn start() -> io::Result<&'static Monitor> {
        let flags = UserfaultfdFlags::CLOEXEC | UserfaultfdFlags::NONBLOCK | USER_MODE_ONLY;
        // SAFETY: the descriptor is used only to watch memory, and never fills or protects a page.
        let file = File::from(unsafe { userfaultfd(flags) }?);
        let history = Mutex::new(History { count: 0, ranges: [const { 0..0 }; REMEMBERED] });
        let monitor = Monitor { file, history };
        monitor.control(IOCTL_API, [API, FEATURES_REMAP_REMOVE_UNMAP, 0, 0])?;
        monitor.self_test()?;
        let monitor: &'static Monitor = Box::leak(monitor.into());
        // Starting a thread allocates, so that must be over before any other memory is watched.
        let (started, has_started) = mpsc::sync_channel(1);
        thread::spawn_masked("ferrolane-unmap", move || {
            _ = started.send(());
            while monitor.note_event() {}
            std::mem::forget(started);
        })?;
        has_started.recv().map_err(io::Error::other)?;
        Ok(monitor)
    }

    /// Checks that this kernel tells watched memory from other.
    fn self_test(&self) -> io::Result<()> {
        // The page is leaked: unmapping it would block, since the reader thread does not run yet.
        let start = ManuallyDrop::new(Mapping::private(page_size())?).start().addr().get();
        let page = start..start + page_size();
        let seemed_watched = self.is_watched(&page);
        self.watch(page.clone())?;
        let works = !seemed_watched && self.is_watched(&page);
        works.then_some(()).ok_or_else(|| io::Error::other("it takes Linux 5.13"))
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
        locked(&self.history)
    }

    /// Returns false if the program has closed the descriptor.
    fn note_event(&self) -> bool {
        _ = events::wait_readable(self.file.as_raw_fd(), None);
        let (mut history, mut message) = (self.history(), [0; MESSAGE]);
        match (&self.file).read(&mut message) {
            Ok(length) if length == MESSAGE => {}
            result => return result.is_err_and(|error| crate::os::must_wait(&error)),
        }
        let word = |index: usize| {
            u64::from_ne_bytes(message[8 * index..][..8].try_into().unwrap_or_default()) as usize
        };
        let end = if message[0] == EVENT_REMAP { word(1) + word(3) } else { word(2) };
        history.note(word(1)..end);
        true
    }

    /// Whether the pages lie in one watched mapping, and all events so far have been read.
    ///
    /// The history alone cannot tell. The kernel sends its event after the pages are gone, so
    /// another thread may map and send new pages there before the reader has woken. And `shmat`
    /// replaces pages without any event. `UFFDIO_CONTINUE` fails with `EAGAIN` in the first case
    /// and with `ENOENT` in the second. Otherwise it fails with `EINVAL` on private memory, and
    /// changes nothing.
    fn is_watched(&self, pages: &Range<usize>) -> bool {
        let result = self.control(IOCTL_CONTINUE, [pages.start as u64, pages.len() as u64, 0, 0]);
        result.is_err_and(|error| error.raw_os_error() == Some(libc::EINVAL))
    }
}

/// A cache's position in the history of unmap events.
pub struct Watch {
    monitor: &'static Monitor,
    seen: usize,
}

impl Watch {
    pub fn new() -> Option<Watch> {
        // A forked child has neither the thread nor the watches, and starts its own.
        static MONITOR: Mutex<(u32, Option<&'static Monitor>)> = Mutex::new((0, None));
        let mut current = locked(&MONITOR);
        if current.0 != std::process::id() {
            let started = Monitor::start().inspect_err(|error| {
                log!(Diag, "registrations are not cached, for lack of userfaultfd: {error}")
            });
            *current = (std::process::id(), started.ok());
        }
        current.1.map(|monitor| Watch { monitor, seen: monitor.history().count })
    }

    /// Starts to watch `range`, if that is possible, and returns its pages in each of its mappings.
    pub fn add(&self, range: Range<usize>) -> Option<Vec<Range<usize>>> {
        let start = range.start - range.start % page_size();
        let end = range.end.next_multiple_of(page_size());
        let part_in = |mapping: Range<usize>| {
            let part = mapping.start.max(start)..mapping.end.min(end);
            if !self.monitor.is_watched(&part) {
                // Whatever was watched here before has gone, perhaps without an event.
                self.monitor.history().note(mapping.clone());
            }
            // Watches the whole mapping. A part would be split off, and the number of mappings is
            // limited.
            self.monitor.watch(mapping).is_ok().then_some(part)
        };
        private_mappings(&range)?.into_iter().map(part_in).collect()
    }

    /// Whether the next `catch_up` will report all that has happened to parts that `add` returned.
    pub fn is_current_for(&self, parts: &[Range<usize>]) -> bool {
        parts.iter().all(|part| self.monitor.is_watched(part))
    }

    /// Reports every range that was unmapped since the last call. After an overflow, it reports
    /// everything.
    pub fn catch_up(&mut self, mut on_gone: impl FnMut(Range<usize>)) {
        let history = {
            let history = self.monitor.history();
            if history.count == self.seen {
                return;
            }
            history.clone()
        };
        let unseen = std::mem::replace(&mut self.seen, history.count)..history.count;
        if unseen.len() > REMEMBERED {
            return on_gone(EVERYTHING);
        }
        for index in unseen {
            on_gone(history.ranges[index % REMEMBERED].clone());
        }
    }
}

/// The mappings that `range` lies in, if all are private and anonymous. Other pages can be removed
/// through their file, which raises no event.
fn private_mappings(range: &Range<usize>) -> Option<Vec<Range<usize>>> {
    let mut mappings: Vec<Range<usize>> = Vec::new();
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
        if !is_private || start > mappings.last().map_or(range.start, |last| last.end) {
            return None;
        }
        mappings.push(start..end);
        if end >= range.end {
            return Some(mappings);
        }
    }
    None
}
