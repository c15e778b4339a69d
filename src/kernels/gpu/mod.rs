//! Loops over device memory. Each `.cu` file has its PTX beside it, which `make generate` regenerates.
//!
//! The views here hold device addresses. Their maker has already made the stream wait for earlier uses of that memory.

mod copy;
mod elementwise;
mod operands;
mod optimizer;
mod sum_rows;

pub use copy::copy;
pub use elementwise::{arange, cast, fill, map};
#[cfg(test)]
pub use optimizer::RULES;
pub use optimizer::update;
pub use sum_rows::{sum_rows, write_rows};

use crate::device::cuda::Gpu;
use crate::error::Result;

/// Loads every kernel, so that no launch has to.
pub fn load_all(gpu: &Gpu) -> Result<()> {
    [copy::load, elementwise::load, optimizer::load, sum_rows::load].into_iter().try_for_each(|load| load(gpu))
}

/// The constants that the CUDA sources share with Rust, for `make generate`.
#[cfg(test)]
pub const CONSTANTS: [(&str, usize); 4] = [
    ("OPERANDS", super::blocks::OPERANDS),
    ("MAX_RANK", crate::layout::MAX_RANK),
    ("LISTED_SOURCES", sum_rows::LISTED_SOURCES),
    ("POSITION_BITS", super::sparse::row_map::POSITION_BITS as usize),
];
