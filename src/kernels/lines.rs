//! Runs a function on each line of an array: the elements along its last axis.

use std::slice;

use parking_lot::Mutex;

use super::number::Number;
use super::{View, ViewMut, parallel};
use crate::error::Result;

/// Calls `work` with each line's number, its elements in `input`, and its elements in `out`.
///
/// Both arrays are [packed](View::packed), lie apart, and differ at most in the extent of their last axis. Each thread
/// gets its own `work` from `start`, which may allocate. `cost` is the time for one element, as the bytes that could be
/// copied meanwhile.
pub fn for_each_line<T: Number, U: Number, Work: FnMut(usize, &[T], &mut [U])>(
    input: &View,
    out: &ViewMut,
    cost: usize,
    start: impl Fn() -> Result<Work> + Sync,
) -> Result<()> {
    if out.layout().is_empty() {
        return Ok(());
    }
    let (elements, len, out_len) = (input.as_slice::<T>(), line_length(input), line_length(out));
    let outcome = Mutex::new(Ok(()));
    parallel::for_each_range(out.layout().size() / out_len, cost.saturating_mul(len), &|lines| match start() {
        Ok(mut work) => lines.for_each(|line| {
            // SAFETY: a line of the writable output that no other thread has.
            let results = unsafe { slice::from_raw_parts_mut(out.packed::<U>().add(line * out_len), out_len) };
            work(line, &elements[line * len..][..len], results);
        }),
        Err(error) => *outcome.lock() = Err(error),
    });
    outcome.into_inner()
}

pub fn line_length(view: &View) -> usize {
    view.layout().shape().last().map_or(1, |extent| *extent as usize)
}
