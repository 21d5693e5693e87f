//! A worker on the tools' own copy of the backend, for what the C API does not show.
#![allow(unsafe_code)]

use std::ops::Deref;
use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow, bail};
use ferrolane::internal::config::Config;
use ferrolane::internal::{Context, Endpoint, ErrorMode, Features, Host, Worker, WorkerParams};
use ferrolane_core::wire::Address;
use ferrolane_core::{Extension, Options, Ref, Request, Started, Status, flush};

pub trait Explain<T> {
    fn or_cannot(self, action: &str) -> Result<T>;
}

impl<T> Explain<T> for std::result::Result<T, Status> {
    fn or_cannot(self, action: &str) -> Result<T> {
        self.map_err(|status| anyhow!("cannot {action}: {status}"))
    }
}

/// The user's settings, with some of them replaced.
pub fn config(changes: &[(&str, &str)]) -> Result<Config> {
    let mut config = Config::read(None, None).or_cannot("read the configuration")?;
    for (name, value) in changes {
        config.modify(name, value).ok().with_context(|| format!("'{value}' is no valid {name}"))?;
    }
    Ok(config)
}

pub fn context(config: Config) -> Result<Arc<Context>> {
    let features = Features::all() - Features::WAKEUP;
    Context::new(config, features, Extension::default()).or_cannot("create a context")
}

pub struct Node(Ref<Worker>);

impl Node {
    pub fn new(config: Config) -> Result<Node> {
        let context = context(config)?;
        // SAFETY: the tools close no endpoint, and use none after its node.
        let worker =
            unsafe { ferrolane::internal::worker::create(&context, WorkerParams::default()) };
        Ok(Node(worker.or_cannot("create a worker")?))
    }

    /// Returns once there is a lane. `meanwhile` progresses the other end, if that is ours too.
    pub fn connect(&self, to: &Address, mut meanwhile: impl FnMut()) -> Result<Ref<Endpoint>> {
        let mode = ErrorMode { handles_errors: true, failover: false };
        let endpoint =
            ferrolane::internal::endpoint::connect(self, to, mode).or_cannot("connect")?;
        let status = match flush::endpoint(endpoint, &Options::default()) {
            Started::Finished(report) => report.status,
            Started::Pending(handle) => {
                // SAFETY: the handle was just returned, and is released below.
                let request = unsafe { Request::<Host>::from_handle(handle) };
                while request.status() == Some(Status::IN_PROGRESS) {
                    self.progress();
                    meanwhile();
                    std::thread::yield_now();
                }
                let status = request.report().status;
                // SAFETY: this is the only handle to the request, and it is not used again.
                unsafe { Request::release(request, false) };
                status
            }
        };
        while status == Status::OK && endpoint.caps().is_none() && endpoint.refusal().is_none() {
            self.progress();
            meanwhile();
            std::thread::yield_now();
        }
        if let Some(status) = endpoint.refusal().or(status.is_error().then_some(status)) {
            bail!("cannot connect: {status}");
        }
        Ok(endpoint)
    }
}

impl Deref for Node {
    type Target = Worker;

    fn deref(&self) -> &Worker {
        &self.0
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        // SAFETY: the worker is this node's, and the tools keep no endpoint beyond its node.
        unsafe { ferrolane::internal::worker::destroy(self.0) };
    }
}
