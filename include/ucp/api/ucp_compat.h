/* The older UCP calls. They work, but new code is better served by those in ucp.h.
 * Written by `make headers` from ffi/src: make changes there. */

#ifndef UCP_API_UCP_COMPAT_H
#define UCP_API_UCP_COMPAT_H

#include <ucp/api/ucp_def.h>

#endif
