/* Arm's MPS2 board with the AN521 image: two Cortex-M33 cores, each with a firmware of its own.
 * Text and exit statuses reach the debugger, or QEMU, by semihosting. */

#ifndef BOARD_H
#define BOARD_H

#include <ferrolane/bare.h>

/* Memory that both cores reach at one address, and that start-up leaves alone. */
#define BOARD_SHARED __attribute__((section(".shared"), aligned(64)))

#define BOARD_REGISTER(address) (*(volatile uint32_t *)(address))

/* 0 or 1. */
unsigned board_core(void);

/* Only core 0 runs after a reset. Once it has called this, it exits after core 1's main returns. */
void board_start_second_core(void);

/* Runs this core's firmware again from its start, as its watchdog would. */
_Noreturn void board_restart(void);

/* Resets both cores and every device, as the reset button does. */
_Noreturn void board_reset_system(void);

/* Lets an interrupt run `handler` on this core. */
void board_on_interrupt(unsigned number, void (*handler)(void));

/* Fills in the clock, the random numbers, sleep, wake, log and panic. */
void board_fill_hooks(ferrolane_board_t *board);

/* Interrupts the other core, and ends its present or next sleep. */
void board_doorbell(void *unused);

/* Ends this core's present or next sleep. */
void board_wake(void *unused);

uint32_t board_milliseconds(void *unused);

/* The first UART, and the two hooks of a serial link over it. */
void board_start_uart(uint32_t baud);
size_t board_uart_read(void *unused, void *to, size_t most);
size_t board_uart_write(void *unused, const void *from, size_t most);

/* Prints one line. Each % in `text` stands for the next of the two numbers. */
void board_print(const char *text, long first, long second);

/* The most stack that this core has used, found by what is left of the paint. */
size_t board_stack_used(void);

_Noreturn void board_exit(int status);

#define BOARD_CHECK(condition) \
    do { \
        if (!(condition)) { \
            board_print("FAILED in " __FILE__ ", line %", __LINE__, 0); \
            board_exit(1); \
        } \
    } while (0)

#endif
