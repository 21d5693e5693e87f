//! The serial line against noise, resets, slow wires and busy or silent peers.

use ferrolane_core::serial::{Decoder, Ending, LONGEST_ON_LINE, Phase, WIDEST_WINDOW, encode};
use ferrolane_core::wire::{Crc, PACKET_VERSION, Packet, Report};
use ferrolane_sim::Rng;
use ferrolane_sim::line::{LONGEST_FRAME, Model, Slots};

const EIGHT: [[usize; 2]; 2] = [[8; 2]; 2];

/// One millisecond on a wire of this speed. Returns how many bytes were damaged.
fn tick(model: &mut Model<'_>, speed: usize, noise: Option<(&Rng, usize)>) -> usize {
    model.now += 1;
    let mut damaged = 0;
    for side in 0..2 {
        let arriving = speed.min(model.ends[1 - side].underway.len());
        if let Some((rng, odds)) = noise {
            for at in (0..arriving).filter(|_| rng.one_in(odds)) {
                model.damage(1 - side, at, rng.below(3) as u8, rng.word() as u8);
                damaged += 1;
            }
        }
        model.turn(side, speed);
        model.take(side);
    }
    damaged
}

fn send_all(
    model: &mut Model<'_>,
    count: u32,
    speed: usize,
    noise: Option<(&Rng, usize)>,
) -> usize {
    let mut damaged = 0;
    while model.ends[1].received < count {
        while model.ends[0].sent < count && model.send(0, 100) {}
        damaged += tick(model, speed, noise);
        assert!(model.now < 1_000_000, "it has stalled");
    }
    damaged
}

#[test]
fn frames_arrive_once_and_in_order_through_noise_and_resets() {
    let (mut endings, mut frames) = (0, 0);
    for seed in 0..300 {
        println!("seed {seed}");
        let (rng, mut slots) = (Rng::new(seed), Slots::PAIR);
        let windows = [[0; 2]; 2].map(|end| end.map(|_| 1 + rng.below(WIDEST_WINDOW)));
        let mut model = Model::new(&mut slots, windows, None);
        let (noise, resets) = (rng.pick(&[3, 30, 300]), rng.pick(&[20, 400, usize::MAX]));
        for _ in 0..4000 {
            let side = rng.below(2);
            match rng.below(8) {
                0 | 1 => frames += usize::from(model.send(side, rng.below(LONGEST_FRAME + 1))),
                2 => model.take(side),
                3 => model.now += rng.pick(&[0, 1, 1, 20, 2000]),
                4 if rng.one_in(resets) => model.reset(side),
                _ => model.turn(side, rng.pick(&[1, 40, 200, 2000])),
            }
            if rng.one_in(noise) {
                model.damage(side, rng.below(1024), rng.below(3) as u8, rng.word() as u8);
            }
        }
        model.settle();
        let ended = model.ends.iter().flat_map(|end| &end.endings);
        assert!(ended.clone().all(|&ending| ending == Ending::Restarted));
        assert!(resets != usize::MAX || ended.clone().count() == 0, "noise ended a conversation");
        endings += ended.count();
    }
    assert!(endings > 500 && frames > 50_000, "{endings} endings and {frames} frames");
}

#[test]
fn one_bad_byte_in_a_thousand_costs_little() {
    let (rng, mut slots) = (Rng::new(1), Slots::PAIR);
    let mut model = Model::new(&mut slots, EIGHT, None);
    let damaged = send_all(&mut model, 10_000, 12, Some((&rng, 1000)));
    let (payload, capacity) = (10_000 * 100, model.now as usize * 12);
    println!("{damaged} bytes damaged; frames fill {}% of the line", payload * 100 / capacity);
    assert!(damaged > 1000 && payload * 100 / capacity >= 65);
    assert!(model.ends[0].line.counts().repeated as usize <= damaged);
}

#[test]
fn a_slow_line_gets_no_repetitions_and_few_probes() {
    let mut slots = Slots::PAIR;
    let mut model = Model::new(&mut slots, EIGHT, None);
    // At 9600 baud, a frame's answer takes longer than the first wait.
    for count in 1..=100 {
        send_all(&mut model, count, 1, None);
        (0..100).for_each(|_| _ = tick(&mut model, 1, None));
    }
    let counts = model.ends[0].line.counts();
    assert!(counts.repeated == 0 && counts.probes <= 3, "{counts:?}");
}

#[test]
fn a_fast_line_repairs_a_last_packet_quickly() {
    let mut slots = Slots::PAIR;
    let mut model = Model::new(&mut slots, EIGHT, None);
    send_all(&mut model, 100, 1000, None);
    model.settle();
    model.send(0, 20);
    model.turn(0, 0);
    model.ends[0].underway.clear();
    let start = model.now;
    send_all(&mut model, 101, 1000, None);
    assert!(model.now - start < 20);
}

#[test]
fn a_peer_that_is_busy_for_an_hour_is_alive() {
    let mut slots = Slots::PAIR;
    let mut model = Model::new(&mut slots, EIGHT, None);
    model.settle();
    for _ in 0..3600 {
        model.send(0, 200);
        model.now += 1000;
        model.turn(0, 0);
        // Its device holds only the first bytes.
        model.ends[0].underway.truncate(16);
    }
    model.settle();
    assert!(model.ends[1].received > 0 && model.ends.iter().all(|end| end.endings.is_empty()));
}

#[test]
fn with_a_limit_only_silence_ends_a_conversation() {
    let mut slots = Slots::PAIR;
    let mut model = Model::new(&mut slots, EIGHT, Some(5000));
    model.settle();
    // An idle line, a pause of both ends, and a peer that answers but takes no frames.
    (0..20_000).for_each(|_| _ = tick(&mut model, 12, None));
    for step in std::iter::once(3_600_000).chain([10; 2000]) {
        model.now += step;
        model.send(0, 200);
        (0..2).for_each(|side| model.turn(side, 120));
    }
    model.settle();
    assert!(model.ends.iter().all(|end| end.endings.is_empty()));

    let cut = model.now;
    while model.is_open(0) && model.now < cut + 9000 {
        model.now += 1;
        model.turn(0, 0);
        // Its device has stopped, and takes no probes either.
        model.ends[0].underway.resize(1 << 12, 0);
    }
    assert_eq!(model.ends[0].line.phase(), Phase::Ended(Ending::Silent));
    assert!(model.now >= cut + 5000);
}

#[test]
fn a_peer_that_talks_but_hears_nothing_is_silent() {
    for is_settled in [true, false] {
        let mut slots = Slots::PAIR;
        let mut model = Model::new(&mut slots, EIGHT, Some(5000));
        if is_settled {
            model.settle();
        } else {
            [0, 1, 0].into_iter().for_each(|side| model.turn(side, usize::MAX));
        }
        assert!(model.send(0, 20) && model.send(1, 20) == is_settled);
        // The deaf end goes on with probes or hellos, and its slow clock keeps it from its own limit.
        let cut = model.now;
        while model.is_open(0) && model.now < cut + 9000 {
            model.now += 1;
            model.turn(0, usize::MAX);
            let time = if is_settled { cut + (model.now - cut) / 2 } else { model.now };
            let now = std::mem::replace(&mut model.now, time);
            model.turn(1, 0);
            model.ends[0].underway.clear();
            model.now = now;
        }
        assert_eq!(model.ends[0].line.phase(), Phase::Ended(Ending::Silent));
        assert!(model.now >= cut + 5000);
    }
}

#[test]
fn a_recording_of_an_old_conversation_opens_and_delivers_nothing() {
    let mut slots = Slots::PAIR;
    let mut model = Model::new(&mut slots, EIGHT, None);
    let mut recording = Vec::new();
    while model.ends[1].received < 5 {
        model.send(0, 30);
        model.turn(0, usize::MAX);
        recording.extend(model.ends[0].underway.iter().copied());
        model.turn(1, usize::MAX);
        model.take(1);
    }
    model.reset(1);
    model.ends[1].line.receive(&recording, model.now);
    assert_eq!(model.ends[1].line.phase(), Phase::Connecting);

    model.settle();
    let is_hello = |packet: &&[u8]| packet.get(1) == Some(&1);
    for packet in recording.split_inclusive(|&byte| byte == 0).filter(|packet| !is_hello(packet)) {
        model.ends[1].line.receive(packet, model.now);
    }
    assert!(model.is_open(1) && !model.ends[1].line.has_unread());
}

#[test]
fn an_echo_is_no_peer() {
    let mut slots = Slots::PAIR;
    let mut model = Model::new(&mut slots, EIGHT, None);
    for _ in 0..10 {
        model.now += 1000;
        model.turn(0, usize::MAX);
        model.ends[1].underway = std::mem::take(&mut model.ends[0].underway);
        assert!(!model.ends[1].underway.is_empty() && !model.is_open(0));
    }
}

#[test]
fn a_goodbye_and_another_version_end_a_conversation() {
    let mut slots = Slots::PAIR;
    let (mut model, mut room) = (Model::new(&mut slots, EIGHT, None), [0; LONGEST_ON_LINE]);
    model.settle();
    let [leaving, staying] = &mut model.ends;
    leaving.line.say_goodbye(|bytes| staying.line.receive(bytes, model.now));
    assert_eq!(model.ends[1].line.phase(), Phase::Ended(Ending::Left));

    let length = encode(Packet::Foreign(PACKET_VERSION + 1), Crc::default(), &mut room);
    let line = &mut model.ends[0].line;
    line.receive(&room[..length], model.now);
    assert_eq!((line.phase(), line.counts().foreign), (Phase::Ended(Ending::Restarted), 1));
}

#[test]
fn a_packet_has_the_bytes_that_the_manual_gives() {
    assert_eq!(Crc::default().then(b"123456789").0, 0xcbf4_3926);
    let report = Report { turn: 1, echo: 0, base: 2, held: 0x0403_0006 };
    let (packet, key) = (Packet::Data(report, 9, b"hi"), Crc::of_conversation(1, 2));
    let mut room = [0; LONGEST_ON_LINE];
    let length = encode(packet, key, &mut room);
    assert_eq!(
        room[..length],
        *b"\x03\x03\x01\x03\x02\x06\x0a\x03\x04\x09\x68\x69\x20\x9e\xce\x09\x00"
    );

    let survives = |bytes: &[u8], key| {
        let mut decoder = Decoder::default();
        bytes
            .iter()
            .any(|&byte| decoder.push(byte).is_some_and(|p| Packet::parse(key, p).is_some()))
    };
    assert!(survives(&room[..length], key));
    assert!(!survives(&room[..length], Crc::of_conversation(2, 1)));
    for (at, change) in (0..length).flat_map(|at| (1..=255).map(move |change| (at, change))) {
        let mut damaged = room;
        damaged[at] ^= change;
        assert!(!survives(&damaged[..length], key));
    }
}
