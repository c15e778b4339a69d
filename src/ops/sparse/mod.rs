//! Calls that have a sparse input or output. As in MXNet, an operator with no sparse form works on dense copies.
//!
//! This file has what the sparse forms share: reading inputs, running the dense operator on other arrays, and handing
//! a result to the output.

pub mod copies;
pub mod elementwise;
pub mod indexing;
pub mod places;
pub mod reduction;

use super::call::{Call, Wanted};
use crate::context::Context;
use crate::dtype::Scalar;
use crate::error::Result;
use crate::ndarray::sparse::{Entries, Format};
use crate::ndarray::{Array, Dense, NDArray, Sparse};

/// For an operator whose own function takes every storage type.
pub fn as_they_are(call: &Call) -> Result<()> {
    (call.operator.run)(call)
}

fn sparse(array: &NDArray) -> Option<&Sparse> {
    match array.get()? {
        Array::Sparse(sparse) => Some(sparse),
        Array::Dense(_) => None,
    }
}

fn input<'a>(call: &Call<'a>, index: usize) -> Result<&'a Array> {
    call.inputs[index].array().map_err(|error| error.about(call.input_name(index)))
}

fn entries(call: &Call, index: usize, input: &Sparse) -> Result<Entries> {
    input.entries().map_err(|error| error.about(call.input_name(index)))
}

/// Where a result goes: to the given output's context if that is near the input, so that it need not move.
pub fn result_context(call: &Call, input: &Array) -> Context {
    let values = input.values();
    let given = call.outputs[0].get().map(Array::context).filter(|context| values.is_near(*context));
    given.unwrap_or_else(|| Wanted::beside(&values, &[], Scalar::Float32).context)
}

/// The entries of sparse inputs, in one format.
pub struct Terms {
    pub format: Format,
    pub entries: Vec<Entries>,
    /// Whether the inputs had both formats. MXNet's result is then dense.
    pub is_mixed: bool,
}

impl Terms {
    /// `None` unless every input is sparse. Inputs of both formats must have one shape, and all become CSR.
    pub fn of(call: &Call) -> Result<Option<Self>> {
        let Some(inputs) = call.inputs.iter().map(|input| sparse(input)).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let is_mixed = inputs.iter().any(|input| input.format() != inputs[0].format());
        let format = if is_mixed { Format::Csr } else { inputs[0].format() };
        let read = |(index, input): (usize, &&Sparse)| match input.format() == format {
            true => entries(call, index, input),
            false => Array::Sparse((*input).clone())
                .to_entries(format, input.context())
                .map_err(|error| error.about(call.input_name(index))),
        };
        let entries = inputs.iter().enumerate().map(read).collect::<Result<_>>()?;
        Ok(Some(Self { format, entries, is_mixed }))
    }
}

/// Makes `result`, whose memory nothing else has, the only output.
pub fn deliver(call: &Call, result: Array) -> Result<()> {
    let Err(result) = call.outputs[0].fill(result) else { return Ok(()) };
    let out = call.outputs[0].array()?;
    check_output(out, &Wanted { shape: result.shape(), scalar: result.dtype().scalar()?, context: result.context() })?;
    match (out, &result) {
        (Array::Sparse(out), Array::Sparse(new)) if (out.format(), out.context()) == (new.format(), new.context()) => {
            out.replace(new.entries()?)
        }
        _ => out.copy_from(&result),
    }
}

fn deliver_entries(call: &Call, format: Format, shape: &[i64], entries: Entries) -> Result<()> {
    deliver(call, Array::Sparse(Sparse::from_entries(format, shape, entries)?))
}

/// As [`deliver_entries`], but a new output is dense unless `is_sparse`. A given one keeps its own storage type.
pub fn deliver_as(call: &Call, is_sparse: bool, format: Format, shape: &[i64], entries: Entries) -> Result<()> {
    if is_sparse || call.outputs[0].get().is_some() {
        return deliver_entries(call, format, shape, entries);
    }
    let result = Sparse::from_entries(format, shape, entries)?;
    deliver(call, Array::Dense(result.to_dense(result.context())?))
}

fn check_output(out: &Array, wanted: &Wanted) -> Result<()> {
    match out {
        Array::Dense(out) => wanted.check(out).map(drop),
        Array::Sparse(out) => wanted.check_like(out.shape(), out.scalar().into(), out.context()),
    }
}

/// Runs the dense operator on other arrays.
fn run_on(call: &Call, inputs: &[NDArray], outputs: &[&NDArray]) -> Result<()> {
    (call.operator.run)(&Call { inputs: &inputs.iter().collect::<Vec<_>>(), outputs, ..*call })
}

/// Runs the dense operator on `inputs`, into a new array.
fn result_of(call: &Call, inputs: impl IntoIterator<Item = Dense>) -> Result<Dense> {
    let result = NDArray::default();
    run_on(call, &inputs.into_iter().map(NDArray::from).collect::<Vec<_>>(), &[&result])?;
    result.dense().cloned()
}

fn dense_copy(call: &Call, index: usize, input: &Sparse) -> Result<Dense> {
    input.to_dense(input.context()).map_err(|error| error.about(call.input_name(index)))
}

pub fn on_dense_copies(call: &Call) -> Result<()> {
    let dense = |(index, input): (usize, &&NDArray)| match sparse(input) {
        Some(input) => dense_copy(call, index, input).map(NDArray::from),
        None => Ok((*input).clone()),
    };
    let inputs = call.inputs.iter().enumerate().map(dense).collect::<Result<Vec<_>>>()?;
    let stand_in = |out: &Sparse| Dense::empty(out.shape(), out.scalar(), out.context()).map(NDArray::from);
    let stand_ins = call.outputs.iter().map(|out| sparse(out).map(stand_in).transpose());
    let stand_ins = stand_ins.collect::<Result<Vec<_>>>()?;
    let pairs = || call.outputs.iter().zip(&stand_ins);
    run_on(call, &inputs, &pairs().map(|(out, stand_in)| stand_in.as_ref().unwrap_or(out)).collect::<Vec<_>>())?;
    pairs().try_for_each(|(out, stand_in)| stand_in.as_ref().map_or(Ok(()), |it| out.array()?.copy_from(it.array()?)))
}
