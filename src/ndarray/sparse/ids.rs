//! Reads row ids out of a caller's array.

use crate::context::Context;
use crate::dtype::Scalar;
use crate::error::{Result, ensure};
use crate::kernels::sparse::{Ids, Rows};
use crate::ndarray::{Dense, compute_now};

/// The distinct elements of `ids`, which may have any shape, numeric dtype and device. Each must be below `bound`.
pub fn distinct_rows(ids: &Dense, bound: i64) -> Result<Rows> {
    read_ids(ids, bound, "row id", |ids| ids.distinct())
}

/// As [`distinct_rows`], but keeps the order and the repeats of `ids`.
pub fn listed_rows(ids: &Dense, bound: i64) -> Result<Vec<i64>> {
    read_ids(ids, bound, "row id", |ids| ids.list())
}

/// Waits for `ids`, copies them to the host if need be, and passes them to `read`. Errors call each id a `noun`.
pub(super) fn read_ids<T>(
    ids: &Dense,
    bound: i64,
    noun: &'static str,
    read: impl FnOnce(Ids) -> Result<T>,
) -> Result<T> {
    let is_mask = ids.dtype() == Scalar::Bool.into();
    ensure!(!is_mask, Type, "each {noun} has dtype bool; pass the numbers themselves, and not a mask");
    let copy = ids.context().is_gpu().then(|| ids.duplicate(Context::CPU)).transpose()?;
    compute_now(&[copy.as_ref().unwrap_or(ids)], &[], |ids, _| read(Ids { view: ids[0], bound, noun }))
}
