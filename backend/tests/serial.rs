//! What only a serial line does: noise, restarts, unplugging and silence. See also `conformance`.
#![allow(unsafe_code)]

mod support;

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use ferrolane::internal::config::Config;
use ferrolane::internal::{
    Context, Endpoint, ErrorMode, Features, Worker, WorkerParams, endpoint, sleep, worker,
};
use ferrolane_core::wire::Address;
use ferrolane_core::{Extension, Options, Ref, Result, Started, Status, flush, tag};
use support::cable::Cable;
use support::{Pair, lend, lend_mut, new_worker, pattern};

const MODE: ErrorMode = ErrorMode { handles_errors: true, failover: false };

fn on_line(worker: Ref<Worker>) -> Ref<Endpoint> {
    endpoint::connect(&worker, &endpoint::serial_address(&worker, 0).unwrap(), MODE).unwrap()
}

fn cable(pair: &mut Pair) -> &mut Cable {
    pair.cable.as_mut().unwrap()
}

fn replace_worker(pair: &mut Pair, side: usize, silence: &str) {
    // SAFETY: the pair forgets the worker below.
    unsafe { worker::destroy(pair.workers[side]) };
    let device = cable(pair).device(side);
    pair.workers[side] = new_worker(&[
        ("TLS", "serial"),
        ("FERROLANE_SERIAL_DEVICES", &device),
        ("FERROLANE_SERIAL_SILENCE", silence),
    ]);
    pair.endpoints[side] = on_line(pair.workers[side]);
}

/// Sleeps on the worker's descriptor, so a failure that does not wake it fails the test.
fn await_failure(pair: &Pair, side: usize) -> Status {
    let worker = pair.workers[side];
    loop {
        while worker.progress() != 0 {}
        if let Some(status) = pair.endpoints[side].refusal() {
            return status;
        }
        assert!(sleep::arm(&worker).is_err() || pair.is_readable(side, Duration::from_secs(30)));
    }
}

fn exchange(pair: &Pair) {
    let (send, mut room) = (pair.send(1, b"hello"), [0; 5]);
    pair.succeed(pair.receive(1, &mut room));
    pair.succeed(send);
    assert_eq!(&room, b"hello");
}

fn try_worker(devices: &str) -> Result<Ref<Worker>> {
    let mut config = Config::default();
    config.modify("TLS", "serial")?;
    config.modify("FERROLANE_SERIAL_DEVICES", devices)?;
    let context = Context::new(config, Features::all(), Extension::default())?;
    // SAFETY: the tests use no handle after they have released it.
    unsafe { worker::create(&context, WorkerParams::default()) }
}

#[test]
fn noise_loses_and_repeats_nothing() {
    let mut pair = Pair::new("serial", false);
    cable(&mut pair).state.odds.store(1000, SeqCst);
    let messages: Vec<_> = (0..10_000).map(|index| pattern(index % 200, index)).collect();
    let sends: Vec<_> = messages.iter().map(|message| pair.send(1, message)).collect();
    for message in &messages {
        let mut room = [0; 200];
        let length = pair.succeed(pair.receive(1, &mut room)).length;
        assert!(room[..length] == *message);
    }
    sends.into_iter().for_each(|send| _ = pair.succeed(send));
    exchange(&pair);
    assert!(cable(&mut pair).state.damaged.load(SeqCst) > 1000);
}

#[test]
fn a_restart_fails_the_endpoint_and_a_new_one_works() {
    let mut pair = Pair::new("serial", false);
    for says_goodbye in [true, false, true, false] {
        cable(&mut pair).state.odds.store(usize::from(!says_goodbye), SeqCst);
        replace_worker(&mut pair, 1, "inf");
        std::thread::sleep(Duration::from_millis(30));
        cable(&mut pair).state.odds.store(0, SeqCst);
        assert_eq!(await_failure(&pair, 0), Status::CONNECTION_RESET);
        pair.endpoints[0] = on_line(pair.workers[0]);
        exchange(&pair);
    }
}

#[test]
fn a_restart_before_the_first_endpoint_does_not_fail_it() {
    let cable = Cable::new(1);
    let start =
        |side| new_worker(&[("TLS", "serial"), ("FERROLANE_SERIAL_DEVICES", &cable.device(side))]);
    let (idle, early) = (start(0), start(1));
    // This waits for the handshake, which needs no progress from the idle worker.
    let endpoint = endpoint::connect(&early, &idle.platform.address(false), MODE).unwrap();
    while early.progress() != 0 || early.lane_count() == 0 {}
    let sent = tag::send(endpoint, 7, lend(b"old"), false, &Options::default());
    assert!(matches!(sent, Started::Finished(_)));
    // SAFETY: it is not used again.
    unsafe { worker::destroy(early) };
    let workers = [idle, start(1)];
    // Nothing shows that the service thread has heard the goodbye.
    std::thread::sleep(Duration::from_millis(500));
    let pair = Pair { workers, endpoints: workers.map(on_line), cable: Some(cable) };
    let mut room = [0; 3];
    pair.succeed(tag::receive(&idle, 7, u64::MAX, lend_mut(&mut room), &Options::default()));
    assert_eq!(&room, b"old");
    pair.succeed(flush::endpoint(pair.endpoints[0], &Options::default()));
    exchange(&pair);
}

#[test]
fn unplugging_fails_the_endpoints_and_the_device_is_found_again() {
    let mut pair = Pair::new("serial", false);
    cable(&mut pair).unplug();
    assert_eq!([0, 1].map(|side| await_failure(&pair, side)), [Status::CONNECTION_RESET; 2]);
    pair.endpoints[0] = on_line(pair.workers[0]);
    // This one starts while its device is missing.
    replace_worker(&mut pair, 1, "inf");
    cable(&mut pair).plug_in();
    exchange(&pair);
}

#[test]
fn a_cut_line_loses_nothing_and_fails_only_past_a_limit() {
    let mut pair = Pair::new("serial", false);
    replace_worker(&mut pair, 1, "300ms");
    await_failure(&pair, 0);
    pair.endpoints[0] = on_line(pair.workers[0]);
    exchange(&pair);

    cable(&mut pair).state.odds.store(1, SeqCst);
    assert_eq!(await_failure(&pair, 1), Status::ENDPOINT_TIMEOUT);
    pair.endpoints[1] = on_line(pair.workers[1]);
    assert_eq!(await_failure(&pair, 1), Status::UNREACHABLE);
    assert_eq!(pair.endpoints[0].refusal(), None);

    let mut pair = Pair::new("serial", false);
    cable(&mut pair).state.odds.store(1, SeqCst);
    pair.succeed(pair.send(2, b"kept"));
    std::thread::sleep(Duration::from_millis(300));
    cable(&mut pair).state.odds.store(0, SeqCst);
    pair.succeed(pair.receive(2, &mut [0; 4]));
}

#[test]
fn a_workers_own_address_leads_over_its_line_and_no_other_does() {
    let pair = Pair::new("serial", false);
    let address = pair.workers[1].platform.address(false);
    let endpoint = endpoint::connect(&pair.workers[0], &address, MODE).unwrap();
    pair.succeed(flush::endpoint(endpoint, &Options::default()));
    assert_eq!(endpoint::transports(&endpoint)[0].0, c"serial");

    let stranger = Address { worker: address.worker ^ 2, ..address };
    let refusal = endpoint::connect(&pair.workers[0], &stranger, MODE).err();
    assert_eq!(refusal, Some(Status::UNREACHABLE));
}

#[test]
fn one_worker_has_the_lines_of_a_context() {
    let cable = Cable::new(1);
    let first = try_worker(&cable.device(0)).unwrap();
    let context = first.platform.context.clone();
    let mut has_line = Vec::new();
    for ended in [None, Some(first)] {
        // SAFETY: neither worker is used after its end.
        unsafe {
            ended.inspect(|&first| worker::destroy(first));
            let other = worker::create(&context, WorkerParams::default()).unwrap();
            has_line.push(endpoint::serial_address(&other, 0).is_some());
            assert!(endpoint::serial_address(&other, 1).is_none());
            worker::destroy(other);
        }
    }
    assert_eq!(has_line, [false, true]);
}

#[test]
fn wrong_devices_are_refused() {
    for devices in ["ttyS0", "/dev/null@", "/dev/null@300", "/dev/null@fast", "/dev/null,/dev/null"]
    {
        assert_eq!(try_worker(devices).err(), Some(Status::INVALID_PARAM), "{devices}");
    }
    for devices in ["", "/dev/null", "/"] {
        assert_eq!(try_worker(devices).err(), Some(Status::NO_DEVICE), "{devices}");
    }
}
