/* From reset to main, and the interrupts. */

#include "board.h"

#define CPU_IDENTITY BOARD_REGISTER(0x5001f000)
#define SECOND_CORE_VECTORS BOARD_REGISTER(0x50021114)
#define CORES_HELD BOARD_REGISTER(0x50021118)
#define VECTORS_IN_USE BOARD_REGISTER(0xe000ed08)
#define RESET_CONTROL BOARD_REGISTER(0xe000ed0c)
#define REQUEST_RESET 0x05fa0004
#define INTERRUPT_ENABLE(number) BOARD_REGISTER(0xe000e100 + (number) / 32 * 4)

#define EXCEPTIONS 16
#define INTERRUPTS 48
#define PAINT 0x5ac35ac3

/* From the linker script. */
extern uint32_t stack_start[], stack_end[], data_image[], data_start[], data_end[], bss_end[];
extern uint32_t second_core_flash[];

int main(void);
void board_start_devices(void);
void board_tick(void);
void board_reset(void);

static void (*handlers[INTERRUPTS])(void);
static int has_second_core;
static volatile int second_core_is_done __attribute__((section(".shared.board")));

static unsigned exception_number(void)
{
    unsigned number;
    __asm__ volatile("mrs %0, ipsr" : "=r"(number));
    return number;
}

__attribute__((used)) static void report_fault(void)
{
    board_print("FAILED with exception %", exception_number(), 0);
    board_exit(1);
}

/* The fault may be that the stack has run out. */
__attribute__((naked)) static void fault(void)
{
    __asm__("ldr r0, =stack_end; msr msp, r0; b report_fault");
}

static void interrupt(void)
{
    handlers[exception_number() - EXCEPTIONS]();
}

__attribute__((section(".vectors"), used)) static void (*const vectors[])(void) = {
    [0] = (void (*)(void))stack_end,
    [1] = board_reset,
    [2 ... EXCEPTIONS - 2] = fault,
    [EXCEPTIONS - 1] = board_tick,
    [EXCEPTIONS ... EXCEPTIONS + INTERRUPTS - 1] = interrupt,
};

void board_reset(void)
{
    volatile uint32_t *to, *in_use;
    __asm__ volatile("msr msplim, %1; mov %0, sp" : "=r"(in_use) : "r"(stack_start));
    for (to = stack_start; to < in_use; to++) {
        *to = PAINT;
    }
    for (to = data_start; to < bss_end; to++) {
        *to = to < data_end ? data_image[to - data_start] : 0;
    }
    VECTORS_IN_USE = (uintptr_t)vectors;
    board_start_devices();
    __asm__ volatile("cpsie i" ::: "memory");

    int status = main();
    if (board_core() == 1 && status == 0) {
        second_core_is_done = 1;
        for (;;) {
            __asm__ volatile("wfi");
        }
    }
    while (status == 0 && has_second_core && !second_core_is_done) {
        __asm__ volatile("wfi");
    }
    board_exit(status);
}

unsigned board_core(void)
{
    return CPU_IDENTITY;
}

void board_start_second_core(void)
{
    has_second_core = 1;
    second_core_is_done = 0;
    SECOND_CORE_VECTORS = (uintptr_t)second_core_flash;
    CORES_HELD = 0;
}

void board_restart(void)
{
    __asm__ volatile("cpsid i; msr msp, %0; b board_reset" : : "r"(stack_end) : "memory");
    __builtin_unreachable();
}

void board_reset_system(void)
{
    RESET_CONTROL = REQUEST_RESET;
    for (;;) {
    }
}

void board_on_interrupt(unsigned number, void (*handler)(void))
{
    handlers[number] = handler;
    INTERRUPT_ENABLE(number) = 1u << number % 32;
}

size_t board_stack_used(void)
{
    const uint32_t *word = stack_start;
    while (*word == PAINT) {
        word++;
    }
    return (size_t)(stack_end - word) * sizeof(*word);
}
