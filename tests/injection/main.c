/* Runs seeds, several at a time since each mostly sleeps, and adds up what they did.
 *
 * Usage: injection FIRST COUNT SECONDS REPEAT. It ends after COUNT seeds or SECONDS, where 0 is no
 * limit. If REPEAT is not 0, it runs only the first seed, that many times. */
#include "job.h"

#include <sys/mman.h>
#include <sys/wait.h>

enum { DIRECTORS = 3 };

struct job *job;
int rank = -1;

static struct tally {
    atomic_ulong taken, passed, failed, checked, fired[FAULT_KINDS];
} *tally;

static void *share(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    SETUP(memory != MAP_FAILED);
    return memory;
}

static void run_seed(uint64_t seed)
{
    job = share(sizeof *job);
    plan(seed);
    if (direct())
        tally->passed++;
    else
        tally->failed++;
    tally->checked += job->checked;
    for (enum fault kind = 0; kind < FAULT_KINDS; kind++)
        tally->fired[kind] += job->fired[kind];
    munmap(job, sizeof *job);
}

/* A kind that never fires shows that the library's calls pass the test by. */
static void print_tally(bool expects_every_kind)
{
    printf("%lu seeds, %lu operations checked. Faults injected:\n", tally->passed + tally->failed,
           tally->checked);
    for (enum fault kind = 0; kind < FAULT_KINDS; kind++) {
        bool ends_line = kind % 4 == 3 || kind == FAULT_KINDS - 1;

        printf("%9lu %-*s", tally->fired[kind], ends_line ? 0 : 16, fault_names[kind]);
        if (ends_line)
            printf("\n");
    }
    for (enum fault kind = 0; kind < FAULT_KINDS && expects_every_kind; kind++) {
        if (tally->fired[kind] == 0) {
            printf("FAIL: the fault %s never fired\n", fault_names[kind]);
            tally->failed++;
        }
    }
    printf("%lu passed, %lu failed\n", tally->passed, tally->failed);
}

static unsigned long number(const char *text)
{
    char *rest;
    unsigned long value = strtoul(text, &rest, 10);

    CHECK(rest != text && *rest == '\0', "'%s' is not a whole number", text);
    return value;
}

int main(int argc, char **argv)
{
    CHECK(argc == 5, "usage: %s FIRST COUNT SECONDS REPEAT", argv[0]);

    unsigned long first = number(argv[1]), seconds = number(argv[3]), repeat = number(argv[4]);
    unsigned long count = repeat ?: number(argv[2]);
    double deadline = now() + seconds;
    int status;

    CHECK(count > 0 || seconds > 0, "the run needs a count of seeds or a time");
    tally = share(sizeof *tally);
    for (int i = 0; i < DIRECTORS; i++) {
        pid_t director = fork();

        SETUP(director >= 0);
        if (director > 0)
            continue;
        for (unsigned long n = tally->taken++; !count || n < count; n = tally->taken++) {
            if (seconds && now() > deadline)
                break;
            run_seed(repeat ? first : first + n);
        }
        return 0;
    }
    while (wait(&status) > 0)
        tally->failed += status != 0;
    print_tally(!repeat);
    return tally->failed > 0;
}
