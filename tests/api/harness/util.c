/* Payload patterns, process measurements and other small tools. */
#include "harness.h"

#include <dirent.h>
#include <stdarg.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>

void step(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    vsnprintf(SELF->step, sizeof SELF->step, format, args);
    va_end(args);
}

void note(const char *format, ...)
{
    size_t used = strlen(SELF->note);
    va_list args;

    if (used > 0 && used + 2 < sizeof SELF->note)
        used = stpcpy(SELF->note + used, "; ") - SELF->note;
    va_start(args, format);
    vsnprintf(SELF->note + used, sizeof SELF->note - used, format, args);
    va_end(args);
}

static double read_clock(clockid_t clock)
{
    struct timespec time;

    clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

double now(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

double cpu_seconds(void)
{
    return read_clock(CLOCK_PROCESS_CPUTIME_ID);
}

void *allocate(size_t size)
{
    void *memory = calloc(1, size ?: 1);

    SETUP(memory != NULL);
    return memory;
}

void shell(const char *format, ...)
{
    char command[512];
    va_list args;

    va_start(args, format);
    vsnprintf(command, sizeof command, format, args);
    va_end(args);
    CHECK(system(command) == 0, "setup: command failed: %s", command);
}

pid_t fork_child(hook_fn *body, int arg)
{
    pid_t child = fork();

    SETUP(child >= 0);
    if (child == 0) {
        body(arg);
        exit(0);
    }
    return child;
}

void join_child(pid_t child)
{
    int status;

    SETUP(waitpid(child, &status, 0) == child);
    CHECK(status == 0, "a child process ended with wait status %#x", status);
}

static long kib_in(const char *path, const char *field)
{
    FILE *file = fopen(path, "r");
    char line[256];
    long kib = -1;

    SETUP(file != NULL);
    while (fgets(line, sizeof line, file)) {
        if (strncmp(line, field, strlen(field)) == 0)
            kib = atol(line + strlen(field) + 1);
    }
    fclose(file);
    SETUP(kib >= 0);
    return kib;
}

long status_kib(const char *field)
{
    return kib_in("/proc/self/status", field);
}

long data_kib(void)
{
    return status_kib("RssAnon") + kib_in("/proc/self/smaps_rollup", "Pss_Shmem");
}

int count_entries(const char *directory)
{
    DIR *stream = opendir(directory);
    int count = -2; /* "." and ".." */

    SETUP(stream != NULL);
    while (readdir(stream))
        count++;
    closedir(stream);
    return count;
}

int open_descriptors(void)
{
    return count_entries("/proc/self/fd");
}

void write_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");

    SETUP(file != NULL && fputs(text, file) >= 0 && fclose(file) == 0);
}

/* The first byte of a word is never zero, so no payload looks like an untouched buffer. */
static inline uint64_t pattern_word(uint64_t seed, size_t offset)
{
    uint64_t word = ((seed + 1) * 0x9e3779b97f4a7c15 ^ offset) * 0xd6e8feb86659fd93;

    return (word ^ word >> 32) | 1;
}

void fill(void *buffer, size_t size, uint64_t seed)
{
    size_t offset = 0;
    uint64_t word;

    for (; offset + sizeof word <= size; offset += sizeof word) {
        word = pattern_word(seed, offset);
        memcpy((char *)buffer + offset, &word, sizeof word);
    }
    word = pattern_word(seed, offset);
    memcpy((char *)buffer + offset, &word, size - offset);
}

void *filled(size_t size, uint64_t seed)
{
    void *buffer = allocate(size);

    fill(buffer, size, seed);
    return buffer;
}

/* Returns the offset of the first wrong word, or `size`. */
static size_t first_mismatch(const char *buffer, size_t size, uint64_t seed)
{
    size_t offset = 0;
    uint64_t word;

    for (; offset + sizeof word <= size; offset += sizeof word) {
        memcpy(&word, buffer + offset, sizeof word);
        if (word != pattern_word(seed, offset))
            return offset;
    }
    word = pattern_word(seed, offset);
    return memcmp(buffer + offset, &word, size - offset) ? offset : size;
}

bool matches(const void *buffer, size_t size, uint64_t seed)
{
    return first_mismatch(buffer, size, seed) == size;
}

void verify(const void *buffer, size_t size, uint64_t seed)
{
    size_t offset = first_mismatch(buffer, size, seed);

    CHECK(offset == size, "wrong data at byte %zu of %zu in payload %lu", offset, size, seed);
}

bool all_zero(const void *buffer, size_t size)
{
    const char *bytes = buffer;

    return size == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0);
}

enum { DESCRIPTOR_LIMIT = 128 };

static int hoard[DESCRIPTOR_LIMIT], hoarded;

void leave_descriptors(int spare)
{
    SETUP(setrlimit(RLIMIT_NOFILE, &(struct rlimit){DESCRIPTOR_LIMIT, DESCRIPTOR_LIMIT}) == 0);
    while ((hoard[hoarded] = dup(STDOUT_FILENO)) >= 0)
        hoarded++;
    while (spare-- > 0)
        close(hoard[--hoarded]);
}

void return_descriptors(void)
{
    while (hoarded > 0)
        close(hoard[--hoarded]);
}
