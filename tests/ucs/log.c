/* Logging from C, under the process's level and under a component's. */
#include "check.h"

#include <ucs/debug/log_def.h>

static void process_level_follows_the_environment(void)
{
    ucs_info("too verbose, even as the first line");
    CHECK_TEXT(logged(), "");
    CHECK(ucs_log_is_enabled(UCS_LOG_LEVEL_DIAG) && !ucs_log_is_enabled(UCS_LOG_LEVEL_INFO));
    ucs_diag("%d of %s, %.1f", 3, "these", 0.5);
    const char *line = logged();
    CHECK(strstr(line, "3 of these, 0.5\n") && strstr(line, "DIAG") && strstr(line, "log.c:"));

    int evaluations = 0;
    ucs_info("%d", ++evaluations);
    CHECK(evaluations == 0);
    CHECK_TEXT(logged(), "");
}

static void a_component_has_its_own_level_and_name(void)
{
    ucs_log_component_config_t component = {UCS_LOG_LEVEL_DEBUG, "MINE", "*"};

    ucs_log_component(UCS_LOG_LEVEL_DEBUG, &component, "first\nsecond");
    const char *lines = logged();
    const char *second = strstr(lines, "first\n");
    CHECK(second && strstr(second, "MINE") && strstr(second, "DEBUG"));
    CHECK(strstr(second, "second\n"));

    ucs_log_component(UCS_LOG_LEVEL_TRACE, &component, "too verbose");
    ucs_log_dispatch(__FILE__, __LINE__, __func__, UCS_LOG_LEVEL_TRACE, &component, "so is this");
    CHECK_TEXT(logged(), "");
}

int main(int argc, char **argv)
{
    /* UCX reads the level at load time. */
    if (argc == 1) {
        setenv("UCX_LOG_LEVEL", "diag", 1);
        execl(argv[0], argv[0], "again", (char *)NULL);
        return 1;
    }
    logged();
    process_level_follows_the_environment();
    a_component_has_its_own_level_and_name();
    CHECK_TEXT(ucs_log_level_names[UCS_LOG_LEVEL_TRACE_REQ], "REQ");
    CHECK(ucs_log_level_names[UCS_LOG_LEVEL_LAST] == NULL);
    return 0;
}
