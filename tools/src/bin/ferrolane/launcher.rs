//! Makes the command to run, with what its MPI needs to use Ferrolane on every host.
//!
//! MPICH is told nothing. It passes on the whole environment, and takes UCX if that is its first
//! network module. `MPIR_CVAR_CH4_NETMOD=ucx` aborts a build without UCX. A build with shared memory
//! of its own hangs if UCX already holds the message for an `MPI_ANY_SOURCE` receive, and both that
//! variable and `MPIR_CVAR_NOLOCAL` would lead jobs there that work without them.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::open_mpi;

pub type Variables = BTreeMap<String, OsString>;

/// Programs that run the rest of their command line.
const WRAPPERS: [&str; 10] =
    ["env", "nice", "nohup", "numactl", "salloc", "setsid", "stdbuf", "taskset", "time", "timeout"];

/// The real file behind a command's name.
pub fn locate(name: &OsStr) -> Option<PathBuf> {
    if Path::new(name).components().count() > 1 {
        return Path::new(name).canonicalize().ok();
    }
    let path = env::var_os("PATH")?;
    env::split_paths(&path)
        .map(|folder| folder.join(name))
        .find(|file| file.is_file())?
        .canonicalize()
        .ok()
}

/// Open MPI and its OpenSHMEM read the settings with a prefix too.
fn is_setting(name: &str) -> bool {
    let bare = name.strip_prefix("MPI_").or(name.strip_prefix("OSHMEM_")).unwrap_or(name);
    (bare.starts_with("UCX_") || bare.starts_with("FERROLANE_"))
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// The command, with `ours` and the user's exported settings reaching ranks on other hosts too.
pub fn prepare(words: &[OsString], ours: Variables) -> Command {
    let mut command = Command::new(&words[0]);
    command.envs(&ours);
    let mut exported: Variables = env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value)))
        .filter(|(name, _)| is_setting(name))
        .collect();
    exported.extend(ours);

    // The program is the first that is not a wrapper. A launcher's name after it is an argument.
    let is_wrapper = |word| WRAPPERS.iter().any(|name| Path::new(word).ends_with(name));
    let mut others = words.iter().enumerate().filter(|(_, word)| !is_wrapper(*word));
    let (at, file) = others.find_map(|(at, word)| Some((at, locate(word)?))).unwrap_or_default();
    let (wrappers, line) = words.split_at(at);
    let assignments = wrappers.iter().filter_map(|word| word.to_str()?.split_once('='));
    let settings = assignments.filter(|(name, _)| is_setting(name));
    exported.extend(settings.map(|(name, value)| (name.into(), value.into())));

    let mut line = line.to_vec();
    if open_mpi::is_launcher(&file) {
        line = open_mpi::prepare_line(&mut command, &file, line, &exported);
    } else if !file.ends_with("mpiexec.hydra") {
        open_mpi::prepare_script(&mut command, words, &exported);
    }
    command.args(wrappers.iter().chain(&line).skip(1));
    command
}
