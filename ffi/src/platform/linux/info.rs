//! Descriptions of objects, for people. Every line starts with `#`.

use std::ffi::c_char;

use ferrolane::internal::config::parse_size;
use ferrolane::internal::{Placement, Region, endpoint};
use ferrolane_core::regions::Rights;
use ferrolane_core::{Result, Status};
use libc::FILE;

use crate::abi::*;
use crate::ucp::api_fn::{ApiFn, invalid};
use crate::ucp::lock::{needs_lock, with_worker};
use crate::ucs::c_text;

/// Consumers pass memory streams, which have no descriptor, so this has to be stdio.
unsafe fn print(api: ApiFn, stream: *mut FILE, title: &str, lines: &[String]) -> Result {
    if stream.is_null() {
        return Err(invalid!(api, "stream is NULL; pass an open stream, such as stdout"));
    }
    let body: String = lines.iter().map(|line| format!("#{line}\n")).collect();
    let text = format!("#\n# {title}\n#\n{body}#\n");
    // SAFETY: the pointer and length are those of a live string, and the stream is open.
    unsafe { libc::fwrite(text.as_ptr().cast(), 1, text.len(), stream) };
    Ok(())
}

fn fact(name: &str, value: impl std::fmt::Display) -> String {
    format!("{name:>20}: {value}")
}

/// Lists the context's transports and devices, in the shape that Open MPI and UCXX parse.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_context_print_info(context: ucp_context_h, stream: *mut FILE) {
    // SAFETY: both are null or valid.
    ApiFn("ucp_context_print_info").or_default(|api| unsafe {
        let context = api.object(context)?;
        let mut lines = vec![fact("library", concat!("Ferrolane ", env!("CARGO_PKG_VERSION")))];
        lines.extend(context.shared.resources().iter().enumerate().map(|(index, resource)| {
            let place = format!("{}/{}", resource.transport, resource.device);
            format!("      resource {index:<2} :  md {index:<2} dev {index:<2} flags -- {place}")
        }));
        print(api, stream, &format!("UCP context '{}'", context.name), &lines)
    })
}

/// Describes a worker and what it holds.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_worker_print_info(worker: ucp_worker_h, stream: *mut FILE) {
    // SAFETY: both are null or valid.
    ApiFn("ucp_worker_print_info").or_default(|api| unsafe {
        let worker = api.object(worker)?;
        let host = &worker.platform;
        with_worker(&worker, || {
            let lines = [
                fact("address", format_args!("{} bytes", host.address(false).pack().len())),
                fact(
                    "threads",
                    if needs_lock(&worker) { "several at once" } else { "one at a time" },
                ),
                fact("lanes", worker.lane_count()),
                fact("unexpected data", format_args!("{} bytes", worker.unexpected_bytes())),
            ];
            print(api, stream, &format!("UCP worker '{}'", host.name), &lines)
        })
    })
}

/// Describes an endpoint's lanes, and the size at which its sends turn to rendezvous.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_ep_print_info(ep: ucp_ep_h, stream: *mut FILE) {
    // SAFETY: both are null or valid.
    ApiFn("ucp_ep_print_info").or_default(|api| unsafe {
        let endpoint = api.object(ep)?;
        let worker = endpoint.worker();
        with_worker(&worker, || {
            let mut lines = vec![fact("status", endpoint.refusal().unwrap_or(Status::OK))];
            for (index, (transport, device)) in endpoint::transports(&endpoint).iter().enumerate() {
                let [transport, device] = [transport, device].map(|name| name.to_string_lossy());
                lines.push(fact(&format!("lane[{index}]"), format_args!("{transport}/{device}")));
            }
            lines.extend(endpoint.caps().map(|caps| match caps.contiguous_tag_thresh() {
                usize::MAX => fact("rendezvous", "only on request"),
                bytes => fact("rendezvous", format_args!("from {bytes} bytes")),
            }));
            print(
                api,
                stream,
                &format!("UCP endpoint '{}'", super::name::of_endpoint(&endpoint)),
                &lines,
            )
        })
    })
}

/// Allocates memory as `mem_spec` says, such as "32768" or "1m,host", describes it and frees it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ucp_mem_print_info(
    mem_spec: *const c_char,
    context: ucp_context_h,
    stream: *mut FILE,
) {
    // SAFETY: each is null or valid.
    ApiFn("ucp_mem_print_info").or_default(|api| unsafe {
        let (spec, context) = (c_text::text(mem_spec), api.object(context)?);
        let (size, kind) = spec.split_once(',').unwrap_or((&spec, "host"));
        let length = parse_size(size.trim())
            .map_err(|_| invalid!(api, "'{size}' is not a size; write it like 32768 or 1m"))?;
        if !kind.trim().eq_ignore_ascii_case("host") {
            let why = format_args!("Ferrolane has no '{kind}' memory; ask for host memory");
            return Err(api.refuse(Status::UNSUPPORTED, why));
        }
        let placement = Placement::default();
        let region = Region::allocate(&context.shared, length, placement, Rights::all())?;
        let lines = [
            fact("length", format_args!("{} bytes", region.length())),
            fact("local peers map it", if region.key().is_mappable() { "yes" } else { "no" }),
            fact("packed key", format_args!("{} bytes", region.key().pack().len())),
        ];
        print(api, stream, "UCP memory allocation", &lines)
    })
}
