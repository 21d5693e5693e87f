//! What each transport test does with its link.
#![allow(unsafe_code)]

use anyhow::{Context, Result, ensure};
use ferrolane_core::link::{Cma as _, Link as _, write_in_steps};
use ferrolane_core::shm::Permit;
use ferrolane_core::wire::{Header, Target};
use ferrolane_tools::native::Explain;

use super::Reach;
use super::end::{self, End};
use crate::catalog::{Operation, Test};
use crate::payload::{self, Shape};
use crate::runner::{Bench, Spinner};
use crate::spec::{Layout, Spec};

/// Each end has one region, so a frame need not name it.
const TARGET: Target = Target { slot: 0, generation: 0, address: 0 };

const NOT_LOCAL: &str = "the peer is not on this host";

pub struct Wire {
    near: End,
    /// The receiving end, if one thread is both sides of a real link.
    far: Option<End>,
    reach: Reach,
    /// The peer's memory: as it is mapped here, or else its address there.
    remote: *mut u8,
    source: Vec<u8>,
    shape: Shape,
    /// Whether frames are built in the link's memory, and not handed to it.
    in_place: bool,
    length: usize,
    questions: u64,
    window: u64,
    credits: u64,
    check: bool,
    test: Test,
}

impl Wire {
    pub fn new(
        near: End,
        far: Option<End>,
        mut reach: Reach,
        spec: &Spec,
        test: Test,
    ) -> Result<Wire> {
        let (key, length) = (near.key.as_ref().context("the end is not connected")?, spec.length());
        if test.operation == Operation::Am {
            reach = Reach::Frames;
        }
        let most = near.link().caps().max_frag;
        ensure!(
            reach != Reach::Frames || length <= most,
            "a frame of this transport holds at most {most} bytes; lower -s, or use a UCP test"
        );
        let remote = match reach {
            Reach::Mapping => key.pointer(key.packed.base).or_cannot("map the peer's memory")?,
            _ => key.packed.base as *mut u8,
        };
        let [shape, _] = spec.shapes();
        Ok(Wire {
            near,
            far,
            reach,
            remote,
            source: vec![0; shape.extent()],
            in_place: shape.is_list
                || matches!(spec.layouts.first(), Some(Layout::Bcopy | Layout::Shortiov)),
            shape,
            length,
            questions: 0,
            window: spec.window(test),
            credits: spec.credits,
            check: spec.check,
            test,
        })
    }

    #[inline(always)]
    fn wait(&mut self, mut is_over: impl FnMut(&Wire) -> bool) -> Result<()> {
        let mut spinner = Spinner::default();
        while !is_over(self) {
            self.near.poll()?;
            self.far.as_mut().map(End::poll).transpose()?;
            spinner.spin();
        }
        Ok(())
    }

    #[inline(always)]
    fn receiver(&self) -> &End {
        self.far.as_ref().unwrap_or(&self.near)
    }

    #[inline(always)]
    fn try_send_payload(&self, header: Header) -> bool {
        let link = self.near.link();
        if !self.in_place {
            return link.send(header, &self.source[..self.length]);
        }
        let length = header.size() + self.length;
        let Some(room) = link.reserve(length) else { return false };
        // SAFETY: that much was reserved.
        let frame = unsafe { std::slice::from_raw_parts_mut(room.as_ptr(), length) };
        let (head, rest) = frame.split_at_mut(header.size());
        header.write(head);
        for (offset, entry) in self.shape.pieces() {
            rest[offset..][..entry.len()].copy_from_slice(&self.source[entry]);
        }
        link.commit(length);
        true
    }

    /// Sends a frame that gets an answer.
    fn ask(&mut self, header: Header) -> Result<()> {
        self.wait(|wire| {
            wire.questions - wire.near.answers < wire.window && wire.near.link().send(header, &[])
        })?;
        self.questions += 1;
        Ok(())
    }

    #[inline(always)]
    fn put(&mut self, number: u64) -> Result<()> {
        if self.test.ping_pong {
            self.source[self.length - 1] = payload::marker(number);
        }
        if self.reach == Reach::Frames {
            return self
                .wait(|wire| wire.try_send_payload(Header::Put { channel: 0, target: TARGET }));
        }
        for (offset, entry) in self.shape.pieces().filter(|(_, entry)| !entry.is_empty()) {
            let (bytes, to) = (&self.source[entry], self.remote.wrapping_add(offset));
            if self.reach == Reach::Mapping {
                // SAFETY: the peer's memory has the test's length.
                unsafe { end::store(to, bytes) };
                continue;
            }
            // The kernel copies in no set order, so a marker that vouches for the rest goes alone.
            let (body, tail) =
                bytes.split_at(bytes.len() - usize::from(self.check && self.test.ping_pong));
            for (part, at) in [(body, to as u64), (tail, to as u64 + body.len() as u64)] {
                let cma = self.near.link().cma().context(NOT_LOCAL)?;
                // SAFETY: the part is live, and the peer has granted that place for the whole test.
                unsafe {
                    write_in_steps(
                        cma,
                        (part.as_ptr(), part.len()),
                        at,
                        Permit::Key(TARGET.slot),
                        || true,
                    )
                }
                .or_cannot("attach to the peer")?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn get(&mut self) -> Result<()> {
        let (into, length) = (self.near.fetched.as_mut_ptr(), self.length);
        match self.reach {
            Reach::Frames => {
                return self.ask(Header::Get { receive: 1, target: TARGET, length: length as u64 });
            }
            // SAFETY: both have the test's length, and nobody writes to the peer's.
            Reach::Mapping => unsafe { into.copy_from_nonoverlapping(self.remote, length) },
            Reach::Attach => {
                let cma = self.near.link().cma().context(NOT_LOCAL)?;
                // SAFETY: the room has the test's length.
                unsafe { cma.read(into, self.remote as u64, length) }
                    .or_cannot("attach to the peer")?;
            }
        }
        self.near.note_get()
    }

    #[inline(always)]
    fn atomic(&mut self, number: u64) -> Result<()> {
        let (operation, width) = (self.test.operation, self.length);
        let fetches = operation != Operation::Add;
        if self.reach == Reach::Mapping {
            // SAFETY: the peer's memory is aligned, and has at least a word.
            let found = unsafe { end::apply(operation, self.remote, width, number) };
            return if fetches { self.near.note_fetch(found) } else { Ok(()) };
        }
        // Both ends know the test, so the operation's number says the rest.
        let header = Header::Atomic {
            channel: 0,
            receive: fetches.into(),
            target: TARGET,
            operation: 0,
            width: width as u8,
            operand: number,
            replacement: 0,
        };
        if fetches {
            self.ask(header)
        } else {
            self.wait(|wire| wire.near.link().send(header, &[]))
        }
    }
}

impl Bench for Wire {
    #[inline(always)]
    fn send(&mut self, number: u64) -> Result<()> {
        if self.check {
            self.shape.fill(&mut self.source, number);
        }
        match self.test.operation {
            Operation::Am => self.wait(|wire| {
                let has_credit = wire.test.ping_pong
                    || number.saturating_sub(wire.near.acknowledged) < wire.credits;
                has_credit
                    && wire.try_send_payload(Header::Am { id: 0, header_length: 0, channel: 0 })
            }),
            Operation::Put => self.put(number),
            Operation::Get => self.get(),
            _ => self.atomic(number),
        }
    }

    #[inline(always)]
    fn receive(&mut self, number: u64) -> Result<()> {
        self.wait(|wire| wire.receiver().has_seen(number))?;
        if self.check && self.test.operation == Operation::Put {
            payload::verify(&self.receiver().memory()[..self.length - 1], number, 0)?;
        }
        Ok(())
    }

    fn await_receives(&mut self) -> Result<()> {
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        if self.reach == Reach::Frames {
            self.ask(Header::Flush { request: 1 })?;
            self.wait(|wire| wire.near.answers == wire.questions)?;
        }
        Ok(())
    }

    fn idle(&mut self) -> Result<()> {
        self.near.poll()
    }

    fn verify_target(&self, count: u64) -> Result<()> {
        payload::verify_target(self.test, self.receiver().memory(), count)
    }

    fn close(&mut self) -> bool {
        false
    }
}
