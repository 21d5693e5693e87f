/* The first UART, as the two hooks of a serial link. */

#include "board.h"

#define DATA BOARD_REGISTER(0x50200000)
#define STATE BOARD_REGISTER(0x50200004)
#define CONTROL BOARD_REGISTER(0x50200008)
#define CAUSES BOARD_REGISTER(0x5020000c)
#define DIVIDER BOARD_REGISTER(0x50200010)
#define CANNOT_SEND 1
#define HAS_RECEIVED 2
#define RUN_AND_REPORT_BYTES 11
#define REPORT_ROOM 4
#define RECEIVE_INTERRUPT 32
#define SEND_INTERRUPT 33
#define CYCLES_PER_SECOND 20000000

/* It holds a window of packets, so none is lost while the firmware is busy. */
static volatile uint8_t received[1024];
static volatile unsigned filled, taken;

static void on_byte(void)
{
    CAUSES = HAS_RECEIVED;
    while (STATE & HAS_RECEIVED) {
        uint8_t byte = (uint8_t)DATA;
        if (filled - taken < sizeof(received)) {
            received[filled % sizeof(received)] = byte;
            filled++;
        }
        /* A zero ends a packet, and before that the library has nothing to do. */
        if (byte == 0) {
            board_wake(NULL);
        }
    }
}

static void on_room(void)
{
    CONTROL = RUN_AND_REPORT_BYTES;
    CAUSES = CANNOT_SEND;
    board_wake(NULL);
}

void board_start_uart(uint32_t baud)
{
    DIVIDER = CYCLES_PER_SECOND / baud;
    CONTROL = RUN_AND_REPORT_BYTES;
    board_on_interrupt(RECEIVE_INTERRUPT, on_byte);
    board_on_interrupt(SEND_INTERRUPT, on_room);
    /* QEMU offers the next byte only after a read. */
    (void)DATA;
}

size_t board_uart_read(void *unused, void *to, size_t most)
{
    size_t count = 0;
    (void)unused;
    for (; count < most && taken != filled; taken++) {
        ((uint8_t *)to)[count++] = received[taken % sizeof(received)];
    }
    return count;
}

size_t board_uart_write(void *unused, const void *from, size_t most)
{
    size_t count = 0;
    (void)unused;
    if (STATE & CANNOT_SEND) {
        CONTROL = RUN_AND_REPORT_BYTES | REPORT_ROOM;
    }
    while (count < most && !(STATE & CANNOT_SEND)) {
        DATA = ((const uint8_t *)from)[count++];
    }
    return count;
}
