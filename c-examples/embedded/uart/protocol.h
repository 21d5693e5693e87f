/* What the board and the Linux program agree on. One has 32 bits and the other 64. */

#ifndef UART_PROTOCOL_H
#define UART_PROTOCOL_H

#include <ucp/api/ucp.h>

/* The ids of active messages. */
enum {
    SHARE, /* carries a `struct share`, and the board answers with its own */
    COPY,  /* the board gets the first half of the other's memory, and puts it into the second */
    RESET,
};

#define MEMORY_BYTES 1024
#define LONGEST_MESSAGE 1000
#define STREAM_BYTES 64

struct share {
    uint64_t address;
    uint8_t key[96];
};

/* Tagged messages count from zero, and have this content. The board sends each back. */
static inline uint8_t pattern(uint64_t number, size_t offset)
{
    return (uint8_t)(number * 7 + offset * (number % 5) + offset / 256);
}

/* Registers `memory`, and describes it in `share`. Returns NULL if that fails. */
static inline ucp_mem_h share_memory(ucp_context_h context, void *memory, struct share *share)
{
    ucp_mem_map_params_t params;
    params.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH;
    params.address = memory;
    params.length = MEMORY_BYTES;
    ucp_mem_h handle;
    void *key;
    size_t length;
    if (ucp_mem_map(context, &params, &handle) != UCS_OK ||
        ucp_rkey_pack(context, handle, &key, &length) != UCS_OK || length > sizeof(share->key)) {
        return NULL;
    }
    share->address = (uintptr_t)memory;
    __builtin_memcpy(share->key, key, length);
    ucp_rkey_buffer_release(key);
    return handle;
}

#endif
