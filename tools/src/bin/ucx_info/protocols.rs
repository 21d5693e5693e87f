//! Which protocol an endpoint uses at each size.

use anyhow::{Context, Result};
use ferrolane::internal::config::Config;
use ferrolane_core::link::Caps;
use ferrolane_tools::abi::*;
use ferrolane_tools::native::Node;

use crate::Placement;

/// Connects two workers of this process, and returns the limits and the lanes in force.
pub fn probe(config: &Config, placement: Placement) -> Result<(Caps, Vec<String>)> {
    let near = Node::new(config.clone())?;
    let far = (placement != Placement::Own).then(|| Node::new(config.clone())).transpose()?;
    let address = far.as_ref().unwrap_or(&near).platform.address(placement == Placement::Inter);
    let endpoint = near.connect(&address, || _ = far.as_ref().map(|far| far.progress()))?;
    let lanes = ferrolane::internal::endpoint::transports(&endpoint).into_iter();
    let lanes = lanes
        .map(|(name, device)| format!("{}/{}", name.to_string_lossy(), device.to_string_lossy()));
    Ok((endpoint.caps().context("the endpoint has no lane")?, lanes.collect()))
}

pub fn threshold(bytes: usize) -> String {
    if bytes == usize::MAX { "only on request".into() } else { format!("from {bytes} bytes") }
}

/// From this size on: the protocol, and its lanes.
type Row = (usize, &'static str, String);

fn messages(caps: &Caps, rendezvous: usize, lanes: &[String]) -> Vec<Row> {
    let (transport_names, last) = (&lanes[0], &lanes[lanes.len() - 1]);
    let rendezvous = rendezvous.max(1);
    let direct = if caps.is_local {
        "rendezvous, a direct copy or frames if faster"
    } else {
        "rendezvous, moved by the NIC"
    };
    let bulk_lanes = if caps.is_local { transport_names.clone() } else { lanes.join(" ") };
    vec![
        (0, "eager, in one frame", transport_names.clone()),
        ((caps.max_frag + 1).min(rendezvous), "eager, in fragments", transport_names.clone()),
        (rendezvous, "rendezvous, in frames", bulk_lanes.clone()),
        (
            caps.zcopy_thresh.max(rendezvous),
            direct,
            if caps.is_local { last.clone() } else { bulk_lanes },
        ),
    ]
}

fn table(title: &str, rows: &[Row]) {
    println!("# {title}\n# {:>20} | {:<46} | Config", "Range", "Description");
    let ends = rows.iter().skip(1).map(|row| row.0).chain([usize::MAX]);
    for ((first, description, lanes), end) in
        rows.iter().zip(ends).filter(|(row, end)| row.0 < *end)
    {
        let last = if end == usize::MAX { "inf".into() } else { (end - 1).to_string() };
        println!("# {:>20} | {description:<46} | {lanes}", format!("{first}..{last}"));
    }
    println!("#");
}

pub fn print(config: &Config, placement: Placement, features: u64) -> Result<()> {
    let (caps, lanes) = probe(config, placement)?;
    let transport_names = lanes.first().context("the endpoint has no lane")?;
    let attach = lanes.iter().find(|lane| lane.starts_with("cma/") || lane.starts_with("self/"));
    let always = |description, lane: &String| [(0, description, lane.clone())];
    let by_network = if caps.zcopy_thresh == usize::MAX {
        "frames, which the target applies"
    } else {
        "the NIC, where it can"
    };
    let has = |bits| features & bits != 0;
    if has(UCP_FEATURE_TAG) {
        table("Tagged messages", &messages(&caps, caps.contiguous_tag_thresh(), &lanes));
    }
    if has(UCP_FEATURE_AM) {
        table("Active messages without a header", &messages(&caps, caps.rndv_thresh, &lanes));
    }
    if has(UCP_FEATURE_STREAM) {
        table(
            "Streams",
            &[
                (0, "one frame", transport_names.clone()),
                (caps.max_frag + 1, "several frames", transport_names.clone()),
            ],
        );
    }
    if has(UCP_FEATURE_RMA) && caps.is_local {
        table(
            "Put and get, on memory that the library allocated",
            &always("a copy through a mapping", transport_names),
        );
        let other = attach
            .map_or(always("frames, which the target applies", transport_names), |lane| {
                always("a direct copy", lane)
            });
        table("Put and get, on other memory", &other);
    } else if has(UCP_FEATURE_RMA) {
        table("Put and get", &always(by_network, transport_names));
    }
    if has(UCP_FEATURE_AMO64) {
        let way = if caps.is_local { "on a mapping, or else by the target" } else { by_network };
        println!("# Atomics\n# {:>20} | {way:<46} | {transport_names}\n#", "4, 8");
    }
    Ok(())
}
