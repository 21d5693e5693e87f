/* Every datatype against every other, by each kind of message. */
#include "peer.h"

/* The generic datatype keeps payload byte i at memory[2 * i]. */
struct strided {
    char *memory;
    size_t size;
};

enum { SHORT_PIECE = 1001 };
static int open_generic_states;

static void *strided_start_unpack(void *context, void *buffer, size_t count)
{
    struct strided *state = allocate(sizeof *state);

    EXPECT(context == &open_generic_states);
    open_generic_states++;
    *state = (struct strided){buffer, count};
    return state;
}

static void *strided_start_pack(void *context, const void *buffer, size_t count)
{
    return strided_start_unpack(context, (void *)buffer, count);
}

static size_t strided_size(void *state)
{
    return ((struct strided *)state)->size;
}

static size_t strided_pack(void *opaque, size_t offset, void *to, size_t room)
{
    struct strided *state = opaque;
    size_t i = 0;

    if (room > SHORT_PIECE && offset % 3 == 0) /* pack may take less than it is offered */
        room = SHORT_PIECE;
    for (; i < room && offset + i < state->size; i++)
        ((char *)to)[i] = state->memory[2 * (offset + i)];
    return i;
}

static ucs_status_t strided_unpack(void *opaque, size_t offset, const void *from, size_t size)
{
    struct strided *state = opaque;

    EXPECT(offset + size <= state->size);
    for (size_t i = 0; i < size; i++)
        state->memory[2 * (offset + i)] = ((const char *)from)[i];
    return UCS_OK;
}

static void strided_finish(void *state)
{
    open_generic_states--;
    free(state);
}

enum layout { CONTIG, IOV, GENERIC, LAYOUTS };

/* A payload of `size` bytes laid out in twice as much memory. */
struct typed_buffer {
    enum layout layout;
    size_t size, split;
    char *memory;
    ucp_dt_iov_t iov[3];
};

static char *payload_byte(const struct typed_buffer *buffer, size_t i)
{
    if (buffer->layout == IOV) /* the first piece lies after the last one */
        return buffer->memory + (i < buffer->split ? buffer->size + i : i - buffer->split);
    return buffer->memory + (buffer->layout == GENERIC ? 2 * i : i);
}

enum carrier { EXPECTED_TAG, UNEXPECTED_TAG, SYNC_TAG, AM, STREAM };

static ucp_datatype_t types[LAYOUTS];
static void *am_descriptor;

static void lay_out(struct typed_buffer *buffer, enum layout layout, size_t size, size_t split)
{
    *buffer = (struct typed_buffer){layout, size, split, allocate(2 * size)};
    buffer->iov[0] = (ucp_dt_iov_t){buffer->memory + size, split};
    buffer->iov[1] = (ucp_dt_iov_t){NULL, 0};
    buffer->iov[2] = (ucp_dt_iov_t){buffer->memory, size - split};
}

static void *base_of(struct typed_buffer *buffer)
{
    return buffer->layout == IOV ? (void *)buffer->iov : buffer->memory;
}

static size_t count_of(const struct typed_buffer *buffer)
{
    return buffer->layout == IOV ? COUNT(buffer->iov) : buffer->size;
}

static void send_typed(struct op *op, enum carrier carrier, struct typed_buffer *buffer)
{
    ucp_request_param_t param = send_param(op);
    const void *base = base_of(buffer);
    size_t count = count_of(buffer);

    param.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
    param.datatype = types[buffer->layout];
    if (carrier == AM) { /* only a rendezvous lets the receiver choose a datatype */
        param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
        param.flags = UCP_AM_SEND_FLAG_RNDV;
        track(op, ucp_am_send_nbx(me.ep, 0, NULL, 0, base, count, &param));
    } else if (carrier == STREAM) {
        track(op, ucp_stream_send_nbx(me.ep, base, count, &param));
    } else if (carrier == SYNC_TAG) {
        track(op, ucp_tag_send_sync_nbx(me.ep, base, count, 1, &param));
    } else {
        track(op, ucp_tag_send_nbx(me.ep, base, count, 1, &param));
    }
}

static ucs_status_t keep_descriptor(void *arg, const void *header, size_t header_length, void *data,
                                    size_t length, const ucp_am_recv_param_t *param)
{
    EXPECT(param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV);
    am_descriptor = data;
    return UCS_INPROGRESS;
}

static void receive_typed(struct op *op, enum carrier carrier, struct typed_buffer *buffer)
{
    ucp_request_param_t param = carrier >= AM ? data_recv_param(op) : tag_recv_param(op);
    void *base = base_of(buffer);
    size_t count = count_of(buffer);

    param.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
    param.datatype = types[buffer->layout];
    if (carrier == AM) {
        UNTIL(am_descriptor);
        track(op, ucp_am_recv_data_nbx(me.worker, am_descriptor, base, count, &param));
        am_descriptor = NULL;
    } else if (carrier == STREAM) {
        param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
        param.flags = UCP_STREAM_RECV_FLAG_WAITALL;
        track(op, ucp_stream_recv_nbx(me.ep, base, count, &op->info.length, &param));
    } else {
        UNTIL(carrier == EXPECTED_TAG || has_arrived(1, EXACT));
        track(op, ucp_tag_recv_nbx(me.worker, base, count, 1, EXACT, &param));
    }
}

static void transfer(enum carrier carrier, enum layout from, enum layout to, size_t size)
{
    struct typed_buffer out, in;
    struct op sending, receiving;
    char *flat = filled(size, size);

    lay_out(&out, from, size, size / 3);
    lay_out(&in, to, size, size / 4);
    for (size_t i = 0; i < size; i++)
        *payload_byte(&out, i) = flat[i];
    if (carrier == EXPECTED_TAG)
        receive_typed(&receiving, carrier, &in);
    barrier();
    send_typed(&sending, carrier, &out);
    if (carrier != EXPECTED_TAG)
        receive_typed(&receiving, carrier, &in);
    COMPLETE(&receiving);
    COMPLETE(&sending);
    for (size_t i = 0; i < size; i++) {
        flat[i] = *payload_byte(&in, i);
        *payload_byte(&in, i) = 0;
    }
    verify(flat, size, size);
    CHECK(all_zero(in.memory, 2 * size), "wrote between the pieces");
    free(flat);
    free(in.memory);
    free(out.memory);
}

static ucp_datatype_t make_strided(void)
{
    ucp_generic_dt_ops_t ops = {strided_start_pack, strided_start_unpack, strided_size,
                                strided_pack,       strided_unpack,       strided_finish};
    ucp_datatype_t type;

    OK(ucp_dt_create_generic(&ops, &open_generic_states, &type));
    explicit_bzero(&ops, sizeof ops); /* MPICH's table is on the stack too */
    return type;
}

static void all_pairs(int carrier)
{
    static const char *const names[LAYOUTS] = {"contig", "iov", "generic"};
    static const size_t sizes[] = {1, 1000, 70001, MIB + 3};

    start(UCP_ERR_HANDLING_MODE_NONE);
    on_am(0, 0, keep_descriptor, NULL);
    types[CONTIG] = ucp_dt_make_contig(1);
    types[IOV] = ucp_dt_make_iov();
    types[GENERIC] = make_strided();
    for (int pair = 0; pair < LAYOUTS * LAYOUTS; pair++) {
        enum layout from = pair / LAYOUTS, to = pair % LAYOUTS;

        for (size_t i = 0; i < COUNT(sizes); i++) {
            step("%zu bytes from %s to %s", sizes[i], names[from], names[to]);
            transfer(carrier, from, to, sizes[i]);
        }
    }
    finish();
    EXPECT(open_generic_states == 0);
    for (int layout = 0; layout < LAYOUTS; layout++)
        ucp_dt_destroy(types[layout]);
}

static size_t packed_size(ucp_datatype_t type, const void *buffer, size_t count)
{
    ucp_datatype_attr_t attr = {
        .field_mask = UCP_DATATYPE_ATTR_FIELD_PACKED_SIZE | UCP_DATATYPE_ATTR_FIELD_BUFFER |
                      UCP_DATATYPE_ATTR_FIELD_COUNT,
        .buffer = buffer,
        .count = count,
    };

    OK(ucp_dt_query(type, &attr));
    return attr.packed_size;
}

static void query(int unused)
{
    ucp_datatype_attr_t one = {.field_mask = UCP_DATATYPE_ATTR_FIELD_PACKED_SIZE, .count = 99};
    ucp_datatype_t strided = make_strided();
    struct typed_buffer buffer;

    lay_out(&buffer, IOV, 50, 20);
    EXPECT(packed_size(ucp_dt_make_contig(12), buffer.memory, 3) == 36);
    EXPECT(packed_size(ucp_dt_make_iov(), buffer.iov, COUNT(buffer.iov)) == 50);
    EXPECT(packed_size(strided, buffer.memory, 50) == 50 && open_generic_states == 0);
    OK(ucp_dt_query(ucp_dt_make_contig(12), &one));
    EXPECT(one.packed_size == 12);
    ucp_dt_destroy(strided);
}

SCENARIOS = {
    {"datatypes_tag_expected", all_pairs, EVERY, EXPECTED_TAG},
    {"datatypes_tag_unexpected", all_pairs, EVERY, UNEXPECTED_TAG},
    {"datatypes_tag_sync", all_pairs, EVERY, SYNC_TAG},
    {"datatypes_am", all_pairs, EVERY, AM},
    {"datatypes_stream", all_pairs, EVERY, STREAM},
    {"datatypes_query", query, LOOP},
};
REGISTER;
