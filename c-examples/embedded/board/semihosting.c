/* Text and exit statuses for whoever runs the board. */

#include "board.h"

#define WRITE_STRING 0x04
#define EXIT_WITH_STATUS 0x20
#define APPLICATION_EXIT 0x20026
#define LONGEST_NUMBER 11

static void call_host(uint32_t operation, const void *argument)
{
    register uint32_t r0 __asm__("r0") = operation;
    register const void *r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}

static char *append_digits(char *to, unsigned long number)
{
    if (number >= 10) {
        to = append_digits(to, number / 10);
    }
    *to = (char)('0' + number % 10);
    return to + 1;
}

/* It takes one call, so that the lines of the two cores do not mix. */
void board_print(const char *text, long first, long second)
{
    char line[224] = "core 0: ";
    char *to = line + 8;
    line[5] += (char)board_core();
    for (; *text && to < line + sizeof(line) - LONGEST_NUMBER - 2; text++) {
        if (*text != '%') {
            *to++ = *text;
            continue;
        }
        if (first < 0) {
            *to++ = '-';
        }
        to = append_digits(to, first < 0 ? -(unsigned long)first : (unsigned long)first);
        first = second;
    }
    *to = '\n';
    call_host(WRITE_STRING, line);
}

void board_exit(int status)
{
    const uint32_t report[] = {APPLICATION_EXIT, (uint32_t)status};
    for (;;) {
        call_host(EXIT_WITH_STATUS, report);
    }
}
