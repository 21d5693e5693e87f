// How a message and its payload travel, as tags or as an active message.
#include "network.h"
#include "report.h"

namespace {

constexpr unsigned AM_ID = 0;
// A message has this tag. A chunk has its connection's id above its operation's serial number.
constexpr ucp_tag_t MESSAGE_TAG = 0;
constexpr ucp_tag_t WHOLE_TAG = ~ucp_tag_t{0};
constexpr ucp_tag_t CONNECTION_BITS = WHOLE_TAG << 32;

ucp_tag_t chunk_tag(uint32_t connection, uint32_t serial)
{
    return ucp_tag_t{connection} << 32 | serial;
}

bool is_sane(const Message &message)
{
    return message.kind <= WRITE_DONE && message.size > 0 && message.size <= LARGEST_PAYLOAD &&
           message.chunk > 0 && message.size / message.chunk <= MOST_CHUNKS;
}

} // namespace

Message Network::Transfer::message() const
{
    Message message;
    memcpy(&message, header.data(), sizeof(message));
    return message;
}

void Network::Transfer::track(ucs_status_ptr_t request)
{
    unfinished++;
    if (UCS_PTR_IS_PTR(request))
        requests.push_back(request);
    else
        finish_one(UCS_PTR_STATUS(request));
}

void Network::Transfer::finish_one(ucs_status_t result)
{
    status = status == UCS_OK ? result : status;
    if (--unfinished == 0)
        network->finished.push_back(this);
}

void Network::set_message_handler()
{
    ucp_am_handler_param_t handler{};
    handler.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB |
                         UCP_AM_HANDLER_PARAM_FIELD_ARG;
    handler.id = AM_ID;
    handler.arg = this;
    handler.cb = [](void *self, const void *header, size_t header_length, void *data,
                    size_t length, const ucp_am_recv_param_t *param) {
        if (header_length >= sizeof(Message))
            static_cast<Network *>(self)->receive_active(
                header, data, length, param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV);
        return UCS_OK;
    };
    require(ucp_worker_set_am_recv_handler(worker.handle, &handler), "set the message handler");
}

Network::Transfer &Network::begin(Purpose purpose, uint32_t connection)
{
    Transfer &transfer = transfers.emplace_front();
    transfer.place = transfers.begin();
    transfer.network = this;
    transfer.purpose = purpose;
    transfer.connection = connection;
    transfer.header.resize(purpose == Purpose::Listening ? LARGEST_MESSAGE : options.message_size);
    return transfer;
}

void Network::attach_payload(Transfer &transfer, const Message &message)
{
    transfer.payload = worker.take_buffer(message.size);
    for (size_t offset = 0; offset < message.size; offset += message.chunk)
        transfer.chunks.push_back({transfer.payload->bytes.data() + offset,
                                   std::min<size_t>(message.chunk, message.size - offset)});
}

ucp_request_param_t Network::params_for(Transfer &transfer) const
{
    ucp_request_param_t param{};
    param.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
    param.user_data = &transfer;
    param.cb.send = [](void *, ucs_status_t result, void *owner) {
        static_cast<Transfer *>(owner)->finish_one(result);
    };
    if (transfer.purpose == Purpose::Listening || transfer.purpose == Purpose::Cleaning ||
        (transfer.purpose == Purpose::Receiving && !options.active_messages)) {
        param.cb.recv = [](void *, ucs_status_t result, const ucp_tag_recv_info_t *, void *owner) {
            static_cast<Transfer *>(owner)->finish_one(result);
        };
    } else if (transfer.purpose == Purpose::Receiving) {
        param.cb.recv_am = [](void *, ucs_status_t result, size_t, void *owner) {
            static_cast<Transfer *>(owner)->finish_one(result);
        };
    }
    if (options.active_messages && transfer.chunks.size() > 1) {
        param.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
        param.datatype = ucp_dt_make_iov();
    } else if (transfer.payload && transfer.payload->registration) {
        param.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
        param.memh = transfer.payload->registration;
    }
    return param;
}

// An active message takes its chunks as one list.
static ucp_dt_iov_t as_one(std::vector<ucp_dt_iov_t> &chunks)
{
    return chunks.size() == 1 ? chunks[0] : ucp_dt_iov_t{chunks.data(), chunks.size()};
}

void Network::send(Connection &connection, Message message)
{
    message.connection = connection.remote_id;
    uint64_t finest = message.size / MOST_CHUNKS + 1;
    message.chunk = uint32_t(std::clamp<uint64_t>(options.chunk, finest, message.size));
    Transfer &transfer = begin(Purpose::Sending, connection.id);
    std::vector<char> &header = transfer.header;
    memcpy(header.data(), &message, sizeof(message));
    ucp_ep_h endpoint = connection.endpoint;
    ucp_request_param_t param = params_for(transfer);
    if (!options.active_messages)
        transfer.track(ucp_tag_send_nbx(endpoint, header.data(), header.size(), MESSAGE_TAG, &param));
    if (message.has_payload()) {
        attach_payload(transfer, message);
        fill(transfer.payload->bytes.data(), message);
        param = params_for(transfer);
    }
    if (options.active_messages) {
        auto [data, count] = as_one(transfer.chunks);
        transfer.track(
            ucp_am_send_nbx(endpoint, AM_ID, header.data(), header.size(), data, count, &param));
    } else {
        ucp_tag_t tag = chunk_tag(message.connection, message.serial);
        for (auto [data, length] : transfer.chunks)
            transfer.track(ucp_tag_send_nbx(endpoint, data, length, tag, &param));
    }
    transfer.seal();
}

void Network::listen_for_message()
{
    Transfer &transfer = begin(Purpose::Listening, 0);
    ucp_request_param_t param = params_for(transfer);
    transfer.track(ucp_tag_recv_nbx(worker.handle, transfer.header.data(), transfer.header.size(),
                                    MESSAGE_TAG, WHOLE_TAG, &param));
    transfer.seal();
}

Network::Transfer *Network::begin_receiving(const void *header)
{
    Message message;
    memcpy(&message, header, sizeof(message));
    Connection *connection = find(message.connection);
    if (connection && !is_sane(message))
        connection->fail("it sent a malformed message");
    if (!find(message.connection))
        return nullptr;
    Transfer &transfer = begin(Purpose::Receiving, message.connection);
    memcpy(transfer.header.data(), &message, sizeof(message));
    if (message.has_payload())
        attach_payload(transfer, message);
    return &transfer;
}

void Network::receive_chunks(Transfer &transfer)
{
    ucp_request_param_t param = params_for(transfer);
    ucp_tag_t tag = chunk_tag(transfer.connection, transfer.message().serial);
    for (auto [data, length] : transfer.chunks)
        transfer.track(ucp_tag_recv_nbx(worker.handle, data, length, tag, WHOLE_TAG, &param));
    transfer.seal();
}

void Network::receive_active(const void *header, void *data, size_t length, bool rendezvous)
{
    Transfer *transfer = begin_receiving(header);
    if (!transfer)
        return;
    if (length != (transfer->payload ? transfer->message().size : 0)) {
        transfer->status = UCS_ERR_MESSAGE_TRUNCATED;
    } else if (rendezvous) {
        ucp_request_param_t param = params_for(*transfer);
        auto [into, count] = as_one(transfer->chunks);
        transfer->track(ucp_am_recv_data_nbx(worker.handle, data, into, count, &param));
    } else if (length > 0) {
        memcpy(transfer->payload->bytes.data(), data, length);
    }
    transfer->seal();
}

// Chunks that nobody will ask for would otherwise stay in the worker for ever.
void Network::discard_strays()
{
    for (auto [id, until] : departed) {
        ucp_tag_recv_info_t info;
        while (auto stray = ucp_tag_probe_nb(worker.handle, chunk_tag(id, 0), CONNECTION_BITS, 1, &info)) {
            Transfer &transfer = begin(Purpose::Cleaning, 0);
            ucp_request_param_t param = params_for(transfer);
            transfer.track(ucp_tag_msg_recv_nbx(worker.handle, transfer.header.data(), 0, stray, &param));
            transfer.seal();
        }
    }
    next_sweep = now() + 0.1;
    while (!departed.empty() && departed.front().second < next_sweep)
        departed.pop_front();
}
