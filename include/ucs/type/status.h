/* The result of a call, and its text.
 * Written by `make headers` from ffi/src: make changes there. */

#ifndef UCS_TYPE_STATUS_H
#define UCS_TYPE_STATUS_H

#include <ucs/type/status_codes.h>

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/** Describes a status in a few words. The text stays valid for good. */
const char *ucs_status_string(ucs_status_t status);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif
