//! What the workers of a context share.

use std::sync::Arc;

use ferrolane::internal::Context;
use ferrolane::internal::config::Config;
use ferrolane_core::{Extension, Features, Result};

use crate::abi::ucp_config_t;

pub type Shared = Arc<Context>;

/// # Safety
/// `config` is null, or came from `ucp_config_read`.
pub unsafe fn open(
    config: *const ucp_config_t,
    features: Features,
    extension: Extension,
) -> Result<Shared> {
    // SAFETY: `config` is null or came from `ucp_config_read`.
    let given = unsafe { super::config::borrow(config) };
    let config = given.map_or_else(|| Config::read(None, None), |config| Ok(config.clone()))?;
    Context::new(config, features, extension)
}
