/* What Ferrolane does not offer, and input that UCX would misread or crash on. */
#include "check.h"

#include <ucm/api/ucm.h>
#include <ucs/config/parser.h>
#include <ucs/datastruct/mpool.h>
#include <ucs/datastruct/pgtable.h>
#include <ucs/debug/memtrack.h>
#include <ucs/profile/profile_defs.h>
#include <ucs/type/class.h>
#include <uct/api/uct.h>

static void uct_has_no_components(void)
{
    uct_component_h *components;
    unsigned count = 1;
    uct_worker_h worker;

    CHECK(uct_query_components(&components, &count) == UCS_OK && count == 0);
    uct_release_component_list(components);
    CHECK_TEXT(logged(), "");
    CHECK(uct_worker_create(NULL, UCS_THREAD_MODE_SINGLE, &worker) == UCS_ERR_UNSUPPORTED);
    CHECK(strstr(logged(), "uct_worker_create: Ferrolane does not offer the UCT API"));
    CHECK(uct_md_open(NULL, "self", NULL, NULL) == UCS_ERR_UNSUPPORTED);
}

static void never_called(ucm_event_type_t type, ucm_event_t *event, void *arg)
{
    fprintf(stderr, "unexpected event %d at %p for %p\n", type, (void *)event, arg);
    exit(1);
}

static void nothing_is_hooked_or_profiled(void)
{
    ucs_profile_context_t *profile;

    CHECK(ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED, 0, never_called, NULL) ==
          UCS_ERR_UNSUPPORTED);
    CHECK(ucm_test_events(UCM_EVENT_MUNMAP) == UCS_ERR_UNSUPPORTED);
    ucm_set_external_event(UCM_EVENT_VM_UNMAPPED);
    CHECK(ucm_test_external_events(UCM_EVENT_VM_UNMAPPED) == UCS_OK);
    ucm_vm_munmap(&profile, 1);
    CHECK(ucs_profile_init(1, "", 0, &profile) == UCS_ERR_UNSUPPORTED && strstr(logged(), "perf"));
}

static void allocations_go_to_the_log(void)
{
    static char buffer[24];

    ucs_memtrack_allocated(buffer, 24, "a buffer");
    ucs_memtrack_releasing(buffer);
    const char *lines = logged();
    CHECK(strstr(lines, "24 bytes") && strstr(lines, "a buffer") && strstr(lines, "releasing"));
}

static void numbers_are_read_whole(void)
{
    size_t size;
    unsigned number;

    CHECK(ucs_config_sscanf_uint("5k", &number, NULL) == 0);
    CHECK(ucs_config_sscanf_uint("4294967296", &number, NULL) == 0);
    CHECK(ucs_config_sscanf_uint("5 ", &number, NULL) == 1 && number == 5);
    CHECK(ucs_str_to_memunits("99999999999t", &size) == UCS_ERR_INVALID_PARAM);
}

static void faulty_tables(void)
{
    struct { char *label; int flag; } settings;
    ucs_config_field_t fields[] = {
        {"LABEL", "x", "", 0, UCS_CONFIG_TYPE_STRING},
        {"GONE", NULL, "", UCS_CONFIG_DEPRECATED_FIELD_OFFSET, UCS_CONFIG_TYPE_DEPRECATED},
        {"FLAG", "y", "", sizeof(char *), UCS_CONFIG_TYPE_BOOL},
        {0},
    };
    ucs_config_global_list_entry_t entry = {.table = fields};

    setenv("APP_GONE", "1", 1);
    CHECK(ucs_config_parser_fill_opts(&settings, &entry, "APP_", 0) == UCS_OK);
    CHECK(strstr(logged(), "APP_GONE no longer has any effect"));
    CHECK(ucs_config_parser_set_value(&settings, fields, NULL, "GONE", "1") == UCS_ERR_NO_ELEM);
    ucs_config_parser_release_opts(&settings, fields);

    fields[2].dfl_value = "perhaps";
    CHECK(ucs_config_parser_fill_opts(&settings, &entry, "APP_", 0) == UCS_ERR_INVALID_PARAM);
    CHECK(strstr(logged(), "the default of FLAG") && settings.label == NULL);
}

static void null_is_an_error(void)
{
    ucs_mpool_params_t params;
    ucs_mpool_t pool;

    ucs_mpool_params_reset(&params);
    params.elem_size = 8;
    CHECK(ucs_mpool_init(&params, &pool) == UCS_ERR_INVALID_PARAM);
    CHECK(strstr(logged(), "chunk_alloc"));
    CHECK(ucs_mpool_init(NULL, &pool) == UCS_ERR_INVALID_PARAM && ucs_mpool_get(NULL) == NULL);
    CHECK(ucs_pgtable_insert(NULL, NULL) == UCS_ERR_INVALID_PARAM);
    CHECK(ucs_str_to_memunits(NULL, NULL) == UCS_ERR_INVALID_PARAM);
    CHECK(ucs_config_parser_fill_opts(NULL, NULL, NULL, 0) == UCS_ERR_INVALID_PARAM);
    CHECK(ucs_config_sscanf_array(NULL, NULL, NULL) == 0);
    CHECK(ucs_async_context_create(UCS_ASYNC_MODE_LAST, NULL) == UCS_ERR_INVALID_PARAM);
    CHECK(uct_query_components(NULL, NULL) == UCS_ERR_INVALID_PARAM);
    ucs_class_check_new_func_result(UCS_OK, NULL);
    CHECK(strstr(logged(), "a constructor gave"));
}

int main(void)
{
    setenv("UCX_LOG_LEVEL", "trace", 1);
    logged();
    uct_has_no_components();
    nothing_is_hooked_or_profiled();
    allocations_go_to_the_log();
    numbers_are_read_whole();
    faulty_tables();
    null_is_an_error();
    return 0;
}
