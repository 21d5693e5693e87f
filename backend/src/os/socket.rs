//! Sockets that never block, never raise `SIGPIPE` and are not inherited across `exec`.

use std::io::{self, IoSlice};
use std::net::{SocketAddr, SocketAddrV6, TcpStream};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

use super::{checked, owned};

const FLAGS: i32 = libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC;

pub(super) fn open(family: i32, kind: i32) -> io::Result<OwnedFd> {
    // SAFETY: the call returns a new descriptor.
    unsafe { owned(libc::socket(family, kind | FLAGS, 0)) }
}

/// # Safety
/// `address` is null, or as long as its family says.
pub unsafe fn read_address(address: *const libc::sockaddr) -> Option<SocketAddr> {
    // SAFETY: promised by the caller.
    unsafe {
        match address.as_ref()?.sa_family.into() {
            libc::AF_INET => {
                let v4 = address.cast::<libc::sockaddr_in>().read_unaligned();
                Some((v4.sin_addr.s_addr.to_ne_bytes(), u16::from_be(v4.sin_port)).into())
            }
            libc::AF_INET6 => {
                let v6 = address.cast::<libc::sockaddr_in6>().read_unaligned();
                let (ip, port) = (v6.sin6_addr.s6_addr.into(), u16::from_be(v6.sin6_port));
                Some(SocketAddrV6::new(ip, port, v6.sin6_flowinfo, v6.sin6_scope_id).into())
            }
            _ => None,
        }
    }
}

type AddressCall = unsafe extern "C" fn(i32, *const libc::sockaddr, libc::socklen_t) -> i32;

/// Calls `bind` or `connect`.
pub(super) fn with_raw<T>(
    call: AddressCall,
    socket: &OwnedFd,
    address: &T,
    length: usize,
) -> io::Result<()> {
    let (address, length) = (std::ptr::from_ref(address).cast(), length.min(size_of::<T>()));
    // SAFETY: the kernel reads no more than `length` bytes.
    checked(unsafe { call(socket.as_raw_fd(), address, length as libc::socklen_t) }).map(drop)
}

fn with_address(call: AddressCall, socket: &OwnedFd, address: SocketAddr) -> io::Result<()> {
    match address {
        SocketAddr::V4(v4) => {
            let raw = libc::sockaddr_in {
                sin_family: libc::AF_INET as libc::sa_family_t,
                sin_port: v4.port().to_be(),
                sin_addr: libc::in_addr { s_addr: u32::from_ne_bytes(v4.ip().octets()) },
                sin_zero: [0; 8],
            };
            with_raw(call, socket, &raw, usize::MAX)
        }
        SocketAddr::V6(v6) => {
            let raw = libc::sockaddr_in6 {
                sin6_family: libc::AF_INET6 as libc::sa_family_t,
                sin6_port: v6.port().to_be(),
                sin6_flowinfo: v6.flowinfo(),
                sin6_addr: libc::in6_addr { s6_addr: v6.ip().octets() },
                sin6_scope_id: v6.scope_id(),
            };
            with_raw(call, socket, &raw, usize::MAX)
        }
    }
}

/// A TCP socket of the family of `address`.
pub fn for_address(address: SocketAddr) -> io::Result<OwnedFd> {
    open(if address.is_ipv4() { libc::AF_INET } else { libc::AF_INET6 }, libc::SOCK_STREAM)
}

pub fn bind(socket: &OwnedFd, address: SocketAddr) -> io::Result<()> {
    with_address(libc::bind, socket, address)
}

pub fn listen(socket: &OwnedFd, backlog: Option<usize>) -> io::Result<()> {
    let backlog = backlog.map_or(i32::MAX, |backlog| backlog.try_into().unwrap_or(i32::MAX));
    // SAFETY: the call takes no pointer.
    checked(unsafe { libc::listen(socket.as_raw_fd(), backlog) }).map(drop)
}

/// Starts to connect. The socket becomes writable when that has ended.
pub fn start_connect(socket: OwnedFd, address: SocketAddr) -> io::Result<TcpStream> {
    match with_address(libc::connect, &socket, address) {
        Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
        _ => Ok(socket.into()),
    }
}

pub fn accept(listener: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: no address is asked for, and the call returns a new descriptor.
    unsafe { owned(libc::accept4(listener, std::ptr::null_mut(), std::ptr::null_mut(), FLAGS)) }
}

/// Unlike a close, this also reaches the copies that forked children hold.
pub fn shut_down(socket: RawFd, how: i32) {
    // SAFETY: the call takes no pointer.
    unsafe { libc::shutdown(socket, how) };
}

pub fn set_option<T>(socket: RawFd, level: i32, name: i32, value: T) -> io::Result<()> {
    let (value, length) = (std::ptr::from_ref(&value).cast(), size_of::<T>() as libc::socklen_t);
    // SAFETY: the value has that length.
    checked(unsafe { libc::setsockopt(socket, level, name, value, length) }).map(drop)
}

/// Fills as much of `value` as the kernel knows.
pub fn get_option(socket: RawFd, level: i32, name: i32, value: &mut [u8]) -> io::Result<()> {
    let mut length = value.len() as libc::socklen_t;
    // SAFETY: the value has that length.
    checked(unsafe {
        libc::getsockopt(socket, level, name, value.as_mut_ptr().cast(), &mut length)
    })
    .map(drop)
}

/// The bytes in the kernel that are unacknowledged, or only those that are still `unsent`.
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

// The next four go straight to the kernel. The C library's wrappers are cancellation points, which
// costs two atomic operations a call, and a thread cancelled inside the library would corrupt it.

/// With `more`, the kernel waits for further bytes or a push.
#[inline]
pub fn send(socket: RawFd, bytes: &[u8], more: bool) -> io::Result<usize> {
    let (start, flags) = (bytes.as_ptr(), send_flags(more));
    // SAFETY: the slice is valid, and there is no address.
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

/// With `skip`, a TCP socket drops the bytes and writes nothing.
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
    // SAFETY: promised by the caller, and no address is asked for.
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

/// Whether the error says that the other end has closed or reset the connection.
pub fn is_hang_up(error: &io::Error) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    matches!(error.kind(), UnexpectedEof | ConnectionReset | BrokenPipe)
}

/// Whether the other end has closed or reset the connection, whatever is still unread.
pub fn is_hung_up(fd: RawFd) -> bool {
    let mut wanted = libc::pollfd { fd, events: libc::POLLRDHUP, revents: 0 };
    // SAFETY: the structure outlives the call.
    unsafe { libc::poll(&mut wanted, 1, 0) > 0 }
}
