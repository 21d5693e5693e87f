//! Abstract Unix sockets, which carry messages and descriptors between neighbours.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use super::{checked, process, socket};

const MOST_DESCRIPTORS: usize = 4;

#[repr(C)]
struct Rights {
    header: libc::cmsghdr,
    descriptors: [RawFd; MOST_DESCRIPTORS],
}

fn named(
    worker: u64,
    call: impl FnOnce(&OwnedFd, &libc::sockaddr_un, usize) -> io::Result<()>,
) -> io::Result<OwnedFd> {
    let name = format!("\0ferrolane-{worker:016x}");
    let mut address =
        libc::sockaddr_un { sun_family: libc::AF_UNIX as libc::sa_family_t, sun_path: [0; 108] };
    address.sun_path.iter_mut().zip(name.bytes()).for_each(|(to, byte)| *to = byte as libc::c_char);
    let socket = socket::open(libc::AF_UNIX, libc::SOCK_SEQPACKET)?;
    call(&socket, &address, size_of::<libc::sa_family_t>() + name.len())?;
    Ok(socket)
}

pub fn listen(worker: u64) -> io::Result<OwnedFd> {
    named(worker, |fd, address, length| {
        socket::with_raw(libc::bind, fd, address, length)?;
        socket::listen(fd, None)
    })
}

/// `WouldBlock` means that the worker has too many callers waiting.
pub fn connect(worker: u64) -> io::Result<OwnedFd> {
    named(worker, |fd, address, length| socket::with_raw(libc::connect, fd, address, length))
}

/// The pid that the kernel gives for the other end, or zero if it is out of sight. Other users are refused.
pub fn same_user_pid(socket: &OwnedFd) -> io::Result<i32> {
    let mut credentials = [[0; 4]; 3];
    socket::get_option(
        socket.as_raw_fd(),
        libc::SOL_SOCKET,
        libc::SO_PEERCRED,
        credentials.as_flattened_mut(),
    )?;
    let [pid, user, _] = credentials.map(u32::from_ne_bytes);
    if user != process::user() {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "it belongs to another user"));
    }
    Ok(pid as i32)
}

/// A descriptor that is readable once the process at the other end has ended (Linux 6.5 and later).
pub fn peer_pidfd(socket: &OwnedFd) -> io::Result<OwnedFd> {
    const SO_PEERPIDFD: i32 = 77;
    let mut fd = [0; 4];
    socket::get_option(socket.as_raw_fd(), libc::SOL_SOCKET, SO_PEERPIDFD, &mut fd)?;
    // SAFETY: the option returns a new descriptor.
    Ok(unsafe { OwnedFd::from_raw_fd(RawFd::from_ne_bytes(fd)) })
}

fn message_of(data: &mut libc::iovec, rights: &mut Rights, descriptors: usize) -> libc::msghdr {
    // SAFETY: zero is a valid `msghdr`.
    let mut message: libc::msghdr = unsafe { std::mem::zeroed() };
    (message.msg_iov, message.msg_iovlen) = (data, 1);
    if descriptors > 0 {
        message.msg_control = std::ptr::from_mut(rights).cast();
        message.msg_controllen =
            (size_of::<libc::cmsghdr>() + descriptors * size_of::<RawFd>()) as _;
    }
    message
}

pub fn send(socket: &OwnedFd, bytes: &[u8], descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
    // SAFETY: zero is a valid `Rights`.
    let mut rights: Rights = unsafe { std::mem::zeroed() };
    rights.descriptors.iter_mut().zip(descriptors).for_each(|(to, fd)| *to = fd.as_raw_fd());
    let count = descriptors.len().min(MOST_DESCRIPTORS);
    (rights.header.cmsg_level, rights.header.cmsg_type) = (libc::SOL_SOCKET, libc::SCM_RIGHTS);
    rights.header.cmsg_len = (size_of::<libc::cmsghdr>() + count * size_of::<RawFd>()) as _;
    let mut data = libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
    let message = message_of(&mut data, &mut rights, count);
    // SAFETY: all that the message points at outlives the call.
    checked(unsafe { libc::sendmsg(socket.as_raw_fd(), &message, libc::MSG_NOSIGNAL) }).map(drop)
}

/// One message's length and descriptors. The length is zero once the other end has closed.
pub fn receive(socket: &OwnedFd, into: &mut [u8]) -> io::Result<(usize, Vec<OwnedFd>)> {
    // SAFETY: zero is a valid `Rights`.
    let mut rights: Rights = unsafe { std::mem::zeroed() };
    let mut data = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
    let mut message = message_of(&mut data, &mut rights, MOST_DESCRIPTORS);
    // SAFETY: all that the message points at outlives the call.
    let length = checked(unsafe {
        libc::recvmsg(socket.as_raw_fd(), &mut message, libc::MSG_CMSG_CLOEXEC)
    })?;
    let passed =
        (rights.header.cmsg_level, rights.header.cmsg_type) == (libc::SOL_SOCKET, libc::SCM_RIGHTS);
    let bytes = if passed { rights.header.cmsg_len - size_of::<libc::cmsghdr>() } else { 0 };
    let received = rights.descriptors.into_iter().take(bytes / size_of::<RawFd>());
    // SAFETY: the kernel has just installed these descriptors.
    let descriptors = received.map(|fd| unsafe { OwnedFd::from_raw_fd(fd) }).collect();
    if message.msg_flags & libc::MSG_CTRUNC != 0 {
        return Err(io::Error::from_raw_os_error(libc::EMFILE));
    }
    Ok((length as usize, descriptors))
}
