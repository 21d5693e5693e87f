/* Shows which of a test's processes the kernel lets read each other's memory.
 *
 *   attach rank        makes a context, reads the other rank, and stays until the file `end` exists
 *   attach forks       forks one of the two ranks
 *   attach contexts    as `rank`, but its first context has FERROLANE_PTRACER=any
 *   attach outsider    reads both ranks
 *
 * The ranks meet through files in the working folder. Each read prints `read` or `refused`. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

enum { MARK = 0x5eed, PATIENCE_SECONDS = 300 };

struct card {
    pid_t pid;
    int *mark;
};

static const char *const cards[] = {"card.0", "card.1"};

static void require(int condition, const char *what)
{
    if (!condition) {
        perror(what);
        exit(1);
    }
}

static void await_file(const char *name, off_t size)
{
    struct stat file;

    while (stat(name, &file) != 0 || file.st_size < size) {
        usleep(50000);
    }
}

static void make_context(const char *ptracer)
{
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG};
    ucp_config_t *config;
    ucp_context_h context;

    require(ucp_config_read(NULL, NULL, &config) == UCS_OK, "ucp_config_read");
    require(!ptracer || ucp_config_modify(config, "FERROLANE_PTRACER", ptracer) == UCS_OK, "modify");
    require(ucp_init(&params, config, &context) == UCS_OK, "ucp_init");
}

static void read_rank(int rank)
{
    struct card card;
    int mark = 0;

    await_file(cards[rank], sizeof(card));
    require(read(open(cards[rank], O_RDONLY), &card, sizeof(card)) == sizeof(card), "read");
    struct iovec ours = {&mark, sizeof(mark)}, theirs = {card.mark, sizeof(mark)};
    ssize_t length = process_vm_readv(card.pid, &ours, 1, &theirs, 1, 0);
    require(length < 0 ? errno == EPERM : mark == MARK, "process_vm_readv");
    dprintf(STDOUT_FILENO, length < 0 ? "refused\n" : "read\n");
}

int main(int argc, char **argv)
{
    static int mark = MARK;

    require(argc == 2, "arguments");
    if (strcmp(argv[1], "forks") == 0) {
        require(fork() >= 0, "fork");
    }
    alarm(PATIENCE_SECONDS);
    if (strcmp(argv[1], "outsider") == 0) {
        read_rank(0);
        read_rank(1);
        return 0;
    }
    if (strcmp(argv[1], "contexts") == 0) {
        make_context("any");
    }
    make_context(NULL);

    struct card card = {getpid(), &mark};
    int rank = mkdir("first", 0700) != 0;
    require(write(creat(cards[rank], 0600), &card, sizeof(card)) == sizeof(card), "write");
    read_rank(1 - rank);
    await_file("end", 0);
    wait(NULL);
    return 0;
}
