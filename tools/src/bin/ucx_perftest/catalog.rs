//! The tests that there are.

#[derive(Clone, Copy, PartialEq)]
pub enum Layer {
    /// UCP, through the C ABI.
    Protocol,
    /// One of Ferrolane's links, with no protocol above it.
    Transport,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Operation {
    Tag,
    TagSync,
    Stream,
    Am,
    Put,
    Get,
    Add,
    FetchAdd,
    Swap,
    CompareSwap,
}

impl Operation {
    pub fn is_atomic(self) -> bool {
        matches!(self, Add | FetchAdd | Swap | CompareSwap)
    }

    pub fn is_one_sided(self) -> bool {
        self.is_atomic() || matches!(self, Put | Get)
    }
}

#[derive(Clone, Copy)]
pub struct Test {
    pub name: &'static str,
    pub layer: Layer,
    pub operation: Operation,
    /// Whether the two sides take turns. Otherwise the client sends without waiting for answers.
    pub ping_pong: bool,
    pub window: u64,
    pub summary: &'static str,
}

use Layer::{Protocol, Transport};
use Operation::*;

const fn turns(
    name: &'static str,
    layer: Layer,
    operation: Operation,
    summary: &'static str,
) -> Test {
    Test { name, layer, operation, ping_pong: true, window: 1, summary }
}

const fn single(
    name: &'static str,
    layer: Layer,
    operation: Operation,
    summary: &'static str,
) -> Test {
    Test { ping_pong: false, ..turns(name, layer, operation, summary) }
}

const fn bandwidth(
    name: &'static str,
    layer: Layer,
    operation: Operation,
    summary: &'static str,
) -> Test {
    Test { window: 32, ..single(name, layer, operation, summary) }
}

pub const TESTS: [Test; 26] = [
    turns("tag_lat", Protocol, Tag, "tagged messages, back and forth"),
    bandwidth("tag_bw", Protocol, Tag, "tagged messages, one way"),
    turns("tag_sync_lat", Protocol, TagSync, "synchronous tagged messages, back and forth"),
    bandwidth("tag_sync_bw", Protocol, TagSync, "synchronous tagged messages, one way"),
    turns("stream_lat", Protocol, Stream, "a byte stream, back and forth"),
    bandwidth("stream_bw", Protocol, Stream, "a byte stream, one way"),
    turns("ucp_am_lat", Protocol, Am, "active messages, back and forth"),
    bandwidth("ucp_am_bw", Protocol, Am, "active messages, one way"),
    turns("ucp_put_lat", Protocol, Put, "puts, back and forth"),
    bandwidth("ucp_put_bw", Protocol, Put, "puts, one way"),
    single("ucp_get", Protocol, Get, "gets"),
    single("ucp_add", Protocol, Add, "atomic additions"),
    single("ucp_fadd", Protocol, FetchAdd, "atomic additions that fetch"),
    single("ucp_swap", Protocol, Swap, "atomic swaps"),
    single("ucp_cswap", Protocol, CompareSwap, "atomic conditional swaps"),
    turns("am_lat", Transport, Am, "frames on a bare transport, back and forth"),
    bandwidth("am_bw", Transport, Am, "frames on a bare transport, one way"),
    turns("put_lat", Transport, Put, "puts on a bare transport, back and forth"),
    bandwidth("put_bw", Transport, Put, "puts on a bare transport, one way"),
    single("get", Transport, Get, "gets on a bare transport, one at a time"),
    bandwidth("get_bw", Transport, Get, "gets on a bare transport, many at once"),
    turns("add_lat", Transport, Add, "atomic additions on a bare transport, back and forth"),
    bandwidth("add_mr", Transport, Add, "atomic additions on a bare transport, one way"),
    single("fadd", Transport, FetchAdd, "fetching additions on a bare transport"),
    single("swap", Transport, Swap, "swaps on a bare transport"),
    single("cswap", Transport, CompareSwap, "conditional swaps on a bare transport"),
];

pub fn find(name: &str) -> Option<Test> {
    TESTS.iter().find(|test| test.name == name).copied()
}
