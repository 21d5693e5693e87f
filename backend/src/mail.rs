//! What a worker does with the messages of the service thread.

use std::io;

use ferrolane_core::callbacks::Task;
use ferrolane_core::peer::{self, Origin};
use ferrolane_core::{LaneId, Status};

use crate::link::{Kind, Link, Transport};
use crate::shm::link::{Attach, ShmLink};
use crate::station::{Carrier, Event, NewLane};
use crate::tcp::link::TcpLink;
use crate::{Worker, listener, log, switchboard, sys};

/// The name of the one-shot that reads the mail.
pub const TASK: usize = 1;

pub fn read(worker: &Worker) -> u32 {
    let host = &worker.platform;
    let mut count = 0;
    while let Some(event) = host.station.take_event() {
        count += 1;
        match event {
            Event::Linked(lane, carrier) => {
                host.dialler.note_result(&lane.call);
                if let Err(error) = link(worker, &lane, carrier) {
                    let status = sys::report("set up a lane", &error);
                    peer::unreachable(worker, lane.remote.worker, lane.call, status, false);
                }
            }
            Event::Ended(serial) => {
                if let Some(lane) = host.switchboard.lane(serial) {
                    lane.link().and_then(Link::shm).inspect(|shm| shm.note_end());
                    worker.wake(lane);
                }
            }
            Event::Health(serial, event) => {
                _ = host.switchboard.lane(serial).map(|lane| peer::lane_event(lane, event))
            }
            Event::Unreachable { worker: id, call, gone, reason } => {
                host.dialler.note_result(&call);
                // A worker that has ended is nothing unusual, and its endpoints say so if it matters.
                let level = if gone { log::Level::Diag } else { log::Level::Error };
                if log::enabled(level) {
                    log::write(level, format_args!("cannot reach worker {id:#x}: {reason}"));
                }
                let status = if gone { Status::CONNECTION_RESET } else { Status::UNREACHABLE };
                peer::unreachable(worker, id, call, status, gone);
            }
            Event::Alarm => worker.on_alarm(),
            Event::Request { listener, request } => host.listeners.offer(listener, request),
            Event::Answer { channel, outcome } => listener::on_answer(worker, channel, outcome),
        }
    }
    count
}

fn link(worker: &Worker, new: &NewLane, carrier: Carrier) -> io::Result<()> {
    let host = &worker.platform;
    let entry = host.switchboard.entry(new.serial);
    let (transport, kind, path) = match carrier {
        Carrier::Shm(parts) => {
            let kind = if parts.attach == Attach::Own {
                Kind::Own
            } else {
                Kind::Shm(parts.attach != Attach::Refused)
            };
            (Transport::Shm(ShmLink::new(parts)), kind, 0)
        }
        Carrier::Tcp(connection) => {
            let path = host.dialler.remember(connection.path);
            let link = TcpLink::new(connection, host.switchboard.clone(), new.serial)?;
            // The queue has a slot for each of the backend's tasks.
            _ = host.tasks.add(Task { name: switchboard::TASK, run: switchboard::poll_sockets });
            (Transport::Tcp(link.into()), Kind::Tcp, path)
        }
    };
    let mut profile = kind.profile(&host.station.config);
    if let Transport::Shm(shm) = &transport {
        shm.widen(&mut profile, &host.station.config);
    }
    let link = Link { transport, profile, tap: None, _entry: entry };
    let link = link.tapped_if_wanted(new.remote.worker);
    let origin = if new.dialled {
        Origin::Dialled(new.call)
    } else {
        Origin::Accepted(new.call, &new.remote)
    };
    match peer::attach(
        worker.as_ref(),
        new.remote.worker,
        origin,
        LaneId { token: new.token, path },
        link,
    ) {
        Ok(lane) => host.switchboard.plug_in(new.serial, lane),
        Err(status) => log!(Debug, "dropped a lane to worker {:#x}: {status}", new.remote.worker),
    }
    Ok(())
}
