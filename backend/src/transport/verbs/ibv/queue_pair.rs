//! Queue pairs, and their way through the states of verbs.

use std::io;
use std::mem::zeroed;
use std::ptr::{NonNull, null_mut};
use std::sync::Arc;

use super::abi::*;
use super::requests::MOST_INLINE;
use super::{Access, CompletionQueue, Device, ReceiveQueue, Send, made, succeeded};

/// Any value serves that has its top bit clear, which would make it privileged.
pub(super) const QUEUE_KEY: u32 = 0x464c_616e;
/// Seven makes Soft-RoCE retry for ever.
const RETRIES: u8 = 6;
/// Here seven means for ever, on every NIC: a peer that takes no frames is still alive.
const RETRIES_WHEN_NOT_READY: u8 = 7;
/// 0.64 ms.
const PAUSE_WHEN_NOT_READY: u8 = 12;
const HOP_LIMIT: u8 = 255;

/// The way from a port to another.
#[derive(Clone, Copy)]
pub struct Route {
    pub port: u8,
    pub gid_index: u8,
    pub service_level: u8,
    pub traffic_class: u8,
    /// Whether packets are addressed by GID.
    pub global: bool,
    pub gid: u128,
    pub lid: u16,
    /// Spreads connections over the paths of a routed network. It has 20 bits.
    pub flow: u32,
}

impl Route {
    fn attributes(&self) -> ibv_ah_attr {
        let grh = ibv_global_route {
            dgid: self.gid.into(),
            flow_label: self.flow,
            sgid_index: self.gid_index,
            hop_limit: HOP_LIMIT,
            traffic_class: self.traffic_class,
        };
        ibv_ah_attr {
            grh,
            dlid: self.lid,
            sl: self.service_level,
            src_path_bits: 0,
            static_rate: 0,
            is_global: self.global.into(),
            port_num: self.port,
        }
    }
}

/// Where datagrams go. It must outlive their completions.
pub struct Destination {
    pub(super) handle: NonNull<ibv_ah>,
    pub(super) queue_pair: u32,
    device: Arc<Device>,
}

// SAFETY: libibverbs is thread-safe.
unsafe impl std::marker::Send for Destination {}

impl Destination {
    /// On Ethernet this waits for the neighbour's address, for a second if nobody answers.
    pub fn new(device: &Arc<Device>, route: &Route, queue_pair: u32) -> io::Result<Destination> {
        // SAFETY: the domain is live.
        let handle = unsafe { (device.library.create_ah)(device.domain, &mut route.attributes()) };
        Ok(Destination { handle: made(handle)?, queue_pair, device: device.clone() })
    }
}

impl Drop for Destination {
    fn drop(&mut self) {
        // SAFETY: the handle is ours.
        unsafe { (self.device.library.destroy_ah)(self.handle.as_ptr()) };
    }
}

/// The other end of a reliable connection, and what both ends have agreed on.
pub struct Far {
    pub route: Route,
    pub queue_pair: u32,
    pub first_packet: u32,
    pub mtu: u8,
    pub reads: u8,
    /// A packet is repeated after 4.096 µs times two to the power of this.
    pub timeout: u8,
}

/// The port of a queue pair, and the place of its partition in the port's table.
#[derive(Clone, Copy)]
pub struct Home {
    pub port: u8,
    pub partition: u16,
}

pub struct QueuePair {
    pair: NonNull<ibv_qp>,
    pub number: u32,
    /// The most bytes that go inline.
    pub inline: usize,
    _queues: (Arc<CompletionQueue>, Arc<ReceiveQueue>),
    device: Arc<Device>,
}

// SAFETY: libibverbs is thread-safe.
unsafe impl std::marker::Send for QueuePair {}
// SAFETY: as above.
unsafe impl Sync for QueuePair {}

type Queues<'a> = (&'a Arc<CompletionQueue>, &'a Arc<ReceiveQueue>);

impl QueuePair {
    fn new(
        device: &Arc<Device>,
        (completions, receives): Queues<'_>,
        kind: u32,
        depth: usize,
        inline: u32,
    ) -> io::Result<QueuePair> {
        // SAFETY: all zero is valid, the queues are live, and so is the result.
        unsafe {
            let mut wish: ibv_qp_init_attr = zeroed();
            (wish.send_cq, wish.recv_cq) = (completions.queue, completions.queue);
            (wish.srq, wish.qp_type) = (receives.queue.as_ptr(), kind);
            (wish.cap.max_send_wr, wish.cap.max_send_sge) = (depth as u32, 1);
            wish.cap.max_inline_data = inline;
            let pair = made((device.library.create_qp)(device.domain, &mut wish))?;
            Ok(QueuePair {
                pair,
                number: (*pair.as_ptr()).qp_num,
                inline: MOST_INLINE.min(wish.cap.max_inline_data as usize),
                _queues: (completions.clone(), receives.clone()),
                device: device.clone(),
            })
        }
    }

    fn enter(&self, state: u32, mask: u32, fill: impl FnOnce(&mut ibv_qp_attr)) -> io::Result<()> {
        // SAFETY: all zero is valid.
        let mut attributes: ibv_qp_attr = unsafe { zeroed() };
        attributes.qp_state = state;
        fill(&mut attributes);
        let (modify, mask) = (self.device.library.modify_qp, mask | IBV_QP_STATE);
        // SAFETY: the pair is live.
        succeeded(unsafe { modify(self.pair.as_ptr(), &mut attributes, mask) })
    }

    /// A pair for datagrams, which waits for `restart`.
    pub fn unreliable(
        device: &Arc<Device>,
        queues: Queues<'_>,
        depth: usize,
    ) -> io::Result<QueuePair> {
        QueuePair::new(device, queues, IBV_QPT_UD, depth, 0)
    }

    /// Makes a pair for datagrams ready, from any state. It keeps its number, and forgets its sends.
    pub fn restart(&self, home: Home) -> io::Result<()> {
        self.enter(IBV_QPS_RESET, 0, |_| {})?;
        let mask = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY;
        self.enter(IBV_QPS_INIT, mask, |to| {
            (to.port_num, to.pkey_index, to.qkey) = (home.port, home.partition, QUEUE_KEY)
        })?;
        self.enter(IBV_QPS_RTR, 0, |_| {})?;
        self.enter(IBV_QPS_RTS, IBV_QP_SQ_PSN, |_| {})
    }

    /// A pair that waits for `connect`.
    pub fn reliable(
        device: &Arc<Device>,
        queues: Queues<'_>,
        home: Home,
        depth: usize,
    ) -> io::Result<QueuePair> {
        // Nothing tells how much a device takes inline, but for trying.
        let create = |inline| QueuePair::new(device, queues, IBV_QPT_RC, depth, inline);
        let pair = create(188).or_else(|_| create(60)).or_else(|_| create(0))?;
        let mut access = Access::REMOTE_READ | Access::REMOTE_WRITE;
        access.set(Access::REMOTE_ATOMIC, device.limits.atomic_cap != IBV_ATOMIC_NONE);
        let mask = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
        pair.enter(IBV_QPS_INIT, mask, |to| {
            (to.port_num, to.pkey_index) = (home.port, home.partition);
            to.qp_access_flags = access.bits();
        })?;
        Ok(pair)
    }

    /// `served_reads` and `first_packet` are what the other end was told.
    pub fn connect(&self, far: &Far, served_reads: u8, first_packet: u32) -> io::Result<()> {
        let mask = IBV_QP_AV
            | IBV_QP_PATH_MTU
            | IBV_QP_DEST_QPN
            | IBV_QP_RQ_PSN
            | IBV_QP_MAX_DEST_RD_ATOMIC
            | IBV_QP_MIN_RNR_TIMER;
        self.enter(IBV_QPS_RTR, mask, |to| {
            (to.ah_attr, to.path_mtu) = (far.route.attributes(), far.mtu.into());
            (to.dest_qp_num, to.rq_psn) = (far.queue_pair, far.first_packet);
            (to.max_dest_rd_atomic, to.min_rnr_timer) = (served_reads, PAUSE_WHEN_NOT_READY);
        })?;
        let mask = IBV_QP_TIMEOUT
            | IBV_QP_RETRY_CNT
            | IBV_QP_RNR_RETRY
            | IBV_QP_SQ_PSN
            | IBV_QP_MAX_QP_RD_ATOMIC;
        self.enter(IBV_QPS_RTS, mask, |to| {
            (to.timeout, to.retry_cnt, to.rnr_retry) =
                (far.timeout, RETRIES, RETRIES_WHEN_NOT_READY);
            (to.sq_psn, to.max_rd_atomic) = (first_packet, far.reads);
        })
    }

    /// Stops all traffic. What was posted completes with an error.
    pub fn shut(&self) {
        // It fails only with the whole device, which then moves no data either.
        _ = self.enter(IBV_QPS_ERR, 0, |_| {});
    }

    /// Posts the requests as one chain.
    ///
    /// # Safety
    /// Their bytes stay valid until they complete, or if they go inline, during the call.
    #[inline(always)]
    pub unsafe fn post(&self, requests: &mut [Send]) -> io::Result<()> {
        let mut chain = null_mut();
        for Send(request, bytes) in requests.iter_mut().rev() {
            (request.next, request.sg_list) = (chain, bytes);
            chain = request;
        }
        let pair = self.pair.as_ptr();
        // SAFETY: the pair and its context are live, and the caller vouches for the bytes.
        succeeded(unsafe { ((*(*pair).context).ops.post_send)(pair, chain, &mut null_mut()) })
    }
}

impl Drop for QueuePair {
    fn drop(&mut self) {
        // SAFETY: the pair is ours.
        unsafe { (self.device.library.destroy_qp)(self.pair.as_ptr()) };
    }
}
