//! The calls that each UCP test makes.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::os::fd::BorrowedFd;
use std::ptr::null_mut;
use std::slice;
use std::sync::atomic::{AtomicU8, Ordering};

use anyhow::Result;
use ferrolane_tools::abi::*;
use ferrolane_tools::ucp::{Worker, immediate, request_param, require};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::ThreadContext;
use crate::catalog::Operation;
use crate::payload;
use crate::protocol::flow::Contents;
use crate::protocol::receiver::AM_ID;
use crate::runner::{Bench, Spinner};
use crate::spec::StreamMode;

const TAG: ucp_tag_t = 0x7e57;

impl ThreadContext {
    #[inline(always)]
    fn wait(&self, mut is_over: impl FnMut() -> bool) -> Result<()> {
        let mut spinner = Spinner::default();
        loop {
            self.outgoing.health()?;
            self.receiver.flow.health()?;
            if is_over() {
                return Ok(());
            }
            while !self.worker.progress() && !is_over() {
                if self.sleeps {
                    require(
                        // SAFETY: the worker is live.
                        unsafe { (self.worker.api.ucp_worker_wait)(self.worker.handle) },
                        "sleep",
                    )?;
                } else {
                    spinner.spin();
                }
            }
        }
    }

    #[inline(always)]
    fn checked(&self, contents: Contents) -> Option<Contents> {
        self.spec.check.then_some(contents)
    }

    /// The marker is the last byte. To be checked, the rest has to land before it.
    fn put_marked(&self, number: u64) -> Result<()> {
        let (api, last) = (self.worker.api, self.receiver.length - 1);
        let (endpoint, key, remote) = (self.endpoint, self.key, self.remote);
        // SAFETY: the handles are live, both sides' memory is that long, and the last put has ended.
        unsafe {
            let marker = self.source.start.add(last);
            marker.write(payload::marker(number));
            self.outgoing.start(self.checked(Contents::Outgoing(number)), |view, param| {
                (api.ucp_put_nbx)(endpoint, view.start, view.count, remote, key, param)
            });
            if self.spec.check {
                require((api.ucp_worker_fence)(self.worker.handle), "fence")?;
                let put = (api.ucp_put_nbx)(
                    endpoint,
                    marker.cast(),
                    1,
                    remote + last as u64,
                    key,
                    &request_param(),
                );
                immediate(put)
                    .map(|status| require(status, "put"))
                    .transpose()?
                    .unwrap_or_else(|| (api.ucp_request_free)(put));
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn atomic(&self, opcode: ucp_atomic_op_t, operand: u64, number: u64) -> Result<()> {
        let (words, width) = (self.source.start.cast::<[u8; 8]>(), self.receiver.length);
        // SAFETY: the handles are live, and the memory has room for both words.
        unsafe {
            words.write(payload::word(operand, width));
            if opcode == UCP_ATOMIC_OP_CSWAP {
                words.add(1).write(payload::word(number + 1, width));
            }
            self.outgoing.start(None, |view, param| {
                (self.worker.api.ucp_atomic_op_nbx)(
                    self.endpoint,
                    opcode,
                    view.start,
                    1,
                    self.remote,
                    self.key,
                    param,
                )
            });
            if self.spec.check && self.test.operation != Operation::Add {
                self.wait(|| self.outgoing.in_flight() == 0)?;
                payload::verify_count(&words.add(1).read()[..width], number)?;
            }
        }
        Ok(())
    }

    /// Reads the stream in the library's memory, up to the end of that message.
    fn take_stream_data(&mut self, number: u64) -> Result<()> {
        let (api, size) = (self.worker.api, self.receiver.length as u64);
        while self.stream_bytes < (number + 1) * size {
            let (mut data, mut length) = (null_mut::<c_void>(), 0);
            self.wait(|| {
                if data.is_null() {
                    // SAFETY: the endpoint is open.
                    data = unsafe { (api.ucp_stream_recv_data_nb)(self.endpoint, &mut length) };
                }
                !data.is_null()
            })?;
            immediate(data).map(|status| require(status, "read the stream")).transpose()?;
            // SAFETY: the data has that length until it is released.
            let mut rest = unsafe { slice::from_raw_parts(data.cast::<u8>(), length) };
            while self.spec.check && !rest.is_empty() {
                let at = self.stream_bytes + (length - rest.len()) as u64;
                let (part, later) = rest.split_at(rest.len().min((size - at % size) as usize));
                self.receiver.flow.verify(part, at / size, (at % size) as usize);
                rest = later;
            }
            self.stream_bytes += length as u64;
            // SAFETY: the data is not used again.
            unsafe { (api.ucp_stream_data_release)(self.endpoint, data) };
        }
        Ok(())
    }

    fn target_bytes(&self) -> &[u8] {
        // SAFETY: the memory is that long, and it is read only while the peer waits for us.
        unsafe { slice::from_raw_parts(self.target.start, self.receiver.length) }
    }
}

impl Bench for ThreadContext {
    #[inline(always)]
    fn send(&mut self, number: u64) -> Result<()> {
        if self.outgoing.in_flight() >= self.window {
            self.wait(|| self.outgoing.in_flight() < self.window)?;
        }
        let (api, endpoint, key, remote) = (self.worker.api, self.endpoint, self.key, self.remote);
        let operation = self.test.operation;
        let contents = match operation {
            Operation::Put if self.test.ping_pong => return self.put_marked(number),
            Operation::Add | Operation::FetchAdd => {
                return self.atomic(UCP_ATOMIC_OP_ADD, 1, number);
            }
            Operation::Swap => return self.atomic(UCP_ATOMIC_OP_SWAP, number + 1, number),
            Operation::CompareSwap => return self.atomic(UCP_ATOMIC_OP_CSWAP, number, number),
            Operation::Get => Contents::Incoming(0),
            _ => Contents::Outgoing(number),
        };
        // SAFETY: the handles are live, and the view lasts until the operation has ended.
        self.outgoing.start(self.checked(contents), |view, param| unsafe {
            let (data, count, header) = (view.start, view.count, &self.header);
            match operation {
                Operation::Tag => (api.ucp_tag_send_nbx)(endpoint, data, count, TAG, param),
                Operation::TagSync => {
                    (api.ucp_tag_send_sync_nbx)(endpoint, data, count, TAG, param)
                }
                Operation::Stream => (api.ucp_stream_send_nbx)(endpoint, data, count, param),
                Operation::Am => (api.ucp_am_send_nbx)(
                    endpoint,
                    AM_ID,
                    header.as_ptr().cast(),
                    header.len(),
                    data,
                    count,
                    param,
                ),
                Operation::Get => (api.ucp_get_nbx)(endpoint, data, count, remote, key, param),
                _ => {
                    if self.spec.check {
                        (api.ucp_worker_fence)(self.worker.handle);
                    }
                    (api.ucp_put_nbx)(endpoint, data, count, remote, key, param)
                }
            }
        });
        self.outgoing.health()
    }

    #[inline(always)]
    fn receive(&mut self, number: u64) -> Result<()> {
        let (api, worker, flow) = (self.worker.api, self.worker.handle, &self.receiver.flow);
        let (operation, mask) =
            (self.test.operation, if self.spec.wildcard { 0 } else { u64::MAX });
        match operation {
            Operation::Am => return self.wait(|| flow.ended.get() > number),
            Operation::Put => {
                let last = self.receiver.length - 1;
                // SAFETY: the byte lies in memory that lives as long as the thread context.
                let marker = unsafe { AtomicU8::from_ptr(self.target.start.add(last)) };
                self.wait(|| marker.load(Ordering::Acquire) == payload::marker(number))?;
                return if self.spec.check {
                    payload::verify(&self.target_bytes()[..last], number, 0)
                } else {
                    Ok(())
                };
            }
            Operation::Stream if self.spec.stream_mode == StreamMode::RecvData => {
                return self.take_stream_data(number);
            }
            Operation::Tag | Operation::TagSync if self.spec.unexpected => {
                let mut info = ucp_tag_recv_info_t { sender_tag: 0, length: 0 };
                self.wait(|| {
                    // SAFETY: the worker is live.
                    !unsafe { (api.ucp_tag_probe_nb)(worker, TAG, mask, 0, &mut info) }.is_null()
                })?;
            }
            _ => {}
        }
        if flow.in_flight() >= self.window {
            self.wait(|| flow.in_flight() < self.window)?;
        }
        // SAFETY: the handles are live, and the view lasts until the operation has ended.
        flow.start(self.checked(Contents::Incoming(number)), |view, param| unsafe {
            match operation {
                Operation::Stream => {
                    (api.ucp_stream_recv_nbx)(self.endpoint, view.start, view.count, &mut 0, param)
                }
                _ => (api.ucp_tag_recv_nbx)(worker, view.start, view.count, TAG, mask, param),
            }
        });
        flow.health()
    }

    #[inline(always)]
    fn await_receives(&mut self) -> Result<()> {
        self.wait(|| self.receiver.flow.in_flight() == 0)
    }

    fn flush(&mut self) -> Result<()> {
        self.wait(|| self.outgoing.in_flight() == 0)?;
        let mut spinner = Spinner::default();
        // SAFETY: the endpoint is open.
        require(
            unsafe { self.worker.flush(self.endpoint, false, || spinner.spin()) },
            "reach the peer",
        )
    }

    fn idle(&mut self) -> Result<()> {
        let (Worker { api, handle, .. }, mut events) = (&self.worker, -1);
        if self.worker.progress() || !self.sleeps {
            return Ok(());
        }
        // SAFETY: the worker is live, and so is the one descriptor that is polled.
        unsafe {
            if (api.ucp_worker_get_efd)(*handle, &mut events) == UCS_OK
                && (api.ucp_worker_arm)(*handle) == UCS_OK
            {
                // The end of a phase is no event of the worker's, so the sleep is short.
                let entry = PollFd::from_borrowed_fd(BorrowedFd::borrow_raw(events), PollFlags::IN);
                _ = poll(&mut [entry], Some(&Timespec { tv_sec: 0, tv_nsec: 1_000_000 }));
            }
        }
        Ok(())
    }

    fn verify_target(&self, count: u64) -> Result<()> {
        payload::verify_target(self.test, self.target_bytes(), count)
    }

    fn close(&mut self) -> bool {
        // SAFETY: both are live, and neither is used again. The peer may have closed first.
        unsafe {
            if !self.key.is_null() {
                (self.worker.api.ucp_rkey_destroy)(self.key);
            }
            self.worker.flush(self.endpoint, true, std::thread::yield_now);
        }
        true
    }
}
