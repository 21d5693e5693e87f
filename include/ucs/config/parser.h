/* Reading a program's own settings from the environment, by a table of fields.
 * Written by `make headers` from ffi/src: make changes there. */

#ifndef UCS_CONFIG_PARSER_H
#define UCS_CONFIG_PARSER_H

#include <ucs/config/types.h>
#include <ucs/datastruct/list.h>
#include <ucs/sys/string.h>
#include <ucs/type/status.h>
#include <stdio.h>

/** The most elements that a list keeps. */
#define UCS_CONFIG_ARRAY_MAX 128

/** Bits of `ucs_config_global_list_entry_t.flags`. */
typedef enum UCS_E_WORD {
    /** Some structure has been filled from this table. */
    UCS_CONFIG_TABLE_FLAG_LOADED = (1 << 0),
} ucs_config_table_flags_t;

/** The functions of one kind of value. The `UCS_CONFIG_TYPE_*` macros fill it in. */
struct ucs_config_parser {
    /** Parses `buf` into `dest`. Returns 1, or 0 for a text that it does not take. */
    int (*read)(const char *buf, void *dest, const void *arg);
    /** Stores a text that `read` takes. Returns 0 if it cannot. */
    int (*write)(char *buf, size_t max, const void *src, const void *arg);
    /** Makes a copy that shares no memory with `src`. */
    ucs_status_t (*clone)(const void *src, void *dest, const void *arg);
    /** Frees what `read` or `clone` allocated. */
    void (*release)(void *ptr, const void *arg);
    /** Stores a description of the syntax. */
    void (*help)(char *buf, size_t max, const void *arg);
    /** Ferrolane never calls it. */
    void (*doc)(ucs_string_buffer_t *strb, const void *arg);
    /** The last argument of each of them. */
    const void *arg;
};

typedef struct ucs_config_parser ucs_config_parser_t;

/** One setting. A table is an array of them that ends at a null `name`. */
struct ucs_config_field {
    /** For a nested table, the prefix of its names. */
    const char *name;
    /** Null makes this a second name for another field at the same offset. */
    const char *dfl_value;
    const char *doc;
    size_t offset;
    ucs_config_parser_t parser;
};

typedef struct ucs_config_field ucs_config_field_t;

/** A table with its title and prefix, and the size of the structure that it describes. */
struct ucs_config_global_list_entry {
    const char *name;
    const char *prefix;
    ucs_config_field_t *table;
    size_t size;
    ucs_list_link_t list;
    uint8_t flags;
};

typedef struct ucs_config_global_list_entry ucs_config_global_list_entry_t;

/** The kind of a list's elements. */
struct ucs_config_array {
    size_t elem_size;
    ucs_config_parser_t parser;
};

typedef struct ucs_config_array ucs_config_array_t;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/** Strings as elements. */
extern ucs_config_array_t ucs_config_array_string;

/** An `unsigned`: the index of a name in `arg`, an array of strings that ends with null. */
int ucs_config_sscanf_enum(const char *buf, void *dest, const void *arg);

int ucs_config_sprintf_enum(char *buf, size_t max, const void *src, const void *arg);

void ucs_config_help_enum(char *buf, size_t max, const void *arg);

/** A `uint64_t` with one bit for each of the names in `arg`, separated by commas. */
int ucs_config_sscanf_bitmap(const char *buf, void *dest, const void *arg);

int ucs_config_sprintf_bitmap(char *buf, size_t max, const void *src, const void *arg);

void ucs_config_help_bitmap(char *buf, size_t max, const void *arg);

/** Copies a whole `ucs_log_component_config_t`, whose level is read as an enum. */
ucs_status_t ucs_config_clone_log_comp(const void *src, void *dest, const void *arg);

/** A `UCS_CONFIG_ARRAY_FIELD` whose elements are of the kind `arg`, a `ucs_config_array_t`. */
int ucs_config_sscanf_array(const char *buf, void *dest, const void *arg);

int ucs_config_sprintf_array(char *buf, size_t max, const void *src, const void *arg);

ucs_status_t ucs_config_clone_array(const void *src, void *dest, const void *arg);

void ucs_config_release_array(void *ptr, const void *arg);

void ucs_config_help_array(char *buf, size_t max, const void *arg);

/** A `ucs_config_allow_list_t`: `all`, some names, or `^` and the names to leave out. */
int ucs_config_sscanf_allow_list(const char *buf, void *dest, const void *arg);

int ucs_config_sprintf_allow_list(char *buf, size_t max, const void *src, const void *arg);

ucs_status_t ucs_config_clone_allow_list(const void *src, void *dest, const void *arg);

void ucs_config_release_allow_list(void *ptr, const void *arg);

void ucs_config_help_allow_list(char *buf, size_t max, const void *arg);

/** An `int`, in decimal, hexadecimal or octal. */
int ucs_config_sscanf_int(const char *buf, void *dest, const void *arg);

int ucs_config_sprintf_int(char *buf, size_t max, const void *src, const void *arg);

ucs_status_t ucs_config_clone_int(const void *src, void *dest, const void *arg);

/** An `unsigned`, or `inf` for the largest. */
int ucs_config_sscanf_uint(const char *buf, void *dest, const void *arg);

int ucs_config_sprintf_uint(char *buf, size_t max, const void *src, const void *arg);

ucs_status_t ucs_config_clone_uint(const void *src, void *dest, const void *arg);

/** An `unsigned long`. */
int ucs_config_sscanf_ulong(const char *buf, void *dest, const void *arg);

int ucs_config_sprintf_ulong(char *buf, size_t max, const void *src, const void *arg);

ucs_status_t ucs_config_clone_ulong(const void *src, void *dest, const void *arg);

/** An `unsigned long`, `inf` or `auto`. */
int ucs_config_sscanf_ulunits(const char *buf, void *dest, const void *arg);

int ucs_config_sprintf_ulunits(char *buf, size_t max, const void *src, const void *arg);

/** A `size_t`, written as for `ucs_str_to_memunits`. */
int ucs_config_sscanf_memunits(const char *buf, void *dest, const void *arg);

int ucs_config_sprintf_memunits(char *buf, size_t max, const void *src, const void *arg);

/**
 * Fills `opts` with defaults, and then from variables named `env_prefix`, a table's prefix and a
 * field's name. An outer table's prefix wins over an inner one's. A prefix such as `OMPI_UCC_`
 * also reads, and wins over, `UCC_`. With `ignore_errors`, a bad value is logged and passed over.
 */
ucs_status_t ucs_config_parser_fill_opts(void *opts,
                                         ucs_config_global_list_entry_t *entry,
                                         const char *env_prefix,
                                         int ignore_errors);

/** Fills `opts` with the defaults of `fields`. */
ucs_status_t ucs_config_parser_set_default_values(void *opts, ucs_config_field_t *fields);

/** Makes `dst` a copy of `src` that shares no memory with it. */
ucs_status_t ucs_config_parser_clone_opts(const void *src, void *dst, ucs_config_field_t *fields);

/** Frees what the values in `opts` own, but not `opts` itself. */
void ucs_config_parser_release_opts(void *opts, ucs_config_field_t *fields);

/**
 * Changes every setting that `name` matches: a table's prefix, then a glob. `prefix` is that of
 * `fields` itself, or null. Without a match the result is `UCS_ERR_NO_ELEM`.
 */
ucs_status_t ucs_config_parser_set_value(void *opts,
                                         ucs_config_field_t *fields,
                                         const char *prefix,
                                         const char *name,
                                         const char *value);

/** Stores the text of the first setting called `name`, or returns `UCS_ERR_NO_ELEM`. */
ucs_status_t ucs_config_parser_get_value(void *opts,
                                         ucs_config_field_t *fields,
                                         const char *name,
                                         char *value,
                                         size_t max);

/**
 * Writes a line `<prefix><table_prefix><NAME>=<value>` for each setting, with what `flags` add.
 * A `filter` keeps only the names that contain it.
 */
void ucs_config_parser_print_opts(FILE *stream,
                                  const char *title,
                                  const void *opts,
                                  ucs_config_field_t *fields,
                                  const char *table_prefix,
                                  const char *prefix,
                                  ucs_config_print_flags_t flags,
                                  const char *filter);

/** An `int`: `y`, `yes`, `on` or `1`; `n`, `no`, `off` or `0`. */
int ucs_config_sscanf_bool(const char *buf, void *dest, const void *arg);

int ucs_config_sprintf_bool(char *buf, size_t max, const void *src, const void *arg);

/** A `ucs_ternary_auto_value_t`: a boolean or `try`. */
int ucs_config_sscanf_ternary(const char *buf, void *dest, const void *arg);

/** A `ucs_ternary_auto_value_t`: a boolean, `try` or `auto`. */
int ucs_config_sscanf_ternary_auto(const char *buf, void *dest, const void *arg);

int ucs_config_sprintf_ternary_auto(char *buf, size_t max, const void *src, const void *arg);

/** A `ucs_on_off_auto_value_t`: a boolean or `auto`. */
int ucs_config_sscanf_on_off_auto(const char *buf, void *dest, const void *arg);

int ucs_config_sprintf_on_off_auto(char *buf, size_t max, const void *src, const void *arg);

/** Amends a filled structure, which the table `arg` describes, by `NAME=value;NAME=value`. */
int ucs_config_sscanf_table(const char *buf, void *dest, const void *arg);

ucs_status_t ucs_config_clone_table(const void *src, void *dest, const void *arg);

void ucs_config_release_table(void *ptr, const void *arg);

void ucs_config_help_table(char *buf, size_t max, const void *arg);

/** A `char *` from `malloc`, with the text exactly as given. */
int ucs_config_sscanf_string(const char *buf, void *dest, const void *arg);

int ucs_config_sprintf_string(char *buf, size_t max, const void *src, const void *arg);

ucs_status_t ucs_config_clone_string(const void *src, void *dest, const void *arg);

void ucs_config_release_string(void *ptr, const void *arg);

/** The `help` of a kind whose `arg` is the description of its syntax. */
void ucs_config_help_generic(char *buf, size_t max, const void *arg);

/** The `release` of a kind that owns no memory. */
void ucs_config_release_nop(void *ptr, const void *arg);

/** The `doc` of a kind that adds nothing to its field's text. */
void ucs_config_doc_nop(ucs_string_buffer_t *strb, const void *arg);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#include <ucs/config/parser_inline.h>

#endif
