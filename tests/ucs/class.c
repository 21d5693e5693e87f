/* Constructors run from the base down, and destructors back up, but only for what was built. */
#include "check.h"

#include <ucs/type/class.h>

static char trace[16];

typedef struct { int number; } base_t;
typedef struct { base_t super; } middle_t;
typedef struct { middle_t super; char payload[1000]; } leaf_t;

static ucs_status_t built(const char *letter, char failing)
{
    strcat(trace, letter);
    return *letter == failing ? UCS_ERR_IO_ERROR : UCS_OK;
}

static UCS_CLASS_INIT_FUNC(base_t, char failing)
{
    (void)self;
    return built("B", failing);
}

static UCS_CLASS_CLEANUP_FUNC(base_t)
{
    (void)self;
    strcat(trace, "b");
}
UCS_CLASS_DEFINE(base_t, void)

static UCS_CLASS_INIT_FUNC(middle_t, char failing)
{
    UCS_CLASS_CALL_SUPER_INIT(base_t, failing);
    self->super.number = 7;
    return built("M", failing);
}

static UCS_CLASS_CLEANUP_FUNC(middle_t)
{
    CHECK(self->super.number == 7);
    strcat(trace, "m");
}
UCS_CLASS_DEFINE(middle_t, base_t)

static UCS_CLASS_INIT_FUNC(leaf_t, char failing)
{
    UCS_CLASS_CALL_SUPER_INIT(middle_t, failing);
    memset(self->payload, 1, sizeof(self->payload));
    return built("L", failing);
}

static UCS_CLASS_CLEANUP_FUNC(leaf_t)
{
    CHECK(self->payload[999] == 1);
    strcat(trace, "l");
}
UCS_CLASS_DEFINE(leaf_t, middle_t)

static const char *life_of_a_leaf(char failing)
{
    leaf_t *leaf;

    trace[0] = '\0';
    ucs_status_t status = UCS_CLASS_NEW(leaf_t, &leaf, failing);
    ucs_class_check_new_func_result(status, leaf);
    CHECK(status == (failing ? UCS_ERR_IO_ERROR : UCS_OK) && (leaf == NULL) == !!failing);
    if (leaf != NULL) {
        UCS_CLASS_DELETE(leaf_t, leaf);
    }
    return trace;
}

int main(void)
{
    logged();
    CHECK_TEXT(life_of_a_leaf(0), "BMLlmb");
    CHECK_TEXT(life_of_a_leaf('L'), "BMLmb");
    CHECK_TEXT(life_of_a_leaf('M'), "BMb");
    CHECK_TEXT(life_of_a_leaf('B'), "B");
    CHECK_TEXT(logged(), "");
    return 0;
}
