//! A log line for each frame, under `UCX_LOG_LEVEL=data`.

use std::cell::Cell;
use std::ptr::NonNull;

use ferrolane_core::RawBytes;
use ferrolane_core::link::{Caps, RxEvent};
use ferrolane_core::wire::{Header, LONGEST_HEADER};

use super::RANK_NAMES;
use crate::log;

/// How much of a payload is shown.
const SHOWN: usize = 16;

pub struct Tap {
    transport: &'static str,
    peer: u64,
    room: Cell<Option<NonNull<u8>>>,
}

impl Tap {
    pub fn new(caps: &Caps, peer: u64) -> Tap {
        Tap { transport: RANK_NAMES[usize::from(caps.rank)], peer, room: Cell::new(None) }
    }

    pub fn reserved(&self, room: Option<NonNull<u8>>) {
        self.room.set(room);
    }

    #[cold]
    pub fn committing(&self, length: usize) {
        if let Some(room) = self.room.take() {
            // SAFETY: the caller has filled that much of the room, which is still the link's.
            self.frame("to", unsafe { std::slice::from_raw_parts(room.as_ptr(), length) }, 0);
        }
    }

    #[cold]
    pub fn sent(&self, header: Header, payload: &[u8]) {
        self.line("to", header, payload, 0);
    }

    #[cold]
    pub fn arrived(&self, arrival: &RxEvent) {
        if let RxEvent::Frame(frame) = arrival {
            // SAFETY: the link has just returned the frame, which is readable until it is released.
            let (start, rest) =
                unsafe { RawBytes::new(frame.bytes) }.split_at(LONGEST_HEADER + SHOWN);
            let mut copy = vec![0; start.len()];
            start.copy_to(&mut copy);
            self.frame("from", &copy, rest.len() + frame.missing);
        }
    }

    fn frame(&self, direction: &str, bytes: &[u8], missing: usize) {
        match Header::parse(bytes) {
            Some((header, payload)) => self.line(direction, header, payload, missing),
            None => {
                log!(Data, "{} {direction} {:#x}: a malformed frame", self.transport, self.peer)
            }
        }
    }

    fn line(&self, direction: &str, header: Header, payload: &[u8], missing: usize) {
        let decoded = decode(header);
        let start: String = payload.iter().take(SHOWN).map(|byte| format!(" {byte:02x}")).collect();
        let (transport, peer, length) = (self.transport, self.peer, payload.len() + missing);
        let more = if length > SHOWN { " ..." } else { "" };
        log!(Data, "{transport} {direction} {peer:#x}: {decoded}, {length} bytes{start}{more}");
    }
}

/// The header as `Debug` shows it, but with ids in hexadecimal and without secrets.
fn decode(header: Header) -> String {
    let (text, mut previous) = (format!("{header:?}"), "");
    let words = text.split(' ').map(|word| {
        let digits = word.trim_end_matches(',');
        let comma = &word[digits.len()..];
        match (std::mem::replace(&mut previous, word), digits.parse::<u64>()) {
            // A key's generation grants access to memory, and logs get passed around.
            ("generation:", _) => format!("hidden{comma}"),
            ("tag:" | "address:" | "session:" | "token:" | "channel:", Ok(number)) => {
                format!("{number:#x}{comma}")
            }
            _ => word.into(),
        }
    });
    words.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use ferrolane_core::wire::Target;

    use super::*;

    #[test]
    fn a_decoded_put_shows_its_address_and_not_its_key() {
        let put =
            Header::Put { channel: 1, target: Target { slot: 10, generation: 77, address: 255 } };
        let shown =
            "Put { channel: 0x1, target: Target { slot: 10, generation: hidden, address: 0xff } }";
        assert_eq!(decode(put), shown);
    }
}
