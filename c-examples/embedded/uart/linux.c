/* Talks to the board of firmware.c: tagged and active messages, a stream, remote memory and
 * atomics. Then it resets the board, sees the endpoint fail, and does it all again.
 *
 *     FERROLANE_SERIAL_DEVICES=/dev/ttyUSB0 ./linux [MESSAGES] */

#include "host.h"

/* How many messages may be on their way to the board and back. */
#define AHEAD 16

/* Most fit a frame. Every 500th goes by rendezvous. */
static size_t length_of(uint64_t number)
{
    return number % 500 == 1 ? LONGEST_MESSAGE : number % 17;
}

static void echo_messages(uint64_t count)
{
    static uint8_t sent[AHEAD][LONGEST_MESSAGE], back[LONGEST_MESSAGE];
    void *sends[AHEAD];
    for (uint64_t next = 0, number = 0; number < count; number++) {
        for (; next < count && next < number + AHEAD; next++) {
            uint8_t *bytes = sent[next % AHEAD];
            for (size_t i = 0; i < length_of(next); i++)
                bytes[i] = pattern(next, i);
            sends[next % AHEAD] = ucp_tag_send_nbx(node.ep, bytes, length_of(next), next, &plain);
        }
        ucp_tag_recv_info_t info = receive_any(back, sizeof back);
        require(info.sender_tag == number, "each message comes once, and in order");
        require(info.length == length_of(number) && !memcmp(back, sent[number % AHEAD], info.length),
                "each message is whole");
        check(wait_for(sends[number % AHEAD]), "ucp_tag_send_nbx");
    }
    printf("tag: %lu messages went to the board and back, each once and in order\n", count);
}

static void echo_stream(void)
{
    char sent[3 * STREAM_BYTES], back[sizeof sent];
    ucp_request_param_t whole = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                 .flags = UCP_STREAM_RECV_FLAG_WAITALL};
    size_t length;
    for (size_t i = 0; i < sizeof sent; i++)
        sent[i] = (char)i;
    check(wait_for(ucp_stream_send_nbx(node.ep, sent, sizeof sent, &plain)), "ucp_stream_send_nbx");
    check(wait_for(ucp_stream_recv_nbx(node.ep, back, sizeof back, &length, &whole)),
          "ucp_stream_recv_nbx");
    require(!memcmp(sent, back, sizeof sent), "the stream comes back");
    puts("stream: its bytes came back");
}

static void use_board_memory(ucp_rkey_h key)
{
    uint32_t words[MEMORY_BYTES / 4], back[MEMORY_BYTES / 4], five = 5, before;
    for (size_t i = 0; i < MEMORY_BYTES / 4; i++)
        words[i] = 0x01010101u * i + 37;
    check(wait_for(ucp_put_nbx(node.ep, words, sizeof words, theirs.address, key, &plain)), "put");
    check(wait_for(ucp_ep_flush_nbx(node.ep, &plain)), "ucp_ep_flush_nbx");

    ucp_request_param_t fetch = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REPLY_BUFFER,
        .datatype = ucp_dt_make_contig(sizeof five),
        .reply_buffer = &before};
    check(wait_for(ucp_atomic_op_nbx(node.ep, UCP_ATOMIC_OP_ADD, &five, 1, theirs.address, key,
                                     &fetch)),
          "ucp_atomic_op_nbx");
    check(wait_for(ucp_get_nbx(node.ep, back, sizeof back, theirs.address, key, &plain)), "get");
    words[0] += five;
    require(before == 37 && !memcmp(words, back, sizeof words), "the board's memory is as written");
    puts("RMA: put, flush, atomic and get on the board's memory");
}

static void let_board_use_ours(void)
{
    for (size_t i = 0; i < MEMORY_BYTES; i++)
        memory[i] = i < MEMORY_BYTES / 2 ? pattern(3, i) : 0;
    ask(COPY, NULL, 0);
    require(!memcmp(memory, memory + MEMORY_BYTES / 2, MEMORY_BYTES / 2), "the board has copied");
    puts("RMA: get, put and flush by the board");
}

static void do_everything(uint64_t messages)
{
    ucp_rkey_h key = meet_board();
    puts("AM: swapped keys with the board");
    echo_messages(messages);
    echo_stream();
    use_board_memory(key);
    let_board_use_ours();
    ucp_rkey_destroy(key);
}

int main(int argc, char **argv)
{
    start();
    do_everything(argc > 1 ? strtoull(argv[1], NULL, 10) : 100);

    check(wait_for(ucp_am_send_nbx(node.ep, RESET, NULL, 0, NULL, 0, &plain)), "ucp_am_send_nbx");
    while (failure == UCS_OK)
        progress_or_sleep();
    require(failure == UCS_ERR_CONNECTION_RESET, "the endpoint fails with a reset");
    printf("reset: the endpoint failed with \"%s\"\n", ucs_status_string(failure));
    wait_for(ucp_ep_close_nbx(node.ep, &plain));

    do_everything(10);
    finish();
    return 0;
}
