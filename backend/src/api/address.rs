//! Worker addresses.

use ferrolane_core::wire;

use super::{Error, Result};

/// The address of a worker. It holds the secret that admits a connection, so give it to peers only.
#[derive(Clone, PartialEq)]
pub struct Address(pub(super) wire::Address);

super::opaque_debug!(Address);

impl Address {
    /// The bytes to pass to a peer. For a C program they are a `ucp_address_t`.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.pack().to_vec()
    }

    /// Reads what [`to_bytes`](Self::to_bytes) or `ucp_worker_query` gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Address> {
        wire::Address::unpack(bytes)
            .map(Address)
            .map_err(|flaw| Error::invalid("reading a worker address", flaw))
    }
}
