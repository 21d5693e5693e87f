//! What depends on the state of a process: the environment, the standard files and the log.
//!
//! Each case runs this test program again, with an environment and a folder of its own.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::{env, fs};

use ferrolane::internal::config::Config;
use ferrolane::internal::log;

struct Sandbox(PathBuf);

struct Output {
    stdout: String,
    stderr: String,
}

impl Sandbox {
    fn new(name: &str) -> Sandbox {
        let folder = format!("config-{name}-{}", process::id());
        let sandbox = Sandbox(Path::new(env!("CARGO_TARGET_TMPDIR")).join(folder));
        fs::create_dir_all(&sandbox.0).unwrap();
        sandbox.chmod(".", 0o755);
        sandbox
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.0.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
        self.chmod(name, 0o644);
    }

    fn chmod(&self, name: &str, mode: u32) {
        fs::set_permissions(self.0.join(name), fs::Permissions::from_mode(mode)).unwrap();
    }

    fn run(&self, variables: &[(&str, &str)]) -> Output {
        let output = Command::new(env::current_exe().unwrap())
            .args(["--exact", "a_second_read_agrees", "--nocapture", "--quiet"])
            .current_dir(&self.0)
            .env_clear()
            .envs(variables.iter().copied())
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Output { stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

impl Output {
    #[track_caller]
    fn assert_ignored(&self, reason: &str) {
        assert_eq!((self.result(), self.log().len()), ("all", 1), "{}", self.stdout);
        assert!(
            self.log()[0].starts_with("WARN") && self.log()[0].contains(reason),
            "{}",
            self.stdout
        );
    }

    #[track_caller]
    fn assert_read(&self) {
        assert_eq!((self.result(), self.log()), ("tcp", vec![]));
    }

    fn result(&self) -> &str {
        self.stdout.lines().find_map(|line| line.strip_prefix("result: ")).unwrap()
    }

    /// Each log line on standard output, from its level on.
    fn log(&self) -> Vec<&str> {
        self.stdout.lines().filter_map(|line| Some(line.split_once(" UCX  ")?.1)).collect()
    }
}

/// The other cases run this one in a process of its own, and read what it prints.
#[test]
fn a_second_read_agrees() {
    let read = || Config::read(Some("MPI"), Some(Path::new("named.conf")));
    let mut config = read();
    if let Ok(config) = &mut config {
        assert_eq!(read().as_ref(), Ok(&*config));
        if let Ok(level) = env::var("NEW_LEVEL") {
            config.modify("LOG_LEVEL", &level).unwrap();
        }
    }
    println!("result: {}", config.map_or_else(|status| status.to_string(), |c| c.transports.text));
    if let Ok(text) = env::var("SAY") {
        log!(Info, "{text}");
    }
}

#[test]
fn each_source_overrides_those_before_it() {
    let sandbox = Sandbox::new("order");
    let mut variables = vec![("HOME", "home"), ("UCX_CONFIG_DIR", "site")];
    for (file, value) in
        [("home/ucx.conf", "sm"), ("site/ucx.conf", "mm"), ("ucx.conf", "rc"), ("named.conf", "ud")]
    {
        sandbox.write(file, &format!("UCX_TLS={value}"));
        assert_eq!(sandbox.run(&variables).result(), value);
    }
    variables.extend([("UCX_TLS", "tcp"), ("OSHMEM_UCX_TLS", "dc")]);
    assert_eq!(sandbox.run(&variables).result(), "tcp");
    sandbox.write("home/ucx.conf", "MPI_UCX_TLS=ib");
    assert_eq!(sandbox.run(&variables).result(), "ib");
    variables.push(("MPI_UCX_TLS", " self "));
    let output = sandbox.run(&variables);
    assert_eq!((output.result(), output.log()), ("self", vec![]));
}

// Other owners and groups take root, so tests/users has those cases.
#[test]
fn a_file_that_all_may_write_counts_only_if_its_folder_is_named() {
    let sandbox = Sandbox::new("open-file");
    sandbox.write("ucx.conf", "UCX_TLS=tcp\nUCX_LOG_FILE=log");
    sandbox.chmod("ucx.conf", 0o666);
    for variables in [&[][..], &[("HOME", ".")], &[("HOME", ""), ("UCX_CONFIG_DIR", "")]] {
        sandbox.run(variables).assert_ignored("ucx.conf is writable by all users");
    }
    assert!(!sandbox.0.join("log").exists());
    sandbox.run(&[("UCX_CONFIG_DIR", sandbox.0.to_str().unwrap())]).assert_read();
}

#[test]
fn a_folder_that_all_may_write_must_be_sticky() {
    let sandbox = Sandbox::new("open-folder");
    sandbox.chmod(".", 0o777);
    assert_eq!(sandbox.run(&[]).log(), [""; 0]);
    sandbox.write("ucx.conf", "UCX_TLS=tcp");
    sandbox.run(&[]).assert_ignored("is writable by all users");
    sandbox.chmod(".", 0o1777);
    sandbox.run(&[]).assert_read();
    fs::hard_link(sandbox.0.join("ucx.conf"), sandbox.0.join("twin")).unwrap();
    sandbox.run(&[]).assert_ignored("is a hard link");
}

#[test]
fn a_link_is_as_good_as_its_target() {
    let sandbox = Sandbox::new("link");
    sandbox.write("site/real", "UCX_TLS=tcp");
    sandbox.chmod("site", 0o755);
    symlink("site/real", sandbox.0.join("ucx.conf")).unwrap();
    sandbox.run(&[]).assert_read();
    sandbox.chmod("site", 0o777);
    sandbox.run(&[]).assert_ignored("site is writable by all users");
    sandbox.chmod("site/real", 0o666);
    sandbox.run(&[]).assert_ignored("real is writable by all users");
}

#[test]
fn no_kind_of_file_makes_the_search_wait() {
    let sandbox = Sandbox::new("kinds");
    let path = sandbox.0.join("ucx.conf");
    assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
    sandbox.run(&[]).assert_ignored("not a regular file");
    sandbox.run(&[("UCX_CONFIG_DIR", ".")]).assert_ignored("not a regular file");
    fs::remove_file(&path).unwrap();
    symlink("ucx.conf", &path).unwrap();
    sandbox.run(&[]).assert_ignored("symbolic links");
    fs::remove_file(&path).unwrap();
    symlink("/dev/null", &path).unwrap();
    assert_eq!(sandbox.run(&[]).log(), [""; 0]);
}

#[test]
fn a_bad_value_or_file_gives_one_error_line() {
    let sandbox = Sandbox::new("bad");
    let output = sandbox.run(&[("UCX_RNDV_THRESH", "8\nx"), ("UCX_TSL", "tcp")]);
    assert_eq!((output.result(), output.log().len()), ("Invalid parameter", 1));
    assert!(output.log()[0].starts_with(r"ERROR UCX_RNDV_THRESH='8\nx' is not valid: write a"));

    sandbox.write("named.conf/inside", "");
    let output = sandbox.run(&[]);
    assert_eq!((output.result(), output.log().len()), ("Invalid parameter", 1));
    assert!(output.log()[0].starts_with("ERROR cannot read named.conf"));
}

#[test]
fn a_misspelling_is_reported_once_in_a_process() {
    let sandbox = Sandbox::new("spelling");
    let output = sandbox.run(&[("UCX_TSL", "tcp"), ("UCX_PROTO_ENABLE", "y")]);
    assert_eq!((output.result(), output.log().len()), ("all", 1));
    assert!(output.log()[0].starts_with("WARN  UCX_TSL is not a setting"));
    let output = sandbox.run(&[("UCX_TSL", "tcp"), ("UCX_WARN_UNUSED_ENV_VARS", "n")]);
    assert_eq!(output.log(), [""; 0]);
}

#[test]
fn the_level_comes_from_the_environment_a_file_or_modify() {
    let sandbox = Sandbox::new("level");
    let say = ("SAY", "hello");
    assert_eq!(sandbox.run(&[say]).log(), [""; 0]);
    assert_eq!(sandbox.run(&[say, ("UCX_LOG_LEVEL", " Info")]).log(), ["INFO  hello"]);
    assert_eq!(sandbox.run(&[say, ("NEW_LEVEL", "debug")]).log(), ["INFO  hello"]);
    sandbox.write("ucx.conf", "UCX_LOG_LEVEL=info");
    assert_eq!(sandbox.run(&[say]).log(), ["INFO  hello"]);
    assert_eq!(sandbox.run(&[say, ("UCX_LOG_LEVEL", "diag")]).log(), [""; 0]);
}

#[test]
fn any_text_stays_on_one_bounded_line() {
    let sandbox = Sandbox::new("line");
    let say = |text: &str| sandbox.run(&[("UCX_LOG_LEVEL", "info"), ("SAY", text)]);
    assert_eq!(say("a\r\nb\x1b[2J é").log(), [r"INFO  a\r\nb\u{1b}[2J é"]);
    let output = say(&format!("cause {} remedy", "é".repeat(9000)));
    assert!(output.stdout.lines().all(|line| line.len() < 4096));
    assert!(output.log()[0].starts_with("INFO  cause") && output.log()[0].ends_with("remedy"));
}

#[test]
fn the_log_goes_where_it_is_told() {
    let sandbox = Sandbox::new("file");
    let to =
        |file| sandbox.run(&[("UCX_LOG_LEVEL", "info"), ("SAY", "hi"), ("UCX_LOG_FILE", file)]);
    assert_eq!(to("stdout").log(), ["INFO  hi"]);
    assert!(to("stderr").stderr.ends_with(" UCX  INFO  hi\n"));

    let output = to("missing/log");
    assert!(output.log()[0].starts_with("ERROR cannot open UCX_LOG_FILE 'missing/log'"));
    assert_eq!(output.log()[1..], ["INFO  hi"]);

    assert_eq!(to("%h:%p:0").log(), [""; 0]);
    let file = fs::read_dir(&sandbox.0).unwrap().next().unwrap().unwrap();
    let origin = format!("] [{}] ", file.file_name().display());
    assert!(fs::read_to_string(file.path()).unwrap().contains(&origin), "{origin}");

    to("shared");
    to("shared");
    assert_eq!(fs::read_to_string(sandbox.0.join("shared")).unwrap().lines().count(), 2);
}
