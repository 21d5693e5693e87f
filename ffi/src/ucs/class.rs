//! The run-time half of the `UCS_CLASS_*` macros: single inheritance for C structures.

use core::ffi::{c_char, c_int, c_void};
use core::{iter, ptr};

use ferrolane::internal::log;

use crate::abi::{UCS_OK, ucs_status_t};

/// A constructor. Each class has its own further arguments, and only its macros call it.
pub type ucs_class_init_func_t =
    Option<unsafe extern "C" fn(object: *mut c_void, ...) -> ucs_status_t>;

/// A destructor for one class's own fields.
pub type ucs_class_cleanup_func_t = Option<unsafe extern "C" fn(object: *mut c_void)>;

/// What `UCS_CLASS_DEFINE` records about a class.
#[repr(C)]
pub struct ucs_class {
    pub name: *const c_char,
    pub size: usize,
    pub superclass: *mut ucs_class,
    pub init: ucs_class_init_func_t,
    pub cleanup: ucs_class_cleanup_func_t,
}
pub type ucs_class_t = ucs_class;

/// The root of every hierarchy.
#[unsafe(no_mangle)]
pub static mut void_class: ucs_class_t = ucs_class {
    name: c"void".as_ptr(),
    size: 0,
    superclass: ptr::null_mut(),
    init: None,
    cleanup: None,
};

/// Runs destructors from the derived class up to the root. A `limit` that is not negative keeps to
/// that many classes, counted from the root: those whose constructors have finished.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_class_call_cleanup_chain(
    cls: *mut ucs_class_t,
    obj: *mut c_void,
    limit: c_int,
) {
    // SAFETY: classes are statics, and each names another or null as its parent.
    let lineage =
        || iter::successors(unsafe { cls.as_ref() }, |class| unsafe { class.superclass.as_ref() });
    let unbuilt = usize::try_from(limit).map_or(0, |built| lineage().count().saturating_sub(built));
    for cleanup in lineage().skip(unbuilt).filter_map(|class| class.cleanup) {
        // SAFETY: the object is an instance of each class in its lineage.
        unsafe { cleanup(obj) };
    }
}

/// Returns uninitialised memory for one instance, or null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_class_malloc(cls: *mut ucs_class_t) -> *mut c_void {
    // SAFETY: the class is null or valid.
    unsafe { cls.as_ref().map_or(ptr::null_mut(), |class| libc::malloc(class.size)) }
}

/// Frees what `ucs_class_malloc` returned.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucs_class_free(obj: *mut c_void) {
    // SAFETY: it came from `malloc`.
    unsafe { libc::free(obj) }
}

/// Logs an error unless there is an object exactly when `status` is `UCS_OK`.
#[unsafe(no_mangle)]
pub extern "C" fn ucs_class_check_new_func_result(status: ucs_status_t, obj: *mut c_void) {
    if (status == UCS_OK) == obj.is_null() {
        log!(
            Error,
            "a constructor gave \"{status}\" with the object {obj:p}: it must give an object or an error"
        );
    }
}
