/* Running out, and going on afterwards. */

#include "calls.h"

#define FLOOD 200
#define FLOOD_TAG 0x100000000u

/* Core 0 sends far more than core 1 can hold, and is made to wait until that starts to receive. */
void flood_of_messages(void)
{
    static volatile unsigned sent BOARD_SHARED;
    uint8_t bytes[PIECE];
    if (board_core() == 0) {
        sent = 0;
    }
    swap(NULL, NULL, 0);
    if (board_core() == 0) {
        for (; sent < FLOOD; sent++) {
            fill(bytes, sent % PIECE, sent);
            DONE(ucp_tag_send_nbx(ep, bytes, sent % PIECE, FLOOD_TAG + sent, &plain));
        }
        return;
    }
    /* A short message takes 256 bytes. */
    ucp_tag_recv_info_t info;
    while (!ucp_tag_probe_nb(worker, FLOOD_TAG + MESSAGE_BYTES / 256 - 1, ALL_BITS, 0, &info)) {
        advance();
    }
    for (int i = 0; i < 1000; i++) {
        ucp_worker_progress(worker);
    }
    CHECK(!ucp_tag_probe_nb(worker, FLOOD_TAG + MESSAGE_BYTES / 256 + 1, ALL_BITS, 0, &info));
    CHECK(sent < FLOOD);
    for (unsigned i = 0; i < FLOOD; i++) {
        DONE(ucp_tag_recv_nbx(worker, bytes, i % PIECE, FLOOD_TAG, FLOOD_TAG, &plain));
        CHECK(is_filled(bytes, i % PIECE, i));
    }
}

static ucs_status_t ignore(void *arg, const void *header, size_t header_length, void *data,
                           size_t length, const ucp_am_recv_param_t *param)
{
    (void)arg, (void)header, (void)header_length, (void)data, (void)length, (void)param;
    return UCS_OK;
}

/* The arena holds all that the limits allow. One more of each is refused, until one is freed. */
static void reach_every_limit(unsigned round)
{
    static uint8_t bytes[4 * PIECE], fetched[REQUESTS][sizeof(bytes)];
    ucp_ep_h endpoints[ENDPOINTS];
    ucp_mem_h regions[REGIONS + 1];
    void *packed[REGIONS], *gets[REQUESTS];
    ucp_rkey_h keys[REMOTE_KEYS];
    ucp_address_t *own;
    size_t length;

    fill(bytes, sizeof(bytes), round + board_core());
    for (int i = 0; i < REGIONS; i++) {
        OK(map(bytes, sizeof(bytes), &regions[i]));
    }
    CHECK(map(bytes, 1, &regions[REGIONS]) == UCS_ERR_EXCEEDS_LIMIT && has_logged("`regions`"));
    uint64_t remote = 0;
    for (int i = 0; i < REMOTE_KEYS; i++) {
        remote = swap_keys(regions[i], &keys[i]);
    }
    for (int i = 0; i < REGIONS; i++) {
        OK(ucp_rkey_pack(context, regions[i], &packed[i], &length));
    }
    OK(ucp_worker_get_address(worker, &own, &length));
    for (int i = 0; i < AM_HANDLERS; i++) {
        set_handler(round + 100 * i, 0, ignore);
    }
    for (int i = 1; i < ENDPOINTS; i++) {
        OK(connect(other_core, &endpoints[i]));
    }
    CHECK(connect(other_core, &endpoints[0]) == UCS_ERR_NO_MEMORY);
    endpoints[0] = ep;
    for (int i = 0; i < REQUESTS; i++) {
        ucp_rkey_h key = keys[i % REMOTE_KEYS];
        gets[i] = ucp_get_nbx(endpoints[i % ENDPOINTS], fetched[i], sizeof(bytes), remote, key, &plain);
        CHECK(UCS_PTR_IS_PTR(gets[i]));
    }
    CHECK(wait_for(ucp_tag_recv_nbx(worker, NULL, 0, 9, ALL_BITS, &plain)) == UCS_ERR_NO_MEMORY);

    /* Beyond the limits, the arena itself runs out. */
    void *extra[16];
    unsigned count = 0;
    while (ucp_rkey_pack(context, regions[0], &extra[count], &length) == UCS_OK) {
        CHECK(++count < ucs_static_array_size(extra));
    }
    CHECK(ucp_rkey_pack(context, regions[0], &extra[count], &length) == UCS_ERR_NO_MEMORY);

    for (int i = 0; i < REQUESTS; i++) {
        DONE(gets[i]);
        CHECK(is_filled(fetched[i], sizeof(bytes), round + OTHER));
    }
    swap(NULL, NULL, 0);
    while (count > 0) {
        ucp_rkey_buffer_release(extra[--count]);
    }
    for (int i = 1; i < ENDPOINTS; i++) {
        DONE(ucp_ep_close_nbx(endpoints[i], &plain));
    }
    for (int i = 0; i < AM_HANDLERS; i++) {
        set_handler(round + 100 * i, 0, NULL);
    }
    for (int i = 0; i < REGIONS; i++) {
        ucp_rkey_buffer_release(packed[i]);
        OK(ucp_mem_unmap(context, regions[i]));
    }
    for (int i = 0; i < REMOTE_KEYS; i++) {
        ucp_rkey_destroy(keys[i]);
    }
    ucp_worker_release_address(worker, own);
}

void every_limit_at_once(void)
{
    for (unsigned round = 0; round < 20; round++) {
        reach_every_limit(round);
    }
}
