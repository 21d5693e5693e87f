//! Connection policy: which transports a dial uses, and both sides of a connection to a listener.
//!
//! All of it runs on the service thread, and reports to the worker by an [`Event`].

pub mod client;
pub mod dial;
pub mod listener;

use ferrolane_core::Result;
use ferrolane_core::wire::SessionIds;

use self::client::Accepted;
use self::listener::ConnectionRequest;
use crate::service::reactor;
use crate::transport::dial::{CONNECT_TIMEOUT, REMIND_EVERY};

pub enum Event {
    /// No host has answered a dial to this worker for as long as an endpoint that handles errors waits.
    DialOverdue(u64, SessionIds),
    /// The same for this channel's request to a listener.
    RequestOverdue(u64),
    Request {
        listener: u64,
        request: Box<ConnectionRequest>,
    },
    Reply {
        channel: u64,
        outcome: Result<Accepted>,
    },
}

/// After the connect timeout, calls `warn` once and `remind` repeatedly while `is_silent`.
async fn report_silence<T>(
    is_silent: impl Fn() -> bool,
    warn: impl FnOnce(),
    remind: impl Fn(),
) -> T {
    let (mut warn, mut pause) = (Some(warn), CONNECT_TIMEOUT);
    loop {
        reactor::sleep(std::mem::replace(&mut pause, REMIND_EVERY)).await;
        if is_silent() {
            if let Some(warn) = warn.take() {
                warn();
            }
            remind();
        }
    }
}
