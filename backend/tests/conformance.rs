//! What every transport must do, with and without failover.
#![allow(unsafe_code)]

mod support;

use std::time::Duration;

use ferrolane::internal::sleep;
use ferrolane_core::{Options, Status, endpoint, tag};
use support::{Pair, lend, pattern};

fn on_each(check: impl Fn(&Pair)) {
    for transports in support::transports() {
        // On a line, failover changes nothing.
        for &failover in if *transports == "serial" { &[true][..] } else { &[false, true] } {
            println!("UCX_TLS={transports}, failover {failover}");
            check(&Pair::new(transports, failover));
        }
    }
}

fn between_workers() -> impl Iterator<Item = &'static str> {
    support::transports().iter().copied().filter(|&name| name != "self")
}

#[test]
fn lengths_around_every_limit_arrive_whole() {
    on_each(|pair| {
        let caps = pair.endpoints[0].caps().unwrap();
        let limits =
            [1, 8, 16, 48, 2048, caps.max_frag, 2 * caps.max_bulk_frag, caps.rndv_thresh, 3 << 20];
        for length in limits.into_iter().flat_map(|limit| limit - 1..=limit + 1) {
            let (sent, mut room) = (pattern(length, length), vec![0; length + 1]);
            let (receive, send) = (pair.receive(7, &mut room), pair.send(7, &sent));
            assert_eq!(pair.succeed(receive).length, length);
            pair.succeed(send);
            assert!(room[..length] == sent && room[length] == 0, "{length} bytes");
        }
    });
}

#[test]
fn a_full_link_holds_messages_back_and_keeps_their_order() {
    on_each(|pair| {
        let messages: Vec<_> = (0..3000).map(|index| pattern(index * 7 % 9000, index)).collect();
        let sends: Vec<_> = messages.iter().map(|message| pair.send(1, message)).collect();
        assert!(sends.iter().any(|send| matches!(send, ferrolane_core::Started::Pending(_))));
        for message in &messages {
            let mut room = [0; 9000];
            let length = pair.succeed(pair.receive(1, &mut room)).length;
            assert!(room[..length] == *message);
        }
        sends.into_iter().for_each(|send| _ = pair.succeed(send));
    });
}

#[test]
fn a_message_wakes_a_sleeping_worker() {
    on_each(|pair| {
        for round in 0..20 {
            // The two dialled at once, so the sender may have retired one lane before it has the
            // other. Its message would then wait for its progress.
            pair.until(|| {
                pair.endpoints[0].caps().is_some()
                    && sleep::arm(&pair.workers[1]).is_ok()
                    && !pair.is_readable(1, Duration::from_millis(1))
            });
            let send = pair.send(round, b"wake");
            assert!(pair.is_readable(1, Duration::from_secs(30)));
            pair.succeed(pair.receive(round, &mut [0; 4]));
            pair.succeed(send);
        }
    });
}

#[test]
fn a_resting_lane_is_polled_again() {
    on_each(|pair| {
        let patience = pair.endpoints[0].caps().unwrap().spin_limit;
        for polls in [patience - 1, patience, 2 * patience, 3 * patience] {
            (0..polls).for_each(|_| pair.progress());
            let send = pair.send(2, b"late");
            pair.succeed(pair.receive(2, &mut [0; 4]));
            pair.succeed(send);
        }
    });
}

#[test]
fn two_workers_that_dial_at_once_keep_one_lane() {
    on_each(|pair| pair.until(|| pair.workers.iter().all(|worker| worker.lane_count() == 1)));
}

#[test]
fn what_was_sent_is_delivered_before_the_peers_end_is_reported() {
    for transports in between_workers() {
        let mut pair = Pair::new(transports, false);
        (0..10).for_each(|tag| _ = pair.succeed(pair.send(tag, b"last words")));
        pair.succeed(endpoint::close(pair.endpoints[0], false, &Options::default()));
        // SAFETY: the pair forgets the worker in the next line.
        unsafe { ferrolane::internal::worker::destroy(pair.workers[0]) };
        pair.workers[0] = pair.workers[1];

        pair.until(|| pair.endpoints[1].refusal().is_some());
        assert!((0..10).all(|tag| tag::probe(&pair.workers[1], tag, u64::MAX, false).is_some()));
        let late = tag::send(pair.endpoints[1], 0, lend(b"late"), false, &Options::default());
        assert_eq!(pair.finish(late).status, Status::CONNECTION_RESET);
        assert_eq!(pair.workers[1].lane_count(), 0);
    }
}

#[test]
fn a_completed_send_needs_no_more_progress_from_its_sender() {
    for transports in between_workers() {
        let pair = Pair::new(transports, false);
        pair.until(|| pair.workers.iter().all(|worker| worker.lane_count() == 1));
        let (message, mut completed) = (pattern(7001, 1), 0);
        for _ in 0..100_000 {
            pair.workers[0].progress();
            if matches!(pair.send(completed, &message), ferrolane_core::Started::Pending(_)) {
                break;
            }
            completed += 1;
        }
        let last_has_arrived = |_| {
            pair.workers[1].progress();
            std::thread::sleep(Duration::from_micros(100));
            tag::probe(&pair.workers[1], completed - 1, u64::MAX, false).is_some()
        };
        assert!((0..100_000).any(last_has_arrived), "UCX_TLS={transports}");
    }
}

#[test]
fn a_close_after_messages_needs_no_progress_from_the_peer() {
    for (transports, failover) in between_workers().flat_map(|name| [(name, false), (name, true)]) {
        let mut pair = Pair::new(transports, failover);
        pair.until(|| pair.workers.iter().all(|worker| worker.lane_count() == 1));
        pair.succeed(pair.send(1, b"last"));
        let peer = std::mem::replace(&mut pair.workers[1], pair.endpoints[0].worker());
        pair.succeed(endpoint::close(pair.endpoints[0], false, &Options::default()));
        pair.workers[1] = peer;
        pair.succeed(pair.receive(1, &mut [0; 4]));
    }
}
