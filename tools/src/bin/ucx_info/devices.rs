//! The transports and their devices. Each is tried, and one that is not usable says why.
#![allow(unsafe_code)]

use std::fs;

use anyhow::{Result, ensure};
use ferrolane::internal::config::Config;
use ferrolane_core::link::Caps;
use ferrolane_tools::native;
use ferrolane_tools::{printable, ucp};

use crate::Placement;
use crate::protocols;
use crate::system::read_line;

const TRANSPORTS: [&str; 5] = ["self", "posix", "cma", "tcp", "rc_verbs"];

type Probe = Result<Caps, String>;

fn entries(folder: &str) -> Vec<String> {
    let found = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> = found.map(|entry| entry.file_name().to_string_lossy().into()).collect();
    names.sort();
    names
}

fn devices_of(transport: &str) -> Vec<String> {
    match transport {
        "tcp" => {
            let mut names = entries("/sys/class/net");
            names.retain(|name| read_line(&format!("/sys/class/net/{name}/flags")).is_some());
            // A container may have interfaces that its /sys does not list.
            let config = native::config(&[("TLS", "tcp,self"), ("NET_DEVICES", "all")]);
            names.extend(
                config.and_then(|config| devices_in_use(config, "tcp")).unwrap_or_default(),
            );
            names.sort();
            names.dedup();
            names
        }
        "rc_verbs" => {
            let ports = |nic: String| {
                let numbers = entries(&format!("/sys/class/infiniband/{nic}/ports"));
                numbers.into_iter().map(move |number| format!("{nic}:{number}"))
            };
            entries("/sys/class/infiniband").into_iter().flat_map(ports).collect()
        }
        _ => vec!["memory".into()],
    }
}

fn devices_in_use(config: Config, transport: &str) -> Result<Vec<String>> {
    let resources = native::context(config)?.resources().into_iter();
    Ok(resources
        .filter(|resource| resource.transport == transport)
        .map(|resource| resource.device)
        .collect())
}

/// Why a network device was passed over, although the settings allow it.
fn diagnose(transport: &str, device: &str) -> String {
    if let Some((nic, port)) = device.split_once(':').filter(|_| transport == "rc_verbs") {
        let state = read_line(&format!("/sys/class/infiniband/{nic}/ports/{port}/state"));
        return match (state, ucp::open_library(c"libibverbs.so.1")) {
            (Some(state), _) if !state.ends_with("ACTIVE") => {
                format!("the port's state is {state}")
            }
            (_, Err(error)) => format!("{error}; install rdma-core"),
            _ => "it cannot be opened; UCX_LOG_LEVEL=diag says more".into(),
        };
    }
    let flags = read_line(&format!("/sys/class/net/{device}/flags"));
    let flags = flags.and_then(|text| u32::from_str_radix(text.trim_start_matches("0x"), 16).ok());
    if flags.is_some_and(|flags| flags & libc::IFF_UP as u32 == 0) {
        return "the interface is down".into();
    }
    "it has no address that TCP may use; link-local ones do not count, and see UCX_TCP_AF_PRIO"
        .into()
}

/// Two workers of one process need no permission to attach, so the rules are looked up.
fn attach_obstacle(config: &Config) -> Option<String> {
    let (from, mut to) = ([1_u8], [0_u8]);
    let part = |base: *const u8| libc::iovec { iov_base: base.cast_mut().cast(), iov_len: 1 };
    let (local, remote) = (part(to.as_mut_ptr()), part(from.as_ptr()));
    // SAFETY: both parts are live bytes of this process.
    if unsafe { libc::process_vm_readv(std::process::id() as i32, &local, 1, &remote, 1, 0) } != 1 {
        return Some(format!("process_vm_readv is refused: {}", std::io::Error::last_os_error()));
    }
    let is_root = rustix::process::geteuid().is_root();
    match read_line("/proc/sys/kernel/yama/ptrace_scope")?.as_str() {
        "1" if !is_root && config.ptracer.is_off() => {
            Some("kernel.yama.ptrace_scope is 1, and FERROLANE_PTRACER is off".into())
        }
        "2" if !is_root => {
            Some("kernel.yama.ptrace_scope is 2, which allows it only to root".into())
        }
        "3" => Some("kernel.yama.ptrace_scope is 3, which forbids it".into()),
        _ => None,
    }
}

fn probe(config: &Config, transport: &str, device: &str) -> Probe {
    let chosen = &config.transports;
    let (is_chosen, selection) = match transport {
        "self" => (chosen.own, "self"),
        "posix" => (chosen.shm, "posix"),
        "cma" if chosen.cma && !chosen.shm => {
            return Err("it needs posix, which UCX_TLS leaves out".into());
        }
        "cma" => (chosen.cma, "posix,cma"),
        "tcp" => (chosen.tcp, "tcp"),
        _ => (chosen.verbs, "rc_verbs"),
    };
    if !is_chosen {
        return Err(format!("UCX_TLS={} leaves it out", chosen.text));
    }
    if let Some(obstacle) = (transport == "cma").then(|| attach_obstacle(config)).flatten() {
        return Err(obstacle);
    }
    let explain = |error: anyhow::Error| format!("{error:#}");
    let mut changes = vec![("TLS", selection)];
    if device != "memory" {
        let with_self = format!("{selection},self");
        let found = native::config(&[("TLS", &with_self)])
            .and_then(|config| devices_in_use(config, transport));
        if !found.map_err(explain)?.iter().any(|name| name == device) {
            let nic = device.split(':').next().unwrap_or(device);
            let is_allowed = config.net_devices.allows(device) || config.net_devices.allows(nic);
            return Err(if is_allowed {
                diagnose(transport, device)
            } else {
                "UCX_NET_DEVICES leaves it out".into()
            });
        }
        changes.push(("NET_DEVICES", device));
    }
    let placement = if transport == "self" { Placement::Own } else { Placement::Intra };
    let probe = native::config(&changes).and_then(|config| protocols::probe(&config, placement));
    probe.map(|(caps, _)| caps).map_err(explain)
}

fn print_usable(transport: &str, device: &str, caps: &Caps) {
    let kind = match transport {
        "self" => "loopback",
        "posix" | "cma" => "intra-node",
        _ => "network",
    };
    println!(
        "#      Transport: {transport}\n#         Device: {}\n#           Type: {kind}\n#",
        printable(device)
    );
    let speed = read_line(&format!("/sys/class/net/{device}/speed"))
        .filter(|speed| !speed.starts_with('-'));
    let remote_memory = match transport {
        "self" | "posix" => "mapped, if the library allocated it",
        "cma" => "copied by the kernel",
        "tcp" => "by messages, so the target has to progress",
        _ => "by the NIC",
    };
    let facts = [
        ("link speed", speed.map(|speed| format!("{speed} Mb/s"))),
        ("frame", (transport != "cma").then(|| format!("<= {}", caps.max_frag))),
        ("rendezvous", Some(protocols::threshold(caps.contiguous_tag_thresh()))),
        ("remote memory", Some(remote_memory.into())),
        (
            "error handling",
            Some(if caps.is_local { "peer failure" } else { "peer failure, failover" }.into()),
        ),
    ];
    println!("#      capabilities:");
    facts
        .iter()
        .for_each(|(name, value)| value.iter().for_each(|value| println!("#{name:>21}: {value}")));
    println!("#");
}

/// Scripts search for `Transport:`, so only usable ones get such a line.
pub fn print(only: Option<&str>) -> Result<()> {
    let is_known = only.is_none_or(|name| name == "serial" || TRANSPORTS.contains(&name));
    let known = TRANSPORTS.join(", ");
    ensure!(is_known, "Ferrolane has no such transport; choose from {known}, serial");
    let config = native::config(&[])?;
    println!("#");
    for transport in TRANSPORTS.into_iter().filter(|name| only.is_none_or(|only| only == *name)) {
        let devices = devices_of(transport);
        if devices.is_empty() {
            let place = if transport == "tcp" { "/sys/class/net" } else { "/sys/class/infiniband" };
            println!("#       Unusable: {transport}: there is no device in {place}\n#");
        }
        for device in devices {
            match probe(&config, transport, &device) {
                Ok(caps) => print_usable(transport, &device, &caps),
                Err(why) => println!(
                    "#       Unusable: {}\n#",
                    printable(&format!("{transport}/{device}: {why}"))
                ),
            }
        }
    }
    if only.is_none_or(|name| name == "serial") {
        print_serial(&config);
    }
    Ok(())
}

/// These are not tried, since opening a device resets some boards.
fn print_serial(config: &Config) {
    for device in &config.serial_devices {
        let path = printable(&device.path);
        match fs::metadata(&device.path) {
            _ if !config.transports.serial => {
                println!("#       Unusable: serial/{path}: UCX_TLS leaves it out\n#");
            }
            Err(error) => println!("#       Unusable: serial/{path}: {error}\n#"),
            Ok(_) => println!(
                "#      Transport: serial\n#         Device: {path}\n#           Type: network\n#\n\
                 #      capabilities:\n#           link speed: {} baud\n#",
                device.baud
            ),
        }
    }
}
