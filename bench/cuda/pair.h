/* Two processes in lockstep, joined by a Unix socket. They split before either starts CUDA. */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>

static int is_child, link_fd;
static pid_t child;

static inline void split(void)
{
    int fds[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, fds) == 0);
    REQUIRE((child = fork()) >= 0);
    is_child = child == 0;
    link_fd  = fds[is_child];
    close(fds[!is_child]);
    if (is_child) prctl(PR_SET_PDEATHSIG, SIGKILL);
}

/* Ends the child. The parent returns once it has gone. */
static inline void join(void)
{
    int status;
    if (is_child) exit(0);
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

/* Gives the parent the child's value. */
static inline void from_child(void *value, size_t size)
{
    if (is_child) REQUIRE(write(link_fd, value, size) == (ssize_t)size);
    else REQUIRE(read(link_fd, value, size) == (ssize_t)size);
}

/* Swaps a value with the other process. */
static inline void exchange(void *value, size_t size)
{
    REQUIRE(write(link_fd, value, size) == (ssize_t)size);
    REQUIRE(read(link_fd, value, size) == (ssize_t)size);
}

static inline void barrier(void)
{
    exchange(&(char){0}, 1);
}

/* Moves the child's descriptor to the parent, by SCM_RIGHTS. */
static inline void descriptor_from_child(int *fd)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof *fd)] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1}, .msg_iovlen = 1,
                             .msg_control = control, .msg_controllen = sizeof control};
    struct cmsghdr *header = (struct cmsghdr *)control;
    if (is_child) {
        *header = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof *fd), .cmsg_level = SOL_SOCKET,
                                   .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA(header), fd, sizeof *fd);
        REQUIRE(sendmsg(link_fd, &message, 0) == 1);
        close(*fd);
    } else {
        REQUIRE(recvmsg(link_fd, &message, 0) == 1 && header->cmsg_type == SCM_RIGHTS);
        memcpy(fd, CMSG_DATA(header), sizeof *fd);
    }
}

static inline CUresult open_handle(CUdeviceptr *address, CUipcMemHandle handle)
{
    return cuIpcOpenMemHandle(address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
}

/* Offers an allocation to the other process, and maps the one that it offers. */
static inline CUdeviceptr exchange_memory(CUdeviceptr mine)
{
    CUipcMemHandle handle;
    CUdeviceptr theirs;
    CU(cuIpcGetMemHandle(&handle, mine));
    exchange(&handle, sizeof handle);
    CU(open_handle(&theirs, handle));
    return theirs;
}

/* Mapped before the split, so that both processes have it. */
static inline CUdeviceptr shared_memory(size_t size)
{
    int fd = memfd_create("probe", 0);
    REQUIRE(fd >= 0 && ftruncate(fd, size) == 0);
    void *address = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd, 0);
    REQUIRE(address != MAP_FAILED);
    close(fd);
    return (CUdeviceptr)address;
}
