/* What a 64-bit program can ask of the 32-bit board of c-examples/embedded/uart, and must be
 * refused without harm. It ends without a goodbye, as a crash would. */

#include "uart/host.h"

#include <sys/mman.h>

#define FOUR_GIB ((size_t)1 << 32)

static void echo(ucp_tag_t number, const void *bytes, size_t length, size_t expected)
{
    char back[8];
    void *send = ucp_tag_send_nbx(node.ep, bytes, length, number, &plain);
    ucp_tag_recv_info_t info = receive_any(back, sizeof back);
    require(info.sender_tag == number && info.length == expected, "the echo");
    check(wait_for(send), "ucp_tag_send_nbx");
}

int main(void)
{
    static char header[193];
    ucp_address_t *address;
    start();
    require(ferrolane_worker_get_serial_address(node.worker, 1, &address) == UCS_ERR_NO_DEVICE &&
                ferrolane_worker_get_serial_address(node.worker, 0, NULL) == UCS_ERR_INVALID_PARAM,
            "a wrong device is refused");
    ucp_rkey_h key = meet_board();

    /* Cut to 32 bits, its length would fit the board's buffer. */
    size_t huge = FOUR_GIB + 4;
    void *zeros = mmap(NULL, huge, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(zeros != MAP_FAILED, "mmap");
    echo(0, zeros, huge, 0);

    require(wait_for(ucp_put_nbx(node.ep, zeros, 4, theirs.address + FOUR_GIB, key, &plain)) ==
                UCS_ERR_INVALID_ADDR,
            "an address that is right in its low half is refused");
    require(wait_for(ucp_am_send_nbx(node.ep, COPY, header, sizeof header, NULL, 0, &plain)) ==
                UCS_ERR_EXCEEDS_LIMIT,
            "a header that no frame of the board holds is refused");
    is_answered = false;
    check(wait_for(ucp_am_send_nbx(node.ep, COPY, header, sizeof header - 1, NULL, 0, &plain)),
          "the longest header");
    while (!is_answered)
        progress_or_sleep();

    uint8_t first = pattern(1, 0);
    echo(1, &first, 1, 1);
    return 0;
}
