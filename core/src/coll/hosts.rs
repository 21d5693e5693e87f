//! Which members share a host.
//!
//! Distances tell a member only who is on its own host. So before the first collective that can use
//! two levels, the group runs host discovery: an allgather of the first member on each one's host.

use core::cell::{Cell, RefCell};

use super::operation::{Collective, array};
use super::{Description, Group, Kind, Shape, failure};
use crate::base::Array;
use crate::{Platform, Ref, Result, Status};

pub(super) struct Hosts {
    /// For each member, the first on its host.
    firsts: Array<u32>,
    leaders: Array<u32>,
    locals: Array<u32>,
}

impl Hosts {
    /// `None` if two levels gain nothing, or if the answers contradict each other. All members
    /// judge the same answers.
    fn new(mut firsts: Array<u32>, own: usize) -> Result<Option<Hosts>> {
        for first in firsts.iter_mut() {
            *first = u32::from_le(*first);
        }
        let members = || (0..).zip(firsts.iter().copied());
        if !members().all(|(member, first)| first <= member && firsts[first as usize] == first) {
            return Ok(None);
        }
        let list = |wanted: &dyn Fn(&(u32, u32)) -> bool| -> Result<_> {
            let mut list = array(firsts.source(), members().filter(wanted).count(), 0)?;
            for (to, (member, _)) in list.iter_mut().zip(members().filter(wanted)) {
                *to = member;
            }
            Ok(list)
        };
        let leaders = list(&|&(member, first)| member == first)?;
        let locals = list(&|&(_, first)| first == firsts[own])?;
        Ok((2..firsts.len()).contains(&leaders.len()).then_some(Hosts { firsts, leaders, locals }))
    }

    /// The first member of each host, in order.
    pub fn leaders(&self) -> &[u32] {
        &self.leaders
    }

    /// The members on this host, in order.
    pub fn locals(&self) -> &[u32] {
        &self.locals
    }

    pub fn host_of(&self, member: u32) -> usize {
        self.leaders.binary_search(&self.firsts[member as usize]).unwrap_or(0)
    }

    /// Whether each host has a range of members, so that two levels keep their order.
    pub fn are_consecutive(&self) -> bool {
        self.firsts.is_sorted()
    }
}

pub(super) struct Discovery<P: Platform> {
    /// This member's contribution, until the discovery has ended.
    answer: Cell<Option<usize>>,
    answers: RefCell<Option<Array<u32>>>,
    pub collective: Cell<Option<Ref<Collective<P>>>>,
    pub hosts: RefCell<Option<Hosts>>,
}

impl<P: Platform> Discovery<P> {
    pub fn new(first_on_host: Option<usize>) -> Self {
        Discovery {
            answer: Cell::new(first_on_host),
            answers: RefCell::new(None),
            collective: Cell::new(None),
            hosts: RefCell::new(None),
        }
    }

    pub fn clear(&self) {
        self.answers.take();
        self.hosts.take();
    }

    /// Whether a collective cannot be planned before the discovery has ended.
    pub fn precedes(&self, description: &Description) -> bool {
        self.answer.get().is_some() && description.shape.kind.has_two_levels() && !description.mock
    }

    /// Makes the discovery ready to be started, once.
    pub fn prepare(&self, group: Ref<Group<P>>) -> Result {
        let (Some(answer), None) = (self.answer.get(), self.collective.get()) else {
            return Ok(());
        };
        let source = group.stack.settings.source;
        let mut answers = Array::filled(source, group.size, (answer as u32).to_le())?;
        let (kind, length) = (Kind::Allgather, size_of::<u32>());
        let description = Description {
            signature: Default::default(),
            input: core::ptr::null_mut(),
            output: answers.as_mut_ptr().cast(),
            shape: Shape { kind, root: 0, length, element: 1, in_place: true, stable: false },
            operator: core::ptr::null_mut(),
            datatype: core::ptr::null_mut(),
            callback: core::ptr::null(),
            persistent: true,
            is_barrier: true,
            mock: false,
        };
        let collective = Collective::planned(group, &description, None)?;
        // It must not pair with an allgather of the program's.
        collective.add_to_digest([1]);
        // The resolver may have re-entered this function.
        if self.collective.get().is_some() || self.answer.get().is_none() {
            Collective::free(collective);
        } else {
            self.answers.replace(Some(answers));
            self.collective.set(Some(collective));
        }
        Ok(())
    }

    /// A member without the answers cannot know who waits for it, so that ends the group.
    #[cold]
    pub fn conclude(&self, group: &Group<P>, collective: Ref<Collective<P>>, status: Status) {
        let key = collective.key.get();
        self.answer.set(None);
        self.collective.set(None);
        Collective::free(collective);
        let answers = status.result().and(self.answers.take().ok_or(Status::IO_ERROR));
        match answers.and_then(|answers| Hosts::new(answers, group.index)) {
            Ok(hosts) => _ = self.hosts.replace(hosts),
            Err(status) => failure::end_group(group, key, status),
        }
    }
}
