//! The names of objects, and those that they have unless the caller gives one.

use ferrolane::internal::Endpoint;

use super::context::Shared;

pub type Name = String;

pub fn given(bytes: &[u8]) -> Name {
    String::from_utf8_lossy(bytes).into_owned()
}

pub fn of_context(context: &Shared) -> Name {
    format!("{:p}", *context)
}

pub fn of_worker() -> Name {
    format!("worker:{}", std::process::id())
}

pub fn of_endpoint(endpoint: &Endpoint) -> Name {
    endpoint.data.name.borrow().as_deref().map_or_else(|| format!("{endpoint:p}"), String::from)
}

pub fn give_endpoint(endpoint: &Endpoint, name: Name) {
    endpoint.data.name.replace(Some(name.into()));
}
