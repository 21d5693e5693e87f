//! Two pseudo-terminals with a noisy cable between them, to try a serial line without hardware.
//!
//! `noisy_cable ODDS SEED` prints the two paths, damages one byte in ODDS until its input ends, and
//! then says how many those were.
#![allow(unsafe_code)]

#[path = "../tests/support/cable.rs"]
mod cable;

use std::sync::atomic::Ordering::SeqCst;

fn main() -> Result<(), &'static str> {
    let numbers: Result<Vec<usize>, _> = std::env::args().skip(1).map(|n| n.parse()).collect();
    let Ok(&[odds, seed]) = numbers.as_deref() else {
        return Err("pass two numbers, as in: noisy_cable 1000 1");
    };
    let cable = cable::Cable::new(seed as u64);
    cable.state.odds.store(odds, SeqCst);
    println!("{} {}", cable.device(0), cable.device(1));
    std::io::stdin().lines().for_each(drop);
    let (damaged, carried) = (cable.state.damaged.load(SeqCst), cable.state.carried.load(SeqCst));
    let dropped = damaged / 2;
    println!(
        "{damaged} of {carried} bytes damaged: {} corrupted, {dropped} dropped",
        damaged - dropped
    );
    Ok(())
}
