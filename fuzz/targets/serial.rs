#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| ferrolane_fuzz_bodies::serial(bytes));
