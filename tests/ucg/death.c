/* Five processes sum in a loop until one of them is killed. The others must all get an error.
 * Usage: death COUNT ROUNDS_BEFORE_THE_KILL */
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

enum { SIZE = 5, VICTIM = 2 };

static struct {
    address_t addresses[SIZE];
    atomic_int ready, rounds, failed;
} *shared;
static ucg_worker_h worker;

static void progress(void)
{
    if (!ucg_worker_progress(worker))
        sched_yield();
}

static int member(int index, int count, int rounds)
{
    ucg_context_h context = open_context(0);
    ucg_group_params_t params = group_params(SIZE, index, shared->addresses);
    long *ones = calloc(count, sizeof(long)), *sums = calloc(count, sizeof(long));
    ucg_group_h group;
    ucg_coll_h coll;

    worker = open_worker(context, UCS_THREAD_MODE_SINGLE, &shared->addresses[index]);
    for (shared->ready++; shared->ready < SIZE || (index == VICTIM && rounds == 0);)
        usleep(1000);
    ones[count - 1] = 1;
    OK(ucg_group_create(worker, &params, &group));
    OK(ucg_coll_allreduce_init(ones, sums, count, sizeof(long), NULL, group, NULL, NULL, 0,
                               MODIFIER(PERSISTENT), &coll));
    while (await(ucg_collective_start_nb(coll), progress) == UCS_OK) {
        CHECK(sums[count - 1] == SIZE);
        sums[count - 1] = 0;
        shared->rounds += index == VICTIM;
    }
    /* Survivors stay until all have failed, so that nobody is set free by a second death. */
    ucg_group_destroy(group);
    for (shared->failed++; shared->failed < SIZE - 1;)
        progress();
    ucg_worker_destroy(worker);
    ucg_cleanup(context);
    free(ones);
    free(sums);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    pid_t members[SIZE];
    int status;

    CHECK(argc == 3);
    int count = atoi(argv[1]), rounds = atoi(argv[2]);
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(shared != MAP_FAILED);
    for (int m = 0; m < SIZE; m++) {
        CHECK((members[m] = fork()) >= 0);
        if (members[m] == 0)
            return member(m, count, rounds);
    }
    while (shared->ready < SIZE || shared->rounds < rounds)
        usleep(1000);
    CHECK(shared->failed == 0 && kill(members[VICTIM], SIGKILL) == 0);
    for (int m = 0; m < SIZE; m++)
        CHECK(waitpid(members[m], &status, 0) > 0 && (status == 0) == (m != VICTIM));
    return EXIT_SUCCESS;
}
