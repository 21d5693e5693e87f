/* What a firmware hands to the library, where there is no operating system.
 * Written by `make headers` from ffi/src: make changes there. */

#ifndef FERROLANE_BARE_H
#define FERROLANE_BARE_H

#include <ucp/api/ucp.h>

/**
 * The most that exists at one time. A call that would pass a limit gives an error, and works again
 * once something was freed.
 */
typedef struct {
    /** Zero stands for one. The fields from here to `message_bytes` hold for each worker. */
    uint16_t workers;
    uint16_t links;
    /**
     * A peer's stream data, or its active message that wants a reply, makes one ahead of yours.
     */
    uint16_t endpoints;
    /** Operations in flight, and requests that were not freed. */
    uint16_t requests;
    /** The `request_size` that is passed to `ucp_init`. */
    uint16_t request_size;
    uint16_t am_handlers;
    /**
     * For messages that wait in the library: at least 1280. When it is full, their senders wait.
     */
    uint32_t message_bytes;
    /** Handles from `ucp_mem_map`, each with one packed key. */
    uint16_t regions;
    /** Keys from `ucp_ep_rkey_unpack`. */
    uint16_t remote_keys;
} ferrolane_limits_t;

/**
 * What the library needs of a board. Each function gets `arg`, and must not call the library. The
 * last four may be NULL.
 */
typedef struct {
    /** All the memory that the library will use, at any alignment. */
    void *arena;
    size_t arena_size;
    ferrolane_limits_t limits;
    void *arg;
    /** A clock that may wrap round. */
    uint32_t (*milliseconds)(void *arg);
    /** The numbers should differ from one start to the next. They guard remote keys. */
    uint32_t (*random)(void *arg);
    /**
     * How `ucp_worker_wait` sleeps: for at most `limit` milliseconds, and not at all if a doorbell
     * has rung or `wake` was called since the last sleep. `UINT32_MAX` is no limit.
     */
    void (*sleep)(void *arg, uint32_t limit);
    /**
     * Ends the present or the next `sleep`: for `ucp_worker_signal`, or because a call has left
     * work for an armed worker.
     */
    void (*wake)(void *arg);
    /** Takes a line of text, if the library was built with `LOG=y`. */
    void (*log)(void *arg, ucs_log_level_t level, const char *line);
    /** Called when the library finds a fault in itself. If it returns, the core spins for good. */
    void (*panic)(void *arg);
} ferrolane_board_t;

/**
 * Writes the cache back, or makes it forget, and returns when that is done. `start` and `length`
 * are multiples of 64.
 */
typedef void (*ferrolane_cache_hook_t)(void *arg, void *start, size_t length);

/** One side of a link through shared memory. Each function gets `arg`, and may be NULL. */
typedef struct {
    /** Aligned to 64 bytes. It may hold anything, and start-up code must leave it alone. */
    void *region;
    /** The same on both sides: see `FERROLANE_SHARED_SIZE`. */
    size_t size;
    /** 0 on one core, and 1 on the other. */
    unsigned int side;
    void *arg;
    /** Ends the other core's sleep. It is called after each change that the other should see. */
    void (*doorbell)(void *arg);
    /** These two are for a core whose data cache covers the region. */
    ferrolane_cache_hook_t clean;
    ferrolane_cache_hook_t invalidate;
} ferrolane_shared_link_t;

/** One end of a link over a stream of bytes. See docs/serial.md. */
typedef struct {
    /** All the memory of the link, at any alignment: see `FERROLANE_SERIAL_SIZE`. */
    void *buffer;
    size_t size;
    /**
     * A power of two from 512 to 32768. A frame takes up to a quarter. The two ends may differ.
     */
    size_t ring;
    /** For how many milliseconds the other end may leave probes unanswered. Zero is for ever. */
    uint32_t silence_limit;
    void *arg;
    /**
     * Each moves as many bytes as it can at once, and returns their number. It gets `arg`, and must
     * not call the library.
     */
    size_t (*read)(void *arg, void *to, size_t most);
    size_t (*write)(void *arg, const void *from, size_t most);
} ferrolane_serial_link_t;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * The bytes of arena that suffice for one context within these limits, or `SIZE_MAX` if none
 * would. Generic datatypes and `UCP_MEM_MAP_ALLOCATE` draw on what an arena has beyond that.
 */
size_t ferrolane_arena_size(const ferrolane_limits_t *limits);

/**
 * Comes once, before `ucp_init`. The structure is copied. An arena of less than
 * `ferrolane_arena_size` gives `UCS_ERR_BUFFER_TOO_SMALL`.
 */
ucs_status_t ferrolane_setup(const ferrolane_board_t *board);

/** The bytes of the arena that are free now. */
size_t ferrolane_arena_spare(void);

/**
 * Gives a worker a link for the rest of its life. The other core may come before or after.
 *
 * `peer_p` gets the address of whoever is at the other end, now or after a restart. It serves
 * this worker's `ucp_ep_create`, and is freed by `ucp_worker_release_address`.
 */
ucs_status_t ferrolane_worker_add_shared_link(ucp_worker_h worker,
                                              const ferrolane_shared_link_t *link,
                                              ucp_address_t **peer_p);

/**
 * Gives a worker a link for the rest of its life, to another board or to a Linux program. `peer_p`
 * is as for `ferrolane_worker_add_shared_link`. Bytes move only inside calls of the library.
 */
ucs_status_t ferrolane_worker_add_serial_link(ucp_worker_h worker,
                                              const ferrolane_serial_link_t *link,
                                              ucp_address_t **peer_p);

/**
 * For a firmware that sleeps by itself after `ucp_worker_arm`: the milliseconds until progress is
 * due even if no link stirs, or `UINT32_MAX`.
 */
uint32_t ferrolane_worker_sleep_limit(ucp_worker_h worker);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

/** The size of a region with two rings of `ring` bytes, a power of two from 512 on. */
#define FERROLANE_SHARED_SIZE(ring) (2 * (64 + (size_t)(ring)))
/** The buffer of a serial link with such rings, and a window of 1 to 32 packets. */
#define FERROLANE_SERIAL_SIZE(ring, window) (2 * (size_t)(ring) + 144 * (window) + 768)

#endif
