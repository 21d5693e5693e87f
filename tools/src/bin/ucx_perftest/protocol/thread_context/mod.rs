//! One worker with one endpoint, and the memory of its test.
#![allow(unsafe_code)]

mod calls;

use std::ptr::null_mut;
use std::slice;
use std::sync::Arc;

use anyhow::Result;
use ferrolane_tools::abi::*;
use ferrolane_tools::ucp::{Context, Memory, Worker};

use super::flow::Flow;
use super::receiver::Receiver;
use crate::catalog::{Operation, Test};
use crate::control::{Control, PeerInfo};
use crate::payload::{self, Shape};
use crate::runner::Bench;
use crate::spec::{Spec, ThreadMode, WaitMode};

pub struct ThreadContext {
    // First, so that it ends before the memory and the flows that its requests use.
    worker: Worker,
    endpoint: ucp_ep_h,
    key: ucp_rkey_h,
    remote: u64,
    outgoing: Box<Flow>,
    receiver: Box<Receiver>,
    source: Memory,
    target: Memory,
    header: Vec<u8>,
    stream_bytes: u64,
    window: u64,
    sleeps: bool,
    test: Test,
    spec: Spec,
}

// SAFETY: the context goes to one thread whole, and nothing else points into it.
unsafe impl Send for ThreadContext {}

impl ThreadContext {
    pub fn new(context: &Arc<Context>, spec: &Spec, test: Test) -> Result<ThreadContext> {
        let mode = match spec.thread_mode {
            ThreadMode::Single if spec.threads == 1 => UCS_THREAD_MODE_SINGLE,
            ThreadMode::Multi => UCS_THREAD_MODE_MULTI,
            // One thread makes the workers, and others use them.
            _ => UCS_THREAD_MODE_SERIALIZED,
        };
        let (api, operation, length) = (context.api, test.operation, spec.length());
        let worker = Worker::new(context, mode)?;
        let [mut sending, receiving] = spec.shapes();
        // An atomic operation's result lies behind its operand.
        let source = Memory::new(context, sending.extent() + 8, spec.lazy_mapping)?;
        let target = Memory::new(context, receiving.extent(), spec.lazy_mapping)?;
        if operation == Operation::Put && test.ping_pong && spec.check {
            sending = Shape::whole(length - 1);
        }
        let mut outgoing = Flow::new(api, source.start, sending);
        let mut incoming = Flow::new(api, target.start, receiving);
        for (flow, memory) in [(&mut outgoing, &source), (&mut incoming, &target)] {
            if spec.pass_handle && !flow.shape.is_list {
                flow.param.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
                flow.param.memh = memory.handle;
            }
        }
        let param = &mut outgoing.param;
        if operation.is_atomic() {
            param.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
            param.datatype = (length as u64) << UCP_DATATYPE_SHIFT;
            if operation != Operation::Add {
                param.op_attr_mask |= UCP_OP_ATTR_FIELD_REPLY_BUFFER;
                param.reply_buffer = source.start.wrapping_add(8).cast();
            }
        } else if !test.ping_pong {
            param.op_attr_mask |= UCP_OP_ATTR_FLAG_MULTI_SEND;
        }
        if operation == Operation::Stream {
            incoming.param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
            incoming.param.flags = UCP_STREAM_RECV_FLAG_WAITALL;
        }
        outgoing.seal(false, spec.check && !operation.is_atomic());
        incoming.seal(true, spec.check);
        let (check, copy, memory) = (spec.check, spec.copy_active, target.start);
        let receiver = Box::new(Receiver {
            api,
            worker: worker.handle,
            flow: incoming,
            memory,
            length,
            check,
            copy,
        });
        if operation == Operation::Get {
            // SAFETY: the memory is that long, and no peer knows of it yet.
            payload::fill(unsafe { slice::from_raw_parts_mut(memory, length) }, 0, 0);
        } else if operation == Operation::Am {
            receiver.install()?;
        }
        Ok(ThreadContext {
            worker,
            endpoint: null_mut(),
            key: null_mut(),
            remote: 0,
            outgoing,
            receiver,
            source,
            target,
            header: vec![0; spec.header.unwrap_or(0)],
            stream_bytes: 0,
            window: spec.window(test),
            // Nothing wakes the target of a put into mapped memory.
            sleeps: spec.wait_mode == WaitMode::Sleep
                && !(operation == Operation::Put && test.ping_pong),
            test,
            spec: spec.clone(),
        })
    }

    pub fn peer_info(&self) -> Result<PeerInfo> {
        let key =
            if self.test.operation.is_one_sided() { self.target.packed_key()? } else { Vec::new() };
        Ok(PeerInfo { address: self.worker.address(false)?, key, base: self.target.start as u64 })
    }

    pub fn connect(&mut self, peer_info: &PeerInfo, control: &Control) -> Result<()> {
        self.endpoint = self.worker.connect(&peer_info.address, self.spec.handle_errors)?;
        self.flush()?;
        if self.test.operation.is_one_sided() {
            // SAFETY: the endpoint is open.
            self.key = unsafe { self.worker.unpack_key(self.endpoint, &peer_info.key) }?;
            self.remote = peer_info.base;
        }
        control.barrier(Some(&mut || {
            self.worker.progress();
            std::thread::yield_now();
        }))
    }

    pub fn lanes(&self) -> Result<Vec<String>> {
        // SAFETY: the endpoint is open.
        unsafe { self.worker.lanes(self.endpoint) }
    }
}
