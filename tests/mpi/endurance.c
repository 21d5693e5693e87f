/* Passes checked messages around the ring until the file STOP exists, or five minutes are up.
 * The file PROGRESS grows by a byte each round. Usage: endurance PROGRESS STOP */
#include "check.h"

#include <unistd.h>

enum { LARGEST = 250000, TIME_LIMIT_S = 300 };

int main(int argc, char **argv)
{
    static const int counts[] = {1, 500, LARGEST, 20, 9000};
    int *out = zeroed(LARGEST), *in = zeroed(LARGEST), stop = 0;

    start(MPI_THREAD_SINGLE);
    CHECK(argc == 3);
    FILE *progress = fopen(argv[1], "a");
    CHECK(progress != NULL);
    double began = MPI_Wtime();
    for (int round = 0; !stop; round++) {
        for (int i = 0; i < COUNT(counts); i++) {
            int number = round * COUNT(counts) + i;

            MPI_Sendrecv(fill(out, counts[i], number + rank), counts[i], MPI_INT, right, i, in,
                         LARGEST, MPI_INT, left, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE);
            CHECK(holds(in, counts[i], number + left));
        }
        if (rank == 0) {
            fputc('.', progress);
            fflush(progress);
            stop = access(argv[2], F_OK) == 0;
            CHECK(MPI_Wtime() - began < TIME_LIMIT_S);
        }
        MPI_Bcast(&stop, 1, MPI_INT, 0, WORLD);
        usleep(2000); /* leaves the cores to the kernel and to whoever cuts the links */
    }
    return finish();
}
