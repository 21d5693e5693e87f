/* Sets of processors.
 * Written by `make headers` from ffi/src: make changes there. */

#ifndef UCS_TYPE_CPU_SET_H
#define UCS_TYPE_CPU_SET_H

#include <stddef.h>
#include <stdint.h>
#define UCS_NCPUBITS (8 * sizeof(ucs_cpu_mask_t))

#define UCS_CPU_SETSIZE 1024

#define UCS_CPU_SET_WORDS (UCS_CPU_SETSIZE / UCS_NCPUBITS)

/** One word of a processor set. */
typedef unsigned long ucs_cpu_mask_t;

/** One bit for each processor. */
typedef struct {
    ucs_cpu_mask_t ucs_bits[UCS_CPU_SET_WORDS];
} ucs_cpu_set_t;

#include <ucs/type/cpu_set_inline.h>

#endif
