/* The types and constants of the UCP API.
 * Written by `make headers` from ffi/src: make changes there. */

#ifndef UCP_API_UCP_DEF_H
#define UCP_API_UCP_DEF_H

#include <ucs/config/types.h>
#include <ucs/memory/memory_type.h>
#include <ucs/type/cpu_set.h>
#include <ucs/type/status.h>
#include <ucs/type/thread_mode.h>
#include <stddef.h>
#include <stdint.h>

/** The room for an object's name, with its terminating zero. */
#define UCP_ENTITY_NAME_MAX 32

/** Bits of `ucp_params_t.field_mask`. */
enum ucp_params_field {
    UCP_PARAM_FIELD_FEATURES = (1 << 0),
    UCP_PARAM_FIELD_REQUEST_SIZE = (1 << 1),
    UCP_PARAM_FIELD_REQUEST_INIT = (1 << 2),
    UCP_PARAM_FIELD_REQUEST_CLEANUP = (1 << 3),
    UCP_PARAM_FIELD_TAG_SENDER_MASK = (1 << 4),
    UCP_PARAM_FIELD_MT_WORKERS_SHARED = (1 << 5),
    UCP_PARAM_FIELD_ESTIMATED_NUM_EPS = (1 << 6),
    UCP_PARAM_FIELD_ESTIMATED_NUM_PPN = (1 << 7),
    UCP_PARAM_FIELD_NAME = (1 << 8),
    UCP_PARAM_FIELD_NODE_LOCAL_ID = (1 << 9),
};

/** The families of calls that a program asks for. */
enum ucp_feature {
    UCP_FEATURE_TAG = (1 << 0),
    UCP_FEATURE_RMA = (1 << 1),
    /** Atomics on 4 bytes. */
    UCP_FEATURE_AMO32 = (1 << 2),
    /** Atomics on 8 bytes. */
    UCP_FEATURE_AMO64 = (1 << 3),
    /** Sleeping until a worker has something to do. */
    UCP_FEATURE_WAKEUP = (1 << 4),
    UCP_FEATURE_STREAM = (1 << 5),
    UCP_FEATURE_AM = (1 << 6),
    UCP_FEATURE_EXPORTED_MEMH = (1 << 7),
    /** Calls from GPU kernels, which Ferrolane does not offer. */
    UCP_FEATURE_DEVICE = (1 << 8),
};

/** Bits of `ucp_lib_attr_t.field_mask`. */
enum ucp_lib_attr_field {
    UCP_LIB_ATTR_FIELD_MAX_THREAD_LEVEL = (1 << 0),
};

/** Bits of `ucp_context_attr_t.field_mask`. */
enum ucp_context_attr_field {
    UCP_ATTR_FIELD_REQUEST_SIZE = (1 << 0),
    UCP_ATTR_FIELD_THREAD_MODE = (1 << 1),
    UCP_ATTR_FIELD_MEMORY_TYPES = (1 << 2),
    UCP_ATTR_FIELD_NAME = (1 << 3),
    UCP_ATTR_FIELD_DEVICE_COUNTER_SIZE = (1 << 4),
};

/** Bits of `ucp_worker_params_t.field_mask`. */
enum ucp_worker_params_field {
    UCP_WORKER_PARAM_FIELD_THREAD_MODE = (1 << 0),
    UCP_WORKER_PARAM_FIELD_CPU_MASK = (1 << 1),
    UCP_WORKER_PARAM_FIELD_EVENTS = (1 << 2),
    UCP_WORKER_PARAM_FIELD_USER_DATA = (1 << 3),
    UCP_WORKER_PARAM_FIELD_EVENT_FD = (1 << 4),
    UCP_WORKER_PARAM_FIELD_FLAGS = (1 << 5),
    UCP_WORKER_PARAM_FIELD_NAME = (1 << 6),
    UCP_WORKER_PARAM_FIELD_AM_ALIGNMENT = (1 << 7),
    UCP_WORKER_PARAM_FIELD_CLIENT_ID = (1 << 8),
};

/** Bits of `ucp_worker_params_t.flags`. */
typedef enum UCS_E_WORD {
    /** No warning if requests are still held when the worker ends. */
    UCP_WORKER_FLAG_IGNORE_REQUEST_LEAK = (1 << 0),
} ucp_worker_flags_t;

/** What ends a worker's sleep. */
enum UCS_E_WORD ucp_wakeup_event_types {
    UCP_WAKEUP_RMA = (1 << 0),
    UCP_WAKEUP_AMO = (1 << 1),
    UCP_WAKEUP_TAG_SEND = (1 << 2),
    UCP_WAKEUP_TAG_RECV = (1 << 3),
    /** Any outgoing operation that finishes. */
    UCP_WAKEUP_TX = (1 << 10),
    /** Anything that arrives. */
    UCP_WAKEUP_RX = (1 << 11),
    /** Only new events count, not those that are already waiting. */
    UCP_WAKEUP_EDGE = (1 << 16),
};

/** Bits of `ucp_worker_attr_t.field_mask`. */
enum ucp_worker_attr_field {
    UCP_WORKER_ATTR_FIELD_THREAD_MODE = (1 << 0),
    UCP_WORKER_ATTR_FIELD_ADDRESS = (1 << 1),
    UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS = (1 << 2),
    UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER = (1 << 3),
    UCP_WORKER_ATTR_FIELD_NAME = (1 << 4),
    UCP_WORKER_ATTR_FIELD_MAX_INFO_STRING = (1 << 5),
};

/** Bits of `ucp_worker_attr_t.address_flags`. */
typedef enum UCS_E_WORD {
    /** An address for peers on other hosts only. */
    UCP_WORKER_ADDRESS_FLAG_NET_ONLY = (1 << 0),
} ucp_worker_address_flags_t;

/** Bits of `ucp_worker_address_attr_t.field_mask`. */
enum ucp_worker_address_attr_field {
    UCP_WORKER_ADDRESS_ATTR_FIELD_UID = (1 << 0),
};

/** What an endpoint promises when something breaks. */
typedef enum UCS_E_WORD {
    /** Nothing. */
    UCP_ERR_HANDLING_MODE_NONE = 0,
    /** Every request still completes, with an error if the peer is lost. */
    UCP_ERR_HANDLING_MODE_PEER = 1,
    /** As above, and traffic moves to another lane when one fails. */
    UCP_ERR_HANDLING_MODE_FAILOVER = 2,
} ucp_err_handling_mode_t;

/** Bits of `ucp_ep_params_t.field_mask`. */
enum ucp_ep_params_field {
    UCP_EP_PARAM_FIELD_REMOTE_ADDRESS = (1 << 0),
    UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE = (1 << 1),
    UCP_EP_PARAM_FIELD_ERR_HANDLER = (1 << 2),
    UCP_EP_PARAM_FIELD_USER_DATA = (1 << 3),
    UCP_EP_PARAM_FIELD_SOCK_ADDR = (1 << 4),
    UCP_EP_PARAM_FIELD_FLAGS = (1 << 5),
    UCP_EP_PARAM_FIELD_CONN_REQUEST = (1 << 6),
    UCP_EP_PARAM_FIELD_NAME = (1 << 7),
    UCP_EP_PARAM_FIELD_LOCAL_SOCK_ADDR = (1 << 8),
};

/** Bits of `ucp_ep_params_t.flags`. */
enum ucp_ep_params_flags_field {
    /** Connect to the listener at `sockaddr`. */
    UCP_EP_PARAMS_FLAGS_CLIENT_SERVER = (1 << 0),
    /** An endpoint to its own worker pairs with a second one, not with itself. */
    UCP_EP_PARAMS_FLAGS_NO_LOOPBACK = (1 << 1),
    /** Tell the listener this worker's `client_id`. */
    UCP_EP_PARAMS_FLAGS_SEND_CLIENT_ID = (1 << 2),
};

/** Bits of `ucp_request_param_t.flags` for `ucp_ep_close_nbx`. */
typedef enum UCS_E_WORD {
    /** Cancel what is outstanding instead of waiting for it. */
    UCP_EP_CLOSE_FLAG_FORCE = (1 << 0),
} ucp_ep_close_flags_t;

/** The modes of `ucp_ep_close_nb`. */
enum ucp_ep_close_mode {
    UCP_EP_CLOSE_MODE_FORCE = 0,
    UCP_EP_CLOSE_MODE_FLUSH = 1,
};

/** Bits of `ucp_ep_attr_t.field_mask`. */
enum ucp_ep_attr_field {
    UCP_EP_ATTR_FIELD_NAME = (1 << 0),
    UCP_EP_ATTR_FIELD_LOCAL_SOCKADDR = (1 << 1),
    UCP_EP_ATTR_FIELD_REMOTE_SOCKADDR = (1 << 2),
    UCP_EP_ATTR_FIELD_TRANSPORTS = (1 << 3),
    UCP_EP_ATTR_FIELD_USER_DATA = (1 << 4),
};

/** Bits of `ucp_ep_evaluate_perf_param_t.field_mask`. */
enum UCS_E_WORD ucp_ep_perf_param_field {
    UCP_EP_PERF_PARAM_FIELD_MESSAGE_SIZE = (1 << 0),
};

/** Bits of `ucp_ep_evaluate_perf_attr_t.field_mask`. */
enum UCS_E_WORD ucp_ep_perf_attr_field {
    UCP_EP_PERF_ATTR_FIELD_ESTIMATED_TIME = (1 << 0),
};

/** Bits of `ucp_listener_params_t.field_mask`. */
enum ucp_listener_params_field {
    UCP_LISTENER_PARAM_FIELD_SOCK_ADDR = (1 << 0),
    UCP_LISTENER_PARAM_FIELD_ACCEPT_HANDLER = (1 << 1),
    UCP_LISTENER_PARAM_FIELD_CONN_HANDLER = (1 << 2),
};

/** Bits of `ucp_listener_attr_t.field_mask`. */
enum ucp_listener_attr_field {
    UCP_LISTENER_ATTR_FIELD_SOCKADDR = (1 << 0),
};

/** Bits of `ucp_conn_request_attr_t.field_mask`. */
enum ucp_conn_request_attr_field {
    UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ADDR = (1 << 0),
    UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ID = (1 << 1),
};

/** Bits of `ucp_mem_map_params_t.field_mask`. */
enum ucp_mem_map_params_field {
    UCP_MEM_MAP_PARAM_FIELD_ADDRESS = (1 << 0),
    UCP_MEM_MAP_PARAM_FIELD_LENGTH = (1 << 1),
    UCP_MEM_MAP_PARAM_FIELD_FLAGS = (1 << 2),
    UCP_MEM_MAP_PARAM_FIELD_PROT = (1 << 3),
    UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE = (1 << 4),
    UCP_MEM_MAP_PARAM_FIELD_EXPORTED_MEMH_BUFFER = (1 << 5),
};

/** Bits of `ucp_mem_map_params_t.flags`. */
enum ucp_mem_map_flags {
    /** Pages may be brought in on first use. */
    UCP_MEM_MAP_NONBLOCK = (1 << 0),
    /** The library provides the memory, and frees it on unmap. */
    UCP_MEM_MAP_ALLOCATE = (1 << 1),
    /** With `UCP_MEM_MAP_ALLOCATE`: put it exactly at `address`, a page boundary. */
    UCP_MEM_MAP_FIXED = (1 << 2),
    /** A hint: peers map alike, and their keys will be compared. */
    UCP_MEM_MAP_SYMMETRIC_RKEY = (1 << 3),
    /** Keep the pages resident. */
    UCP_MEM_MAP_LOCK = (1 << 4),
};

/** Bits of `ucp_mem_map_params_t.prot`. */
enum ucp_mem_map_prot {
    UCP_MEM_MAP_PROT_LOCAL_READ = (1 << 0),
    UCP_MEM_MAP_PROT_LOCAL_WRITE = (1 << 1),
    UCP_MEM_MAP_PROT_REMOTE_READ = (1 << 8),
    UCP_MEM_MAP_PROT_REMOTE_WRITE = (1 << 9),
};

/** Bits of `ucp_mem_attr_t.field_mask`. */
enum ucp_mem_attr_field {
    UCP_MEM_ATTR_FIELD_ADDRESS = (1 << 0),
    UCP_MEM_ATTR_FIELD_LENGTH = (1 << 1),
    UCP_MEM_ATTR_FIELD_MEM_TYPE = (1 << 2),
};

/** How memory is about to be used. */
enum UCS_E_WORD ucp_mem_advice {
    UCP_MADV_NORMAL = 0,
    /** Soon, so bringing the pages in now pays. */
    UCP_MADV_WILLNEED = 1,
};

/** Bits of `ucp_mem_advise_params_t.field_mask`. */
enum ucp_mem_advise_params_field {
    UCP_MEM_ADVISE_PARAM_FIELD_ADDRESS = (1 << 0),
    UCP_MEM_ADVISE_PARAM_FIELD_LENGTH = (1 << 1),
    UCP_MEM_ADVISE_PARAM_FIELD_ADVICE = (1 << 2),
};

/** Bits of `ucp_memh_pack_params_t.field_mask`. */
enum ucp_memh_pack_params_field {
    UCP_MEMH_PACK_PARAM_FIELD_FLAGS = (1 << 0),
};

/** Bits of `ucp_memh_pack_params_t.flags`. */
enum ucp_memh_pack_flags {
    /** Pack for a peer's `ucp_mem_map`, not as a remote key. */
    UCP_MEMH_PACK_FLAG_EXPORT = (1 << 0),
};

/** The classes of datatype, and how to take one out of a `ucp_datatype_t`. */
enum ucp_dt_type {
    UCP_DATATYPE_CONTIG = 0,
    /** Reserved: no call takes it. */
    UCP_DATATYPE_STRIDED = 1,
    /** The buffer is an array of `ucp_dt_iov_t`. */
    UCP_DATATYPE_IOV = 2,
    /** The buffer is a `ucp_dt_local_sgl_t`. */
    UCP_DATATYPE_SGL = 4,
    /** The caller's own functions pack and unpack it. */
    UCP_DATATYPE_GENERIC = 7,
    UCP_DATATYPE_SHIFT = 3,
    UCP_DATATYPE_CLASS_MASK = ((1 << UCP_DATATYPE_SHIFT) - 1),
};

/** Bits of `ucp_dt_local_sgl_t.field_mask`. */
enum ucp_dt_local_sgl_field {
    UCP_DT_LOCAL_SGL_FIELD_BUFFERS = (1 << 0),
    UCP_DT_LOCAL_SGL_FIELD_LENGTHS = (1 << 1),
    UCP_DT_LOCAL_SGL_FIELD_MEMHS = (1 << 2),
    UCP_DT_LOCAL_SGL_FIELD_COUNTS = (1 << 3),
    UCP_DT_LOCAL_SGL_FIELD_STRIDES = (1 << 4),
};

/** Bits of `ucp_dt_remote_sgl_t.field_mask`. */
enum ucp_dt_remote_sgl_field {
    UCP_DT_REMOTE_SGL_FIELD_REMOTE_ADDRS = (1 << 0),
    UCP_DT_REMOTE_SGL_FIELD_LENGTHS = (1 << 1),
    UCP_DT_REMOTE_SGL_FIELD_RKEYS = (1 << 2),
};

/** Bits of `ucp_datatype_attr_t.field_mask`. */
enum ucp_datatype_attr_field {
    UCP_DATATYPE_ATTR_FIELD_PACKED_SIZE = (1 << 0),
    UCP_DATATYPE_ATTR_FIELD_BUFFER = (1 << 1),
    UCP_DATATYPE_ATTR_FIELD_COUNT = (1 << 2),
};

/** Flags for receiving from a stream. */
typedef enum UCS_E_WORD {
    /** Complete only once the buffer is full. */
    UCP_STREAM_RECV_FLAG_WAITALL = (1 << 0),
} ucp_stream_recv_flags_t;

/** Flags for sending an active message. */
enum ucp_send_am_flags {
    /** Give the handler an endpoint back to the sender. */
    UCP_AM_SEND_FLAG_REPLY = (1 << 0),
    /** The payload travels with the header, whatever its size. */
    UCP_AM_SEND_FLAG_EAGER = (1 << 1),
    /** The payload waits until the receiver asks for it. */
    UCP_AM_SEND_FLAG_RNDV = (1 << 2),
    /** The header's memory may be reused once the call returns. */
    UCP_AM_SEND_FLAG_COPY_HEADER = (1 << 3),
    UCP_AM_SEND_REPLY = UCP_AM_SEND_FLAG_REPLY,
};

/** Flags for setting a handler. */
enum ucp_am_cb_flags {
    /** One call for each message, however it was cut on the way. */
    UCP_AM_FLAG_WHOLE_MSG = (1 << 0),
    /** Every eager payload may be kept after the handler returns. */
    UCP_AM_FLAG_PERSISTENT_DATA = (1 << 1),
};

/** The `flags` that a `ucp_am_callback_t` gets. */
enum ucp_cb_param_flags {
    /** Returning `UCS_INPROGRESS` keeps the data until `ucp_am_data_release`. */
    UCP_CB_PARAM_FLAG_DATA = (1 << 0),
};

/** Bits of `ucp_am_recv_param_t.recv_attr`. */
typedef enum UCS_E_WORD {
    UCP_AM_RECV_ATTR_FIELD_REPLY_EP = (1 << 0),
    /** Returning `UCS_INPROGRESS` keeps the data until `ucp_am_data_release`. */
    UCP_AM_RECV_ATTR_FLAG_DATA = (1 << 16),
    /** `data` is no payload, but a ticket for `ucp_am_recv_data_nbx`. */
    UCP_AM_RECV_ATTR_FLAG_RNDV = (1 << 17),
} ucp_am_recv_attr_t;

/** Bits of `ucp_am_handler_param_t.field_mask`. */
enum ucp_am_handler_param_field {
    UCP_AM_HANDLER_PARAM_FIELD_ID = (1 << 0),
    UCP_AM_HANDLER_PARAM_FIELD_FLAGS = (1 << 1),
    UCP_AM_HANDLER_PARAM_FIELD_CB = (1 << 2),
    UCP_AM_HANDLER_PARAM_FIELD_ARG = (1 << 3),
};

/** The operations of `ucp_atomic_op_nbx`. */
typedef enum UCS_E_WORD {
    UCP_ATOMIC_OP_ADD = 0,
    UCP_ATOMIC_OP_SWAP = 1,
    /** Compares with the operand. The reply buffer brings the new value and takes the old. */
    UCP_ATOMIC_OP_CSWAP = 2,
    UCP_ATOMIC_OP_AND = 3,
    UCP_ATOMIC_OP_OR = 4,
    UCP_ATOMIC_OP_XOR = 5,
    UCP_ATOMIC_OP_LAST = 6,
} ucp_atomic_op_t;

/** The operations of `ucp_atomic_post`. */
typedef enum UCS_E_WORD {
    UCP_ATOMIC_POST_OP_ADD = 0,
    UCP_ATOMIC_POST_OP_AND = 1,
    UCP_ATOMIC_POST_OP_OR = 2,
    UCP_ATOMIC_POST_OP_XOR = 3,
    UCP_ATOMIC_POST_OP_LAST = 4,
} ucp_atomic_post_op_t;

/** The operations of `ucp_atomic_fetch_nb`. */
typedef enum UCS_E_WORD {
    UCP_ATOMIC_FETCH_OP_FADD = 0,
    UCP_ATOMIC_FETCH_OP_SWAP = 1,
    UCP_ATOMIC_FETCH_OP_CSWAP = 2,
    UCP_ATOMIC_FETCH_OP_FAND = 3,
    UCP_ATOMIC_FETCH_OP_FOR = 4,
    UCP_ATOMIC_FETCH_OP_FXOR = 5,
    UCP_ATOMIC_FETCH_OP_LAST = 6,
} ucp_atomic_fetch_op_t;

/** Bits of `ucp_request_param_t.op_attr_mask`. */
typedef enum UCS_E_WORD {
    UCP_OP_ATTR_FIELD_REQUEST = (1 << 0),
    UCP_OP_ATTR_FIELD_CALLBACK = (1 << 1),
    UCP_OP_ATTR_FIELD_USER_DATA = (1 << 2),
    UCP_OP_ATTR_FIELD_DATATYPE = (1 << 3),
    UCP_OP_ATTR_FIELD_FLAGS = (1 << 4),
    UCP_OP_ATTR_FIELD_REPLY_BUFFER = (1 << 5),
    UCP_OP_ATTR_FIELD_MEMORY_TYPE = (1 << 6),
    UCP_OP_ATTR_FIELD_RECV_INFO = (1 << 7),
    UCP_OP_ATTR_FIELD_MEMH = (1 << 8),
    UCP_OP_ATTR_FIELD_REMOTE_DATATYPE = (1 << 9),
    UCP_OP_ATTR_FIELD_REMOTE = (1 << 10),
    UCP_OP_ATTR_FIELD_REMOTE_COUNT = (1 << 11),
    /** Return a request even if the work is already done. */
    UCP_OP_ATTR_FLAG_NO_IMM_CMPL = (1 << 16),
    /** A hint: getting the buffer back matters more than delivery time. */
    UCP_OP_ATTR_FLAG_FAST_CMPL = (1 << 17),
    /** Finish within the call, or fail with `UCS_ERR_NO_RESOURCE`. */
    UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL = (1 << 18),
    /** A hint: more operations follow at once. */
    UCP_OP_ATTR_FLAG_MULTI_SEND = (1 << 19),
} ucp_op_attr_t;

/** Bits of `ucp_request_attr_t.field_mask`. */
enum ucp_req_attr_field {
    UCP_REQUEST_ATTR_FIELD_INFO_STRING = (1 << 0),
    UCP_REQUEST_ATTR_FIELD_INFO_STRING_SIZE = (1 << 1),
    UCP_REQUEST_ATTR_FIELD_STATUS = (1 << 2),
    UCP_REQUEST_ATTR_FIELD_MEM_TYPE = (1 << 3),
};

struct ucp_address;

struct ucp_config;

struct ucp_conn_request;

struct ucp_context;

struct ucp_device_local_mem_list;

struct ucp_device_remote_mem_list;

struct ucp_ep;

struct ucp_listener;

struct ucp_mem;

struct ucp_recv_desc;

struct ucp_rkey;

struct ucp_worker;

/** One instance of the library: its settings, transports and registered memory. */
typedef struct ucp_context *ucp_context_h;

/** Settings from which a context is made. */
typedef struct ucp_config ucp_config_t;

/** A progress engine with its own endpoints and receive queues. */
typedef struct ucp_worker *ucp_worker_h;

/** The bytes by which a worker is reached. They may be copied to any process. */
typedef struct ucp_address ucp_address_t;

/** A connection from one worker to another. */
typedef struct ucp_ep *ucp_ep_h;

/** A socket address on which a worker takes clients. */
typedef struct ucp_listener *ucp_listener_h;

/** A client that waits to be accepted or rejected. */
typedef struct ucp_conn_request *ucp_conn_request_h;

/** A registered range of local memory. */
typedef struct ucp_mem *ucp_mem_h;

/** The right to reach a range of a peer's memory. */
typedef struct ucp_rkey *ucp_rkey_h;

/** A tagged message that a probe has found. */
typedef struct ucp_recv_desc *ucp_tag_message_h;

/** Part of the GPU device API, which Ferrolane does not offer. */
typedef struct ucp_device_local_mem_list *ucp_device_local_mem_list_h;

/** Part of the GPU device API, which Ferrolane does not offer. */
typedef struct ucp_device_remote_mem_list *ucp_device_remote_mem_list_h;

/** Prepares the caller's part of a request. It runs once per pool slot, not once per operation. */
typedef void (*ucp_request_init_callback_t)(void *request);

/** Undoes `request_init` when the slot's memory is given back. */
typedef void (*ucp_request_cleanup_callback_t)(void *request);

/** Arguments for making a context. */
struct ucp_params {
    /** Only fields whose bit is set are read. The same holds for every mask in this API. */
    uint64_t field_mask;
    /** Bits of `ucp_feature`. Mandatory. */
    uint64_t features;
    /** Bytes for the caller's own use at the address of each request. */
    size_t request_size;
    ucp_request_init_callback_t request_init;
    ucp_request_cleanup_callback_t request_cleanup;
    /** The bits of a tag that identify its sender. */
    uint64_t tag_sender_mask;
    /** Non-zero if this context's workers run on several threads. */
    int mt_workers_shared;
    /** A hint: how many endpoints there will be. */
    size_t estimated_num_eps;
    /** A hint: how many processes share this host. */
    size_t estimated_num_ppn;
    /** A label for diagnostics. */
    const char *name;
    /** A hint: this process's rank on its host. */
    size_t node_local_id;
};

typedef struct ucp_params ucp_params_t;

/** Facts about the library itself. */
struct ucp_lib_attr {
    uint64_t field_mask;
    ucs_thread_mode_t max_thread_level;
};

typedef struct ucp_lib_attr ucp_lib_attr_t;

/** Facts about a context. The caller sets the mask, and the library fills those fields. */
struct ucp_context_attr {
    uint64_t field_mask;
    /** Bytes that must precede the address of a request that the caller supplies. */
    size_t request_size;
    ucs_thread_mode_t thread_mode;
    /** Bit n is set if memory type n can be used. */
    uint64_t memory_types;
    char name[UCP_ENTITY_NAME_MAX];
    size_t device_counter_size;
};

typedef struct ucp_context_attr ucp_context_attr_t;

typedef enum ucp_wakeup_event_types ucp_wakeup_event_t;

/** Arguments for making a worker. */
struct ucp_worker_params {
    uint64_t field_mask;
    ucs_thread_mode_t thread_mode;
    /** A hint: the processors on which the worker will run. */
    ucs_cpu_set_t cpu_mask;
    /** Bits of `ucp_wakeup_event_t`. */
    unsigned int events;
    /** What epoll hands back for this worker's events on `event_fd`. */
    void *user_data;
    /** An epoll descriptor of the caller's, to which the worker adds itself. */
    int event_fd;
    uint64_t flags;
    /** A label for diagnostics. */
    const char *name;
    /** A power of two to which active message payloads are aligned. */
    size_t am_alignment;
    /** What servers learn under `UCP_EP_PARAMS_FLAGS_SEND_CLIENT_ID`. */
    uint64_t client_id;
};

typedef struct ucp_worker_params ucp_worker_params_t;

/** Facts about a worker. */
struct ucp_worker_attr {
    uint64_t field_mask;
    ucs_thread_mode_t thread_mode;
    /** An input: the kind of address that is wanted. */
    uint32_t address_flags;
    /** The caller gives it back with `ucp_worker_release_address`. */
    ucp_address_t *address;
    size_t address_length;
    /** The longest header that an active message may carry. */
    size_t max_am_header;
    char name[UCP_ENTITY_NAME_MAX];
    /** The room that `ucp_request_query` needs for its text. */
    size_t max_debug_string;
};

typedef struct ucp_worker_attr ucp_worker_attr_t;

/** Facts about a worker's address. */
struct ucp_worker_address_attr {
    uint64_t field_mask;
    /** Equal in all addresses of one worker. */
    uint64_t worker_uid;
};

typedef struct ucp_worker_address_attr ucp_worker_address_attr_t;

/** Reports that an endpoint has failed. The endpoint must still be closed. */
typedef void (*ucp_err_handler_cb_t)(void *arg, ucp_ep_h ep, ucs_status_t status);

/** An error callback with its argument. */
struct ucp_err_handler {
    ucp_err_handler_cb_t cb;
    void *arg;
};

typedef struct ucp_err_handler ucp_err_handler_t;

/**
 * Arguments for making an endpoint. One of `address`, `sockaddr` and `conn_request` names the
 * peer.
 */
struct ucp_ep_params {
    uint64_t field_mask;
    const ucp_address_t *address;
    ucp_err_handling_mode_t err_mode;
    ucp_err_handler_t err_handler;
    /** Comes back from `ucp_ep_query` and `ucp_stream_worker_poll`. */
    void *user_data;
    unsigned int flags;
    ucs_sock_addr_t sockaddr;
    ucp_conn_request_h conn_request;
    /** A label for diagnostics. */
    const char *name;
    /** The address from which a client connects. */
    ucs_sock_addr_t local_sockaddr;
};

typedef struct ucp_ep_params ucp_ep_params_t;

/** One lane of an endpoint. The library owns the strings. */
typedef struct {
    const char *transport_name;
    const char *device_name;
} ucp_transport_entry_t;

/** The caller's array for the lanes of an endpoint. */
typedef struct {
    ucp_transport_entry_t *entries;
    /** The array's capacity going in, and the number filled coming out. */
    unsigned int num_entries;
    /** The caller's `sizeof(ucp_transport_entry_t)`. */
    size_t entry_size;
} ucp_transports_t;

/** Facts about an endpoint. It has socket addresses only if it came about through a listener. */
struct ucp_ep_attr {
    uint64_t field_mask;
    char name[UCP_ENTITY_NAME_MAX];
    ucs_sockaddr_storage_t local_sockaddr;
    ucs_sockaddr_storage_t remote_sockaddr;
    ucp_transports_t transports;
    void *user_data;
};

typedef struct ucp_ep_attr ucp_ep_attr_t;

typedef enum ucp_ep_perf_param_field ucp_ep_perf_param_field_t;

/** The transfer whose cost is asked for. */
typedef struct {
    uint64_t field_mask;
    size_t message_size;
} ucp_ep_evaluate_perf_param_t;

typedef enum ucp_ep_perf_attr_field ucp_ep_perf_attr_field_t;

/** The expected cost of a transfer. */
typedef struct {
    uint64_t field_mask;
    /** In seconds. */
    double estimated_time;
} ucp_ep_evaluate_perf_attr_t;

/** Hands over the endpoint of a client that has already been accepted. */
typedef void (*ucp_listener_accept_callback_t)(ucp_ep_h ep, void *arg);

/** An accept callback with its argument. New code uses `ucp_listener_conn_handler_t`. */
struct ucp_listener_accept_handler {
    ucp_listener_accept_callback_t cb;
    void *arg;
};

typedef struct ucp_listener_accept_handler ucp_listener_accept_handler_t;

/** Announces a client, which must go to `ucp_ep_create` or `ucp_listener_reject`. */
typedef void (*ucp_listener_conn_callback_t)(ucp_conn_request_h conn_request, void *arg);

/** A connection callback with its argument. */
struct ucp_listener_conn_handler {
    ucp_listener_conn_callback_t cb;
    void *arg;
};

typedef struct ucp_listener_conn_handler ucp_listener_conn_handler_t;

/** Arguments for making a listener: an address, and one of the two handlers. */
struct ucp_listener_params {
    uint64_t field_mask;
    ucs_sock_addr_t sockaddr;
    ucp_listener_accept_handler_t accept_handler;
    ucp_listener_conn_handler_t conn_handler;
};

typedef struct ucp_listener_params ucp_listener_params_t;

/** Facts about a listener. */
struct ucp_listener_attr {
    uint64_t field_mask;
    /** Holds the real port if port 0 was asked for. */
    ucs_sockaddr_storage_t sockaddr;
};

typedef struct ucp_listener_attr ucp_listener_attr_t;

/** Facts about a waiting client. */
struct ucp_conn_request_attr {
    uint64_t field_mask;
    ucs_sockaddr_storage_t client_address;
    uint64_t client_id;
};

typedef struct ucp_conn_request_attr ucp_conn_request_attr_t;

/** Arguments for registering or allocating memory. */
struct ucp_mem_map_params {
    uint64_t field_mask;
    void *address;
    size_t length;
    unsigned int flags;
    /** Without it, every access is allowed. */
    unsigned int prot;
    ucs_memory_type_t memory_type;
    /** What `ucp_memh_pack` made under `UCP_MEMH_PACK_FLAG_EXPORT`. */
    const void *exported_memh_buffer;
};

typedef struct ucp_mem_map_params ucp_mem_map_params_t;

/** Facts about registered memory. */
struct ucp_mem_attr {
    uint64_t field_mask;
    void *address;
    size_t length;
    ucs_memory_type_t mem_type;
};

typedef struct ucp_mem_attr ucp_mem_attr_t;

typedef enum ucp_mem_advice ucp_mem_advice_t;

/** Advice on a part of a registered range. */
struct ucp_mem_advise_params {
    uint64_t field_mask;
    void *address;
    size_t length;
    ucp_mem_advice_t advice;
};

typedef struct ucp_mem_advise_params ucp_mem_advise_params_t;

/** Arguments for packing a memory handle. */
struct ucp_memh_pack_params {
    uint64_t field_mask;
    uint64_t flags;
};

typedef struct ucp_memh_pack_params ucp_memh_pack_params_t;

/** Arguments for freeing a packed handle. The mask has no bits yet. */
struct ucp_memh_buffer_release_params {
    uint64_t field_mask;
};

typedef struct ucp_memh_buffer_release_params ucp_memh_buffer_release_params_t;

/** Arguments for ordering two remote keys. The mask has no bits yet. */
struct ucp_rkey_compare_params {
    uint64_t field_mask;
};

typedef struct ucp_rkey_compare_params ucp_rkey_compare_params_t;

/** A class from `ucp_dt_type` in the low bits, and that class's detail above them. */
typedef uint64_t ucp_datatype_t;

/** One piece of a scattered buffer. It may be empty. */
struct ucp_dt_iov {
    void *buffer;
    size_t length;
};

typedef struct ucp_dt_iov ucp_dt_iov_t;

/** The local side of a scatter-gather transfer, as parallel arrays. */
typedef struct {
    uint64_t field_mask;
    void *const *buffers;
    const size_t *lengths;
    const ucp_mem_h *memhs;
    const size_t *counts;
    const size_t *strides;
} ucp_dt_local_sgl_t;

/** The peer's side of a scatter-gather transfer, as parallel arrays. */
typedef struct {
    uint64_t field_mask;
    const uint64_t *remote_addrs;
    const size_t *lengths;
    const ucp_rkey_h *rkeys;
} ucp_dt_remote_sgl_t;

/** The functions behind a generic datatype. */
struct ucp_generic_dt_ops {
    /** Begins a send, and returns the state that the later calls get. */
    void *(*start_pack)(void *context, const void *buffer, size_t count);
    /** Begins a receive in the same way. */
    void *(*start_unpack)(void *context, void *buffer, size_t count);
    /** Returns how many bytes the whole buffer packs into. */
    size_t (*packed_size)(void *state);
    /** Writes packed bytes from `offset` on, and returns how many: possibly fewer than fit. */
    size_t (*pack)(void *state, size_t offset, void *dest, size_t max_length);
    /** Takes in the packed bytes that belong at `offset`. An error fails the receive. */
    ucs_status_t (*unpack)(void *state, size_t offset, const void *src, size_t length);
    /** Ends what one of the start functions began. */
    void (*finish)(void *state);
};

typedef struct ucp_generic_dt_ops ucp_generic_dt_ops_t;

/** Asks how many bytes a buffer of some datatype packs into. */
struct ucp_datatype_attr {
    uint64_t field_mask;
    /** The answer. */
    size_t packed_size;
    const void *buffer;
    /** Without it, one element. */
    size_t count;
};

typedef struct ucp_datatype_attr ucp_datatype_attr_t;

/** What a receive is matched on, under its mask. */
typedef uint64_t ucp_tag_t;

/** Describes a matched message. */
struct ucp_tag_recv_info {
    ucp_tag_t sender_tag;
    /** In bytes, as sent: after a truncation it exceeds the buffer. */
    size_t length;
};

typedef struct ucp_tag_recv_info ucp_tag_recv_info_t;

/** Completes a receive that an `_nb` call posted. */
typedef void (*ucp_tag_recv_callback_t)(void *request,
                                        ucs_status_t status,
                                        ucp_tag_recv_info_t *info);

/** Completes a receive that an `_nbx` call posted. */
typedef void (*ucp_tag_recv_nbx_callback_t)(void *request,
                                            ucs_status_t status,
                                            const ucp_tag_recv_info_t *tag_info,
                                            void *user_data);

/** Completes `ucp_stream_recv_nb`, with the number of bytes delivered. */
typedef void (*ucp_stream_recv_callback_t)(void *request, ucs_status_t status, size_t length);

/** Completes `ucp_stream_recv_nbx`, with the number of bytes delivered. */
typedef void (*ucp_stream_recv_nbx_callback_t)(void *request,
                                               ucs_status_t status,
                                               size_t length,
                                               void *user_data);

/** An endpoint on which stream data waits. */
struct ucp_stream_poll_ep {
    ucp_ep_h ep;
    void *user_data;
    unsigned int flags;
    uint8_t reserved[16];
};

typedef struct ucp_stream_poll_ep ucp_stream_poll_ep_t;

/** Tells a handler how its message came. */
struct ucp_am_recv_param {
    uint64_t recv_attr;
    ucp_ep_h reply_ep;
};

typedef struct ucp_am_recv_param ucp_am_recv_param_t;

/** A handler for `ucp_worker_set_am_handler`. */
typedef ucs_status_t (*ucp_am_callback_t)(void *arg,
                                          void *data,
                                          size_t length,
                                          ucp_ep_h reply_ep,
                                          unsigned int flags);

/** A handler for `ucp_worker_set_am_recv_handler`. The header is gone once it returns. */
typedef ucs_status_t (*ucp_am_recv_callback_t)(void *arg,
                                               const void *header,
                                               size_t header_length,
                                               void *data,
                                               size_t length,
                                               const ucp_am_recv_param_t *param);

/** Completes `ucp_am_recv_data_nbx`, with the number of bytes delivered. */
typedef void (*ucp_am_recv_data_nbx_callback_t)(void *request,
                                                ucs_status_t status,
                                                size_t length,
                                                void *user_data);

/** Binds a handler to a message id. */
struct ucp_am_handler_param {
    uint64_t field_mask;
    unsigned int id;
    /** Bits of `ucp_am_cb_flags`. */
    uint32_t flags;
    /** Null removes the handler. */
    ucp_am_recv_callback_t cb;
    void *arg;
};

typedef struct ucp_am_handler_param ucp_am_handler_param_t;

/** Completes a send, a remote access or a flush that an `_nb` call began. */
typedef void (*ucp_send_callback_t)(void *request, ucs_status_t status);

/** Completes a send, a remote access, a flush or a close that an `_nbx` call began. */
typedef void (*ucp_send_nbx_callback_t)(void *request, ucs_status_t status, void *user_data);

/** The completion callback. The call that takes it decides which member counts. */
typedef union {
    ucp_send_nbx_callback_t send;
    ucp_tag_recv_nbx_callback_t recv;
    ucp_stream_recv_nbx_callback_t recv_stream;
    ucp_am_recv_data_nbx_callback_t recv_am;
} ucp_request_callback_t;

/** Where a receive that finishes within the call leaves its result. */
typedef union {
    size_t *length;
    ucp_tag_recv_info_t *tag_info;
} ucp_request_recv_info_t;

/** The options of an `_nbx` call. A mask of zero means plain bytes and no callback. */
typedef struct {
    uint32_t op_attr_mask;
    /** Their meaning depends on the call. */
    uint32_t flags;
    /** The caller's own request: the address just past `ucp_context_attr_t.request_size` bytes. */
    void *request;
    ucp_request_callback_t cb;
    ucp_datatype_t datatype;
    /** The callback's last argument. */
    void *user_data;
    /** Where a fetching atomic leaves the old value. */
    void *reply_buffer;
    ucs_memory_type_t memory_type;
    ucp_request_recv_info_t recv_info;
    /** A registration that covers the buffer. */
    ucp_mem_h memh;
    ucp_datatype_t remote_datatype;
    /** The peer's side of the transfer, in the form that `remote_datatype` names. */
    const void *remote;
    size_t remote_count;
} ucp_request_param_t;

/** Facts about a request. */
typedef struct {
    uint64_t field_mask;
    /** The caller's buffer for a description. */
    char *debug_string;
    size_t debug_string_size;
    ucs_status_t status;
    ucs_memory_type_t mem_type;
} ucp_request_attr_t;

#define UCP_REMOTE_ADDR_INVALID UINT64_MAX
#define UCP_RKEY_INVALID NULL
typedef enum ucp_req_attr_field ucp_req_attr_field;

#endif
