/* A neighbour is stopped at the worst moment of a copy. No call waits for it, and when it goes on it
 * neither writes to memory that was given back nor takes late bytes for good ones. */
#include "log.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#define SIZE (8 * MIB)
#define PROMPTLY(call)                                                                             \
    ({                                                                                             \
        double start_ = now();                                                                     \
        begin_wait(#call);                                                                         \
        call;                                                                                      \
        CHECK(now() - start_ < 1.5, "%s took %.1f s", #call, now() - start_);                      \
    })

enum { PUT, GET };
#define is_reading (board->value[0])
#define has_resumed (board->value[1])
#define is_held_up (board->value[2])
#define is_unmapped (board->value[3])

/* These run once, between the library's last check and its next large copy. */
static void (*before_read)(void), (*before_write)(void);

static ssize_t copy(long call, void (**hook)(void), pid_t pid, const struct iovec *local,
                    unsigned long locals, const struct iovec *remote, unsigned long remotes)
{
    void (*run)(void) = *hook;

    if (run && local->iov_len > KIB) {
        *hook = NULL;
        run();
    }
    return syscall(call, pid, local, locals, remote, remotes, 0);
}

ssize_t process_vm_readv(pid_t pid, const struct iovec *local, unsigned long locals,
                         const struct iovec *remote, unsigned long remotes, unsigned long flags)
{
    return copy(SYS_process_vm_readv, &before_read, pid, local, locals, remote, remotes);
}

ssize_t process_vm_writev(pid_t pid, const struct iovec *local, unsigned long locals,
                          const struct iovec *remote, unsigned long remotes, unsigned long flags)
{
    return copy(SYS_process_vm_writev, &before_write, pid, local, locals, remote, remotes);
}

static void stop(void)
{
    raise(SIGSTOP);
}

static bool peer_is_stopped(void)
{
    char path[40], state = 0;

    snprintf(path, sizeof path, "/proc/%d/stat", PEER->pid);
    FILE *file = fopen(path, "r");
    SETUP(file && fscanf(file, "%*d (%*[^)]) %c", &state) == 1);
    fclose(file);
    return state == 'T';
}

static void resume_peer(void)
{
    SETUP(kill(PEER->pid, SIGCONT) == 0);
}

/* Rank 1 stops in a put or a get, and returns its status. Rank 0 makes no progress meanwhile, so
 * the kernel has to do the copy. */
static ucs_status_t stop_in_access(int kind, char *buffer)
{
    struct remote remote = attach();
    struct op op;

    ASLEEP_UNTIL(is_reading);
    *(kind == PUT ? &before_write : &before_read) = stop;
    kind == PUT ? put(&op, buffer, SIZE, &remote, 0) : get(&op, buffer, SIZE, &remote, 0);
    has_resumed = true;
    return AWAIT(&op);
}

static struct region await_stop_in_access(void)
{
    struct region region = expose(filled(SIZE, 1), SIZE);

    is_reading = true;
    ASLEEP_UNTIL(peer_is_stopped());
    return region;
}

/* Only one rank dials, so no second lane takes over in the middle of a scenario. */
static void begin(void)
{
    me.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    open_plain_node();
    swap_addresses();
    if (rank == 0)
        recv_payload(8, 1);
    connect_peer();
    send_payload(8, 1);
    if (rank == 1)
        recv_payload(8, 1);
    barrier();
}

static void unmaps_another_region(int kind)
{
    char *buffer = filled(SIZE, 2);
    struct region region = {0}, other;

    begin();
    if (rank == 1) {
        OK(stop_in_access(kind, buffer));
        verify(buffer, SIZE, kind == PUT ? 2 : 1);
    } else {
        OK(try_map(&other, allocate(KIB), KIB));
        region = await_stop_in_access();
        PROMPTLY(OK(ucp_mem_unmap(me.context, other.memh)));
        resume_peer();
    }
    barrier();
    if (rank == 0)
        verify(region.base, SIZE, kind == PUT ? 2 : 1);
}

static void unmaps_the_region(int kind)
{
    begin();
    if (rank == 1) {
        STATUS_IS(UCS_ERR_INVALID_ADDR, stop_in_access(kind, filled(SIZE, 2)));
    } else {
        struct region region = await_stop_in_access();

        PROMPTLY(OK(ucp_mem_unmap(me.context, region.memh)));
        fill(region.base, SIZE, 3);
        resume_peer();
        UNTIL(has_resumed);
        verify(region.base, SIZE, 3);
    }
    barrier();
    exercise();
    finish();
}

enum { ASLEEP, SPINNING, IN_KERNEL };
static char *source;

static void sleep_until_unmapped(void)
{
    is_held_up = true;
    ASLEEP_UNTIL(is_unmapped);
}

static void spin_until_unmapped(void)
{
    is_held_up = true;
    while (!is_unmapped) {
    }
}

/* It takes longer than a writer is waited for of which nothing is known. */
static void *serve_fault_late(void *descriptor)
{
    struct uffd_msg fault;

    SETUP(read((intptr_t)descriptor, &fault, sizeof fault) == sizeof fault);
    is_held_up = true;
    sleep(3);
    close((intptr_t)descriptor);
    return NULL;
}

static void page_out_source(void)
{
    intptr_t descriptor = syscall(SYS_userfaultfd, O_CLOEXEC);
    struct uffdio_register range = {{(uintptr_t)source, SIZE}, UFFDIO_REGISTER_MODE_MISSING};
    pthread_t server;

    SETUP(descriptor >= 0 && ioctl(descriptor, UFFDIO_API, &(struct uffdio_api){UFFD_API}) == 0);
    SETUP(madvise(source, SIZE, MADV_DONTNEED) == 0);
    SETUP(ioctl(descriptor, UFFDIO_REGISTER, &range) == 0);
    SETUP(pthread_create(&server, NULL, serve_fault_late, (void *)descriptor) == 0);
}

/* A writer that is held up before its call is not waited for, and one inside it is. */
static void unmaps_under_held_up_put(int how)
{
    void (*hooks[])(void) = {sleep_until_unmapped, spin_until_unmapped, page_out_source};
    struct op op;

    begin();
    if (rank == 1) {
        struct remote remote = attach();

        source = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        ASLEEP_UNTIL(is_reading);
        before_write = hooks[how];
        put(&op, source, SIZE, &remote, 0);
        has_resumed = true;
        STATUS_IS(UCS_ERR_INVALID_ADDR, AWAIT(&op));
    } else {
        struct region region = expose(filled(SIZE, 1), SIZE);

        is_reading = true;
        ASLEEP_UNTIL(is_held_up);
        if (how == ASLEEP)
            PROMPTLY(OK(ucp_mem_unmap(me.context, region.memh)));
        else
            OK(ucp_mem_unmap(me.context, region.memh));
        fill(region.base, SIZE, 3);
        is_unmapped = true;
        UNTIL(has_resumed);
        verify(region.base, SIZE, 3);
    }
    barrier();
    exercise();
    finish();
}

static void ends_everything(int kind)
{
    begin();
    if (rank == 1) {
        EXPECT(stop_in_access(kind, filled(SIZE, 2)) != UCS_OK);
        return;
    }
    struct region region = await_stop_in_access();
    PROMPTLY(close_endpoint(&me.ep, UCP_EP_CLOSE_FLAG_FORCE));
    PROMPTLY(close_node());
    fill(region.base, SIZE, 3);
    resume_peer();
    ASLEEP_UNTIL(has_resumed);
    verify(region.base, SIZE, 3);
}

static void let_sender_assist(void)
{
    is_reading = true;
    ASLEEP_UNTIL(peer_is_stopped());
}

/* The sender stops with its part of a large message still to write. */
static void ends_worker_under_assist(int unused)
{
    char *buffer = filled(SIZE, rank);
    struct op op;

    begin();
    if (rank == 1) {
        before_write = stop;
        tag_send(&op, buffer, SIZE, 2);
        ASLEEP_UNTIL(is_reading);
        UNTIL(!before_write);
        has_resumed = true;
        return;
    }
    before_read = let_sender_assist;
    tag_recv(&op, buffer, SIZE, 2, EXACT);
    UNTIL(is_reading);
    EXPECT(!op.done);
    PROMPTLY(close_node());
    fill(buffer, SIZE, 3);
    resume_peer();
    ASLEEP_UNTIL(has_resumed);
    verify(buffer, SIZE, 3);
}

static char *guarded;

static void stop_in_store(int signal)
{
    is_reading = true;
    stop();
    mprotect(guarded, 4 * KIB, PROT_READ | PROT_WRITE);
}

/* The target stops while its progress stores a put, which it alone can finish. */
static void closes_under_stored_put(int unused)
{
    enum { LENGTH = 256 };
    struct op op;

    begin();
    if (rank == 1) {
        guarded = mmap(NULL, 4 * KIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        SETUP(mprotect(guarded, 4 * KIB, PROT_READ) == 0);
        signal(SIGSEGV, stop_in_store);
        expose(guarded, 4 * KIB);
        UNTIL(has_resumed);
        verify(guarded, LENGTH, 1);
        return;
    }
    struct remote remote = attach();
    put(&op, filled(LENGTH, 1), LENGTH, &remote, 0);
    UNTIL(is_reading && peer_is_stopped());
    PROMPTLY(OK(close_endpoint(&me.ep, UCP_EP_CLOSE_FLAG_FORCE)));
    UNTIL(op.done);
    PROMPTLY(close_node());
    has_resumed = true;
    resume_peer();
}

static char *with_hole(size_t at, int protection)
{
    char *buffer = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    SETUP(buffer != MAP_FAILED && mprotect(buffer + at, 64 * KIB, protection) == 0);
    return buffer;
}

static void let_sender_go_first(void)
{
    is_reading = true;
    ASLEEP_UNTIL(has_resumed);
}

/* The receiver meets a hole at the front of a message, and the sender one at the back. */
static void bad_buffer_of_message(int variant)
{
    int bad_rank = variant & 1;
    size_t hole = variant & 2 ? SIZE - 64 * KIB : 0;
    char *buffer = rank == bad_rank ? with_hole(hole, rank ? PROT_NONE : PROT_READ) : allocate(SIZE);
    struct op op;

    begin();
    watch_log();
    if (rank == 1) {
        tag_send(&op, buffer, SIZE, 2);
        ASLEEP_UNTIL(is_reading);
        spin_for(0.05);
        has_resumed = true;
    } else {
        before_read = let_sender_go_first;
        tag_recv(&op, buffer, SIZE, 2, EXACT);
    }
    STATUS_IS(rank == 0 || bad_rank == 1 ? UCS_ERR_INVALID_ADDR : UCS_OK, AWAIT(&op));
    rank == bad_rank ? expect_one_line("buffer 8388608") : expect_silence();
    exercise();
    finish();
}

static void bad_buffer_of_access(int unused)
{
    struct op op;

    begin();
    if (rank == 0) {
        expose(allocate(SIZE), SIZE);
        is_reading = true;
        ASLEEP_UNTIL(has_resumed);
    } else {
        struct remote remote = attach();

        ASLEEP_UNTIL(is_reading);
        STATUS_IS(UCS_ERR_INVALID_ADDR, AWAIT(put(&op, with_hole(MIB, PROT_NONE), SIZE, &remote, 0)));
        STATUS_IS(UCS_ERR_INVALID_ADDR, AWAIT(get(&op, with_hole(MIB, PROT_READ), SIZE, &remote, 0)));
        COMPLETE(get(&op, allocate(SIZE), SIZE, &remote, 0));
        has_resumed = true;
    }
    exercise();
    barrier();
}

SCENARIOS = {
    {"copy_stopped_put_and_unmap_of_another", unmaps_another_region, SHM, PUT},
    {"copy_stopped_get_and_unmap_of_another", unmaps_another_region, SHM, GET},
    {"copy_stopped_put_and_unmap", unmaps_the_region, SHM, PUT},
    {"copy_stopped_get_and_unmap", unmaps_the_region, SHM, GET},
    {"copy_sleeping_put_and_unmap", unmaps_under_held_up_put, SHM, ASLEEP},
    {"copy_spinning_put_and_unmap", unmaps_under_held_up_put, SHM, SPINNING},
    {"copy_paging_put_and_unmap", unmaps_under_held_up_put, SHM, IN_KERNEL, .overlaps = true},
    {"copy_stopped_put_and_teardown", ends_everything, SHM, PUT},
    {"copy_stopped_get_and_teardown", ends_everything, SHM, GET},
    {"copy_stopped_assist_and_teardown", ends_worker_under_assist, SHM},
    {"copy_stopped_store_and_forced_close", closes_under_stored_put, SHM},
    {"copy_to_bad_front", bad_buffer_of_message, SHM, 0},
    {"copy_from_bad_front", bad_buffer_of_message, SHM, 1},
    {"copy_to_bad_back", bad_buffer_of_message, SHM, 2},
    {"copy_from_bad_back", bad_buffer_of_message, SHM, 3},
    {"copy_with_bad_access_buffer", bad_buffer_of_access, SHM},
};
REGISTER;
