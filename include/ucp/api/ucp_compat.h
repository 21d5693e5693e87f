/* The older UCP calls. They work, but new code is better served by those in ucp.h.
 * Written by `make headers` from ffi/src: make changes there. */

#ifndef UCP_API_UCP_COMPAT_H
#define UCP_API_UCP_COMPAT_H

#include <ucp/api/ucp_def.h>

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/** The older form of `ucp_worker_set_am_recv_handler`, without headers and rendezvous. */
ucs_status_t ucp_worker_set_am_handler(ucp_worker_h worker,
                                       uint16_t id,
                                       ucp_am_callback_t cb,
                                       void *arg,
                                       uint32_t flags);

/** The older form of `ucp_am_send_nbx`: always eager, and without a header. */
ucs_status_ptr_t ucp_am_send_nb(ucp_ep_h ep,
                                uint16_t id,
                                const void *buffer,
                                size_t count,
                                ucp_datatype_t datatype,
                                ucp_send_callback_t cb,
                                unsigned int flags);

/** The older way to get the address that `ucp_worker_query` gives. */
ucs_status_t ucp_worker_get_address(ucp_worker_h worker,
                                    ucp_address_t **address_p,
                                    size_t *address_length_p);

/** The older form of `ucp_atomic_op_nbx` without a reply buffer. */
ucs_status_t ucp_atomic_post(ucp_ep_h ep,
                             ucp_atomic_post_op_t opcode,
                             uint64_t value,
                             size_t op_size,
                             uint64_t remote_addr,
                             ucp_rkey_h rkey);

/** The older form of `ucp_atomic_op_nbx` with `result` as the reply buffer. */
ucs_status_ptr_t ucp_atomic_fetch_nb(ucp_ep_h ep,
                                     ucp_atomic_fetch_op_t opcode,
                                     uint64_t value,
                                     void *result,
                                     size_t op_size,
                                     uint64_t remote_addr,
                                     ucp_rkey_h rkey,
                                     ucp_send_callback_t cb);

/** Adds to a word of 4 bytes. A flush tells that it has taken effect. */
ucs_status_t ucp_atomic_add32(ucp_ep_h ep, uint32_t add, uint64_t remote_addr, ucp_rkey_h rkey);

/** Adds to a word of 8 bytes. A flush tells that it has taken effect. */
ucs_status_t ucp_atomic_add64(ucp_ep_h ep, uint64_t add, uint64_t remote_addr, ucp_rkey_h rkey);

/** Adds to a word of 4 bytes, and waits for its old value. */
ucs_status_t ucp_atomic_fadd32(ucp_ep_h ep,
                               uint32_t add,
                               uint64_t remote_addr,
                               ucp_rkey_h rkey,
                               uint32_t *result);

/** Adds to a word of 8 bytes, and waits for its old value. */
ucs_status_t ucp_atomic_fadd64(ucp_ep_h ep,
                               uint64_t add,
                               uint64_t remote_addr,
                               ucp_rkey_h rkey,
                               uint64_t *result);

/** Replaces a word of 4 bytes, and waits for its old value. */
ucs_status_t ucp_atomic_swap32(ucp_ep_h ep,
                               uint32_t swap,
                               uint64_t remote_addr,
                               ucp_rkey_h rkey,
                               uint32_t *result);

/** Replaces a word of 8 bytes, and waits for its old value. */
ucs_status_t ucp_atomic_swap64(ucp_ep_h ep,
                               uint64_t swap,
                               uint64_t remote_addr,
                               ucp_rkey_h rkey,
                               uint64_t *result);

/** Replaces a word of 4 bytes if it equals `compare`, and waits for its old value. */
ucs_status_t ucp_atomic_cswap32(ucp_ep_h ep,
                                uint32_t compare,
                                uint32_t swap,
                                uint64_t remote_addr,
                                ucp_rkey_h rkey,
                                uint32_t *result);

/** Replaces a word of 8 bytes if it equals `compare`, and waits for its old value. */
ucs_status_t ucp_atomic_cswap64(ucp_ep_h ep,
                                uint64_t compare,
                                uint64_t swap,
                                uint64_t remote_addr,
                                ucp_rkey_h rkey,
                                uint64_t *result);

/** Changes an endpoint's error handler, user data or name. It never returns a request. */
ucs_status_ptr_t ucp_ep_modify_nb(ucp_ep_h ep, const ucp_ep_params_t *params);

/** The older form of `ucp_ep_close_nbx`, with a `ucp_ep_close_mode`. */
ucs_status_ptr_t ucp_ep_close_nb(ucp_ep_h ep, unsigned int mode);

/** The same as `ucp_ep_close_nb` with `UCP_EP_CLOSE_MODE_FLUSH`. */
ucs_status_ptr_t ucp_disconnect_nb(ucp_ep_h ep);

/** Like `ucp_disconnect_nb`, but it makes progress until the endpoint is closed. */
void ucp_ep_destroy(ucp_ep_h ep);

/** The older form of `ucp_ep_flush_nbx`. It has no flags yet. */
ucs_status_ptr_t ucp_ep_flush_nb(ucp_ep_h ep, unsigned int flags, ucp_send_callback_t cb);

/** Flushes an endpoint, and makes progress until that has completed. */
ucs_status_t ucp_ep_flush(ucp_ep_h ep);

/** The older form of `ucp_worker_flush_nbx`. It has no flags yet. */
ucs_status_ptr_t ucp_worker_flush_nb(ucp_worker_h worker,
                                     unsigned int flags,
                                     ucp_send_callback_t cb);

/** Flushes a worker, and makes progress until that has completed. */
ucs_status_t ucp_worker_flush(ucp_worker_h worker);

/** The older form of `ucp_memh_pack`. */
ucs_status_t ucp_rkey_pack(ucp_context_h context,
                           ucp_mem_h memh,
                           void **rkey_buffer_p,
                           size_t *size_p);

/** The older form of `ucp_memh_buffer_release`. */
void ucp_rkey_buffer_release(void *rkey_buffer);

/** Returns whether the request has ended, with or without an error. */
int ucp_request_is_completed(void *request);

/** The older form of `ucp_tag_recv_request_test`. It takes any request, and `info` may be NULL. */
ucs_status_t ucp_request_test(void *request, ucp_tag_recv_info_t *info);

/** Like `ucp_request_free`, except that the callback still runs. */
void ucp_request_release(void *request);

/** Always returns NULL. For a request of your own, see `ucp_context_attr_t.request_size`. */
void *ucp_request_alloc(ucp_worker_h worker);

/** The older form of `ucp_put_nbx`. */
ucs_status_ptr_t ucp_put_nb(ucp_ep_h ep,
                            const void *buffer,
                            size_t length,
                            uint64_t remote_addr,
                            ucp_rkey_h rkey,
                            ucp_send_callback_t cb);

/** The older form of `ucp_get_nbx`. */
ucs_status_ptr_t ucp_get_nb(ucp_ep_h ep,
                            void *buffer,
                            size_t length,
                            uint64_t remote_addr,
                            ucp_rkey_h rkey,
                            ucp_send_callback_t cb);

/**
 * A put without a request. After `UCS_INPROGRESS`, the buffer is in use until a flush completes.
 */
ucs_status_t ucp_put_nbi(ucp_ep_h ep,
                         const void *buffer,
                         size_t length,
                         uint64_t remote_addr,
                         ucp_rkey_h rkey);

/** A get without a request. After `UCS_INPROGRESS`, the data is there once a flush completes. */
ucs_status_t ucp_get_nbi(ucp_ep_h ep,
                         void *buffer,
                         size_t length,
                         uint64_t remote_addr,
                         ucp_rkey_h rkey);

/** A put that makes progress until the buffer is free again. */
ucs_status_t ucp_put(ucp_ep_h ep,
                     const void *buffer,
                     size_t length,
                     uint64_t remote_addr,
                     ucp_rkey_h rkey);

/** A get that makes progress until the data is there. */
ucs_status_t ucp_get(ucp_ep_h ep,
                     void *buffer,
                     size_t length,
                     uint64_t remote_addr,
                     ucp_rkey_h rkey);

/** The older form of `ucp_stream_send_nbx`. It has no flags yet. */
ucs_status_ptr_t ucp_stream_send_nb(ucp_ep_h ep,
                                    const void *buffer,
                                    size_t count,
                                    ucp_datatype_t datatype,
                                    ucp_send_callback_t cb,
                                    unsigned int flags);

/** The older form of `ucp_stream_recv_nbx`. */
ucs_status_ptr_t ucp_stream_recv_nb(ucp_ep_h ep,
                                    void *buffer,
                                    size_t count,
                                    ucp_datatype_t datatype,
                                    ucp_stream_recv_callback_t cb,
                                    size_t *length,
                                    unsigned int flags);

/** The older form of `ucp_tag_recv_nbx`. It returns a request even if its callback has run. */
ucs_status_ptr_t ucp_tag_recv_nb(ucp_worker_h worker,
                                 void *buffer,
                                 size_t count,
                                 ucp_datatype_t datatype,
                                 ucp_tag_t tag,
                                 ucp_tag_t tag_mask,
                                 ucp_tag_recv_callback_t cb);

/**
 * Receives with the caller's own request. After `UCS_OK`, the outcome is found in that request.
 */
ucs_status_t ucp_tag_recv_nbr(ucp_worker_h worker,
                              void *buffer,
                              size_t count,
                              ucp_datatype_t datatype,
                              ucp_tag_t tag,
                              ucp_tag_t tag_mask,
                              void *req);

/** The older form of `ucp_tag_msg_recv_nbx`. It returns a request even if its callback has run. */
ucs_status_ptr_t ucp_tag_msg_recv_nb(ucp_worker_h worker,
                                     void *buffer,
                                     size_t count,
                                     ucp_datatype_t datatype,
                                     ucp_tag_message_h message,
                                     ucp_tag_recv_callback_t cb);

/** The older form of `ucp_tag_send_nbx`. */
ucs_status_ptr_t ucp_tag_send_nb(ucp_ep_h ep,
                                 const void *buffer,
                                 size_t count,
                                 ucp_datatype_t datatype,
                                 ucp_tag_t tag,
                                 ucp_send_callback_t cb);

/** Sends with the caller's own request, which is in use only if the result is `UCS_INPROGRESS`. */
ucs_status_t ucp_tag_send_nbr(ucp_ep_h ep,
                              const void *buffer,
                              size_t count,
                              ucp_datatype_t datatype,
                              ucp_tag_t tag,
                              void *req);

/** The older form of `ucp_tag_send_sync_nbx`. */
ucs_status_ptr_t ucp_tag_send_sync_nb(ucp_ep_h ep,
                                      const void *buffer,
                                      size_t count,
                                      ucp_datatype_t datatype,
                                      ucp_tag_t tag,
                                      ucp_send_callback_t cb);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif
