//! Elementwise operators, computed only where a sparse input stores something.

use super::stored::{combine, gather};
use super::{
    SparseInputs, as_sparse, dense_result, entries, run_on_dense_copies, set_output, set_output_as, sparse_output,
    to_dense,
};
use crate::context::Context;
use crate::error::Result;
use crate::kernels::sparse::{RowMap, Rows};
use crate::kernels::{Element, Function};
use crate::ndarray::sparse::{Entries, Format};
use crate::ndarray::{Array, Dense, Sparse};
use crate::ops::call::{Call, plain};
use crate::ops::operator::Dialect;

/// Runs an operator of one input, which gives 0 for 0, on the input's stored values.
pub fn on_stored_values(call: &Call) -> Result<()> {
    let Some(data) = as_sparse(call.inputs[0]) else { return run_on_dense_copies(call) };
    let Entries { rows, values } = entries(call, 0)?;
    set_output_as(call, true, data.format(), Entries { rows, values: dense_result(call, [values])? })
}

/// Runs an operator of one input. As in MXNet, its result is sparse if it gives 0 for 0.
pub fn unary(call: &Call, keeps_zeros: bool) -> Result<()> {
    if keeps_zeros { on_stored_values(call) } else { run_on_dense_copies(call) }
}

/// Whether an operator of one sparse input gives 0 for 0.
pub fn gives_zero_for_zero(call: &Call) -> Result<bool> {
    let Some(data) = as_sparse(call.inputs[0]) else { return Ok(false) };
    let of_zero = dense_result(call, [Dense::zeros(&[1], data.scalar(), Context::CPU)?])?;
    Ok(Entries::nonzero(&of_zero, Context::CPU)?.rows.is_empty())
}

/// Runs `function` of an array and a number. A new output is sparse where MXNet's is.
pub fn with_scalar(call: &Call, function: Function, scalar: Element) -> Result<()> {
    let keeps_zeros = match function {
        Function::Mul | Function::Div => true,
        Function::Add | Function::Sub if scalar.get::<f64>() == 0.0 => true,
        _ if function.compares() => {
            // In the result's dtype the number may become 0 or change its sign, and make the comparison true after all.
            let sign = |number: Element| number.get::<f64>().partial_cmp(&0.0);
            let keeps_sign = sign(scalar.cast(call.results[0].scalar)) == sign(scalar);
            let is_ordered = function == Function::Equal || sign(scalar).is_some();
            keeps_sign && is_ordered && function.evaluate(&[0.0, scalar.get()]) == 0.0
        }
        // MXNet's result is dense, but a given sparse output needs only the stored values.
        _ => sparse_output(call).is_some() && gives_zero_for_zero(call)?,
    };
    unary(call, keeps_zeros)
}

/// Runs `elemwise_add` or a sibling. MXNet's result is sparse for two sparse inputs, and for a product with one.
pub fn same_shape(call: &Call, function: Function) -> Result<()> {
    let are_both_sparse = call.inputs.iter().all(|input| as_sparse(input).is_some());
    binary(call, function, if are_both_sparse { function != Function::Div } else { function == Function::Mul })
}

/// Runs `broadcast_add` or a sibling. MXNet's result is sparse only for a csr array that a dense one scales.
pub fn broadcast(call: &Call, function: Function) -> Result<()> {
    let is_csr = as_sparse(call.inputs[0]).is_some_and(|lhs| lhs.format() == Format::Csr);
    let is_scaled = as_sparse(call.inputs[1]).is_none() && matches!(function, Function::Mul | Function::Div);
    binary(call, function, is_csr && is_scaled)
}

/// Runs a function of two arrays for NumPy's dialect, in which the result is sparse wherever it can be.
pub fn sparse_where_possible(call: &Call, function: Function) -> Result<()> {
    let [lhs, rhs] = [0, 1].map(|index| as_sparse(call.inputs[index]));
    let is_sparse = match function {
        Function::Mul | Function::Div => true,
        _ => lhs.zip(rhs).is_some_and(|(lhs, rhs)| lhs.shape() == rhs.shape()),
    };
    binary(call, function, is_sparse)
}

/// Runs a function of two arrays. `is_sparse` says whether a new output is to be sparse.
fn binary(call: &Call, function: Function, is_sparse: bool) -> Result<()> {
    let are_both_sparse = call.inputs.iter().all(|input| as_sparse(input).is_some());
    // Where neither of two sparse inputs stores anything, their quotient is that of 0 by 0, so it is dense.
    if !matches!(
        (function, are_both_sparse),
        (Function::Add | Function::Sub | Function::Mul, _) | (Function::Div, false)
    ) {
        return run_on_dense_copies(call);
    }
    let shape = &call.results[0].shape[..];
    // A sparse input's index serves for the result too, unless the input is repeated along the axes that it covers.
    let indexes_result = |input: &&Sparse| {
        let depth = input.format().depth();
        input.shape().len() == shape.len() && input.shape()[..depth] == shape[..depth]
    };
    match [0, 1].map(|index| as_sparse(call.inputs[index]).filter(indexes_result)) {
        [Some(a), Some(b)] if a.format() == b.format() || a.shape() == b.shape() => {
            let inputs = SparseInputs::of(call)?.expect("both inputs are sparse");
            let (rows, values) = on_union(call, &inputs)?;
            let is_sparse = is_sparse && !(inputs.is_mixed && call.dialect() == Dialect::Nd);
            set_output_as(call, is_sparse, inputs.format, Entries { rows, values })
        }
        // If both inputs are sparse, the one that is broadcast is made dense.
        [_, Some(rhs)] if rhs.shape() == shape => with_dense(call, function, 1, is_sparse),
        [Some(_), _] => with_dense(call, function, 0, is_sparse),
        [_, Some(_)] => with_dense(call, function, 1, is_sparse),
        _ => run_on_dense_copies(call),
    }
}

/// Runs the dense rule on the rows that any of the inputs stores. Returns those rows and the result.
fn on_union(call: &Call, inputs: &SparseInputs) -> Result<(Rows, Dense)> {
    let (rows, _) = RowMap::unite(&inputs.entries.iter().map(|input| &input.rows).collect::<Vec<_>>())?;
    let widened = |input: &Entries| match input.rows == rows {
        true => Ok(input.values.clone()),
        false => Ok(input.select(&rows, input.values.context())?.values),
    };
    let result = dense_result(call, inputs.entries.iter().map(widened).collect::<Result<Vec<_>>>()?)?;
    Ok((rows, result))
}

/// Combines the sparse input at `index` with the other input, which is sparse only if it is broadcast.
fn with_dense(call: &Call, function: Function, index: usize, is_sparse: bool) -> Result<()> {
    let (format, result) = (call.inputs[index].sparse()?.format(), &call.results[0]);
    let (other, Entries { rows, values }) = (to_dense(call, 1 - index)?, entries(call, index)?);
    let mut operands = [values, gather(&other, format, &result.shape, &rows)?];
    operands.swap(0, index);
    let stored = Entries { rows, values: dense_result(call, operands)? };

    // As in MXNet and SciPy, an element that a sparse factor or dividend does not store stays 0, even beside NaN.
    let keeps_zeros = function == Function::Mul || (function == Function::Div && index == 0);
    let has_sparse_output = sparse_output(call).is_some();
    if keeps_zeros && (is_sparse || has_sparse_output) {
        return set_output_as(call, true, format, stored);
    }
    let context = plain(stored.values.context());
    let write = |out: &Dense| combine(function, index, (format, stored), &other, out);
    if !has_sparse_output {
        return call.write_output(0, context, write);
    }
    let dense = Dense::empty(&result.shape, result.scalar, context)?;
    write(&dense)?;
    set_output(call, Array::Dense(dense))
}

/// Zero is close to zero, so two sparse arrays are compared only where one of them stores something.
pub fn all_close(call: &Call) -> Result<()> {
    if call.inputs[0].shape() != call.inputs[1].shape() {
        return run_on_dense_copies(call);
    }
    let Some(inputs) = SparseInputs::of(call)? else { return run_on_dense_copies(call) };
    set_output(call, Array::Dense(on_union(call, &inputs)?.1))
}
