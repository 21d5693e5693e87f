//! The end of a spinlock's life. Taking and releasing one is inline C.

use core::ffi::c_int;

use ferrolane::internal::log;
use libc::pthread_t;

/// A lock for short critical sections.
#[repr(C)]
pub struct ucs_spinlock {
    /// A `pthread_spinlock_t`, a name that strict ISO C hides.
    pub lock: c_int,
}
pub type ucs_spinlock_t = ucs_spinlock;

/// A spinlock that its holder may take again.
#[repr(C)]
pub struct ucs_recursive_spinlock {
    pub super_: ucs_spinlock_t,
    pub count: c_int,
    pub owner: pthread_t,
}
pub type ucs_recursive_spinlock_t = ucs_recursive_spinlock;

/// Ends a lock that nobody holds.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_spinlock_destroy(lock: *mut ucs_spinlock_t) {
    // SAFETY: the caller has initialised the lock, which is the structure's only field.
    if !lock.is_null() && unsafe { libc::pthread_spin_destroy(lock.cast()) } != 0 {
        log!(Warn, "the spinlock at {lock:p} could not be destroyed: release it first");
    }
}

/// Ends a recursive lock, with a warning if it is still held.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_recursive_spinlock_destroy(lock: *mut ucs_recursive_spinlock_t) {
    // SAFETY: the lock is null or initialised, and no other thread uses it any more.
    let Some(lock) = (unsafe { lock.as_mut() }) else { return };
    if lock.count != 0 {
        log!(Warn, "a spinlock is destroyed while held {} times: release it first", lock.count);
    }
    // SAFETY: as above.
    unsafe { ucs_spinlock_destroy(&mut lock.super_) };
}
