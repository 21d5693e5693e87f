//! `FERROLANE_SERIAL_DEVICES`: paths, each with its speed.

use std::fmt;

use super::value::{self, Parsed};
use crate::os::terminal::RATES;

const USUAL_BAUD: u32 = 115_200;
const MOST_DEVICES: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub struct SerialDevice {
    pub path: String,
    pub baud: u32,
}

impl fmt::Display for SerialDevice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.path, self.baud)
    }
}

pub(super) fn parse(text: &str) -> Parsed<Vec<SerialDevice>> {
    let mut devices: Vec<SerialDevice> = Vec::new();
    for device in value::items(text).map(device) {
        let device = device?;
        if devices.len() == MOST_DEVICES || devices.iter().any(|other| other.path == device.path) {
            return Err(format!("name each device once, and at most {MOST_DEVICES}"));
        }
        devices.push(device);
    }
    Ok(devices)
}

pub(super) fn show(devices: &[SerialDevice]) -> String {
    devices.iter().map(SerialDevice::to_string).collect::<Vec<_>>().join(",")
}

fn device(item: &str) -> Parsed<SerialDevice> {
    let (path, baud) =
        item.rsplit_once('@').map_or((item, Ok(USUAL_BAUD)), |(path, baud)| (path, baud.parse()));
    if !path.starts_with('/') {
        return Err("write whole paths, such as /dev/ttyUSB0 or /dev/ttyUSB0@921600".into());
    }
    let baud = baud.ok().filter(|baud| RATES.contains(baud)).ok_or_else(|| {
        format!("after the @ write one of {}", RATES.map(|rate| rate.to_string()).join(", "))
    })?;
    Ok(SerialDevice { path: path.into(), baud })
}
