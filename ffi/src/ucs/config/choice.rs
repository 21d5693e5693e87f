//! Settings that pick one or several of a list of names.

use core::ffi::{c_char, c_int, c_uint, c_void};
use std::borrow::Cow;

use super::value;
use crate::abi::{ucs_log_component_config_t, ucs_status_t};
use crate::ucs::c_text;

struct Choices<'a>(Vec<Cow<'a, str>>);

impl Choices<'_> {
    /// # Safety
    /// `names` is null, or an array of strings that ends with null.
    unsafe fn new(names: *const c_void) -> Self {
        if names.is_null() {
            return Self(Vec::new());
        }
        // SAFETY: nothing past the null entry is read.
        unsafe {
            let entries = (0..).map(|index| *names.cast::<*const c_char>().add(index));
            Self(
                entries.take_while(|name| !name.is_null()).map(|name| c_text::text(name)).collect(),
            )
        }
    }

    fn index(&self, name: &str) -> Option<c_uint> {
        self.0.iter().position(|known| known.eq_ignore_ascii_case(name))?.try_into().ok()
    }

    fn name(&self, index: c_uint) -> String {
        self.0.get(index as usize).map_or_else(|| index.to_string(), Cow::to_string)
    }

    fn bits(&self, names: &str) -> Option<u64> {
        let mut names = names.split(',').map(str::trim).filter(|name| !name.is_empty());
        names.try_fold(0, |bits, name| Some(bits | 1u64.checked_shl(self.index(name)?)?))
    }

    fn names(&self, bits: u64) -> String {
        let known = self.0.iter().zip(0..u64::BITS);
        let chosen = known.filter(|(_, index)| bits >> index & 1 != 0).map(|(name, _)| &**name);
        chosen.collect::<Vec<_>>().join(",")
    }

    fn syntax(&self) -> String {
        format!("[{}]", self.0.join("|"))
    }
}

/// An `unsigned`: the index of a name in `arg`, an array of strings that ends with null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_enum(
    buf: *const c_char,
    dest: *mut c_void,
    arg: *const c_void,
) -> c_int {
    // SAFETY: `arg` lists the names, and `dest` has room for an unsigned.
    unsafe { value::read(buf, dest, |name| Choices::new(arg).index(name)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sprintf_enum(
    buf: *mut c_char,
    max: usize,
    src: *const c_void,
    arg: *const c_void,
) -> c_int {
    // SAFETY: `arg` lists the names, and `src` is an unsigned.
    unsafe { value::write(buf, max, src, |index| Choices::new(arg).name(index)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_help_enum(buf: *mut c_char, max: usize, arg: *const c_void) {
    // SAFETY: `arg` lists the names, and `buf` has room for `max` bytes.
    unsafe { c_text::store(buf, max, Choices::new(arg).syntax()) }
}

/// A `uint64_t` with one bit for each of the names in `arg`, separated by commas.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sscanf_bitmap(
    buf: *const c_char,
    dest: *mut c_void,
    arg: *const c_void,
) -> c_int {
    // SAFETY: `arg` lists the names, and `dest` has room for 64 bits.
    unsafe { value::read(buf, dest, |names| Choices::new(arg).bits(names)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_sprintf_bitmap(
    buf: *mut c_char,
    max: usize,
    src: *const c_void,
    arg: *const c_void,
) -> c_int {
    // SAFETY: `arg` lists the names, and `src` has 64 bits.
    unsafe { value::write(buf, max, src, |bits| Choices::new(arg).names(bits)) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_help_bitmap(buf: *mut c_char, max: usize, arg: *const c_void) {
    // SAFETY: `arg` lists the names, and `buf` has room for `max` bytes.
    unsafe {
        c_text::store(buf, max, format!("comma-separated list of: {}", Choices::new(arg).syntax()))
    }
}

/// Copies a whole `ucs_log_component_config_t`, whose level is read as an enum.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_config_clone_log_comp(
    src: *const c_void,
    dest: *mut c_void,
    _arg: *const c_void,
) -> ucs_status_t {
    // SAFETY: both have room for a component.
    unsafe { value::copy::<ucs_log_component_config_t>(src, dest) }
}
