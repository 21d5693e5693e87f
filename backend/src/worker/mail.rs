//! What a worker does with the messages of the service thread.

use std::io;
use std::sync::atomic::Ordering::SeqCst;

use ferrolane_core::callbacks::Task;
use ferrolane_core::peer::{self, Origin};
use ferrolane_core::{Lane, LaneEvent, LaneId, Ref, Status};

use crate::connect::client;
use crate::internal::{Host, Worker};
use crate::log;
use crate::transport::link::{Kind, Link, Transport};
use crate::transport::serial::SerialLink;
use crate::transport::shm::link::{Attach, ShmLink};
use crate::transport::station::{Carrier, Event, NewLane};
use crate::transport::tcp::link::TcpLink;
use crate::transport::{tcp, verbs};
use crate::worker::{route, switchboard};

/// The name of the one-shot that reads the mail.
pub const TASK: usize = 1;

pub fn read(worker: &Worker) -> u32 {
    let host = &worker.platform;
    let mut count = 0;
    while let Some(event) = host.station.take_event() {
        count += 1;
        match event {
            Event::Linked(lane, Carrier::Shm(parts)) if !worker.reserve_lane() => {
                crate::transport::shm::handshake::postpone(&host.station, lane, parts)
            }
            Event::Linked(lane, Carrier::Tcp(connection)) if !worker.reserve_lane() => {
                let error = io::Error::from_raw_os_error(libc::ENOMEM);
                tcp::handshake::postpone(&host.station, lane, connection, &error)
            }
            Event::Linked(mut lane, carrier) => {
                if matches!(carrier, Carrier::Serial(_)) {
                    host.station.lines.take_up(&mut lane);
                }
                link(worker, lane, carrier);
            }
            Event::Ended(serial) => {
                if let Some(lane) = host.switchboard.lane(serial) {
                    lane.link().and_then(Link::shm).inspect(|shm| shm.note_end());
                    worker.wake(lane);
                }
            }
            Event::Health(serial, event) => {
                let Some(lane) = host.switchboard.lane(serial) else { continue };
                if let (LaneEvent::Heard, Some(tcp)) = (event, lane.link().and_then(Link::tcp)) {
                    tcp.announce_window();
                }
                peer::lane_event(lane, event);
            }
            Event::Overdue(serial) => {
                let Some(lane) = host.switchboard.lane(serial) else { continue };
                if let Some(tcp) = lane.link().and_then(Link::tcp) {
                    tcp.connection.is_overdue.store(false, SeqCst);
                }
                peer::overdue(lane);
            }
            Event::DialOverdue(id, call) => peer::dial_overdue(worker, id, call),
            Event::CallOverdue(channel) => peer::call_overdue(worker, channel),
            Event::Unreachable { remote, call, gone, reason } => {
                host.dialler.note_result(&call);
                // A worker that has ended is nothing unusual, and its endpoints say so if it matters.
                let level = if gone { log::Level::Diag } else { log::Level::Error };
                if log::enabled(level) {
                    let peer = route::describe(&remote);
                    log::write(level, format_args!("cannot reach {peer}: {reason}"));
                }
                let status = if gone { Status::CONNECTION_RESET } else { Status::UNREACHABLE };
                peer::unreachable(worker, remote.worker, call, status, gone);
            }
            Event::Verbs => verbs::on_news(worker),
            Event::Alarm => worker.on_alarm(),
            Event::Request { listener, request } => {
                // The callback may call progress, and wait for an event that is behind this one.
                host.station.call_reader();
                host.listeners.offer(listener, request);
            }
            Event::Answer { channel, outcome } => client::on_answer(worker, channel, outcome),
        }
    }
    count
}

fn link(worker: &Worker, new: NewLane, carrier: Carrier) {
    let host = &worker.platform;
    let (transport, kind, path) = match carrier {
        Carrier::Shm(parts) => {
            let kind = if parts.attach == Attach::Own {
                Kind::Own
            } else {
                Kind::Shm(parts.attach != Attach::Refused)
            };
            (Transport::Shm(ShmLink::new(parts, host.doorbell.may_sleep())), kind, 0)
        }
        Carrier::Serial(conversation) => {
            let kind = Kind::Serial(conversation.longest_frame);
            (Transport::Serial(SerialLink::new(conversation).into()), kind, 0)
        }
        Carrier::Tcp(connection) => {
            let path = host.dialler.remember(connection.path);
            let link = match TcpLink::new(connection.clone(), host.switchboard.clone(), new.serial)
            {
                Ok(link) => link,
                Err(error) => {
                    return tcp::handshake::postpone(&host.station, new, connection, &error);
                }
            };
            // The queue has a slot for each of the backend's tasks.
            _ = host.tasks.add(Task { name: switchboard::TASK, run: switchboard::poll_sockets });
            let have_ports = !host.station.address.ports.is_empty() && !new.remote.ports.is_empty();
            (Transport::Tcp(link.into()), Kind::Tcp(new.call.failover && have_ports), path)
        }
    };
    attach(worker, &new, transport, kind, path);
}

/// Makes a lane, unless no session wants it.
pub fn attach(
    worker: &Worker,
    new: &NewLane,
    transport: Transport,
    kind: Kind,
    path: u64,
) -> Option<Ref<Lane<Host>>> {
    let host = &worker.platform;
    host.dialler.note_result(&new.call);
    let entry = host.switchboard.entry(new.serial);
    let mut profile = kind.profile(&host.station.config);
    if let Transport::Shm(shm) = &transport {
        shm.widen(&mut profile, &host.station.config);
    }
    let link = Link { transport, profile, tap: None, _entry: entry };
    let link = link.tapped_if_wanted(new.remote.worker);
    let origin = if link.serial().is_some() {
        Origin::Wired(&new.remote)
    } else if new.dialled {
        Origin::Dialled(new.call)
    } else {
        Origin::Accepted(new.call, &new.remote)
    };
    let (id, lane) = (new.remote.worker, LaneId { token: new.token, path });
    peer::attach(worker.as_ref(), id, origin, lane, link)
        .inspect(|&lane| host.switchboard.plug_in(new.serial, lane))
        .inspect_err(|status| {
            log!(Debug, "dropped a lane to {}: {status}", route::describe(&new.remote))
        })
        .ok()
}
