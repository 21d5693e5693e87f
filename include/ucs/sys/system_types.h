/* The system's types that the UCP API names. Without an operating system there are stand-ins. */

#ifndef UCS_SYS_SYSTEM_TYPES_H
#define UCS_SYS_SYSTEM_TYPES_H

#include <stddef.h>
#include <stdint.h>

#if __STDC_HOSTED__ && defined(__linux__)

#include <stdio.h>
#include <sys/socket.h>
#include <sys/types.h>

typedef socklen_t ucs_socklen_t;
typedef struct sockaddr_storage ucs_sockaddr_storage_t;

#else

#if __has_include(<stdio.h>)
#include <stdio.h>
#else
typedef struct ucs_no_stream FILE;
#endif

#if __has_include(<sys/types.h>)
#include <sys/types.h>
#else
typedef ptrdiff_t ssize_t;
#endif

/* These have names of their own, since a firmware's network stack may give the usual ones other
 * sizes. */
struct sockaddr;
typedef uint32_t ucs_socklen_t;
typedef struct {
    unsigned long unused[128 / sizeof(unsigned long)];
} ucs_sockaddr_storage_t;

#endif

#endif
