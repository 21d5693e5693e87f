/* What the kernel says about the adapters, which the library under test cannot fake. */
#pragma once

#include "peer.h"

/* A counter of a Soft-RoCE device in the guest, or -1 on other adapters. */
long counter(const char *device, const char *name);
/* The packets that all Soft-RoCE devices have received, or -1 on other adapters. */
long packets(void);
/* Fails unless the adapters have received packets for `bytes` since `packets` gave `before`. */
void expect_carried(long before, size_t bytes);
/* The kernel's number for this process's registration of that length, or 0 if it has none. */
long registration_of(size_t length);
/* Whether ucp_ep_query lists the transport, and on how many devices. */
int lanes_of(const char *transport_name);
/* A second worker of this rank, with an endpoint from the first. */
struct neighbour {
    ucp_worker_h worker;
    ucp_ep_h ep;
};

struct neighbour open_neighbour(void);
/* Returns once a short message has reached it. */
void greet(struct neighbour neighbour);
/* Gives each rank devices of its own, so that their traffic crosses the guest's switch. */
void use_the_switch(int rails);
