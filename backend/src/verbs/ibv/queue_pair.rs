//! Queue pairs: their way through the states of verbs, and what is posted on them.

use std::io;
use std::mem::zeroed;
use std::ptr::{NonNull, null_mut};
use std::sync::Arc;

use rdma_sys::{ibv_qp_attr_mask as Mask, ibv_qp_state::*, ibv_wr_opcode::*, *};

use super::{Access, CompletionQueue, Device, ReceiveQueue, made, succeeded};

/// Any value serves that has its top bit clear, which would make it privileged.
const QUEUE_KEY: u32 = 0x464c_616e;
/// Seven makes Soft-RoCE retry for ever.
const RETRIES: u8 = 6;
/// Here seven means for ever, on every adapter: a peer that takes no frames is still alive.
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
            dgid: ibv_gid { raw: self.gid.to_be_bytes() },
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
    handle: NonNull<ibv_ah>,
    queue_pair: u32,
    device: Arc<Device>,
}

// SAFETY: libibverbs is thread-safe.
unsafe impl std::marker::Send for Destination {}

impl Destination {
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

/// A work request for the send queue.
pub struct Send(ibv_send_wr, ibv_sge);

impl Send {
    /// Without `bytes`, it is a message of no length.
    #[inline(always)]
    pub fn message() -> Send {
        // SAFETY: all zero is valid for both.
        let mut send = unsafe { Send(zeroed(), zeroed()) };
        send.0.opcode = IBV_WR_SEND;
        send
    }

    pub fn datagram(to: &Destination) -> Send {
        let mut send = Send::message();
        send.0.wr.ud =
            ud_t { ah: to.handle.as_ptr(), remote_qpn: to.queue_pair, remote_qkey: QUEUE_KEY };
        send
    }

    pub fn transfer(is_write: bool, remote_addr: u64, rkey: u32) -> Send {
        let mut send = Send::message();
        send.0.opcode = if is_write { IBV_WR_RDMA_WRITE } else { IBV_WR_RDMA_READ };
        send.0.wr.rdma = rdma_t { remote_addr, rkey };
        send
    }

    /// Adds `operand`, or with a `replacement` compares with it.
    pub fn atomic(remote_addr: u64, rkey: u32, operand: u64, replacement: Option<u64>) -> Send {
        let mut send = Send::message();
        send.0.opcode =
            replacement.map_or(IBV_WR_ATOMIC_FETCH_AND_ADD, |_| IBV_WR_ATOMIC_CMP_AND_SWP);
        send.0.wr.atomic =
            atomic_t { remote_addr, compare_add: operand, swap: replacement.unwrap_or(0), rkey };
        send
    }

    /// Without a key, the bytes go inline: they are copied while the request is posted.
    #[inline(always)]
    pub fn bytes(mut self, start: *const u8, length: usize, key: Option<u32>) -> Send {
        let addr = start.expose_provenance() as u64;
        self.1 = ibv_sge { addr, length: length as u32, lkey: key.unwrap_or(0) };
        self.0.num_sge = 1;
        if key.is_none() {
            self.0.send_flags |= ibv_send_flags::IBV_SEND_INLINE.0;
        }
        self
    }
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
        kind: ibv_qp_type::Type,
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
                inline: wish.cap.max_inline_data as usize,
                _queues: (completions.clone(), receives.clone()),
                device: device.clone(),
            })
        }
    }

    fn enter(
        &self,
        state: ibv_qp_state::Type,
        mask: Mask,
        fill: impl FnOnce(&mut ibv_qp_attr),
    ) -> io::Result<()> {
        // SAFETY: all zero is valid.
        let mut attributes: ibv_qp_attr = unsafe { zeroed() };
        attributes.qp_state = state;
        fill(&mut attributes);
        let (modify, mask) = (self.device.library.modify_qp, mask | Mask::IBV_QP_STATE);
        // SAFETY: the pair is live.
        succeeded(unsafe { modify(self.pair.as_ptr(), &mut attributes, mask.0) })
    }

    /// A pair for datagrams, ready for use.
    pub fn unreliable(
        device: &Arc<Device>,
        queues: Queues<'_>,
        port: u8,
        depth: usize,
    ) -> io::Result<QueuePair> {
        let pair = QueuePair::new(device, queues, ibv_qp_type::IBV_QPT_UD, depth, 0)?;
        let mask = Mask::IBV_QP_PKEY_INDEX | Mask::IBV_QP_PORT | Mask::IBV_QP_QKEY;
        pair.enter(IBV_QPS_INIT, mask, |to| (to.port_num, to.qkey) = (port, QUEUE_KEY))?;
        pair.enter(IBV_QPS_RTR, Mask(0), |_| {})?;
        pair.enter(IBV_QPS_RTS, Mask::IBV_QP_SQ_PSN, |_| {})?;
        Ok(pair)
    }

    /// A pair that waits for `connect`.
    pub fn reliable(
        device: &Arc<Device>,
        queues: Queues<'_>,
        port: u8,
        depth: usize,
    ) -> io::Result<QueuePair> {
        // Nothing tells how much a device takes inline, but for trying.
        let create =
            |inline| QueuePair::new(device, queues, ibv_qp_type::IBV_QPT_RC, depth, inline);
        let pair = create(188).or_else(|_| create(60)).or_else(|_| create(0))?;
        let mut access = Access::REMOTE_READ | Access::REMOTE_WRITE;
        access.set(
            Access::REMOTE_ATOMIC,
            device.limits.atomic_cap != ibv_atomic_cap::IBV_ATOMIC_NONE,
        );
        let mask = Mask::IBV_QP_PKEY_INDEX | Mask::IBV_QP_PORT | Mask::IBV_QP_ACCESS_FLAGS;
        pair.enter(IBV_QPS_INIT, mask, |to| {
            (to.port_num, to.qp_access_flags) = (port, access.bits())
        })?;
        Ok(pair)
    }

    /// `served_reads` and `first_packet` are what the other end was told.
    pub fn connect(&self, far: &Far, served_reads: u8, first_packet: u32) -> io::Result<()> {
        let mask = Mask::IBV_QP_AV
            | Mask::IBV_QP_PATH_MTU
            | Mask::IBV_QP_DEST_QPN
            | Mask::IBV_QP_RQ_PSN
            | Mask::IBV_QP_MAX_DEST_RD_ATOMIC
            | Mask::IBV_QP_MIN_RNR_TIMER;
        self.enter(IBV_QPS_RTR, mask, |to| {
            (to.ah_attr, to.path_mtu) = (far.route.attributes(), far.mtu.into());
            (to.dest_qp_num, to.rq_psn) = (far.queue_pair, far.first_packet);
            (to.max_dest_rd_atomic, to.min_rnr_timer) = (served_reads, PAUSE_WHEN_NOT_READY);
        })?;
        let mask = Mask::IBV_QP_TIMEOUT
            | Mask::IBV_QP_RETRY_CNT
            | Mask::IBV_QP_RNR_RETRY
            | Mask::IBV_QP_SQ_PSN
            | Mask::IBV_QP_MAX_QP_RD_ATOMIC;
        self.enter(IBV_QPS_RTS, mask, |to| {
            (to.timeout, to.retry_cnt, to.rnr_retry) =
                (far.timeout, RETRIES, RETRIES_WHEN_NOT_READY);
            (to.sq_psn, to.max_rd_atomic) = (first_packet, far.reads);
        })
    }

    /// Stops all traffic. What was posted completes with an error.
    pub fn shut(&self) {
        // It fails only with the whole device, which then moves no data either.
        _ = self.enter(IBV_QPS_ERR, Mask(0), |_| {});
    }

    /// Only a `signalled` request completes unless it fails, and it then stands for earlier ones.
    ///
    /// # Safety
    /// The request's bytes stay valid until then, or if they go inline, during the call.
    #[inline(always)]
    pub unsafe fn post(&self, mut send: Send, id: u64, signalled: bool) -> io::Result<()> {
        (send.0.wr_id, send.0.sg_list) = (id, &raw mut send.1);
        if signalled {
            send.0.send_flags |= ibv_send_flags::IBV_SEND_SIGNALED.0;
        }
        // SAFETY: the pair is live, and the caller vouches for the bytes.
        succeeded(unsafe { ibv_post_send(self.pair.as_ptr(), &raw mut send.0, &mut null_mut()) })
    }
}

impl Drop for QueuePair {
    fn drop(&mut self) {
        // SAFETY: the pair is ours.
        unsafe { (self.device.library.destroy_qp)(self.pair.as_ptr()) };
    }
}
