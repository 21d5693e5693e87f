//! `UCX_TLS`: from UCX's transport names to our lanes.
//!
//! The list is first worked out over UCX's own transports, and a lane of ours is on if any
//! transport that it stands for is left. So `^sysv` keeps shared memory, as it does in UCX.

use super::spelling;
use super::value::{self, Parsed};

const POSIX: u16 = 1 << 0;
const SYSV: u16 = 1 << 1;
const CMA: u16 = 1 << 2;
const SELF: u16 = 1 << 3;
const TCP: u16 = 1 << 4;
const RC_VERBS: u16 = 1 << 5;
const RC_MLX5: u16 = 1 << 6;
const DC: u16 = 1 << 7;
const UD_VERBS: u16 = 1 << 8;
const UD_MLX5: u16 = 1 << 9;
const SERIAL: u16 = 1 << 10;

const MM: u16 = POSIX | SYSV;
const IB: u16 = RC_VERBS | RC_MLX5 | DC | UD_VERBS | UD_MLX5;

const NAMES: &[(&str, u16)] = &[
    ("all", u16::MAX),
    ("sm", MM | CMA),
    ("shm", MM | CMA),
    ("mm", MM),
    ("posix", POSIX),
    ("sysv", SYSV),
    ("cma", CMA),
    ("self", SELF),
    ("tcp", TCP),
    ("serial", SERIAL),
    ("ib", IB),
    ("rc", RC_VERBS | RC_MLX5),
    ("rc_v", RC_VERBS),
    ("rc_verbs", RC_VERBS),
    ("rc_x", RC_MLX5),
    ("rc_mlx5", RC_MLX5),
    ("dc", DC),
    ("dc_x", DC),
    ("dc_mlx5", DC),
    ("ud", UD_VERBS | UD_MLX5),
    ("ud_v", UD_VERBS),
    ("ud_verbs", UD_VERBS),
    ("ud_x", UD_MLX5),
    ("ud_mlx5", UD_MLX5),
];

/// Transports of UCX that select nothing here.
const PASSED_OVER: &str = "knem xpmem cuda cuda_copy cuda_ipc gdr_copy rocm rocm_copy rocm_ipc \
    rocm_gdr ze ze_copy ze_ipc gaudi gaudi_gdr rc_gda gga gga_mlx5 srd ugni ugni_smsg ugni_udt \
    ugni_rdma rdmacm sockcm cm";

/// The lanes that a context may use.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Transports {
    pub shm: bool,
    /// Cross-memory attach.
    pub cma: bool,
    /// UCX's `self`: a worker's lane to itself.
    pub own: bool,
    pub tcp: bool,
    pub verbs: bool,
    pub serial: bool,
    /// The list as the user wrote it, for messages.
    pub text: String,
}

pub(super) fn parse(text: &str) -> Parsed<Transports> {
    if names(text).next().is_none() {
        return Err("write all, a list such as sm,self,tcp, or ^ and those to leave out".to_owned());
    }
    let listed = names(text).filter_map(selection).fold(0, |all, one| all | one);
    let chosen = if text.starts_with('^') { !listed } else { listed };
    Ok(Transports {
        shm: chosen & MM != 0,
        cma: chosen & CMA != 0,
        own: chosen & SELF != 0,
        tcp: chosen & TCP != 0,
        verbs: chosen & IB != 0,
        serial: chosen & SERIAL != 0,
        text: text.to_owned(),
    })
}

/// A warning about the first unknown name. UCX carries on after one, so it is no error.
pub(super) fn advice(text: &str) -> Option<String> {
    let name = names(text).find(|name| selection(name).is_none())?;
    let known = NAMES.iter().map(|&(name, _)| name).chain(PASSED_OVER.split(' '));
    let remedy = match spelling::nearest(&name.to_ascii_lowercase(), known) {
        _ if name.starts_with('^') => "put ^ at the start, where it covers the whole list".into(),
        Some(nearest) => format!("did you mean {nearest}?"),
        None => "choose from sm, self, tcp and ib".into(),
    };
    Some(format!("UCX_TLS names '{name}', which is no transport and is ignored; {remedy}"))
}

fn names(text: &str) -> impl Iterator<Item = &str> {
    let negated = text.starts_with('^');
    value::items(text)
        .map(move |name| if negated { name.trim_start_matches('^') } else { name })
        .filter(|name| !name.is_empty())
}

fn selection(name: &str) -> Option<u16> {
    // A backslash turns aliasing off in UCX, and `:aux` keeps a transport for set-up alone.
    let name = name.trim_start_matches('\\');
    let (name, mask) = match name.split_once(':') {
        Some((name, role)) if role.eq_ignore_ascii_case("aux") => (name, 0),
        _ => (name, u16::MAX),
    };
    let passed_over = || PASSED_OVER.split(' ').any(|known| known.eq_ignore_ascii_case(name));
    value::lookup(name, NAMES).map(|set| set & mask).or_else(|| passed_over().then_some(0))
}
