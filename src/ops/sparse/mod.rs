//! The operators' rules for calls that have a sparse input or output.
//!
//! This file has what those rules share: reading inputs, running the dense rule on other arrays, and setting the
//! output.

pub mod copies;
pub mod elementwise;
pub mod indexing;
pub mod product;
pub mod reduction;
pub mod stored;

use super::call::Call;
use super::infer::ArrayType;
use crate::context::Context;
use crate::error::Result;
use crate::ndarray::sparse::{Entries, Format};
use crate::ndarray::{Array, Dense, NDArray, Sparse, StorageType};

fn as_sparse(array: &Array) -> Option<&Sparse> {
    if let Array::Sparse(sparse) = array { Some(sparse) } else { None }
}

fn sparse_output<'a>(call: &Call<'a>) -> Option<&'a Sparse> {
    call.outputs[0].get().and_then(as_sparse)
}

/// The sparse format that a storage type stands for, or `None` for a dense one.
fn sparse_format(storage_type: StorageType) -> Option<Format> {
    [Format::Csr, Format::RowSparse].into_iter().find(|format| format.storage_type() == storage_type)
}

/// The checked entries of a sparse input.
fn entries(call: &Call, index: usize) -> Result<Entries> {
    call.inputs[index].sparse()?.entries().map_err(|error| error.about(call.input_type(index).name))
}

/// An input as a dense array, which is a copy if the input is sparse.
fn to_dense(call: &Call, index: usize) -> Result<Dense> {
    call.inputs[index].to_dense().map_err(|error| error.about(call.input_type(index).name))
}

/// Where to compute a result: in the given output's context if that is on the input's device, so that it need not move.
pub fn result_context(call: &Call) -> Context {
    let given = call.outputs[0]
        .get()
        .map(Array::context)
        .filter(|context| call.inputs[0].values().is_accessible_from(*context));
    given.unwrap_or_else(|| call.context())
}

/// The entries of inputs that are all sparse, in one format.
pub struct SparseInputs {
    pub format: Format,
    pub entries: Vec<Entries>,
    /// Whether the inputs had both formats. MXNet's result is then dense.
    pub is_mixed: bool,
}

impl SparseInputs {
    /// `None` unless every input is sparse. Inputs of both formats must have one shape, and all become CSR.
    pub fn of(call: &Call) -> Result<Option<Self>> {
        let formats = call.inputs.iter().map(|input| as_sparse(input).map(Sparse::format));
        let Some(formats) = formats.collect::<Option<Vec<_>>>() else { return Ok(None) };
        let is_mixed = formats.iter().any(|format| *format != formats[0]);
        let format = if is_mixed { Format::Csr } else { formats[0] };
        let read = |(index, input): (usize, &&Array)| match formats[index] == format {
            true => entries(call, index),
            false => {
                input.to_entries(format, input.context()).map_err(|error| error.about(call.input_type(index).name))
            }
        };
        let entries = call.inputs.iter().enumerate().map(read).collect::<Result<_>>()?;
        Ok(Some(Self { format, entries, is_mixed }))
    }
}

/// Makes `result`, whose memory no other array has, the only output. A given output keeps its storage type.
pub fn set_output(call: &Call, result: Array) -> Result<()> {
    let Err(result) = call.outputs[0].fill(result) else { return Ok(()) };
    let out = call.outputs[0].array()?;
    call.check_output(0, out, result.context())?;
    match (out, &result) {
        (Array::Sparse(out), Array::Sparse(new)) if (out.format(), out.context()) == (new.format(), new.context()) => {
            out.replace(new.entries()?)
        }
        _ => out.copy_from(&result),
    }
}

/// As [`set_output`], for a result whose shape `infer` could not know.
pub fn set_result(call: &Call, result: Dense) -> Result<()> {
    set_output(&call.with_results(&[ArrayType::new(result.shape(), result.scalar()?)]), Array::Dense(result))
}

/// As [`set_output`], for the result that has these entries. A new output is dense unless `is_sparse`.
pub fn set_output_as(call: &Call, is_sparse: bool, format: Format, entries: Entries) -> Result<()> {
    let result = Sparse::from_entries(format, &call.results[0].shape, entries)?;
    if is_sparse || call.outputs[0].get().is_some() {
        return set_output(call, Array::Sparse(result));
    }
    set_output(call, Array::Dense(result.to_dense(result.context())?))
}

/// Runs the operator's dense rule on `inputs`, into a new array.
fn dense_result(call: &Call, inputs: impl IntoIterator<Item = Dense>) -> Result<Dense> {
    let (inputs, result) = (inputs.into_iter().map(NDArray::from).collect::<Vec<_>>(), NDArray::default());
    call.rerun(&inputs.iter().collect::<Vec<_>>(), &[&result])?;
    result.dense().cloned()
}

/// Runs the operator's dense rule with a dense array in place of each sparse one, as MXNet does by default.
pub fn run_on_dense_copies(call: &Call) -> Result<()> {
    let inputs = (0..call.inputs.len()).map(|index| to_dense(call, index).map(NDArray::from));
    let inputs = inputs.collect::<Result<Vec<_>>>()?;
    let temporary = |out: &Sparse| Dense::empty(out.shape(), out.scalar(), out.context()).map(NDArray::from);
    let temporaries = call.outputs.iter().map(|out| out.get().and_then(as_sparse).map(temporary).transpose());
    let temporaries = temporaries.collect::<Result<Vec<_>>>()?;
    let pairs = || call.outputs.iter().zip(&temporaries);
    let outputs: Vec<_> = pairs().map(|(out, temporary)| temporary.as_ref().unwrap_or(out)).collect();
    call.rerun(&inputs.iter().collect::<Vec<_>>(), &outputs)?;
    for (out, temporary) in pairs() {
        if let Some(temporary) = temporary {
            out.array()?.copy_from(temporary.array()?)?;
        }
    }
    Ok(())
}
