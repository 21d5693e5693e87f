/* Assertions, and a look at what the library logs. */
#ifndef CHECK_H
#define CHECK_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(condition) check(!!(condition), __FILE__, __LINE__, #condition)
#define CHECK_TEXT(actual, expected) check_text(actual, expected, __FILE__, __LINE__)

static inline void check(int holds, const char *file, int line, const char *what)
{
    if (!holds) {
        fprintf(stderr, "%s:%d: expected %s\n", file, line, what);
        exit(1);
    }
}

static inline void check_text(const char *actual, const char *expected, const char *file, int line)
{
    if (actual == NULL || strcmp(actual, expected) != 0) {
        fprintf(stderr, "%s:%d: got \"%s\", not \"%s\"\n", file, line, actual ? actual : "(null)",
                expected);
        exit(1);
    }
}

/* What has reached standard output since the last call. The first call starts the capture. */
static inline const char *logged(void)
{
    static FILE *capture;
    static off_t seen;
    static char text[16384];

    fflush(stdout);
    if (capture == NULL) {
        CHECK((capture = tmpfile()) != NULL);
        CHECK(dup2(fileno(capture), STDOUT_FILENO) >= 0);
    }
    ssize_t length = pread(fileno(capture), text, sizeof(text) - 1, seen);
    CHECK(length >= 0);
    seen += length;
    text[length] = '\0';
    return text;
}

#endif
