//! What makes each MPI really send through UCX. A variable that the user has set is left alone.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const ALWAYS: [(&str, &str); 6] = [
    // By default Open MPI takes UCX only for InfiniBand, and Debian's never does.
    ("OMPI_MCA_pml", "ucx"),
    ("OMPI_MCA_pml_ucx_tls", "any"),
    ("OMPI_MCA_pml_ucx_devices", "any"),
    // Shared-memory windows need the second component.
    ("OMPI_MCA_osc", "ucx,sm"),
    ("OMPI_MCA_osc_ucx_priority", "200"),
    ("MPIR_CVAR_CH4_NETMOD", "ucx"),
];

/// The real file behind a command's name.
fn locate(name: &OsStr) -> Option<PathBuf> {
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

fn is_named(file: &Path, names: &[&str]) -> bool {
    file.file_name().is_some_and(|found| names.iter().any(|name| found == *name))
}

/// An MPICH with several network modules keeps a host's traffic in its own shared memory. One with
/// UCX alone does not, and there the setting that turns this off breaks some communicators.
fn mpich_bypasses_ucx(words: &[OsString]) -> bool {
    let hydra = words
        .iter()
        .filter_map(|word| locate(word))
        .find(|file| is_named(file, &["mpiexec.hydra"]));
    let tool = hydra.map_or("mpichversion".into(), |file| file.with_file_name("mpichversion"));
    let Ok(output) = Command::new(tool).arg("--device").stdin(Stdio::null()).output() else {
        return true;
    };
    !String::from_utf8_lossy(&output.stdout).trim_end().ends_with("ch4:ucx")
}

/// The command, with `exported` reaching ranks on other hosts too.
pub fn prepare(words: &[OsString], exported: &[&str]) -> Command {
    let mut command = Command::new(&words[0]);
    let mut settings = ALWAYS.to_vec();
    if mpich_bypasses_ucx(words) {
        settings.push(("MPIR_CVAR_NOLOCAL", "1"));
    }
    // With its memory hooks, Debian's OSHMEM crashes at exit on any UCX.
    if is_named(Path::new(&words[0]), &["oshrun", "shmemrun"]) {
        settings.push(("OMPI_MCA_memory", "^patcher"));
    }
    command.envs(settings.into_iter().filter(|(name, _)| env::var_os(name).is_none()));

    // MPICH passes on the whole environment. Open MPI has to be told, in one of two exclusive ways.
    let is_open_mpi = locate(&words[0]).is_some_and(|file| {
        is_named(&file, &["orterun"])
            || is_named(&file, &["mpirun"]) && file.with_file_name("ompi_info").exists()
    });
    let has_own_list = env::var_os("OMPI_MCA_mca_base_env_list").is_some()
        || words.iter().any(|word| word == "mca_base_env_list");
    if is_open_mpi && !has_own_list {
        command.args(exported.iter().flat_map(|name| ["-x", name]));
    }
    command.args(&words[1..]);
    command
}
