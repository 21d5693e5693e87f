//! The parts of the API that a context asks for, numbered as `ucp_feature` is.

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub struct Features: u64 {
        const TAG = 1;
        const RMA = 1 << 1;
        const AMO32 = 1 << 2;
        const AMO64 = 1 << 3;
        const WAKEUP = 1 << 4;
        const STREAM = 1 << 5;
        const AM = 1 << 6;
    }
}
