//! Lets the tools find the libraries beside them, and records how they were built.

use std::env;
use std::process::Command;

fn main() {
    // A RUNPATH yields to LD_LIBRARY_PATH, which is how the tools are put on another UCX.
    println!("cargo::rustc-link-arg-bins=-Wl,--enable-new-dtags,-rpath,$ORIGIN/../lib");
    let compiler = Command::new(env::var("RUSTC").unwrap_or("rustc".into())).arg("-V").output();
    let version = compiler.map(|output| output.stdout).unwrap_or_default();
    println!("cargo::rustc-env=BUILD_COMPILER={}", String::from_utf8_lossy(&version).trim());
    println!("cargo::rustc-env=BUILD_TARGET={}", env::var("TARGET").unwrap_or_default());
    println!("cargo::rerun-if-changed=build.rs");
}
