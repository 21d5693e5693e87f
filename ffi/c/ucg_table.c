/* The table through which libucg.so reaches its code. */

#include "ucg/calls.h"

#define ENTRY(keyword, result, name, parameters, arguments) .name = ucg_##name,

const struct ferrolane_ucg_calls ferrolane_ucg_calls = {UCG_CALLS(ENTRY)};
