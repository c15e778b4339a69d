//! The C functions for saved models, symbols, executors and data iterators.

mod kept;

// The blank lines stop rustfmt from sorting these modules, whose order is the header's.
mod model;

mod predict;

mod lists;

mod symbols;

mod symbol_contents;

mod symbol_inference;

mod executors;

mod cached_ops;

mod iterators;

use super::args::{StrPtr, dims, list};
use super::tables::ARRAYS;
use super::types::NDArrayHandle;
use crate::error::{Result, ensure};
use crate::handle::Handle;
use crate::layout::Dims;
use crate::ndarray::Array;

pub fn live_handles() -> impl Iterator<Item = Handle> {
    let saved = model::MODELS.live().chain(predict::PREDICTORS.live()).chain(lists::LISTS.live());
    let bound = executors::EXECUTORS.live().chain(cached_ops::CACHED_OPS.live());
    saved.chain(symbols::SYMBOLS.live()).chain(bound).chain(iterators::ITERATORS.live())
}

/// The arrays of some handles. A message calls each `role` and its index.
pub fn arrays(handles: &[NDArrayHandle], role: &str) -> Result<Vec<Array>> {
    let get = |(index, &handle): (usize, &NDArrayHandle)| {
        let array = ARRAYS.get(handle).and_then(|array| array.array().cloned());
        array.map_err(|error| error.about(format_args!("{role} {index}")))
    };
    handles.iter().enumerate().map(get).collect()
}

/// # Safety
///
/// `start` must be NULL, or hold `count` items for `'a`.
unsafe fn texts<'a>(start: *const StrPtr<'a>, count: u32, name: &str) -> Result<Vec<&'a str>> {
    // SAFETY: this function requires the same.
    let items = unsafe { list(start, count, name) }?;
    items.iter().enumerate().map(|(index, text)| text.to_str(&format!("{name}[{index}]"))).collect()
}

/// Reads `count` shapes that lie one after another. Each starts where `starts` says, and ends where the next starts.
///
/// # Safety
///
/// Unless `count` is 0, `starts` must be NULL or hold `count + 1` items, and `extents` be NULL or hold all of them.
unsafe fn shapes<I: Copy + Into<i64>, E: Copy + Into<i64>>(
    count: u32,
    starts: *const I,
    extents: *const E,
) -> Result<Vec<Dims>> {
    // SAFETY: this function requires the same.
    let starts = unsafe { list(starts, if count == 0 { 0 } else { u64::from(count) + 1 }, "the shapes' starts") }?;
    let shape = |range: &[I]| {
        let (start, end): (i64, i64) = (range[0].into(), range[1].into());
        ensure!((0..=end).contains(&start), Value, "a shape starts at {start} and ends at {end}");
        ensure!(!extents.is_null() || start == end, Value, "the list of extents is NULL");
        // SAFETY: `extents` holds the items up to `end`.
        unsafe { dims(extents.wrapping_add(start as usize), end - start, "the list of extents") }
    };
    starts.windows(2).map(shape).collect()
}
