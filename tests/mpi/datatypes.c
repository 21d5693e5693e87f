/* Derived datatypes, each sent into each. The MPIs pass them on as generic datatypes or lists. */
#include "check.h"

enum layout { CONTIGUOUS, VECTOR, REVERSED_BLOCKS, RESIZED, LAYOUTS };
enum { BLOCK = 3, SPREAD = 2 };

/* Where element i of a message of `count` integers lies. */
static int place(enum layout layout, int count, int i)
{
    switch (layout) {
    case VECTOR:
        return i / BLOCK * BLOCK * SPREAD + i % BLOCK;
    case REVERSED_BLOCKS:
        return count - BLOCK - i / BLOCK * BLOCK + i % BLOCK;
    case RESIZED:
        return i * SPREAD;
    default:
        return i;
    }
}

static MPI_Datatype describe(enum layout layout, int count)
{
    int blocks = count / BLOCK, *starts = zeroed(blocks);
    MPI_Datatype type, padded;

    if (layout == VECTOR) {
        MPI_Type_vector(blocks, BLOCK, BLOCK * SPREAD, MPI_INT, &type);
    } else if (layout == REVERSED_BLOCKS) {
        for (int i = 0; i < blocks; i++)
            starts[i] = place(layout, count, i * BLOCK);
        MPI_Type_create_indexed_block(blocks, BLOCK, starts, MPI_INT, &type);
    } else if (layout == RESIZED) {
        MPI_Type_create_resized(MPI_INT, 0, SPREAD * sizeof(int), &padded);
        MPI_Type_contiguous(count, padded, &type);
        MPI_Type_free(&padded);
    } else {
        MPI_Type_contiguous(count, MPI_INT, &type);
    }
    MPI_Type_commit(&type);
    free(starts);
    return type;
}

static void transfer(enum layout from, enum layout to, int count)
{
    MPI_Datatype out_type = describe(from, count), in_type = describe(to, count);
    int *out = zeroed(SPREAD * count), *in = zeroed(SPREAD * count);
    MPI_Request requests[2];

    for (int i = 0; i < count; i++)
        out[place(from, count, i)] = pattern(rank, i);
    MPI_Irecv(in, 1, in_type, left, 0, WORLD, &requests[0]);
    MPI_Isend(out, 1, out_type, right, 0, WORLD, &requests[1]);
    MPI_Type_free(&in_type); /* allowed while the messages are under way */
    MPI_Type_free(&out_type);
    wait_all(2, requests);
    for (int i = 0; i < count; i++) {
        CHECK(in[place(to, count, i)] == pattern(left, i));
        in[place(to, count, i)] = 0;
    }
    for (int i = 0; i < SPREAD * count; i++)
        CHECK(in[i] == 0);
    free(out);
    free(in);
}

int main(void)
{
    static const int counts[] = {2 * BLOCK, 1500 * BLOCK, 50001 * BLOCK};

    start(MPI_THREAD_SINGLE);
    for (int pair = 0; pair < LAYOUTS * LAYOUTS; pair++) {
        for (int i = 0; i < COUNT(counts); i++)
            transfer(pair / LAYOUTS, pair % LAYOUTS, counts[i]);
    }
    return finish();
}
