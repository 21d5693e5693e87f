//! A null-modem cable between two pseudo-terminals, which damages bytes if it is told to.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::path::PathBuf;
use std::ptr::{null, null_mut};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread::{self, JoinHandle};

#[derive(Default)]
pub struct State {
    /// One byte in this many is corrupted or dropped. Zero is none, and one loses all.
    pub odds: AtomicUsize,
    /// Of these, every other one was dropped.
    pub damaged: AtomicUsize,
    pub carried: AtomicUsize,
    is_unplugged: AtomicBool,
}

pub struct Cable {
    pub state: Arc<State>,
    folder: PathBuf,
    seed: u64,
    relay: Option<JoinHandle<()>>,
}

/// The master, and the terminal, which stays open so that the master never hangs up.
fn terminal(link: &str) -> [File; 2] {
    let (mut master, mut slave) = (0, 0);
    // SAFETY: the call returns two new descriptors.
    let files = unsafe {
        assert_eq!(libc::openpty(&mut master, &mut slave, null_mut(), null(), null()), 0);
        libc::fcntl(master, libc::F_SETFL, libc::O_NONBLOCK);
        [master, slave].map(|fd| File::from_raw_fd(fd))
    };
    let path = fs::read_link(format!("/proc/self/fd/{slave}")).unwrap();
    std::os::unix::fs::symlink(path, link).unwrap();
    files
}

fn relay(ends: &[[File; 2]; 2], state: &State, seed: u64) {
    let (mut bytes, mut random) = ([0; 4096], [seed, !seed]);
    while !state.is_unplugged.load(SeqCst) {
        let mut entries = ends.each_ref().map(|end| libc::pollfd {
            fd: end[0].as_raw_fd(),
            events: libc::POLLIN,
            revents: 0,
        });
        // SAFETY: the entries outlive the call.
        unsafe { libc::poll(entries.as_mut_ptr(), 2, 10) };
        for side in (0..2).filter(|&side| entries[side].revents != 0) {
            let length = (&ends[side][0]).read(&mut bytes).unwrap_or(0);
            let (mut passed, odds) = (bytes[..length].to_vec(), state.odds.load(SeqCst) as u64);
            state.carried.fetch_add(length, SeqCst);
            if odds != 0 {
                let random = &mut random[side];
                passed.retain_mut(|byte| {
                    *random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                    if !(*random >> 33).is_multiple_of(odds) {
                        return true;
                    }
                    *byte ^= 1 << (*random >> 61);
                    state.damaged.fetch_add(1, SeqCst).is_multiple_of(2) && odds > 1
                });
            }
            // What finds no room is lost, as on a UART.
            _ = (&ends[1 - side][0]).write(&passed);
        }
    }
}

impl Cable {
    pub fn new(seed: u64) -> Cable {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("ferrolane-cable-{}-{}", std::process::id(), COUNT.fetch_add(1, SeqCst));
        let folder = std::env::temp_dir().join(name);
        let mut cable = Cable { state: Arc::default(), folder, seed, relay: None };
        cable.plug_in();
        cable
    }

    pub fn device(&self, side: usize) -> String {
        format!("{}/tty{side}", self.folder.display())
    }

    pub fn plug_in(&mut self) {
        fs::create_dir(&self.folder).unwrap();
        let (ends, state) = ([0, 1].map(|side| terminal(&self.device(side))), self.state.clone());
        state.is_unplugged.store(false, SeqCst);
        let seed = self.seed;
        self.relay = Some(thread::spawn(move || relay(&ends, &state, seed)));
    }

    /// The paths go first, since the next terminal that anyone makes may get the same number.
    pub fn unplug(&mut self) {
        _ = fs::remove_dir_all(&self.folder);
        self.state.is_unplugged.store(true, SeqCst);
        self.relay.take().map(JoinHandle::join);
    }
}

impl Drop for Cable {
    fn drop(&mut self) {
        self.unplug();
    }
}
