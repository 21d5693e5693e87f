/* Runs every collective through UCG and through MPI, and compares the buffers byte for byte. */
#include <sched.h>

#include "world.h"

enum { MOST_RANKS = 8, DEGREE = 2 };

struct call {
    enum ucg_predefined kind;
    int count, root;
    bool in_place, ordered;
};

/* Blocks of different lengths, from the last to the first, with a gap between them. */
struct blocks {
    int counts[MOST_RANKS], displs[MOST_RANKS];
    size_t lengths[MOST_RANKS];
    MPI_Datatype types[MOST_RANKS];
};

static ucg_group_h group;
static MPI_Comm ring;
static MPI_Op composition;
static int sources[DEGREE], destinations[DEGREE];

/* Each operand is the function x -> high * x + low. */
static void compose(void *in, void *inout, int *count, MPI_Datatype *type)
{
    uint64_t *left = in, *right = inout;

    for (int i = 0; i < *count; i++) {
        uint64_t a = left[i] >> 32;
        right[i] = a * (right[i] >> 32) << 32 | (uint32_t)(a * right[i] + left[i]);
    }
}

static void progress(void)
{
    if (!ucg_worker_progress(worker))
        sched_yield();
}

static struct blocks lay_out(const struct call *call, bool sending)
{
    bool is_ring = call->kind == UCG_PRIMITIVE_NEIGHBOR_ALLTOALLW;
    bool is_gather = call->kind == UCG_PRIMITIVE_ALLGATHERV;
    struct blocks blocks;

    for (int i = (is_ring ? DEGREE : size) - 1, end = 0; i >= 0; i--) {
        int other = is_ring ? (sending ? destinations : sources)[i] : i;
        int from = sending ? rank : other, to = sending ? other : rank;
        int key = is_gather ? i + 1 : from + (is_ring ? i : call->in_place ? to : 2 * to + 1);
        bool narrow = !is_gather && key % 2;
        blocks.counts[i] = call->count * (key % 4) / 3;
        blocks.lengths[i] = narrow ? 4 : 8;
        blocks.types[i] = narrow ? MPI_UINT32_T : MPI_UINT64_T;
        blocks.displs[i] = is_gather ? end : 8 * end;
        end += blocks.counts[i] + 1;
    }
    return blocks;
}

/* Runs MPI's collective on `theirs`, and returns UCG's for `ours`. */
static ucg_coll_h prepare(const struct call *call, void *input, void *ours, void *theirs)
{
    const MPI_Datatype T = MPI_UINT64_T;
    const MPI_Comm all = MPI_COMM_WORLD;
    const int n = call->count, root = call->root;
    const bool rooted = ucg_predefined_modifiers[call->kind] & MODIFIER(SINGLE_DESTINATION);
    const bool in_place = call->in_place && (!rooted || rank == root);
    MPI_Op op = call->ordered ? composition : MPI_SUM;
    unsigned modifiers = (call->ordered ? MODIFIER(AGGREGATE_STABLE) : 0) |
                         (call->in_place ? MODIFIER(IN_PLACE) : 0);
    void *from = in_place ? MPI_IN_PLACE : input, *in = in_place ? NULL : input;
    struct blocks s = lay_out(call, true), r = lay_out(call, false);
    ucg_coll_h coll = NULL;

#define TAIL group, NULL, op, root, modifiers, &coll
    switch (call->kind) {
    case UCG_PRIMITIVE_BARRIER:
        MPI_Barrier(all);
        OK(ucg_coll_barrier_init(0, TAIL));
        break;
    case UCG_PRIMITIVE_BCAST:
        MPI_Bcast(theirs, n, T, root, all);
        OK(ucg_coll_bcast_init(ours, ours, n, 8, T, TAIL));
        break;
    case UCG_PRIMITIVE_REDUCE:
        MPI_Reduce(from, theirs, n, T, op, root, all);
        OK(ucg_coll_reduce_init(in, rank == root ? ours : NULL, n, 8, T, TAIL));
        break;
    case UCG_PRIMITIVE_ALLREDUCE:
        MPI_Allreduce(from, theirs, n, T, op, all);
        OK(ucg_coll_allreduce_init(in, ours, n, 8, T, TAIL));
        break;
    case UCG_PRIMITIVE_REDUCE_SCATTER:
        MPI_Reduce_scatter_block(from, theirs, n, T, op, all);
        OK(ucg_coll_reduce_scatter_init(in, ours, n, 8, T, TAIL));
        break;
    case UCG_PRIMITIVE_GATHER:
        MPI_Gather(from, n, T, theirs, n, T, root, all);
        OK(ucg_coll_gather_init(in, n, 8, T, rank == root ? ours : NULL, n, 8, T, TAIL));
        break;
    case UCG_PRIMITIVE_SCATTER:
        MPI_Scatter(input, n, T, in_place && rank == root ? MPI_IN_PLACE : theirs, n, T, root, all);
        OK(ucg_coll_scatter_init(rank == root ? input : NULL, n, 8, T, ours, n, 8, T, TAIL));
        break;
    case UCG_PRIMITIVE_ALLGATHER:
        MPI_Allgather(from, n, T, theirs, n, T, all);
        OK(ucg_coll_allgather_init(in, 2 * n, 4, MPI_UINT32_T, ours, n, 8, T, TAIL));
        break;
    case UCG_PRIMITIVE_ALLGATHERV:
        MPI_Allgatherv(from, r.counts[rank], T, theirs, r.counts, r.displs, T, all);
        OK(ucg_coll_allgatherv_init(in, ours, r.counts[rank], 8, T, r.counts, 8, T, r.displs,
                                    TAIL));
        break;
    case UCG_PRIMITIVE_ALLTOALL:
        MPI_Alltoall(from, n, T, theirs, n, T, all);
        OK(ucg_coll_alltoall_init(in, n, 8, T, ours, n, 8, T, TAIL));
        break;
    case UCG_PRIMITIVE_ALLTOALLW:
        MPI_Alltoallw(from, s.counts, s.displs, s.types, theirs, r.counts, r.displs, r.types, all);
        OK(ucg_coll_alltoallw_init(in, ours, s.counts, s.lengths, NULL, s.displs, r.counts,
                                   r.lengths, NULL, r.displs, TAIL));
        break;
    case UCG_PRIMITIVE_NEIGHBOR_ALLTOALLW:
        MPI_Neighbor_alltoallw(input, s.counts, (MPI_Aint[]){s.displs[0], s.displs[1]}, s.types,
                               theirs, r.counts, (MPI_Aint[]){r.displs[0], r.displs[1]}, r.types,
                               ring);
        OK(ucg_coll_neighbor_alltoallw_init(input, ours, s.counts, s.lengths, NULL, s.displs,
                                            r.counts, r.lengths, NULL, r.displs, TAIL));
        break;
    }
    return coll;
}

static void compare(const struct call *call)
{
    static uint64_t state;
    size_t words = (size_t)size * (call->count + 1);
    uint64_t *input = malloc(3 * 8 * words), *ours = input + words, *theirs = ours + words;

    for (size_t i = 0; i < 2 * words; i++)
        input[i] = (state = state * 6364136223846793005u + 2 * rank + 1) | 1ull << 32;
    memcpy(theirs, ours, 8 * words);
    OK(await(ucg_collective_start_nb(prepare(call, input, ours, theirs)), progress));
    /* In place, MPI leaves undefined what follows the result of a reduce_scatter. */
    if (call->kind == UCG_PRIMITIVE_REDUCE_SCATTER && call->in_place)
        words = call->count;
    if (memcmp(ours, theirs, 8 * words) != 0) {
        fprintf(stderr, "rank %d differs: kind %d, count %d, root %d, in place %d, ordered %d\n",
                rank, call->kind, call->count, call->root, call->in_place, call->ordered);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    free(input);
}

/* Returns how many calls it compared. */
static int compare_kind(enum ucg_predefined kind, int count)
{
    static int calls;
    bool reduces = kind != UCG_PRIMITIVE_BARRIER &&
                   ucg_predefined_modifiers[kind] & MODIFIER(AGGREGATE);
    bool may_be_in_place = kind != UCG_PRIMITIVE_NEIGHBOR_ALLTOALLW;
    int before = calls;

    for (int ordered = 0; ordered <= reduces; ordered++)
        for (int in_place = 0; in_place <= may_be_in_place; in_place++)
            compare(&(struct call){kind, count, calls++ % size, in_place, ordered});
    return calls - before;
}

int main(void)
{
    const int counts[] = {0, 1, 5, 1500, 70001};
    const enum ucg_predefined two_levels[] = {UCG_PRIMITIVE_BARRIER, UCG_PRIMITIVE_BCAST,
                                              UCG_PRIMITIVE_REDUCE, UCG_PRIMITIVE_ALLREDUCE};
    ucg_group_params_t params = enter_world();
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    ucg_group_member_index_t around[] = {next, previous, next};
    enum ucg_group_member_distance distances[MOST_RANKS];
    int compared = 0, weights[DEGREE] = {1, 1};

    CHECK(size <= MOST_RANKS);
    for (int i = 0; i < DEGREE; i++)
        destinations[i] = around[i], sources[i] = around[i + 1];
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, DEGREE, sources, weights, DEGREE, destinations,
                                   weights, MPI_INFO_NULL, 0, &ring);
    MPI_Op_create(compose, 0, &composition);
    params.field_mask |= FERROLANE_UCG_GROUP_PARAM_FIELD_NEIGHBORS;
    params.destinations = around, params.sources = around + 1;
    params.destination_count = params.source_count = DEGREE;
    OK(ucg_group_create(worker, &params, &group));
    for (size_t c = 0; c < sizeof counts / sizeof *counts; c++)
        for (int kind = 0; kind <= UCG_PRIMITIVE_NEIGHBOR_ALLTOALLW; kind++)
            compared += compare_kind(kind, counts[c]);
    ucg_group_destroy(group);

    /* Once more as if each two ranks had a host of their own. */
    for (int other = 0; other < size; other++)
        distances[other] = other == rank           ? UCG_GROUP_MEMBER_DISTANCE_SELF
                           : other / 2 == rank / 2 ? UCG_GROUP_MEMBER_DISTANCE_SOCKET
                                                   : UCG_GROUP_MEMBER_DISTANCE_NET;
    params.field_mask |= UCG_GROUP_PARAM_FIELD_DISTANCES;
    params.distance = distances;
    OK(ucg_group_create(worker, &params, &group));
    for (size_t k = 0; k < sizeof two_levels / sizeof *two_levels; k++)
        compared += compare_kind(two_levels[k], 5) + compare_kind(two_levels[k], 70001);
    ucg_group_destroy(group);

    leave_world();
    printf("%d calls equal MPI's\n", compared);
    return EXIT_SUCCESS;
}
