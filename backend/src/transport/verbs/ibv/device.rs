//! An open NIC, and the memory that is registered with it.

use std::ffi::CStr;
use std::io;
use std::mem::zeroed;
use std::os::fd::RawFd;
use std::ptr::NonNull;
use std::sync::Arc;

use super::abi::*;
use super::library::{self, Library};
use super::{made, succeeded};
use crate::os::memory::Mapping;
use crate::os::set_nonblocking;

bitflags::bitflags! {
    #[derive(Clone, Copy, PartialEq)]
    pub struct Access: u32 {
        const LOCAL_WRITE = IBV_ACCESS_LOCAL_WRITE;
        const REMOTE_WRITE = IBV_ACCESS_REMOTE_WRITE;
        const REMOTE_READ = IBV_ACCESS_REMOTE_READ;
        const REMOTE_ATOMIC = IBV_ACCESS_REMOTE_ATOMIC;
    }
}

fn with_devices<R>(visit: impl FnOnce(&[(String, *mut ibv_device)]) -> R) -> io::Result<R> {
    let (library, mut count) = (library::load()?, 0);
    // SAFETY: the list has `count` devices, which stay valid until it is freed.
    unsafe {
        let list = made((library.get_device_list)(&mut count))?.as_ptr();
        let devices = std::slice::from_raw_parts(list, count as usize).iter().copied();
        let named: Vec<_> = devices
            .filter(|&device| (*device).transport_type == IBV_TRANSPORT_IB)
            .map(|device| {
                (CStr::from_ptr((*device).name.as_ptr()).to_string_lossy().into(), device)
            })
            .collect();
        let result = visit(&named);
        (library.free_device_list)(list);
        Ok(result)
    }
}

/// The InfiniBand and RoCE NICs.
pub fn device_names() -> io::Result<Vec<String>> {
    with_devices(|devices| devices.iter().map(|(name, _)| name.clone()).collect())
}

/// A NIC with one protection domain.
pub struct Device {
    pub(super) library: &'static Library,
    pub(super) context: NonNull<ibv_context>,
    pub(super) domain: *mut ibv_pd,
    pub limits: ibv_device_attr,
    pub name: String,
}

// SAFETY: libibverbs is thread-safe.
unsafe impl Send for Device {}
// SAFETY: as above.
unsafe impl Sync for Device {}

impl Device {
    pub fn open(name: &str) -> io::Result<Device> {
        let library = library::load()?;
        let context = with_devices(|devices| {
            let found = devices.iter().find(|(other, _)| other == name);
            // SAFETY: the device is from the current list.
            made(unsafe { (library.open_device)(found.ok_or(io::ErrorKind::NotFound)?.1) })
        })??;
        // SAFETY: the context is open, and all zero is a valid `ibv_device_attr`.
        unsafe {
            let (domain, limits) = (std::ptr::null_mut(), zeroed());
            let mut device = Device { library, context, domain, limits, name: name.into() };
            succeeded((library.query_device)(context.as_ptr(), &mut device.limits))?;
            device.domain = made((library.alloc_pd)(context.as_ptr()))?.as_ptr();
            set_nonblocking(device.event_fd())?;
            Ok(device)
        }
    }

    pub fn port(&self, number: u8) -> io::Result<ibv_port_attr> {
        // SAFETY: all zero is a valid value, and the call writes no more than that.
        unsafe {
            let mut port = zeroed();
            succeeded((self.library.query_port)(self.context.as_ptr(), number, &mut port))?;
            Ok(port)
        }
    }

    /// `None` for an empty entry.
    pub fn gid(&self, port: u8, index: u8) -> Option<u128> {
        let (query, mut gid) = (self.library.query_gid, ibv_gid::from(0));
        // SAFETY: the context is open, and the call writes one GID or none.
        succeeded(unsafe { query(self.context.as_ptr(), port, index.into(), &mut gid) }).ok()?;
        Some(u128::from_be_bytes(gid.raw)).filter(|&gid| gid != 0)
    }

    /// Zero for an empty entry.
    pub fn partition_key(&self, port: u8, index: u16) -> u16 {
        let mut key = 0;
        // SAFETY: the context is open, and the call writes one key or none.
        unsafe { (self.library.query_pkey)(self.context.as_ptr(), port, index.into(), &mut key) };
        u16::from_be(key)
    }

    pub fn event_fd(&self) -> RawFd {
        // SAFETY: the context is open.
        unsafe { (*self.context.as_ptr()).async_fd }
    }

    /// Takes and acknowledges the next event. Returns its kind, and its port if it is about one.
    pub fn next_event(&self) -> Option<(u32, u8)> {
        // SAFETY: the context is open, and the union is zeroed, so its integer is initialised.
        unsafe {
            let mut event: ibv_async_event = zeroed();
            succeeded((self.library.get_async_event)(self.context.as_ptr(), &mut event)).ok()?;
            (self.library.ack_async_event)(&mut event);
            Some((event.event_type, event.element.port_num as u8))
        }
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        // SAFETY: all that was made from the device has kept it until now.
        unsafe {
            if !self.domain.is_null() {
                (self.library.dealloc_pd)(self.domain);
            }
            (self.library.close_device)(self.context.as_ptr());
        }
    }
}

/// Pages that the NIC can reach. Once it is dropped, the NIC has let go of them.
pub struct Registration {
    region: NonNull<ibv_mr>,
    pub local_key: u32,
    pub remote_key: u32,
    device: Arc<Device>,
}

// SAFETY: libibverbs is thread-safe.
unsafe impl Send for Registration {}
// SAFETY: as above.
unsafe impl Sync for Registration {}

impl Registration {
    /// # Safety
    /// Whoever gets the remote key may access the memory as `access` allows.
    pub unsafe fn new(device: &Arc<Device>, memory: *mut [u8], access: Access) -> io::Result<Self> {
        let register = device.library.reg_mr;
        // SAFETY: the kernel checks the range, and the result is a live region.
        unsafe {
            let region = made(register(device.domain, memory.cast(), memory.len(), access.bits()))?;
            let (local_key, remote_key) = ((*region.as_ptr()).lkey, (*region.as_ptr()).rkey);
            Ok(Registration { region, local_key, remote_key, device: device.clone() })
        }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        // SAFETY: the region is ours.
        unsafe { (self.device.library.dereg_mr)(self.region.as_ptr()) };
    }
}

/// Zeroed memory of the library's own, which only this end's NIC can reach.
pub struct Pinned {
    pub registration: Registration,
    pub mapping: Mapping,
}

impl Pinned {
    pub fn new(device: &Arc<Device>, length: usize) -> io::Result<Pinned> {
        let mapping = Mapping::private(length)?;
        let memory = std::ptr::slice_from_raw_parts_mut(mapping.start().as_ptr(), length);
        // SAFETY: there is no remote access.
        let registration = unsafe { Registration::new(device, memory, Access::LOCAL_WRITE) }?;
        Ok(Pinned { registration, mapping })
    }

    pub fn at(&self, offset: usize) -> NonNull<u8> {
        assert!(offset < self.mapping.length());
        // SAFETY: the offset is inside the mapping.
        unsafe { self.mapping.start().add(offset) }
    }
}
