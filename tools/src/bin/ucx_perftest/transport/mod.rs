//! The transport tests. A worker makes the link, and then the test drives it with no protocol above.

mod bench;
mod end;

use anyhow::{Context, Result, bail, ensure};
use ferrolane::internal::config::Config;
use ferrolane_tools::native;

use self::bench::Wire;
use self::end::End;
use crate::Outcome;
use crate::catalog::Operation;
use crate::control::Role;
use crate::runner::Runner;

/// How one-sided operations reach the peer's memory.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    Mapping,
    Attach,
    Frames,
}

fn configure(runner: &Runner, transport: &str) -> Result<(Config, Reach, String)> {
    let (spec, test) = (runner.spec, runner.test);
    let (selection, reach) = match transport {
        "self" if runner.control.role != Role::Both => bail!("self stays within a process; add -l"),
        "self" => ("self", Reach::Mapping),
        "posix" | "sysv" | "mm" | "sm" | "shm" => ("posix", Reach::Mapping),
        "cma" if matches!(test.operation, Operation::Put | Operation::Get) => {
            ("posix,cma", Reach::Attach)
        }
        "cma" => bail!("cma only copies, so it cannot run {}; use -x posix", test.name),
        other => (other, Reach::Frames),
    };
    let device = spec.device.as_deref().or((reach != Reach::Frames).then_some("memory"));
    let device =
        device.with_context(|| format!("name a device of {transport} with -d; see ucx_info -d"))?;
    let mut changes = vec![("TLS", selection), ("FERROLANE_FAILOVER", "n")];
    if reach == Reach::Frames {
        changes.push(("NET_DEVICES", device));
        ensure!(!spec.passive_target, "over {transport} the target has to progress; leave out -o");
    } else {
        ensure!(device == "memory", "{transport} has no device '{device}'; its only one is memory");
    }
    Ok((native::config(&changes)?, reach, format!("{transport}/{device}")))
}

pub fn perform(runner: &Runner) -> Result<Outcome> {
    let Runner { spec, test, control, .. } = *runner;
    let transport = spec.transport.as_deref().unwrap_or_default();
    let (config, reach, lane) = configure(runner, transport)?;
    let new_end = || {
        End::new(config.clone(), spec, test)
            .with_context(|| format!("{lane} is not usable; see ucx_info -d"))
    };
    let mut near = new_end()?;
    let mut far = (control.role == Role::Both && transport != "self").then(new_end).transpose()?;
    let peer_info = control.swap(vec![far.as_ref().unwrap_or(&near).peer_info()])?.remove(0);

    // Only one side calls, so that there is a single lane.
    if control.role == Role::Server {
        near.await_lane(|| {});
    }
    near.connect(&peer_info, || _ = far.as_ref().map(End::progress))?;
    if let Some(far) = &mut far {
        far.await_lane(|| near.progress());
        far.connect(&near.peer_info(), || near.progress())?;
    }
    control.barrier(Some(&mut || {
        near.progress();
        std::thread::yield_now();
    }))?;
    // From here on, a worker must not see the test's frames.
    control.barrier(None)?;
    let figures = runner.work(0, &mut Wire::new(near, far, reach, spec, test)?);
    Ok(Outcome { figures, lanes: vec![lane] })
}
