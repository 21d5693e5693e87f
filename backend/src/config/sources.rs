//! Where assignments come from. Nothing here logs, because the log is configured from here.
#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{env, mem};

use super::machine::{Condition, Machine};
use super::trust::{self, Failure, Writers};
use super::{file, value};

pub const FOLDER_SETTING: &str = "UCX_CONFIG_DIR";

/// Keeps a wrong path, such as a device or a core dump, from filling memory.
const LARGEST_FILE: u64 = 4 << 20;

/// One `NAME=value`.
#[derive(Debug)]
pub struct Assignment {
    /// In upper case.
    pub name: String,
    pub value: String,
    /// The file and line, or `None` for the environment.
    pub place: Option<String>,
    pub conditions: Vec<Condition>,
}

impl Assignment {
    pub fn applies_on(&self, machine: fn() -> &'static Machine) -> bool {
        self.conditions.iter().all(|condition| machine().meets(condition))
    }

    /// What a message about this assignment starts with.
    pub fn origin(&self) -> String {
        self.place.as_ref().map(|place| format!("{place}: ")).unwrap_or_default()
    }
}

/// Assignments, of which later ones override earlier ones.
#[derive(Debug, Default)]
pub struct Source {
    pub assignments: Vec<Assignment>,
    pub warnings: Vec<String>,
}

/// Whether `name` is in one of the two name spaces, without a consumer's prefix.
pub fn is_ours(name: &str) -> bool {
    name.starts_with("UCX_") || name.starts_with("FERROLANE_")
}

pub fn environment() -> Source {
    let assignments = env::vars_os().filter_map(|(name, value)| {
        let name = name.to_str().filter(|n| n.contains("UCX_") || n.contains("FERROLANE_"))?;
        Some(Assignment {
            name: name.to_ascii_uppercase(),
            value: value::unquote(&value.to_string_lossy()).to_owned(),
            place: None,
            conditions: Vec::new(),
        })
    });
    Source { assignments: assignments.collect(), warnings: Vec::new() }
}

/// The files that UCX searches for, read once in the life of a process.
pub fn standard_files() -> &'static Source {
    static FILES: OnceLock<Source> = OnceLock::new();
    FILES.get_or_init(|| {
        let mut all = Source::default();
        for (folder, writers) in standard_folders() {
            let path = folder.join("ucx.conf");
            let read = match trust::open(&path, writers) {
                Ok(file) => parse_file(Ok(file), &path),
                Err(Failure::Io(error)) => parse_file(Err(error), &path),
                Err(Failure::Untrusted(reason)) => Err(format!(
                    "{} is ignored, because another user could have written it: {reason}; \
                     change that, or name its folder in {FOLDER_SETTING} to trust it",
                    path.display()
                )),
            };
            match read {
                Ok(source) => {
                    all.assignments.extend(source.assignments);
                    all.warnings.extend(source.warnings);
                }
                // A folder that this user may not enter is no sign that a file is there.
                Err(complaint) if path.symlink_metadata().is_ok() => all.warnings.push(complaint),
                Err(_) => {}
            }
        }
        all
    })
}

/// The weakest first. A folder that has several places takes the last, and the most trust of any.
fn standard_folders() -> Vec<(PathBuf, Writers)> {
    let named = |variable| env::var_os(variable).filter(|name| !name.is_empty()).map(PathBuf::from);
    let places = [
        (Some(PathBuf::from("/etc/ucx")), Writers::Anyone),
        (library_folder().map(|folder| folder.join("../etc/ucx")), Writers::Anyone),
        (named("HOME"), Writers::Admitted),
        (named(FOLDER_SETTING), Writers::Anyone),
        (Some(PathBuf::from(".")), Writers::User),
    ];
    let mut found: Vec<(_, PathBuf, Writers)> = Vec::new();
    for (folder, mut writers) in places {
        let Some(folder) = folder else { continue };
        let Ok(identity) = folder.metadata().map(|it| (it.dev(), it.ino())) else { continue };
        if let Some(earlier) = found.iter().position(|place| place.0 == identity) {
            writers = writers.min(found.remove(earlier).2);
        }
        found.push((identity, folder, writers));
    }
    found.into_iter().map(|(_, folder, writers)| (folder, writers)).collect()
}

/// The file that the program has named.
pub fn named_file(path: &Path) -> Result<Source, String> {
    parse_file(File::open(path), path)
}

/// A missing file is empty, as `ucp_config_read` promises.
fn parse_file(opened: io::Result<File>, path: &Path) -> Result<Source, String> {
    match opened.and_then(contents) {
        Ok(bytes) => Ok(file::parse(&bytes, &path.to_string_lossy())),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(Source::default())
        }
        Err(error) => Err(format!(
            "cannot read {}: {error}; make it a readable text file, or remove it",
            path.display()
        )),
    }
}

/// The value of a setting that belongs to the process, which no prefix or named file affects.
pub fn process_wide(name: &str) -> Option<String> {
    let environment = environment();
    let all = standard_files().assignments.iter().chain(&environment.assignments);
    let last = all.rev().find(|one| one.name == name && one.applies_on(Machine::this));
    last.map(|assignment| assignment.value.clone())
}

fn contents(file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > LARGEST_FILE { Err(ErrorKind::FileTooLarge.into()) } else { Ok(bytes) }
}

/// The folder of the shared library, or of the program, that holds this code.
fn library_folder() -> Option<PathBuf> {
    // SAFETY: `Dl_info` is pointers alone, so zeroes are valid. `dladdr` only compares the
    // address, and the name that it returns lives as long as this code is loaded.
    let name = unsafe {
        let mut info: libc::Dl_info = mem::zeroed();
        let found = libc::dladdr(library_folder as *const libc::c_void, &mut info) != 0;
        (found && !info.dli_fname.is_null()).then(|| CStr::from_ptr(info.dli_fname))?
    };
    let folder = Path::new(OsStr::from_bytes(name.to_bytes())).parent()?;
    // A program found through PATH has a bare name, which says nothing of where it is.
    (!folder.as_os_str().is_empty()).then(|| folder.to_owned())
}
