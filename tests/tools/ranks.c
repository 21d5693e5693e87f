/* Two MPI ranks that swap a number, or deadlock over its tag. With `any`, the number has arrived
 * before a receive from any source asks for it. Usage: ranks talk|deadlock|any */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

enum { SENT_TAG = 0x5a1, AWAITED_TAG = 0x5a3 };

int main(int argc, char **argv)
{
    int rank, other = -1;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int awaited = strcmp(argv[1], "deadlock") == 0 ? AWAITED_TAG : SENT_TAG;
    int source = 1 - rank;
    MPI_Request sending;
    MPI_Isend(&rank, 1, MPI_INT, 1 - rank, SENT_TAG, MPI_COMM_WORLD, &sending);
    if (strcmp(argv[1], "any") == 0) {
        MPI_Probe(source, awaited, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        source = MPI_ANY_SOURCE;
    }
    MPI_Recv(&other, 1, MPI_INT, source, awaited, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&sending, MPI_STATUS_IGNORE);
    printf("rank %d heard %d\n", rank, other);
    return MPI_Finalize();
}
