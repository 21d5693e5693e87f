//! A report as text. It came from another process, so no field is relied on.

use ferrolane_tools::printable;
use serde_json::Value;

pub fn number(hex: &Value) -> Option<u64> {
    u64::from_str_radix(hex.as_str()?.strip_prefix("0x")?, 16).ok()
}

fn show(value: &Value) -> String {
    printable(&value.as_str().map_or_else(|| value.to_string(), String::from))
}

/// `before`, the value, or nothing if there is none.
fn optional(before: &str, value: &Value) -> String {
    if value.is_null() { String::new() } else { format!("{before}{}", show(value)) }
}

fn flag(value: &Value, text: &'static str) -> &'static str {
    if value == true { text } else { "" }
}

fn items(list: &Value) -> &[Value] {
    list["items"].as_array().map_or(&[], Vec::as_slice)
}

fn each(list: &Value, indent: &str, print: impl Fn(&Value)) {
    items(list).iter().for_each(print);
    let left_out = list["count"].as_u64().unwrap_or(0).saturating_sub(items(list).len() as u64);
    if left_out > 0 {
        println!("{indent}and {left_out} more; raise --limit to see them");
    }
}

fn members(object: &Value, describe: impl Fn(&Value) -> String) -> String {
    let pairs = object.as_object().into_iter().flatten();
    let pairs = pairs.map(|(name, value)| format!("{}={}", printable(name), describe(value)));
    pairs.collect::<Vec<_>>().join(" ")
}

pub fn process(process: &Value) {
    let [pid, command] = ["pid", "command"].map(|name| show(&process[name]));
    println!("process {pid} ({command}){}", optional(", rank ", &process["rank"]));
    process["workers"].as_array().into_iter().flatten().for_each(worker);
}

fn worker(worker: &Value) {
    let field = |name| show(&worker[name]);
    let activity = match worker["activity"].as_str() {
        Some("progressing") => "calling progress",
        Some("sleeping") => "asleep, waiting for an event",
        _ => "not calling progress, so it reads nothing that arrives",
    };
    println!("  worker {} '{}': {activity}", field("id"), field("name"));
    if worker["steady"] != true {
        println!(
            "    it changed while it was read, so it is not stuck, and these lines may be inexact"
        );
    }
    if worker["complete"] != true {
        println!("    its lists are too long to read in time, so they are cut short");
    }
    if worker["unread_events"] != 0 {
        println!(
            "    {} events, such as new connections, wait for a progress call",
            field("unread_events")
        );
    }
    println!("    frames received: {}", members(&worker["frames_received"], show));
    let usage = |pool: &Value| format!("{}/{}", show(&pool["in_use"]), show(&pool["slots"]));
    println!("    pools, used/slots: {}", members(&worker["pools"], usage));
    println!("    posted receives: {}", show(&worker["posted"]["count"]));
    each(&worker["posted"], "      ", |receive| {
        let [tag, mask, length] = ["tag", "mask", "length"].map(|name| show(&receive[name]));
        println!("      tag {tag} mask {mask}, room for {length} bytes");
        nearest(receive, items(&worker["unexpected"]));
    });
    let (bytes, budget) = (field("unexpected_bytes"), field("unexpected_budget"));
    println!(
        "    unexpected messages: {}, using {bytes} of {budget} bytes",
        show(&worker["unexpected"]["count"])
    );
    each(&worker["unexpected"], "      ", |message| {
        let [tag, length, arrived] = ["tag", "length", "arrived"].map(|name| show(&message[name]));
        println!("      tag {tag}, {length} bytes, {arrived} of them here");
    });
    each(&worker["peers"], "    ", peer);
}

/// The likeliest reason for a wait is a message that nearly matches.
fn nearest(receive: &Value, unexpected: &[Value]) {
    let (Some(wanted), Some(mask)) = (number(&receive["tag"]), number(&receive["mask"])) else {
        return;
    };
    let tags = unexpected.iter().filter_map(|message| number(&message["tag"]));
    if let Some(tag) = tags.min_by_key(|tag| ((tag ^ wanted) & mask).count_ones()) {
        let bits = (tag ^ wanted) & mask;
        println!("        the nearest unexpected tag, {tag:#018x}, differs in the bits {bits:#x}");
    }
}

fn peer(peer: &Value) {
    let field = |name| show(&peer[name]);
    println!(
        "    peer {}{}{}: {} frames sent, {} received{}{}{}",
        field("worker"),
        optional(", process ", &peer["pid"]),
        optional(", rank ", &peer["rank"]),
        field("frames_sent"),
        field("frames_received"),
        flag(&peer["failover"], ", with failover"),
        if peer["lanes"]["count"] == 0 { ", no lane" } else { "" },
        flag(&peer["throttles_us"], ", short of room for our messages"),
    );
    each(&peer["lanes"], "      ", |lane| {
        println!("      lane {}: {}", show(&lane["transport"]), show(&lane["state"]))
    });
    each(&peer["receiving"], "      ", |request| pending("      ", request));
    each(&peer["endpoints"], "      ", |endpoint| {
        let unread = &endpoint["unread_stream_bytes"];
        println!(
            "      endpoint {}: {} pending{}{}{}",
            show(&endpoint["handle"]),
            show(&endpoint["pending"]["count"]),
            flag(&endpoint["closing"], ", closing"),
            optional(", refusing operations: ", &endpoint["error"]),
            if unread == 0 { String::new() } else { optional(", unread stream bytes: ", unread) },
        );
        each(&endpoint["pending"], "        ", |request| pending("        ", request));
    });
}

fn pending(indent: &str, request: &Value) {
    let [operation, done, length] =
        ["operation", "done", "length"].map(|name| show(&request[name]));
    let reason =
        if request["waits_for"] == "peer" { "the peer" } else { "a lane, room, or its turn" };
    let tag = optional(", tag ", &request["tag"]);
    println!("{indent}{operation}{tag}, {done} of {length} bytes: waits for {reason}");
}
