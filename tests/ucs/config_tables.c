/* Nested tables of settings: defaults, the environment, changes and listings. */
#include "check.h"

#include <ucs/config/parser.h>

typedef struct {
    unsigned count;
    char *label;
} base_t;

typedef struct {
    base_t super, part;
    int flag;
} top_t;

static ucs_config_field_t base[] = {
    {"COUNT", "1", "How many.\nAt most.", offsetof(base_t, count), UCS_CONFIG_TYPE_UINT},
    {"LABEL", "x", "A label.", offsetof(base_t, label), UCS_CONFIG_TYPE_STRING},
    {0},
};

static ucs_config_field_t top[] = {
    {"", "COUNT=2", NULL, offsetof(top_t, super), UCS_CONFIG_TYPE_TABLE(base)},
    {"PART_", "COUNT=3;LABEL=y", NULL, offsetof(top_t, part), UCS_CONFIG_TYPE_TABLE(base)},
    {"FLAG", "y", "A flag.", offsetof(top_t, flag), UCS_CONFIG_TYPE_BOOL},
    {"OLD_FLAG", NULL, "Its old name.", offsetof(top_t, flag), UCS_CONFIG_TYPE_BOOL},
    {0},
};
UCS_CONFIG_DECLARE_TABLE(top, "Top", "TOP_", top_t)

/* Frees the settings, and returns them as one text. */
static const char *consume(top_t *settings)
{
    static char text[128];
    snprintf(text, sizeof(text), "%u %s, %u %s, %d", settings->super.count, settings->super.label,
             settings->part.count, settings->part.label, settings->flag);
    ucs_config_parser_release_opts(settings, top);
    return text;
}

static top_t defaults(void)
{
    top_t settings;
    CHECK(ucs_config_parser_fill_opts(&settings, UCS_CONFIG_GET_TABLE(top), "APP_", 0) == UCS_OK);
    return settings;
}

static const char *filled(const char *prefix, char *first, char *second, int ignore_errors)
{
    top_t settings;
    clearenv();
    putenv(first);
    putenv(second);
    ucs_status_t status =
        ucs_config_parser_fill_opts(&settings, UCS_CONFIG_GET_TABLE(top), prefix, ignore_errors);
    clearenv();
    return status == UCS_OK ? consume(&settings) : ucs_status_string(status);
}

static void the_environment(void)
{
    CHECK_TEXT(filled("APP_", "APP_FLAG=n", "UCX_TOP_FLAG=n", 0), "2 x, 3 y, 1");
    CHECK(top_config_entry.flags & UCS_CONFIG_TABLE_FLAG_LOADED);
    CHECK_TEXT(filled("APP_", "APP_COUNT=7", "APP_PART_LABEL=z", 0), "7 x, 3 z, 1");
    CHECK_TEXT(filled("APP_", "APP_COUNT=7", "APP_TOP_COUNT=8", 0), "8 x, 8 y, 1");
    CHECK_TEXT(filled("APP_", "APP_TOP_OLD_FLAG=n", "APP_TOP_LABEL=", 0), "2 , 3 , 0");
    CHECK_TEXT(filled("MPI_APP_", "APP_TOP_COUNT=7", "MPI_APP_COUNT=9", 0), "9 x, 7 y, 1");
    CHECK_TEXT(logged(), "");

    CHECK_TEXT(filled("APP_", "APP_COUNT=lots", "A=", 0), "Invalid parameter");
    const char *error = logged();
    CHECK(strstr(error, "COUNT") && strstr(error, "lots") && strstr(error, "unsigned integer"));
    CHECK_TEXT(filled("APP_", "APP_TOP_FLAG=what", "APP_COUNT=7", 1), "7 x, 3 y, 1");
}

static const char *changed(const char *prefix, const char *name, const char *value,
                           ucs_status_t expected)
{
    top_t settings = defaults();
    CHECK(ucs_config_parser_set_value(&settings, top, prefix, name, value) == expected);
    return consume(&settings);
}

static void changes(void)
{
    CHECK_TEXT(changed(NULL, "COUNT", "5", UCS_OK), "5 x, 3 y, 1");
    CHECK_TEXT(changed(NULL, "PART_LABEL", "z", UCS_OK), "2 x, 3 z, 1");
    CHECK_TEXT(changed(NULL, "PART_C*", "5", UCS_OK), "2 x, 5 y, 1");
    CHECK_TEXT(changed(NULL, "OLD_FLAG", "n", UCS_OK), "2 x, 3 y, 0");
    CHECK_TEXT(changed("TOP_", "TOP_COUNT", "5", UCS_OK), "5 x, 5 y, 1");
    CHECK_TEXT(changed("TOP_", "FLAG", "n", UCS_ERR_NO_ELEM), "2 x, 3 y, 1");
    CHECK_TEXT(changed(NULL, "count", "5", UCS_ERR_NO_ELEM), "2 x, 3 y, 1");
    CHECK_TEXT(changed(NULL, "COUNT", "lots", UCS_ERR_INVALID_PARAM), "2 x, 3 y, 1");
}

static void copies(void)
{
    top_t original = defaults(), copy;
    char text[8];

    CHECK(ucs_config_parser_clone_opts(&original, &copy, top) == UCS_OK);
    CHECK(copy.part.label != original.part.label);
    consume(&original);
    CHECK(ucs_config_parser_get_value(&copy, top, "PART_COUNT", text, sizeof(text)) == UCS_OK);
    CHECK_TEXT(text, "3");
    CHECK(ucs_config_parser_get_value(&copy, top, "NONE", text, sizeof(text)) == UCS_ERR_NO_ELEM);
    CHECK_TEXT(consume(&copy), "2 x, 3 y, 1");
}

static const char *listing(int flags, const char *filter)
{
    top_t settings = defaults();
    logged();
    ucs_config_parser_print_opts(stdout, "Title", &settings, top, "TOP_", "APP_",
                                 UCS_CONFIG_PRINT_CONFIG | flags, filter);
    consume(&settings);
    return logged();
}

static void listings(void)
{
    CHECK_TEXT(listing(UCS_CONFIG_PRINT_HEADER, NULL),
               "#\n# Title\n#\n\nAPP_TOP_COUNT=2\nAPP_TOP_LABEL=x\nAPP_TOP_COUNT=3\n"
               "APP_TOP_LABEL=y\nAPP_TOP_FLAG=y\n");
    CHECK_TEXT(listing(UCS_CONFIG_PRINT_HIDDEN, "FLAG"), "APP_TOP_FLAG=y\nAPP_TOP_OLD_FLAG=y\n");
    CHECK(strstr(listing(UCS_CONFIG_PRINT_DOC, NULL),
                 "#\n# How many.\n# At most.\n# \n#\n# syntax:    unsigned integer\n"
                 "# inherits:  APP_PART_COUNT\n#\nAPP_TOP_COUNT=3\n\n"));
    setenv("APP_TOP_FLAG", "n", 1);
    CHECK(strstr(listing(UCS_CONFIG_PRINT_COMMENT_DEFAULT, NULL),
                 "\n# APP_TOP_LABEL=y\nAPP_TOP_FLAG=n\n"));
}

int main(void)
{
    logged();
    the_environment();
    changes();
    copies();
    listings();
    return 0;
}
