//! What a caller asks of an operation, and what starting one returns.
#![allow(unsafe_code)]

use crate::base::Status;
use crate::base::callout::{Callback, Handle, Report};

#[derive(Clone, Copy)]
pub enum Started {
    /// It ended or was refused within the call, and no callback runs.
    Finished(Report),
    Pending(Handle),
}

impl Started {
    pub const DONE: Started = Started::Finished(Report::of(Status::OK));

    pub const fn refused(status: Status) -> Started {
        Started::Finished(Report::of(status))
    }
}

/// Whether an operation may end within the call that starts it.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Immediacy {
    #[default]
    Allowed,
    /// A handle is returned in any case.
    Never,
    /// An operation that would have to wait is refused with `NO_RESOURCE`.
    Required,
}

/// Where a request is put.
#[derive(Clone, Copy, Default)]
pub(super) enum Storage {
    #[default]
    Pooled,
    External(Handle),
    Detached,
}

#[derive(Clone, Copy, Default)]
pub struct Options {
    pub immediacy: Immediacy,
    /// Whether the caller will do nothing else until this send has ended.
    pub is_blocking: bool,
    pub(super) storage: Storage,
    pub(super) callback: Option<Callback>,
}

impl Options {
    /// For an operation whose handle nobody uses. It frees itself.
    pub const DETACHED: Options = Options {
        immediacy: Immediacy::Allowed,
        is_blocking: false,
        storage: Storage::Detached,
        callback: None,
    };

    /// # Safety
    /// The callback can be run until the operation has ended.
    #[inline]
    pub unsafe fn set_callback(&mut self, callback: Callback) {
        self.callback = Some(callback);
    }

    /// # Safety
    /// Before `handle` there is aligned room for a request, until the operation has ended.
    #[inline]
    pub unsafe fn set_storage(&mut self, handle: Handle) {
        self.storage = Storage::External(handle);
    }

    #[inline]
    pub(crate) fn has_callback(&self) -> bool {
        self.callback.is_some()
    }
}
