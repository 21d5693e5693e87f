//! Opens a `ucx.conf` that nobody has named, unless another user could have written it.
//!
//! Such a file can redirect the log onto any file of the user's, or open the process to ptrace.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::{mem, ptr};

use rustix::fs::getxattr_query;
use rustix::process::getegid;

use crate::os::process;

/// As many as the kernel follows.
const MOST_LINKS: usize = 40;
const ROOT: u32 = 0;

/// Who may have written a file, from the widest circle to the narrowest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Writers {
    /// The user or the administrator chose the folder for this purpose.
    Anyone,
    /// Whoever the folder's owner admits, short of everybody: `HOME` may be `/tmp`.
    Admitted,
    /// The user and root.
    User,
}

pub enum Failure {
    Io(io::Error),
    /// With the reason.
    Untrusted(String),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Failure {
        Failure::Io(error)
    }
}

/// Never waits, whatever the path leads to.
pub fn open(path: &Path, writers: Writers) -> Result<File, Failure> {
    let mut path = path.to_owned();
    for _ in 0..MOST_LINKS {
        let folder = path.parent().unwrap_or(&path);
        let entry = fs::symlink_metadata(&path)?;
        if entry.is_symlink() {
            check(&path, &entry, folder, writers)?;
            path = folder.join(fs::read_link(&path)?);
            continue;
        }
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY;
        let file = File::options().read(true).custom_flags(flags).open(&path)?;
        // The name may lead elsewhere by now, so the open file is judged.
        let entry = file.metadata()?;
        let is_null = entry.file_type().is_char_device() && entry.rdev() == libc::makedev(1, 3);
        if entry.is_file() {
            check(&path, &entry, folder, writers)?;
        } else if !is_null {
            return Err(io::Error::new(ErrorKind::InvalidInput, "it is not a regular file").into());
        }
        return Ok(file);
    }
    Err(io::Error::from_raw_os_error(libc::ELOOP).into())
}

/// Judges a file or a symbolic link, and the folder in which others might have swapped it.
fn check(path: &Path, entry: &Metadata, folder: &Path, writers: Writers) -> Result<(), Failure> {
    if writers == Writers::Anyone {
        return Ok(());
    }
    let refuse = |path: &Path, reason: &str| {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        Err(Failure::Untrusted(format!("{} {reason}", path.display())))
    };
    let other_writers = |path, entry: &Metadata| {
        if entry.mode() & libc::S_IWOTH != 0 {
            Some("is writable by all users")
        } else if entry.mode() & libc::S_IWGRP == 0 || writers == Writers::Admitted {
            None
        } else if has_access_list(path) {
            Some("is writable through its access control list")
        } else if !is_private_group(entry.gid()) {
            Some("is writable by a group that is not yours alone")
        } else {
            None
        }
    };
    let holder = fs::metadata(folder)?;
    let folder_writers = other_writers(folder, &holder);
    for (path, owner) in [(path, entry.uid()), (folder, holder.uid())] {
        let is_admitted =
            writers == Writers::Admitted && (folder_writers.is_none() || owner == holder.uid());
        if owner != ROOT && owner != process::user() && !is_admitted {
            return refuse(path, &format!("belongs to user {owner}"));
        }
    }
    // A symbolic link's own mode means nothing.
    if let Some(reason) = other_writers(path, entry).filter(|_| entry.is_file()) {
        return refuse(path, reason);
    }
    match folder_writers {
        Some(reason) if holder.mode() & libc::S_ISVTX == 0 => refuse(folder, reason),
        // The sticky bit keeps others from replacing the file, but not from linking one of ours.
        Some(_) if entry.nlink() > 1 => refuse(path, "is a hard link in a shared folder"),
        _ => Ok(()),
    }
}

/// With such a list, the group's bits of a mode are the most that any entry grants.
fn has_access_list(path: &Path) -> bool {
    getxattr_query(path, c"system.posix_acl_access").is_ok_and(|size| size > 0)
}

/// Many systems give each user a group of the same name, and then a umask of 002.
fn is_private_group(gid: u32) -> bool {
    if gid == ROOT {
        return true;
    }
    let uid = process::user();
    // A group that does not fit has too many members to be private.
    let (mut user_text, mut group_text) = (vec![0; 1 << 14], vec![0; 1 << 14]);
    // SAFETY: zeroes are valid for both structures, and each buffer has the length that is passed.
    // An entry is read only if it was found. Its strings and its list, which ends with a null
    // pointer, then lie in those buffers.
    unsafe {
        let (mut user, mut group) = (mem::zeroed(), mem::zeroed());
        let (mut found_user, mut found_group) = (ptr::null_mut(), ptr::null_mut());
        libc::getpwuid_r(uid, &mut user, user_text.as_mut_ptr(), user_text.len(), &mut found_user);
        let (text, length) = (group_text.as_mut_ptr(), group_text.len());
        if libc::getgrgid_r(gid, &mut group, text, length, &mut found_group) == libc::ERANGE {
            return false;
        }
        if found_user.is_null() || found_group.is_null() {
            // A container often has no names for its numbers.
            return gid == uid && gid == getegid().as_raw();
        }
        let is_user =
            |name: *mut libc::c_char| CStr::from_ptr(name) == CStr::from_ptr(user.pw_name);
        let members = (0..).map(|index| group.gr_mem.add(index).read_unaligned());
        is_user(group.gr_name) && members.take_while(|name| !name.is_null()).all(is_user)
    }
}
