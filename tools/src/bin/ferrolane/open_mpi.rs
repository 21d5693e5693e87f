//! What makes Open MPI send through UCX, and hand variables to its ranks on other hosts.
//!
//! It hands on only those that it is told to, by `-x` or by the list `mca_base_env_list`. Version 4
//! refuses a mix of the two. What the user has set, in either way, is left alone.

use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use crate::complain;
use crate::launcher::{Variables, locate};

const LIST: &str = "mca_base_env_list";
const TUNE_FILES: &str = "OMPI_MCA_mca_base_envar_file_prefix";
const TUNE_OPTIONS: [&str; 2] = ["-tune", "--tune"];
/// Version 4 keeps a tune file's `-x` options here. Those of the command line override them.
const DEFAULTS_OF_4: &str = "OMPI_MCA_mca_base_env_list_internal";
/// The names that version 5 hands on unasked.
const DEFAULTS_OF_5: &str = "PMIX_MCA_pmdl_ompi_include_envars";

/// Each with the framework whose UCX component it needs.
const CHOICES: [(&str, &str, &str); 5] = [
    // By default Open MPI takes UCX only for InfiniBand, and Debian's never does.
    ("pml", "OMPI_MCA_pml", "ucx"),
    ("pml", "OMPI_MCA_pml_ucx_tls", "any"),
    ("pml", "OMPI_MCA_pml_ucx_devices", "any"),
    // Shared-memory windows need the second component.
    ("osc", "OMPI_MCA_osc", "ucx,sm"),
    ("osc", "OMPI_MCA_osc_ucx_priority", "200"),
];

/// What `ompi_info` says of an installation. It is empty if that cannot be run.
#[derive(Default)]
struct Installation {
    parameters: String,
    is_version_4: bool,
}

impl Installation {
    fn beside(program: &Path, exported: &Variables, tune_files: &[&OsStr]) -> Installation {
        let mut query = Command::new(program.with_file_name("ompi_info"));
        query.args(["--parsable", "--param", "all", "all", "--level", "9"]).stdin(Stdio::null());
        // Its UCX components load only if they find a UCX.
        query.envs(exported.get_key_value("LD_LIBRARY_PATH"));
        if !tune_files.is_empty() {
            query.env(TUNE_FILES, tune_files.join(OsStr::new(",")));
        }
        let output = query.output().ok().filter(|output| output.status.success());
        Installation {
            parameters: String::from_utf8_lossy(&output.map_or(vec![], |it| it.stdout)).into(),
            is_version_4: program.with_file_name("orterun").exists(),
        }
    }

    fn lacks_ucx(&self, framework: &str) -> bool {
        self.parameters.contains("mca:pml:")
            && !self.parameters.contains(&format!("mca:{framework}:ucx:"))
    }

    /// From the environment, or else from the site's or the user's files.
    fn value(&self, name: &str) -> Option<OsString> {
        let start = format!("mca:mca:base:param:{name}:value:");
        let listed = self.parameters.lines().find_map(|line| line.strip_prefix(&start));
        // It puts quotes around a value that has a colon.
        let listed =
            listed.map(|text| if text.contains(':') { text.trim_matches('"') } else { text });
        env::var_os(format!("OMPI_MCA_{name}"))
            .or(listed.filter(|it| !it.is_empty()).map(Into::into))
    }

    fn delimiter(&self) -> OsString {
        self.value("mca_base_env_list_delimiter").unwrap_or(";".into())
    }
}

pub fn is_launcher(file: &Path) -> bool {
    let is = |name| file.file_stem().is_some_and(|stem| stem == name);
    is("orterun") || is("prterun") || is("mpirun") && file.with_file_name("ompi_info").exists()
}

/// Takes the launcher's command line, and returns the one to run in its place.
pub fn prepare_line(
    command: &mut Command,
    launcher: &Path,
    mut line: Vec<OsString>,
    exported: &Variables,
) -> Vec<OsString> {
    let tune_files = values_of(&line, &TUNE_OPTIONS);
    let installation = Installation::beside(launcher, exported, &tune_files);
    choose_ucx(command, &installation);
    // With its memory hooks, Debian's OSHMEM crashes at exit on any UCX.
    if ["oshrun", "shmemrun"].iter().any(|name| Path::new(&line[0]).ends_with(name)) {
        set_default(command, "OMPI_MCA_memory", "^patcher");
    }

    let given_list = line.iter().rposition(|word| word == LIST).map(|at| at + 1);
    let given_list = given_list.filter(|&at| at < line.len());
    let list = given_list.map(|at| line[at].clone()).or(installation.value(LIST));
    let delimiter = match values_of(&line, &["mca_base_env_list_delimiter"]).last() {
        Some(given) => given.into(),
        None => installation.delimiter(),
    };
    if let Some(list) = list.as_ref().filter(|_| installation.is_version_4) {
        let list = extended_list(list, &delimiter, exported);
        match given_list {
            Some(at) => line[at] = list,
            None => _ = command.env(format!("OMPI_MCA_{LIST}"), list),
        }
        return line;
    }

    // Of two options for one name, version 5 may take either.
    let files = [tune_files.clone(), values_of(&line, &["-app", "--app"])].concat();
    let files = files.iter().flat_map(|names| names.as_bytes().split(|&byte| byte == b','));
    let mut theirs: Vec<_> = files.map(|name| start_of(OsStr::from_bytes(name).as_ref())).collect();
    let options = values_of(&line, &["-x", "--x"]).into_iter().chain(list.as_deref());
    theirs.extend(options.map(|text| text.to_string_lossy().into_owned()));
    let is_theirs = |name: &str| {
        let is_separator = |c: char| c.is_whitespace() || delimiter == c.to_string().as_str();
        let mut items = theirs.iter().flat_map(|text| text.split(is_separator));
        items.any(|item| item.split('=').next() == Some(name))
    };
    let names: Vec<_> = exported.keys().filter(|name| !is_theirs(name)).collect();

    // Version 4 drops the command line's `-x` for an application file, and keeps that of one
    // program from the next.
    if installation.is_version_4 && tune_files.is_empty() {
        set_defaults_of_4(command, exported);
    }
    let mut prepared = Vec::new();
    for (index, word) in line.iter().enumerate() {
        prepared.push(word.clone());
        if (index == 0 || word == ":") && index + 1 < line.len() {
            prepared.extend(names.iter().flat_map(|name| ["-x".into(), name.into()]));
        }
    }
    prepared
}

/// For a command that may start a launcher out of our sight. Only the environment reaches that.
pub fn prepare_script(command: &mut Command, words: &[OsString], exported: &Variables) {
    // The script may use another installation than the one in PATH.
    choose_ucx(command, &Installation::default());

    let usual = locate(OsStr::new("orterun"));
    let installation = usual.map(|file| Installation::beside(&file, exported, &[]));
    let installation = installation.unwrap_or_default();
    if let Some(list) = installation.value(LIST) {
        let list = extended_list(&list, &installation.delimiter(), exported);
        command.env(format!("OMPI_MCA_{LIST}"), list);
        return;
    }

    let scripts = words.iter().map(|word| start_of(&locate(word).unwrap_or(word.into())));
    let mut texts: Vec<_> = scripts.collect();
    texts.push(words.join(OsStr::new(" ")).to_string_lossy().into());
    let text = texts.join("\n");
    // Our defaults would clash with the script's own list or tune file, or override it.
    if text.contains(LIST) || text.split_whitespace().any(|word| TUNE_OPTIONS.contains(&word)) {
        return;
    }
    set_defaults_of_4(command, exported);
    let mut names = env::var_os(DEFAULTS_OF_5).unwrap_or("OMPI_*,OPAL_*".into());
    for name in exported.keys().filter(|name| !text.contains(&format!("-x {name}="))) {
        names.push(format!(",{name}"));
    }
    command.env(DEFAULTS_OF_5, names);
}

/// To ask for a component that is missing would abort the job.
fn choose_ucx(command: &mut Command, installation: &Installation) {
    for (framework, name, value) in CHOICES {
        if !installation.lacks_ucx(framework) {
            set_default(command, name, value);
        }
    }
}

fn set_default(command: &mut Command, name: &str, value: &str) {
    if env::var_os(name).is_none() {
        command.env(name, value);
    }
}

fn set_defaults_of_4(command: &mut Command, exported: &Variables) {
    if env::var_os(TUNE_FILES).is_none() {
        let delimiter = OsStr::new(";");
        let items = exported.iter().filter_map(|(name, value)| list_item(name, value, delimiter));
        command.env(DEFAULTS_OF_4, items.collect::<Vec<_>>().join(delimiter));
    }
}

/// Ours come first, because Open MPI gives up on a list at a name that is not set.
fn extended_list(list: &OsStr, delimiter: &OsStr, exported: &Variables) -> OsString {
    let (text, separator) = (list.to_string_lossy(), delimiter.to_string_lossy());
    let is_listed = |name| text.split(&*separator).any(|item| item.split('=').next() == Some(name));
    let mut items = Vec::new();
    for (name, value) in exported.iter().filter(|(name, _)| !is_listed(name.as_str())) {
        match list_item(name, value, delimiter) {
            Some(item) => items.push(item),
            None => complain(&format!(
                "warning: {name} does not reach other hosts, because {LIST} cannot carry a value \
                 with both '=' and '{separator}'; set {LIST}_delimiter to another character"
            )),
        }
    }
    items.push(list.into());
    items.join(delimiter)
}

/// Open MPI splits a value at its first `=` if the list has only its name.
fn list_item(name: &str, value: &OsStr, delimiter: &OsStr) -> Option<OsString> {
    let text = value.to_string_lossy();
    if !text.contains('=') {
        Some(name.into())
    } else if text.contains(&*delimiter.to_string_lossy()) {
        None
    } else {
        Some([OsStr::new(name), value].join(OsStr::new("=")))
    }
}

/// The words that follow any of `options`.
fn values_of<'a>(line: &'a [OsString], options: &[&str]) -> Vec<&'a OsStr> {
    let given = line.windows(2).filter(|pair| options.iter().any(|option| pair[0] == **option));
    given.map(|pair| pair[1].as_os_str()).collect()
}

/// The first part of a regular file's text. Reading a pipe would take the launcher's input.
fn start_of(file: &Path) -> String {
    let mut bytes = Vec::new();
    if file.is_file() {
        _ = fs::File::open(file).and_then(|file| file.take(1 << 16).read_to_end(&mut bytes));
    }
    String::from_utf8_lossy(&bytes).into()
}
