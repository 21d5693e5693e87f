//! The UCP tests, through the C ABI.

mod flow;
mod receiver;
mod thread_context;

use anyhow::{Result, ensure};
use ferrolane_tools::abi::*;
use ferrolane_tools::ucp::{Context, ContextParams};

use self::thread_context::ThreadContext;
use crate::Outcome;
use crate::catalog::Operation;
use crate::meter::Figures;
use crate::runner::Runner;
use crate::spec::WaitMode;

fn features(runner: &Runner) -> u64 {
    let wakeup = runner.spec.wakeup || runner.spec.wait_mode == WaitMode::Sleep;
    let feature = match runner.test.operation {
        Operation::Tag | Operation::TagSync => UCP_FEATURE_TAG,
        Operation::Stream => UCP_FEATURE_STREAM,
        Operation::Am => UCP_FEATURE_AM,
        Operation::Put | Operation::Get => UCP_FEATURE_RMA,
        _ if runner.spec.length() == 4 => UCP_FEATURE_AMO32,
        _ => UCP_FEATURE_AMO64,
    };
    feature | if wakeup { UCP_FEATURE_WAKEUP } else { 0 }
}

pub fn perform(runner: &Runner) -> Result<Outcome> {
    let Runner { spec, test, control, .. } = *runner;
    let (features, shared_by_threads) = (features(runner), spec.threads > 1);
    let context =
        Context::new(&ContextParams { features, shared_by_threads, ..Default::default() })?;
    let threads = (0..spec.threads).map(|_| ThreadContext::new(&context, spec, test));
    let mut threads = threads.collect::<Result<Vec<_>>>()?;
    let peer_infos =
        control.swap(threads.iter().map(ThreadContext::peer_info).collect::<Result<_>>()?)?;
    // Each waits for its lanes, so both sides go through their threads in the same order.
    for (state, peer_info) in threads.iter_mut().zip(&peer_infos) {
        state.connect(peer_info, control)?;
    }
    let lanes = threads[0].lanes()?;
    ensure!(
        !spec.passive_target || !lanes.iter().any(|lane| lane.starts_with("tcp/")),
        "over TCP the target has to progress; leave out -o"
    );
    let figures = std::thread::scope(|scope| {
        let (first, others) = threads.split_first_mut().expect("there is at least one thread");
        let others = (1..)
            .zip(others)
            .map(|(thread, state)| scope.spawn(move || runner.work(thread, state)));
        let others: Vec<_> = others.collect();
        let first = runner.work(0, first);
        let others = others.into_iter().map(|thread| thread.join().expect("a panic aborts"));
        std::iter::once(first).chain(others).collect::<Vec<_>>()
    });
    Ok(Outcome { figures: Figures::combine(&figures), lanes })
}
