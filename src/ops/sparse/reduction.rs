//! Reductions of a sparse array. They give the dense array's answer, and read only the stored values.

use super::{as_they_are, deliver, deliver_as, entries, on_dense_copies, sparse};
use crate::error::Result;
use crate::kernels::sparse::Lines;
use crate::kernels::{self, Element, Reduction};
use crate::ndarray::sparse::{Entries, Format};
use crate::ndarray::{Array, Dense, Sparse};
use crate::ops::call::{Call, Wanted};
use crate::ops::launch;
use crate::ops::reduction::reduce_dense;

/// Runs the operator's own function, which passes a sparse input on to [`reduce`]. A dense copy of an array with no
/// elements costs nothing.
pub fn reduced(call: &Call) -> Result<()> {
    let has_elements = sparse(call.inputs[0]).is_some_and(|data| !data.shape().contains(&0));
    if has_elements { as_they_are(call) } else { on_dense_copies(call) }
}

/// Reduces the axes of `data` whose bits are set in `axes`, and delivers a result like `wanted`.
pub fn reduce(call: &Call, data: &Sparse, reduction: Reduction, axes: u64, wanted: &Wanted) -> Result<()> {
    let (format, Entries { rows, values }) = (data.format(), entries(call, 0, data)?);
    let new_array = |shape: &[i64]| Dense::empty(shape, wanted.scalar, wanted.context);
    // The axes that the index covers are one axis of the values, their first.
    let covered = (1 << format.depth()) - 1;
    let value_axes = axes >> (format.depth() - 1);

    if axes & covered == covered {
        let (result, height) = (new_array(wanted.shape)?, format.table_rows(data.shape()));
        if rows.is_empty() {
            launch::fill(Element::new(0), &result)?;
        } else {
            launch::on_host(&[&values], &result, move |values, out| {
                kernels::reduce_stored_rows(reduction, &values[0], &rows, height, value_axes, out);
                Ok(())
            })?;
        }
        return deliver(call, Array::Dense(result));
    }

    // Every reduction of zeros is 0, so from here on the result is sparse too until it is delivered.
    if axes & covered == 0 {
        let results = new_array(&format.values_shape(wanted.shape, rows.len()))?;
        reduce_dense(reduction, &values, value_axes, &results)?;
        return deliver_as(call, false, format, wanted.shape, Entries { rows, values: results });
    }

    let lines = Lines::new(rows, [data.shape()[0], data.shape()[1]], usize::from(axes & 1 == 0))?;
    let results = Entries { rows: lines.chosen().clone(), values: new_array(&[lines.chosen().len() as i64])? };
    launch::on_host(&[&values], &results.values, move |values, out| lines.reduce(reduction, &values[0], out))?;
    // The lines' numbers are places in a vector, and in a matrix of one row or one column too.
    let format = if wanted.shape.len() == 1 { Format::RowSparse } else { Format::Csr };
    deliver_as(call, false, format, wanted.shape, results)
}
