/* Point-to-point messages around a ring of ranks. */
#include "check.h"

#include <pthread.h>

static const int counts[] = {0, 1, 25, 2000, 2100, 17000, 300000, 1 << 20};

typedef int send_fn(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

static void expect_message(const MPI_Status *status, const int *data, int from, int index)
{
    int count;

    MPI_Get_count(status, MPI_INT, &count);
    CHECK(status->MPI_SOURCE == from && status->MPI_TAG == index && count == counts[index]);
    CHECK(holds(data, count, from + index) && data[count] == 0);
}

/* The receives match anything, so sizes that overtake each other show. */
static void in_order(send_fn *send, int to, int from)
{
    MPI_Request requests[COUNT(counts)];
    int *out[COUNT(counts)];
    MPI_Status status;

    for (int i = 0; i < COUNT(counts); i++) {
        out[i] = filled(counts[i], rank + i);
        send(out[i], counts[i], MPI_INT, to, i, WORLD, &requests[i]);
    }
    for (int i = 0; i < COUNT(counts); i++) {
        int *in = zeroed(counts[i]);

        MPI_Recv(in, counts[i], MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        expect_message(&status, in, from, i);
        free(in);
    }
    wait_all(COUNT(counts), requests);
    for (int i = 0; i < COUNT(counts); i++)
        free(out[i]);
    MPI_Barrier(WORLD);
}

static void probes(void)
{
    for (int i = 0; i < COUNT(counts); i++) {
        int *out = filled(counts[i], rank + i), *in = zeroed(counts[i]), count;
        MPI_Request request;
        MPI_Message message;
        MPI_Status status;

        MPI_Isend(out, counts[i], MPI_INT, right, i, WORLD, &request);
        MPI_Probe(left, MPI_ANY_TAG, WORLD, &status);
        MPI_Get_count(&status, MPI_INT, &count);
        MPI_Mprobe(left, status.MPI_TAG, WORLD, &message, &status);
        MPI_Mrecv(in, count, MPI_INT, &message, &status);
        expect_message(&status, in, left, i);
        wait_all(1, &request);
        free(out);
        free(in);
    }
}

static void persistent(void)
{
    enum { INTS = 40000 };
    int *out = zeroed(INTS), *in = zeroed(INTS);
    MPI_Request requests[2];

    MPI_Recv_init(in, INTS, MPI_INT, left, 0, WORLD, &requests[0]);
    MPI_Send_init(out, INTS, MPI_INT, right, 0, WORLD, &requests[1]);
    for (int round = 0; round < 10; round++) {
        fill(out, INTS, rank + round);
        MPI_Startall(2, requests);
        wait_all(2, requests);
        CHECK(holds(in, INTS, left + round));
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

static void cancel_and_truncate(void)
{
    int *out = filled(100, rank), *in = zeroed(100), cancelled, error_class;
    MPI_Request request;
    MPI_Status status;

    MPI_Irecv(in, 100, MPI_INT, left, 77, WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    CHECK(cancelled);

    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Isend(out, 100, MPI_INT, right, 78, WORLD, &request);
    MPI_Error_class(MPI_Recv(in, 50, MPI_INT, left, 78, WORLD, &status), &error_class);
    CHECK(error_class == MPI_ERR_TRUNCATE && in[50] == 0);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    wait_all(1, &request);
}

static void *thread_traffic(void *arg)
{
    int tag = (int)(intptr_t)arg;

    for (int i = 0; i < COUNT(counts) - 1; i++) {
        int *out = filled(counts[i], rank + tag), *in = zeroed(counts[i]);

        MPI_Sendrecv(out, counts[i], MPI_INT, right, tag, in, counts[i], MPI_INT, left, tag, WORLD,
                     MPI_STATUS_IGNORE);
        CHECK(holds(in, counts[i], left + tag));
        free(out);
        free(in);
    }
    return NULL;
}

int main(void)
{
    pthread_t thread;

    start(MPI_THREAD_MULTIPLE);
    in_order(MPI_Isend, right, left);
    in_order(MPI_Issend, right, left);
    in_order(MPI_Isend, rank, rank);
    probes();
    persistent();
    cancel_and_truncate();
    CHECK(pthread_create(&thread, NULL, thread_traffic, (void *)100) == 0);
    thread_traffic((void *)200);
    pthread_join(thread, NULL);
    return finish();
}
