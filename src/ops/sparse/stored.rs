//! Reads and writes a dense array at the positions that a sparse array stores.

use crate::error::Result;
use crate::kernels::sparse::Rows;
use crate::kernels::{self, Element, Function, Selection, gpu};
use crate::layout::Dims;
use crate::ndarray::sparse::{Entries, Format};
use crate::ndarray::{Dense, Overwrite, compute, compute_elementwise, compute_on_gpu};
use crate::ops::launch;

/// What `dense`, broadcast to `shape`, holds at the `rows` of that shape's table. The result is only to be read.
pub fn gather(dense: &Dense, format: Format, shape: &[i64], rows: &Rows) -> Result<Dense> {
    let (depth, whole) = (format.depth(), dense.broadcast_to(shape)?);
    // An axis along which one element repeats is cut to that element, so that no repeat is copied.
    let mut repeating = (0..shape.len()).filter(|&axis| shape[axis] > 1 && whole.layout().strides()[axis] == 0);
    let distinct = repeating.try_fold(whole.clone(), |array, axis| array.narrow(axis, 0..1))?;
    let selected = if distinct.shape()[..depth].iter().all(|extent| *extent == 1) {
        distinct.reshape_or_copy(&format.table_shape(distinct.shape()))?
    } else if distinct.context().is_gpu() {
        let (height, pitch) = (distinct.shape()[0], format.pitch(distinct.shape()));
        let position = |(row, column): (i64, i64)| (row.min(height - 1) * pitch + column.min(pitch - 1)) as usize;
        let table = Entries::whole(distinct.reshape_or_copy(&format.table_shape(distinct.shape()))?);
        table.values_at(rows.coordinates(format.pitch(shape)).map(position), distinct.context())?
    } else {
        let source_shape: Dims = shape[..depth].iter().chain(&distinct.shape()[depth..]).copied().collect();
        let selected =
            Dense::empty(&format.values_shape(&source_shape, rows.len()), distinct.scalar()?, distinct.context())?;
        let rows = rows.clone();
        compute(&[&distinct.broadcast_to(&source_shape)?], Overwrite(&selected), move |table, selected| {
            Selection::at_positions(table[0], depth, &rows).map(|selection| selection.gather(&selected[0]))
        })?;
        selected
    };
    selected.broadcast_to(&format.values_shape(shape, rows.len()))
}

/// Sets `out` to `function` of a sparse array and `other`, of which the sparse one is argument number `index`.
///
/// `stored` has the contiguous results for the sparse array's own positions, and elsewhere that argument is 0. So
/// adding to `other` in place touches only those positions.
pub fn combine(
    function: Function,
    index: usize,
    (format, stored): (Format, Entries),
    other: &Dense,
    out: &Dense,
) -> Result<()> {
    let Entries { rows, values } = stored;
    let mut zero = [None; 3];
    zero[index] = Some(Element::new(0).cast(out.scalar()?));
    let adds_zero = function == Function::Add || (function == Function::Sub && index == 1);
    let is_rest_in_place = adds_zero && other.is_same_array(out);
    if out.context().is_gpu() {
        let table = out.contiguous_on(out.context())?;
        if !is_rest_in_place {
            launch::map_with_constants(function, zero, &[other], &table)?;
        }
        compute_on_gpu(&[&values], &[&table.reshape(&format.table_shape(out.shape()))?], |launch| {
            gpu::write_rows(launch, rows)
        })?;
        return launch::copy(&table, out);
    }
    // Both steps are one kernel, so that no failure or interrupt can come between them.
    compute_elementwise(&[other, &values], Overwrite(out), move |inputs, out| {
        let selection = Selection::at_positions(*out[0], format.depth(), &rows)?;
        if !is_rest_in_place {
            kernels::map(function, &zero, &inputs[..1], &out[0]);
        }
        selection.scatter(&inputs[1], &out[0]);
        Ok(())
    })
}
