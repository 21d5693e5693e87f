//! Contexts.

use std::sync::Arc;

use ferrolane_core::Extension;

use super::error::explained;
use super::{Error, Result};
use crate::config::{self, Config};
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
        let mut config = explained(ACTION, || Config::read(None, None))?;
        for (name, value) in settings {
            log::with_cause(|| config.modify(name, value)).map_err(|(_, cause)| {
                Error::invalid(ACTION, cause.unwrap_or_else(|| config::unknown(name).into()))
            })?;
        }
        explained(ACTION, || context::Context::new(config, Features::all(), Extension::default()))
            .map(Context)
    }
}
