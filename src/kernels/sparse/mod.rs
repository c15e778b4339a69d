//! Sets of rows, and the loops that gather, sum and reduce rows.
//!
//! Ids are checked as they are copied out of their array, so no kernel indexes by memory that another
//! library could change meanwhile.

mod ids;
mod lines;
mod product;
pub(super) mod row_map;
mod rows;
mod sort;
mod sum;

pub use ids::{Ids, nonzero_rows};
pub use lines::Lines;
pub use product::Product;
pub use row_map::RowMap;
pub use rows::Rows;
pub use sort::sort_by_row;
pub(super) use sum::RowBuffers;
pub use sum::sum_rows;

use crate::error::{Result, error};

/// An empty list with room for `count` items, or an error if there is not enough memory.
pub fn list_for<T>(count: usize) -> Result<Vec<T>> {
    let mut list = Vec::new();
    list.try_reserve_exact(count).map_err(|_| error!(Memory, "out of memory: cannot list {count} items"))?;
    Ok(list)
}

/// Collects with [`list_for`].
pub fn list_of<T>(items: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let mut list = list_for(items.len())?;
    list.extend(items);
    Ok(list)
}
