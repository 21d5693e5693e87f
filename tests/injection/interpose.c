/* Stands in for the C library's calls, in every thread. A call gets only a result that the kernel
 * can give for it. The library makes some calls through `syscall`, so all of them meet there. */
#include "job.h"

#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77
#endif

#define ANY_OF(...) ((int[]){__VA_ARGS__})[fault_choice(COUNT(((int[]){__VA_ARGS__})))]
#define NO_DESCRIPTOR ANY_OF(EMFILE, ENFILE, ENOMEM)

static long kernel(long number, const long a[6])
{
    static long (*_Atomic next)(long, ...);

    if (!next)
        next = dlsym(RTLD_NEXT, "syscall");
    return next(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

#define KERNEL(number, ...) kernel(number, (long[6]){__VA_ARGS__})

static long refuse(int error)
{
    errno = error;
    return -1;
}

static int family_of(int fd)
{
    int family = AF_UNSPEC;

    KERNEL(SYS_getsockopt, fd, SOL_SOCKET, SO_DOMAIN, (long)&family,
           (long)&(socklen_t){sizeof family});
    return family;
}

/* ---- A socket that really was full or empty gives an edge later, so a feigned one must too. */

enum { WATCHED = 128 };
static struct epoll_event watches[WATCHED][WATCHED];
static pthread_mutex_t watches_lock = PTHREAD_MUTEX_INITIALIZER;

static long control_epoll(const long a[6])
{
    int epoll = a[0], operation = a[1], fd = a[2];

    if (operation == EPOLL_CTL_ADD && fires(FAULT_EPOLL_ADD))
        return refuse(ANY_OF(ENOMEM, ENOSPC));
    pthread_mutex_lock(&watches_lock);
    long result = kernel(SYS_epoll_ctl, a);
    if (result == 0 && fd < WATCHED && epoll < WATCHED)
        watches[fd][epoll] =
            operation == EPOLL_CTL_DEL ? (struct epoll_event){0} : *(struct epoll_event *)a[3];
    pthread_mutex_unlock(&watches_lock);
    return result;
}

static long with_new_edge(int fd, long result)
{
    int error = errno;

    pthread_mutex_lock(&watches_lock);
    for (int epoll = 0; epoll < WATCHED; epoll++) {
        if (watches[fd][epoll].events & EPOLLET)
            KERNEL(SYS_epoll_ctl, epoll, EPOLL_CTL_MOD, fd, (long)&watches[fd][epoll]);
    }
    pthread_mutex_unlock(&watches_lock);
    errno = error;
    return result;
}

/* ---- Sockets */

/* Once a connection has ended, the kernel holds nothing back. */
static bool fires_on_tcp(enum fault kind, int fd)
{
    struct pollfd ended = {fd, POLLRDHUP};

    return can_fire(kind) && fd < WATCHED && family_of(fd) != AF_UNIX &&
           ppoll(&ended, 1, &(struct timespec){0}, NULL) == 0 && fires(kind);
}

static size_t shorter_than(size_t length)
{
    return 1 + fault_choice(fault_choice(2) && length > 64 ? 64 : length - 1);
}

static long send_message(int fd, const struct msghdr *message, int flags)
{
    size_t length = 0;

    for (size_t i = 0; i < message->msg_iovlen; i++)
        length += message->msg_iov[i].iov_len;
    if (can_fire(FAULT_LOCAL_SEND) && family_of(fd) == AF_UNIX && fires(FAULT_LOCAL_SEND))
        return refuse(message->msg_controllen ? ANY_OF(ENOBUFS, ENOMEM, ETOOMANYREFS) : ENOBUFS);

    /* An empty socket takes a short write whole. */
    int queued = 0;
    if (is_planned(FAULT_EAGAIN) || is_planned(FAULT_SHORT_SEND))
        ioctl(fd, TIOCOUTQ, &queued);
    if (queued > 0 && fires_on_tcp(FAULT_EAGAIN, fd))
        return with_new_edge(fd, refuse(EAGAIN));
    if (length <= (queued > 0 ? 1 : 4 * KIB) || !fires_on_tcp(FAULT_SHORT_SEND, fd))
        return KERNEL(SYS_sendmsg, fd, (long)message, flags);

    struct iovec parts[message->msg_iovlen];
    struct msghdr cut = {.msg_iov = parts};
    for (size_t left = shorter_than(length); left > 0; cut.msg_iovlen++) {
        struct iovec *part = &parts[cut.msg_iovlen];

        *part = message->msg_iov[cut.msg_iovlen];
        part->iov_len = MIN(part->iov_len, left);
        left -= part->iov_len;
    }
    return with_new_edge(fd, KERNEL(SYS_sendmsg, fd, (long)&cut, flags));
}

static long receive_bytes(const long a[6])
{
    int fd = a[0];

    if (fires_on_tcp(FAULT_EAGAIN, fd))
        return with_new_edge(fd, refuse(EAGAIN));
    if (a[2] <= 1 || !fires_on_tcp(FAULT_SHORT_RECEIVE, fd))
        return kernel(SYS_recvfrom, a);
    return with_new_edge(fd, KERNEL(SYS_recvfrom, fd, a[1], shorter_than(a[2]), a[3], a[4], a[5]));
}

/* A full table of descriptors takes the first few that came, and loses the rest. */
static long receive_message(const long a[6])
{
    struct msghdr *message = (struct msghdr *)a[1];
    long length = kernel(SYS_recvmsg, a);
    struct cmsghdr *header = length < 0 ? NULL : CMSG_FIRSTHDR(message);

    if (!header || header->cmsg_type != SCM_RIGHTS || !fires(FAULT_CTRUNC))
        return length;
    size_t count = (header->cmsg_len - CMSG_LEN(0)) / sizeof(int), kept = fault_choice(count);
    for (size_t i = kept; i < count; i++)
        close(((int *)CMSG_DATA(header))[i]);
    header->cmsg_len = CMSG_LEN(kept * sizeof(int));
    message->msg_controllen = kept ? CMSG_SPACE(kept * sizeof(int)) : 0;
    message->msg_flags |= MSG_CTRUNC;
    if (!kept)
        *header = (struct cmsghdr){0};
    return length;
}

/* ---- Cross-memory attach. A refusal stays, and a short copy ends with a page of the peer's. */

static long attach(long number, const long a[6])
{
    static atomic_bool denied;
    const struct iovec *remote = (const struct iovec *)a[3];
    size_t page = getpagesize();

    if (denied || fires(FAULT_ATTACH_DENIED)) {
        denied = true;
        return refuse(EPERM);
    }
    if (fires(FAULT_ATTACH_MEMORY))
        return refuse(ENOMEM);
    if (a[4] == 0 || remote->iov_len <= page || !fires(FAULT_SHORT_ATTACH))
        return kernel(number, a);
    struct iovec cut = {remote->iov_base, page - (uintptr_t)remote->iov_base % page};
    return KERNEL(number, a[0], a[1], a[2], (long)&cut, 1, a[5]);
}

static long dispatch(long number, const long a[6])
{
    switch (number) {
    case SYS_socket:
        return fires(FAULT_SOCKET) ? refuse(ANY_OF(EMFILE, ENFILE, ENOBUFS, ENOMEM))
                                   : kernel(number, a);
    case SYS_accept4:
        return fires(FAULT_ACCEPT) ? refuse(NO_DESCRIPTOR) : kernel(number, a);
    case SYS_connect: {
        int family = ((struct sockaddr *)a[1])->sa_family;

        if (family == AF_UNSPEC || !fires(FAULT_CONNECT))
            return kernel(number, a);
        return refuse(family == AF_UNIX ? ANY_OF(EAGAIN, ENOMEM) : ENOBUFS);
    }
    case SYS_sendto: {
        struct iovec data = {(void *)a[1], a[2]};
        struct msghdr message = {(void *)a[4], a[5], &data, 1};

        return send_message(a[0], &message, a[3]);
    }
    case SYS_sendmsg:
        return send_message(a[0], (struct msghdr *)a[1], a[2]);
    case SYS_recvfrom:
        return receive_bytes(a);
    case SYS_recvmsg:
        return receive_message(a);
    case SYS_epoll_create1:
        return fires(FAULT_EPOLL_CREATE) ? refuse(NO_DESCRIPTOR) : kernel(number, a);
    case SYS_epoll_ctl:
        return control_epoll(a);
    case SYS_epoll_pwait:
        return (int)a[3] != 0 && fires(FAULT_EINTR) ? refuse(EINTR) : kernel(number, a);
    case SYS_eventfd2:
        return fires(FAULT_EVENTFD) ? refuse(NO_DESCRIPTOR) : kernel(number, a);
    case SYS_memfd_create:
        return fires(FAULT_MEMFD) ? refuse(NO_DESCRIPTOR) : kernel(number, a);
    case SYS_mmap:
        return fires(FAULT_MMAP) ? refuse(ENOMEM) : kernel(number, a);
    case SYS_getsockopt:
        if ((int)a[1] != SOL_SOCKET || (int)a[2] != SO_PEERPIDFD)
            return kernel(number, a);
        /* fall through */
    case SYS_pidfd_open:
    case SYS_pidfd_getfd:
        return fires(FAULT_PIDFD) ? refuse(NO_DESCRIPTOR) : kernel(number, a);
    case SYS_process_vm_readv:
    case SYS_process_vm_writev:
        return attach(number, a);
    default:
        return kernel(number, a);
    }
}

long syscall(long number, ...)
{
    long a[6];
    va_list args;

    va_start(args, number);
    for (int i = 0; i < 6; i++)
        a[i] = va_arg(args, long);
    va_end(args);
    return dispatch(number, a);
}

/* The assembler's name keeps each clear of the C library's declaration. */
#define INTERPOSE(name, number, ...)                                                               \
    long interposed_##name(long, long, long, long, long, long) __asm__(#name);                     \
    long interposed_##name(long a, long b, long c, long d, long e, long f)                         \
    {                                                                                              \
        return dispatch(number, (long[6]){__VA_ARGS__});                                           \
    }

INTERPOSE(socket, SYS_socket, a, b, c)
INTERPOSE(accept4, SYS_accept4, a, b, c, d)
INTERPOSE(connect, SYS_connect, a, b, c)
INTERPOSE(getsockopt, SYS_getsockopt, a, b, c, d, e)
INTERPOSE(send, SYS_sendto, a, b, c, d)
INTERPOSE(sendmsg, SYS_sendmsg, a, b, c)
INTERPOSE(recv, SYS_recvfrom, a, b, c, d)
INTERPOSE(recvmsg, SYS_recvmsg, a, b, c)
INTERPOSE(epoll_create1, SYS_epoll_create1, a)
INTERPOSE(epoll_ctl, SYS_epoll_ctl, a, b, c, d)
INTERPOSE(epoll_wait, SYS_epoll_pwait, a, b, c, d)
INTERPOSE(eventfd, SYS_eventfd2, a, b)
INTERPOSE(memfd_create, SYS_memfd_create, a, (unsigned)b)
INTERPOSE(mmap, SYS_mmap, a, b, (int)c, (int)d, (int)e, f)
INTERPOSE(mmap64, SYS_mmap, a, b, (int)c, (int)d, (int)e, f)
INTERPOSE(process_vm_readv, SYS_process_vm_readv, a, b, c, d, e, f)
INTERPOSE(process_vm_writev, SYS_process_vm_writev, a, b, c, d, e, f)
