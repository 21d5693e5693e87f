/* How threads may share an object.
 * Written by `make headers` from ffi/src: make changes there. */

#ifndef UCS_TYPE_THREAD_MODE_H
#define UCS_TYPE_THREAD_MODE_H

#include <ucs/sys/compiler_def.h>

/** Which threads may call into an object. */
typedef enum UCS_E_WORD {
    /** Only the thread that made it. */
    UCS_THREAD_MODE_SINGLE = 0,
    /** Any thread, one at a time; the caller does the locking. */
    UCS_THREAD_MODE_SERIALIZED = 1,
    /** Any thread at any time. */
    UCS_THREAD_MODE_MULTI = 2,
    UCS_THREAD_MODE_LAST = 3,
} ucs_thread_mode_t;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/** Indexed by `ucs_thread_mode_t`. */
extern const char * ucs_thread_mode_names[3];

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif
