//! One request that completes when several others have, as for the flush of a worker.
#![allow(unsafe_code)]

use core::ptr::NonNull;

use super::{Operation, Platform, Request, Stack};
use crate::{Buffer, Callback, Handle, Immediacy, Options, Ref, Report, Result, Started, Status};

/// Its status is the first error among its members.
pub struct Compound<P: Platform> {
    request: Ref<Request<P>>,
    immediacy: Immediacy,
}

impl<P: Platform> Compound<P> {
    pub fn begin(stack: &Stack<P>, options: &Options) -> Result<Self> {
        // The count starts at one, which `finish` takes away, so that no member can end it early.
        let operation = Operation::Compound { members: 1 };
        let request = stack.begin(operation, Buffer::EMPTY, options)?;
        Ok(Compound { request, immediacy: options.immediacy })
    }

    pub fn add(&self, start: impl FnOnce(&Options) -> Started) {
        let user_data = self.request.as_raw().as_ptr().cast();
        let callback = Callback { run: member_ended::<P>, target: core::ptr::null(), user_data };
        let mut options = Options::DETACHED;
        // SAFETY: the callback needs the compound request, which counts this member until then.
        unsafe { options.set_callback(callback) };
        if self.immediacy == Immediacy::Required {
            options.immediacy = Immediacy::Required;
        }
        self.request.operation.set(Operation::Compound { members: members(&self.request) + 1 });
        if let Started::Finished(report) = start(&options) {
            leave(self.request, report.status);
        }
    }

    pub fn finish(self) -> Started {
        leave(self.request, Status::OK);
        self.request.home().finish_start(self.request, self.immediacy, false)
    }
}

/// How many members have not ended.
fn members<P: Platform>(compound: &Request<P>) -> usize {
    let Operation::Compound { members } = compound.operation.get() else {
        debug_assert!(false, "a {} has members", compound.describe());
        return 0;
    };
    members
}

fn leave<P: Platform>(compound: Ref<Request<P>>, status: Status) {
    let members = members(&compound);
    compound.operation.set(Operation::Compound { members: members - 1 });
    compound.note_outcome(status);
    if members == 1 {
        compound.home().complete(compound, status);
    }
}

/// # Safety
/// `add` has made the callback.
unsafe fn member_ended<P: Platform>(callback: &Callback, _: Handle, report: &Report) {
    // SAFETY: `add` stored the compound request, which does not end before its members.
    let compound = unsafe { Ref::from_raw(NonNull::new_unchecked(callback.user_data.cast())) };
    leave::<P>(compound, report.status);
}
