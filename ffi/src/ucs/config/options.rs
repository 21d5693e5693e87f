//! A caller's structure of settings: filling, changing, copying and freeing it.

use core::ffi::{c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;

use ferrolane::internal::log;
use ferrolane_core::Result;

use super::field::{
    Setting, UCS_CONFIG_TABLE_FLAG_LOADED, settings, table, ucs_config_field_t,
    ucs_config_global_list_entry_t,
};
use crate::abi::{UCS_ERR_INVALID_PARAM, UCS_ERR_NO_ELEM, UCS_OK, ucs_status_t};
use crate::ucs::c_text;

/// Fills `opts` with defaults, and then from variables named `env_prefix`, a table's prefix and a
/// field's name. An outer table's prefix wins over an inner one's. A prefix such as `OMPI_UCC_`
/// also reads, and wins over, `UCC_`. With `ignore_errors`, a bad value is logged and passed over.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_parser_fill_opts(
    opts: *mut c_void,
    entry: *mut ucs_config_global_list_entry_t,
    env_prefix: *const c_char,
    ignore_errors: c_int,
) -> ucs_status_t {
    if entry.is_null() {
        return missing("ucs_config_parser_fill_opts");
    }
    // SAFETY: the entry's table describes `opts`, which is filled before its settings are listed.
    unsafe {
        let fields = (*entry).table;
        let status = ucs_config_parser_set_default_values(opts, fields);
        if status != UCS_OK {
            return status;
        }
        let settings = settings(opts, table(fields), &outer_prefix((*entry).prefix));
        let result = apply_environment(&settings, &c_text::text(env_prefix), ignore_errors != 0);
        match result {
            Ok(()) => (*entry).flags |= UCS_CONFIG_TABLE_FLAG_LOADED,
            Err(_) => ucs_config_parser_release_opts(opts, fields),
        }
        result.into()
    }
}

fn apply_environment(settings: &[Setting], prefix: &str, ignore_errors: bool) -> Result {
    let last_word = prefix.trim_end_matches('_').rfind('_').map(|at| &prefix[at + 1..]);
    for prefix in last_word.into_iter().chain([prefix]) {
        for setting in settings {
            for table_prefix in setting.prefixes.iter().rev() {
                let name = format!("{prefix}{table_prefix}{}", setting.field.name());
                let Some(text) = std::env::var_os(&name) else { continue };
                if setting.field.is_retired() {
                    log!(Warn, "{name} no longer has any effect: unset it");
                } else if setting.assign(&name, text.as_bytes()).is_err() && !ignore_errors {
                    return Err(UCS_ERR_INVALID_PARAM);
                }
            }
        }
    }
    Ok(())
}

/// Fills `opts` with the defaults of `fields`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_parser_set_default_values(
    opts: *mut c_void,
    fields: *mut ucs_config_field_t,
) -> ucs_status_t {
    if opts.is_null() || fields.is_null() {
        return missing("ucs_config_parser_set_default_values");
    }
    // SAFETY: the table describes `opts`.
    unsafe { fill_defaults(opts, table(fields)) }.into()
}

unsafe fn fill_defaults(options: *mut c_void, fields: &[ucs_config_field_t]) -> Result {
    let fill = |field: &ucs_config_field_t| {
        // SAFETY: the offset is within the structure. A nested table's text amends its defaults.
        unsafe {
            let value = options.byte_add(field.offset);
            let nested = field.nested_table().unwrap_or_default();
            fill_defaults(value, nested)?;
            if field.parser.parse(field.default_text(), value) {
                return Ok(());
            }
            release(value, nested);
        }
        let syntax = field.parser.syntax();
        log!(Error, "the default of {} does not parse; its syntax is: {syntax}", field.name());
        Err(UCS_ERR_INVALID_PARAM)
    };
    // SAFETY: the table describes the structure.
    unsafe { build(options, fields, fill) }
}

/// Makes each value of a structure in turn. After a failure none is left.
unsafe fn build(
    options: *mut c_void,
    fields: &[ucs_config_field_t],
    make: impl Fn(&ucs_config_field_t) -> Result,
) -> Result {
    for (index, field) in fields.iter().enumerate().filter(|(_, field)| field.owns_value()) {
        // SAFETY: the fields before this one have been made.
        make(field).inspect_err(|_| unsafe { release(options, &fields[..index]) })?;
    }
    Ok(())
}

/// Makes `dst` a copy of `src` that shares no memory with it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_parser_clone_opts(
    src: *const c_void,
    dst: *mut c_void,
    fields: *mut ucs_config_field_t,
) -> ucs_status_t {
    if src.is_null() || dst.is_null() || fields.is_null() {
        return missing("ucs_config_parser_clone_opts");
    }
    // SAFETY: the table describes both structures.
    unsafe {
        build(dst, table(fields), |field| {
            field.parser.duplicate(src.byte_add(field.offset), dst.byte_add(field.offset))
        })
        .into()
    }
}

/// Frees what the values in `opts` own, but not `opts` itself.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_parser_release_opts(
    opts: *mut c_void,
    fields: *mut ucs_config_field_t,
) {
    if !opts.is_null() {
        // SAFETY: the table describes `opts`, which is filled.
        unsafe { release(opts, table(fields)) }
    }
}

unsafe fn release(options: *mut c_void, fields: &[ucs_config_field_t]) {
    for field in fields.iter().filter(|field| field.owns_value()) {
        // SAFETY: the value at this offset is of the field's kind.
        unsafe { field.parser.free(options.byte_add(field.offset)) };
    }
}

/// Changes every setting that `name` matches: a table's prefix, then a glob. `prefix` is that of
/// `fields` itself, or null. Without a match the result is `UCS_ERR_NO_ELEM`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_parser_set_value(
    opts: *mut c_void,
    fields: *mut ucs_config_field_t,
    prefix: *const c_char,
    name: *const c_char,
    value: *const c_char,
) -> ucs_status_t {
    if opts.is_null() || fields.is_null() || name.is_null() || value.is_null() {
        return missing("ucs_config_parser_set_value");
    }
    // SAFETY: the table describes `opts`, which is filled, and the rest are strings.
    unsafe {
        let settings = settings(opts, table(fields), &outer_prefix(prefix));
        assign_matching(&settings, &c_text::text(name), c_text::bytes(value)).into()
    }
}

pub(super) fn assign_matching(settings: &[Setting], pattern: &str, text: &[u8]) -> Result {
    let mut matching = settings.iter().filter(|setting| setting.answers_to(pattern)).peekable();
    matching.peek().ok_or(UCS_ERR_NO_ELEM)?;
    matching.try_for_each(|setting| setting.assign(pattern, text))
}

/// Stores the text of the first setting called `name`, or returns `UCS_ERR_NO_ELEM`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_parser_get_value(
    opts: *mut c_void,
    fields: *mut ucs_config_field_t,
    name: *const c_char,
    value: *mut c_char,
    max: usize,
) -> ucs_status_t {
    if opts.is_null() || fields.is_null() || name.is_null() || value.is_null() {
        return missing("ucs_config_parser_get_value");
    }
    // SAFETY: the table describes `opts`, which is filled, and `value` has room for `max` bytes.
    unsafe {
        let (settings, name) = (settings(opts, table(fields), &[]), c_text::text(name));
        let found = settings.iter().find(|setting| setting.answers_to(&name));
        found.map(|setting| c_text::store(value, max, setting.text())).ok_or(UCS_ERR_NO_ELEM).into()
    }
}

/// Null differs from an empty prefix, under which nested settings also answer to their bare names.
unsafe fn outer_prefix(prefix: *const c_char) -> Vec<String> {
    // SAFETY: the prefix is a string.
    if prefix.is_null() { Vec::new() } else { vec![unsafe { c_text::text(prefix) }.into_owned()] }
}

fn missing(call: &str) -> ucs_status_t {
    log!(Error, "{call}: a mandatory argument is null");
    UCS_ERR_INVALID_PARAM
}
