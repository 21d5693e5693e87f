/* Half a round trip between two processes on one GPU, by who copies and through what. */
#include "probe.h"

#include "pair.h"

#define ROUNDS 101
#define LARGEST (16 * MIB)
#define BLOCK MIB
#define SLOTS 4

/* A message goes from the parent's `source` to the child's `inbox`, and back to the parent's. */
static CUdeviceptr source, inbox, peer_inbox, ring;
static CUstream stream;
static struct {
    _Alignas(64) _Atomic uint64_t turn;
    _Alignas(64) _Atomic uint64_t filled;
    _Alignas(64) _Atomic uint64_t drained;
} *shared;
static uint64_t turn, blocks;

static void pass_turn(void)
{
    shared->turn = ++turn;
}

static void await_turn(void)
{
    for (turn++; shared->turn < turn;) {}
}

static void both_copy(size_t size)
{
    if (is_child) await_turn();
    copy_and_wait(peer_inbox, is_child ? inbox : source, size, stream);
    pass_turn();
    if (!is_child) await_turn();
}

static void parent_copies(size_t size)
{
    if (is_child) {
        await_turn();
        pass_turn();
        return;
    }
    copy_and_wait(peer_inbox, source, size, stream);
    pass_turn();
    await_turn();
    copy_and_wait(inbox, peer_inbox, size, stream);
}

static void ring_send(CUdeviceptr from, size_t size)
{
    for (size_t at = 0; at < size; at += BLOCK) {
        while (blocks - shared->drained >= SLOTS) {}
        copy_and_wait(ring + blocks % SLOTS * BLOCK, from + at, size < BLOCK ? size : BLOCK, stream);
        shared->filled = ++blocks;
    }
}

static void ring_receive(size_t size)
{
    for (size_t at = 0; at < size; at += BLOCK) {
        while (shared->filled <= blocks) {}
        copy_and_wait(inbox + at, ring + blocks % SLOTS * BLOCK, size < BLOCK ? size : BLOCK, stream);
        shared->drained = ++blocks;
    }
}

static void through_ring(size_t size)
{
    if (is_child) ring_receive(size);
    ring_send(is_child ? inbox : source, size);
    if (!is_child) ring_receive(size);
}

static void row(const char *name, void (*round_trip)(size_t))
{
    static const size_t sizes[] = {8, 4 * KIB, 64 * KIB, MIB, LARGEST};
    if (!is_child) dprintf(STDOUT_FILENO, "%-28s", name);
    for (size_t s = 0; s < COUNT(sizes); s++) {
        uint32_t seed = is_child ? 0 : fresh_pattern(source, sizes[s]);
        barrier();
        double time = MEDIAN_US(ROUNDS, round_trip(sizes[s]));
        barrier();
        if (is_child) continue;
        REQUIRE(has_pattern(inbox, sizes[s], seed));
        dprintf(STDOUT_FILENO, " %8.1f", time / 2);
    }
    if (!is_child) say();
}

int main(void)
{
    shared = (void *)shared_memory(4 * KIB);
    ring   = shared_memory(SLOTS * BLOCK);
    split();
    start_context();
    CU(pin(ring, SLOTS * BLOCK));
    stream     = new_stream();
    source     = device_memory(LARGEST);
    inbox      = device_memory(LARGEST);
    peer_inbox = exchange_memory(inbox);
    if (!is_child) say("%-28s %8s %8s %8s %8s %8s", "us", "8 B", "4 KiB", "64 KiB", "1 MiB", "16 MiB");
    row("IPC, both sides copy", both_copy);
    row("IPC, one side copies", parent_copies);
    row("a registered ring", through_ring);
    CU(cuIpcCloseMemHandle(peer_inbox));
    barrier();
    join();
}
