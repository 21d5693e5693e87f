/* Interrupts, and the other core starting anew. */

#include "calls.h"

#define SPARE_INTERRUPT 20
#define INTERRUPT_PENDING BOARD_REGISTER(0xe000e200)
#define LAST_WORDS 6
#define NEVER_MATCHED 7
#define MATCHED_LATE 8
#define LOSSES 3

static void signal_worker(void)
{
    OK(ucp_worker_signal(worker));
}

static void interrupt_now(void)
{
    INTERRUPT_PENDING = 1u << SPARE_INTERRUPT;
    __asm__ volatile("dsb; isb" ::: "memory");
}

/* Core 1 waits meanwhile, so nothing but the signal could end core 0's sleep. */
void signal_from_interrupt(void)
{
    if (board_core() == 1) {
        DONE(ucp_tag_recv_nbx(worker, NULL, 0, 5, ALL_BITS, &plain));
        return;
    }
    board_on_interrupt(SPARE_INTERRUPT, signal_worker);
    while (ucp_worker_arm(worker) != UCS_OK) {
        ucp_worker_progress(worker);
    }
    interrupt_now();
    CHECK(ucp_worker_arm(worker) == UCS_ERR_BUSY);
    OK(ucp_worker_arm(worker));
    interrupt_now();
    OK(ucp_worker_wait(worker));
    CHECK(ferrolane_worker_sleep_limit(worker) > 0);
    DONE(ucp_tag_send_nbx(ep, NULL, 0, 5, &plain));
}

static void replace_endpoint(ucs_status_t expected)
{
    while (failure == UCS_OK) {
        advance();
    }
    CHECK(failure == expected);
    CHECK(wait_for(ucp_tag_send_nbx(ep, NULL, 0, 0, &plain)) == expected);
    failure = UCS_OK;
    force_close(ep);
    OK(connect(other_core, &ep));
}

/* It could never be delivered, so it ends the connection instead of blocking it. */
void oversized_active_message(void)
{
    static uint8_t bytes[MESSAGE_BYTES];
    if (board_core() == 0) {
        ucp_request_param_t eager = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                     .flags = UCP_AM_SEND_FLAG_EAGER};
        CHECK(wait_for(ucp_am_send_nbx(ep, 1, NULL, 0, bytes, sizeof(bytes), &eager)) ==
              UCS_ERR_CONNECTION_RESET);
    }
    replace_endpoint(board_core() == 0 ? UCS_ERR_CONNECTION_RESET : UCS_ERR_EXCEEDS_LIMIT);
    CHECK(board_core() == 0 || has_logged("can never fit"));
}

/* Messages that nobody has received do not keep a link from connecting again. A short one has come
 * whole, and a long one was still with its sender. */
void offers_from_lost_connections(void)
{
    static uint8_t bytes[2 * PIECE];
    for (unsigned i = 0; i < LOSSES; i++) {
        void *sends[2] = {NULL, NULL};
        if (board_core() == 0) {
            fill(bytes, sizeof(bytes), i);
            sends[0] = ucp_tag_send_sync_nbx(ep, bytes, 8, MATCHED_LATE, &plain);
            sends[1] = ucp_tag_send_nbx(ep, bytes, sizeof(bytes), MATCHED_LATE, &plain);
        }
        oversized_active_message();
        CHECK(board_core() == 1 || (wait_for(sends[0]) == UCS_ERR_CONNECTION_RESET &&
                                    wait_for(sends[1]) == UCS_ERR_CONNECTION_RESET));
        swap(NULL, NULL, 0);
    }
    for (unsigned i = 0; i < LOSSES && board_core() == 1; i++) {
        DONE(ucp_tag_recv_nbx(worker, bytes, sizeof(bytes), MATCHED_LATE, ALL_BITS, &plain));
        CHECK(is_filled(bytes, 8, i));
        void *rest = ucp_tag_recv_nbx(worker, bytes, sizeof(bytes), MATCHED_LATE, ALL_BITS, &plain);
        CHECK(wait_for(rest) == UCS_ERR_EXCEEDS_LIMIT);
    }
}

/* What it sent last still arrives, and what waited for it ends. */
void restart_of_second_core(void)
{
    char words[8];
    if (board_core() == 1) {
        ucp_tag_recv_info_t info;
        while (!ucp_tag_probe_nb(worker, NEVER_MATCHED, ALL_BITS, 0, &info)) {
            advance();
        }
        DONE(ucp_tag_send_nbx(ep, "goodbye", 8, LAST_WORDS, &plain));
        board_restart();
    }
    CHECK(wait_for(ucp_tag_send_sync_nbx(ep, NULL, 0, NEVER_MATCHED, &plain)) ==
          UCS_ERR_CONNECTION_RESET);
    replace_endpoint(UCS_ERR_CONNECTION_RESET);
    DONE(ucp_tag_recv_nbx(worker, words, sizeof(words), LAST_WORDS, ALL_BITS, &plain));
    CHECK(__builtin_memcmp(words, "goodbye", 8) == 0);
}

void after_restart(void)
{
    tagged_messages();
    streams();
    atomics();
}
