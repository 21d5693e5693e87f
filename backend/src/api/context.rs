//! Contexts.

use std::sync::Arc;

use ferrolane_core::Extension;

use super::error::explained;
use super::{Error, Result};
use crate::config::{Config, SetError};
use crate::log;
use crate::worker::context::{self, Features};

/// The settings, the regions and the service thread that workers share.
///
/// Clones name the same context, and may go to other threads. It ends with the last of its clones,
/// workers and regions.
#[derive(Clone)]
pub struct Context(pub(super) Arc<context::Context>);

super::opaque_debug!(Context);

impl Context {
    /// A context with the settings of the environment and of `ucx.conf`.
    pub fn new() -> Result<Context> {
        Context::with_settings(&[])
    }

    /// Like [`new`](Self::new), but these settings, such as `("UCX_TLS", "tcp")`, override them.
    pub fn with_settings(settings: &[(&str, &str)]) -> Result<Context> {
        const ACTION: &str = "making a context";
        let (mut config, warnings) =
            Config::load(None, None).map_err(|cause| Error::invalid(ACTION, cause))?;
        log::warn_once(warnings);
        for (name, value) in settings {
            match config.set(name, value) {
                Ok(warning) => log::warn_once(warning),
                Err(SetError::Unknown(cause) | SetError::Invalid(cause)) => {
                    return Err(Error::invalid(ACTION, cause));
                }
            }
        }
        explained(ACTION, || context::Context::new(config, Features::all(), Extension::default()))
            .map(Context)
    }
}
