/* Reporting allocations.
 * Written by `make headers` from ffi/src: make changes there. */

#ifndef UCS_DEBUG_MEMTRACK_H
#define UCS_DEBUG_MEMTRACK_H

#include <ucs/sys/compiler_def.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/** Notes in the log that the caller has allocated `size` bytes for `name`. */
void ucs_memtrack_allocated(void *ptr, size_t size, const char *name);

/** Notes in the log that the caller is about to free `ptr`. */
void ucs_memtrack_releasing(void *ptr);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif
