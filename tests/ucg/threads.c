/* Two workers, each shared by three threads that have a group of their own. */
#include <pthread.h>
#include <sched.h>

#include "check.h"

enum { SIZE = 2, GROUPS = 3, ROUNDS = 200, COUNT = 20000 };

static address_t addresses[SIZE];
static ucg_worker_h workers[SIZE];
static __thread ucg_group_h group;

static void progress(void)
{
    if (!ucg_group_progress(group))
        sched_yield();
}

static void *member(void *argument)
{
    long index = (long)argument % SIZE, id = (long)argument / SIZE, values[COUNT] = {0};
    ucg_group_params_t params = group_params(SIZE, index, addresses);
    ucg_coll_h coll;

    params.field_mask |= FERROLANE_UCG_GROUP_PARAM_FIELD_ID;
    params.id = id;
    OK(ucg_group_create(workers[index], &params, &group));
    for (int round = 0; round < ROUNDS; round++) {
        int count = round % 10 ? 1 : COUNT;
        values[count - 1] = 1000 * id + round;
        OK(ucg_coll_allreduce_init(values, values, count, sizeof(long), NULL, group, NULL, NULL, 0,
                                   0, &coll));
        OK(await(ucg_collective_start_nb(coll), progress));
        CHECK(values[count - 1] == SIZE * (1000 * id + round));
    }
    ucg_group_destroy(group);
    return NULL;
}

int main(void)
{
    ucg_context_h context = open_context(0);
    pthread_t threads[SIZE * GROUPS];

    for (int m = 0; m < SIZE; m++)
        workers[m] = open_worker(context, UCS_THREAD_MODE_MULTI, &addresses[m]);
    for (long t = 0; t < SIZE * GROUPS; t++)
        CHECK(pthread_create(&threads[t], NULL, member, (void *)t) == 0);
    for (int t = 0; t < SIZE * GROUPS; t++)
        CHECK(pthread_join(threads[t], NULL) == 0);
    for (int m = 0; m < SIZE; m++)
        ucg_worker_destroy(workers[m]);
    ucg_cleanup(context);
    return EXIT_SUCCESS;
}
