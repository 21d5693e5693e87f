/* The types and constants of the UCG API.
 * Written by `make headers` from ffi/src: make changes there. */

#ifndef UCG_API_UCG_DEF_H
#define UCG_API_UCG_DEF_H

#include <ucg/api/ucg_distance.h>
#include <ucp/api/ucp.h>

/** What a collective does. `ucg_mpi.h` has the combinations that are known. */
enum ucg_collective_modifiers {
    UCG_GROUP_COLLECTIVE_MODIFIER_SINGLE_SOURCE = (1 << 0),
    UCG_GROUP_COLLECTIVE_MODIFIER_SINGLE_DESTINATION = (1 << 1),
    UCG_GROUP_COLLECTIVE_MODIFIER_AGGREGATE = (1 << 2),
    UCG_GROUP_COLLECTIVE_MODIFIER_BROADCAST = (1 << 3),
    UCG_GROUP_COLLECTIVE_MODIFIER_VARIABLE_LENGTH = (1 << 4),
    /** A scan, which is refused with `UCS_ERR_UNSUPPORTED`. */
    UCG_GROUP_COLLECTIVE_MODIFIER_AGGREGATE_PARTIAL = (1 << 5),
    UCG_GROUP_COLLECTIVE_MODIFIER_NEIGHBOR = (1 << 6),
    /** Combines operands in the order of the members, for operators that do not commute. */
    UCG_GROUP_COLLECTIVE_MODIFIER_AGGREGATE_STABLE = (1 << 7),
    /** An exclusive scan, which is refused with `UCS_ERR_UNSUPPORTED`. */
    UCG_GROUP_COLLECTIVE_MODIFIER_AGGREGATE_EXCLUDE = (1 << 8),
    /** Has the meaning of `MPI_IN_PLACE`. */
    UCG_GROUP_COLLECTIVE_MODIFIER_IN_PLACE = (1 << 9),
    UCG_GROUP_COLLECTIVE_MODIFIER_VARIABLE_DATATYPE = (1 << 10),
    /** The handle outlives the collective's end, and can be started again. */
    UCG_GROUP_COLLECTIVE_MODIFIER_PERSISTENT = (1 << 11),
    /** The group's later collectives wait for the end of this one. */
    UCG_GROUP_COLLECTIVE_MODIFIER_BARRIER = (1 << 12),
    /** Makes a plan without contacting anyone. It can be printed, but not started. */
    UCG_GROUP_COLLECTIVE_MODIFIER_MOCK_EPS = (1 << 15),
    UCG_GROUP_COLLECTIVE_MODIFIER_MASK = 65535,
};

enum ucg_group_params_field {
    UCG_GROUP_PARAM_FIELD_MEMBER_COUNT = (1 << 0),
    UCG_GROUP_PARAM_FIELD_MEMBER_INDEX = (1 << 1),
    UCG_GROUP_PARAM_FIELD_DISTANCES = (1 << 2),
    UCG_GROUP_PARAM_FIELD_REDUCE_CB = (1 << 3),
    /** Covers `resolve_address_f`, `release_address_f` and `cb_group_obj`. */
    UCG_GROUP_PARAM_FIELD_RESOLVER_CB = (1 << 4),
    FERROLANE_UCG_GROUP_PARAM_FIELD_ID = (1 << 16),
    /** Covers the sources, the destinations and their counts. */
    FERROLANE_UCG_GROUP_PARAM_FIELD_NEIGHBORS = (1 << 17),
};

enum ferrolane_ucg_counter {
    FERROLANE_UCG_PLANS_CREATED = 0,
    FERROLANE_UCG_PLANS_REUSED = 1,
    FERROLANE_UCG_OPERATIONS_CREATED = 2,
    /** Handles that came from the cache, with their plan. */
    FERROLANE_UCG_OPERATIONS_REUSED = 3,
    FERROLANE_UCG_OPERATIONS_STARTED = 4,
    /** Those that succeeded within the call that started them. */
    FERROLANE_UCG_OPERATIONS_IMMEDIATE = 5,
    FERROLANE_UCG_MEMBERS_CONNECTED = 6,
    /** This and the next say what the caches hold now. */
    FERROLANE_UCG_PLANS_CACHED = 7,
    FERROLANE_UCG_OPERATIONS_CACHED = 8,
};

struct ucg_context;

struct ucg_group;

/** A UCP context under another name. A cast turns it into a `ucp_context_h`, and back. */
typedef struct ucg_context *ucg_context_h;

/** Workers that run collectives together. */
typedef struct ucg_group *ucg_group_h;

/** A collective with its buffers, ready to be started. */
typedef void *ucg_coll_h;

/** A member's place in its group, from zero. */
typedef uint64_t ucg_group_member_index_t;

/** Runs in progress, for a collective that did not end within the call that started it. */
typedef void (*ucg_collective_callback_t)(void *request, ucs_status_t status);

struct ucg_group_params {
    /**
     * Bits of `ucg_group_params_field`. The count and the index are mandatory, and so is the
     * resolver if there are other members.
     */
    uint64_t field_mask;
    ucg_group_member_index_t member_count;
    ucg_group_member_index_t member_index;
    /** The distance from this member to each. All members give their distances, or none does. */
    enum ucg_group_member_distance *distance;
    /**
     * Sets `dst[i]` to `src[i]` combined with `dst[i]`, in that order. It must not write to `src`.
     */
    void (*mpi_reduce_f)(void *mpi_op, char *src, char *dst, unsigned int count, void *mpi_dtype);
    /** Gives the address of a member's worker, when a collective first needs that member. */
    ucs_status_t (*resolve_address_f)(void *cb_group_obj,
                                      ucg_group_member_index_t index,
                                      ucp_address_t **addr,
                                      size_t *addr_len);
    /** Takes back each address that was given. It may be NULL. */
    void (*release_address_f)(ucp_address_t *addr);
    void *cb_group_obj;
    /**
     * Below 2^31, and the same on all members. Without it, a worker's nth group without an id
     * meets the nth of the other workers.
     */
    uint64_t id;
    /** Whom the neighbour exchange receives from, in the order of its arrays. */
    const ucg_group_member_index_t *sources;
    size_t source_count;
    /** Whom it sends to. */
    const ucg_group_member_index_t *destinations;
    size_t destination_count;
};

typedef struct ucg_group_params ucg_group_params_t;

#endif
