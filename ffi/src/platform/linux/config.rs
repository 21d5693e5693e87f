//! Configuration handles. A `ucp_config_t *` is a boxed `Config`.

use std::borrow::Cow;
use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use ferrolane::internal::config::{Config, PrintOptions};
use ferrolane::internal::log;
use libc::FILE;

use crate::abi::*;

/// The settings behind a handle, or `None` for null.
///
/// # Safety
/// `config` is null, or came from `ucp_config_read` and is neither changed nor released in `'a`.
pub(crate) unsafe fn borrow<'a>(config: *const ucp_config_t) -> Option<&'a Config> {
    // SAFETY: a handle that is not null is the address of a `Config`.
    unsafe { config.cast::<Config>().as_ref() }
}

/// Reads settings from the `ucx.conf` files, then `filename` if it exists, then the environment.
///
/// With the `env_prefix` "MPI", `MPI_UCX_TLS` overrides `UCX_TLS`. A value that does not parse
/// gives `UCS_ERR_INVALID_PARAM`. Pass the result to `ucp_config_release` when done.
///
/// # Safety
/// `env_prefix` and `filename` are each a string or NULL. `config_p` can be written to.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_config_read(
    env_prefix: *const c_char,
    filename: *const c_char,
    config_p: *mut *mut ucp_config_t,
) -> ucs_status_t {
    if config_p.is_null() {
        log!(Error, "ucp_config_read: config_p is NULL; pass the address of a ucp_config_t *");
        return UCS_ERR_INVALID_PARAM;
    }
    // SAFETY: the caller passes strings or null.
    let (prefix, file) = unsafe { (text(env_prefix), string(filename)) };
    let file = file.map(|name| Path::new(OsStr::from_bytes(name.to_bytes())));
    let stored = Config::read(prefix.as_deref(), file).map(|config| {
        // SAFETY: it is not null, and the caller lets us write to it.
        unsafe { config_p.write(Box::into_raw(Box::new(config)).cast()) }
    });
    stored.into()
}

/// Frees settings. Contexts made from them are not affected.
///
/// # Safety
/// `config` came from `ucp_config_read` and is not used again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_config_release(config: *mut ucp_config_t) {
    if config.is_null() {
        log!(Error, "ucp_config_release: config is NULL; {PASS_A_HANDLE}");
        return;
    }
    // SAFETY: `ucp_config_read` made this box, and the caller gives it up.
    drop(unsafe { Box::from_raw(config.cast::<Config>()) });
}

/// Changes one setting, named as "TLS" or "FERROLANE_FAILOVER".
///
/// A setting of UCX that has no effect here is accepted. An unknown name or a value that does not
/// parse gives `UCS_ERR_INVALID_PARAM` and changes nothing.
///
/// # Safety
/// `config` came from `ucp_config_read` and no other thread uses it. `name` and `value` are strings.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_config_modify(
    config: *mut ucp_config_t,
    name: *const c_char,
    value: *const c_char,
) -> ucs_status_t {
    // SAFETY: each is null or what the caller promises.
    match unsafe { (config.cast::<Config>().as_mut(), text(name), text(value)) } {
        (Some(config), Some(name), Some(value)) => return config.modify(&name, &value).into(),
        (None, ..) => log!(Error, "ucp_config_modify: config is NULL; {PASS_A_HANDLE}"),
        (_, None, _) => log!(Error, "ucp_config_modify: name is NULL; pass a string such as TLS"),
        (_, Some(name), None) => {
            log!(Error, "ucp_config_modify: the value of {name} is NULL; pass a string");
        }
    }
    UCS_ERR_INVALID_PARAM
}

/// Writes settings to `stream`, in the syntax of `ucx.conf`.
///
/// With `UCS_CONFIG_PRINT_CONFIG` alone, every line is `UCX_NAME=value`. Any further flag adds
/// the `FERROLANE_` settings.
///
/// # Safety
/// `config` came from `ucp_config_read`, `stream` is open for writing, and `title` is a string or
/// NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_config_print(
    config: *const ucp_config_t,
    stream: *mut FILE,
    title: *const c_char,
    print_flags: ucs_config_print_flags_t,
) {
    // SAFETY: each is null or what the caller promises.
    let (config, title) = unsafe { (borrow(config), text(title)) };
    let Some(config) = config else {
        log!(Error, "ucp_config_print: config is NULL; {PASS_A_HANDLE}");
        return;
    };
    if stream.is_null() {
        log!(Error, "ucp_config_print: stream is NULL; pass an open stream, such as stdout");
        return;
    }
    let has = |flag| print_flags & flag != 0;
    let options = PrintOptions {
        values: has(UCS_CONFIG_PRINT_CONFIG),
        header: has(UCS_CONFIG_PRINT_HEADER),
        help: has(UCS_CONFIG_PRINT_DOC),
        hidden: has(UCS_CONFIG_PRINT_HIDDEN),
        comment_defaults: has(UCS_CONFIG_PRINT_COMMENT_DEFAULT),
    };
    let listing = config.print(&title.unwrap_or_default(), options);
    // Consumers pass memory streams, which have no descriptor, so this has to be stdio.
    // SAFETY: the pointer and length are those of a live string, and the stream is open.
    unsafe { libc::fwrite(listing.as_ptr().cast(), 1, listing.len(), stream) };
}

const PASS_A_HANDLE: &str = "pass what a successful ucp_config_read gave";

/// # Safety
/// `pointer` is null, or a string that lives for `'a`.
unsafe fn string<'a>(pointer: *const c_char) -> Option<&'a CStr> {
    // SAFETY: the pointer is not null, so it names a C string.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) })
}

/// # Safety
/// As for `string`.
unsafe fn text<'a>(pointer: *const c_char) -> Option<Cow<'a, str>> {
    // SAFETY: the pointer is null or names a C string.
    unsafe { string(pointer) }.map(CStr::to_string_lossy)
}

#[cfg(test)]
mod tests {
    use std::ptr::{null, null_mut};

    use super::*;

    #[test]
    fn a_changed_setting_is_printed_to_a_memory_stream() {
        let (mut config, mut buffer, mut length) = (null_mut(), null_mut(), 0);
        // SAFETY: every pointer is live, and each object is freed once, after its last use.
        let listing = unsafe {
            assert_eq!(ucp_config_read(c"MPI".as_ptr(), null(), &mut config), UCS_OK);
            assert_eq!(ucp_config_modify(config, c"TLS".as_ptr(), c"tcp".as_ptr()), UCS_OK);
            assert!(borrow(config).is_some_and(|config| !config.transports.shm));
            let stream = libc::open_memstream(&mut buffer, &mut length);
            ucp_config_print(config, stream, null(), UCS_CONFIG_PRINT_CONFIG);
            ucp_config_release(config);
            libc::fclose(stream);
            let listing = CStr::from_ptr(buffer).to_string_lossy().into_owned();
            libc::free(buffer.cast());
            listing
        };
        assert!(listing.lines().any(|line| line == "UCX_TLS=tcp"), "{listing}");
        assert!(listing.lines().all(|line| line.starts_with("UCX_")), "{listing}");
    }

    #[test]
    fn null_arguments_are_refused() {
        let (mut config, name) = (null_mut(), c"TLS".as_ptr());
        // SAFETY: every pointer is live or null, which these functions check for.
        unsafe {
            assert_eq!(ucp_config_read(null(), null(), null_mut()), UCS_ERR_INVALID_PARAM);
            assert_eq!(ucp_config_read(null(), null(), &mut config), UCS_OK);
            assert_eq!(ucp_config_modify(null_mut(), name, name), UCS_ERR_INVALID_PARAM);
            assert_eq!(ucp_config_modify(config, null(), name), UCS_ERR_INVALID_PARAM);
            assert_eq!(ucp_config_modify(config, name, null()), UCS_ERR_INVALID_PARAM);
            ucp_config_print(null(), null_mut(), null(), UCS_CONFIG_PRINT_CONFIG);
            ucp_config_print(config, null_mut(), null(), UCS_CONFIG_PRINT_CONFIG);
            ucp_config_release(null_mut());
            ucp_config_release(config);
        }
    }
}
