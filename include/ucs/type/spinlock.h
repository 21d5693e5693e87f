/* Spinlocks, plain and recursive.
 * Written by `make headers` from ffi/src: make changes there. */

#ifndef UCS_TYPE_SPINLOCK_H
#define UCS_TYPE_SPINLOCK_H

#include <ucs/async/async_fwd.h>
#include <ucs/type/status.h>
#include <errno.h>
#include <pthread.h>

/** A lock for short critical sections. */
struct ucs_spinlock {
    /** A `pthread_spinlock_t`, a name that strict ISO C hides. */
    int lock;
};

typedef struct ucs_spinlock ucs_spinlock_t;

/** A spinlock that its holder may take again. */
struct ucs_recursive_spinlock {
    ucs_spinlock_t super;
    int count;
    pthread_t owner;
};

typedef struct ucs_recursive_spinlock ucs_recursive_spinlock_t;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/** Ends a lock that nobody holds. */
void ucs_spinlock_destroy(ucs_spinlock_t *lock);

/** Ends a recursive lock, with a warning if it is still held. */
void ucs_recursive_spinlock_destroy(ucs_recursive_spinlock_t *lock);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#include <ucs/type/spinlock_inline.h>

#endif
