//! Loops over device memory. Each `.cu` file has its PTX beside it, which `make ptx` regenerates.
//!
//! The views here hold device addresses. Whoever made them has ordered the stream against that memory.

mod copy;
mod elementwise;
mod operands;
mod optimizer;
mod sum_rows;

pub use copy::copy;
pub use elementwise::{arange, cast, fill, map};
pub use optimizer::update;
pub use sum_rows::sum_rows;
