mod wire;

pub use crate::base::testing::for_seeds;
