//! Settings, from the environment and from `ucx.conf` files.
//!
//! `settings` is the one table from which defaults, parsing, printing and the manual's page all
//! come. Parsers are pure and return their complaints; nothing here logs, since the log is configured from here.

mod algorithms;
mod devices;
mod file;
mod level;
mod machine;
mod manual;
mod pattern;
mod print;
mod resolve;
mod serial;
mod settings;
mod sources;
mod spelling;
mod stock;
mod transports;
mod trust;
mod value;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::Path;

use std::time::Duration;

use ferrolane_core::coll::Tuning;

pub use devices::NetDevices;
pub use manual::manual;
pub use print::PrintOptions;
pub use serial::SerialDevice;
pub use transports::Transports;
pub use value::size as parse_size;

pub(crate) use level::{LOG_FILE, LOG_LEVELS, log_level};
pub(crate) use sources::process_wide;

/// What a context is made from. `docs/configuration.md` describes each setting.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub transports: Transports,
    pub net_devices: NetDevices,
    /// The size from which messages within a host go by rendezvous. `None` is automatic.
    pub rndv_thresh_local: Option<usize>,
    /// The same between hosts.
    pub rndv_thresh_remote: Option<usize>,
    /// At least 1.
    pub max_rndv_rails: usize,
    /// `0..=0` is any port.
    pub tcp_port_range: RangeInclusive<u16>,
    /// The preferred family first. Never empty.
    pub tcp_families: Vec<Family>,
    /// `None` leaves it to the kernel. This and the next two fit a C `int`.
    pub tcp_sndbuf: Option<usize>,
    pub tcp_rcvbuf: Option<usize>,
    pub listener_backlog: Option<usize>,
    /// `None` turns keepalive off. Never zero.
    pub keepalive_interval: Option<Duration>,
    pub atomic_mode: AtomicMode,
    /// `None` picks the best one.
    pub ib_gid_index: Option<u8>,
    /// Without its membership bit. `None` picks the first with full membership.
    pub ib_partition: Option<u16>,
    /// At most 15.
    pub ib_service_level: u8,
    pub ib_traffic_class: u8,
    /// The most bytes that a worker keeps registered between transfers.
    pub registration_cache: usize,
    pub failover: bool,
    /// At most a century, so that adding it to a time cannot overflow.
    pub failover_grace: Duration,
    /// How long endpoints in mode `NONE` wait for a silent path. At most a century, too.
    pub silence_limit: Duration,
    pub exit_on_loss: bool,
    pub unexpected_budget: usize,
    /// `usize::MAX` is no limit.
    pub unexpected_limit: usize,
    pub ptracer: Ptracer,
    /// A power of two.
    pub shm_ring_size: usize,
    pub serial_devices: Vec<SerialDevice>,
    /// `None` waits for ever. Never zero.
    pub serial_silence: Option<Duration>,
    pub collectives: Tuning,
    pub warn_unused: bool,
    /// UCX variables that were set and have no effect here. Consumers expect to read them back.
    pub inert: BTreeMap<String, String>,
}

/// An IP address family.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Inet,
    Inet6,
}

/// Who carries out atomic operations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AtomicMode {
    Cpu,
    Device,
    Guess,
}

/// Whom the process admits to cross-memory attach under Yama.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ptracer {
    /// It leaves that to the program.
    Off,
    Job,
    Any,
}

impl Ptracer {
    pub fn is_off(self) -> bool {
        self == Ptracer::Off
    }
}

impl Config {
    /// Reads the `ucx.conf` files, then `file` if it exists, then the environment.
    ///
    /// With the prefix `MPI`, `MPI_UCX_TLS` overrides `UCX_TLS`.
    ///
    /// It returns the settings and the warnings about them, or the error.
    pub(crate) fn load(
        env_prefix: Option<&str>,
        file: Option<&Path>,
    ) -> Result<(Config, Vec<String>), String> {
        let named = file.map(sources::named_file).transpose()?.unwrap_or_default();
        let environment = sources::environment();
        let all = [sources::standard_files(), &named, &environment];
        resolve::resolve(&all, env_prefix, machine::Machine::this)
    }

    /// The settings in the text of one `ucx.conf` file and the warnings about it, or the error.
    ///
    /// It reads nothing else and logs nothing. Sections are judged as on an unknown machine.
    pub fn parse(text: &[u8]) -> Result<(Config, Vec<String>), String> {
        resolve::resolve(&[&file::parse(text, "ucx.conf")], None, machine::Machine::unknown)
    }

    /// The serial devices that are named, unless `UCX_TLS` leaves them out.
    pub fn usable_serial_devices(&self) -> &[SerialDevice] {
        if self.transports.serial { &self.serial_devices } else { &[] }
    }

    /// Changes one setting. `UCX_` may be left off the name. After an error nothing has changed.
    ///
    /// It may return a warning.
    pub(crate) fn set(&mut self, name: &str, value: &str) -> Result<Option<String>, SetError> {
        let (name, value) = (full_name(name), value::unquote(value));
        if let Some(setting) = settings::find(&name) {
            let invalid =
                |remedy| SetError::Invalid(format!("{name}='{value}' is not valid: {remedy}"));
            let advice = setting.set(self, value).map_err(invalid)?;
            if setting.name == settings::LOG_LEVEL {
                level::set(value);
            }
            Ok(advice)
        } else if stock::knows(&name) {
            self.inert.insert(name, value.to_owned());
            Ok(None)
        } else {
            Err(SetError::Unknown(format!("{name} is not a setting; {}", spelling::hint(&name))))
        }
    }
}

impl Default for Config {
    fn default() -> Config {
        // Placeholders: the table holds the real defaults.
        let mut config = Config {
            transports: Transports::default(),
            net_devices: NetDevices::default(),
            rndv_thresh_local: None,
            rndv_thresh_remote: None,
            max_rndv_rails: 0,
            tcp_port_range: 0..=0,
            tcp_families: Vec::new(),
            tcp_sndbuf: None,
            tcp_rcvbuf: None,
            listener_backlog: None,
            keepalive_interval: None,
            atomic_mode: AtomicMode::Guess,
            ib_gid_index: None,
            ib_partition: None,
            ib_service_level: 0,
            ib_traffic_class: 0,
            registration_cache: 0,
            failover: false,
            failover_grace: Duration::ZERO,
            silence_limit: Duration::ZERO,
            exit_on_loss: false,
            unexpected_budget: 0,
            unexpected_limit: 0,
            ptracer: Ptracer::Off,
            shm_ring_size: 0,
            serial_devices: Vec::new(),
            serial_silence: None,
            collectives: Tuning::DEFAULT,
            warn_unused: false,
            inert: BTreeMap::new(),
        };
        for setting in settings::ALL {
            setting.set(&mut config, setting.default).expect("every default parses");
        }
        config
    }
}

fn full_name(name: &str) -> String {
    let name = name.trim().to_ascii_uppercase();
    if sources::is_ours(&name) { name } else { format!("UCX_{name}") }
}

/// Why a setting was not changed, in words for the user.
pub(crate) enum SetError {
    Unknown(String),
    Invalid(String),
}
