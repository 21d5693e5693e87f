//! One request that stands for several.
#![allow(unsafe_code)]

use core::ptr::NonNull;

use super::{Callback, Handle, Immediacy, Ledger, Operation, Options, Report, Request, Started};
use crate::memory::Ref;
use crate::{Buffer, Platform, Result, Status, Worker};

/// It ends when all of its members have, with the first error among them.
pub struct Group<P: Platform> {
    request: Ref<Request<P>>,
    immediacy: Immediacy,
}

impl<P: Platform> Group<P> {
    pub fn begin(worker: Ref<Worker<P>>, options: &Options) -> Result<Self> {
        // The group counts itself until `finish`.
        let operation = Operation::Group { members: 1 };
        let request = Ledger::begin(worker, operation, Buffer::EMPTY, options)?;
        Ok(Group { request, immediacy: options.immediacy })
    }

    pub fn add(&self, start: impl FnOnce(&Options) -> Started) {
        let user_data = self.request.as_raw().as_ptr().cast();
        let callback = Callback { run: member_ended::<P>, target: core::ptr::null(), user_data };
        let mut options = Options { callback: Some(callback), ..Options::DETACHED };
        if self.immediacy == Immediacy::Required {
            options.immediacy = Immediacy::Required;
        }
        if let Operation::Group { members } = self.request.operation.get() {
            self.request.operation.set(Operation::Group { members: members + 1 });
        }
        if let Started::Finished(report) = start(&options) {
            leave(self.request, report.status);
        }
    }

    pub fn finish(self) -> Started {
        leave(self.request, Status::OK);
        self.request.worker.requests.settle(self.request, self.immediacy, false)
    }
}

fn leave<P: Platform>(group: Ref<Request<P>>, status: Status) {
    let Operation::Group { members } = group.operation.get() else { return };
    group.operation.set(Operation::Group { members: members - 1 });
    if !group.outcome.get().is_error() {
        group.outcome.set(status);
    }
    if members == 1 {
        group.worker().requests.complete(group, status);
    }
}

unsafe fn member_ended<P: Platform>(callback: &Callback, _: Handle, report: &Report) {
    // SAFETY: `add` stored the group's request, which does not end before its members.
    let group = unsafe { Ref::from_raw(NonNull::new_unchecked(callback.user_data.cast())) };
    leave::<P>(group, report.status);
}
