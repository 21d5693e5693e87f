/* The macros of memory_type.h. */

#ifndef UCS_MEMORY_MEMORY_TYPE_INLINE_H
#define UCS_MEMORY_MEMORY_TYPE_INLINE_H

#include <ucs/memory/memory_type.h>

/** A bit for each memory type that the processor can load from and store to. */
#define UCS_MEMORY_TYPES_CPU_ACCESSIBLE \
    (UCS_BIT(UCS_MEMORY_TYPE_HOST) | UCS_BIT(UCS_MEMORY_TYPE_ZE_HOST) | \
     UCS_BIT(UCS_MEMORY_TYPE_ZE_MANAGED) | UCS_BIT(UCS_MEMORY_TYPE_ROCM_MANAGED))

#define ucs_memory_type_for_each(type) \
    for ((type) = UCS_MEMORY_TYPE_HOST; (type) != UCS_MEMORY_TYPE_LAST; \
         (type) = (ucs_memory_type_t)((type) + 1))

#endif
