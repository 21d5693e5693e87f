//! Comma-separated lists as settings.

use core::ffi::{c_char, c_int, c_uint, c_void};
use core::ptr::{null, null_mut};

use ferrolane::internal::log;
use ferrolane_core::Result;

use super::field::{ucs_config_parser, ucs_config_parser_t};
use super::text::{
    ucs_config_clone_string, ucs_config_doc_nop, ucs_config_help_generic,
    ucs_config_release_string, ucs_config_sprintf_string, ucs_config_sscanf_string,
};
use super::value;
use crate::abi::{
    UCS_CONFIG_ALLOW_LIST_ALLOW, UCS_CONFIG_ALLOW_LIST_ALLOW_ALL, UCS_CONFIG_ALLOW_LIST_NEGATE,
    UCS_ERR_INVALID_PARAM, UCS_ERR_NO_MEMORY, ucs_config_allow_list_t, ucs_config_names_array_t,
    ucs_status_t,
};
use crate::ucs::c_text;

/// The most elements that a list keeps.
pub const UCS_CONFIG_ARRAY_MAX: usize = 128;

/// The kind of a list's elements.
#[repr(C)]
pub struct ucs_config_array {
    pub elem_size: usize,
    pub parser: ucs_config_parser_t,
}
pub type ucs_config_array_t = ucs_config_array;

/// Strings as elements.
#[unsafe(no_mangle)]
pub static mut ucs_config_array_string: ucs_config_array_t = ucs_config_array {
    elem_size: size_of::<*mut c_char>(),
    parser: ucs_config_parser {
        read: Some(ucs_config_sscanf_string),
        write: Some(ucs_config_sprintf_string),
        clone: Some(ucs_config_clone_string),
        release: Some(ucs_config_release_string),
        help: Some(ucs_config_help_generic),
        doc: Some(ucs_config_doc_nop),
        arg: c"string".as_ptr().cast(),
    },
};

/// Every list has the layout of a list of strings, whatever its elements are.
type List = ucs_config_names_array_t;

const EMPTY: List = List { names: null_mut(), count: 0, truncated: 0 };

impl ucs_config_array {
    fn element(&self, list: List, index: c_uint) -> *mut c_void {
        list.names.wrapping_byte_add(index as usize * self.elem_size).cast()
    }

    /// Makes a list of `count` elements with `make`. After a failure nothing is left.
    unsafe fn build(
        &self,
        count: c_uint,
        truncated: c_uint,
        make: impl Fn(c_uint, *mut c_void) -> Result,
    ) -> Result<List> {
        // SAFETY: `calloc` has no preconditions.
        let names =
            unsafe { libc::calloc(count.max(1) as usize, self.elem_size) }.cast::<*mut c_char>();
        if names.is_null() {
            return Err(UCS_ERR_NO_MEMORY);
        }
        let list = List { names, count, truncated };
        for index in 0..count {
            if let Err(status) = make(index, self.element(list, index)) {
                // SAFETY: the elements before this one have been made.
                unsafe { self.free(List { count: index, ..list }) };
                return Err(status);
            }
        }
        Ok(list)
    }

    unsafe fn parse(&self, text: &[u8]) -> Option<List> {
        let mut items: Vec<_> = text.split(|&byte| byte == b',').map(<[u8]>::trim_ascii).collect();
        items.pop_if(|last| last.is_empty());
        let is_truncated = items.len() > UCS_CONFIG_ARRAY_MAX;
        if is_truncated {
            log!(Warn, "only the first {UCS_CONFIG_ARRAY_MAX} items of a list count: shorten it");
        }
        let count = items.len().min(UCS_CONFIG_ARRAY_MAX) as c_uint;
        // SAFETY: each element has room for this kind.
        unsafe {
            self.build(count, is_truncated.into(), |index, element| {
                self.parser
                    .parse(items[index as usize], element)
                    .then_some(())
                    .ok_or(UCS_ERR_INVALID_PARAM)
            })
            .ok()
        }
    }

    unsafe fn show(&self, list: List) -> Vec<u8> {
        // SAFETY: the list has `count` elements of this kind.
        let items =
            (0..list.count).map(|index| unsafe { self.parser.show(self.element(list, index)) });
        items.collect::<Vec<_>>().join(&b',')
    }

    unsafe fn duplicate(&self, list: List) -> Result<List> {
        // SAFETY: both lists have `count` elements of this kind.
        unsafe {
            self.build(list.count, list.truncated, |index, copy| {
                self.parser.duplicate(self.element(list, index), copy)
            })
        }
    }

    unsafe fn free(&self, list: List) {
        // SAFETY: the list has `count` elements of this kind, in a block from `calloc`.
        unsafe {
            (0..list.count).for_each(|index| self.parser.free(self.element(list, index)));
            libc::free(list.names.cast());
        }
    }
}

/// Null stands for strings.
unsafe fn kind<'a>(arg: *const c_void) -> &'a ucs_config_array {
    // SAFETY: a kind is a static that nobody changes.
    unsafe { &*if arg.is_null() { &raw const ucs_config_array_string } else { arg.cast() } }
}

/// A `UCS_CONFIG_ARRAY_FIELD` whose elements are of the kind `arg`, a `ucs_config_array_t`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_array(
    buf: *const c_char,
    dest: *mut c_void,
    arg: *const c_void,
) -> c_int {
    // SAFETY: `arg` is the kind of the elements, and `dest` has room for a list.
    unsafe { value::read(buf, dest, |_| kind(arg).parse(c_text::bytes(buf))) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sprintf_array(
    buf: *mut c_char,
    max: usize,
    src: *const c_void,
    arg: *const c_void,
) -> c_int {
    // SAFETY: `arg` is the kind of the elements, and `src` is a list.
    unsafe { value::write(buf, max, src, |list| kind(arg).show(list)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_clone_array(
    src: *const c_void,
    dest: *mut c_void,
    arg: *const c_void,
) -> ucs_status_t {
    if src.is_null() || dest.is_null() {
        return UCS_ERR_INVALID_PARAM;
    }
    // SAFETY: `arg` is the kind of the elements, and both have room for a list.
    unsafe {
        kind(arg)
            .duplicate(src.cast::<List>().read())
            .map(|copy| dest.cast::<List>().write(copy))
            .into()
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_release_array(ptr: *mut c_void, arg: *const c_void) {
    if ptr.is_null() {
        return;
    }
    // SAFETY: `arg` is the kind of the elements, and `ptr` is a list.
    unsafe { kind(arg).free(ptr.cast::<List>().replace(EMPTY)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_help_array(buf: *mut c_char, max: usize, arg: *const c_void) {
    // SAFETY: `arg` is the kind of the elements, and `buf` has room for `max` bytes.
    unsafe {
        c_text::store(buf, max, format!("comma-separated list of: {}", kind(arg).parser.syntax()))
    }
}

fn parse_allow_list(text: &[u8]) -> Option<ucs_config_allow_list_t> {
    let text = text.trim_ascii();
    let (mode, names) = match text.strip_prefix(b"^") {
        Some(names) => (UCS_CONFIG_ALLOW_LIST_NEGATE, names),
        None => (UCS_CONFIG_ALLOW_LIST_ALLOW, text),
    };
    if names == b"all" {
        return Some(ucs_config_allow_list_t {
            array: EMPTY,
            mode: UCS_CONFIG_ALLOW_LIST_ALLOW_ALL,
        });
    }
    if names.starts_with(b"all,") {
        return None;
    }
    // SAFETY: the kind is our own.
    Some(ucs_config_allow_list_t { array: unsafe { kind(null()).parse(names) }?, mode })
}

/// The names of a list that allows all are left undefined, so they are never touched.
unsafe fn has_names(list: *const c_void) -> bool {
    let list = list.cast::<ucs_config_allow_list_t>();
    // SAFETY: the list is valid.
    !list.is_null() && unsafe { (*list).mode } != UCS_CONFIG_ALLOW_LIST_ALLOW_ALL
}

/// A `ucs_config_allow_list_t`: `all`, some names, or `^` and the names to leave out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_allow_list(
    buf: *const c_char,
    dest: *mut c_void,
    _arg: *const c_void,
) -> c_int {
    // SAFETY: `buf` is a string, and `dest` has room for an allow list.
    unsafe { value::read(buf, dest, |_| parse_allow_list(c_text::bytes(buf))) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sprintf_allow_list(
    buf: *mut c_char,
    max: usize,
    src: *const c_void,
    arg: *const c_void,
) -> c_int {
    // SAFETY: `arg` is the kind of the elements, and `src` is an allow list.
    unsafe {
        value::write(buf, max, src, |list: ucs_config_allow_list_t| match list.mode {
            UCS_CONFIG_ALLOW_LIST_ALLOW_ALL => b"all".to_vec(),
            UCS_CONFIG_ALLOW_LIST_NEGATE => [b"^", &*kind(arg).show(list.array)].concat(),
            _ => kind(arg).show(list.array),
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_clone_allow_list(
    src: *const c_void,
    dest: *mut c_void,
    arg: *const c_void,
) -> ucs_status_t {
    // SAFETY: both have room for an allow list, which starts with its names.
    unsafe {
        let status = value::copy::<ucs_config_allow_list_t>(src, dest);
        if has_names(src) { ucs_config_clone_array(src, dest, arg) } else { status }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_release_allow_list(ptr: *mut c_void, arg: *const c_void) {
    // SAFETY: `ptr` is an allow list, which starts with its names.
    unsafe {
        if has_names(ptr) {
            ucs_config_release_array(ptr, arg);
        }
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_help_allow_list(
    buf: *mut c_char,
    max: usize,
    arg: *const c_void,
) {
    // SAFETY: `arg` is the kind of the elements, and `buf` has room for `max` bytes.
    unsafe {
        let element = kind(arg).parser.syntax();
        c_text::store(
            buf,
            max,
            format!(
                "\"all\", or a comma-separated list of: {element} (with ^ first: all but these)"
            ),
        );
    }
}
