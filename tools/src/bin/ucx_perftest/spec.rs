//! One test's settings. The client sends them to the server, so both ends check them.

use anyhow::{Context, Result, bail, ensure};
use clap::builder::{PossibleValue, PossibleValuesParser};
use clap::{Args, ValueEnum};
use serde::{Deserialize, Serialize};

use crate::catalog::{self, Layer, Operation, TESTS, Test};
use crate::payload::Shape;

const MOST_ENTRIES: usize = 1 << 16;
const MOST_THREADS: usize = 1024;
const LARGEST: usize = 1 << 40;

macro_rules! choices {
    ($($name:ident { $($(#[$attribute:meta])* $variant:ident),* })*) => {$(
        #[derive(Clone, Copy, PartialEq, ValueEnum, Serialize, Deserialize)]
        #[value(rename_all = "snake_case")]
        pub enum $name { $($(#[$attribute])* $variant),* }
    )*};
}

choices! {
    ThreadMode { Single, Serialized, Multi }
    WaitMode { Poll, Sleep }
    StreamMode { Recv, RecvData }
    Layout { Contig, Iov, Short, Shortiov, Bcopy, Zcopy }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Sizes(pub Vec<usize>);

#[derive(Clone, Args, Serialize, Deserialize)]
#[command(next_help_heading = "The test")]
pub struct Spec {
    /// What to measure
    #[arg(short, value_parser = test_names())]
    pub test: Option<String>,
    /// The bytes in a message, or in each entry of a list: 8, 64k, 16,48,8192 or 1024:16
    #[arg(short, default_value = "8", value_parser = parse_sizes)]
    pub sizes: Sizes,
    /// The distance from the start of one list entry to the next; 0 packs them
    #[arg(short = 'i', default_value = "0", value_parser = parse_size)]
    pub stride: usize,
    /// How many operations are timed
    #[arg(short = 'n', default_value_t = 1_000_000)]
    pub iterations: u64,
    /// How many come first, untimed [default: a tenth as many, up to 10000]
    #[arg(short)]
    pub warmup: Option<u64>,
    /// The most operations in flight; 0 is the test's own choice
    #[arg(short = 'O', default_value_t = 0)]
    pub outstanding: u64,
    /// How data is laid out, as SEND[,RECEIVE]: contig or iov for UCP, the others for transports
    #[arg(short = 'D', value_delimiter = ',', action = clap::ArgAction::Set, value_name = "LAYOUT")]
    pub layouts: Vec<Layout>,
    /// The bytes in an active message's header; on a transport, they are part of the size
    #[arg(short = 'H', value_parser = parse_size)]
    pub header: Option<usize>,
    /// The target of one-sided operations makes no progress calls
    #[arg(short = 'o')]
    pub passive_target: bool,
    /// Map memory with UCP_MEM_MAP_NONBLOCK
    #[arg(short = 'B')]
    pub lazy_mapping: bool,
    /// Give every message its own contents and verify them, which costs speed
    #[arg(long)]
    pub check: bool,

    /// Threads, each with a worker and an endpoint of its own
    #[arg(short = 'T', default_value_t = 1, help_heading = "UCP tests")]
    pub threads: usize,
    /// The workers' thread mode
    #[arg(short = 'M', default_value = "single", help_heading = "UCP tests")]
    pub thread_mode: ThreadMode,
    /// Receive with a mask that takes any tag
    #[arg(short = 'C', help_heading = "UCP tests")]
    pub wildcard: bool,
    /// Probe for each message before receiving it, so that it is unexpected
    #[arg(short = 'U', help_heading = "UCP tests")]
    pub unexpected: bool,
    /// Whether streams are copied out or read in the library's memory
    #[arg(short = 'r', default_value = "recv", help_heading = "UCP tests")]
    pub stream_mode: StreamMode,
    /// Ask for UCP_FEATURE_WAKEUP
    #[arg(short = 'I', help_heading = "UCP tests")]
    pub wakeup: bool,
    /// Whether to spin or sleep while waiting
    #[arg(short = 'E', default_value = "poll", help_heading = "UCP tests")]
    pub wait_mode: WaitMode,
    /// Make endpoints that handle a peer's failure
    #[arg(short = 'e', help_heading = "UCP tests")]
    pub handle_errors: bool,
    /// Copy each active message out in its handler
    #[arg(short = 'y', help_heading = "UCP tests")]
    pub copy_active: bool,
    /// Pass the memory handle with each operation
    #[arg(short = 'z', help_heading = "UCP tests")]
    pub pass_handle: bool,

    /// self, posix, cma or tcp; `ucx_info -d` lists them
    #[arg(short = 'x', help_heading = "Transport tests")]
    pub transport: Option<String>,
    /// memory, or a network device; a server's own -d wins over its client's
    #[arg(short, help_heading = "Transport tests")]
    pub device: Option<String>,
    /// The most frames that am_bw sends ahead of the receiver's count
    #[arg(short = 'W', default_value_t = 127, help_heading = "Transport tests")]
    pub credits: u64,
}

fn test_names() -> PossibleValuesParser {
    TESTS.map(|test| PossibleValue::new(test.name).help(test.summary)).into()
}

pub fn parse_size(text: &str) -> Result<usize, String> {
    let size = ferrolane::internal::config::parse_size(text).ok().filter(|&size| size <= LARGEST);
    size.ok_or_else(|| "write a size such as 8, 64k or 1m, up to 1t".into())
}

fn parse_sizes(text: &str) -> Result<Sizes, String> {
    let mut sizes = Vec::new();
    for item in text.split(',') {
        let (size, count) = item.split_once(':').unwrap_or((item, "1"));
        let count = count.parse().ok().filter(|n| (1..=MOST_ENTRIES - sizes.len()).contains(n));
        let count = count.ok_or(format!("a list has from 1 to {MOST_ENTRIES} entries"))?;
        sizes.extend(std::iter::repeat_n(parse_size(size)?, count));
    }
    Ok(Sizes(sizes))
}

impl Spec {
    pub fn length(&self) -> usize {
        self.sizes.0.iter().sum()
    }

    pub fn warmup(&self) -> u64 {
        self.warmup.unwrap_or(self.iterations.div_ceil(10).min(10_000))
    }

    /// A fetched value can be predicted only if the operations do not overlap.
    pub fn window(&self, test: Test) -> u64 {
        match self.outstanding {
            _ if self.check && test.operation.is_atomic() => 1,
            0 => test.window,
            chosen => chosen,
        }
    }

    /// The sender's and the receiver's. A list of sizes alone means a list for both.
    pub fn shapes(&self) -> [Shape; 2] {
        [0, 1].map(|side| {
            let is_list = match self.layouts.get(side) {
                Some(Layout::Contig) => false,
                Some(Layout::Iov) => true,
                _ => self.sizes.0.len() > 1 && (side == 0 || self.layouts.is_empty()),
            };
            if is_list {
                Shape::list(&self.sizes.0, self.stride)
            } else {
                Shape::whole(self.length())
            }
        })
    }

    pub fn validate(&self) -> Result<Test> {
        let name = self.test.as_deref().context("name a test with -t, such as -t tag_lat")?;
        let test = catalog::find(name).with_context(|| format!("there is no test '{name}'"))?;
        let sizes = &self.sizes.0;
        ensure!((1..=MOST_ENTRIES).contains(&sizes.len()), "-s has too few or too many entries");
        let extent =
            sizes.iter().try_fold(0_usize, |sum, &size| sum.checked_add(size.max(self.stride)));
        ensure!(extent.is_some_and(|bytes| bytes <= LARGEST), "the message is larger than 1t");
        ensure!(
            self.stride == 0 || sizes.iter().all(|&size| size <= self.stride),
            "-i is less than an entry of -s, so the entries would overlap"
        );
        ensure!(self.iterations > 0, "-n must be at least 1");
        ensure!(self.iterations.checked_add(self.warmup()).is_some(), "-n and -w are too large");
        ensure!((1..=MOST_THREADS).contains(&self.threads), "-T must be from 1 to {MOST_THREADS}");
        ensure!(self.layouts.len() <= 2, "-D takes a layout for each side, so at most two");
        ensure!(self.header.unwrap_or(0) <= 1 << 20, "-H is larger than any transport allows");
        let operation = test.operation;
        if operation.is_atomic() {
            ensure!(
                matches!(sizes[..], [4 | 8]),
                "{name} works on 4 or 8 bytes; set -s to one of them"
            );
        }
        if operation.is_one_sided() || operation == Operation::Stream {
            ensure!(self.length() > 0, "{name} needs at least one byte; raise -s");
        }
        if operation.is_atomic() || operation == Operation::Put && test.ping_pong {
            let has_list = self.shapes().iter().any(|shape| shape.is_list);
            ensure!(!has_list, "{name} watches one place in memory, so it takes no list");
        }
        match test.layer {
            Layer::Protocol => self.validate_protocol(name)?,
            Layer::Transport => self.validate_transport(name)?,
        }
        Ok(test)
    }

    fn validate_protocol(&self, name: &str) -> Result<()> {
        if !self.layouts.iter().all(|layout| matches!(layout, Layout::Contig | Layout::Iov)) {
            bail!("{name} is a UCP test, so its -D is contig or iov");
        }
        ensure!(
            !(self.check && self.pass_handle),
            "--check uses fresh buffers, so it rules out -z"
        );
        Ok(())
    }

    fn validate_transport(&self, name: &str) -> Result<()> {
        if self.layouts.iter().any(|layout| matches!(layout, Layout::Contig | Layout::Iov)) {
            bail!("{name} is a transport test, so its -D is short, shortiov, bcopy or zcopy");
        }
        ensure!(
            self.transport.is_some(),
            "{name} needs a transport, such as -x posix or -x tcp -d lo"
        );
        ensure!(self.threads == 1, "{name} is a transport test, which has one thread");
        ensure!(self.wait_mode == WaitMode::Poll, "{name} is a transport test, which cannot sleep");
        ensure!(self.credits > 0, "-W must be at least 1");
        ensure!(
            self.header.unwrap_or(0) <= self.length(),
            "-H is part of -s, so it cannot be more"
        );
        Ok(())
    }
}
