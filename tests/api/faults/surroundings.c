/* Hard surroundings give a fallback or a clear error, never a hang or a lost message. */
#include "peer.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static void put_and_get(struct region region, struct remote *remote, uint64_t seed)
{
    char *in = allocate(MIB);
    struct op op;

    COMPLETE(put(&op, filled(MIB, seed), MIB, remote, 0));
    COMPLETE(flush(&op));
    COMPLETE(get(&op, in, MIB, remote, 0));
    verify(in, MIB, seed);
    barrier();
    verify(region.base, MIB, seed);
    barrier();
}

static void use_everything(void)
{
    exercise();
    for (int allocated = 0; allocated < 2; allocated++) {
        struct region region = expose(allocated ? NULL : allocate(MIB), MIB);
        struct remote remote = attach();

        put_and_get(region, &remote, allocated);
        withdraw(region, remote);
    }
}

static void work_over_shared_memory(void)
{
    start(UCP_ERR_HANDLING_MODE_NONE);
    use_everything();
    finish();
}

static void tiny_dev_shm(int unused)
{
    mount_fresh("tmpfs", "/dev/shm", "size=4k");
    work_over_shared_memory();
}

static void missing_dev_shm(int unused)
{
    mount_fresh("tmpfs", "/dev", NULL); /* hides it from this process alone */
    work_over_shared_memory();
}

/* Both ranks become process 1, so a process id that is passed on names the wrong process. */
static void own_pid_namespace(int unused)
{
    enter_pid_namespace();
    work_over_shared_memory();
}

/* openucx/ucx#4224 */
static void own_user_namespace(int unused)
{
    char map[40];

    snprintf(map, sizeof map, "1000 %u 1", geteuid());
    SETUP(unshare(CLONE_NEWUSER) == 0);
    write_file("/proc/self/uid_map", map);
    work_over_shared_memory();
}

/* As a container's filter does, for every thread of this process. */
static void refuse_cross_memory_attach(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
    };
    struct sock_fprog program = {COUNT(rules), rules};

    SETUP(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    SETUP(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program) == 0);
}

/* openucx/ucx#3545 */
static void attach_refused_from_the_start(int unused)
{
    refuse_cross_memory_attach();
    work_over_shared_memory();
}

static void attach_refused_midway(int both_ranks)
{
    start(UCP_ERR_HANDLING_MODE_NONE);
    struct region region = expose(allocate(MIB), MIB);
    struct remote remote = attach();
    put_and_get(region, &remote, 1);
    exercise();
    struct batch sends = send_batch(44);
    UNTIL(has_arrived(43, EXACT));
    if (both_ranks || rank == 0)
        refuse_cross_memory_attach();
    check_batch(post_batch(44));
    complete_batch(sends);
    put_and_get(region, &remote, 2);
    withdraw(region, remote);
    use_everything();
    finish();
}

static void child_of_a_rank(int makes_context)
{
    if (!makes_context)
        return;
    me = (struct node){0};
    work_over_shared_memory(); /* with the other rank's child, while both parents wait */
}

static void forks(int child_makes_context)
{
    start(UCP_ERR_HANDLING_MODE_PEER);
    exercise();
    struct batch sends = send_batch(22);
    join_child(fork_child(child_of_a_rank, child_makes_context));
    check_batch(post_batch(22));
    complete_batch(sends);
    use_everything();
    finish();
}

/* openucx/ucx#10742. An ignored signal is inherited from the caller, but a handler is not. */
static void signals_untouched(int unused)
{
    struct sigaction before[NSIG] = {0}, after;
    sigset_t mask_before = {0}, mask_after = {0};

    for (int number = 1; number < NSIG; number++) {
        sigaction(number, NULL, &before[number]);
        CHECK(before[number].sa_handler == SIG_DFL || before[number].sa_handler == SIG_IGN,
              "loading set a handler for signal %d", number);
    }
    sigprocmask(SIG_BLOCK, NULL, &mask_before);
    start(UCP_ERR_HANDLING_MODE_PEER);
    exercise();
    for (int number = 1; number < NSIG; number++)
        CHECK(sigaction(number, NULL, &after) != 0 || after.sa_handler == before[number].sa_handler,
              "the disposition of signal %d changed", number);
    sigprocmask(SIG_BLOCK, NULL, &mask_after);
    EXPECT(memcmp(&mask_before, &mask_after, sizeof mask_after) == 0);
    finish();
}

SCENARIOS = {
    {"dev_shm_tiny", tiny_dev_shm, SHM},
    {"dev_shm_missing", missing_dev_shm, SHM},
    {"own_pid_namespace", own_pid_namespace, SHM_TCP},
    {"own_user_namespace", own_user_namespace, SHM_TCP},
    {"attach_refused_from_the_start", attach_refused_from_the_start, SHM},
    {"attach_refused_midway_to_one", attach_refused_midway, SHM, false},
    {"attach_refused_midway_to_both", attach_refused_midway, SHM, true},
    {"fork_child_exits", forks, SHM | TCP, false},
    {"fork_child_makes_context", forks, SHM | TCP, true},
    {"signals_untouched", signals_untouched, SHM | TCP},
};
REGISTER;
