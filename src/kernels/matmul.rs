//! Products of matrices. The `gemm` crate multiplies floats.

use std::slice;

use multiversion::multiversion;

use super::number::{Number, with_number};
use super::plan::Axis;
use super::{Plan, View, ViewMut, parallel};

/// The side of the part of a result that one thread computes at a time. It depends only on the shape, so that the
/// number of threads does not change how a sum is rounded.
fn tile_side(rows: usize, columns: usize) -> usize {
    if rows.max(columns) >= 1024 { 512 } else { 128 }
}

/// Sets each matrix of `out` to the product of those at the same index of `lhs` and `rhs`.
///
/// All three are aligned, lie apart, and have one working type and the same leading axes. `out` is contiguous, and for
/// integers so are the rows of `rhs`.
pub fn matmul(lhs: &View, rhs: &View, out: &ViewMut) {
    let views = [&**out, lhs, rhs];
    let [(out_batch, [rows, columns]), (lhs_batch, [lhs_rows, inner]), (rhs_batch, [rhs_rows, rhs_columns])] = views
        .map(|view| {
            let mut axes = view.axes();
            let [columns, rows] = [axes.pop(), axes.pop()].map(|axis| axis.expect("a matrix"));
            (axes, [rows, columns])
        });
    let batch_shape = &out.layout().shape()[..out_batch.len()];
    let is_like_out = |view: &&View| view.layout().shape().split_last_chunk::<2>().unwrap().0 == batch_shape;
    assert!(views.iter().all(|view| view.scalar() == out.scalar() && is_like_out(view)));
    assert!(views.iter().all(|view| view.data().addr().is_multiple_of(out.scalar().size())));
    assert_eq!(
        [rows, inner, columns].map(|axis| axis.extent),
        [lhs_rows, rhs_rows, rhs_columns].map(|axis| axis.extent)
    );
    assert!(out.layout().is_contiguous());
    if out.layout().is_empty() || inner.extent == 0 {
        return super::clear(out);
    }

    let join = |axes: [Axis<1>; 3]| Axis { extent: axes[0].extent, strides: axes.map(|axis| axis.strides[0]) };
    let batch = (0..out_batch.len()).map(|axis| join([out_batch[axis], lhs_batch[axis], rhs_batch[axis]]));
    let batch = Plan::in_order(views.map(|view| view.data().cast_mut()), batch.collect());
    let fixed = Axis { extent: 1, strides: [0] };
    let (rows, columns) = (join([rows, lhs_rows, fixed]), join([columns, fixed, rhs_columns]));
    let inner = Axis { extent: inner.extent, strides: [0, inner.strides[0], rhs_rows.strides[0]] };

    let side = tile_side(rows.extent, columns.extent);
    let (bands, tiles_in_band) = (rows.extent.div_ceil(side), columns.extent.div_ceil(side));
    let (height, width) = (side.min(rows.extent), side.min(columns.extent));
    // A byte is copied in about the time of eight multiplications.
    let cost = inner.extent.saturating_mul(height * width / 8 + (height + width) * out.scalar().size());
    let multiply: unsafe fn(Tile) = with_number!(out.scalar(), T => match T::SCALAR.is_float() {
        true => multiply_floats::<T>,
        false => multiply_integers::<T>,
    });
    parallel::for_each_range(batch.size() * bands * tiles_in_band, cost, &|tiles| {
        for tile in tiles {
            let (matrix, band) = (tile / tiles_in_band / bands, tile / tiles_in_band % bands);
            let (row, column) = (band * side, tile % tiles_in_band * side);
            batch.rows(matrix..matrix + 1, |matrix| {
                let start = columns.advance(rows.advance(matrix.start, row as isize), column as isize);
                let rows = Axis { extent: side.min(rows.extent - row), ..rows };
                let columns = Axis { extent: side.min(columns.extent - column), ..columns };
                // SAFETY: the tile was cut to lie within the checked views, and no other thread has it.
                unsafe { multiply(Tile { start, rows, columns, inner }) };
            });
        }
    });
}

/// A part of the result. The operands are the result, `lhs` and `rhs`.
struct Tile {
    start: [*mut u8; 3],
    rows: Axis<3>,
    columns: Axis<3>,
    inner: Axis<3>,
}

/// # Safety
///
/// The tile must lie within aligned operands of `T`, of which the first is writable and overlaps no other.
#[rustfmt::skip]
unsafe fn multiply_floats<T: Number>(Tile { start, rows, columns, inner }: Tile) {
    let [out, lhs, rhs] = start.map(<*mut u8>::cast::<T>);
    // The stride of an axis of extent 1 may be any number.
    let step = |axis: Axis<3>, operand: usize| match axis.extent {
        1 => 1,
        _ => axis.strides[operand] / size_of::<T>() as isize,
    };
    // SAFETY: the caller's promise. Each matrix is followed by its column stride and its row stride.
    unsafe {
        gemm::gemm(
            rows.extent, columns.extent, inner.extent,
            out, step(columns, 0), step(rows, 0), false,
            lhs, step(inner, 1), step(rows, 1),
            rhs, step(columns, 2), step(inner, 2),
            T::ZERO, T::ONE, false, false, false, gemm::Parallelism::None,
        );
    }
}

/// # Safety
///
/// As for [`multiply_floats`].
unsafe fn multiply_integers<T: Number>(Tile { start, rows, columns, inner }: Tile) {
    assert!(columns.extent == 1 || columns.strides[2] == size_of::<T>() as isize);
    for row in 0..rows.extent {
        let start = rows.advance(start, row as isize);
        // SAFETY: the caller's promise, and the rows of the result and of `rhs` are contiguous.
        unsafe {
            let sums = slice::from_raw_parts_mut(start[0].cast::<T>(), columns.extent);
            sums.fill(T::ZERO);
            for [_, factor, terms] in (0..inner.extent).map(|step| inner.advance(start, step as isize)) {
                add_multiple(sums, *factor.cast(), slice::from_raw_parts(terms.cast(), columns.extent));
            }
        }
    }
}

/// Adds `factor * terms` to `sums`.
#[multiversion(targets("x86_64+avx2"))]
pub(super) fn add_multiple<T: Number>(sums: &mut [T], factor: T, terms: &[T]) {
    for (sum, term) in sums.iter_mut().zip(terms) {
        *sum = sum.add(factor.mul(*term));
    }
}
