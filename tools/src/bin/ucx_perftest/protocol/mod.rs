//! The UCP tests, through the C ABI.

mod inbox;
mod ledger;
mod station;

use anyhow::{Result, ensure};
use ferrolane_tools::abi::*;
use ferrolane_tools::ucp::{Context, ContextParams};

use self::station::Station;
use crate::Outcome;
use crate::catalog::Operation;
use crate::crew::Crew;
use crate::meter::Figures;
use crate::spec::WaitMode;

fn features(crew: &Crew) -> u64 {
    let wakeup = crew.spec.wakeup || crew.spec.wait_mode == WaitMode::Sleep;
    let feature = match crew.test.operation {
        Operation::Tag | Operation::TagSync => UCP_FEATURE_TAG,
        Operation::Stream => UCP_FEATURE_STREAM,
        Operation::Am => UCP_FEATURE_AM,
        Operation::Put | Operation::Get => UCP_FEATURE_RMA,
        _ if crew.spec.length() == 4 => UCP_FEATURE_AMO32,
        _ => UCP_FEATURE_AMO64,
    };
    feature | if wakeup { UCP_FEATURE_WAKEUP } else { 0 }
}

pub fn perform(crew: &Crew) -> Result<Outcome> {
    let Crew { spec, test, control, .. } = *crew;
    let (features, shared_by_threads) = (features(crew), spec.threads > 1);
    let context =
        Context::new(&ContextParams { features, shared_by_threads, ..Default::default() })?;
    let stations = (0..spec.threads).map(|_| Station::new(&context, spec, test));
    let mut stations = stations.collect::<Result<Vec<_>>>()?;
    let cards = control.swap(stations.iter().map(Station::card).collect::<Result<_>>()?)?;
    // Each waits for its lanes, so both sides go through their stations in the same order.
    for (station, card) in stations.iter_mut().zip(&cards) {
        station.connect(card, control)?;
    }
    let lanes = stations[0].lanes()?;
    ensure!(
        !spec.passive_target || !lanes.iter().any(|lane| lane.starts_with("tcp/")),
        "over TCP the target has to progress; leave out -o"
    );
    let figures = std::thread::scope(|scope| {
        let (first, others) = stations.split_first_mut().expect("there is at least one thread");
        let others = (1..)
            .zip(others)
            .map(|(thread, station)| scope.spawn(move || crew.work(thread, station)));
        let others: Vec<_> = others.collect();
        let first = crew.work(0, first);
        let others = others.into_iter().map(|thread| thread.join().expect("a panic aborts"));
        std::iter::once(first).chain(others).collect::<Vec<_>>()
    });
    Ok(Outcome { figures: Figures::combine(&figures), lanes })
}
