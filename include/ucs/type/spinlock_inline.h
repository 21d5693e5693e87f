/* The inline functions of spinlock.h. */

#ifndef UCS_TYPE_SPINLOCK_INLINE_H
#define UCS_TYPE_SPINLOCK_INLINE_H

#include <ucs/type/spinlock.h>

enum { UCS_SPINLOCK_FLAG_SHARED = 1 /**< The lock is in memory that processes share. */ };

#define UCS_ASYNC_PTHREAD_ID_NULL ((pthread_t)-1)

/* Strict ISO C hides the POSIX calls below. */
#if defined(_POSIX_C_SOURCE) && _POSIX_C_SOURCE >= 200112L

static inline ucs_status_t ucs_spinlock_init(ucs_spinlock_t *lock, int flags)
{
    int scope = flags & UCS_SPINLOCK_FLAG_SHARED ? PTHREAD_PROCESS_SHARED : PTHREAD_PROCESS_PRIVATE;
    return pthread_spin_init(&lock->lock, scope) == 0 ? UCS_OK : UCS_ERR_IO_ERROR;
}

static inline void ucs_spin_lock(ucs_spinlock_t *lock)
{
    pthread_spin_lock(&lock->lock);
}

/** Non-zero if the lock was taken. */
static inline int ucs_spin_try_lock(ucs_spinlock_t *lock)
{
    return pthread_spin_trylock(&lock->lock) == 0;
}

static inline void ucs_spin_unlock(ucs_spinlock_t *lock)
{
    pthread_spin_unlock(&lock->lock);
}

static inline ucs_status_t ucs_recursive_spinlock_init(ucs_recursive_spinlock_t *lock, int flags)
{
    lock->owner = UCS_ASYNC_PTHREAD_ID_NULL;
    lock->count = 0;
    return ucs_spinlock_init(&lock->super, flags);
}

static inline void ucs_recursive_spin_lock(ucs_recursive_spinlock_t *lock)
{
    if (__atomic_load_n(&lock->owner, __ATOMIC_RELAXED) != pthread_self()) {
        ucs_spin_lock(&lock->super);
        __atomic_store_n(&lock->owner, pthread_self(), __ATOMIC_RELAXED);
    }
    lock->count++;
}

static inline void ucs_recursive_spin_unlock(ucs_recursive_spinlock_t *lock)
{
    if (--lock->count == 0) {
        __atomic_store_n(&lock->owner, UCS_ASYNC_PTHREAD_ID_NULL, __ATOMIC_RELAXED);
        ucs_spin_unlock(&lock->super);
    }
}

#endif

#endif
