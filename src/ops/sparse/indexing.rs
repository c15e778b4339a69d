//! Slices and selected rows of a sparse array. Each costs as much as the rows that it spans store.

use super::{as_sparse, entries, result_context, run_on_dense_copies, set_output, set_output_as};
use crate::context::Context;
use crate::error::{Result, ensure};
use crate::kernels::sparse::{Rows, list_for, list_of};
use crate::kernels::{OutOfBounds, resolve_indices};
use crate::layout::{Dims, Layout};
use crate::ndarray::sparse::{Entries, Format, distinct_rows};
use crate::ndarray::{Array, Sparse, StorageType, compute_now};
use crate::ops::call::Call;
use crate::ops::indexing::{SliceRange, WHOLE_AXIS};

/// The indices that a slice keeps of one axis.
#[derive(Clone, Copy)]
struct Progression {
    first: i64,
    count: i64,
    step: i64,
}

impl Progression {
    fn new(extent: i64, (begin, end, step): SliceRange) -> Result<Self> {
        let (kept, first) = Layout::contiguous(&[extent])?.slice(0, begin, end, step)?;
        Ok(Self { first, count: kept.shape()[0], step })
    }

    /// The least range that holds all the indices.
    fn span(self) -> (i64, i64) {
        let last = self.first + (self.count - 1).max(0) * self.step;
        (self.first.min(last), self.first.max(last) + self.count.min(1))
    }

    /// Where `index` is in the slice, if it is kept.
    fn find(self, index: i64) -> Option<i64> {
        let distance = index - self.first;
        Some(distance / self.step).filter(|found| distance % self.step == 0 && (0..self.count).contains(found))
    }
}

/// With `may_be_sparse`, as in MXNet's `slice`, a block of a csr array is csr. Any other slice is dense.
pub fn slice(call: &Call, ranges: &[SliceRange], may_be_sparse: bool) -> Result<()> {
    let Some(data) = as_sparse(call.inputs[0]) else { return run_on_dense_copies(call) };
    let (format, all) = (data.format(), entries(call, 0)?);
    let is_sparse = may_be_sparse && format == Format::Csr && ranges.iter().all(|(_, _, step)| *step == 1);
    let (pitch, mut values) = (format.pitch(data.shape()), all.values);
    for (axis, &(begin, end, step)) in ranges.iter().enumerate().skip(format.depth()) {
        values = values.slice(axis, begin, end, step)?;
    }
    let slice_on = |axis| ranges.get(axis).copied().filter(|_| axis < format.depth()).unwrap_or(WHOLE_AXIS);
    let (rows, columns) = (Progression::new(data.shape()[0], slice_on(0))?, Progression::new(pitch, slice_on(1))?);

    let (low, high) = rows.span();
    let within = all.rows.positions_within(low * pitch..high * pitch);
    let new_row = |row: i64| Some(rows.find(row / pitch)? * columns.count + columns.find(row % pitch)?);
    let mut kept = list_for(within.len())?;
    kept.extend(within.clone().filter_map(|at| Some((new_row(all.rows.at(at))?, at - within.start))));
    // A negative step reverses the order.
    kept.sort_unstable();

    let spanned = Entries::whole(values.narrow(0, within.start as i64..within.end as i64)?);
    let values = spanned.values_at(kept.iter().map(|(_, at)| *at), result_context(call))?;
    let rows = Rows::from_ascending(list_of(kept.iter().map(|(row, _)| *row))?);
    set_output_as(call, is_sparse, format, Entries { rows, values })
}

/// As in MXNet, a vector of rows of a csr array is csr, and any other selection is dense.
pub fn take(call: &Call, axis: i64, mode: OutOfBounds) -> Result<()> {
    let (Array::Sparse(data), Array::Dense(indices), 0) =
        (call.inputs[0], call.inputs[1], call.input_type(0).axis(axis)?)
    else {
        return run_on_dense_copies(call);
    };
    let (format, all) = (data.format(), entries(call, 0)?);
    let selected = compute_now(&[&*indices.contiguous_on(Context::CPU)?], &[], |indices, _| {
        resolve_indices(&indices[0], data.shape()[0] as usize, mode)
    })?;
    let pitch = format.pitch(data.shape());

    let stored_in = |row: i64| all.rows.positions_within(row * pitch..(row + 1) * pitch);
    let count = selected.iter().map(|&row| stored_in(row).len()).sum();
    let (mut sources, mut new_rows) = (list_for(count)?, list_for(count)?);
    for (new_row, &row) in (0..).zip(&selected) {
        let positions = stored_in(row);
        sources.extend(positions.clone());
        new_rows.extend(positions.map(|position| all.rows.at(position) + (new_row - row) * pitch));
    }
    let context = result_context(call);
    let taken = Entries { rows: Rows::from_ascending(new_rows), values: all.values_at(sources.into_iter(), context)? };
    if indices.shape().len() == 1 {
        return set_output_as(call, format == Format::Csr, format, taken);
    }
    let flat_shape: Dims = [selected.len() as i64].iter().chain(&data.shape()[1..]).copied().collect();
    let rows = Sparse::from_entries(format, &flat_shape, taken)?.to_dense(context)?;
    set_output(call, Array::Dense(rows.reshape(&call.results[0].shape)?))
}

pub fn retain(call: &Call) -> Result<()> {
    let (data, found) = (call.inputs[0], call.inputs[0].storage_type());
    ensure!(found == StorageType::RowSparse, Type, "data is {found}, but it must be row_sparse");
    let wanted = call.dense(1).and_then(|indices| distinct_rows(indices, data.shape()[0]));
    let wanted = wanted.map_err(|error| error.about(call.input_type(1).name))?;
    set_output_as(call, true, Format::RowSparse, entries(call, 0)?.retain(&wanted, result_context(call))?)
}
