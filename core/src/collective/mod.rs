//! Collectives over groups of workers.
//!
//! A planner turns a [`Shape`] into a [`Plan`], and one executor runs every plan. Messages go to
//! peers in frames of their own, so they use no endpoint, tag or handler of the caller's.
//!
//! Completion callbacks are left to progress, so they never find a group half changed. The
//! reducer does run in the middle, and calls from inside it are refused.

mod cache;
mod contact;
mod executor;
mod failure;
mod group;
mod hosts;
mod operation;
mod plan;
mod planner;
mod receive;
mod send;
mod shape;
mod start;

use core::cell::Cell;

pub use failure::cancel;
pub use group::{
    Counters, Group, GroupParams, LARGEST_ID, Location, MOST_MEMBERS, Reducer, Resolver,
};
pub use operation::Collective;
pub use plan::{Area, Plan, Span, Step};
pub(crate) use receive::{abandon, on_piece};
pub(crate) use send::step;
pub use shape::{Algorithm, Block, Blocks, Description, Kind, Shape, Signature, Tuning};
pub use start::start;

use self::cache::SharedPlan;
use self::contact::Contacts;
use crate::memory::{Extension, List, Map, Pool, Ref, Source};
use crate::message::WAITING;
use crate::peer::Peer;
use crate::protocol::Handled;
use crate::wire::Header;
use crate::{Message, Platform};

/// Handles the frames of collectives, other than `GroupLast`.
pub(crate) fn on_frame<P: Platform>(
    peer: Ref<Peer<P>>,
    header: &Header,
    payload: &[u8],
) -> Handled {
    match *header {
        Header::GroupPiece { key, digest } => on_piece(peer, key, digest, payload, false),
        Header::GroupOffer { key, offer, .. } => receive::on_offer(peer, key, offer),
        Header::GroupAbort { key, status, onward } => failure::on_abort(peer, key, status, onward),
        // This side asks nothing and promises no answer.
        Header::GroupQuery { .. } | Header::GroupReject { .. } | Header::GroupLeave { .. } => {
            Handled::Done
        }
        _ => Handled::Invalid,
    }
}

/// Names a collective on the wire: its group's id, and its number in the group.
#[derive(Clone, Copy, PartialEq)]
struct Key(u64);

impl Key {
    fn new(group: u32, number: u32) -> Key {
        Key(u64::from(group) << 32 | u64::from(number))
    }

    fn group(self) -> u32 {
        (self.0 >> 32) as u32
    }

    fn number(self) -> u32 {
        self.0 as u32
    }

    /// Numbers wrap around. Those in use at one time lie within half of their range.
    fn is_before(self, other: Key) -> bool {
        self.number().wrapping_sub(other.number()).cast_signed() < 0
    }
}

const ABANDONED: usize = 32;

/// A worker's groups.
pub(crate) struct Groups<P: Platform> {
    by_id: Map<Ref<Group<P>>>,
    all: List<Group<P>, 0>,
    /// How many groups were made without an id.
    unnamed: Cell<u32>,
    contacts: Contacts<P>,
    /// Word of failures in collectives that have not begun here.
    aborts: List<Message<P>, WAITING>,
    /// The latest groups that were destroyed after a failure. Their ids are not used again.
    abandoned: Cell<[Option<u32>; ABANDONED]>,
    pool: Pool<Group<P>>,
    plans: Pool<SharedPlan>,
    collectives: Pool<Collective<P>>,
}

impl<P: Platform> Groups<P> {
    pub fn new(source: &'static dyn Source) -> Self {
        Groups {
            by_id: Map::new(source),
            all: List::new(),
            unnamed: Cell::new(0),
            contacts: Contacts::new(source),
            aborts: List::new(),
            abandoned: Cell::new([None; ABANDONED]),
            pool: Pool::new(source, Extension::default()),
            plans: Pool::new(source, Extension::default()),
            collectives: Pool::new(source, Extension::default()),
        }
    }

    /// The ids of groups that were given none lie above those that callers choose.
    fn next_unnamed(&self) -> u32 {
        self.unnamed.get() | !LARGEST_ID
    }

    fn note_abandoned(&self, id: u32) {
        let mut ids = self.abandoned.get();
        ids.rotate_right(1);
        ids[0] = Some(id);
        self.abandoned.set(ids);
    }

    /// If a collective has ended here, the status with which to refuse what comes late for it.
    fn refusal(&self, key: Key) -> Option<crate::Status> {
        let Some(group) = self.by_id.get(key.group().into()) else {
            let age = self.next_unnamed().wrapping_sub(key.group()) & LARGEST_ID;
            let was_destroyed = key.group() > LARGEST_ID && (1..LARGEST_ID / 2).contains(&age);
            let was_abandoned = self.abandoned.get().contains(&Some(key.group()));
            return (was_destroyed || was_abandoned).then_some(crate::Status::CANCELED);
        };
        let has_ended = key.is_before(group.next_key()) && group.find(key).is_none();
        has_ended.then(|| group.last_failure.get())
    }
}
