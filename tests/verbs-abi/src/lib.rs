//! Compares the backend's declarations of libibverbs with those that `rdma-sys` makes from this
//! host's headers. A declaration that is missing from the lists below fails the tests too.
#![cfg(test)]

#[path = "../../../backend/src/transport/verbs/ibv/abi.rs"]
#[expect(dead_code, reason = "an opaque type has nothing to compare")]
mod ours;

use std::io::Write;
use std::mem::offset_of;
use std::process::{Command, Stdio};

use rdma_sys as theirs;

const SOURCE: &str = include_str!("../../../backend/src/transport/verbs/ibv/abi.rs");

/// The names that `SOURCE` declares with a type, on lines that start with `prefix`.
fn declared(prefix: &str) -> Vec<&'static str> {
    let names = SOURCE.lines().filter_map(|line| line.strip_prefix(prefix)?.split_once(':'));
    names.map(|(name, _)| name).collect()
}

fn size_of_field<Whole, Field>(_select: fn(&Whole) -> &Field) -> usize {
    size_of::<Field>()
}

#[test]
fn constants_match() {
    let mut compared = Vec::new();
    macro_rules! compare {
        ($name:ident = $value:expr) => {
            assert_eq!(i64::from(ours::$name), $value as i64, stringify!($name));
            compared.push(stringify!($name));
        };
        (enum $of:ident: $($name:ident)*) => { $(compare!($name = theirs::$of::$name);)* };
        (flags $of:ident: $($name:ident)*) => { $(compare!($name = theirs::$of::$name.0);)* };
    }
    compare!(enum ibv_transport_type: IBV_TRANSPORT_IB);
    compare!(IBV_FORK_UNNEEDED = theirs::IBV_FORK_UNNEEDED);
    compare!(enum ibv_atomic_cap: IBV_ATOMIC_NONE IBV_ATOMIC_GLOB);
    compare!(enum ibv_port_state: IBV_PORT_ACTIVE);
    compare!(enum ibv_mtu: IBV_MTU_1024);
    compare!(enum ibv_event_type: IBV_EVENT_CQ_ERR IBV_EVENT_DEVICE_FATAL IBV_EVENT_PORT_ACTIVE
        IBV_EVENT_PORT_ERR IBV_EVENT_LID_CHANGE IBV_EVENT_SRQ_ERR);
    compare!(flags ibv_access_flags: IBV_ACCESS_LOCAL_WRITE IBV_ACCESS_REMOTE_WRITE
        IBV_ACCESS_REMOTE_READ IBV_ACCESS_REMOTE_ATOMIC);
    compare!(enum ibv_qp_type: IBV_QPT_RC IBV_QPT_UD);
    compare!(enum ibv_qp_state: IBV_QPS_RESET IBV_QPS_INIT IBV_QPS_RTR IBV_QPS_RTS IBV_QPS_ERR);
    compare!(flags ibv_qp_attr_mask: IBV_QP_STATE IBV_QP_ACCESS_FLAGS IBV_QP_PKEY_INDEX IBV_QP_PORT
        IBV_QP_QKEY IBV_QP_AV IBV_QP_PATH_MTU IBV_QP_TIMEOUT IBV_QP_RETRY_CNT IBV_QP_RNR_RETRY
        IBV_QP_RQ_PSN IBV_QP_MAX_QP_RD_ATOMIC IBV_QP_MIN_RNR_TIMER IBV_QP_SQ_PSN
        IBV_QP_MAX_DEST_RD_ATOMIC IBV_QP_DEST_QPN);
    compare!(enum ibv_wr_opcode: IBV_WR_RDMA_WRITE IBV_WR_SEND IBV_WR_RDMA_READ
        IBV_WR_ATOMIC_CMP_AND_SWP IBV_WR_ATOMIC_FETCH_AND_ADD);
    compare!(flags ibv_send_flags: IBV_SEND_SIGNALED IBV_SEND_INLINE);
    compare!(enum ibv_wc_status: IBV_WC_SUCCESS IBV_WC_WR_FLUSH_ERR IBV_WC_REM_ACCESS_ERR
        IBV_WC_RETRY_EXC_ERR);
    compare!(enum ibv_wc_opcode: IBV_WC_RECV);

    let mut declared = declared("pub const ");
    declared.retain(|name| !compared.contains(name));
    assert_eq!(declared, LEFT_TO_C.map(|(name, _)| name), "these constants are not compared");
}

/// `rdma-sys` leaves out the constants of enums that no function names.
const LEFT_TO_C: [(&str, u8); 2] = [
    ("IBV_LINK_LAYER_ETHERNET", ours::IBV_LINK_LAYER_ETHERNET),
    ("IBV_QPF_GRH_REQUIRED", ours::IBV_QPF_GRH_REQUIRED),
];

#[test]
fn the_c_compiler_agrees_on_the_other_constants() {
    let mut compiler = Command::new("cc");
    compiler.args(["-fsyntax-only", "-include", "infiniband/verbs.h", "-xc", "-"]);
    let mut compiler = compiler.stdin(Stdio::piped()).spawn().unwrap();
    for (name, value) in LEFT_TO_C {
        let input = compiler.stdin.as_mut().unwrap();
        writeln!(input, "_Static_assert({name} == {value}, \"{name}\");").unwrap();
    }
    assert!(compiler.wait().unwrap().success());
}

#[test]
#[allow(unused_unsafe, reason = "only the fields of unions need it")]
fn layouts_match() {
    let mut compared = Vec::new();
    // The operator compares our size with theirs.
    macro_rules! compare {
        ($name:ident $size:tt: $($field:ident)*) => { compare!($name $size $name: $($field)*) };
        ($ours:ident $size:tt $theirs:ident: $($field:ident)*) => {
            let name = stringify!($ours);
            assert!(size_of::<ours::$ours>() $size size_of::<theirs::$theirs>(), "size of {name}");
            assert_eq!(align_of::<ours::$ours>(), align_of::<theirs::$theirs>(), "{name}");
            $(
                let field = stringify!($field);
                // SAFETY: the closures are never called.
                let (our_size, their_size) = unsafe {(
                    size_of_field::<ours::$ours, _>(|whole| &whole.$field),
                    size_of_field::<theirs::$theirs, _>(|whole| &whole.$field),
                )};
                assert_eq!(
                    (offset_of!(ours::$ours, $field), our_size),
                    (offset_of!(theirs::$theirs, $field), their_size),
                    "offset and size of {name}.{field}"
                );
                compared.push(field);
            )*
        };
    }
    compare!(ibv_device <=: transport_type name);
    compare!(ibv_context <=: ops async_fd);
    compare!(ibv_context_ops ==: poll_cq req_notify_cq post_srq_recv post_send);
    compare!(ibv_mr <=: lkey rkey);
    compare!(ibv_comp_channel <=: fd);
    compare!(ibv_cq <=: context);
    compare!(ibv_srq <=: context);
    compare!(ibv_qp <=: context qp_num);
    compare!(ibv_device_attr ==: max_cqe max_qp_rd_atom max_qp_init_rd_atom atomic_cap max_srq
        max_srq_wr phys_port_cnt);
    compare!(ibv_port_attr >=: state active_mtu gid_tbl_len max_msg_sz pkey_tbl_len lid
        active_width active_speed link_layer flags);
    compare!(ibv_async_event ==: element event_type);
    compare!(event_element == ibv_async_event_element_t: port_num);
    compare!(ibv_gid ==: raw);
    compare!(ibv_global_route ==: dgid flow_label sgid_index hop_limit traffic_class);
    compare!(ibv_ah_attr ==: grh dlid sl src_path_bits static_rate is_global port_num);
    compare!(ibv_srq_init_attr ==: attr);
    compare!(ibv_srq_attr ==: max_wr max_sge);
    compare!(ibv_qp_init_attr ==: send_cq recv_cq srq cap qp_type);
    compare!(ibv_qp_cap ==: max_send_wr max_send_sge max_inline_data);
    compare!(ibv_qp_attr ==: qp_state path_mtu qkey rq_psn sq_psn dest_qp_num qp_access_flags
        ah_attr pkey_index max_rd_atomic max_dest_rd_atomic min_rnr_timer port_num timeout retry_cnt
        rnr_retry);
    compare!(ibv_sge ==: addr length lkey);
    compare!(ibv_recv_wr ==: wr_id next sg_list num_sge);
    compare!(ibv_send_wr ==: wr_id next sg_list num_sge opcode send_flags wr);
    compare!(wr_target == wr_t: rdma atomic ud);
    compare!(wr_rdma == rdma_t: remote_addr rkey);
    compare!(wr_atomic == atomic_t: remote_addr compare_add swap rkey);
    compare!(wr_ud == ud_t: ah remote_qpn remote_qkey);
    compare!(ibv_wc ==: wr_id status opcode byte_len qp_num);

    assert_eq!(compared, declared("    pub "), "the fields above follow the order of abi.rs");
}
