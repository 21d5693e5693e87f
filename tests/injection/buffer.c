/* Buffers and their contents. None is used twice, and each is overwritten when its request ends:
 * a late read then delivers wrong bytes, and a late write shows when the rank ends. */
#include "rank.h"

#include <sys/mman.h>

#define ARENA_SIZE GIB
enum { RETIRED = 0xdd };

static char *arena;
static size_t used, retired_count;
static ucp_dt_iov_t retired[2 * MAX_OPS];

void reserve_buffers(void)
{
    arena = mmap(NULL, ARENA_SIZE, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    SETUP(arena != MAP_FAILED);
}

char *take_buffer(size_t size)
{
    char *buffer = arena + used;

    used += (size + 15) & ~(size_t)7;
    EXPECT(used <= ARENA_SIZE);
    return buffer;
}

void retire_buffer(char *buffer, size_t size)
{
    CHECK(buffer[size] == 0, "a buffer of %zu bytes was overrun", size);
    memset(buffer, RETIRED, size);
    retired[retired_count++] = (ucp_dt_iov_t){buffer, size};
}

void check_retired_buffers(void)
{
    for (size_t i = 0; i < retired_count; i++) {
        const unsigned char *bytes = retired[i].buffer;
        size_t size = retired[i].length;

        if (size == 0 || (bytes[0] == RETIRED && memcmp(bytes, bytes + 1, size - 1) == 0))
            continue;
        for (struct op *op = job->ops; op < job->ops + job->op_count; op++) {
            struct request *own = op->from->rank == rank ? &op->send : &op->receive;

            CHECK(!involves(op->from, rank) || own->buffer != retired[i].buffer,
                  "%s: its buffer was written after it ended with: %s", describe(op),
                  ucs_status_string(own->status));
        }
        fail("a region of %zu bytes was written after ucp_mem_unmap", size);
    }
}

uint64_t pattern_of(const struct op *op)
{
    return mix(op->choice);
}

void deliver(struct op *op, const void *data, size_t length)
{
    /* An atomic adds to a word that held the pattern. */
    uint64_t word;

    CHECK(length == op->size, "%s: success with %zu bytes", describe(op), length);
    if (op->kind == OP_ADD || op->kind == OP_FETCH) {
        word = *(const uint64_t *)data - op->choice;
        data = &word;
    }
    CHECK(matches(data, length, pattern_of(op)), "%s: success with wrong bytes", describe(op));
    CHECK(!atomic_exchange(&op->delivered, true), "%s: it arrived twice", describe(op));
    job->checked++;
    job->steps++;
}
