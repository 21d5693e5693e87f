//! The part of libibverbs' ABI that we use, declared here so that a build needs none of its headers.
//!
//! Fields whose names start with `_` only keep the others in place. `tests/verbs-abi` compares
//! every other field and every constant with `rdma-sys`.
#![allow(non_camel_case_types)]

use std::ffi::{c_char, c_int};

pub const IBV_TRANSPORT_IB: c_int = 0;
pub const IBV_FORK_UNNEEDED: u32 = 2;
pub const IBV_ATOMIC_NONE: u32 = 0;
pub const IBV_ATOMIC_GLOB: u32 = 2;

pub const IBV_PORT_ACTIVE: u32 = 4;
pub const IBV_MTU_1024: u32 = 3;
pub const IBV_LINK_LAYER_ETHERNET: u8 = 2;
pub const IBV_QPF_GRH_REQUIRED: u8 = 1;

pub const IBV_EVENT_CQ_ERR: u32 = 0;
pub const IBV_EVENT_DEVICE_FATAL: u32 = 8;
pub const IBV_EVENT_PORT_ACTIVE: u32 = 9;
pub const IBV_EVENT_PORT_ERR: u32 = 10;
pub const IBV_EVENT_LID_CHANGE: u32 = 11;
pub const IBV_EVENT_SRQ_ERR: u32 = 14;

pub const IBV_ACCESS_LOCAL_WRITE: u32 = 1 << 0;
pub const IBV_ACCESS_REMOTE_WRITE: u32 = 1 << 1;
pub const IBV_ACCESS_REMOTE_READ: u32 = 1 << 2;
pub const IBV_ACCESS_REMOTE_ATOMIC: u32 = 1 << 3;

pub const IBV_QPT_RC: u32 = 2;
pub const IBV_QPT_UD: u32 = 4;

pub const IBV_QPS_RESET: u32 = 0;
pub const IBV_QPS_INIT: u32 = 1;
pub const IBV_QPS_RTR: u32 = 2;
pub const IBV_QPS_RTS: u32 = 3;
pub const IBV_QPS_ERR: u32 = 6;

pub const IBV_QP_STATE: u32 = 1 << 0;
pub const IBV_QP_ACCESS_FLAGS: u32 = 1 << 3;
pub const IBV_QP_PKEY_INDEX: u32 = 1 << 4;
pub const IBV_QP_PORT: u32 = 1 << 5;
pub const IBV_QP_QKEY: u32 = 1 << 6;
pub const IBV_QP_AV: u32 = 1 << 7;
pub const IBV_QP_PATH_MTU: u32 = 1 << 8;
pub const IBV_QP_TIMEOUT: u32 = 1 << 9;
pub const IBV_QP_RETRY_CNT: u32 = 1 << 10;
pub const IBV_QP_RNR_RETRY: u32 = 1 << 11;
pub const IBV_QP_RQ_PSN: u32 = 1 << 12;
pub const IBV_QP_MAX_QP_RD_ATOMIC: u32 = 1 << 13;
pub const IBV_QP_MIN_RNR_TIMER: u32 = 1 << 15;
pub const IBV_QP_SQ_PSN: u32 = 1 << 16;
pub const IBV_QP_MAX_DEST_RD_ATOMIC: u32 = 1 << 17;
pub const IBV_QP_DEST_QPN: u32 = 1 << 20;

pub const IBV_WR_RDMA_WRITE: u32 = 0;
pub const IBV_WR_SEND: u32 = 2;
pub const IBV_WR_RDMA_READ: u32 = 4;
pub const IBV_WR_ATOMIC_CMP_AND_SWP: u32 = 5;
pub const IBV_WR_ATOMIC_FETCH_AND_ADD: u32 = 6;
pub const IBV_SEND_SIGNALED: u32 = 1 << 1;
pub const IBV_SEND_INLINE: u32 = 1 << 3;

pub const IBV_WC_SUCCESS: u32 = 0;
pub const IBV_WC_WR_FLUSH_ERR: u32 = 5;
pub const IBV_WC_REM_ACCESS_ERR: u32 = 10;
pub const IBV_WC_RETRY_EXC_ERR: u32 = 12;
pub const IBV_WC_RECV: u32 = 1 << 7;

// The library allocates these objects, so each is declared only up to the last field that we read.

#[repr(C)]
pub struct ibv_pd {
    _opaque: [u8; 0],
}

#[repr(C)]
pub struct ibv_ah {
    _opaque: [u8; 0],
}

#[repr(C)]
pub struct ibv_device {
    _0: [usize; 2],
    _1: u32,
    pub transport_type: c_int,
    pub name: [c_char; 64],
}

#[repr(C)]
pub struct ibv_context {
    _0: usize,
    pub ops: ibv_context_ops,
    _1: u32,
    pub async_fd: c_int,
}

type Post<Queue, Request> =
    unsafe extern "C" fn(*mut Queue, *mut Request, *mut *mut Request) -> c_int;

/// The provider's data path, for which the library exports no symbols. It fills the entries that a
/// provider lacks with functions that return an error, so none is null.
#[repr(C)]
pub struct ibv_context_ops {
    _0: [usize; 11],
    pub poll_cq: unsafe extern "C" fn(*mut ibv_cq, c_int, *mut ibv_wc) -> c_int,
    pub req_notify_cq: unsafe extern "C" fn(*mut ibv_cq, c_int) -> c_int,
    _1: [usize; 7],
    pub post_srq_recv: Post<ibv_srq, ibv_recv_wr>,
    _2: [usize; 4],
    pub post_send: Post<ibv_qp, ibv_send_wr>,
    _3: [usize; 6],
}

#[repr(C)]
pub struct ibv_mr {
    _0: [usize; 4],
    _1: u32,
    pub lkey: u32,
    pub rkey: u32,
}

#[repr(C)]
pub struct ibv_comp_channel {
    _0: usize,
    pub fd: c_int,
}

#[repr(C)]
pub struct ibv_cq {
    pub context: *mut ibv_context,
}

#[repr(C)]
pub struct ibv_srq {
    pub context: *mut ibv_context,
}

#[repr(C)]
pub struct ibv_qp {
    pub context: *mut ibv_context,
    _0: [usize; 5],
    _1: u32,
    pub qp_num: u32,
}

// We allocate the rest, so they have their full size. All zero is a valid value of each.

#[repr(C)]
pub struct ibv_device_attr {
    _0: [u64; 12],
    _1: [u32; 9],
    pub max_cqe: c_int,
    _2: [u32; 2],
    pub max_qp_rd_atom: c_int,
    _3: [u32; 2],
    pub max_qp_init_rd_atom: c_int,
    _4: u32,
    pub atomic_cap: u32,
    _5: [u32; 11],
    pub max_srq: c_int,
    pub max_srq_wr: c_int,
    _6: [u8; 7],
    pub phys_port_cnt: u8,
}

/// Releases of rdma-core append to this one, so it ends with spare room.
#[repr(C)]
pub struct ibv_port_attr {
    pub state: u32,
    _0: u32,
    pub active_mtu: u32,
    pub gid_tbl_len: c_int,
    _1: u32,
    pub max_msg_sz: u32,
    _2: [u32; 2],
    pub pkey_tbl_len: u16,
    pub lid: u16,
    _3: [u8; 7],
    pub active_width: u8,
    pub active_speed: u8,
    _4: u8,
    pub link_layer: u8,
    pub flags: u8,
    _5: [u32; 8],
}

#[repr(C)]
pub struct ibv_async_event {
    pub element: event_element,
    pub event_type: u32,
}

#[repr(C)]
pub union event_element {
    pub port_num: c_int,
    _0: usize,
}

#[repr(C)]
pub struct ibv_gid {
    _align: [u64; 0],
    pub raw: [u8; 16],
}

impl From<u128> for ibv_gid {
    fn from(gid: u128) -> ibv_gid {
        ibv_gid { _align: [], raw: gid.to_be_bytes() }
    }
}

#[repr(C)]
pub struct ibv_global_route {
    pub dgid: ibv_gid,
    pub flow_label: u32,
    pub sgid_index: u8,
    pub hop_limit: u8,
    pub traffic_class: u8,
}

#[repr(C)]
pub struct ibv_ah_attr {
    pub grh: ibv_global_route,
    pub dlid: u16,
    pub sl: u8,
    pub src_path_bits: u8,
    pub static_rate: u8,
    pub is_global: u8,
    pub port_num: u8,
}

#[repr(C)]
pub struct ibv_srq_init_attr {
    _0: usize,
    pub attr: ibv_srq_attr,
}

#[repr(C)]
pub struct ibv_srq_attr {
    pub max_wr: u32,
    pub max_sge: u32,
    _0: u32,
}

#[repr(C)]
pub struct ibv_qp_init_attr {
    _0: usize,
    pub send_cq: *mut ibv_cq,
    pub recv_cq: *mut ibv_cq,
    pub srq: *mut ibv_srq,
    pub cap: ibv_qp_cap,
    pub qp_type: u32,
    _1: u32,
}

#[repr(C)]
pub struct ibv_qp_cap {
    pub max_send_wr: u32,
    _0: u32,
    pub max_send_sge: u32,
    _1: u32,
    pub max_inline_data: u32,
}

#[repr(C)]
pub struct ibv_qp_attr {
    pub qp_state: u32,
    _0: u32,
    pub path_mtu: u32,
    _1: u32,
    pub qkey: u32,
    pub rq_psn: u32,
    pub sq_psn: u32,
    pub dest_qp_num: u32,
    pub qp_access_flags: u32,
    _2: ibv_qp_cap,
    pub ah_attr: ibv_ah_attr,
    _3: ibv_ah_attr,
    pub pkey_index: u16,
    _4: [u8; 4],
    pub max_rd_atomic: u8,
    pub max_dest_rd_atomic: u8,
    pub min_rnr_timer: u8,
    pub port_num: u8,
    pub timeout: u8,
    pub retry_cnt: u8,
    pub rnr_retry: u8,
    _5: [u8; 7],
}

#[repr(C)]
pub struct ibv_sge {
    pub addr: u64,
    pub length: u32,
    pub lkey: u32,
}

#[repr(C)]
pub struct ibv_recv_wr {
    pub wr_id: u64,
    pub next: *mut ibv_recv_wr,
    pub sg_list: *mut ibv_sge,
    pub num_sge: c_int,
}

#[repr(C)]
pub struct ibv_send_wr {
    pub wr_id: u64,
    pub next: *mut ibv_send_wr,
    pub sg_list: *mut ibv_sge,
    pub num_sge: c_int,
    pub opcode: u32,
    pub send_flags: u32,
    _0: u32,
    pub wr: wr_target,
    _1: [u64; 7],
}

#[repr(C)]
pub union wr_target {
    pub rdma: wr_rdma,
    pub atomic: wr_atomic,
    pub ud: wr_ud,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct wr_rdma {
    pub remote_addr: u64,
    pub rkey: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct wr_atomic {
    pub remote_addr: u64,
    pub compare_add: u64,
    pub swap: u64,
    pub rkey: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct wr_ud {
    pub ah: *mut ibv_ah,
    pub remote_qpn: u32,
    pub remote_qkey: u32,
}

#[repr(C)]
pub struct ibv_wc {
    pub wr_id: u64,
    pub status: u32,
    pub opcode: u32,
    _0: u32,
    pub byte_len: u32,
    _1: u32,
    pub qp_num: u32,
    _2: [u32; 4],
}
