//! The functions of `ucg.h`, under the same contract with the C caller as those of `ucp.h`.
//!
//! They need the state of libucp, so that is where they live. `ffi/c/ucg` leads to them.
#![allow(unsafe_code)]

mod blocks;
mod collective;
mod context;
mod description;
mod group;
mod request;

type Group = ferrolane_core::coll::Group<ferrolane::internal::Host>;
type Collective = ferrolane_core::coll::Collective<ferrolane::internal::Host>;
