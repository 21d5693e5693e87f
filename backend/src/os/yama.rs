//! Which processes may use cross-memory attach on this one under Yama (`ptrace_scope` 1).
//!
//! A process can name one ptracer, and Yama then admits that process and all its descendants. So each
//! rank names the ancestor that started the job.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::{fs, iter};

use rustix::process::{PTracer, Pid, set_ptracer};

/// Programs that start a job's processes on a host, by their name up to any dot.
const LAUNCHERS: [&str; 16] = [
    "ferrolane",
    "flux-shell",
    "hydra_pmi_proxy",
    "mpiexec",
    "mpirun",
    "mpispawn",
    "orted",
    "orterun",
    "oshrun",
    "pmi_proxy",
    "prte",
    "prted",
    "prterun",
    "shmemrun",
    "slurmstepd",
    "torchrun",
];
/// How torchrun appears on a command line. Its process may be named after Python, or rename itself.
const TORCHRUN: [&str; 3] = ["torchrun", "torch.distributed.run", "torch.distributed.launch"];
/// Programs that run one command and wait for it.
const WRAPPERS: [&str; 2] = ["time", "timeout"];
/// The kernel's flag for a process that has not called exec since its fork.
const PF_FORKNOEXEC: u64 = 0x40;
/// Ends the walk even if reused pids form a cycle.
const MAX_ANCESTORS: usize = 64;

// These hold the pid that made the call, since a forked child does not inherit its parent's ptracer.
static OPEN_TO_JOB: AtomicU32 = AtomicU32::new(0);
static OPEN_TO_ANY: AtomicU32 = AtomicU32::new(0);

/// Lets any process of this user attach.
pub fn allow_any() {
    let pid = std::process::id();
    if OPEN_TO_ANY.swap(pid, Relaxed) != pid {
        _ = set_ptracer(PTracer::Any);
    }
}

/// Lets the job's other processes attach.
pub fn allow_job() {
    let pid = std::process::id();
    // Each call replaces the last ptracer, so this must not undo `allow_any`.
    if OPEN_TO_ANY.load(Relaxed) == pid || OPEN_TO_JOB.swap(pid, Relaxed) == pid {
        return;
    }
    // The call fails without Yama, and then the ancestors need not be read.
    if allow_descendants_of(pid)
        && let Some(root) = job_root(&ancestry(pid))
    {
        allow_descendants_of(root);
    }
}

fn allow_descendants_of(pid: u32) -> bool {
    Pid::from_raw(pid as i32).is_some_and(|pid| set_ptracer(PTracer::ProcessID(pid)).is_ok())
}

#[derive(Debug, Default, PartialEq)]
struct Process {
    pid: u32,
    name: String,
    parent: u32,
    group: u32,
    session: u32,
    is_fork: bool,
    ignores_stop: bool,
}

impl Process {
    fn read(pid: &str) -> Option<Process> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let mut process = Process::parse(&String::from_utf8_lossy(&stat))?;
        if process.name.starts_with("python") || process.name == "pt_elastic" {
            let line = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
            if is_torchrun(&String::from_utf8_lossy(&line)) {
                process.name = "torchrun".into();
            }
        }
        Some(process)
    }

    /// The fields have their numbers in proc_pid_stat(5). The name may hold any character.
    fn parse(stat: &str) -> Option<Process> {
        let (pid, rest) = stat.split_once(" (")?;
        let (name, rest) = rest.rsplit_once(") ")?;
        let field = |number: usize| rest.split(' ').nth(number - 3)?.parse::<u64>().ok();
        Some(Process {
            pid: pid.parse().ok()?,
            name: name.into(),
            parent: field(4)? as u32,
            group: field(5)? as u32,
            session: field(6)? as u32,
            is_fork: field(9)? & PF_FORKNOEXEC != 0,
            ignores_stop: field(33)? & (1 << (libc::SIGTSTP - 1)) != 0,
        })
    }

    fn is_launcher(&self) -> bool {
        self.name.split('.').next().is_some_and(|stem| LAUNCHERS.contains(&stem))
    }

    /// sshd, tmux and systemd start unrelated programs, and give each a session of its own. An
    /// interactive shell gives each a process group, and ignores `SIGTSTP`.
    fn shares_job_with(&self, parent: &Process) -> bool {
        let is_same_program = self.is_fork && self.name == parent.name;
        let is_interactive_shell = parent.ignores_stop && parent.group != self.group;
        !is_interactive_shell && (is_same_program || self.session == parent.session)
    }
}

fn is_torchrun(command_line: &str) -> bool {
    let mut words = command_line.split('\0').skip(1);
    let program = words.find(|word| !word.starts_with('-')).unwrap_or_default();
    program.rsplit('/').next().is_some_and(|name| TORCHRUN.contains(&name))
}

/// This process and then its ancestors, up to a launcher and without init.
fn ancestry(pid: u32) -> Vec<Process> {
    // The numbers in the /proc of another PID namespace would name other processes.
    let this = Process::read("self").filter(|this| this.pid == pid);
    let parent_of = |child: &Process| {
        if child.parent <= 1 || child.pid != pid && child.is_launcher() {
            return None;
        }
        let parent = Process::read(&child.parent.to_string());
        // Under hidepid root's processes are hidden. In a Slurm step, the nearest is its daemon.
        let is_hidden_step = parent.is_none()
            && std::env::var_os("SLURM_STEP_ID").is_some()
            && fs::metadata("/proc/1").is_err();
        if is_hidden_step {
            return Some(Process {
                pid: child.parent,
                name: "slurmstepd".into(),
                ..Process::default()
            });
        }
        parent
    };
    iter::successors(this, parent_of).take(MAX_ANCESTORS).collect()
}

/// The nearest launcher. Without one, the program that forked this process or started it.
fn job_root(ancestry: &[Process]) -> Option<u32> {
    let (mut root, ancestors) = ancestry.split_first()?;
    if let Some(launcher) = ancestors.iter().find(|ancestor| ancestor.is_launcher()) {
        return Some(launcher.pid);
    }
    for parent in ancestors {
        if !root.shares_job_with(parent) {
            break;
        }
        root = parent;
        if !root.is_fork && !WRAPPERS.contains(&root.name.as_str()) {
            break;
        }
    }
    Some(root.pid)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes names from the oldest on, and returns the chosen one. Marks after a name: `!` starts
    /// a session, `&` starts a group, `~` is a fork, and `$` is an interactive shell.
    fn root_of(chain: &str) -> &str {
        let words: Vec<_> = chain.split(' ').collect();
        let (mut group, mut session, mut ancestry) = (0, 0, Vec::new());
        for (pid, word) in (0..).zip(&words) {
            if word.contains('!') {
                session = pid;
            }
            if word.contains(['!', '&']) {
                group = pid;
            }
            let name = word.trim_end_matches(['!', '&', '~', '$']).into();
            let (is_fork, ignores_stop) = (word.contains('~'), word.contains('$'));
            ancestry
                .insert(0, Process { pid, name, parent: 0, group, session, is_fork, ignores_stop });
        }
        words[job_root(&ancestry).unwrap() as usize]
    }

    #[test]
    fn the_nearest_launcher_is_the_job() {
        assert_eq!(root_of("sshd bash!$ ferrolane& mpirun.openmpi sh& sh app"), "mpirun.openmpi");
        assert_eq!(root_of("slurmstepd hydra_pmi_proxy! wrap.sh! app app~"), "hydra_pmi_proxy!");
        assert_eq!(root_of("slurmstepd! bash& app"), "slurmstepd!");
        assert_eq!(root_of("sshd prted! mpirun_wrap.sh& app"), "prted!");
        assert_eq!(root_of("bash!$ torchrun& python3!"), "torchrun&");
    }

    #[test]
    fn without_one_it_is_the_program_that_forked_or_started_this() {
        assert_eq!(root_of("bash!$ job.sh& app app~ app~!"), "app");
        assert_eq!(root_of("bash!$ make& job.sh job.sh~ timeout& app"), "job.sh");
        assert_eq!(root_of("bash!$ driver& python3"), "driver&");
    }

    #[test]
    fn what_hosts_unrelated_programs_is_never_the_job() {
        for host in ["sshd", "tmux:server", "systemd", "cron"] {
            assert_eq!(root_of(&format!("{host} app!")), "app!");
            assert_eq!(root_of(&format!("{host} app~!")), "app~!");
        }
        assert_eq!(root_of("sshd bash!$ app&"), "app&");
        assert_eq!(root_of("sshd bash!$ bash~& timeout app"), "bash~&");
    }

    #[test]
    fn torchrun_is_known_by_its_command_line() {
        assert!(is_torchrun("python3\0-u\0-m\0torch.distributed.run\0train.py\0"));
        assert!(is_torchrun("/venv/bin/python\0/venv/bin/torchrun\0train.py\0"));
        assert!(!is_torchrun("python3\0train.py\0torchrun\0"));
    }

    #[test]
    fn a_name_cannot_pass_for_other_fields() {
        let stat = format!("7 (a) S 1 (b) S 5 6 4 0 -1 64{} 524288 0", " 0".repeat(23));
        let (name, is_fork, ignores_stop) = ("a) S 1 (b".into(), true, true);
        let expected =
            Process { pid: 7, name, parent: 5, group: 6, session: 4, is_fork, ignores_stop };
        assert_eq!(Process::parse(&stat), Some(expected));
    }
}
