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
pub use sum_rows::{sum_rows, write_rows};

use crate::device::cuda::Gpu;
use crate::error::Result;

/// Loads every kernel, so that no launch has to.
pub fn load_all(gpu: &Gpu) -> Result<()> {
    [copy::load, elementwise::load, optimizer::load, sum_rows::load].into_iter().try_for_each(|load| load(gpu))
}
