/* Two hosts, which are network namespaces of the scenario's own, joined by two links.
 * On link R, named railR, host H has the address 10.77.R.(H + 1). */
#pragma once

#include "harness.h"

#define HOST_1_ON_RAIL_0 "10.77.0.2"
enum { RAILS = 2 };

enum cut {
    CARRIER_LOSS,
    SILENT_DROP, /* the link looks fine */
};

/* Either of these is a scenario's `before` hook. A slow link holds data at the moment it is cut. */
void build_network(int unused);
void build_slow_network(int unused);
/* The same, but each host first gets an interface named stray that leads nowhere. With
 * `same_address` both hold one address, as a container bridge does. */
void build_network_with_strays(int same_address);

/* Moves the calling thread. Rank R lives on host R. */
void enter_host(int host);
void live_on_own_host(void);
/* What the caller's host has received on a link. */
size_t rail_bytes(int rail);
/* These leave the caller on host 1, so a rank that uses them must come back. */
void cut_rail(int rail, enum cut how);
void repair_rail(int rail, enum cut how);
