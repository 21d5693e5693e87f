//! A current bindgen, for the build script of rdma-sys.

pub use current::*;
