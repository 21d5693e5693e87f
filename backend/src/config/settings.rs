//! The table of settings.

use std::env;
use std::time::Duration;

use super::value::{self, Parsed};
use super::{
    AtomicMode, Config, Family, NetDevices, Ptracer, algorithms, serial, sources, transports,
};

pub const LOG_LEVEL: &str = "UCX_LOG_LEVEL";
const TLS: &str = "UCX_TLS";

const FAMILIES: &[(&str, Family)] = &[("inet", Family::Inet), ("inet6", Family::Inet6)];
const ATOMIC_MODES: &[(&str, AtomicMode)] =
    &[("cpu", AtomicMode::Cpu), ("device", AtomicMode::Device), ("guess", AtomicMode::Guess)];
const PTRACERS: &[(&str, Ptracer)] =
    &[("y", Ptracer::Job), ("n", Ptracer::Off), ("any", Ptracer::Any)];

/// Older spellings that UCX still takes.
const ALIASES: &[(&str, &str)] = &[("UCX_MAX_RNDV_LANES", "UCX_MAX_RNDV_RAILS")];

pub struct Setting {
    pub name: &'static str,
    /// Spelt as `show` spells it.
    pub default: &'static str,
    pub syntax: &'static str,
    pub help: &'static str,
    parse: fn(&mut Config, &str) -> Parsed<()>,
    pub show: fn(&Config) -> String,
}

impl Setting {
    /// Stores the value and returns any warning about it. `auto` always means the default.
    pub fn set(&self, config: &mut Config, text: &str) -> Parsed<Option<String>> {
        let text = if value::is_auto(text) { self.default } else { text };
        (self.parse)(config, text)?;
        Ok(if self.name == TLS { transports::advice(text) } else { None })
    }
}

pub fn find(name: &str) -> Option<&'static Setting> {
    let name = value::lookup(name, ALIASES).unwrap_or(name);
    ALL.iter().find(|setting| setting.name == name)
}

pub const ALL: &[Setting] = &[
    Setting {
        name: TLS,
        default: "all",
        syntax: "list",
        help: "The transports that may carry traffic: sm, self, tcp, ib, serial and UCX's other \
               names for them. A leading ^ makes it the list of those to leave out.",
        parse: |config, text| transports::parse(text).map(|v| config.transports = v),
        show: |config| config.transports.text.clone(),
    },
    Setting {
        name: "UCX_NET_DEVICES",
        default: "all",
        syntax: "list",
        help: "The interfaces and NIC ports that may carry traffic, such as eth0 or mlx5_0:1. \
               A leading ^ makes it the list of those to leave out.",
        parse: |config, text| NetDevices::parse(text).map(|v| config.net_devices = v),
        show: |config| config.net_devices.to_string(),
    },
    Setting {
        name: "UCX_RNDV_THRESH",
        default: "auto",
        syntax: "size, or intra:size,inter:size",
        help: "Messages of this size and above wait at the sender until a receive is posted. \
               intra is for peers on this host and inter for the others.",
        parse: |config, text| {
            (config.rndv_thresh_local, config.rndv_thresh_remote) = value::thresholds(text)?;
            Ok(())
        },
        show: |config| match (config.rndv_thresh_local, config.rndv_thresh_remote) {
            (local, remote) if local == remote => show_auto(local),
            (local, remote) => format!("intra:{},inter:{}", show_auto(local), show_auto(remote)),
        },
    },
    Setting {
        name: "UCX_MAX_RNDV_RAILS",
        default: "2",
        syntax: "number",
        help: "The most lanes over which one large message is striped. UCX_MAX_RNDV_LANES is \
               another name for it.",
        parse: |config, text| value::count(text).map(|v| config.max_rndv_rails = v.max(1)),
        show: |config| config.max_rndv_rails.to_string(),
    },
    Setting {
        name: "UCX_TCP_PORT_RANGE",
        default: "0",
        syntax: "port, or first-last",
        help: "The ports on which workers accept TCP connections, for hosts behind a firewall. \
               With 0 the kernel picks.",
        parse: |config, text| value::ports(text).map(|v| config.tcp_port_range = v),
        show: |config| value::show_ports(&config.tcp_port_range),
    },
    Setting {
        name: "UCX_TCP_AF_PRIO",
        default: "inet,inet6",
        syntax: "list of inet and inet6",
        help: "The IP versions that TCP may use, the preferred one first.",
        parse: |config, text| families(text).map(|v| config.tcp_families = v),
        show: |config| {
            let names = config.tcp_families.iter().map(|&one| value::show_choice(one, FAMILIES));
            names.collect::<Vec<_>>().join(",")
        },
    },
    Setting {
        name: "UCX_TCP_SNDBUF",
        default: "auto",
        syntax: "size",
        help: "SO_SNDBUF of each TCP connection. With auto the kernel tunes it.",
        parse: |config, text| c_int(text, value::size).map(|v| config.tcp_sndbuf = v),
        show: |config| show_auto(config.tcp_sndbuf),
    },
    Setting {
        name: "UCX_TCP_RCVBUF",
        default: "auto",
        syntax: "size",
        help: "SO_RCVBUF of each TCP connection. With auto the kernel tunes it.",
        parse: |config, text| c_int(text, value::size).map(|v| config.tcp_rcvbuf = v),
        show: |config| show_auto(config.tcp_rcvbuf),
    },
    Setting {
        name: "UCX_IB_GID_INDEX",
        default: "auto",
        syntax: "number",
        help: "The entry of each port's GID table that verbs uses. With auto it is 0 on \
               InfiniBand, and on Ethernet one of RoCE v2, for IPv4 if there is one.",
        parse: |config, text| {
            value::or_auto(text, |text| up_to(text, u8::MAX)).map(|v| config.ib_gid_index = v)
        },
        show: |config| config.ib_gid_index.map_or("auto".to_owned(), |n| n.to_string()),
    },
    Setting {
        name: "UCX_IB_PKEY",
        default: "auto",
        syntax: "hexadecimal number",
        help: "The key of the InfiniBand partition that verbs uses. With auto it is the first in \
               which the port is a full member.",
        parse: |config, text| value::or_auto(text, partition).map(|v| config.ib_partition = v),
        show: |config| config.ib_partition.map_or("auto".to_owned(), |key| format!("{key:#x}")),
    },
    Setting {
        name: "UCX_IB_SL",
        default: "0",
        syntax: "number from 0 to 15",
        help: "The service level of all packets that verbs sends.",
        parse: |config, text| up_to(text, 15).map(|v| config.ib_service_level = v),
        show: |config| config.ib_service_level.to_string(),
    },
    Setting {
        name: "UCX_IB_TRAFFIC_CLASS",
        default: "0",
        syntax: "number from 0 to 255",
        help: "The traffic class of those packets. With RoCE v2 it is the DSCP times four, plus \
               the ECN bits.",
        parse: |config, text| up_to(text, u8::MAX).map(|v| config.ib_traffic_class = v),
        show: |config| config.ib_traffic_class.to_string(),
    },
    Setting {
        name: "UCX_LISTENER_BACKLOG",
        default: "auto",
        syntax: "number",
        help: "How many connections the kernel queues for a listener before they are accepted.",
        parse: |config, text| c_int(text, value::count).map(|v| config.listener_backlog = v),
        show: |config| config.listener_backlog.map_or("auto".to_owned(), |n| n.to_string()),
    },
    Setting {
        name: "UCX_KEEPALIVE_INTERVAL",
        default: "5s",
        syntax: "time",
        help: "How often a silent link is probed. An endpoint that handles errors fails after \
               about twice this time of silence. inf turns probing off.",
        parse: |config, text| positive_time(text).map(|v| config.keepalive_interval = v),
        show: |config| value::show_time(config.keepalive_interval),
    },
    Setting {
        name: "UCX_ATOMIC_MODE",
        default: "guess",
        syntax: "cpu, device or guess",
        help: "Whether the CPU or the NIC carries out atomics. With guess the \
               library picks one that is coherent across the lanes in use. See docs/verbs.md.",
        parse: |config, text| value::choice(text, ATOMIC_MODES).map(|v| config.atomic_mode = v),
        show: |config| value::show_choice(config.atomic_mode, ATOMIC_MODES),
    },
    // The log reads these two for itself, since it also serves calls that have no context.
    Setting {
        name: LOG_LEVEL,
        default: "WARN",
        syntax: "fatal, error, warn, diag, info, debug, trace, req, data, async, func or poll",
        help: "The least important kind of line that the process logs.",
        parse: |_, text| value::level(text).map(drop),
        show: |_| value::show_choice(super::log_level(), &super::LOG_LEVELS),
    },
    Setting {
        name: super::LOG_FILE,
        default: "",
        syntax: "stdout, stderr or a path",
        help: "Where the process logs. Empty is standard output. A file is appended to.",
        parse: |_, _| Ok(()),
        show: |_| sources::process_wide(super::LOG_FILE).unwrap_or_default(),
    },
    Setting {
        name: sources::FOLDER_SETTING,
        default: "",
        syntax: "path",
        help: "One more folder in which to look for ucx.conf. Only the environment can set it.",
        parse: |_, _| Ok(()),
        show: |_| env::var(sources::FOLDER_SETTING).unwrap_or_default(),
    },
    Setting {
        name: "UCX_WARN_UNUSED_ENV_VARS",
        default: "y",
        syntax: "y or n",
        help: "Whether a variable that neither UCX nor Ferrolane knows gets a warning.",
        parse: |config, text| value::boolean(text).map(|v| config.warn_unused = v),
        show: |config| value::show_boolean(config.warn_unused),
    },
    Setting {
        name: "FERROLANE_FAILOVER",
        default: "n",
        syntax: "y or n",
        help: "Gives every endpoint failover, also in programs that do not ask for it. It is \
               enough that one of two workers asks.",
        parse: |config, text| value::boolean(text).map(|v| config.failover = v),
        show: |config| value::show_boolean(config.failover),
    },
    Setting {
        name: "FERROLANE_FAILOVER_GRACE",
        default: "10s",
        syntax: "time",
        help: "How long an endpoint that has failover and handles errors waits for a lane to \
               return after losing all.",
        parse: |config, text| {
            value::time(text).map(|v| config.failover_grace = v.unwrap_or(value::CENTURY))
        },
        show: |config| value::show_time(Some(config.failover_grace)),
    },
    Setting {
        name: "FERROLANE_SILENCE_LIMIT",
        default: "930s",
        syntax: "time",
        help: "How long an endpoint in mode NONE, without an error callback, waits for a silent \
               path. The default is as long as Linux's TCP retransmits.",
        parse: |config, text| {
            positive_time(text).map(|v| config.silence_limit = v.unwrap_or(value::CENTURY))
        },
        show: |config| value::show_time(Some(config.silence_limit)),
    },
    Setting {
        name: "FERROLANE_EXIT_ON_LOSS",
        default: "y",
        syntax: "y or n",
        help: "Whether the process exits when such an endpoint loses its peer in the middle of a \
               receive, get or fetching atomic. Set n if the program checks every status.",
        parse: |config, text| value::boolean(text).map(|v| config.exit_on_loss = v),
        show: |config| value::show_boolean(config.exit_on_loss),
    },
    Setting {
        name: "FERROLANE_UNEXPECTED_BUDGET",
        default: "256M",
        syntax: "size",
        help: "How much data a worker keeps for which no receive is posted yet. Past it, data \
               stays with those that have sent the most. It doubles when it keeps a program \
               from advancing, within a second in all.",
        parse: |config, text| value::size(text).map(|v| config.unexpected_budget = v),
        show: |config| value::show_size(config.unexpected_budget),
    },
    Setting {
        name: "FERROLANE_UNEXPECTED_LIMIT",
        default: "inf",
        syntax: "size",
        help: "The size beyond which FERROLANE_UNEXPECTED_BUDGET never grows.",
        parse: |config, text| value::size(text).map(|v| config.unexpected_limit = v),
        show: |config| value::show_size(config.unexpected_limit),
    },
    Setting {
        name: "FERROLANE_REGISTRATION_CACHE",
        default: "1G",
        syntax: "size",
        help: "How much of the program's memory a worker keeps registered with NICs between \
               transfers. With 0, each transfer registers its buffer anew.",
        parse: |config, text| value::size(text).map(|v| config.registration_cache = v),
        show: |config| value::show_size(config.registration_cache),
    },
    Setting {
        name: "FERROLANE_PTRACER",
        default: "y",
        syntax: "y, n or any",
        help: "Under Yama, who may attach to this process, which single-copy transfers need: with \
               y its own job, with any every process of the user. With n, the process's ptracer \
               is left as it is. Without CMA, large messages go through shared memory.",
        parse: |config, text| {
            let spelling = value::boolean(text).map_or(text, |on| if on { "y" } else { "n" });
            value::choice(spelling, PTRACERS).map(|v| config.ptracer = v)
        },
        show: |config| value::show_choice(config.ptracer, PTRACERS),
    },
    Setting {
        name: "FERROLANE_SHM_RING_SIZE",
        default: "2M",
        syntax: "size: a power of two from 32K to 16M",
        help: "The shared-memory ring for each direction between two workers on a host. Past \
               a process's first six local peers, rings are no larger than 64K.",
        parse: |config, text| ring_size(text).map(|v| config.shm_ring_size = v),
        show: |config| value::show_size(config.shm_ring_size),
    },
    Setting {
        name: "FERROLANE_SERIAL_DEVICES",
        default: "",
        syntax: "list of path or path@baud",
        help: "The serial devices that lead to a board or to another program, such as \
               /dev/ttyUSB0@921600. The usual speed is 115200. See docs/serial.md.",
        parse: |config, text| serial::parse(text).map(|v| config.serial_devices = v),
        show: |config| serial::show(&config.serial_devices),
    },
    Setting {
        name: "FERROLANE_SERIAL_SILENCE",
        default: "inf",
        syntax: "time",
        help: "How long the other end of a serial line may leave probes unanswered before its \
               endpoints fail. A board answers only while it calls progress.",
        parse: |config, text| positive_time(text).map(|v| config.serial_silence = v),
        show: |config| value::show_time(config.serial_silence),
    },
    Setting {
        name: "FERROLANE_UCG_ALGORITHMS",
        default: "auto",
        syntax: "list of collective:algorithm",
        help: "The algorithms that collectives use whatever their size, such as \
               allreduce:ring,bcast:tree. All members of a group need the same UCG settings.",
        parse: |config, text| algorithms::parse(text).map(|v| config.collectives.algorithms = v),
        show: |config| algorithms::show(&config.collectives.algorithms),
    },
    Setting {
        name: "FERROLANE_UCG_SEGMENT",
        default: "256K",
        syntax: "size",
        help: "The segments in which a large bcast or reduce is pipelined.",
        parse: |config, text| {
            let size = value::size(text)?;
            if size == 0 {
                return Err("write a size above zero, or inf for no pipelining".to_owned());
            }
            config.collectives.segment = size;
            Ok(())
        },
        show: |config| value::show_size(config.collectives.segment),
    },
    Setting {
        name: "FERROLANE_UCG_TWO_LEVELS",
        default: "y",
        syntax: "y or n",
        help: "Whether only one member of each host crosses the network in a barrier, bcast, \
               reduce or allreduce.",
        parse: |config, text| value::boolean(text).map(|v| config.collectives.two_levels = v),
        show: |config| value::show_boolean(config.collectives.two_levels),
    },
];

fn show_auto(size: Option<usize>) -> String {
    size.map_or("auto".to_owned(), value::show_size)
}

/// A value for the kernel, which takes an `int` and applies its own ceiling.
fn c_int(text: &str, parse: fn(&str) -> Parsed<usize>) -> Parsed<Option<usize>> {
    Ok(value::or_auto(text, parse)?.map(|value| value.min(libc::c_int::MAX as usize)))
}

fn positive_time(text: &str) -> Parsed<Option<Duration>> {
    match value::time(text)? {
        Some(Duration::ZERO) => Err("write a time above zero, or inf to turn it off".to_owned()),
        time => Ok(time),
    }
}

fn up_to(text: &str, most: u8) -> Parsed<u8> {
    let number = text.parse().ok().filter(|&number| number <= most);
    number.ok_or_else(|| format!("write a whole number from 0 to {most}"))
}

fn partition(text: &str) -> Parsed<u16> {
    let key = text.strip_prefix("0x").and_then(|digits| u16::from_str_radix(digits, 16).ok());
    let key = key.map(|key| key & 0x7fff).filter(|&key| key != 0);
    key.ok_or_else(|| "write a partition key such as 0x7fff".to_owned())
}

fn families(text: &str) -> Parsed<Vec<Family>> {
    const REMEDY: &str = "write inet, inet6, or both in the order of preference";
    let mut families = Vec::new();
    for item in value::items(text) {
        let family = value::lookup(item, FAMILIES).ok_or(REMEDY)?;
        if !families.contains(&family) {
            families.push(family);
        }
    }
    if families.is_empty() { Err(REMEDY.to_owned()) } else { Ok(families) }
}

fn ring_size(text: &str) -> Parsed<usize> {
    let fits = |size: &usize| size.is_power_of_two() && (32 << 10..=16 << 20).contains(size);
    value::size(text).ok().filter(fits).ok_or_else(|| "write a power of two from 32K to 16M".into())
}
