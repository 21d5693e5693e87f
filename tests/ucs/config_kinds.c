/* Each kind of setting reads, copies, writes and frees its values. */
#include "check.h"

#include <ucs/config/parser.h>
#include <ucs/debug/log_def.h>

#define KIND(...) ((ucs_config_parser_t)__VA_ARGS__)

static const char *colours[] = {"red", "green", "blue", NULL};
UCS_CONFIG_DEFINE_ARRAY(colour, sizeof(unsigned), UCS_CONFIG_TYPE_ENUM(colours))

/* The text of a copy, after the original has been freed. */
static const char *round_trip(ucs_config_parser_t kind, const char *written)
{
    static char text[256];
    unsigned long original[8] = {0}, copy[8] = {0};

    if (kind.read(written, original, kind.arg) != 1) {
        return "refused";
    }
    CHECK(kind.clone(original, copy, kind.arg) == UCS_OK);
    kind.release(original, kind.arg);
    text[0] = '\0';
    CHECK(kind.write(text, sizeof(text), copy, kind.arg));
    kind.release(copy, kind.arg);
    return text;
}

static const char *syntax(ucs_config_parser_t kind)
{
    static char text[256];
    kind.help(text, sizeof(text), kind.arg);
    return text;
}

static void numbers(void)
{
    CHECK_TEXT(round_trip(KIND(UCS_CONFIG_TYPE_INT), "-5"), "-5");
    CHECK_TEXT(round_trip(KIND(UCS_CONFIG_TYPE_INT), "0x10"), "16");
    CHECK_TEXT(round_trip(KIND(UCS_CONFIG_TYPE_INT), "010"), "8");
    CHECK_TEXT(round_trip(KIND(UCS_CONFIG_TYPE_INT), "inf"), "refused");
    CHECK_TEXT(round_trip(KIND(UCS_CONFIG_TYPE_UINT), " 5"), "5");
    CHECK_TEXT(round_trip(KIND(UCS_CONFIG_TYPE_UINT), "-1"), "inf");
    CHECK_TEXT(round_trip(KIND(UCS_CONFIG_TYPE_UINT), "auto"), "refused");
    CHECK_TEXT(round_trip(KIND(UCS_CONFIG_TYPE_ULONG), "8589934592"), "8589934592");
    CHECK_TEXT(round_trip(KIND(UCS_CONFIG_TYPE_ULUNITS), "AUTO"), "auto");
    CHECK_TEXT(round_trip(KIND(UCS_CONFIG_TYPE_ULUNITS), "inf"), "inf");
    CHECK_TEXT(round_trip(KIND(UCS_CONFIG_TYPE_MEMUNITS), "2048kb"), "2M");
    CHECK_TEXT(round_trip(KIND(UCS_CONFIG_TYPE_MEMUNITS), "many"), "refused");
    CHECK_TEXT(syntax(KIND(UCS_CONFIG_TYPE_UINT)), "unsigned integer");

    unsigned pair[2] = {0, 77};
    CHECK(ucs_config_sscanf_uint("inf", pair, NULL) == 1 && pair[0] == ~0U && pair[1] == 77);
}

static void switches(void)
{
    CHECK_TEXT(round_trip(KIND(UCS_CONFIG_TYPE_BOOL), "YES"), "y");
    CHECK_TEXT(round_trip(KIND(UCS_CONFIG_TYPE_BOOL), "off"), "n");
    CHECK_TEXT(round_trip(KIND(UCS_CONFIG_TYPE_BOOL), "try"), "refused");
    CHECK_TEXT(round_trip(KIND(UCS_CONFIG_TYPE_TERNARY), "maybe"), "try");
    CHECK_TEXT(round_trip(KIND(UCS_CONFIG_TYPE_TERNARY), "auto"), "refused");
    CHECK_TEXT(round_trip(KIND(UCS_CONFIG_TYPE_TERNARY_AUTO), "auto"), "auto");
    CHECK_TEXT(round_trip(KIND(UCS_CONFIG_TYPE_ON_OFF_AUTO), "1"), "on");
    CHECK_TEXT(round_trip(KIND(UCS_CONFIG_TYPE_ON_OFF_AUTO), "try"), "auto");
}

static void choices(void)
{
    CHECK_TEXT(round_trip(KIND(UCS_CONFIG_TYPE_ENUM(colours)), "BLUE"), "blue");
    CHECK_TEXT(round_trip(KIND(UCS_CONFIG_TYPE_ENUM(colours)), "mauve"), "refused");
    CHECK_TEXT(round_trip(KIND(UCS_CONFIG_TYPE_BITMAP(colours)), "Blue,,red"), "red,blue");
    CHECK_TEXT(round_trip(KIND(UCS_CONFIG_TYPE_BITMAP(colours)), ""), "");
    CHECK_TEXT(round_trip(KIND(UCS_CONFIG_TYPE_BITMAP(colours)), "red,mauve"), "refused");
    CHECK_TEXT(round_trip(KIND(UCS_CONFIG_TYPE_LOG_COMP), "debug"), "DEBUG");
    CHECK_TEXT(syntax(KIND(UCS_CONFIG_TYPE_ENUM(colours))), "[red|green|blue]");
    CHECK_TEXT(syntax(KIND(UCS_CONFIG_TYPE_BITMAP(colours))),
               "comma-separated list of: [red|green|blue]");
}

static void strings_and_lists(void)
{
    CHECK_TEXT(round_trip(KIND(UCS_CONFIG_TYPE_STRING), " As \xff Is "), " As \xff Is ");
    CHECK_TEXT(round_trip(KIND(UCS_CONFIG_TYPE_STRING_ARRAY), "A,,b"), "A,,b");
    CHECK_TEXT(round_trip(KIND(UCS_CONFIG_TYPE_ARRAY(colour)), "green,RED"), "green,red");
    CHECK_TEXT(round_trip(KIND(UCS_CONFIG_TYPE_ARRAY(colour)), "green,mauve"), "refused");
    CHECK_TEXT(round_trip(KIND(UCS_CONFIG_TYPE_ALLOW_LIST), "all"), "all");
    CHECK_TEXT(round_trip(KIND(UCS_CONFIG_TYPE_ALLOW_LIST), "^ucp,self"), "^ucp,self");
    CHECK_TEXT(round_trip(KIND(UCS_CONFIG_TYPE_ALLOW_LIST), "all,ucp"), "refused");
    CHECK_TEXT(syntax(KIND(UCS_CONFIG_TYPE_STRING_ARRAY)), "comma-separated list of: string");

    const char *texts[] = {"", "one", "one,two", "one,"};
    const unsigned counts[] = {0, 1, 2, 1};
    for (size_t i = 0; i < ucs_static_array_size(texts); i++) {
        ucs_config_allow_list_t list;
        CHECK(ucs_config_sscanf_allow_list(texts[i], &list, &ucs_config_array_string) == 1);
        CHECK(list.mode == UCS_CONFIG_ALLOW_LIST_ALLOW && list.array.count == counts[i]);
        ucs_config_release_allow_list(&list, &ucs_config_array_string);
    }
}

int main(void)
{
    numbers();
    switches();
    choices();
    strings_and_lists();
    return 0;
}
