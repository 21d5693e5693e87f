/* A member is stopped as it starts to write into another's buffer. That one can still destroy its
 * group, and the write never lands. */
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

enum { LENGTH = 8 << 20, PAGE = 4096, TRIES = 100 };

static ucg_worker_h worker;
static pid_t writer;
static bool is_writer_stopped;

ssize_t process_vm_writev(pid_t pid, const struct iovec *local, unsigned long locals,
                          const struct iovec *remote, unsigned long remotes, unsigned long flags)
{
    if (!writer && local->iov_len > PAGE && !is_writer_stopped) {
        is_writer_stopped = true;
        raise(SIGSTOP);
    }
    return syscall(SYS_process_vm_writev, pid, local, locals, remote, remotes, flags);
}

/* Gives the writer a moment to claim its part of the copy. */
ssize_t process_vm_readv(pid_t pid, const struct iovec *local, unsigned long locals,
                         const struct iovec *remote, unsigned long remotes, unsigned long flags)
{
    for (int i = 0; i < 20 && writer && local->iov_len > PAGE && !is_writer_stopped; i++) {
        is_writer_stopped = waitpid(writer, NULL, WUNTRACED | WNOHANG) == writer;
        usleep(1000);
    }
    return syscall(SYS_process_vm_readv, pid, local, locals, remote, remotes, flags);
}

static void progress(void)
{
    ucg_worker_progress(worker);
}

static ucs_status_ptr_t start_bcast(ucg_group_h group, char *buffer)
{
    ucg_coll_h coll;

    OK(ucg_coll_bcast_init(buffer, buffer, LENGTH, 1, NULL, group, NULL, NULL, 0, 0, &coll));
    return ucg_collective_start_nb(coll);
}

int main(void)
{
    struct {
        address_t addresses[2];
        _Atomic int ready;
    } *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    static char buffer[LENGTH];
    ucs_status_ptr_t request = NULL;
    ucg_group_h group;
    int status;

    CHECK(shared != MAP_FAILED && (writer = fork()) >= 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_PTRACER, writer);
    worker = open_worker(open_context(0), UCS_THREAD_MODE_SINGLE, &shared->addresses[writer != 0]);
    for (shared->ready++; shared->ready < 2;)
        usleep(1000);
    ucg_group_params_t params = group_params(2, writer != 0, shared->addresses);
    OK(ucg_group_create(worker, &params, &group));
    if (!writer) {
        memset(buffer, 1, LENGTH);
        while (await(start_bcast(group, buffer), progress) == UCS_OK) {
        }
        _exit(EXIT_SUCCESS);
    }

    for (int tries = 0; !is_writer_stopped; tries++) {
        CHECK(tries < TRIES);
        request = start_bcast(group, buffer);
        while (UCS_PTR_IS_PTR(request) && !is_writer_stopped &&
               ucg_request_check_status(request) == UCS_INPROGRESS) {
            progress();
            is_writer_stopped |= waitpid(writer, NULL, WUNTRACED | WNOHANG) == writer;
        }
        if (!is_writer_stopped)
            OK(await(request, progress));
    }
    alarm(20);
    ucg_group_destroy(group);
    CHECK_STATUS(await(request, progress), UCS_ERR_CANCELED);
    memset(buffer, 2, LENGTH);
    CHECK(kill(writer, SIGCONT) == 0);
    while (waitpid(writer, &status, WNOHANG) != writer)
        progress();
    CHECK(status == 0 && !memchr(buffer, 1, LENGTH));
    return EXIT_SUCCESS;
}
