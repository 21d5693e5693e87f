//! Listing a caller's settings in the form of a configuration file.

use core::ffi::{c_char, c_void};

use libc::FILE;

use super::field::{Setting, settings, table, ucs_config_field_t};
use crate::abi::{
    UCS_CONFIG_PRINT_COMMENT_DEFAULT, UCS_CONFIG_PRINT_CONFIG, UCS_CONFIG_PRINT_DOC,
    UCS_CONFIG_PRINT_HEADER, UCS_CONFIG_PRINT_HIDDEN, ucs_config_print_flags_t,
};
use crate::ucs::c_text;

/// Writes a line `<prefix><table_prefix><NAME>=<value>` for each setting, with what `flags` add.
/// A `filter` keeps only the names that contain it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_parser_print_opts(
    stream: *mut FILE,
    title: *const c_char,
    opts: *const c_void,
    fields: *mut ucs_config_field_t,
    table_prefix: *const c_char,
    prefix: *const c_char,
    flags: ucs_config_print_flags_t,
    filter: *const c_char,
) {
    if stream.is_null() {
        return;
    }
    // SAFETY: each is a string or null.
    let [title, table_prefix, prefix, filter] =
        [title, table_prefix, prefix, filter].map(|string| unsafe { c_text::text(string) });
    let mut listing = String::new();
    if flags & UCS_CONFIG_PRINT_CONFIG != 0 && !opts.is_null() {
        // SAFETY: the table describes `opts`, which is filled and is only read here.
        for setting in unsafe { settings(opts.cast_mut(), table(fields), &[table_prefix.into()]) } {
            let names = names(&setting, &prefix);
            let is_shown = setting.field.owns_value()
                || (flags & UCS_CONFIG_PRINT_HIDDEN != 0 && !setting.field.is_retired());
            if is_shown && names[0].contains(&*filter) {
                listing += &entry(&setting, &names, flags);
            }
        }
    }
    if flags & UCS_CONFIG_PRINT_HEADER != 0 && (filter.is_empty() || !listing.is_empty()) {
        listing.insert_str(0, &format!("#\n# {title}\n#\n\n"));
    }
    // SAFETY: the stream is open, and the buffer is as long as stated.
    unsafe { libc::fwrite(listing.as_ptr().cast(), 1, listing.len(), stream) };
}

/// The variables that set it, from the strongest down.
fn names(setting: &Setting, prefix: &str) -> Vec<String> {
    let name = setting.field.name();
    let mut names: Vec<_> =
        setting.prefixes.iter().map(|table| format!("{prefix}{table}{name}")).collect();
    names.dedup();
    names
}

fn entry(setting: &Setting, names: &[String], flags: ucs_config_print_flags_t) -> String {
    let is_default = || names.iter().all(|name| std::env::var_os(name).is_none());
    let mark =
        if flags & UCS_CONFIG_PRINT_COMMENT_DEFAULT != 0 && is_default() { "# " } else { "" };
    let line = format!("{mark}{}={}\n", names[0], String::from_utf8_lossy(&setting.text()));
    if flags & UCS_CONFIG_PRINT_DOC == 0 {
        return line;
    }
    // SAFETY: a field's strings are null or static.
    let doc = unsafe { c_text::text(setting.field.doc) }.replace('\n', "\n# ");
    let mut comment =
        format!("#\n# {doc}\n# \n#\n# syntax:    {}\n", setting.field.parser.syntax());
    if names.len() > 1 {
        comment += &format!("# inherits:  {}\n", names[1..].join(", "));
    }
    format!("{comment}#\n{line}\n")
}
