//! Collectives over groups of workers.
//!
//! A planner turns a [`Shape`] into a [`Plan`], and one executor runs every plan. Messages go to
//! peers in frames of their own, so they use none of the program's endpoints, tags or handlers.
//!
//! Members whose parameters disagree get errors: from the `digest` in each message, or by a `query`
//! where no message comes.
//!
//! Completion callbacks are left to progress, so they never find a group half changed. The
//! reducer does run in the middle, and calls from inside it are refused.

mod cache;
mod digest;
mod executor;
mod failure;
mod group;
mod hosts;
mod matching;
mod operation;
mod plan;
mod planner;
mod query;
mod receive;
mod send;
mod shape;
mod start;

use core::cell::Cell;

pub use crate::base::callout::Reducer;
pub use failure::cancel;
pub use group::{Counters, Group, GroupParams, LARGEST_ID, Location, MOST_MEMBERS, Resolver};
pub use operation::Collective;
pub use plan::{Area, Plan, Span, Step};
pub(crate) use query::on_alarm;
pub(crate) use receive::{on_fragment, on_peer_failed};
pub use shape::{Algorithm, Block, Blocks, Description, Kind, Shape, Signature, Tuning};
pub use start::start;

use self::cache::SharedPlan;
use self::matching::MatchTable;
use self::query::Queries;
use crate::base::{List, Map, Pool, Source};
use crate::proto::message::WAITING;
use crate::proto::{Handled, Peer};
use crate::wire::Header;
use crate::{Extension, Message, Platform, RawBytes, Ref, Stack, Status, log};

/// Handles the frames of collectives, other than `GroupLast`.
pub(crate) fn on_frame<P: Platform>(
    groups: &Groups<P>,
    peer: Ref<Peer<P>>,
    header: &Header,
    payload: RawBytes<'_>,
) -> Handled {
    match *header {
        Header::GroupFragment { key, digest } => {
            on_fragment(groups, peer, key, digest, payload, false)
        }
        Header::GroupRts { key, digest, rts } => receive::on_rts(groups, peer, key, digest, rts),
        Header::GroupAbort { key, status, onward } => {
            failure::on_abort(groups, peer, key, status, onward)
        }
        Header::GroupQuery { .. } => query::on_query(groups, peer, header),
        Header::GroupReject { key, token, status } => {
            query::on_reject(groups, peer, key, token, status)
        }
        Header::GroupLeave { key } => failure::on_leave(groups, peer, key),
        _ => Handled::Invalid,
    }
}

/// Identifies a collective on the wire: its group's id, and its sequence number in the group.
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

/// How many ids of failed groups are remembered.
const ABANDONED: usize = 32;

/// A worker's groups.
pub struct Groups<P: Platform> {
    stack: Ref<Stack<P>>,
    by_id: Map<Ref<Group<P>>>,
    all: List<Group<P>, 0>,
    /// How many groups were made without an id.
    unnamed: Cell<u32>,
    /// How many more were refused.
    refused: Cell<usize>,
    matching: MatchTable<P>,
    /// The `GroupAbort` and `GroupLeave` frames for collectives that have not begun here.
    aborts: List<Message<P>, WAITING>,
    /// The latest groups that were destroyed after a failure. Their ids are not used again.
    abandoned: Cell<[Option<u32>; ABANDONED]>,
    /// The lowest and the highest chosen id of any group that was destroyed.
    destroyed_ids: Cell<Option<(u32, u32)>>,
    /// The key of the latest `GroupLeave` that was sent.
    last_leave: Cell<Option<Key>>,
    queries: Queries<P>,
    pool: Pool<Group<P>>,
    plans: Pool<SharedPlan>,
    collectives: Pool<Collective<P>>,
}

impl<P: Platform> Groups<P> {
    pub(crate) fn new(stack: Ref<Stack<P>>, source: &'static dyn Source) -> Self {
        Groups {
            stack,
            by_id: Map::new(source),
            all: List::new(),
            unnamed: Cell::new(0),
            refused: Cell::new(0),
            matching: MatchTable::new(source),
            aborts: List::new(),
            abandoned: Cell::new([None; ABANDONED]),
            destroyed_ids: Cell::new(None),
            last_leave: Cell::new(None),
            queries: Queries::new(),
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

    /// Drops all that was kept for a group.
    fn forget(&self, id: u32) {
        query::forget(self, id);
        failure::forget(self, id);
        self.matching.forget(self, id);
    }

    fn note_destroyed(&self, id: u32) {
        let (lowest, highest) = self.destroyed_ids.get().unwrap_or((id, id));
        self.destroyed_ids.set(Some((lowest.min(id), highest.max(id))));
    }

    fn may_have_destroyed(&self, id: u32) -> bool {
        self.destroyed_ids.get().is_some_and(|(lowest, highest)| (lowest..=highest).contains(&id))
    }

    /// `refusal` for a late message. If nothing has failed here, a warning is the only way to
    /// report it.
    fn refuse_stray(&self, key: Key) -> Option<Status> {
        let status = self.refusal(key)?;
        let Some(group) = self.by_id.get(key.group().into()).filter(|it| !it.has_failed.get())
        else {
            return Some(status);
        };
        if !group.has_warned_of_stray.replace(true) {
            log!(
                group.stack,
                Warn,
                "member {} was sent data for a collective that it ended without; all members must \
                 start the same collectives in the same order, with equal roots and matching counts",
                group.index
            );
        }
        Some(digest::MISMATCH)
    }

    /// If a collective has ended here, the status with which to refuse what comes late for it.
    fn refusal(&self, key: Key) -> Option<Status> {
        let Some(group) = self.by_id.get(key.group().into()) else {
            let age = self.next_unnamed().wrapping_sub(key.group()) & LARGEST_ID;
            let was_destroyed = key.group() > LARGEST_ID && (1..LARGEST_ID / 2).contains(&age);
            let was_abandoned = self.abandoned.get().contains(&Some(key.group()));
            return (was_destroyed || was_abandoned).then_some(Status::CANCELED);
        };
        let has_ended = key.is_before(group.next_key()) && group.find(key).is_none();
        has_ended.then(|| group.last_failure.get())
    }
}
