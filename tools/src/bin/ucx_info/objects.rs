//! UCP objects, as the installed library describes them.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::ptr::null_mut;

use anyhow::{Result, ensure};
use ferrolane_tools::abi::UCS_THREAD_MODE_SINGLE;
use ferrolane_tools::native;
use ferrolane_tools::ucp::{Context, ContextParams, Worker, require};

use crate::{Options, Placement, protocols};

/// Prints what `describe` writes to a C stream. The library writes nothing if it refuses.
fn relay(describe: impl FnOnce(*mut libc::FILE)) -> Result<()> {
    let (mut buffer, mut length) = (null_mut(), 0);
    // SAFETY: once the stream is closed, the buffer has that length, and is ours to free.
    unsafe {
        let stream = libc::open_memstream(&mut buffer, &mut length);
        ensure!(!stream.is_null(), "there is no memory for a description");
        describe(stream);
        libc::fclose(stream);
        print!("{}", String::from_utf8_lossy(std::slice::from_raw_parts(buffer.cast(), length)));
        libc::free(buffer.cast());
    }
    ensure!(length > 0, "the library gave no description");
    Ok(())
}

pub fn print(options: &Options) -> Result<()> {
    let (features, transports) = (options.features.unwrap_or_default(), options.transports());
    let context = Context::new(&ContextParams {
        features: features.bits,
        endpoints: options.endpoints,
        processes_per_node: options.processes,
        transports,
        shared_by_threads: false,
    })?;
    let api = context.api;
    if let Some(size) = options.memory.clone().map(CString::new).transpose()? {
        // SAFETY: all three are live.
        relay(|stream| unsafe { (api.ucp_mem_print_info)(size.as_ptr(), context.handle, stream) })?;
    }
    if options.context {
        // SAFETY: both are live.
        relay(|stream| unsafe { (api.ucp_context_print_info)(context.handle, stream) })?;
    }
    let new_worker = || Worker::new(&context, UCS_THREAD_MODE_SINGLE);
    let near = new_worker()?;
    if options.worker {
        // SAFETY: both are live.
        relay(|stream| unsafe { (api.ucp_worker_print_info)(near.handle, stream) })?;
    }
    if !options.endpoint {
        return Ok(());
    }
    let far = (options.placement != Placement::Own).then(new_worker).transpose()?;
    let address = far.as_ref().unwrap_or(&near).address(options.placement == Placement::Inter)?;
    let endpoint = near.connect(&address, features.handles_errors)?;
    let serve = || _ = far.as_ref().map(Worker::progress);
    // SAFETY: the endpoint is this worker's, and is closed last.
    unsafe {
        require(near.flush(endpoint, false, serve), "connect")?;
        relay(|stream| (api.ucp_ep_print_info)(endpoint, stream))?;
        near.flush(endpoint, true, serve);
    }
    let changes = Vec::from_iter(transports.map(|transports| ("TLS", transports)));
    protocols::print(&native::config(&changes)?, options.placement, features.bits)
}
