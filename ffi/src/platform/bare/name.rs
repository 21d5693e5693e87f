//! The names of objects. On a board they have none unless the caller gives one.

use super::Endpoint;
use super::context::Shared;
use crate::abi::UCP_ENTITY_NAME_MAX;

/// The text is followed by zeroes.
pub type Name = [u8; UCP_ENTITY_NAME_MAX];

pub fn given(bytes: &[u8]) -> Name {
    let mut name = Name::default();
    name.iter_mut().zip(bytes).for_each(|(to, &byte)| *to = byte);
    name
}

pub fn of_context(_: &Shared) -> Name {
    Name::default()
}

pub fn of_worker() -> Name {
    Name::default()
}

pub fn of_endpoint(endpoint: &Endpoint) -> Name {
    endpoint.data.name.get()
}

pub fn give_endpoint(endpoint: &Endpoint, name: Name) {
    endpoint.data.name.set(name);
}
