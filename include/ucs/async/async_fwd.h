/* The context that a UCT worker asks for.
 * Written by `make headers` from ffi/src: make changes there. */

#ifndef UCS_ASYNC_ASYNC_FWD_H
#define UCS_ASYNC_ASYNC_FWD_H

#include <ucs/config/types.h>
#include <ucs/type/status.h>

struct ucs_async_context;

/** A scope for background events. Ferrolane offers no call that raises any in it. */
typedef struct ucs_async_context ucs_async_context_t;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/** Makes a context, which `ucs_async_context_destroy` frees. */
ucs_status_t ucs_async_context_create(ucs_async_mode_t mode, ucs_async_context_t **async_p);

/** Frees a context. Null is ignored. */
void ucs_async_context_destroy(ucs_async_context_t *context);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif
