/* Kinds of memory.
 * Written by `make headers` from ffi/src: make changes there. */

#ifndef UCS_MEMORY_MEMORY_TYPE_H
#define UCS_MEMORY_MEMORY_TYPE_H

#include <ucs/sys/compiler_def.h>

/** Where a buffer lives. Ferrolane moves host memory only. */
enum UCS_E_WORD ucs_memory_type {
    UCS_MEMORY_TYPE_HOST = 0,
    UCS_MEMORY_TYPE_CUDA = 1,
    UCS_MEMORY_TYPE_CUDA_MANAGED = 2,
    UCS_MEMORY_TYPE_ROCM = 3,
    UCS_MEMORY_TYPE_ROCM_MANAGED = 4,
    UCS_MEMORY_TYPE_RDMA = 5,
    UCS_MEMORY_TYPE_ZE_HOST = 6,
    UCS_MEMORY_TYPE_ZE_DEVICE = 7,
    UCS_MEMORY_TYPE_ZE_MANAGED = 8,
    UCS_MEMORY_TYPE_GAUDI = 9,
    UCS_MEMORY_TYPE_LAST = 10,
    /** Leaves it to the library to find out. */
    UCS_MEMORY_TYPE_UNKNOWN = UCS_MEMORY_TYPE_LAST,
};

/** Properties of a range of memory. */
enum UCS_E_WORD ucs_mem_flags {
    UCS_MEM_FLAG_REGISTRABLE = (1 << 0),
};

typedef enum ucs_memory_type ucs_memory_type_t;

typedef enum ucs_mem_flags ucs_mem_flags_t;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/** Indexed by `ucs_memory_type_t`. */
extern const char * ucs_memory_type_names[12];

/** Indexed by `ucs_memory_type_t`: longer names, for people. */
extern const char * ucs_memory_type_descs[11];

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#include <ucs/memory/memory_type_inline.h>

#endif
