/* Bad input from rank 0: damaged buffers, junk on a listener's port, accesses out of bounds. */
#include "listen.h"

#include <netinet/in.h>
#include <sys/mman.h>
#include <sys/socket.h>

enum damage { ZEROED, RANDOM, FLIPPED };
enum { SIZE = 64, RANDOM_CASES = 32 };

static size_t damage_cases(enum damage damage, size_t size)
{
    return damage == ZEROED ? 1 : damage == RANDOM ? RANDOM_CASES : size;
}

/* The API takes no length, so the copy is padded: reading a little too far is not a failure. */
static void *damaged_copy(const void *original, size_t size, enum damage damage, size_t index)
{
    unsigned char *copy = allocate(size + 64 * KIB);

    if (damage == RANDOM) {
        step("random bytes, case %zu", index);
        fill(copy, size, index);
        copy[0] -= index % 2; /* the pattern's first byte is always odd */
    } else if (damage == FLIPPED) {
        step("byte %zu of %zu inverted", index, size);
        memcpy(copy, original, size);
        copy[index] ^= 0xff;
    }
    return copy;
}

static ucs_status_t result_in_time(struct op *op)
{
    CHECK(WITHIN(PATIENCE_S, op->done), "neither an error nor a result within 5 s");
    return AWAIT(op);
}

static void drop_endpoint(void)
{
    close_endpoint(&me.ep, UCP_EP_CLOSE_FLAG_FORCE);
    me.errors = 0;
}

/* A damaged address must lead to an error. One inverted byte may also turn out harmless. */
static void bad_address(int damage)
{
    enum { TAG = 1, LAST_TAG = 2 };
    struct op op;

    me.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    open_plain_node();
    swap_addresses();
    if (rank == 1) {
        for (;;) {
            UNTIL(has_arrived(0, ANY));
            if (has_arrived(LAST_TAG, EXACT))
                break;
            recv_payload(SIZE, TAG);
        }
        recv_payload(MIB, LAST_TAG);
        finish();
        return;
    }
    void *payload = filled(SIZE, TAG);
    for (size_t i = 0; i < damage_cases(damage, me.peer_address_size); i++) {
        void *address = damaged_copy(me.peer_address, me.peer_address_size, damage, i);

        if (try_connect(address, &me.ep) == UCS_OK) {
            ucs_status_t status = result_in_time(tag_send_sync(&op, payload, SIZE, TAG));

            CHECK(status != UCS_OK || damage == FLIPPED, "a send to nowhere succeeded");
            drop_endpoint();
        }
        free(address);
    }
    step("the true address afterwards");
    connect_peer();
    send_payload(MIB, LAST_TAG);
    finish();
}

/* Returns the first error of an access and of the flush after it. */
static ucs_status_t settle(struct op *op)
{
    ucs_status_t status = result_in_time(op);

    return status != UCS_OK ? status : result_in_time(flush(op));
}

/* A damaged key must lead to an error. One inverted byte may also turn out harmless. */
static void bad_rkey(int damage)
{
    start(UCP_ERR_HANDLING_MODE_PEER);
    if (rank == 1) {
        fill(expose(NULL, SIZE).base, SIZE, 1);
        barrier();
        barrier();
        _exit(0); /* rank 0 may have broken its endpoints, and teardown is not the subject */
    }
    struct remote remote = hear_remote();
    barrier();
    for (size_t i = 0; i < damage_cases(damage, remote.packed_size); i++) {
        void *key = damaged_copy(remote.packed_key, remote.packed_size, damage, i);
        char buffer[SIZE] = {0};
        struct op op;

        if (ucp_ep_rkey_unpack(me.ep, key, &remote.rkey) == UCS_OK) {
            ucs_status_t status = settle(get(&op, buffer, SIZE, &remote, 0));

            ucp_rkey_destroy(remote.rkey);
            if (status == UCS_OK) {
                verify(buffer, SIZE, 1);
                CHECK(damage == FLIPPED, "the key was accepted and read the peer's memory");
            } else {
                drop_endpoint();
                connect_peer();
            }
        }
        free(key);
    }
    step("the true key afterwards");
    char buffer[SIZE] = {0};
    struct op op;
    OK(ucp_ep_rkey_unpack(me.ep, remote.packed_key, &remote.rkey));
    OK(settle(get(&op, buffer, SIZE, &remote, 0)));
    verify(buffer, SIZE, 1);
    barrier();
    _exit(0);
}

enum nuisance { JUNK, SILENCE };

static void open_nuisance(const struct sockaddr *address, enum nuisance nuisance, size_t index)
{
    static const size_t junk_sizes[] = {1, 7, 9, 16, 64, 300, 2048, 60000};
    size_t size = nuisance == JUNK ? junk_sizes[index % COUNT(junk_sizes)] : index % 2;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    char *junk = filled(size, index);

    SETUP(connect(fd, address, sizeof(struct sockaddr_in)) == 0);
    if (size >= 16 && index % 3 == 0) /* small numbers get further into a parser than large ones */
        memset(junk + 1, 0, 7);
    send(fd, junk, size, MSG_NOSIGNAL | MSG_DONTWAIT); /* the listener may already have hung up */
    free(junk);
    spin_for(0.001);
    if (nuisance == JUNK && index % 5 == 0)
        close(fd);
}

/* Like a real server, this accepts whatever the library says is a connection request. */
static void accept_any(ucp_conn_request_h request, void *unused)
{
    ucp_ep_h ep;

    try_accept(request, &ep);
}

static void pestered_listener(int nuisance)
{
    struct op op;

    me.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    open_plain_node();
    if (rank == 1) {
        listen_and_tell(AF_INET, accept_any, NULL);
        recv_payload(MIB, 1);
    } else {
        struct sockaddr *address = hear(NULL);

        for (size_t i = 0; i < 200; i++)
            open_nuisance(address, nuisance, i);
        step("the real client");
        connect_listener(address);
        OK(result_in_time(tag_send_sync(&op, filled(MIB, 1), MIB, 1)));
    }
    barrier();
    _exit(0); /* the server cannot tell its endpoints apart, so there is no orderly teardown */
}

/* Rank 1 owns three parts in a row and exposes the middle one. */
enum { PART = 64 * KIB, SECRET = 77 };
enum access { PUT, GET, ADD };
enum region_state { MAPPED, UNMAPPED, FREED };

static const struct trespass {
    enum access access;
    enum region_state state;
    ptrdiff_t offset;
} trespasses[] = {
    {PUT, MAPPED, PART - SIZE / 2},
    {PUT, MAPPED, -SIZE},
    {GET, MAPPED, PART},
    {ADD, MAPPED, PART},
    {PUT, UNMAPPED, 0},
    {GET, UNMAPPED, 0},
    {PUT, FREED, 0},
};

static void be_trespassed(enum region_state state)
{
    char *memory = mmap(NULL, 3 * PART, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    SETUP(memory != MAP_FAILED);
    for (int part = 0; part < 3; part++)
        fill(memory + part * PART, PART, SECRET);
    struct region region = expose(memory + PART, PART);
    barrier();
    if (state != MAPPED)
        OK(ucp_mem_unmap(me.context, region.memh));
    if (state == FREED) /* faults like munmap, but the range cannot be reused */
        SETUP(mprotect(region.base, PART, PROT_NONE) == 0);
    barrier();
    barrier();
    CHECK(matches(memory, PART, SECRET) && matches(memory + 2 * PART, PART, SECRET),
          "memory outside the region was overwritten");
    CHECK(state != UNMAPPED || matches(region.base, PART, SECRET),
          "memory was overwritten after ucp_mem_unmap");
    barrier();
}

static ucs_status_t reach(enum access access, struct remote *remote, ptrdiff_t offset,
                          uint64_t *buffer, uint64_t addend)
{
    struct op op;

    if (access == ADD)
        return settle(atomic(&op, UCP_ATOMIC_OP_ADD, &addend, buffer, 8, remote, offset));
    return settle(access == PUT ? put(&op, buffer, SIZE, remote, offset)
                                : get(&op, buffer, SIZE, remote, offset));
}

static void trespass(const struct trespass *how)
{
    struct remote remote = attach();
    uint64_t buffer[SIZE / 8] = {0};

    step("the same access within bounds"); /* or a library that cannot do it at all would pass */
    if (how->access == PUT)
        fill(buffer, SIZE, SECRET);
    OK(reach(how->access, &remote, 0, buffer, 0));
    verify(buffer, sizeof *buffer, SECRET);
    step("%s", "");
    fill(buffer, SIZE, 1);
    barrier();
    barrier();
    ucs_status_t status = reach(how->access, &remote, how->offset, buffer, 1);
    barrier();
    barrier();
    CHECK(!matches(buffer, sizeof *buffer, SECRET), "read memory that is not registered");
    CHECK(status != UCS_OK || WITHIN(PATIENCE_S, me.errors > 0), "no error was reported");
}

static void out_of_bounds(int index)
{
    start(UCP_ERR_HANDLING_MODE_PEER);
    if (rank == 0)
        trespass(&trespasses[index]);
    else
        be_trespassed(trespasses[index].state);
    barrier();
    _exit(0); /* the library may fail the endpoint or keep it: both are fine */
}

SCENARIOS = {
    {"address_zeroed", bad_address, SHM | TCP, ZEROED, .overlaps = true},
    {"address_random", bad_address, SHM | TCP, RANDOM, .overlaps = true},
    {"address_byte_flips", bad_address, SHM | TCP, FLIPPED, .overlaps = true},
    {"rkey_zeroed", bad_rkey, SHM | TCP, ZEROED, .overlaps = true},
    {"rkey_random", bad_rkey, SHM | TCP, RANDOM, .overlaps = true},
    {"rkey_byte_flips", bad_rkey, SHM | TCP, FLIPPED, .overlaps = true},
    {"listener_junk", pestered_listener, TCP, JUNK, .overlaps = true},
    {"listener_idle_connections", pestered_listener, TCP, SILENCE, .overlaps = true},
    {"put_across_end", out_of_bounds, SHM | TCP, 0, .overlaps = true},
    {"put_before_start", out_of_bounds, SHM | TCP, 1, .overlaps = true},
    {"get_past_end", out_of_bounds, SHM | TCP, 2, .overlaps = true},
    {"atomic_past_end", out_of_bounds, SHM | TCP, 3, .overlaps = true},
    {"put_after_unmap", out_of_bounds, SHM | TCP, 4, .overlaps = true},
    {"get_after_unmap", out_of_bounds, SHM | TCP, 5, .overlaps = true},
    {"put_after_unmap_and_free", out_of_bounds, SHM | TCP, 6, .overlaps = true},
};
REGISTER;
