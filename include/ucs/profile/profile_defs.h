/* UCX's profiler, which is always off here.
 * Written by `make headers` from ffi/src: make changes there. */

#ifndef UCS_PROFILE_PROFILE_DEFS_H
#define UCS_PROFILE_PROFILE_DEFS_H

#include <ucs/config/global_opts.h>
#include <limits.h>
#include <unistd.h>

/** The bit numbers in a profiling mode. */
enum ucs_profile_mode {
    UCS_PROFILE_MODE_ACCUM = 0,
    UCS_PROFILE_MODE_LOG = 1,
    UCS_PROFILE_MODE_LAST = 2,
};

struct ucs_profile_context;

/** A profiler that is switched off. */
typedef struct ucs_profile_context ucs_profile_context_t;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/** Indexed by `enum ucs_profile_mode`. */
extern const char * ucs_profile_mode_names[3];

/** Gives a context for the mode 0, "off". Any other mode gets `UCS_ERR_UNSUPPORTED`. */
ucs_status_t ucs_profile_init(unsigned int profile_mode,
                              const char *file_name,
                              size_t max_file_size,
                              ucs_profile_context_t **ctx_p);

/** Ends a context. One that is switched off holds nothing and writes no file. */
void ucs_profile_cleanup(ucs_profile_context_t *ctx);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif
