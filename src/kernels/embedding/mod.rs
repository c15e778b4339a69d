//! The loops of an embedding table, over float32 rows on the host.
//!
//! Pooling and the gradient of a row are both weighted sums of scattered rows, so [`RowSums`] serves both.

mod initial;
mod step;
mod sums;

pub use initial::normal_row;
pub use step::RowStep;
pub use sums::{RowSums, Term};

/// How many rows of `width` make one piece of a parallel loop.
pub fn rows_in_piece(width: usize) -> usize {
    (8192 / width).max(1)
}
