//! Slices and chosen rows of a sparse array. Each costs what the rows that it spans store.

use super::{deliver, deliver_as, deliver_entries, entries, input, on_dense_copies, result_context, sparse};
use crate::context::Context;
use crate::error::{Result, ensure};
use crate::kernels::resolve_indices;
use crate::kernels::sparse::{Rows, list_for, list_of};
use crate::layout::{Dims, Layout};
use crate::ndarray::sparse::{Entries, Format, distinct_rows};
use crate::ndarray::{Array, Sparse, StorageType, compute_now};
use crate::ops::call::Call;
use crate::ops::indexing::{Slices, bounds};

/// Python's `begin:end:step`.
type Slice = (Option<i64>, Option<i64>, i64);

/// The indices that a slice keeps of one axis.
#[derive(Clone, Copy)]
struct Kept {
    first: i64,
    count: i64,
    step: i64,
}

impl Kept {
    fn new(extent: i64, (begin, end, step): Slice) -> Result<Self> {
        let (kept, first) = Layout::contiguous(&[extent])?.slice(0, begin, end, step)?;
        Ok(Self { first, count: kept.shape()[0], step })
    }

    /// The least range that holds them all.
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

/// As in MXNet, a block of a csr array is csr, and any other slice is dense.
pub fn slice(call: &Call) -> Result<()> {
    let Some(data) = sparse(call.inputs[0]) else { return on_dense_copies(call) };
    let slices: Vec<_> = Slices::new(call.params)?.axes().collect();
    let is_block = slices.iter().all(|(_, _, step)| *step == 1);
    write_slice(call, data, &slices, is_block && data.format() == Format::Csr)
}

pub fn slice_axis(call: &Call) -> Result<()> {
    let Some(data) = sparse(call.inputs[0]) else { return on_dense_copies(call) };
    let axis = Layout::contiguous(data.shape())?.axis(call.params.get("axis")?)?;
    let mut slices = vec![(None, None, 1); axis];
    slices.push((Some(call.params.get("begin")?), call.params.get("end")?, 1));
    write_slice(call, data, &slices, false)
}

fn write_slice(call: &Call, data: &Sparse, slices: &[Slice], is_sparse: bool) -> Result<()> {
    let (format, all) = (data.format(), entries(call, 0, data)?);
    let (pitch, mut result, mut values) = (format.pitch(data.shape()), Layout::contiguous(data.shape())?, all.values);
    for (axis, &(begin, end, step)) in slices.iter().enumerate() {
        result = result.slice(axis, begin, end, step)?.0;
        if axis >= format.depth() {
            values = values.slice(axis, begin, end, step)?;
        }
    }
    let slice_on = |axis| slices.get(axis).copied().filter(|_| axis < format.depth()).unwrap_or((None, None, 1));
    let (rows, columns) = (Kept::new(data.shape()[0], slice_on(0))?, Kept::new(pitch, slice_on(1))?);

    let (low, high) = rows.span();
    let within = all.rows.positions_within(low * pitch..high * pitch);
    let new_place = |place: i64| Some(rows.find(place / pitch)? * columns.count + columns.find(place % pitch)?);
    let mut kept = list_for(within.len())?;
    kept.extend(within.clone().filter_map(|at| Some((new_place(all.rows.at(at))?, at - within.start))));
    // A negative step reverses the order.
    kept.sort_unstable();

    let spanned = Entries::whole(values.narrow(0, within.start as i64..within.end as i64)?);
    let values = spanned.values_at(kept.iter().map(|(_, at)| *at), result_context(call, input(call, 0)?))?;
    let rows = Rows::from_ascending(list_of(kept.iter().map(|(place, _)| *place))?);
    deliver_as(call, is_sparse, format, result.shape(), Entries { rows, values })
}

/// As in MXNet, a vector of rows of a csr array is csr, and any other choice is dense.
pub fn take(call: &Call) -> Result<()> {
    let (Some(data), None) = (sparse(call.inputs[0]), sparse(call.inputs[1])) else { return on_dense_copies(call) };
    if Layout::contiguous(data.shape())?.axis(call.params.get("axis")?)? != 0 {
        return on_dense_copies(call);
    }
    let (format, all, indices, bounds) = (data.format(), entries(call, 0, data)?, call.numbers(1)?.0, bounds(call)?);
    let picked = compute_now(&[&*indices.packed_near(Context::CPU)?], &[], |indices, _| {
        resolve_indices(&indices[0], data.shape()[0] as usize, bounds)
    })?;
    let with_rows = |leading: &[i64]| leading.iter().chain(&data.shape()[1..]).copied().collect::<Dims>();
    let (shape, pitch) = (with_rows(&[picked.len() as i64]), format.pitch(data.shape()));
    Layout::contiguous(&shape)?;

    let stored_in = |row: i64| all.rows.positions_within(row * pitch..(row + 1) * pitch);
    let count = picked.iter().map(|&row| stored_in(row).len()).sum();
    let (mut sources, mut places) = (list_for(count)?, list_for(count)?);
    for (new_row, &row) in (0..).zip(&picked) {
        let positions = stored_in(row);
        sources.extend(positions.clone());
        places.extend(positions.map(|position| all.rows.at(position) + (new_row - row) * pitch));
    }
    let context = result_context(call, input(call, 0)?);
    let taken = Entries { rows: Rows::from_ascending(places), values: all.values_at(sources.into_iter(), context)? };
    if indices.shape().len() == 1 {
        return deliver_as(call, format == Format::Csr, format, &shape, taken);
    }
    let rows = Sparse::from_entries(format, &shape, taken)?.to_dense(context)?;
    deliver(call, Array::Dense(rows.reshape(&with_rows(indices.shape()))?))
}

pub fn retain(call: &Call) -> Result<()> {
    let (data, indices) = (input(call, 0)?, input(call, 1)?);
    let found = data.storage_type();
    ensure!(found == StorageType::RowSparse, Type, "data is {found}, but it must be row_sparse");
    let wanted = indices.dense().and_then(|indices| distinct_rows(indices, data.shape()[0]));
    let wanted = wanted.map_err(|error| error.about(call.input_name(1)))?;
    let kept = entries(call, 0, data.sparse()?)?.retain(&wanted, result_context(call, data))?;
    deliver_entries(call, Format::RowSparse, data.shape(), kept)
}
