//! Who may attach to this process under Yama.

use crate::config::Config;

/// Lets neighbours copy to and from this process under Yama. Without Yama the call fails.
pub fn allow_attach(config: &Config) {
    if config.transports.shm && config.transports.cma && config.ptracer {
        // SAFETY: the call takes no pointer.
        unsafe { libc::prctl(libc::PR_SET_PTRACER, libc::PR_SET_PTRACER_ANY, 0, 0, 0) };
    }
}
