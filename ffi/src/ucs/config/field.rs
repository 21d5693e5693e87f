//! The tables that describe a caller's settings, and the walk through them.

use core::ffi::{c_char, c_int, c_void};
use core::{ptr, slice};

use ferrolane::internal::log;
use ferrolane_core::Result;

use super::table::ucs_config_sscanf_table;
use crate::abi::{UCS_ERR_INVALID_PARAM, c_enum, ucs_status_t};
use crate::ucs::c_text;
use crate::ucs::list::ucs_list_link_t;
use crate::ucs::string::ucs_string_buffer_t;

/// The functions of one kind of value. The `UCS_CONFIG_TYPE_*` macros fill it in.
#[repr(C)]
pub struct ucs_config_parser {
    /// Parses `buf` into `dest`. Returns 1, or 0 for a text that it does not take.
    pub read: Option<
        unsafe extern "C" fn(buf: *const c_char, dest: *mut c_void, arg: *const c_void) -> c_int,
    >,
    /// Stores a text that `read` takes. Returns 0 if it cannot.
    pub write: Option<
        unsafe extern "C" fn(
            buf: *mut c_char,
            max: usize,
            src: *const c_void,
            arg: *const c_void,
        ) -> c_int,
    >,
    /// Makes a copy that shares no memory with `src`.
    pub clone: Option<
        unsafe extern "C" fn(
            src: *const c_void,
            dest: *mut c_void,
            arg: *const c_void,
        ) -> ucs_status_t,
    >,
    /// Frees what `read` or `clone` allocated.
    pub release: Option<unsafe extern "C" fn(ptr: *mut c_void, arg: *const c_void)>,
    /// Stores a description of the syntax.
    pub help: Option<unsafe extern "C" fn(buf: *mut c_char, max: usize, arg: *const c_void)>,
    /// Ferrolane never calls it.
    pub doc: Option<unsafe extern "C" fn(strb: *mut ucs_string_buffer_t, arg: *const c_void)>,
    /// The last argument of each of them.
    pub arg: *const c_void,
}
pub type ucs_config_parser_t = ucs_config_parser;

/// One setting. A table is an array of them that ends at a null `name`.
#[repr(C)]
pub struct ucs_config_field {
    /// For a nested table, the prefix of its names.
    pub name: *const c_char,
    /// Null makes this a second name for another field at the same offset.
    pub dfl_value: *const c_char,
    pub doc: *const c_char,
    pub offset: usize,
    pub parser: ucs_config_parser_t,
}
pub type ucs_config_field_t = ucs_config_field;

c_enum! {
    /// Bits of `ucs_config_global_list_entry_t.flags`.
    pub enum ucs_config_table_flags_t: u8 {
        /// Some structure has been filled from this table.
        UCS_CONFIG_TABLE_FLAG_LOADED = 1 << 0,
    }
}

/// A table with its title and prefix, and the size of the structure that it describes.
#[repr(C)]
pub struct ucs_config_global_list_entry {
    pub name: *const c_char,
    pub prefix: *const c_char,
    pub table: *mut ucs_config_field_t,
    pub size: usize,
    pub list: ucs_list_link_t,
    pub flags: u8,
}
pub type ucs_config_global_list_entry_t = ucs_config_global_list_entry;

impl ucs_config_parser {
    /// # Safety
    /// `value` has room for this kind and owns nothing.
    pub(super) unsafe fn parse(&self, text: &[u8], value: *mut c_void) -> bool {
        // SAFETY: the text is terminated, and the caller vouches for the value.
        self.read.is_some_and(
            |read| unsafe { read(c_text::terminated(text).as_ptr(), value, self.arg) } == 1,
        )
    }

    /// # Safety
    /// `value` is of this kind.
    pub(super) unsafe fn show(&self, value: *const c_void) -> Vec<u8> {
        let Some(write) = self.write else { return Vec::new() };
        // SAFETY: the buffer is as large as stated, and the caller vouches for the value.
        c_text::collect(|buffer, capacity| _ = unsafe { write(buffer, capacity, value, self.arg) })
    }

    /// # Safety
    /// `source` is of this kind, and `copy` has room for it.
    pub(super) unsafe fn duplicate(&self, source: *const c_void, copy: *mut c_void) -> Result {
        // SAFETY: the contract is the same.
        unsafe { self.clone.ok_or(UCS_ERR_INVALID_PARAM)?(source, copy, self.arg) }.result()
    }

    /// # Safety
    /// `value` is of this kind, and is not used again.
    pub(super) unsafe fn free(&self, value: *mut c_void) {
        if let Some(release) = self.release {
            // SAFETY: the contract is the same.
            unsafe { release(value, self.arg) };
        }
    }

    pub(super) fn syntax(&self) -> String {
        let Some(help) = self.help else { return String::new() };
        // SAFETY: the buffer is as large as stated, and `arg` belongs to these functions.
        let text = c_text::collect(|buffer, capacity| unsafe { help(buffer, capacity, self.arg) });
        String::from_utf8_lossy(&text).into_owned()
    }
}

impl ucs_config_field {
    pub(super) fn name(&self) -> String {
        // SAFETY: a field's strings are null or static.
        unsafe { c_text::text(self.name) }.into_owned()
    }

    pub(super) fn default_text(&self) -> &[u8] {
        // SAFETY: a field's strings are null or static.
        unsafe { c_text::bytes(self.dfl_value) }
    }

    /// A name that is still recognised, but stands for no value.
    pub(super) fn is_retired(&self) -> bool {
        self.offset == usize::MAX
    }

    /// Whether the value is this field's to make, copy and free.
    pub(super) fn owns_value(&self) -> bool {
        !self.dfl_value.is_null() && !self.is_retired()
    }

    pub(super) fn nested_table(&self) -> Option<&[ucs_config_field]> {
        let read_table: unsafe extern "C" fn(_, _, _) -> _ = ucs_config_sscanf_table;
        // SAFETY: the argument of a field of this kind is a table.
        ptr::fn_addr_eq(self.parser.read?, read_table)
            .then(|| unsafe { table(self.parser.arg.cast()) })
    }
}

/// # Safety
/// `fields` is null, or a table that is unchanged for `'a`.
pub(super) unsafe fn table<'a>(fields: *const ucs_config_field) -> &'a [ucs_config_field] {
    if fields.is_null() {
        return &[];
    }
    // SAFETY: every entry up to the one without a name exists.
    unsafe {
        slice::from_raw_parts(
            fields,
            (0..).take_while(|&i| !(*fields.add(i)).name.is_null()).count(),
        )
    }
}

/// A field that is no table, together with its value in one structure.
pub(super) struct Setting<'a> {
    pub field: &'a ucs_config_field,
    value: *mut c_void,
    /// It answers to its name after any of these: one for each enclosing table, outermost first.
    pub prefixes: Vec<String>,
}

/// Lists the settings of a structure, through all nested tables.
///
/// # Safety
/// `options` is a filled structure that `fields` describes, for as long as the result is used.
pub(super) unsafe fn settings<'a>(
    options: *mut c_void,
    fields: &'a [ucs_config_field],
    outer: &[String],
) -> Vec<Setting<'a>> {
    let mut found = Vec::new();
    for field in fields {
        let value = options.wrapping_byte_add(field.offset);
        if let Some(nested) = field.nested_table() {
            // SAFETY: the nested table describes the structure at this offset.
            found.extend(unsafe { settings(value, nested, &[outer, &[field.name()]].concat()) });
        } else {
            let prefixes = if outer.is_empty() { vec![String::new()] } else { outer.to_vec() };
            found.push(Setting { field, value, prefixes });
        }
    }
    found
}

impl Setting<'_> {
    /// Whether `pattern`, a prefix followed by a glob, names this setting.
    pub(super) fn answers_to(&self, pattern: &str) -> bool {
        let mut globs =
            self.prefixes.iter().filter_map(|prefix| pattern.strip_prefix(prefix.as_str()));
        !self.field.is_retired()
            // SAFETY: both strings are terminated.
            && globs.any(|glob| unsafe { libc::fnmatch(c_text::terminated(glob.as_bytes()).as_ptr(), self.field.name, 0) } == 0)
    }

    pub(super) fn text(&self) -> Vec<u8> {
        if self.field.is_retired() {
            return Vec::new();
        }
        // SAFETY: `settings` was promised a filled structure.
        unsafe { self.field.parser.show(self.value) }
    }

    /// Replaces the value. After a text that does not parse, the old value is still there.
    pub(super) fn assign(&self, name: &str, text: &[u8]) -> Result {
        let parser = &self.field.parser;
        // A kind's size is unknown, so the old value can only be put aside as text.
        let old = self.text();
        // SAFETY: the value is filled, and is filled again after it has been freed.
        unsafe {
            parser.free(self.value);
            if parser.parse(text, self.value) {
                return Ok(());
            }
            if !parser.parse(&old, self.value) {
                parser.parse(self.field.default_text(), self.value);
            }
        }
        let text = String::from_utf8_lossy(text);
        log!(Error, "{name} cannot be \"{text}\"; its syntax is: {}", parser.syntax());
        Err(UCS_ERR_INVALID_PARAM)
    }
}
