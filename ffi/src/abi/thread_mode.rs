//! How threads may share an object.

use core::ffi::c_uint;

c_enum! {
    /// Which threads may call into an object.
    pub enum ucs_thread_mode_t: c_uint {
        /// Only the thread that made it.
        UCS_THREAD_MODE_SINGLE = 0,
        /// Any thread, one at a time; the caller does the locking.
        UCS_THREAD_MODE_SERIALIZED = 1,
        /// Any thread at any time.
        UCS_THREAD_MODE_MULTI = 2,
        UCS_THREAD_MODE_LAST = 3,
    }
}
