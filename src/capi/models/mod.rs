//! The C functions for saved models, symbols, executors and data iterators.

mod executor_arguments;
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

use std::ffi::c_int;

use super::args::{StrPtr, dims, list};
use super::tables::ARRAYS;
use super::types::NDArrayHandle;
use crate::dtype::Scalar;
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
/// Each list comes with its name for messages.
///
/// # Safety
///
/// Unless `count` is 0, `starts` must be NULL or hold `count + 1` items, and `extents` be NULL or hold as many as the
/// last of those says.
unsafe fn shapes<I: Copy + Into<i64>, E: Copy + Into<i64>>(
    count: u32,
    (starts, starts_name): (*const I, &str),
    (extents, extents_name): (*const E, &str),
) -> Result<Vec<Dims>> {
    // SAFETY: this function requires the same.
    let starts = unsafe { list(starts, if count == 0 { 0 } else { u64::from(count) + 1 }, starts_name) }?;
    let ranges: Vec<(i64, i64)> = starts.windows(2).map(|pair| (pair[0].into(), pair[1].into())).collect();
    for &(start, end) in &ranges {
        ensure!(
            (0..=end).contains(&start),
            Value,
            "{starts_name} must not decrease or be negative, but a shape starts at {start} and ends at {end}"
        );
    }
    // SAFETY: this function requires the same, and every range lies within the list.
    unsafe {
        let extents = list(extents, ranges.last().map_or(0, |last| last.1), extents_name)?;
        ranges
            .into_iter()
            .map(|(start, end)| dims(extents[start as usize..].as_ptr(), end - start, "a shape"))
            .collect()
    }
}

/// Reads the arguments `provided_arg_dtype_names` and `provided_arg_dtypes`.
///
/// # Safety
///
/// Each list must be NULL, or hold `count` items.
unsafe fn named_dtypes<'a, C: FromIterator<(&'a str, Scalar)>>(
    count: u32,
    names: *const StrPtr<'a>,
    flags: *const c_int,
) -> Result<C> {
    // SAFETY: this function requires the same.
    let (names, flags) =
        unsafe { (texts(names, count, "provided_arg_dtype_names")?, list(flags, count, "provided_arg_dtypes")?) };
    names.into_iter().zip(flags).map(|(name, &flag)| Ok((name, Scalar::from_flag(flag)?))).collect()
}
