//! The list of transports, and the types that pass each call to one or to all of them.
//!
//! Dispatch is static. Everything here is generated from `with_transports!`, except the calls that
//! only one transport serves.
#![allow(unsafe_code)]

use std::io;
use std::rc::Rc;
use std::sync::Arc;

use ferrolane_core::Result;
use ferrolane_core::regions::Rights;
use ferrolane_core::wire::{Address, SessionIds};

pub use self::link::{AnyLink, LinkOwner, Variant};
use super::dial::DialState;
use super::linger::Linger;
use super::{
    Connector, ContextShared, Devices, EventSender, LaneInfo, LinkSink, Resource, Setup, Transport,
    WorkerShared,
};
use super::{serial, shm, tcp, verbs};
use crate::os::events::Epoll;

/// Calls `$then!` with its arguments and every transport, the preferred ones first.
macro_rules! with_transports {
    ($then:ident! { $($arguments:tt)* }) => {
        $then! {
            $($arguments)*
            shm: Shm(crate::transport::shm::ShmTransport),
            verbs: Verbs(crate::transport::verbs::VerbsTransport),
            tcp: Tcp(crate::transport::tcp::TcpTransport),
            serial: Serial(crate::transport::serial::SerialTransport),
        }
    };
}

mod link;
mod tap;

/// The transport that is dialled first, and alone, if it reaches the peer.
pub const LOCAL: Kind = Kind::Shm;
/// The transports that are dialled after that, in this order.
pub const NETWORKS: [Kind; 2] = [Kind::Verbs, Kind::Tcp];
/// The names in logs and reports, by `Caps::rank`.
pub const RANK_NAMES: [&str; 5] = ["self", "shm", "rc", "tcp", "serial"];

macro_rules! define {
    ($($name:ident: $Kind:ident($Type:ty),)*) => {
        #[derive(Clone, Copy)]
        pub enum Kind {
            $($Kind,)*
        }

        pub enum Event {
            $($Kind(<$Type as Transport>::Event),)*
        }

        /// A sink for the links of every transport.
        pub trait AnySink: $(LinkSink<<$Type as Transport>::Link> +)* Sized {}

        impl<S: $(LinkSink<<$Type as Transport>::Link> +)*> AnySink for S {}

        /// A context's devices.
        pub struct AllDevices {
            $($name: <$Type as Transport>::Devices,)*
        }

        /// What peers of a new worker will connect to.
        pub struct Bound {
            $($name: <$Type as Transport>::Bound,)*
        }

        /// A worker's transports.
        pub struct Transports {
            $($name: $Type,)*
        }

        /// A worker's connectors.
        pub struct Connectors {
            $($name: Arc<<$Type as Transport>::Connector>,)*
        }

        impl AllDevices {
            pub fn discover(context: &Arc<ContextShared>) -> Result<AllDevices> {
                Ok(AllDevices { $($name: Devices::discover(context)?,)* })
            }

            pub fn resources(&self) -> Vec<Resource> {
                [$(self.$name.resources(),)*].concat()
            }

            pub fn expects_device(&self, name: &str) -> bool {
                $(self.$name.expects_device(name))||*
            }

            pub fn bind(&self, address: &mut Address) -> io::Result<Bound> {
                Ok(Bound { $($name: <$Type>::bind(&self.$name, address)?,)* })
            }
        }

        impl Transports {
            pub fn start(
                devices: &AllDevices,
                bound: Bound,
                worker: &Arc<WorkerShared>,
                events: &EventSender<Event>,
                epoll: &Rc<Epoll>,
            ) -> Result<Transports> {
                Ok(Transports {
                    $($name: <$Type>::start(Setup {
                        devices: &devices.$name,
                        bound: bound.$name,
                        worker: worker.clone(),
                        events: events.map(Event::$Kind),
                        epoll,
                    })?,)*
                })
            }

            pub fn connectors(&self) -> Connectors {
                Connectors { $($name: self.$name.connector().clone(),)* }
            }

            /// The resources of the first transport that reaches `remote`, if any does.
            pub fn preview(&self, remote: &Address) -> Option<Vec<LaneInfo>> {
                let mut each = [$(Kind::$Kind,)*].into_iter();
                let connectors = self.connectors();
                each.find_map(|kind| connectors.preview(kind, remote))
            }

            pub fn start_dial(
                &self,
                remote: &Arc<Address>,
                ids: SessionIds,
                path: Option<u64>,
            ) -> bool {
                $(self.$name.start_dial(remote, ids, path))||*
            }

            pub fn on_event(&self, event: Event, sink: &impl AnySink) {
                match event {
                    $(Event::$Kind(event) => self.$name.on_event(event, sink),)*
                }
            }

            #[inline(always)]
            pub fn poll(&self, kind: Kind, sink: &impl AnySink) -> u32 {
                match kind {
                    $(Kind::$Kind => self.$name.poll(sink),)*
                }
            }

            pub fn arm(&self, sink: &impl AnySink) -> bool {
                $(self.$name.arm(sink))&&*
            }

            pub fn begin_close(&self) {
                $(self.$name.begin_close();)*
            }

            pub fn finish_close(&self, linger: &mut Linger) {
                $(self.$name.finish_close(linger);)*
            }
        }

        impl Connectors {
            pub fn preview(&self, kind: Kind, remote: &Address) -> Option<Vec<LaneInfo>> {
                let lanes = match kind {
                    $(Kind::$Kind => self.$name.preview(remote),)*
                };
                (!lanes.is_empty()).then_some(lanes)
            }

            pub async fn dial(
                &self,
                kind: Kind,
                remote: &Arc<Address>,
                ids: SessionIds,
                state: &DialState,
            ) {
                match kind {
                    $(Kind::$Kind => Box::pin(self.$name.dial(remote, ids, state)).await,)*
                }
            }
        }
    };
}

with_transports!(define! {});

/// A region's registrations with the NICs.
pub type Registrations = verbs::Registrations;

impl AllDevices {
    /// # Safety
    /// Peers may access the memory as `rights` allow until the result is dropped.
    pub unsafe fn register(&self, memory: *mut [u8], rights: Rights) -> Registrations {
        // SAFETY: `Ports::register` has the same contract as this function.
        unsafe { self.verbs.register(memory, rights) }
    }

    /// The transport through which local peers reach this context's memory, and it reaches theirs.
    pub fn local(&self) -> &shm::ShmDevices {
        &self.shm
    }
}

impl Transports {
    /// The transport that lets peers read the buffers of large sends.
    #[inline]
    pub fn rdma(&self) -> &verbs::VerbsTransport {
        &self.verbs
    }

    /// The transport that carries a client's request to a listener.
    pub fn sockets(&self) -> &Arc<tcp::TcpConnector> {
        self.tcp.connector()
    }

    /// The fixed links, which have addresses of their own.
    pub fn wired(&self) -> &serial::Lines {
        self.serial.connector()
    }
}
