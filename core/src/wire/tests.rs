use core::fmt::Debug;
use std::vec::Vec;

use super::*;
use crate::Status;
use crate::base::testing::for_seeds;

fn address(interfaces: usize, text: usize) -> Address {
    let interface =
        |n: usize| Interface { ip: u128::MAX / 7 + n as u128, prefix_length: 24, port: 513 };
    let port = |n: usize| Port {
        gid: u128::MAX / 5,
        lid: n as u16,
        wireup_qp: 17,
        mtu: 5,
        needs_gid: true,
    };
    Address {
        worker: 1 << 60,
        secret: u128::MAX / 3,
        context: 3,
        host: 4,
        user: 5,
        process: 6,
        shared_memory: true,
        interfaces: (0..interfaces).map(interface).collect(),
        ports: (0..interfaces.min(MOST_PORTS)).map(port).collect(),
        host_name: core::iter::repeat_n(b'h', text.min(HOST_NAME_TEXT)).collect(),
        transports: core::iter::repeat_n(b't', text).collect(),
    }
}

fn key(transport_bytes: usize) -> PackedKey {
    PackedKey {
        context: 1,
        slot: 2,
        generation: 3 << 40,
        base: 4,
        length: 5,
        rights: 3,
        memory: MemoryName { kind: 1, number: 9, identity: 10 },
        table: MemoryName { kind: 2, number: 11, identity: 12 },
        nic_atomics: true,
        transport_key: TransportKey::new(&[7; TransportKey::LONGEST][..transport_bytes]).unwrap(),
    }
}

fn check_sealed<T: PartialEq + Debug>(
    value: T,
    packed: &[u8],
    unpack: fn(&[u8]) -> Result<T, Flaw>,
) {
    assert_eq!(unpack(&[packed, b"whatever follows"].concat()), Ok(value));
    for at in 0..packed.len() {
        assert!(unpack(&packed[..at]).is_err(), "{at} bytes pass");
        for flip in 1..=u8::MAX {
            let mut damaged = [packed, &[0; 64]].concat();
            damaged[at] ^= flip;
            assert!(unpack(&damaged).is_err(), "byte {at} passes with {flip:#x} flipped");
        }
    }
}

#[test]
fn a_datagram_passes_only_whole() {
    let info = QpInfo { token: 9, queue_pair: 17, window: 16, ..QpInfo::default() };
    let hello = Handshake::Hello { worker: 2, secret: 3, call: SessionIds::default(), token: 9 };
    let sender = address(MOST_INTERFACES, TRANSPORTS_TEXT);
    let packed = info.pack(hello, &sender);
    assert_eq!(QpInfo::unpack(&packed), Ok((info, hello, sender)));
    assert!((0..packed.len()).all(|length| QpInfo::unpack(&packed[..length]).is_err()));
}

#[test]
fn an_address_passes_only_whole_and_unchanged() {
    for address in [address(0, 0), address(2, 5), address(MOST_INTERFACES, TRANSPORTS_TEXT)] {
        check_sealed(address.clone(), &address.pack(), Address::unpack);
    }
    assert_eq!(address(MOST_INTERFACES, TRANSPORTS_TEXT).pack().len(), LONGEST_ADDRESS);
}

#[test]
fn a_key_passes_only_whole_and_unchanged() {
    for length in [0, 1, TransportKey::LONGEST] {
        let packed = key(length).pack();
        assert_eq!(packed.len(), LONGEST_KEY - TransportKey::LONGEST + length);
        check_sealed(key(length), &packed, PackedKey::unpack);
    }
}

#[test]
fn a_transport_key_that_is_too_long_or_cut_short_is_refused() {
    assert_eq!(TransportKey::new(&[0; TransportKey::LONGEST + 1]), None);
    let header = Header::AmRts { id: 1, channel: 2, rts: Rts::default() };
    let mut frame = std::vec![0; header.size()];
    header.write(&mut frame);
    for claimed in 0..=u8::MAX {
        for present in [0, 5, TransportKey::LONGEST, 255] {
            let is_valid = usize::from(claimed) <= present.min(TransportKey::LONGEST);
            // Both end in the length of their empty transport key.
            let extend = |start: &[u8]| {
                [&start[..start.len() - 1], &[claimed], &[7; 255][..present]].concat()
            };
            let mut packed = extend(&key(0).pack());
            seal(PackedKey::MAGIC, &mut packed);
            assert_eq!(PackedKey::unpack(&packed).is_ok(), is_valid);
            let payload = Header::read(extend(&frame)[..].into()).map(|(_, rest)| rest.len());
            assert_eq!(payload, is_valid.then(|| present - usize::from(claimed)));
        }
    }
}

#[test]
fn each_port_finds_its_own_rkey() {
    for ports in 0..1_u8 << MOST_PORTS {
        let rkey =
            |port: usize| (port < MOST_PORTS && ports >> port & 1 == 1).then_some(port as u32);
        let key = pack_rkeys(core::array::from_fn(rkey), 0b0110);
        assert_eq!(key.is_empty(), ports == 0);
        for port in 0..=u8::MAX {
            assert_eq!(find_rkey(&key, port, false), rkey(port.into()));
            let for_atomic = if port == 1 || port == 2 { rkey(port.into()) } else { None };
            assert_eq!(find_rkey(&key, port, true), for_atomic);
        }
    }
}

#[test]
fn rkeys_of_the_wrong_length_are_not_used() {
    let whole = [0b11, 0, 1, 0, 0, 0, 2, 0, 0, 0, 9];
    for length in 0..=whole.len() {
        let key = TransportKey::new(&whole[..length]).unwrap();
        assert_eq!(find_rkey(&key, 0, false), (length == 10).then_some(1));
    }
}

#[test]
fn every_header_without_a_transport_key_fits_a_wired_link() {
    let sizes = (0..=u8::MAX).filter_map(|code| {
        let mut bytes = [0; LONGEST_HEADER];
        bytes[0] = code;
        Some(Header::parse(&bytes)?.0.size())
    });
    assert!(sizes.max().unwrap() <= WIRED_HEADER);
}

#[test]
fn a_handshake_passes_only_whole_and_unchanged() {
    let call = SessionIds { failover: true, fails_fast: true, session: 7, known: 8 };
    for (handshake, sender) in [
        (Handshake::Hello { worker: 1, secret: 2, call, token: 3 }, Some(address(1, 3))),
        (Handshake::Fetch { worker: 1, secret: 2, slot: 3, generation: 4 }, None),
        (
            Handshake::Request { channel: 1, client_id: 2, has_client_id: true, failover: false },
            None,
        ),
        (Handshake::Answer { status: Status::REJECTED }, None),
    ] {
        let packed = handshake.pack(sender.as_ref());
        check_sealed((handshake, sender), &packed, Handshake::unpack);
    }
}

#[test]
fn a_flaw_names_its_cause() {
    assert_eq!(Address::unpack(&key(0).pack()), Err(Flaw::Foreign));
    let mut newer = key(0).pack();
    newer[PackedKey::MAGIC.len()] = VERSION + 1;
    assert_eq!(PackedKey::unpack(&newer), Err(Flaw::Version(VERSION + 1)));
}

#[test]
fn every_header_survives_a_round_trip_and_no_part_of_one_parses() {
    for_seeds(20, |below| {
        // Small bytes make a valid length for the transport key of an RTS.
        let (mut known, bound) = (0, [256, TransportKey::LONGEST + 1][below(2)]);
        for code in 0..300_u32 {
            let noise = (0..LONGEST_HEADER).map(|_| below(bound) as u8);
            let bytes: Vec<u8> = code.to_le_bytes().into_iter().chain(noise).collect();
            let Some((header, payload)) = Header::parse(&bytes) else { continue };
            let mut written = bytes.clone();
            written[..header.size()].fill(0);
            header.write(&mut written);
            assert_eq!(Header::parse(&written), Some((header, payload)));
            assert!((0..header.size()).all(|length| Header::parse(&written[..length]).is_none()));
            assert_eq!(header.is_numbered(), code < 64);
            known += 1;
        }
        assert!(known >= 30, "only {known} types of frame were tried");
    });
}

#[test]
fn a_peer_cannot_end_a_request_with_a_status_that_is_not_final() {
    for (sent, read) in
        [(0, Status::OK), (-16, Status::CANCELED), (1, Status::IO_ERROR), (-128, Status::IO_ERROR)]
    {
        let mut bytes = [0; LONGEST_HEADER];
        Header::Fin { request: 1, status: Status(sent) }.write(&mut bytes);
        assert_eq!(Header::parse(&bytes).unwrap().0, Header::Fin { request: 1, status: read });
    }
}
