//! Access to a peer's regions: keys, put, get, atomics, flush and fence.

use ferrolane_core::atomic::{self, Opcode};
use ferrolane_core::wire::PackedKey;
use ferrolane_core::{Buffer, Options, Ref, Started, Status, flush, rma};

use super::engine::Engine;
use super::request::{Kind, Role};
use super::{Endpoint, Error, Request, Result, Worker};
use crate::internal::Endpoint as CoreEndpoint;
use crate::log;
use crate::worker::key::Key;

const FOREIGN_KEY: &str = "the key belongs to another context than the endpoint's peer; \
                           use an endpoint to a worker of the region's context";

/// The right to a peer's [`Region`](super::Region). It may outlive the region and the endpoint.
///
/// It works on endpoints to the workers of the region's context, and others refuse it as
/// [`InvalidInput`](super::ErrorKind::InvalidInput).
///
/// ```compile_fail,E0277
/// fn sendable<T: Send>() {}
/// sendable::<ferrolane::RemoteKey>();
/// ```
pub struct RemoteKey(Key);

super::opaque_debug!(RemoteKey);

impl RemoteKey {
    /// The region's length in bytes.
    pub fn length(&self) -> u64 {
        self.0.packed.length
    }

    fn address(&self, offset: u64) -> u64 {
        self.0.packed.base.wrapping_add(offset)
    }
}

/// An atomic operation on a remote word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Atomic<W> {
    /// Adds, and wraps around.
    Add(W),
    /// Replaces the word.
    Swap(W),
    /// Replaces the word if it has the expected value.
    CompareSwap {
        /// The value to compare with.
        expected: W,
        /// The value to store.
        new: W,
    },
    /// Bitwise and.
    And(W),
    /// Bitwise or.
    Or(W),
    /// Bitwise exclusive or.
    Xor(W),
}

/// What an atomic works on: `u32` or `u64`.
pub trait Word: sealed::Word {}

mod sealed {
    pub trait Word: Into<u64> + Default {
        fn from_bytes(bytes: &[u8]) -> Self;
    }
}

macro_rules! words {
    ($($word:ty),*) => {$(
        impl Word for $word {}

        impl sealed::Word for $word {
            fn from_bytes(bytes: &[u8]) -> Self {
                Self::from_ne_bytes(bytes.try_into().expect("the reply is as wide as the word"))
            }
        }
    )*};
}
words!(u32, u64);

impl<W: Word> Atomic<W> {
    fn lower(self) -> atomic::Atomic {
        let (opcode, operand, replacement) = match self {
            Atomic::Add(operand) => (Opcode::Add, operand, W::default()),
            Atomic::Swap(operand) => (Opcode::Swap, operand, W::default()),
            Atomic::CompareSwap { expected, new } => (Opcode::CompareSwap, expected, new),
            Atomic::And(operand) => (Opcode::And, operand, W::default()),
            Atomic::Or(operand) => (Opcode::Or, operand, W::default()),
            Atomic::Xor(operand) => (Opcode::Xor, operand, W::default()),
        };
        let (operand, replacement) = (operand.into(), replacement.into());
        atomic::Atomic { opcode, wide: size_of::<W>() == size_of::<u64>(), operand, replacement }
    }
}

impl Endpoint {
    /// Opens what [`Region::key`](super::Region::key) or `ucp_rkey_pack` gave this endpoint's peer.
    pub fn open_key(&self, bytes: &[u8]) -> Result<RemoteKey> {
        const ACTION: &str = "opening a remote key";
        let packed = PackedKey::unpack(bytes).map_err(|flaw| Error::invalid(ACTION, flaw))?;
        let endpoint = self.core().map_err(|status| Error::new(ACTION, status, None))?;
        if !self.leads_to_owner(&packed) {
            return Err(Error::invalid(ACTION, FOREIGN_KEY));
        }
        Ok(RemoteKey(Key::open_remapped(&endpoint, packed)))
    }

    /// A mapping or a NIC does not check that the key belongs to the peer, so this does.
    #[inline]
    fn leads_to_owner(&self, key: &PackedKey) -> bool {
        self.connection.context.is_none_or(|context| context == key.context)
    }

    #[inline]
    fn access<T>(
        &self,
        key: &RemoteKey,
        kind: Kind<T>,
        buffer: Vec<u8>,
        begin: impl FnOnce(Ref<CoreEndpoint>, Buffer, &Options) -> Started,
    ) -> Request<T> {
        let request = Request::start(&self.engine, kind, buffer, |buffer, options| {
            let endpoint = self.core()?;
            if !self.leads_to_owner(&key.0.packed) {
                log!(Error, "{FOREIGN_KEY}");
                return Err(Status::INVALID_PARAM);
            }
            Ok(begin(endpoint, buffer, options))
        });
        request.with_error_sink(&self.connection)
    }

    /// Writes `data` at `offset` in the key's region. The request only waits for the buffer: it
    /// takes a [`flush`](Self::flush) to know that the data has landed.
    pub fn put(&self, key: &RemoteKey, offset: u64, data: Vec<u8>) -> Request<Vec<u8>> {
        self.access(key, Kind::giving_back("a put"), data, |endpoint, data, options| {
            rma::put(endpoint, data, key.address(offset), &key.0, options)
        })
    }

    /// Fills the buffer from `offset` in the key's region.
    pub fn get(&self, key: &RemoteKey, offset: u64, buffer: Vec<u8>) -> Request<Vec<u8>> {
        self.access(key, Kind::giving_back("a get"), buffer, |endpoint, buffer, options| {
            rma::get(endpoint, buffer, key.address(offset), &key.0, options)
        })
    }

    /// Applies `operation` to the aligned word at `offset`, and gives the value that it had.
    pub fn atomic<W: Word>(
        &self,
        key: &RemoteKey,
        offset: u64,
        operation: Atomic<W>,
    ) -> Request<W> {
        let output = |engine: &Engine, reply: Vec<u8>, _| {
            let old = W::from_bytes(&reply);
            engine.pending.recycle(reply);
            old
        };
        let kind = Kind { action: "an atomic", role: Role::Fetch, output };
        let reply = self.engine.pending.spare_with([0; size_of::<u64>()][..size_of::<W>()].into());
        self.access(key, kind, reply, |endpoint, reply, options| {
            atomic::start(endpoint, operation.lower(), key.address(offset), &key.0, reply, options)
        })
    }

    /// Ends when this endpoint's earlier puts, gets and atomics have taken effect. It fails if,
    /// since the last flush, the peer has refused a put, or an access whose request was dropped
    /// has failed other than by being cancelled.
    pub fn flush(&self) -> Request<()> {
        self.start(Kind::without_output("a flush"), Vec::new(), |endpoint, _, options| {
            flush::endpoint(endpoint, options)
        })
    }
}

impl Worker {
    /// [Flushes](Endpoint::flush) the endpoints that are open now, and gives the first error.
    ///
    /// It does not wait for one that has been closed or dropped: only the request of
    /// [`close`](Endpoint::close) does. It may pass over one that has failed already, which that
    /// endpoint's own flush and [`on_failure`](Endpoint::on_failure) always report.
    pub fn flush(&self) -> Request<()> {
        Request::start(&self.engine, Kind::without_output("a flush"), Vec::new(), |_, options| {
            Ok(flush::worker(&self.engine.core, options))
        })
    }

    /// On each endpoint, later puts, gets and atomics take effect after earlier ones. It does not
    /// wait.
    pub fn fence(&self) {
        rma::fence_worker(&self.engine.core);
    }
}
