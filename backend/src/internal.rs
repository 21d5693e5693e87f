//! What the C API and the tools are built on. It may change in any release.

pub use crate::__log as log;
pub use crate::connect::listener::ConnectionRequest;
pub use crate::os::memory::Placement;
pub use crate::worker::context::{Context, Features, Region};
pub use crate::worker::endpoint::ErrorMode;
pub use crate::worker::host::Host;
pub use crate::worker::key::Key;
pub use crate::worker::lifecycle::WorkerParams;
pub use crate::worker::listener::Listener;
pub use crate::worker::{Endpoint, Worker};

/// The longest header of an active message, on any transport.
pub const MAX_AM_HEADER: usize = crate::transport::COMMON_FRAGMENT;

/// Writes one line, as in `log!(Warn, "no device named {name}")`.
#[doc(hidden)]
#[macro_export]
macro_rules! __log {
    ($level:ident, $($text:tt)*) => {
        if $crate::internal::log::enabled($crate::internal::log::Level::$level) {
            $crate::internal::log::write($crate::internal::log::Level::$level, format_args!($($text)*));
        }
    };
}

pub mod config {
    use std::path::Path;

    use ferrolane_core::{Result, Status};

    use crate::config::SetError;
    pub use crate::config::{AtomicMode, Config, Family, PrintOptions, manual, parse_size};
    use crate::log;

    /// The C API returns only a status, so these log the cause.
    impl Config {
        /// Reads the `ucx.conf` files, then `file` if it exists, then the environment.
        pub fn read(env_prefix: Option<&str>, file: Option<&Path>) -> Result<Config> {
            let (config, warnings) = Config::load(env_prefix, file).map_err(|cause| {
                log!(Error, "{cause}");
                Status::INVALID_PARAM
            })?;
            log::warn_once(warnings);
            Ok(config)
        }

        /// Changes one setting. After an error nothing has changed.
        pub fn modify(&mut self, name: &str, value: &str) -> Result {
            let warning = self.set(name, value).map_err(|error| {
                match error {
                    // Consumers probe with the names of other UCX versions and expect silence.
                    SetError::Unknown(cause) => log!(Diag, "{cause}"),
                    SetError::Invalid(cause) => log!(Error, "{cause}"),
                }
                Status::INVALID_PARAM
            })?;
            log::warn_once(warning);
            Ok(())
        }
    }
}

pub mod endpoint {
    pub use crate::worker::endpoint::{
        accept, connect, connect_loopback, locate, request, serial_address,
    };
    pub use crate::worker::route::{estimate, transports};
}

pub mod inspect {
    pub use crate::diag::inspect::{Client, worker_of_socket};
}

pub mod log {
    pub use crate::log::{Level, enabled, level, write};
}

pub mod reserve {
    pub use crate::os::reserve::{WithReserve, contains};
}

pub mod sleep {
    pub use crate::worker::sleep::{arm, block, descriptor, signal};
}

pub mod usage_marker {
    pub use crate::log::usage_marker::{TRAFFIC, VARIABLE, WORKER_ENDED, WORKER_STARTED};
}

pub mod worker {
    use std::sync::Arc;

    use ferrolane_core::{Ref, Result};

    use super::{Context, Worker, WorkerParams};
    pub use crate::worker::lifecycle::destroy;

    /// Creates a worker that `ferrolane inspect` can see.
    ///
    /// # Safety
    /// No `Ref` or handle from the worker is used after its object is freed, as for `Worker::new`.
    #[allow(unsafe_code)]
    pub unsafe fn create(context: &Arc<Context>, params: WorkerParams) -> Result<Ref<Worker>> {
        // SAFETY: the caller takes on the same rule.
        let worker = unsafe { crate::worker::lifecycle::create(context, params) }?;
        crate::diag::inspect::serve(&worker);
        Ok(worker)
    }
}
