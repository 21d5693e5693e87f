/* All of libucg.so: a jump into libucp for each function. */

#include "calls.h"

#define FORWARD(keyword, result, name, parameters, arguments) \
    result ucg_##name parameters { keyword ferrolane_ucg_calls.name arguments; }

UCG_CALLS(FORWARD)
