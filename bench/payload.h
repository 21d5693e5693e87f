/* Checked messages, a clock and pinning, for the UCP cases and the MPI cases. */
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define REQUIRE(cond)                                                          \
    do {                                                                       \
        if (__builtin_expect(!(cond), 0)) {                                    \
            fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #cond); \
            _exit(1);                                                          \
        }                                                                      \
    } while (0)

static double now(void)
{
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec * 1e-9;
}

/* Pins this thread to the first or the second of the cores that the process had at first. */
static void pin_to(int which)
{
    static cpu_set_t allowed;
    cpu_set_t mine;
    if (!CPU_COUNT(&allowed)) sched_getaffinity(0, sizeof allowed, &allowed);
    REQUIRE(CPU_COUNT(&allowed) >= 2);
    CPU_ZERO(&mine);
    for (int cpu = 0, seen = 0; !CPU_COUNT(&mine); cpu++)
        if (CPU_ISSET(cpu, &allowed) && seen++ == which) CPU_SET(cpu, &mine);
    REQUIRE(sched_setaffinity(0, sizeof mine, &mine) == 0);
}

/* How many messages a streaming case keeps in flight, each in its own buffer. */
static unsigned window_for(size_t size)
{
    size_t fit = (2u << 20) / (size ? size : 1);
    return fit > 64 ? 64 : fit < 2 ? 2 : fit;
}

static char *patterned(size_t size, int blank)
{
    char *p = aligned_alloc(4096, (size + 4096) & ~4095ul);
    /* One byte more, as even a copy of nothing is slow on a page that was never touched. */
    for (size_t i = 0; i <= size; i++) p[i] = blank ? 0 : (char)(i % 251 + 1);
    return p;
}

/* Whether the sender writes every line of a message first, and the receiver then reads it. */
static int touch_payload;

/* A message carries its number in its first and last eight bytes, and if touched, on every line. */
static void stamp(char *message, size_t size, uint64_t number)
{
    if (size < 16) {
        memcpy(message, &number, size < 8 ? size : 8);
        return;
    }
    for (size_t at = 64; touch_payload && at + 16 <= size; at += 64) memcpy(message + at, &number, 8);
    memcpy(message, &number, 8);
    memcpy(message + size - 8, &number, 8);
}

static int stamped(const char *message, size_t size, uint64_t number)
{
    int wrong = 0;
    if (size < 16) return size < 8 ? !memcmp(message, &number, size) : !memcmp(message, &number, 8);
    for (size_t at = 64; touch_payload && at + 16 <= size; at += 64)
        wrong |= memcmp(message + at, &number, 8) != 0;
    return !wrong && !memcmp(message, &number, 8) && !memcmp(message + size - 8, &number, 8);
}
