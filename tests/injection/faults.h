/* The kinds of fault, and when those that a rank injects into its own calls fire. */
#pragma once

#include <stdbool.h>

enum fault {
    /* In a rank's calls. */
    FAULT_SOCKET,
    FAULT_ACCEPT,
    FAULT_CONNECT,
    FAULT_LOCAL_SEND,
    FAULT_CTRUNC,
    FAULT_EPOLL_CREATE,
    FAULT_EPOLL_ADD,
    FAULT_EVENTFD,
    FAULT_MEMFD,
    FAULT_MMAP,
    FAULT_PIDFD,
    FAULT_MALLOC,
    FAULT_ATTACH_MEMORY,
    FAULT_ATTACH_DENIED,
    /* The same, but part of a kernel's everyday work, and so more frequent. */
    FAULT_SHORT_ATTACH,
    FAULT_SHORT_SEND,
    FAULT_SHORT_RECEIVE,
    FAULT_EAGAIN,
    FAULT_EINTR,
    /* Real limits. */
    FAULT_DESCRIPTOR_LIMIT,
    FAULT_FILE_LIMIT,
    /* Incidents, of which a seed has one at most. */
    FAULT_STOPS,
    FAULT_LONG_STOP,
    FAULT_STOP_AND_CLOSE,
    FAULT_STOP_AND_DESTROY,
    FAULT_KILL,
    FAULT_RESET,
    FAULT_FLOOD,
    FAULT_KINDS,
    NO_INCIDENT = FAULT_KINDS,
};

extern const char *const fault_names[FAULT_KINDS];

void arm_faults(bool armed);
/* Whether this call is to suffer the fault. Any thread may ask. */
bool fires(enum fault kind);
/* Whether `fires` can say yes, for callers whose own test of the call is dear. */
bool can_fire(enum fault kind);
/* A number below `limit`, for any thread. */
unsigned long fault_choice(unsigned long limit);
/* How many calls of this rank have been refused. */
unsigned refusal_count(void);
/* Resets some of this rank's TCP connections. */
void reset_connections(void);
