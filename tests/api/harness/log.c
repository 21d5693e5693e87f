#include "log.h"

#include <fcntl.h>
#include <sys/mman.h>

enum { LOG_MAX = 64 * KIB };

static int kept = -1, scenario_log = -1;
static off_t seen;

void watch_log(void)
{
    fflush(NULL);
    SETUP((scenario_log = dup(STDOUT_FILENO)) >= 0);
    SETUP((kept = memfd_create("log", 0)) >= 0 && fcntl(kept, F_SETFL, O_APPEND) == 0);
    SETUP(dup2(kept, STDOUT_FILENO) >= 0 && dup2(kept, STDERR_FILENO) >= 0);
}

char *take_log(void)
{
    char *text = allocate(LOG_MAX + 1);

    fflush(NULL);
    ssize_t length = pread(kept, text, LOG_MAX, seen);
    SETUP(length >= 0 && write(scenario_log, text, length) == length);
    seen += length;
    return text;
}

void expect_one_line(const char *words)
{
    char *text = take_log(), *list = strdup(words), *rest = list;
    int lines = 0;

    for (const char *at = text; (at = strchr(at, '\n')); at++)
        lines++;
    CHECK(lines == 1, "%d log lines, wanted one", lines);
    for (char *word; (word = strsep(&rest, " "));)
        CHECK(strcasestr(text, word), "the log line does not mention '%s'", word);
    free(list);
    free(text);
}

void expect_silence(void)
{
    char *text = take_log();

    CHECK(!*text, "the library printed: %s", text);
    free(text);
}
