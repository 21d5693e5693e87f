//! Threads: starting one, the id of this one, and the state of a local peer's.

use std::cell::Cell;
use std::ffi::{CString, c_void};
use std::mem::{ManuallyDrop, MaybeUninit};
use std::{fs, io};

use super::memory::page_size;

/// The size of the thread-local data of the program and its libraries.
fn thread_local_size() -> usize {
    unsafe extern "C" fn add(object: *mut libc::dl_phdr_info, _: usize, sum: *mut c_void) -> i32 {
        // SAFETY: the loader passes an object with that many headers, and our pointer to `sum`.
        unsafe {
            let headers =
                (0..(*object).dlpi_phnum.into()).map(|index| *(*object).dlpi_phdr.add(index));
            let sizes =
                headers.filter(|it| it.p_type == libc::PT_TLS).map(|it| it.p_memsz as usize);
            *sum.cast::<usize>() += sizes.sum::<usize>();
        }
        0
    }
    let mut sum = 0_usize;
    // SAFETY: the sum outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut sum).cast()) };
    sum
}

/// Dropping this detaches the thread.
pub struct Thread(libc::pthread_t);

impl Thread {
    pub fn join(self) {
        // SAFETY: the thread was neither joined nor detached, and is not detached after this.
        unsafe { libc::pthread_join(ManuallyDrop::new(self).0, std::ptr::null_mut()) };
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        // SAFETY: the thread was neither joined nor detached.
        unsafe { libc::pthread_detach(self.0) };
    }
}

/// Starts a thread with all signals blocked. `std::thread` would register thread-local destructors,
/// and the C library aborts the process if it has no memory for those.
pub fn spawn_masked<F: FnOnce() + Send + 'static>(name: &str, run: F) -> io::Result<Thread> {
    extern "C" fn enter<F: FnOnce()>(start: *mut c_void) -> *mut c_void {
        // SAFETY: `start` is the box that was leaked for `pthread_create`, and only this thread has it.
        let (name, run) = *unsafe { Box::from_raw(start.cast::<(CString, F)>()) };
        _ = rustix::thread::set_name(&name);
        run();
        std::ptr::null_mut()
    }
    // The C library takes the thread's copy of thread-local data out of its stack.
    let stack = ((256 << 10) + thread_local_size()).next_multiple_of(page_size());
    let start = Box::into_raw(Box::new((CString::new(name)?, run)));
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    let (mut thread, mut attributes) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each value is written before it is read, and the box goes to the thread or is freed.
    unsafe {
        libc::pthread_attr_init(attributes.as_mut_ptr());
        libc::pthread_attr_setstacksize(attributes.as_mut_ptr(), stack);
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let code = libc::pthread_create(
            thread.as_mut_ptr(),
            attributes.as_ptr(),
            enter::<F>,
            start.cast(),
        );
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut());
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
        if code != 0 {
            drop(Box::from_raw(start));
            return Err(io::Error::from_raw_os_error(code));
        }
        Ok(Thread(thread.assume_init()))
    }
}

/// The id of this thread of the process `pid`, without a system call after the first.
#[inline]
pub fn id(pid: u32) -> u32 {
    // The cache holds the pid too, because a forked child inherits it.
    thread_local!(static CACHED: Cell<(u32, u32)> = const { Cell::new((0, 0)) });
    if CACHED.get().0 != pid {
        // rustix would call `dlsym` first, which takes the loader's lock in the middle of progress.
        // SAFETY: the call takes no argument.
        CACHED.set((pid, unsafe { libc::syscall(libc::SYS_gettid) } as u32));
    }
    CACHED.get().1
}

/// Whether a thread is inside `process_vm_writev`, as far as /proc shows.
pub enum WriteState {
    OutsideWrite,
    /// The thread is blocked in the kernel, in that call or where the call cannot be ruled out.
    InWrite,
    /// The thread runs, in the call or outside it. It has spent this many clock ticks in user space.
    Running(u64),
    Unknown,
}

pub fn write_state(pid: i32, thread: u32) -> WriteState {
    // The numbers would name other threads in the /proc of another PID namespace.
    let own = std::process::id().to_string();
    if !fs::read_link("/proc/self").is_ok_and(|link| link.as_os_str() == own.as_str()) {
        return WriteState::Unknown;
    }
    let read = |file| {
        let bytes = fs::read(format!("/proc/{pid}/task/{thread}/{file}")).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    };
    let stat = read("stat");
    // The state follows the name, which is in parentheses and may hold any byte.
    let mut fields = stat.rsplit(") ").next().unwrap_or_default().split(' ');
    let state = fields.next().unwrap_or_default();
    match state {
        "" => return WriteState::Unknown,
        "T" | "t" | "Z" | "X" => return WriteState::OutsideWrite,
        "R" => {
            let ticks = fields.nth(10).and_then(|utime| utime.parse().ok());
            return ticks.map_or(WriteState::Unknown, WriteState::Running);
        }
        _ => {}
    }
    // The number is -1 outside any system call. Reading it takes ptrace permission.
    let call = read("syscall").split(' ').next().and_then(|it| it.parse::<libc::c_long>().ok());
    // A frozen thread has no state of its own, and still shows the call that it has left.
    let place = read("wchan");
    let is_frozen = ["freezer", "refrigerator", "get_signal"].iter().any(|it| place.contains(it));
    if is_frozen || call.is_some_and(|call| call != libc::SYS_process_vm_writev) {
        WriteState::OutsideWrite
    } else if matches!(place.as_str(), "" | "0") || call.is_none() && state != "D" {
        WriteState::Unknown
    } else {
        WriteState::InWrite
    }
}
