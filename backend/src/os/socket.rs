//! Sockets that never block, never raise `SIGPIPE` and are not inherited across `exec`.

use std::io::{self, IoSlice};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::os::fd::{OwnedFd, RawFd};
use std::time::Duration;

use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, sockopt};

use super::{checked, events, with_fd};

const FLAGS: SocketFlags = SocketFlags::NONBLOCK.union(SocketFlags::CLOEXEC);

pub(super) fn open(family: AddressFamily, kind: SocketType) -> io::Result<OwnedFd> {
    Ok(net::socket_with(family, kind, FLAGS, None)?)
}

/// A TCP socket of the family of `address`.
pub fn for_address(address: SocketAddr) -> io::Result<OwnedFd> {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    open(family, SocketType::STREAM)
}

pub fn bind(socket: &OwnedFd, address: SocketAddr) -> io::Result<()> {
    Ok(net::bind(socket, &address)?)
}

/// Without a `backlog`, the system's limit applies.
pub fn listen(socket: &OwnedFd, backlog: Option<usize>) -> io::Result<()> {
    let backlog = backlog.and_then(|backlog| backlog.try_into().ok());
    Ok(net::listen(socket, backlog.unwrap_or(i32::MAX))?)
}

/// Starts to connect. The socket becomes writable when the attempt has succeeded or failed.
pub fn start_connect(socket: OwnedFd, address: SocketAddr) -> io::Result<TcpStream> {
    match net::connect(&socket, &address) {
        Ok(()) | Err(Errno::INPROGRESS) => Ok(socket.into()),
        Err(error) => Err(error.into()),
    }
}

pub fn accept(listener: RawFd) -> io::Result<OwnedFd> {
    with_fd(listener, |listener| net::accept_with(listener, FLAGS))
}

/// Unlike a close, a shutdown also affects the copies of the socket that forked children hold.
pub fn shut_down(socket: RawFd, how: Shutdown) {
    let how = match how {
        Shutdown::Read => net::Shutdown::Read,
        Shutdown::Write => net::Shutdown::Write,
        Shutdown::Both => net::Shutdown::Both,
    };
    _ = with_fd(socket, |socket| net::shutdown(socket, how));
}

/// Has the kernel probe after `idle` without traffic, then every `interval`, `count` times in all.
pub fn set_keepalive(
    socket: RawFd,
    idle: Duration,
    interval: Duration,
    count: u32,
) -> io::Result<()> {
    with_fd(socket, |socket| {
        sockopt::set_socket_keepalive(socket, true)?;
        sockopt::set_tcp_keepidle(socket, idle)?;
        sockopt::set_tcp_keepintvl(socket, interval)?;
        sockopt::set_tcp_keepcnt(socket, count)
    })
}

pub fn set_nodelay(socket: RawFd) -> io::Result<()> {
    with_fd(socket, |socket| sockopt::set_tcp_nodelay(socket, true))
}

/// For the options that rustix lacks.
pub fn set_option(socket: RawFd, level: i32, name: i32, value: i32) -> io::Result<()> {
    let (value, length) = ((&raw const value).cast(), size_of::<i32>() as libc::socklen_t);
    // SAFETY: the kernel reads `length` bytes, which is the size of the local `value`.
    checked(unsafe { libc::setsockopt(socket, level, name, value, length) }).map(drop)
}

/// For the options that rustix lacks. An older kernel may fill only the start of `value`.
pub fn get_option(socket: RawFd, level: i32, name: i32, value: &mut [u8]) -> io::Result<()> {
    let mut length = value.len() as libc::socklen_t;
    // SAFETY: the kernel writes at most `length` bytes, which is the size of the slice.
    checked(unsafe {
        libc::getsockopt(socket, level, name, value.as_mut_ptr().cast(), &mut length)
    })
    .map(drop)
}

/// How many bytes of the send queue are unacknowledged, or with `unsent`, not even transmitted.
pub fn queued_bytes(socket: RawFd, unsent: bool) -> usize {
    let mut count = 0i32;
    // SAFETY: both requests write one `int`. Some emulators know only the second.
    unsafe {
        if !unsent || libc::ioctl(socket, libc::SIOCOUTQNSD, &mut count) != 0 {
            libc::ioctl(socket, libc::TIOCOUTQ, &mut count);
        }
    }
    count.max(0) as usize
}

// The data path uses `syscall`. The C library's `send` and `recv`, which rustix calls, are
// cancellation points: each call would cost two atomic operations, and a thread cancelled in one
// would leave its worker half updated.

/// `more` is `MSG_MORE`: the kernel holds a partial segment back for the next call.
#[inline]
pub fn send(socket: RawFd, bytes: &[u8], more: bool) -> io::Result<usize> {
    let (start, flags) = (bytes.as_ptr(), send_flags(more));
    // SAFETY: the kernel only reads the slice, and the address is null.
    checked(unsafe {
        libc::syscall(libc::SYS_sendto, socket, start, bytes.len(), flags, 0usize, 0)
    })
    .map(|sent| sent as usize)
}

#[inline]
pub fn send_parts(socket: RawFd, parts: &[IoSlice<'_>], more: bool) -> io::Result<usize> {
    // SAFETY: zero is a valid `msghdr`, and `IoSlice` has the layout of `iovec`.
    let sent = unsafe {
        let mut message: libc::msghdr = std::mem::zeroed();
        (message.msg_iov, message.msg_iovlen) =
            (parts.as_ptr().cast_mut().cast(), parts.len() as _);
        libc::syscall(libc::SYS_sendmsg, socket, &raw const message, send_flags(more))
    };
    checked(sent).map(|sent| sent as usize)
}

/// `skip` is `MSG_TRUNC`: a TCP socket discards the bytes, and writes nothing to `into`.
///
/// # Safety
/// `into` has room for `length` bytes.
#[inline]
pub unsafe fn receive(
    socket: RawFd,
    into: *mut u8,
    length: usize,
    skip: bool,
) -> io::Result<usize> {
    let flags = if skip { libc::MSG_TRUNC } else { 0 };
    // SAFETY: the caller vouches for `length` bytes at `into`, and the address is null.
    checked(unsafe {
        libc::syscall(libc::SYS_recvfrom, socket, into, length, flags, 0usize, 0usize)
    })
    .map(|received| received as usize)
}

/// `receive`, with one more byte that goes to `last`.
///
/// # Safety
/// As for `receive`.
#[inline]
pub unsafe fn receive_with_last(
    socket: RawFd,
    into: *mut u8,
    length: usize,
    last: &mut u8,
    skip: bool,
) -> io::Result<usize> {
    let mut parts = [(into, length), (last, 1)]
        .map(|(base, iov_len): (*mut u8, _)| libc::iovec { iov_base: base.cast(), iov_len });
    let flags = if skip { libc::MSG_TRUNC } else { 0 };
    // SAFETY: zero is a valid `msghdr`, and the caller vouches for the first part.
    let received = unsafe {
        let mut message: libc::msghdr = std::mem::zeroed();
        (message.msg_iov, message.msg_iovlen) = (parts.as_mut_ptr(), parts.len() as _);
        libc::syscall(libc::SYS_recvmsg, socket, &raw mut message, flags)
    };
    checked(received).map(|received| received as usize)
}

fn send_flags(more: bool) -> i32 {
    libc::MSG_NOSIGNAL | if more { libc::MSG_MORE } else { 0 }
}

/// Whether the error says that the peer has closed or reset the connection.
pub fn is_hang_up(error: &io::Error) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    matches!(error.kind(), UnexpectedEof | ConnectionReset | BrokenPipe)
}

/// Whether the peer has closed or reset the connection, even if data is still unread.
pub fn is_hung_up(fd: RawFd) -> bool {
    events::poll(fd, PollFlags::RDHUP, Some(Duration::ZERO)).unwrap_or(false)
}
