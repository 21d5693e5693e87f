//! The serial line: its framing on any bytes, and two ends whose line the input damages.

use ferrolane_core::serial::{Decoder, LONGEST_ON_LINE, WIDEST_WINDOW, encode};
use ferrolane_core::wire::{Crc, Hello, Introduction, PACKET_PAYLOAD, Packet, Report, VERSION};
use ferrolane_sim::line::{Model, Slots};

use crate::input::Input;

pub fn serial(bytes: &[u8]) {
    framing(bytes);
    conversation(Input(bytes));
}

/// Whatever came before a zero, the packet behind it is found.
fn framing(bytes: &[u8]) {
    let (mut decoder, mut room, key) = (Decoder::default(), [0; LONGEST_ON_LINE], Crc(1));
    for &byte in bytes.iter().chain(&[0]) {
        decoder.push(byte).and_then(|found| Packet::parse(key, found));
    }
    for payload in bytes.chunks(PACKET_PAYLOAD) {
        let packet = Packet::Data(Report::default(), payload[0], payload);
        let length = encode(packet, key, &mut room);
        assert!(room[..length - 1].iter().all(|&byte| decoder.push(byte).is_none()));
        let found = decoder.push(room[length - 1]).and_then(|found| Packet::parse(key, found));
        assert_eq!(found, Some(packet));
    }
}

fn conversation(mut input: Input<'_>) {
    let mut slots = Slots::PAIR;
    let windows = [[0; 2]; 2].map(|end| end.map(|_| 1 + usize::from(input.byte()) % WIDEST_WINDOW));
    let mut model = Model::new(&mut slots, windows, input.flag().then_some(5000));
    if input.flag() {
        model.settle();
    }
    while !input.0.is_empty() {
        let choice = input.byte();
        let side = usize::from(choice & 1);
        match choice / 2 % 8 {
            0 => _ = model.send(side, input.byte().into()),
            1 => model.turn(side, input.byte().into()),
            2 => [side, 1 - side].into_iter().for_each(|side| model.turn(side, usize::MAX)),
            3 => model.take(side),
            4 => model.now += u64::from(input.byte()).pow(2),
            5 => model.damage(side, input.byte().into(), choice / 16, input.byte()),
            6 => model.reset(side),
            _ => forge(&mut model, side, &mut input),
        }
    }
    if model.is_honest {
        model.settle();
    }
}

/// Gives an end a packet with any fields and the right checksum.
fn forge(model: &mut Model<'_>, side: usize, input: &mut Input<'_>) {
    let [to, from] = [side, 1 - side].map(|side| u64::from(model.ends[side].incarnation));
    let [kind, turn, echo, base] = std::array::from_fn(|_| input.byte());
    let report = Report { turn, echo, base, held: input.number() as u32 };
    let packet = match kind % 4 {
        0 => Packet::Foreign(turn),
        1 => {
            let introduction = Introduction { worker: 0, longest_frame: report.held as u16 };
            let (from, settled) = (from ^ u64::from(turn), echo & 1 == 1);
            Packet::Hello(Hello { frames: VERSION, from, to, settled, window: base, introduction })
        }
        2 => Packet::Report(report),
        _ => Packet::Data(report, input.byte(), input.bytes(usize::from(kind / 4) + 1)),
    };
    let mut room = [0; LONGEST_ON_LINE];
    let length = 1 + encode(packet, Crc::of_conversation(from, to), &mut room[1..]);
    model.is_honest = false;
    model.ends[side].line.receive(&room[..length], model.now);
}
