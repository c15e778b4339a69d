//! Zeros, and copies into another dtype, context or storage type.

use super::elementwise::on_stored_rows;
use super::{check_output, deliver, deliver_entries, entries, input, on_dense_copies, result_context, sparse};
use crate::error::{Result, ensure};
use crate::ndarray::sparse::{Entries, Format};
use crate::ndarray::{Array, Dense, Sparse, StorageType};
use crate::ops::call::{Call, Wanted};
use crate::ops::{creation, launch};

/// With no input, it is the output that is sparse.
pub fn zeros(call: &Call) -> Result<()> {
    let out = call.outputs[0].array()?.sparse()?;
    let (shape, scalar) = (creation::shape(call)?, creation::scalar(call)?);
    deliver(call, Array::Sparse(Sparse::zeros(out.format(), &shape, scalar, out.context())?))
}

pub fn zeros_like(call: &Call) -> Result<()> {
    let (data, Some(like)) = (input(call, 0)?, sparse(call.inputs[0])) else { return on_dense_copies(call) };
    let zeros = Sparse::zeros(like.format(), like.shape(), like.scalar(), result_context(call, data))?;
    deliver(call, Array::Sparse(zeros))
}

pub fn copy_to(call: &Call) -> Result<()> {
    let data = input(call, 0)?;
    let Some(out) = call.outputs[0].get() else { return on_stored_rows(call) };
    let scalar = out.dtype().scalar()?;
    check_output(out, &Wanted { shape: data.shape(), scalar, context: out.context() })?;
    if data.dtype() == out.dtype() {
        return out.copy_from(data);
    }
    let cast = |values: &Dense| {
        let copy = Dense::empty(values.shape(), scalar, out.context())?;
        launch::copy(values, &copy).map(|()| copy)
    };
    match data {
        Array::Dense(data) => deliver(call, Array::Dense(cast(data)?)),
        Array::Sparse(data) => {
            let Entries { rows, values } = entries(call, 0, data)?;
            deliver_entries(call, data.format(), data.shape(), Entries { rows, values: cast(&values)? })
        }
    }
}

pub fn cast_storage(call: &Call) -> Result<()> {
    // In the order of the parameter's choices.
    let format = [Some(Format::Csr), None, Some(Format::RowSparse)][call.params.choice("stype")?];
    let data = input(call, 0)?;
    let (context, wanted) = (result_context(call, data), format.map_or(StorageType::Dense, Format::storage_type));
    let found = call.outputs[0].get().map_or(wanted, Array::storage_type);
    ensure!(found == wanted, Type, "the output is {found}, but stype asks for {wanted}");
    match format {
        Some(format) => deliver_entries(call, format, data.shape(), data.to_entries(format, context)?),
        None => {
            let wanted = Wanted { shape: data.shape(), scalar: data.dtype().scalar()?, context };
            call.write_at(0, &wanted, |out| Array::Dense(out.clone()).copy_from(data))
        }
    }
}
