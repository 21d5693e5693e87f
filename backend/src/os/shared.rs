//! Shared memory that leaves nothing behind when its last user exits.
//!
//! The memory is a sealed memfd. Where a process can have none, as under `ulimit -f`, it is a
//! System V segment. Neither can shrink under a mapping, so a peer cannot cause a `SIGBUS`.

use std::ffi::CStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::ptr::NonNull;

use ferrolane_core::wire::MemoryName;
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, fcntl_get_seals, memfd_create};
use rustix::mm::{self, Advice};

use super::memory::{Mapping, Placement, mapping_error};
use super::{checked, is_shortage, signals};

pub enum Shared {
    File(File),
    /// The id of a segment, which is valid for as long as any process has it mapped.
    SystemV(i32),
    /// No other process can map it.
    Private,
}

fn unsupported(why: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::Unsupported, why.into())
}

fn ipc_namespace() -> io::Result<u32> {
    fs::metadata("/proc/thread-self/ns/ipc").map(|file| file.ino() as u32)
}

fn sealed_file(name: &CStr, length: usize) -> io::Result<File> {
    let file = File::from(memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
    signals::suppressed(|| file.set_len(length as u64))?;
    fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW)?;
    Ok(file)
}

fn attach(id: i32, length: usize, writable: bool, placement: Placement) -> io::Result<Mapping> {
    let flags = if writable { 0 } else { libc::SHM_RDONLY }
        | if placement.fixed_at.is_some() { libc::SHM_REMAP } else { 0 };
    // SAFETY: an existing mapping is replaced only where the caller of `fix_at` allowed it.
    let start = unsafe { libc::shmat(id, placement.fixed_at.unwrap_or_default().cast(), flags) };
    if start == libc::MAP_FAILED {
        return Err(mapping_error(io::Error::last_os_error()));
    }
    let start = NonNull::new(start.cast()).ok_or(ErrorKind::InvalidInput)?;
    // SAFETY: the range is new, and `munmap` detaches a segment as `shmdt` does.
    Ok(unsafe { Mapping::adopt(start, length) })
}

fn create_segment(length: usize, placement: Placement) -> io::Result<(Shared, Mapping)> {
    // SAFETY: the call takes no pointer.
    let id = checked(unsafe { libc::shmget(libc::IPC_PRIVATE, length, libc::IPC_CREAT | 0o600) })?;
    let mapping = attach(id, length, true, placement);
    // Linux lets others attach to a segment that is marked for removal.
    // SAFETY: this command takes no pointer.
    unsafe { libc::shmctl(id, libc::IPC_RMID, std::ptr::null_mut()) };
    let mapping = mapping?;
    // The pages are faulted in only after the mark, or a kill could leak them with the segment.
    if placement.populate {
        // SAFETY: the advice only faults in pages that were just mapped.
        _ = unsafe {
            mm::madvise(mapping.start().as_ptr().cast(), length, Advice::LinuxPopulateWrite)
        };
    }
    Ok((Shared::SystemV(id), mapping))
}

impl Shared {
    /// Zeroed memory. `Unsupported` means that this process can share none of that size.
    pub fn create(
        name: &CStr,
        length: usize,
        placement: Placement,
    ) -> io::Result<(Shared, Mapping)> {
        let no_file = match sealed_file(name, length) {
            Ok(file) => {
                let mapping = Mapping::new(Some(file.as_fd()), length, true, placement)?;
                return Ok((Shared::File(file), mapping));
            }
            // The caller should retry for a memfd, which also works across IPC namespaces.
            Err(error) if is_shortage(&error) => return Err(error),
            Err(error) => error,
        };
        create_segment(length, placement).map_err(|error| match error {
            error if is_shortage(&error) => error,
            error => unsupported(format!(
                "there is no memory file ({no_file}) and no System V segment ({error})"
            )),
        })
    }

    /// For memory that this process needs even if it can share none.
    pub fn create_or_private(name: &CStr, length: usize) -> io::Result<(Shared, Mapping)> {
        match Shared::create(name, length, Placement::default()) {
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                Ok((Shared::Private, Mapping::private(length)?))
            }
            created => created,
        }
    }

    /// Refuses writable mappings from now on, if the kernel can. Existing mappings stay writable.
    pub fn forbid_new_writers(&self) {
        if let Shared::File(file) = self {
            _ = fcntl_add_seals(file, SealFlags::FUTURE_WRITE);
        }
    }

    pub fn file(&self) -> Option<&File> {
        if let Shared::File(file) = self { Some(file) } else { None }
    }

    /// What a local peer needs to find this memory.
    pub fn name(&self) -> MemoryName {
        let (kind, number, identity) = match self {
            Shared::File(file) => {
                (MemoryName::FILE, file.as_raw_fd(), file.metadata().map(|file| file.ino() as u32))
            }
            Shared::SystemV(id) => (MemoryName::SYSTEM_V, *id, ipc_namespace()),
            Shared::Private => return MemoryName::default(),
        };
        MemoryName { kind, number: number as u32, identity: identity.unwrap_or(0) }
    }

    /// A local peer's memory. If that is a memfd, `file` is called for its descriptor.
    pub fn named(
        name: MemoryName,
        file: impl FnOnce() -> io::Result<OwnedFd>,
    ) -> io::Result<Shared> {
        match name.kind {
            MemoryName::FILE => Ok(Shared::File(file()?.into())),
            MemoryName::SYSTEM_V if ipc_namespace().is_ok_and(|own| own == name.identity) => {
                Ok(Shared::SystemV(name.number as i32))
            }
            _ => Ok(Shared::Private),
        }
    }

    /// Opens a process's memory through `/proc`, without its help. The pid may have been reused.
    pub fn of_process(pid: u64, name: MemoryName, writable: bool) -> io::Result<Shared> {
        Shared::named(name, || {
            let path = format!("/proc/{pid}/fd/{}", name.number);
            // Merely opening another program's device or pipe could disturb it.
            if !fs::read_link(&path)?.to_string_lossy().starts_with("/memfd:ferrolane-") {
                return Err(ErrorKind::NotFound.into());
            }
            let file = File::options().read(true).write(writable).open(path)?;
            if file.metadata()?.ino() as u32 != name.identity {
                return Err(ErrorKind::NotFound.into());
            }
            Ok(file.into())
        })
    }

    /// Maps all of the memory. Fails if it has fewer than `min_length` bytes.
    pub fn map(&self, min_length: usize, writable: bool) -> io::Result<Mapping> {
        let checked_length = |length: usize| {
            if length < min_length {
                return Err(io::Error::other("the peer's memory is too short"));
            }
            Ok(length)
        };
        match self {
            Shared::File(file) => {
                if !fcntl_get_seals(file)?.contains(SealFlags::SHRINK) {
                    return Err(io::Error::other("the peer's memory is not sealed"));
                }
                let length = checked_length(file.metadata()?.len() as usize)?;
                Mapping::new(Some(file.as_fd()), length, writable, Placement::default())
            }
            &Shared::SystemV(id) => {
                // SAFETY: zero is a valid `shmid_ds`, and it outlives the call.
                let length = unsafe {
                    let mut facts: libc::shmid_ds = std::mem::zeroed();
                    checked(libc::shmctl(id, libc::IPC_STAT, &mut facts))?;
                    facts.shm_segsz
                };
                attach(id, checked_length(length)?, writable, Placement::default())
            }
            Shared::Private => Err(unsupported(
                "one side has no memory file, and no System V segment that the other can reach",
            )),
        }
    }
}
