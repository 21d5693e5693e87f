//! What the tools share.

#[allow(unused_imports, reason = "the library alone uses its macro elsewhere")]
#[path = "../../ffi/src/abi/mod.rs"]
pub mod abi;
pub mod clock;
pub mod native;
pub mod ucp;

/// Text from a user or a peer, without anything that could start a line or drive a terminal.
pub fn printable(text: &str) -> String {
    let escape =
        |c: char| if c.is_control() { c.escape_default().collect() } else { c.to_string() };
    text.chars().map(escape).collect()
}

/// Lets a closed pipe end the program quietly, as it does a C program.
#[allow(unsafe_code)]
pub fn end_on_closed_pipe() {
    // SAFETY: the default action runs none of our code.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
}

/// The value of a `key : value` line in a file such as `/proc/cpuinfo`.
pub fn system_fact(file: &str, key: &str) -> Option<String> {
    let text = std::fs::read_to_string(file).ok()?;
    let mut pairs = text.lines().filter_map(|line| line.split_once(':'));
    pairs.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim().to_owned())
}
