/* The UCP API: tagged and active messages, streams, remote memory and atomics.
 * Written by `make headers` from ffi/src: make changes there. */

#ifndef UCP_API_UCP_H
#define UCP_API_UCP_H

#include <ucp/api/ucp_def.h>
#include <ucp/api/ucp_compat.h>
#include <ucp/api/ucp_version.h>

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/** Sets or removes the handler for an id. It runs inside `ucp_worker_progress`. */
ucs_status_t ucp_worker_set_am_recv_handler(ucp_worker_h worker,
                                            const ucp_am_handler_param_t *param);

/** Has the peer run its handler for `id`. `param->flags` takes bits of `ucp_send_am_flags`. */
ucs_status_ptr_t ucp_am_send_nbx(ucp_ep_h ep,
                                 unsigned int id,
                                 const void *header,
                                 size_t header_length,
                                 const void *buffer,
                                 size_t count,
                                 const ucp_request_param_t *param);

/**
 * Receives the data that a handler got with `UCP_AM_RECV_ATTR_FLAG_DATA` or `_RNDV`, and releases
 * `data_desc`. A rendezvous always gives a request.
 */
ucs_status_ptr_t ucp_am_recv_data_nbx(ucp_worker_h worker,
                                      void *data_desc,
                                      void *buffer,
                                      size_t count,
                                      const ucp_request_param_t *param);

/** Gives back data that a handler kept by returning `UCS_INPROGRESS`. */
void ucp_am_data_release(ucp_worker_h worker, void *data);

/** Frees an address that the worker gave. Copies of it stay valid. */
void ucp_worker_release_address(ucp_worker_h worker, ucp_address_t *address);

/** Fills in the fields that `attr->field_mask` names. */
ucs_status_t ucp_worker_address_query(ucp_address_t *address, ucp_worker_address_attr_t *attr);

/**
 * Applies an atomic operation to one word of 4 or 8 bytes, as `param->datatype` says.
 *
 * The operand in `buffer` is copied. With a `reply_buffer` the old value is fetched; without one,
 * only a flush tells that the operation has taken effect.
 */
ucs_status_ptr_t ucp_atomic_op_nbx(ucp_ep_h ep,
                                   ucp_atomic_op_t opcode,
                                   const void *buffer,
                                   size_t count,
                                   uint64_t remote_addr,
                                   ucp_rkey_h rkey,
                                   const ucp_request_param_t *param);

/** What `ucp_init` calls, with the version of the headers that the program was built with. */
ucs_status_t ucp_init_version(unsigned int api_major_version,
                              unsigned int api_minor_version,
                              const ucp_params_t *params,
                              const ucp_config_t *config,
                              ucp_context_h *context_p);

/** Ends a context. Its remaining workers end too, and its mapped memory is closed to peers. */
void ucp_cleanup(ucp_context_h context_p);

/** Fills in the fields that `attr->field_mask` names. */
ucs_status_t ucp_context_query(ucp_context_h context_p, ucp_context_attr_t *attr);

/**
 * Makes a datatype that the functions in `ops` pack and unpack. The table is copied, and `context`
 * is passed to the two start functions.
 */
ucs_status_t ucp_dt_create_generic(const ucp_generic_dt_ops_t *ops,
                                   void *context,
                                   ucp_datatype_t *datatype_p);

/**
 * Frees a generic datatype. Operations that have started go on. Other datatypes are passed over.
 */
void ucp_dt_destroy(ucp_datatype_t datatype);

/** Works out how many bytes a buffer packs into. Only a contiguous datatype needs no `buffer`. */
ucs_status_t ucp_dt_query(ucp_datatype_t datatype, ucp_datatype_attr_t *attr);

/** Makes an endpoint without waiting for the peer. It takes operations at once. */
ucs_status_t ucp_ep_create(ucp_worker_h worker, const ucp_ep_params_t *params, ucp_ep_h *ep_p);

/**
 * Fills in the fields that `attr->field_mask` names. Asking for socket addresses that the endpoint
 * does not have gives `UCS_ERR_NOT_CONNECTED`.
 */
ucs_status_t ucp_ep_query(ucp_ep_h ep, ucp_ep_attr_t *attr);

/** Estimates how long a message takes, from typical figures for the endpoint's transport. */
ucs_status_t ucp_ep_evaluate_perf(ucp_ep_h ep,
                                  const ucp_ep_evaluate_perf_param_t *param,
                                  ucp_ep_evaluate_perf_attr_t *attr);

/**
 * Closes an endpoint, which must not be used again.
 *
 * It completes when all that was sent would arrive even if the program exited, or when the peer
 * has gone. With `UCP_EP_CLOSE_FLAG_FORCE`, open operations end with `UCS_ERR_CANCELED` instead.
 */
ucs_status_ptr_t ucp_ep_close_nbx(ucp_ep_h ep, const ucp_request_param_t *param);

/**
 * Completes when the endpoint's earlier puts, gets and atomics have taken effect on both sides.
 */
ucs_status_ptr_t ucp_ep_flush_nbx(ucp_ep_h ep, const ucp_request_param_t *param);

/** Flushes all endpoints of a worker. */
ucs_status_ptr_t ucp_worker_flush_nbx(ucp_worker_h worker, const ucp_request_param_t *param);

/**
 * On each endpoint, later puts, gets and atomics take effect after earlier ones. It does not wait.
 */
ucs_status_t ucp_worker_fence(ucp_worker_h worker);

/** Gives the UCX release whose API this library implements. */
void ucp_get_version(unsigned int *major_version,
                     unsigned int *minor_version,
                     unsigned int *release_number);

/** The numbers of `ucp_get_version` as text, which the library owns. */
const char *ucp_get_version_string(void);

/** Fills in the fields that `attr->field_mask` names. */
ucs_status_t ucp_lib_query(ucp_lib_attr_t *attr);

/**
 * Opens memory to peers, or allocates such memory. Peers on the same host reach allocated memory
 * fastest, since they can map it.
 */
ucs_status_t ucp_mem_map(ucp_context_h context,
                         const ucp_mem_map_params_t *params,
                         ucp_mem_h *memh_p);

/** Closes memory to peers, whose keys stop working, and frees it if the library allocated it. */
ucs_status_t ucp_mem_unmap(ucp_context_h context, ucp_mem_h memh);

/** Fills in the fields that `attr->field_mask` names. The address is the one that was mapped. */
ucs_status_t ucp_mem_query(ucp_mem_h memh, ucp_mem_attr_t *attr);

/** Says how a part of mapped memory is about to be used. All three fields are mandatory. */
ucs_status_t ucp_mem_advise(ucp_context_h context, ucp_mem_h memh, ucp_mem_advise_params_t *params);

/**
 * Packs the key to mapped memory, for peers' `ucp_ep_rkey_unpack`. Whoever has it may reach that
 * memory until it is unmapped. Free the buffer with `ucp_memh_buffer_release`.
 */
ucs_status_t ucp_memh_pack(ucp_mem_h memh,
                           const ucp_memh_pack_params_t *params,
                           void **buffer_p,
                           size_t *buffer_size_p);

/** Frees a packed key. Copies of it stay valid. */
void ucp_memh_buffer_release(void *buffer, const ucp_memh_buffer_release_params_t *params);

/** Makes a peer's packed key usable on an endpoint to that peer, until `ucp_rkey_destroy`. */
ucs_status_t ucp_ep_rkey_unpack(ucp_ep_h ep, const void *rkey_buffer, ucp_rkey_h *rkey_p);

/** Frees a key, and with it the pointers from `ucp_rkey_ptr`. */
void ucp_rkey_destroy(ucp_rkey_h rkey);

/**
 * Gives a local pointer to a remote address. Memory that is not mapped into this process gives
 * `UCS_ERR_UNREACHABLE`.
 */
ucs_status_t ucp_rkey_ptr(ucp_rkey_h rkey, uint64_t raddr, void **addr_p);

/** Orders two keys, as `memcmp` does. They are equal only if they came from one memory handle. */
ucs_status_t ucp_rkey_compare(ucp_worker_h worker,
                              ucp_rkey_h rkey1,
                              ucp_rkey_h rkey2,
                              const ucp_rkey_compare_params_t *params,
                              int *result);

/** Returns `UCS_INPROGRESS`, or how the request has ended. It makes no progress. */
ucs_status_t ucp_request_check_status(void *request);

/** Like `ucp_request_check_status`, and describes the message of a tag receive that has ended. */
ucs_status_t ucp_tag_recv_request_test(void *request, ucp_tag_recv_info_t *info);

/** Like `ucp_request_check_status`, and gives the length of a stream receive that has ended. */
ucs_status_t ucp_stream_recv_request_test(void *request, size_t *length_p);

/** Gives a request back. An operation in flight goes on, but its callback will not run. */
void ucp_request_free(void *request);

/**
 * Asks a send or a receive to end with `UCS_ERR_CANCELED`. If it is too late for that, the
 * operation completes as usual. The callback may run within this call. The request must still be
 * freed.
 */
void ucp_request_cancel(ucp_worker_h worker, void *request);

/** Fills in the fields that `attr->field_mask` names. */
ucs_status_t ucp_request_query(void *request, ucp_request_attr_t *attr);

/**
 * Writes to a peer's memory. Completion frees the buffer; a flush tells that the data has arrived.
 *
 * With `ucp_dt_make_sgl()` on both sides, `param->remote` replaces `remote_addr` and `rkey`.
 */
ucs_status_ptr_t ucp_put_nbx(ucp_ep_h ep,
                             const void *buffer,
                             size_t count,
                             uint64_t remote_addr,
                             ucp_rkey_h rkey,
                             const ucp_request_param_t *param);

/** Reads from a peer's memory. It takes the same datatypes as `ucp_put_nbx`. */
ucs_status_ptr_t ucp_get_nbx(ucp_ep_h ep,
                             void *buffer,
                             size_t count,
                             uint64_t remote_addr,
                             ucp_rkey_h rkey,
                             const ucp_request_param_t *param);

/** Appends bytes to the endpoint's stream. */
ucs_status_ptr_t ucp_stream_send_nbx(ucp_ep_h ep,
                                     const void *buffer,
                                     size_t count,
                                     const ucp_request_param_t *param);

/**
 * Receives at least one whole element, or all under `UCP_STREAM_RECV_FLAG_WAITALL`. If the result
 * is NULL, `length` holds the number of bytes.
 */
ucs_status_ptr_t ucp_stream_recv_nbx(ucp_ep_h ep,
                                     void *buffer,
                                     size_t count,
                                     size_t *length,
                                     const ucp_request_param_t *param);

/**
 * Returns the oldest stream data where it lies, NULL if there is none, or an error. Give the data
 * back with `ucp_stream_data_release`.
 */
ucs_status_ptr_t ucp_stream_recv_data_nb(ucp_ep_h ep, size_t *length);

/** Gives back what `ucp_stream_recv_data_nb` returned. */
void ucp_stream_data_release(ucp_ep_h ep, void *data);

/**
 * Lists endpoints that have got stream data since they were last listed. Returns how many, or a
 * negative status. It has no flags yet.
 */
ssize_t ucp_stream_worker_poll(ucp_worker_h worker,
                               ucp_stream_poll_ep_t *poll_eps,
                               size_t max_eps,
                               unsigned int flags);

/**
 * Receives the oldest message whose tag equals `tag` in the bits of `tag_mask`.
 *
 * If the message is there already, the result is its status and `recv_info` describes it. Under
 * `UCP_OP_ATTR_FLAG_NO_IMM_CMPL` the callback runs within the call instead.
 */
ucs_status_ptr_t ucp_tag_recv_nbx(ucp_worker_h worker,
                                  void *buffer,
                                  size_t count,
                                  ucp_tag_t tag,
                                  ucp_tag_t tag_mask,
                                  const ucp_request_param_t *param);

/**
 * Looks for a message that has arrived, without making progress. Returns NULL if there is none.
 *
 * With `remove`, no other receive can match it, and it must go to `ucp_tag_msg_recv_nbx`.
 */
ucp_tag_message_h ucp_tag_probe_nb(ucp_worker_h worker,
                                   ucp_tag_t tag,
                                   ucp_tag_t tag_mask,
                                   int remove,
                                   ucp_tag_recv_info_t *info);

/** Receives a message that `ucp_tag_probe_nb` has removed. */
ucs_status_ptr_t ucp_tag_msg_recv_nbx(ucp_worker_h worker,
                                      void *buffer,
                                      size_t count,
                                      ucp_tag_message_h message,
                                      const ucp_request_param_t *param);

/**
 * Sends a tagged message. Returns NULL if the buffer is free again, an error, or a request whose
 * callback has not run yet. The other `_nbx` calls answer in the same way.
 */
ucs_status_ptr_t ucp_tag_send_nbx(ucp_ep_h ep,
                                  const void *buffer,
                                  size_t count,
                                  ucp_tag_t tag,
                                  const ucp_request_param_t *param);

/** Like `ucp_tag_send_nbx`, but it completes only after a receive has matched the message. */
ucs_status_ptr_t ucp_tag_send_sync_nbx(ucp_ep_h ep,
                                       const void *buffer,
                                       size_t count,
                                       ucp_tag_t tag,
                                       const ucp_request_param_t *param);

/**
 * Gives a descriptor that turns readable when an armed worker has something to do. The worker owns
 * it. One that was made with an `event_fd` has none.
 */
ucs_status_t ucp_worker_get_efd(ucp_worker_h worker, int *fd);

/**
 * Prepares for a sleep on the worker's descriptor. On `UCS_ERR_BUSY`, make progress and try again.
 */
ucs_status_t ucp_worker_arm(ucp_worker_h worker);

/**
 * Sleeps until the worker has something to do or is signalled. Other threads may use it meanwhile.
 */
ucs_status_t ucp_worker_wait(ucp_worker_h worker);

/** Ends the worker's present or next sleep. Any thread may call it, in any thread mode. */
ucs_status_t ucp_worker_signal(ucp_worker_h worker);

/** Pauses a loop that polls `address`. It may return before anything has changed. */
void ucp_worker_wait_mem(ucp_worker_h worker, void *address);

/** Makes a worker, in exactly the thread mode that is asked for. */
ucs_status_t ucp_worker_create(ucp_context_h context,
                               const ucp_worker_params_t *params,
                               ucp_worker_h *worker_p);

/** Ends a worker with its endpoints, listeners and requests. No completion callback runs. */
void ucp_worker_destroy(ucp_worker_h worker);

/**
 * Handles what has arrived, sends what was waiting and runs callbacks, without blocking. Returns
 * zero if there was nothing to do.
 */
unsigned int ucp_worker_progress(ucp_worker_h worker);

/** Fills in the fields that `attr->field_mask` names. */
ucs_status_t ucp_worker_query(ucp_worker_h worker, ucp_worker_attr_t *attr);

/**
 * Reads settings from the `ucx.conf` files, then `filename` if it exists, then the environment.
 *
 * With the `env_prefix` "MPI", `MPI_UCX_TLS` overrides `UCX_TLS`. A value that does not parse
 * gives `UCS_ERR_INVALID_PARAM`. Pass the result to `ucp_config_release` when done.
 *
 * # Safety
 * `env_prefix` and `filename` are each a string or NULL. `config_p` can be written to.
 */
ucs_status_t ucp_config_read(const char *env_prefix, const char *filename, ucp_config_t **config_p);

/**
 * Frees settings. Contexts made from them are not affected.
 *
 * # Safety
 * `config` came from `ucp_config_read` and is not used again.
 */
void ucp_config_release(ucp_config_t *config);

/**
 * Changes one setting, named as "TLS" or "FERROLANE_FAILOVER".
 *
 * A setting of UCX that has no effect here is accepted. An unknown name or a value that does not
 * parse gives `UCS_ERR_INVALID_PARAM` and changes nothing.
 *
 * # Safety
 * `config` came from `ucp_config_read` and no other thread uses it. `name` and `value` are strings.
 */
ucs_status_t ucp_config_modify(ucp_config_t *config, const char *name, const char *value);

/**
 * Writes settings to `stream`, in the syntax of `ucx.conf`.
 *
 * With `UCS_CONFIG_PRINT_CONFIG` alone, every line is `UCX_NAME=value`. Any further flag adds
 * the `FERROLANE_` settings.
 *
 * # Safety
 * `config` came from `ucp_config_read`, `stream` is open for writing, and `title` is a string or
 * NULL.
 */
void ucp_config_print(const ucp_config_t *config,
                      FILE *stream,
                      const char *title,
                      ucs_config_print_flags_t print_flags);

/** Lists the context's transports and devices, in the shape that Open MPI and UCXX parse. */
void ucp_context_print_info(ucp_context_h context, FILE *stream);

/** Describes a worker and what it holds. */
void ucp_worker_print_info(ucp_worker_h worker, FILE *stream);

/** Describes an endpoint's lanes, and the size at which its sends turn to rendezvous. */
void ucp_ep_print_info(ucp_ep_h ep, FILE *stream);

/**
 * Allocates memory as `mem_spec` says, such as "32768" or "1m,host", describes it and frees it.
 */
void ucp_mem_print_info(const char *mem_spec, ucp_context_h context, FILE *stream);

/**
 * Listens on a socket address. The handler runs inside `ucp_worker_progress`. A port that is taken
 * gives `UCS_ERR_BUSY`.
 */
ucs_status_t ucp_listener_create(ucp_worker_h worker,
                                 const ucp_listener_params_t *params,
                                 ucp_listener_h *listener_p);

/** Stops listening. Endpoints that were accepted go on. */
void ucp_listener_destroy(ucp_listener_h listener);

/** Fills in the fields that `attr->field_mask` names. */
ucs_status_t ucp_listener_query(ucp_listener_h listener, ucp_listener_attr_t *attr);

/**
 * Turns a client away and frees its request. The client's endpoint fails with `UCS_ERR_REJECTED`.
 */
ucs_status_t ucp_listener_reject(ucp_listener_h listener, ucp_conn_request_h conn_request);

/** Fills in the fields that `attr->field_mask` names. A client that sent no id has the id 0. */
ucs_status_t ucp_conn_request_query(ucp_conn_request_h conn_request, ucp_conn_request_attr_t *attr);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#include <ucp/api/ucp_inline.h>

#endif
