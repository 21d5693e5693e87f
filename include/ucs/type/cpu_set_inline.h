/* The macros and inline functions of cpu_set.h. Processors beyond a set's size are ignored. */

#ifndef UCS_TYPE_CPU_SET_INLINE_H
#define UCS_TYPE_CPU_SET_INLINE_H

#include <ucs/type/cpu_set.h>

#define UCS_CPUELT(cpu) ((cpu) / UCS_NCPUBITS)
#define UCS_CPUMASK(cpu) (1UL << (cpu) % UCS_NCPUBITS)

#define UCS_CPU_ZERO(set) ((void)__builtin_memset((set)->ucs_bits, 0, sizeof((set)->ucs_bits)))
#define UCS_CPU_SET(cpu, set) ucs_cpu_assign_((set)->ucs_bits, (size_t)(cpu), 1)
#define UCS_CPU_CLR(cpu, set) ucs_cpu_assign_((set)->ucs_bits, (size_t)(cpu), 0)

static inline void ucs_cpu_assign_(ucs_cpu_mask_t *words, size_t cpu, int is_member)
{
    if (cpu < UCS_CPU_SETSIZE) {
        words[UCS_CPUELT(cpu)] &= ~UCS_CPUMASK(cpu);
        words[UCS_CPUELT(cpu)] |= is_member ? UCS_CPUMASK(cpu) : 0;
    }
}

static inline int ucs_cpu_is_set(int cpu, const ucs_cpu_set_t *set)
{
    size_t index = (size_t)cpu;
    return index < UCS_CPU_SETSIZE && (set->ucs_bits[UCS_CPUELT(index)] & UCS_CPUMASK(index));
}

/** The lowest member, or 0 for an empty set. */
static inline int ucs_cpu_set_find_lcs(const ucs_cpu_set_t *set)
{
    int cpu = 0;
    while (cpu < UCS_CPU_SETSIZE && !ucs_cpu_is_set(cpu, set)) {
        cpu++;
    }
    return cpu % UCS_CPU_SETSIZE;
}

static inline int ucs_cpu_set_is_empty(const ucs_cpu_set_t *set)
{
    return !ucs_cpu_is_set(ucs_cpu_set_find_lcs(set), set);
}

#endif
