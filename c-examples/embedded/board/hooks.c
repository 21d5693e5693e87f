/* What the library asks of a board. This is the file to write anew for another one. */

#include "board.h"

#define TICK_CONTROL BOARD_REGISTER(0xe000e010)
#define TICK_RELOAD BOARD_REGISTER(0xe000e014)
#define FREE_COUNTER BOARD_REGISTER(0x50302018)
/* The message handling unit has a word of interrupt causes for each core. */
#define DOORBELL_SET(core) BOARD_REGISTER(0x50003004 + 0x10 * (core))
#define DOORBELL_CLEAR(core) BOARD_REGISTER(0x50003008 + 0x10 * (core))
#define DOORBELL_INTERRUPT 6
#define CYCLES_PER_MILLISECOND 20000

static volatile uint32_t ticks;
static volatile int is_woken;

void board_tick(void)
{
    ticks++;
}

uint32_t board_milliseconds(void *unused)
{
    (void)unused;
    return ticks;
}

void board_wake(void *unused)
{
    (void)unused;
    is_woken = 1;
}

void board_doorbell(void *unused)
{
    (void)unused;
    __asm__ volatile("dsb" ::: "memory");
    DOORBELL_SET(1 - board_core()) = 1;
}

static void answer_doorbell(void)
{
    DOORBELL_CLEAR(board_core()) = 1;
    is_woken = 1;
}

void board_start_devices(void)
{
    TICK_RELOAD = CYCLES_PER_MILLISECOND - 1;
    TICK_CONTROL = 7;
    board_on_interrupt(DOORBELL_INTERRUPT, answer_doorbell);
}

/* Interrupts are masked between the look and the WFI, which a pending one ends all the same. */
static void sleep(void *unused, uint32_t limit)
{
    (void)unused;
    for (uint32_t start = ticks; !is_woken && ticks - start < limit;) {
        __asm__ volatile("cpsid i" ::: "memory");
        if (!is_woken) {
            __asm__ volatile("wfi");
        }
        __asm__ volatile("cpsie i; isb" ::: "memory");
    }
    is_woken = 0;
}

/* This board has no generator, so it stirs in a fast counter. Use a true one where there is one. */
static uint32_t random(void *unused)
{
    static uint32_t state;
    (void)unused;
    state = (state + FREE_COUNTER + board_core()) * 0x9e3779b1 + 1;
    return state ^ state >> 15;
}

static void log_line(void *unused, ucs_log_level_t level, const char *line)
{
    (void)unused;
    if (level <= UCS_LOG_LEVEL_WARN) {
        board_print(line, 0, 0);
    }
}

static void panic(void *unused)
{
    (void)unused;
    board_print("FAILED with a panic in the library", 0, 0);
    board_exit(1);
}

void board_fill_hooks(ferrolane_board_t *board)
{
    board->milliseconds = board_milliseconds;
    board->random = random;
    board->sleep = sleep;
    board->wake = board_wake;
    board->log = log_line;
    board->panic = panic;
}
