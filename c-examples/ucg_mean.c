/* Collectives: four processes get a value each from the first, and work out the mean together.
 * Link with -lucg -lucp -lucs. */
#include <sys/mman.h>

#include <ucg/api/ucg_mpi.h>

#include "common.h"

enum { MEMBERS = 4, ROOT = 0 };

/* Memory that all share. A real program might use PMI or a file. */
static struct entry {
    char address[2048];
    _Atomic size_t length;
} *directory;

/* A group asks for an address when a collective first needs that member. */
static ucs_status_t resolve(void *object, ucg_group_member_index_t index, ucg_address_t **address,
                            size_t *length)
{
    struct entry *entry = (struct entry *)object + index;

    while ((*length = entry->length) == 0)
        usleep(1000);
    *address = (ucg_address_t *)entry->address;
    return UCS_OK;
}

static void add(void *op, char *src, char *dst, unsigned count, void *datatype)
{
    (void)op, (void)datatype;
    for (unsigned i = 0; i < count; i++)
        ((double *)dst)[i] += ((const double *)src)[i];
}

static ucg_group_h join(struct node *node)
{
    ucg_group_params_t params = {
        .field_mask = UCG_GROUP_PARAM_FIELD_MEMBER_COUNT | UCG_GROUP_PARAM_FIELD_MEMBER_INDEX |
                      UCG_GROUP_PARAM_FIELD_REDUCE_CB | UCG_GROUP_PARAM_FIELD_RESOLVER_CB,
        .member_count = MEMBERS,
        .member_index = node->rank,
        .mpi_reduce_f = add,
        .resolve_address_f = resolve,
        .cb_group_obj = directory,
    };
    ucg_address_t *address;
    ucg_group_h group;
    size_t length;

    check(ucg_worker_get_address(node->worker, &address, &length), "ucg_worker_get_address");
    require(length <= sizeof directory->address, "the address fits");
    memcpy(directory[node->rank].address, address, length);
    directory[node->rank].length = length;
    ucg_worker_release_address(node->worker, address);
    check(ucg_group_create(node->worker, &params, &group), "ucg_group_create");
    return group;
}

static void member(int rank)
{
    const double values[MEMBERS] = {1, 2, 3, 4};
    struct node node = {.rank = rank};
    double mine, sum;
    ucg_coll_h coll;

    /* Any UCP worker can have groups. They need none of the features. */
    open_worker(&node, 0);
    ucg_group_h group = join(&node);

    /* A handle is used up by one start, unless it is persistent. */
    check(ucg_coll_scatter_init(values, 1, sizeof(double), NULL, &mine, 1, sizeof(double), NULL,
                                group, NULL, NULL, ROOT, 0, &coll),
          "creating the scatter");
    check(await(&node, ucg_collective_start_nb(coll)), "the scatter");

    check(ucg_coll_allreduce_init(&mine, &sum, 1, sizeof(double), NULL, group, NULL, NULL, 0,
                                  UCG_GROUP_COLLECTIVE_MODIFIER_PERSISTENT, &coll),
          "creating the allreduce");
    check(await(&node, ucg_collective_start_nb(coll)), "the first allreduce");
    double mean = sum / MEMBERS;
    mine = (mine - mean) * (mine - mean);
    check(await(&node, ucg_collective_start_nb(coll)), "the second allreduce");

    if (rank == ROOT) {
        printf("the mean is %g and the variance %g, by this plan:\n", mean, sum / MEMBERS);
        ferrolane_ucg_collective_print(coll, stdout);
    }
    ucg_collective_destroy(coll);
    ucg_group_destroy(group);
    close_worker(&node);
}

int main(void)
{
    int status;

    directory = mmap(NULL, MEMBERS * sizeof *directory, PROT_READ | PROT_WRITE,
                     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(directory != MAP_FAILED, "mmap");
    for (int rank = 1; rank < MEMBERS; rank++) {
        pid_t child = fork();
        require(child >= 0, "fork");
        if (child == 0) {
            member(rank);
            return EXIT_SUCCESS;
        }
    }
    member(ROOT);
    while (wait(&status) > 0)
        require(status == 0, "the other members succeed");
    return EXIT_SUCCESS;
}
