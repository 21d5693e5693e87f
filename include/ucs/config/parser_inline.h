/* The macros of parser.h: the kinds that a field can have, and tables of fields. */

#ifndef UCS_CONFIG_PARSER_INLINE_H
#define UCS_CONFIG_PARSER_INLINE_H

#include <ucs/config/parser.h>

#define UCS_DEFAULT_ENV_PREFIX "UCX_"

#define UCS_CONFIG_KIND_(read, write, clone, release, help, arg) \
    {ucs_config_sscanf_##read, ucs_config_sprintf_##write, ucs_config_clone_##clone, \
     ucs_config_release_##release, ucs_config_help_##help, ucs_config_doc_nop, arg}
#define UCS_CONFIG_PLAIN_(read, write, clone, syntax) \
    UCS_CONFIG_KIND_(read, write, clone, nop, generic, syntax)

#define UCS_CONFIG_TYPE_INT UCS_CONFIG_PLAIN_(int, int, int, "integer")
#define UCS_CONFIG_TYPE_UINT UCS_CONFIG_PLAIN_(uint, uint, uint, "unsigned integer")
#define UCS_CONFIG_TYPE_ULONG UCS_CONFIG_PLAIN_(ulong, ulong, ulong, "unsigned long")
#define UCS_CONFIG_TYPE_ULUNITS UCS_CONFIG_PLAIN_(ulunits, ulunits, ulong, \
    "a number, inf or auto")
#define UCS_CONFIG_TYPE_MEMUNITS UCS_CONFIG_PLAIN_(memunits, memunits, ulong, \
    "a size such as 512, 8k or 1MB, inf or auto")
#define UCS_CONFIG_TYPE_BOOL UCS_CONFIG_PLAIN_(bool, bool, int, "<y|n>")
#define UCS_CONFIG_TYPE_TERNARY UCS_CONFIG_PLAIN_(ternary, ternary_auto, int, "<yes|no|try>")
#define UCS_CONFIG_TYPE_TERNARY_AUTO UCS_CONFIG_PLAIN_(ternary_auto, ternary_auto, int, \
    "<yes|no|try|auto>")
#define UCS_CONFIG_TYPE_ON_OFF_AUTO UCS_CONFIG_PLAIN_(on_off_auto, on_off_auto, int, \
    "<on|off|auto>")
#define UCS_CONFIG_TYPE_STRING UCS_CONFIG_KIND_(string, string, string, string, generic, "string")

/* `names` is an array of strings that ends with null. */
#define UCS_CONFIG_TYPE_ENUM(names) UCS_CONFIG_KIND_(enum, enum, uint, nop, enum, names)
#define UCS_CONFIG_TYPE_BITMAP(names) UCS_CONFIG_KIND_(bitmap, bitmap, ulong, nop, bitmap, names)
#define UCS_CONFIG_TYPE_LOG_COMP \
    UCS_CONFIG_KIND_(enum, enum, log_comp, nop, enum, ucs_log_level_names)

/* Lists. `element` is `string`, or a name that UCS_CONFIG_DEFINE_ARRAY has given to a kind. */
#define UCS_CONFIG_DECLARE_ARRAY(element) extern ucs_config_array_t ucs_config_array_##element;
#define UCS_CONFIG_DEFINE_ARRAY(element, size, ...) \
    ucs_config_array_t ucs_config_array_##element = {size, __VA_ARGS__};
#define UCS_CONFIG_TYPE_ARRAY(element) \
    UCS_CONFIG_KIND_(array, array, array, array, array, &ucs_config_array_##element)
#define UCS_CONFIG_TYPE_STRING_ARRAY UCS_CONFIG_TYPE_ARRAY(string)
#define UCS_CONFIG_TYPE_ALLOW_LIST \
    UCS_CONFIG_KIND_(allow_list, allow_list, allow_list, allow_list, allow_list, \
                     &ucs_config_array_string)

/* A nested structure, which `fields` describes. */
#define UCS_CONFIG_TYPE_TABLE(fields) \
    {ucs_config_sscanf_table, NULL, ucs_config_clone_table, ucs_config_release_table, \
     ucs_config_help_table, ucs_config_doc_nop, fields}

/* The offset and kind of a name that only gets a warning. */
#define UCS_CONFIG_DEPRECATED_FIELD_OFFSET SIZE_MAX
#define UCS_CONFIG_TYPE_DEPRECATED {NULL, NULL, NULL, NULL, NULL, NULL, NULL}

/* The entry for `ucs_config_parser_fill_opts`, on its own or as a member of the caller's list. */
#define UCS_CONFIG_DECLARE_TABLE(fields, title, prefix, type) \
    static ucs_config_global_list_entry_t fields##_config_entry = { \
        title, prefix, fields, sizeof(type), {NULL, NULL}, 0};
#define UCS_CONFIG_GET_TABLE(fields) (&fields##_config_entry)
#define UCS_CONFIG_REGISTER_TABLE(fields, title, prefix, type, head) \
    UCS_CONFIG_DECLARE_TABLE(fields, title, prefix, type) \
    UCS_STATIC_INIT { ucs_list_add_tail(head, &fields##_config_entry.list); } \
    UCS_STATIC_CLEANUP { ucs_list_del(&fields##_config_entry.list); }

#endif
