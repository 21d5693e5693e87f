/* Sizes as text, and bounded copies.
 * Written by `make headers` from ffi/src: make changes there. */

#ifndef UCS_SYS_STRING_H
#define UCS_SYS_STRING_H

#include <ucs/type/status.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>

struct ucs_string_buffer;

/** Appears in the types of some callbacks. Ferrolane never makes one. */
typedef struct ucs_string_buffer ucs_string_buffer_t;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/** Reads a size such as `8k`, `1MB`, `inf` or `auto` into the `size_t` at `dest`. */
ucs_status_t ucs_str_to_memunits(const char *buf, void *dest);

/** Stores a size in the largest unit that divides it, and returns `buf`. */
char *ucs_memunits_to_str(size_t value, char *buf, size_t max);

/** Stores two sizes as `1K..inf`, or one if they are equal, and returns `buf`. */
const char *ucs_memunits_range_str(size_t range_start, size_t range_end, char *buf, size_t max);

/** Copies at most `len - 1` bytes, always terminates them, and returns `dst`. */
char *ucs_strncpy_safe(char *dst, const char *src, size_t len);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#define UCS_MEMUNITS_INF ((size_t)-1)
#define UCS_MEMUNITS_AUTO ((size_t)-2)
#define UCS_ULUNITS_INF ((unsigned long)-1)
#define UCS_ULUNITS_AUTO ((unsigned long)-2)

#endif
