/* When faults fire. Each kind has a quota in each rank, so every shortage passes. */
#include "job.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

enum { MOST_REFUSALS = 5, EVERYDAY_QUOTA = 400, SEARCHED_DESCRIPTORS = 128 };

const char *const fault_names[FAULT_KINDS] = {
    [FAULT_SOCKET] = "socket",
    [FAULT_ACCEPT] = "accept4",
    [FAULT_CONNECT] = "connect",
    [FAULT_LOCAL_SEND] = "sendmsg",
    [FAULT_CTRUNC] = "MSG_CTRUNC",
    [FAULT_EPOLL_CREATE] = "epoll_create1",
    [FAULT_EPOLL_ADD] = "epoll_ctl",
    [FAULT_EVENTFD] = "eventfd",
    [FAULT_MEMFD] = "memfd_create",
    [FAULT_MMAP] = "mmap",
    [FAULT_PIDFD] = "pidfd",
    [FAULT_MALLOC] = "malloc",
    [FAULT_ATTACH_MEMORY] = "attach-ENOMEM",
    [FAULT_ATTACH_DENIED] = "attach-EPERM",
    [FAULT_SHORT_ATTACH] = "short-attach",
    [FAULT_SHORT_SEND] = "short-send",
    [FAULT_SHORT_RECEIVE] = "short-receive",
    [FAULT_EAGAIN] = "EAGAIN",
    [FAULT_EINTR] = "EINTR",
    [FAULT_DESCRIPTOR_LIMIT] = "RLIMIT_NOFILE",
    [FAULT_FILE_LIMIT] = "RLIMIT_FSIZE",
    [FAULT_STOPS] = "short-stops",
    [FAULT_LONG_STOP] = "long-stop",
    [FAULT_STOP_AND_CLOSE] = "stop-and-close",
    [FAULT_STOP_AND_DESTROY] = "stop-and-destroy",
    [FAULT_KILL] = "kill",
    [FAULT_RESET] = "reset",
    [FAULT_FLOOD] = "flood",
};

static atomic_bool is_armed;
static atomic_uint calls[FAULT_KINDS], spent[FAULT_KINDS], refusals, choices;

void arm_faults(bool armed)
{
    is_armed = armed;
}

static uint64_t hash(uint64_t stream, uint64_t index)
{
    return mix(mix(mix(job->seed) + rank * 64 + stream) + index);
}

bool can_fire(enum fault kind)
{
    if (!is_armed || !is_planned(kind))
        return false;
    return spent[kind] < (kind < FAULT_SHORT_ATTACH ? 1 + hash(kind, 0) % MOST_REFUSALS
                                                    : EVERYDAY_QUOTA);
}

/* The seed decides which calls of a kind fail, by their number. */
bool fires(enum fault kind)
{
    if (!can_fire(kind) || hash(kind, 2 + calls[kind]++) % (2 + hash(kind, 1) % 6) != 0)
        return false;
    spent[kind]++;
    job->fired[kind]++;
    refusals += kind < FAULT_SHORT_ATTACH;
    return true;
}

unsigned long fault_choice(unsigned long limit)
{
    return hash(FAULT_KINDS, choices++) % limit;
}

unsigned refusal_count(void)
{
    return refusals;
}

void reset_connections(void)
{
    for (int fd = 0; fd < SEARCHED_DESCRIPTORS; fd++) {
        /* The service thread may close the original meanwhile. */
        int copy = fcntl(fd, F_DUPFD_CLOEXEC, SEARCHED_DESCRIPTORS);
        struct sockaddr nowhere = {.sa_family = AF_UNSPEC};
        struct tcp_info info;

        if (copy < 0)
            continue;
        /* Connecting to no address makes the kernel send a reset, and report one here. */
        if (getsockopt(copy, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) == 0 &&
            info.tcpi_state == TCP_ESTABLISHED && pick(3) > 0 &&
            connect(copy, &nowhere, sizeof nowhere) == 0)
            job->fired[FAULT_RESET]++;
        close(copy);
    }
}
