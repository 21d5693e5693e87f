/* Stands in for the allocator. It refuses only large blocks, once there is a worker to hold
 * messages: Rust aborts for want of a small one, or of those for reading the settings. */
#include "rank.h"

#define LARGE (16 * KIB)

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

static bool is_refused(size_t size)
{
    if (size < LARGE || !worker || !fires(FAULT_MALLOC))
        return false;
    errno = ENOMEM;
    return true;
}

void *malloc(size_t size)
{
    return is_refused(size) ? NULL : __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    return is_refused(count * size) ? NULL : __libc_calloc(count, size);
}

void *realloc(void *block, size_t size)
{
    return is_refused(size) ? NULL : __libc_realloc(block, size);
}

int posix_memalign(void **result, size_t alignment, size_t size)
{
    void *block = is_refused(size) ? NULL : __libc_memalign(alignment, size);

    if (!block)
        return ENOMEM;
    *result = block;
    return 0;
}
