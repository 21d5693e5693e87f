/* The macros and inline functions of types.h. */

#ifndef UCS_CONFIG_TYPES_INLINE_H
#define UCS_CONFIG_TYPES_INLINE_H

#include <ucs/config/types.h>

/** The type of a list setting: `count` elements at the member called `name`. */
#define UCS_CONFIG_ARRAY_FIELD(element, name) struct { element *name; unsigned count, truncated; }
#define UCS_CONFIG_STRING_ARRAY_FIELD(name) UCS_CONFIG_ARRAY_FIELD(char *, name)

static inline int ucs_ternary_auto_value_is_yes_or_try(ucs_ternary_auto_value_t choice)
{
    return choice == UCS_TRY || choice == UCS_YES;
}

static inline int ucs_ternary_auto_value_is_yes_or_no(ucs_ternary_auto_value_t choice)
{
    return choice <= UCS_YES;
}

#endif
