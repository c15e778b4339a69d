//! C functions with which a binding implements NumPy's basic indexing, transposition and assignment.

use std::ffi::c_int;

use smallvec::SmallVec;

use super::args::{self, OutPtr};
use super::errors::{guard, guard_as};
use super::tables::ARRAYS;
use super::types::NDArrayHandle;
use super::views::new_view;
use crate::error::{Result, bail};
use crate::layout::Dims;
use crate::ndarray::Index;
use crate::observe::Category;
use crate::ops::launch;

/// What an `MXIndexItem` stands for, in Python's notation.
#[repr(i32)]
pub enum MXIndexKind {
    /// `begin`: fixes an axis and drops it. A negative position counts from the end.
    Position = 0,
    /// `begin:end:step`. Bounds are clamped, so `INT64_MIN` and `INT64_MAX` can stand for those left out.
    Slice = 1,
    /// `None`: adds an axis of extent 1.
    NewAxis = 2,
    /// `...`: keeps the axes that no other item names.
    Ellipsis = 3,
}

/// One item of a subscript. Fields that its kind does not name are ignored.
#[repr(C)]
pub struct MXIndexItem {
    /// An `MXIndexKind`.
    pub kind: c_int,
    pub begin: i64,
    pub end: i64,
    pub step: i64,
}

fn parse(&MXIndexItem { kind, begin, end, step }: &MXIndexItem) -> Result<Index> {
    Ok(match kind {
        _ if kind == MXIndexKind::Position as c_int => Index::Position(begin),
        _ if kind == MXIndexKind::Slice as c_int => Index::Slice { begin, end, step },
        _ if kind == MXIndexKind::NewAxis as c_int => Index::NewAxis,
        _ if kind == MXIndexKind::Ellipsis as c_int => Index::Ellipsis,
        _ => bail!(Value, "an item has kind {kind}; use one of MXIndexKind, 0 to 3"),
    })
}

/// Makes the view that NumPy's basic indexing gives. Axes after the last item are kept whole.
///
/// With no axis left, the view is a scalar in both shape modes. Free `*out` with `MXNDArrayFree`. It may
/// outlive `handle`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDArrayIndex(
    handle: NDArrayHandle,
    num_items: c_int,
    items: *const MXIndexItem,
    out: OutPtr<NDArrayHandle>,
) -> c_int {
    guard(|| {
        // SAFETY: `items` is NULL or has `num_items` items.
        let items = unsafe { args::list(items, num_items, "items") }?;
        let mut parsed = SmallVec::<[_; 4]>::new();
        items.iter().try_for_each(|item| parse(item).map(|item| parsed.push(item)))?;
        new_view(handle, out, |array| array.index(&parsed))
    })
}

/// Makes a view whose axis `i` is the array's axis `axes[i]`. A negative one counts from the end.
///
/// With `ndim` 0, the axes are reversed. Free `*out` with `MXNDArrayFree`. It may outlive `handle`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXNDArrayTranspose(
    handle: NDArrayHandle,
    ndim: c_int,
    axes: *const c_int,
    out: OutPtr<NDArrayHandle>,
) -> c_int {
    guard(|| {
        // SAFETY: `axes` is NULL or has `ndim` items.
        let axes = unsafe { args::dims(axes, ndim, "axes") }?;
        new_view(handle, out, |array| match ndim {
            0 => array.permute(&(0..array.shape().len() as i64).rev().collect::<Dims>()),
            _ => array.permute(&axes),
        })
    })
}

/// Makes a view of a whole dense array that refuses writes, as do its own views and exports.
///
/// Free `*out` with `MXNDArrayFree`. It may outlive `handle`, which stays as writable as it was.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayAsReadOnly(handle: NDArrayHandle, out: OutPtr<NDArrayHandle>) -> c_int {
    guard(|| new_view(handle, out, |array| Ok(array.as_read_only())))
}

/// Queues a copy between dense arrays of any contexts, as NumPy's `dst[...] = src`: it broadcasts and casts.
///
/// The arrays may overlap: the result is as if the source had been read first.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayAssign(handle_dst: NDArrayHandle, handle_src: NDArrayHandle) -> c_int {
    guard_as(Category::Copy, || {
        let (target, source) = (ARRAYS.get(handle_dst)?, ARRAYS.get(handle_src)?);
        let target = target.dense()?;
        target.check_writable()?;
        launch::copy(&source.dense()?.fit_to(target.shape())?, target)
    })
}
