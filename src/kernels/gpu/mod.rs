//! Loops over device memory. Each `.cu` file has its PTX beside it, which `make ptx` regenerates.
//!
//! The views here hold device addresses. Whoever made them has ordered the stream against that memory.

mod copy;

pub use copy::copy;
