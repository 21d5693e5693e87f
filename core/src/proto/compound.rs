//! One request that stands for several.
#![allow(unsafe_code)]

use core::ptr::NonNull;

use super::{Operation, Platform, Request, Stack};
use crate::{Buffer, Callback, Handle, Immediacy, Options, Ref, Report, Result, Started, Status};

/// It ends when all of its members have, with the first error among them.
pub struct Compound<P: Platform> {
    request: Ref<Request<P>>,
    immediacy: Immediacy,
}

impl<P: Platform> Compound<P> {
    pub fn begin(stack: &Stack<P>, options: &Options) -> Result<Self> {
        // The group counts itself until `finish`.
        let operation = Operation::Compound { members: 1 };
        let request = stack.begin(operation, Buffer::EMPTY, options)?;
        Ok(Compound { request, immediacy: options.immediacy })
    }

    pub fn add(&self, start: impl FnOnce(&Options) -> Started) {
        let user_data = self.request.as_raw().as_ptr().cast();
        let callback = Callback { run: member_ended::<P>, target: core::ptr::null(), user_data };
        let mut options = Options::DETACHED;
        // SAFETY: the compound request does not end before its members.
        unsafe { options.set_callback(callback) };
        if self.immediacy == Immediacy::Required {
            options.immediacy = Immediacy::Required;
        }
        if let Operation::Compound { members } = self.request.operation.get() {
            self.request.operation.set(Operation::Compound { members: members + 1 });
        }
        if let Started::Finished(report) = start(&options) {
            leave(self.request, report.status);
        }
    }

    pub fn finish(self) -> Started {
        leave(self.request, Status::OK);
        self.request.home().finish_start(self.request, self.immediacy, false)
    }
}

fn leave<P: Platform>(compound: Ref<Request<P>>, status: Status) {
    let Operation::Compound { members } = compound.operation.get() else { return };
    compound.operation.set(Operation::Compound { members: members - 1 });
    compound.note_outcome(status);
    if members == 1 {
        compound.home().complete(compound, status);
    }
}

unsafe fn member_ended<P: Platform>(callback: &Callback, _: Handle, report: &Report) {
    // SAFETY: `add` stored the group's request, which does not end before its members.
    let compound = unsafe { Ref::from_raw(NonNull::new_unchecked(callback.user_data.cast())) };
    leave::<P>(compound, report.status);
}
