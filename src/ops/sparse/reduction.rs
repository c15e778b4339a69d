//! Reductions of a sparse array. They give the dense array's answer, and read only the stored values.

use super::{as_sparse, entries, run_on_dense_copies, set_output, set_output_as};
use crate::error::{Result, ensure};
use crate::kernels::sparse::{Lines, list_of};
use crate::kernels::{self, Element, Reduction};
use crate::ndarray::sparse::{Entries, Format, array_of};
use crate::ndarray::{Array, Dense, StorageType};
use crate::ops::call::Call;
use crate::ops::launch;

/// Reduces the axes of the input whose bits are set in `axes`.
pub fn reduce(call: &Call, reduction: Reduction, axes: u64) -> Result<()> {
    // A dense copy of an array with no elements costs nothing.
    let has_sparse_form = reduction.selects() || reduction.ignores_zeros();
    let Some(data) = as_sparse(call.inputs[0]).filter(|data| has_sparse_form && !data.shape().contains(&0)) else {
        return run_on_dense_copies(call);
    };
    let (format, Entries { rows, values }, wanted) = (data.format(), entries(call, 0)?, &call.results[0]);
    let new_array = |shape: &[i64]| Dense::empty(shape, wanted.scalar, call.context());
    // The axes that the index covers are all the first axis of the values.
    let covered = (1 << format.depth()) - 1;
    let value_axes = axes >> (format.depth() - 1);

    if axes & covered == covered {
        let (result, height) = (new_array(&wanted.shape)?, format.table_rows(data.shape()));
        if rows.is_empty() {
            launch::fill(Element::new(0), &result)?;
        } else {
            launch::on_host(&[&values], &result, move |values, out| {
                kernels::reduce_stored_rows(reduction, &values[0], &rows, height, value_axes, out);
                Ok(())
            })?;
        }
        return set_output(call, Array::Dense(result));
    }

    // Every reduction of zeros is 0, so from here on the result is sparse too until it becomes the output.
    if axes & covered == 0 {
        let results = new_array(&format.values_shape(&wanted.shape, rows.len()))?;
        launch::reduce(reduction, &values, value_axes, &results)?;
        return set_output_as(call, false, format, Entries { rows, values: results });
    }

    let lines = Lines::new(rows, [data.shape()[0], data.shape()[1]], usize::from(axes & 1 == 0))?;
    let results = Entries { rows: lines.reduced().clone(), values: new_array(&[lines.reduced().len() as i64])? };
    launch::on_host(&[&values], &results.values, move |values, out| lines.reduce(reduction, &values[0], out))?;
    // A line's number is its result's row-major position, in a vector and in a matrix of one row or column alike.
    let format = if wanted.shape.len() == 1 { Format::RowSparse } else { Format::Csr };
    set_output_as(call, false, format, results)
}

/// Counts the stored elements of a CSR matrix, for each of as many equal groups of rows as the result is long.
pub fn count_stored(call: &Call) -> Result<()> {
    let (data, found) = (call.inputs[0], call.inputs[0].storage_type());
    ensure!(found == StorageType::Csr, Type, "data is {found}, but it must be csr");
    let (stored, groups) = (entries(call, 0)?.rows, call.results[0].shape[0]);
    let size = data.shape()[0] * data.shape()[1] / groups.max(1);
    let count = |group: usize| stored.positions_within(group as i64 * size..(group as i64 + 1) * size).len() as i64;
    set_output(call, Array::Dense(array_of(&list_of((0..groups as usize).map(count))?, call.context())?))
}
