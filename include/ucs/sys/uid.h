/* Telling hosts apart.
 * Written by `make headers` from ffi/src: make changes there. */

#ifndef UCS_SYS_UID_H
#define UCS_SYS_UID_H

#include <ucs/sys/compiler_def.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/** A number that all processes of one running kernel share, and other hosts do not. */
uint64_t ucs_get_system_id(void);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif
