//! `ucx_info`: what this build and this machine offer, with UCX's flags.

mod devices;
mod objects;
mod protocols;
mod system;

use std::process::ExitCode;

use anyhow::Result;
use clap::{ArgGroup, Parser, ValueEnum};
use ferrolane::internal::config::PrintOptions;
use ferrolane_tools::abi::*;
use ferrolane_tools::{native, printable};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Placement {
    /// The worker itself
    #[value(name = "self")]
    Own,
    /// Another worker on this host
    Intra,
    /// A worker that only the network reaches
    Inter,
}

/// Describes Ferrolane, its settings, and the transports that work on this machine.
#[derive(Parser)]
#[command(name = "ucx_info", arg_required_else_help = true, args_override_self = true)]
#[command(group(ArgGroup::new("topic").required(true).multiple(true)))]
pub struct Options {
    /// The versions, and the library in use
    #[arg(short, group = "topic")]
    version: bool,
    /// How it was built
    #[arg(short, group = "topic")]
    build: bool,
    /// The transports and their devices, and why any is unusable
    #[arg(short, group = "topic")]
    devices: bool,
    /// With -d, only this transport
    #[arg(short, requires = "devices", value_name = "TRANSPORT")]
    transport: Option<String>,
    /// The processor, the memory and the limits
    #[arg(short, group = "topic")]
    system: bool,
    /// The settings in force
    #[arg(short, group = "topic")]
    config: bool,
    /// The settings, each with its description
    #[arg(short, group = "topic")]
    full: bool,
    /// Turn settings that have their default into comments
    #[arg(short = 'C')]
    comment_defaults: bool,
    /// Only settings with this in their name
    #[arg(short = 'F', value_name = "TEXT")]
    filter: Option<String>,
    /// Accepted for UCX's scripts. No setting is hidden
    #[arg(short)]
    all: bool,
    /// A UCP context
    #[arg(short = 'p', group = "topic", requires = "features")]
    context: bool,
    /// A UCP worker
    #[arg(short, group = "topic", requires = "features")]
    worker: bool,
    /// A UCP endpoint: its lanes, and its protocol at each size
    #[arg(short, group = "topic", requires = "features")]
    endpoint: bool,
    /// An allocation of this size
    #[arg(short, group = "topic", requires = "features", value_name = "SIZE[,host]")]
    memory: Option<String>,
    /// Letters for the features: t tags, m active messages, s streams, r RMA, a atomics,
    /// x exported memory, w wake-up, e error handling
    #[arg(short = 'u', value_parser = parse_features, value_name = "LETTERS")]
    features: Option<Features>,
    /// Where the endpoint's peer is
    #[arg(short = 'P', default_value = "self")]
    placement: Placement,
    /// Which kind of transport the context may use
    #[arg(short = 'D', value_parser = ["all", "shm", "net", "self"], default_value = "all")]
    kind: String,
    /// How many endpoints the context is told to expect
    #[arg(short = 'n', default_value_t = 1)]
    endpoints: usize,
    /// How many processes on this host it is told to expect
    #[arg(short = 'N', default_value_t = 1)]
    processes: usize,
}

#[derive(Clone, Copy, Default)]
pub struct Features {
    bits: u64,
    handles_errors: bool,
}

fn parse_features(letters: &str) -> Result<Features, String> {
    let bits = letters.chars().try_fold(0, |bits, letter| match letter {
        't' => Ok(bits | UCP_FEATURE_TAG),
        'm' => Ok(bits | UCP_FEATURE_AM),
        's' => Ok(bits | UCP_FEATURE_STREAM),
        'r' => Ok(bits | UCP_FEATURE_RMA),
        'a' => Ok(bits | UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64),
        'x' => Ok(bits | UCP_FEATURE_EXPORTED_MEMH),
        'w' => Ok(bits | UCP_FEATURE_WAKEUP),
        'e' => Ok(bits),
        _ => Err(format!("{letter:?} is no feature here; choose from t, m, s, r, a, x, w and e")),
    })?;
    if bits & !UCP_FEATURE_WAKEUP == 0 {
        return Err("name at least one of t, m, s, r, a and x".into());
    }
    Ok(Features { bits, handles_errors: letters.contains('e') })
}

impl Options {
    /// What `-D` makes of `UCX_TLS`.
    fn transports(&self) -> Option<&'static str> {
        match self.kind.as_str() {
            "shm" => Some("sm"),
            "net" => Some("tcp,ib"),
            "self" => Some("self"),
            _ => None,
        }
    }
}

fn print_config(options: &Options) -> Result<()> {
    let Options { full, comment_defaults, .. } = *options;
    let wanted =
        PrintOptions { values: true, header: false, help: full, hidden: true, comment_defaults };
    let text = native::config(&[])?.print("", wanted);
    if full {
        println!("#\n# UCP configuration\n#\n");
    }
    let filter = options.filter.as_deref().unwrap_or_default().to_uppercase();
    let is_wanted = |entry: &&str| {
        let assignment = entry.trim_end().lines().last().and_then(|line| line.split_once('='));
        assignment.is_some_and(|(name, _)| name.contains(&filter))
    };
    text.split_inclusive(if full { "\n\n" } else { "\n" })
        .filter(is_wanted)
        .for_each(|entry| print!("{entry}"));
    Ok(())
}

fn run(options: &Options) -> Result<()> {
    if options.version {
        system::print_version()?;
    }
    if options.system {
        system::print_machine();
    }
    if options.build {
        system::print_build();
    }
    if options.devices {
        devices::print(options.transport.as_deref())?;
    }
    if options.config || options.full {
        print_config(options)?;
    }
    if options.context || options.worker || options.endpoint || options.memory.is_some() {
        objects::print(options)?;
    }
    Ok(())
}

fn main() -> ExitCode {
    ferrolane_tools::end_on_closed_pipe();
    let Err(error) = run(&Options::parse()) else { return ExitCode::SUCCESS };
    eprintln!("ucx_info: {}", printable(&format!("{error:#}")));
    ExitCode::FAILURE
}
