/* Both cores run the same cases at the same time, each as the other's peer, in an arena of exactly
 * the size that ferrolane_arena_size gives. */

#ifndef CALLS_H
#define CALLS_H

#include "board/board.h"

#define ENDPOINTS 3
#define REQUESTS 6
#define REQUEST_SIZE 24
#define AM_HANDLERS 3
#define MESSAGE_BYTES 4096
#define REGIONS 2
#define REMOTE_KEYS 2
/* The payload of the longest frame, with rings of 1024 bytes. */
#define PIECE 192

#define CHECK BOARD_CHECK
#define OK(status) CHECK((status) == UCS_OK)
#define DONE(request) OK(wait_for(request))
#define OTHER (1 - board_core())
#define ALL_BITS UINT64_MAX

/* The fields that the mask leaves out, and the padding, hold rubbish. */
#define PARAMS(type, name, mask) \
    type name; \
    __builtin_memset(&name, 0xa5, sizeof(name)); \
    name.field_mask = (mask)

extern ucp_context_h context;
extern ucp_worker_h worker;
extern ucp_address_t *other_core;
extern ucp_ep_h ep;
/* What the last endpoint to fail was told. */
extern ucs_status_t failure;
/* The last line that the library logged. */
extern char logged[];
extern const ucp_request_param_t plain;

ucs_status_t connect(const ucp_address_t *address, ucp_ep_h *result);
void force_close(ucp_ep_h closed);
void advance(void);
ucs_status_t wait_for(ucs_status_ptr_t request);
/* Sends `mine` and receives the other core's. With no bytes, it only waits for that core. */
void swap(const void *mine, void *theirs, size_t length);
void fill(void *bytes, size_t length, unsigned seed);
int is_filled(const void *bytes, size_t length, unsigned seed);
int has_logged(const char *text);
void set_handler(unsigned id, uint32_t flags, ucp_am_recv_callback_t handler);
ucs_status_t map(void *start, size_t length, ucp_mem_h *memory);
/* Unpacks the key to the memory that the other core passes, and gives that memory's address. */
uint64_t swap_keys(ucp_mem_h memory, ucp_rkey_h *key);

void tagged_messages(void);
void active_messages(void);
void streams(void);
void put_and_get(void);
void atomics(void);
void floods_of_accesses(void);
void overlapping_flushes(void);
void flood_of_messages(void);
void every_limit_at_once(void);
void signal_from_interrupt(void);
void oversized_active_message(void);
void offers_from_lost_connections(void);
void restart_of_second_core(void);
void after_restart(void);

#endif
