//! Zeros, and copies into another dtype, context or storage type.

use super::elementwise::on_stored_values;
use super::{as_sparse, result_context, run_on_dense_copies, set_output, set_output_as, sparse_format};
use crate::context::Context;
use crate::error::{Result, ensure};
use crate::ndarray::sparse::{Entries, Format};
use crate::ndarray::{Array, Dense, Sparse, StorageType};
use crate::ops::call::Call;
use crate::ops::launch;

fn set_zeros(call: &Call, format: Format, context: Context) -> Result<()> {
    let result = &call.results[0];
    set_output(call, Array::Sparse(Sparse::zeros(format, &result.shape, result.scalar, context)?))
}

/// `_zeros` has no input, so its output is the sparse array.
pub fn zeros(call: &Call) -> Result<()> {
    let out = call.outputs[0].array()?.sparse()?;
    set_zeros(call, out.format(), out.context())
}

pub fn zeros_like(call: &Call) -> Result<()> {
    let Some(data) = as_sparse(call.inputs[0]) else { return run_on_dense_copies(call) };
    set_zeros(call, data.format(), result_context(call))
}

pub fn copy_to(call: &Call) -> Result<()> {
    let (data, Some(out)) = (call.inputs[0], call.outputs[0].get()) else { return on_stored_values(call) };
    call.check_output(0, out, out.context())?;
    convert_into(data, out)
}

/// Copies into a checked output of any dtype, context and storage type.
pub fn convert_into(data: &Array, out: &Array) -> Result<()> {
    let cast = |values: &Dense| {
        let copy = Dense::empty(values.shape(), out.dtype().scalar()?, out.context())?;
        launch::copy(values, &copy).map(|()| copy)
    };
    match (data, out) {
        _ if data.dtype() == out.dtype() => out.copy_from(data),
        (Array::Dense(data), Array::Dense(out)) => launch::copy(data, out),
        (Array::Dense(data), _) => out.copy_from(&Array::Dense(cast(data)?)),
        (Array::Sparse(data), _) => {
            let Entries { rows, values } = data.entries()?;
            let entries = Entries { rows, values: cast(&values)? };
            out.copy_from(&Array::Sparse(Sparse::from_entries(data.format(), data.shape(), entries)?))
        }
    }
}

pub fn cast_storage(call: &Call, wanted: StorageType) -> Result<()> {
    let (data, context) = (call.inputs[0], result_context(call));
    let found = call.outputs[0].get().map_or(wanted, Array::storage_type);
    ensure!(found == wanted, Type, "the output is {found}, but stype asks for {wanted}");
    match sparse_format(wanted) {
        Some(format) => set_output_as(call, true, format, data.to_entries(format, context)?),
        None => call.write_output(0, context, |out| Array::Dense(out.clone()).copy_from(data)),
    }
}
