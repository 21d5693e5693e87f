/* Two MPI ranks that swap a number, or deadlock over its tag. Usage: ranks talk|deadlock */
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
    MPI_Sendrecv(&rank, 1, MPI_INT, 1 - rank, SENT_TAG, &other, 1, MPI_INT, 1 - rank, awaited,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    printf("rank %d heard %d\n", rank, other);
    return MPI_Finalize();
}
