/* Helper macros that programs are used to getting with any UCX header. They need GCC or Clang. */

#ifndef UCS_SYS_COMPILER_DEF_H
#define UCS_SYS_COMPILER_DEF_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define BEGIN_C_DECLS extern "C" {
#define END_C_DECLS }
#else
#define BEGIN_C_DECLS
#define END_C_DECLS
#endif

/* Bits */
#define UCS_BIT(index) (UINT64_C(1) << (index))
#define UCS_BIT_GET(word, index) (((word) & UCS_BIT(index)) != 0)
#define UCS_MASK(width) ((width) < 64 ? UCS_BIT((width) & 63) - 1 : ~UINT64_C(0))

/* Attributes of functions (F), structures (S) and variables (V) */
#define UCS_F_ALWAYS_INLINE inline __attribute__((__always_inline__))
#define UCS_F_CTOR __attribute__((__constructor__))
#define UCS_F_DTOR __attribute__((__destructor__))
#define UCS_F_MAYBE_UNUSED __attribute__((__unused__))
#define UCS_F_NOINLINE __attribute__((__noinline__))
#define UCS_F_NON_NULL __attribute__((__nonnull__))
#define UCS_F_NORETURN __attribute__((__noreturn__))
#define UCS_F_NO_SANITIZE_ADDRESS __attribute__((__no_sanitize_address__))
#define UCS_F_PRINTF(format_at, values_at) \
    __attribute__((__format__(__printf__, format_at, values_at)))
#define UCS_F_PURE __attribute__((__pure__))
#define UCS_S_MAY_ALIAS __attribute__((__may_alias__))
#define UCS_S_PACKED __attribute__((__packed__))
#define UCS_V_ALIGNED(bytes) __attribute__((__aligned__(bytes)))
#define UCS_V_UNUSED __attribute__((__unused__))
#define UCS_V_INITIALIZED(variable) ((void)((variable) = (__typeof__(variable))0))

/* Keeps an enumeration at 32 bits where compilers would shorten it, as those for Cortex-M do. */
#if defined(__ARM_SIZEOF_MINIMAL_ENUM) && __ARM_SIZEOF_MINIMAL_ENUM < 4
#define UCS_E_WORD __attribute__((__mode__(__SI__)))
#else
#define UCS_E_WORD
#endif

/* Each opens a function that runs when its program or library is loaded, or unloaded. */
#define UCS_STATIC_INIT UCS_F_CTOR static void UCS_JOIN_(ucs_on_load_, __COUNTER__)(void)
#define UCS_STATIC_CLEANUP UCS_F_DTOR static void UCS_JOIN_(ucs_on_unload_, __COUNTER__)(void)
#define UCS_JOIN_(left, right) UCS_JOIN_EXPANDED_(left, right)
#define UCS_JOIN_EXPANDED_(left, right) left##right

/* Statements. Callers may leave out the semicolon after these. */
#define UCS_EMPTY_STATEMENT {}
#define UCS_STATIC_ASSERT(condition) { (void)sizeof(char[(condition) ? 1 : -1]); }
#define ucs_swap(left, right) \
    { \
        __typeof__(*(left)) ucs_swapped_ = *(left); \
        *(left) = *(right); \
        *(right) = ucs_swapped_; \
    }

/* Types */
#define ucs_typeof(expression) __typeof__(expression)
#define ucs_same_type(left, right) __builtin_types_compatible_p(left, right)
#define ucs_is_unsigned_type(type) ((type)0 < (type)-1)
#define ucs_field_type(type, field) __typeof__(((type *)NULL)->field)
#define ucs_field_sizeof(type, field) sizeof(ucs_field_type(type, field))
#define ucs_offsetof(type, field) offsetof(type, field)

/* Pointers and arrays */
#define UCS_ALLOCA_MAX_SIZE 1200
#define UCS_PTR_BYTE_OFFSET(pointer, bytes) ((void *)((uintptr_t)(pointer) + (uintptr_t)(bytes)))
#define UCS_PTR_TYPE_OFFSET(pointer, type) UCS_PTR_BYTE_OFFSET(pointer, sizeof(type))
#define UCS_PTR_BYTE_DIFF(from, to) ((ptrdiff_t)((uintptr_t)(to) - (uintptr_t)(from)))
#define ucs_const_cast(type, pointer) ((type)(uintptr_t)(pointer))
#define ucs_container_of(pointer, type, field) \
    ((type *)((uintptr_t)(pointer) - offsetof(type, field)))
#define ucs_derived_of(pointer, type) ucs_container_of(pointer, type, super)
#define ucs_static_array_size(array) (sizeof(array) / sizeof(*(array)))
#define ucs_carray_for_each(element, array, count) \
    for ((element) = (array); (element) != (array) + (count); (element)++)

/* Hints */
#define ucs_likely(condition) __builtin_expect(!!(condition), 1)
#define ucs_unlikely(condition) __builtin_expect(!!(condition), 0)
#define ucs_is_constant(expression) __builtin_constant_p(expression)
#define ucs_compiler_fence() __atomic_signal_fence(__ATOMIC_SEQ_CST)
#define ucs_read_prefetch(address) __builtin_prefetch(address)
#define ucs_write_prefetch(address) __builtin_prefetch(address, 1)
#define ucs_nt_read_prefetch(address) __builtin_prefetch(address, 0, 0)
#define ucs_nt_write_prefetch(address) __builtin_prefetch(address, 1, 0)

#endif
