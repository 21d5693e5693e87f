//! libucm: events about the address space.
//!
//! Ferrolane hooks no allocator, and needs none of these events itself: verbs learns of unmapped
//! memory from the kernel. Those that a program reports are passed on to its handlers.
#![allow(non_camel_case_types, unsafe_code)]

use core::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, PoisonError};

use ferrolane::internal::log;

use crate::abi::{
    UCS_ERR_EXCEEDS_LIMIT, UCS_ERR_INVALID_PARAM, UCS_ERR_UNSUPPORTED, UCS_OK, c_enum, ucs_status_t,
};

c_enum! {
    /// Kinds of event. Only the two `VM` kinds are ever delivered.
    pub enum ucm_event_type: c_int {
        UCM_EVENT_NONE = 0,
        UCM_EVENT_MMAP = 1 << 0,
        UCM_EVENT_MUNMAP = 1 << 1,
        UCM_EVENT_MREMAP = 1 << 2,
        UCM_EVENT_SHMAT = 1 << 3,
        UCM_EVENT_SHMDT = 1 << 4,
        UCM_EVENT_SBRK = 1 << 5,
        UCM_EVENT_MADVISE = 1 << 6,
        UCM_EVENT_BRK = 1 << 7,
        UCM_EVENT_VM_MAPPED = 1 << 16,
        UCM_EVENT_VM_UNMAPPED = 1 << 17,
        UCM_EVENT_MEM_TYPE_ALLOC = 1 << 20,
        UCM_EVENT_MEM_TYPE_FREE = 1 << 21,
        /// Sets a handler without asking that anything be hooked for it.
        UCM_EVENT_FLAG_NO_INSTALL = 1 << 24,
        UCM_EVENT_FLAG_EXISTING_ALLOC = 1 << 25,
    }
}
pub type ucm_event_type_t = ucm_event_type;

/// The addresses that an event is about.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ucm_event_range_t {
    pub address: *mut c_void,
    pub size: usize,
}

/// The detail of an event.
#[repr(C)]
pub union ucm_event {
    pub vm_mapped: ucm_event_range_t,
    pub vm_unmapped: ucm_event_range_t,
    /// The room that UCX needs for the kinds that are not delivered.
    pub reserved: [u64; 6],
}
pub type ucm_event_t = ucm_event;

/// A handler. It may run inside the allocator.
pub type ucm_event_callback_t = Option<
    unsafe extern "C" fn(event_type: ucm_event_type_t, event: *mut ucm_event_t, arg: *mut c_void),
>;

const DELIVERED: c_int = UCM_EVENT_VM_MAPPED | UCM_EVENT_VM_UNMAPPED;
const FLAGS: c_int = UCM_EVENT_FLAG_NO_INSTALL | UCM_EVENT_FLAG_EXISTING_ALLOC;
const MAX_HANDLERS: usize = 16;

#[derive(Clone, Copy)]
struct Handler {
    events: c_int,
    priority: c_int,
    callback: unsafe extern "C" fn(ucm_event_type_t, *mut ucm_event_t, *mut c_void),
    argument: *mut c_void,
}

// SAFETY: the argument is only handed back to its owner, who expects calls from any thread.
unsafe impl Send for Handler {}

/// The events that the program has promised to report.
static EXTERNAL: AtomicI32 = AtomicI32::new(0);
static DELIVERIES_RUNNING: AtomicUsize = AtomicUsize::new(0);

/// Nothing allocates or calls out under this lock, so a memory hook never finds its thread in it.
fn handlers() -> MutexGuard<'static, heapless::Vec<Handler, MAX_HANDLERS>> {
    static HANDLERS: Mutex<heapless::Vec<Handler, MAX_HANDLERS>> = Mutex::new(heapless::Vec::new());
    HANDLERS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn deliver(kind: ucm_event_type_t, address: *mut c_void, size: usize) {
    DELIVERIES_RUNNING.fetch_add(1, SeqCst);
    let snapshot = handlers().clone();
    for handler in snapshot.iter().filter(|handler| handler.events & kind != 0) {
        let mut event = ucm_event { vm_mapped: ucm_event_range_t { address, size } };
        // SAFETY: a handler stays valid until `ucm_unset_event_handler` has waited for this loop.
        unsafe { (handler.callback)(kind, &mut event, handler.argument) };
    }
    DELIVERIES_RUNNING.fetch_sub(1, SeqCst);
}

/// Adds a handler; lower priorities run first. Its events must have been declared with
/// `ucm_set_external_event`, unless `UCM_EVENT_FLAG_NO_INSTALL` is among them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucm_set_event_handler(
    events: c_int,
    priority: c_int,
    cb: ucm_event_callback_t,
    arg: *mut c_void,
) -> ucs_status_t {
    let Some(callback) = cb else {
        log!(Error, "ucm_set_event_handler: pass a callback, not null");
        return UCS_ERR_INVALID_PARAM;
    };
    let unreported = events & !FLAGS & !(EXTERNAL.load(SeqCst) & DELIVERED);
    if unreported != 0 && events & UCM_EVENT_FLAG_NO_INSTALL == 0 {
        log!(Diag, "no hooks raise the events {unreported:#x}: see ucm_set_external_event");
        return UCS_ERR_UNSUPPORTED;
    }
    let mut handlers = handlers();
    let place = handlers.partition_point(|earlier| earlier.priority <= priority);
    let handler = Handler { events: events & !FLAGS, priority, callback, argument: arg };
    handlers.insert(place, handler).map_or(UCS_ERR_EXCEEDS_LIMIT, |()| UCS_OK)
}

/// Stops `events` from reaching a handler, and waits for running deliveries. Not for use in one.
#[unsafe(no_mangle)]
pub extern "C" fn ucm_unset_event_handler(
    events: c_int,
    cb: ucm_event_callback_t,
    arg: *mut c_void,
) {
    let Some(callback) = cb else { return };
    handlers().retain_mut(|handler| {
        if core::ptr::fn_addr_eq(handler.callback, callback) && handler.argument == arg {
            handler.events &= !events;
        }
        handler.events != 0
    });
    while DELIVERIES_RUNNING.load(SeqCst) != 0 {
        std::thread::yield_now();
    }
}

/// Promises that the program reports `events` through `ucm_vm_mmap` and `ucm_vm_munmap`.
#[unsafe(no_mangle)]
pub extern "C" fn ucm_set_external_event(events: c_int) {
    EXTERNAL.fetch_or(events, SeqCst);
}

/// Takes that promise back.
#[unsafe(no_mangle)]
pub extern "C" fn ucm_unset_external_event(events: c_int) {
    EXTERNAL.fetch_and(!events, SeqCst);
}

/// Says whether the library stays correct across `events`. For the two `VM` kinds it does, with
/// or without reports, since it does not rely on them. Other kinds get `UCS_ERR_UNSUPPORTED`.
#[unsafe(no_mangle)]
pub extern "C" fn ucm_test_events(events: c_int) -> ucs_status_t {
    if events & !DELIVERED == 0 { UCS_OK } else { UCS_ERR_UNSUPPORTED }
}

/// As `ucm_test_events`, for those of `events` that the program has promised to report.
#[unsafe(no_mangle)]
pub extern "C" fn ucm_test_external_events(events: c_int) -> ucs_status_t {
    ucm_test_events(events & EXTERNAL.load(SeqCst))
}

/// Reports memory that has been mapped. It is re-entrant and does not allocate.
#[unsafe(no_mangle)]
pub extern "C" fn ucm_vm_mmap(addr: *mut c_void, length: usize) {
    deliver(UCM_EVENT_VM_MAPPED, addr, length);
}

/// Reports memory that is about to be unmapped. It is re-entrant and does not allocate.
#[unsafe(no_mangle)]
pub extern "C" fn ucm_vm_munmap(addr: *mut c_void, length: usize) {
    deliver(UCM_EVENT_VM_UNMAPPED, addr, length);
}
