/* Put, get, atomics and flush. */

#include "calls.h"

#define FLOOD 3000

static struct {
    uint64_t wide;
    uint32_t narrow;
    uint8_t bytes[2000];
} window;
static uint8_t local[sizeof(window.bytes)];
static ucp_mem_h memory;
static ucp_rkey_h key;
static uint64_t base;

#define REMOTE(field) (base + offsetof(__typeof__(window), field))

static void open_window(void)
{
    window.wide = window.narrow = 0;
    fill(window.bytes, sizeof(window.bytes), 7 + board_core());
    OK(map(&window, sizeof(window), &memory));
    base = swap_keys(memory, &key);
}

static void settle(void)
{
    DONE(ucp_ep_flush_nbx(ep, &plain));
    swap(NULL, NULL, 0);
}

static void close_window(void)
{
    settle();
    OK(ucp_mem_unmap(context, memory));
    ucp_rkey_destroy(key);
}

void put_and_get(void)
{
    open_window();
    DONE(ucp_get_nbx(ep, local, sizeof(local), REMOTE(bytes), key, &plain));
    CHECK(is_filled(local, sizeof(local), 7 + OTHER));
    fill(local, sizeof(local), 20 + board_core());
    swap(NULL, NULL, 0);
    DONE(ucp_put_nbx(ep, local, sizeof(local), REMOTE(bytes), key, &plain));
    DONE(ucp_worker_flush_nbx(worker, &plain));
    swap(NULL, NULL, 0);
    CHECK(is_filled(window.bytes, sizeof(window.bytes), 20 + OTHER));
    CHECK(wait_for(ucp_put_nbx(ep, local, 2, base + sizeof(window) - 1, key, &plain)) ==
          UCS_ERR_INVALID_ADDR);

    settle();
    OK(ucp_mem_unmap(context, memory));
    swap(NULL, NULL, 0);
    CHECK(wait_for(ucp_get_nbx(ep, local, 8, base, key, &plain)) == UCS_ERR_INVALID_ADDR);
    DONE(ucp_put_nbx(ep, "stale", 5, REMOTE(bytes), key, &plain));
    CHECK(wait_for(ucp_ep_flush_nbx(ep, &plain)) == UCS_ERR_INVALID_ADDR);
    swap(NULL, NULL, 0);
    CHECK(is_filled(window.bytes, sizeof(window.bytes), 20 + OTHER));
    ucp_rkey_destroy(key);
}

/* The processor is little-endian, so a narrow word is the start of a wide one. */
static uint64_t fetch(ucp_atomic_op_t opcode, size_t width, uint64_t operand, uint64_t reply)
{
    ucp_request_param_t param = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER,
        .datatype = ucp_dt_make_contig(width),
        .reply_buffer = &reply,
    };
    uint64_t address = width == 8 ? REMOTE(wide) : REMOTE(narrow);
    DONE(ucp_atomic_op_nbx(ep, opcode, &operand, 1, address, key, &param));
    return width == 8 ? reply : (uint32_t)reply;
}

void atomics(void)
{
    static const struct {
        ucp_atomic_op_t opcode;
        uint64_t operand, replacement, after;
    } steps[] = {
        {UCP_ATOMIC_OP_SWAP, 0x00000001ffffffff, 0, 0x00000001ffffffff},
        {UCP_ATOMIC_OP_ADD, 0x0000000100000002, 0, 0x0000000300000001},
        {UCP_ATOMIC_OP_OR, 0xf0000001000000f1, 0, 0xf0000003000000f1},
        {UCP_ATOMIC_OP_AND, 0x3f0000010000003f, 0, 0x3000000100000031},
        {UCP_ATOMIC_OP_XOR, 0x1100000000000011, 0, 0x2100000100000020},
        {UCP_ATOMIC_OP_CSWAP, 0x2100000100000021, 5, 0x2100000100000020},
        {UCP_ATOMIC_OP_CSWAP, 0x2100000100000020, 0x0700000000000009, 0x0700000000000009},
    };
    open_window();
    for (size_t width = 4; width <= 8; width += 4) {
        uint64_t before = 0;
        for (size_t i = 0; i < ucs_static_array_size(steps); i++) {
            CHECK(fetch(steps[i].opcode, width, steps[i].operand, steps[i].replacement) == before);
            before = width == 8 ? steps[i].after : (uint32_t)steps[i].after;
        }
    }
    close_window();
    CHECK(window.wide == 0x0700000000000009 && window.narrow == 9);
}

/* Both cores start accesses faster than either can serve them, with every request in use. */
void floods_of_accesses(void)
{
    unsigned refusals = 0;
    open_window();
    for (unsigned i = 0; i < FLOOD;) {
        ucs_status_t status =
            i % 20 < 10 ? ucp_atomic_post(ep, UCP_ATOMIC_POST_OP_ADD, 1ull << 30, 8, REMOTE(wide), key)
                        : ucp_get_nbi(ep, local, sizeof(local), REMOTE(bytes), key);
        if (status == UCS_ERR_NO_MEMORY) {
            refusals++;
            advance();
        } else {
            CHECK(!UCS_STATUS_IS_ERR(status));
            i++;
        }
    }
    OK(ucp_ep_flush(ep));
    close_window();
    CHECK(refusals > 0 && window.wide == (uint64_t)FLOOD / 2 << 30);
    CHECK(is_filled(local, sizeof(local), 7 + OTHER));
}

/* However many flushes wait, their answers can still be taken in. */
void overlapping_flushes(void)
{
    ucp_ep_h endpoints[ENDPOINTS] = {ep};
    void *flushes[REQUESTS];
    open_window();
    for (int i = 0; i < ENDPOINTS; i++) {
        OK(i == 0 ? UCS_OK : connect(other_core, &endpoints[i]));
        DONE(ucp_put_nbx(endpoints[i], "x", 1, REMOTE(bytes) + i, key, &plain));
    }
    for (int i = 0; i < REQUESTS; i++) {
        flushes[i] = ucp_worker_flush_nbx(worker, &plain);
    }
    DONE(flushes[0]);
    for (int i = 1; i < REQUESTS; i++) {
        CHECK(wait_for(flushes[i]) == UCS_ERR_NO_MEMORY);
    }
    DONE(ucp_worker_flush_nbx(worker, &plain));
    for (int i = 1; i < ENDPOINTS; i++) {
        DONE(ucp_ep_close_nbx(endpoints[i], &plain));
    }
    close_window();
    CHECK(__builtin_memcmp(window.bytes, "xxx", ENDPOINTS) == 0);
}
