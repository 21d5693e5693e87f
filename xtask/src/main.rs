//! Writes the generated headers under `include/`, or checks that they are current.

mod declarations;
mod layout;
mod render;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use layout::HEADERS;

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

fn main() -> ExitCode {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let result = match env::args().nth(1).as_deref() {
        Some("headers") => write_headers(&root),
        Some("check-headers") => check_headers(&root),
        _ => Err("usage: xtask headers|check-headers".into()),
    };
    if let Err(error) = result {
        eprintln!("xtask: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

/// A header that is already right keeps its time stamp, so nothing is rebuilt for it.
fn write_headers(root: &Path) -> Result {
    for (path, text) in stale_headers(root)? {
        let file = root.join(&path);
        fs::create_dir_all(file.parent().unwrap_or(root))?;
        fs::write(file, text)?;
        println!("wrote {}", path.display());
    }
    Ok(())
}

fn check_headers(root: &Path) -> Result {
    let stale = stale_headers(root)?;
    for (path, _) in &stale {
        eprintln!("{} differs from what the Rust sources declare", path.display());
    }
    if stale.is_empty() { Ok(()) } else { Err("run `make headers` and commit the result".into()) }
}

/// Each header that differs from its sources, with the text that it should have.
fn stale_headers(root: &Path) -> Result<Vec<(PathBuf, String)>> {
    let mut stale = Vec::new();
    for header in HEADERS {
        let items = declarations::collect(&root.join("ffi/src"), header.sources)?;
        let text = render::header(header, &items)?;
        let path = Path::new("include").join(header.path);
        if fs::read_to_string(root.join(&path)).ok().as_ref() != Some(&text) {
            stale.push((path, text));
        }
    }
    Ok(stale)
}
