//! Abstract Unix sockets, which carry messages and descriptors between processes of one host.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use rustix::io::Errno;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags,
    SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketType,
};

use super::{process, socket};

/// Room for the four descriptors that a message carries at most.
const CONTROL_SIZE: usize = rustix::cmsg_space!(ScmRights(4));

fn address_of(worker: u64) -> io::Result<SocketAddrUnix> {
    Ok(SocketAddrUnix::new_abstract_name(format!("ferrolane-{worker:016x}").as_bytes())?)
}

pub fn listen(worker: u64) -> io::Result<OwnedFd> {
    let socket = socket::open(AddressFamily::UNIX, SocketType::SEQPACKET)?;
    net::bind(&socket, &address_of(worker)?)?;
    socket::listen(&socket, None)?;
    Ok(socket)
}

/// `WouldBlock` means that the listener's backlog is full.
pub fn connect(worker: u64) -> io::Result<OwnedFd> {
    let socket = socket::open(AddressFamily::UNIX, SocketType::SEQPACKET)?;
    net::connect(&socket, &address_of(worker)?)?;
    Ok(socket)
}

/// The peer's pid according to the kernel, or zero if our PID namespace does not contain the peer.
/// Fails if the peer runs as another user.
pub fn same_user_pid(socket: &OwnedFd) -> io::Result<i32> {
    // rustix's `UCred` cannot hold a pid of zero.
    let mut credentials = [[0; 4]; 3];
    let bytes = credentials.as_flattened_mut();
    socket::get_option(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, bytes)?;
    let [pid, user, _] = credentials.map(u32::from_ne_bytes);
    if user != process::user() {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "it belongs to another user"));
    }
    Ok(pid as i32)
}

/// A descriptor that becomes readable when the peer process ends (Linux 6.5 and later).
pub fn peer_pidfd(socket: &OwnedFd) -> io::Result<OwnedFd> {
    const SO_PEERPIDFD: i32 = 77;
    let mut fd = [0; 4];
    socket::get_option(socket.as_raw_fd(), libc::SOL_SOCKET, SO_PEERPIDFD, &mut fd)?;
    // SAFETY: the option has returned a new descriptor, which nothing else owns.
    Ok(unsafe { OwnedFd::from_raw_fd(RawFd::from_ne_bytes(fd)) })
}

pub fn send(socket: &OwnedFd, bytes: &[u8], descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); CONTROL_SIZE];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !descriptors.is_empty() && !control.push(SendAncillaryMessage::ScmRights(descriptors)) {
        return Err(Errno::INVAL.into());
    }
    net::sendmsg(socket, &[IoSlice::new(bytes)], &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}

/// Returns one message's length and descriptors. The length is zero once the peer has closed.
pub fn receive(socket: &OwnedFd, into: &mut [u8]) -> io::Result<(usize, Vec<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); CONTROL_SIZE];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let message =
        net::recvmsg(socket, &mut [IoSliceMut::new(into)], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    if message.flags.contains(ReturnFlags::CTRUNC) {
        // The descriptor table was full. Dropping `control` closes those that did arrive.
        return Err(Errno::MFILE.into());
    }
    let mut descriptors = Vec::new();
    for item in control.drain() {
        if let RecvAncillaryMessage::ScmRights(received) = item {
            descriptors.extend(received);
        }
    }
    Ok((message.bytes, descriptors))
}
