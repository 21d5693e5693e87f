//! The parsers: what they accept must survive a round trip, or be safe to use.

use ferrolane::internal::config::Config;
use ferrolane_core::atomic::{self, Atomic, Opcode};
use ferrolane_core::wire::{
    Address, ENVELOPE, Handshake, Header, LONGEST_HEADER, PackedKey, find_rkey, seal, sealed_length,
};
use ferrolane_core::{Buffer, Options, RemoteKey, Started, Status, rma};
use ferrolane_sim::Heap;
use ferrolane_sim::solo::{Solo, encode};

use crate::input::Input;

/// `body` behind a valid envelope, so that the fuzzer need not guess checksums.
fn sealed(magic: [u8; 3], body: &[u8]) -> Vec<u8> {
    let mut sealed = [&[0; ENVELOPE], &body[..body.len().min(4096)]].concat();
    seal(magic, &mut sealed);
    assert_eq!(sealed_length(magic, &sealed), Ok(sealed.len()));
    sealed
}

pub fn frame(bytes: &[u8]) {
    let Some((header, payload)) = Header::parse(bytes) else {
        return assert!(!Header::may_arrive_in_parts(bytes));
    };
    assert!(header.size() <= LONGEST_HEADER);
    assert_eq!(payload, &bytes[header.size()..]);
    assert_eq!(Header::parse(&encode(header, payload)), Some((header, payload)));
}

pub fn address(bytes: &[u8]) {
    let (mut input, whole) = (Input(bytes), sealed(Address::MAGIC, bytes));
    for address in [bytes, &whole].into_iter().flat_map(Address::unpack) {
        assert_eq!(Address::unpack(&address.pack()), Ok(address));
    }
    let length = input.byte().into();
    let mut body = input.bytes(length).to_vec();
    if !input.0.is_empty() {
        body.extend(sealed(Address::MAGIC, input.0));
    }
    if let Ok((handshake, sender)) = Handshake::unpack(&sealed(Handshake::MAGIC, &body)) {
        assert_eq!(Handshake::unpack(&handshake.pack(sender.as_ref())), Ok((handshake, sender)));
    }
}

pub fn key(bytes: &[u8]) {
    uses_key(bytes);
}

/// An access leaves as a frame exactly if the key covers it. Returns whether the key parsed.
pub fn uses_key(bytes: &[u8]) -> bool {
    let mut input = Input(bytes);
    let (distance, length) = (input.number(), 1 + usize::from(input.byte()));
    let unpacked =
        PackedKey::unpack(input.0).or(PackedKey::unpack(&sealed(PackedKey::MAGIC, input.0)));
    let Ok(packed) = unpacked else { return false };
    assert_eq!(PackedKey::unpack(&packed.pack()), Ok(packed));
    for port in 0..=8 {
        let [plain, atomic] = [false, true].map(|it| find_rkey(&packed.transport_key, port, it));
        assert!(atomic.is_none() || atomic == plain);
    }

    let mut data = vec![0; length];
    let worker = Solo::worker(Heap::numbered(0), 1 << 20);
    let tap = Solo::attach(&worker, 0, false, false);
    let endpoint = Solo::connect(&worker, false).expect("there is memory");
    worker.progress();
    let (key, address) = (RemoteKey::new(packed), packed.base.wrapping_add(distance));
    assert_eq!(key.pointer(address), Err(Status::UNREACHABLE));
    // SAFETY: the data outlives the worker.
    let buffer = unsafe { Buffer::contiguous(data.as_mut_ptr(), length) };
    let add = Atomic { opcode: Opcode::Add, wide: true, operand: 1, replacement: 0 };
    let options = &Options::DETACHED;
    let check = |rights: u8, length: usize, start: &dyn Fn() -> Started| {
        tap.sent.take();
        let is_refused = matches!(start(), Started::Finished(report) if report.status.is_error());
        let fits = u128::from(distance) + length as u128 <= packed.length.into();
        assert_eq!(is_refused, !fits || packed.rights & rights != rights);
        assert_eq!(is_refused, tap.sent.take().is_empty());
    };
    check(1, length, &|| rma::get(endpoint, buffer, address, &key, options));
    if address.is_multiple_of(8) {
        check(3, 8, &|| atomic::start(endpoint, add, address, &key, Buffer::EMPTY, options));
    }
    check(2, length, &|| rma::put(endpoint, buffer, address, &key, options));
    true
}

/// A complaint is one line, whatever the text.
pub fn config(bytes: &[u8]) {
    let complaints =
        Config::parse(bytes).map_or_else(|error| vec![error], |(_, warnings)| warnings);
    for complaint in complaints {
        assert!(!complaint.is_empty() && !complaint.contains('\n'), "{complaint:?}");
    }
}
