//! Elementwise operators, computed at the places that a sparse input stores.

use super::places::{combine, gather};
use super::{Terms, deliver, deliver_as, deliver_entries, dense_copy, entries, on_dense_copies, result_of, sparse};
use crate::context::Context;
use crate::error::Result;
use crate::kernels::sparse::{Recipe, Rows};
use crate::kernels::{Element, Function};
use crate::layout::broadcast_shapes;
use crate::ndarray::sparse::{Entries, Format};
use crate::ndarray::{Array, Dense, Sparse};
use crate::ops::arithmetic;
use crate::ops::call::{Call, Wanted};

/// Runs an operator of one input that gives 0 for 0.
pub fn on_stored_rows(call: &Call) -> Result<()> {
    let Some(data) = sparse(call.inputs[0]) else { return on_dense_copies(call) };
    let Entries { rows, values } = entries(call, 0, data)?;
    deliver_entries(call, data.format(), data.shape(), Entries { rows, values: result_of(call, [values])? })
}

pub fn clip(call: &Call) -> Result<()> {
    let number = |name| call.params.get::<Element>(name).map(Element::get::<f64>);
    let keeps_zeros = number("a_min")? <= 0.0 && number("a_max")? >= 0.0;
    if keeps_zeros { on_stored_rows(call) } else { on_dense_copies(call) }
}

/// Runs a comparison with a number, on just the stored rows if `is_false_for_zero` says so of that number. In the
/// input's dtype it may become 0 or change its sign, and make the comparison true after all.
pub fn compared(call: &Call, is_false_for_zero: fn(f64) -> bool) -> Result<()> {
    let given = call.params.get::<Element>("scalar")?;
    let keeps_zeros = is_false_for_zero(given.get());
    let Some(data) = sparse(call.inputs[0]).filter(|_| keeps_zeros) else { return on_dense_copies(call) };
    let sign = |number: Element| number.get::<f64>().partial_cmp(&0.0);
    let converted = arithmetic::scalar_operand(call, data.scalar())?;
    if sign(converted) == sign(given) { on_stored_rows(call) } else { on_dense_copies(call) }
}

/// Runs an operator with a number, whose result in MXNet is dense. If the output is sparse and the operator gives 0
/// for 0, the stored rows are enough.
pub fn with_number(call: &Call) -> Result<()> {
    let (Some(data), Some(_)) = (sparse(call.inputs[0]), sparse(call.outputs[0])) else {
        return on_dense_copies(call);
    };
    let of_zero = result_of(call, [Dense::zeros(&[1], data.scalar(), Context::CPU)?])?;
    let keeps_zeros = Entries::nonzero(&of_zero, Context::CPU)?.rows.is_empty();
    if keeps_zeros { on_stored_rows(call) } else { on_dense_copies(call) }
}

/// Runs `elemwise_add` or a sibling. MXNet's result is sparse for two sparse inputs, and for a product with one.
pub fn same_shape(call: &Call, function: Function) -> Result<()> {
    call.twin(1, 0)?;
    let is_sparse = match (sparse(call.inputs[0]), sparse(call.inputs[1])) {
        (Some(_), Some(_)) => function != Function::Div,
        _ => function == Function::Mul,
    };
    binary(call, function, is_sparse)
}

/// Runs `broadcast_add` or a sibling. MXNet's result is sparse only for a csr array that a dense one scales.
pub fn broadcast(call: &Call, function: Function) -> Result<()> {
    let is_csr = sparse(call.inputs[0]).is_some_and(|lhs| lhs.format() == Format::Csr);
    let is_scaled = sparse(call.inputs[1]).is_none() && matches!(function, Function::Mul | Function::Div);
    binary(call, function, is_csr && is_scaled)
}

/// Adds, subtracts, multiplies or divides. `is_sparse` says whether a new output is to be sparse.
fn binary(call: &Call, function: Function, is_sparse: bool) -> Result<()> {
    let (lhs, rhs) = (call.array(0)?, call.alike(1, 0)?);
    let shape = broadcast_shapes(lhs.shape(), rhs.shape())?;
    // A sparse input's index serves for the result too, unless the input is repeated along the axes that it covers.
    let indexes_result = |input: &&Sparse| {
        let depth = input.format().depth();
        input.shape().len() == shape.len() && input.shape()[..depth] == shape[..depth]
    };
    match [0, 1].map(|index| sparse(call.inputs[index]).filter(indexes_result)) {
        [Some(a), Some(b)] if function != Function::Div && (a.format() == b.format() || a.shape() == b.shape()) => {
            let terms = Terms::of(call)?.expect("both inputs are sparse");
            let (rows, values) = on_union(call, &terms)?;
            deliver_as(call, is_sparse && !terms.is_mixed, terms.format, &shape, Entries { rows, values })
        }
        // Where neither input stores anything, the quotient is that of 0 by 0, so the result is dense.
        _ if function == Function::Div && call.inputs.iter().all(|input| sparse(input).is_some()) => {
            on_dense_copies(call)
        }
        // If both are sparse, the one that is broadcast is the one to make dense.
        [_, Some(rhs)] if rhs.shape() == &shape[..] => with_dense(call, function, (1, rhs), &shape, is_sparse),
        [Some(lhs), _] => with_dense(call, function, (0, lhs), &shape, is_sparse),
        [_, Some(rhs)] => with_dense(call, function, (1, rhs), &shape, is_sparse),
        _ => on_dense_copies(call),
    }
}

/// Runs the dense operator on the rows that any of the terms stores. Returns those rows and the result.
fn on_union(call: &Call, terms: &Terms) -> Result<(Rows, Dense)> {
    let (rows, _) = Recipe::unite(&terms.entries.iter().map(|term| &term.rows).collect::<Vec<_>>())?;
    let widened = |term: &Entries| match term.rows == rows {
        true => Ok(term.values.clone()),
        false => Ok(term.select(&rows, term.values.context())?.values),
    };
    let result = result_of(call, terms.entries.iter().map(widened).collect::<Result<Vec<_>>>()?)?;
    Ok((rows, result))
}

/// Combines `data`, the sparse input number `index`, with the other input. That is sparse only if it is broadcast.
fn with_dense(
    call: &Call,
    function: Function,
    (index, data): (usize, &Sparse),
    shape: &[i64],
    is_sparse: bool,
) -> Result<()> {
    let other = match call.array(1 - index)? {
        Array::Dense(other) => other.clone(),
        Array::Sparse(other) => dense_copy(call, 1 - index, other)?,
    };
    let (format, Entries { rows, values }) = (data.format(), entries(call, index, data)?);
    let mut operands = [values, gather(&other, format, shape, &rows)?];
    operands.swap(0, index);
    let stored = Entries { rows, values: result_of(call, operands)? };

    // As in MXNet and SciPy, what a sparse factor or dividend does not store stays 0, whatever it meets.
    let keeps_zeros = function == Function::Mul || (function == Function::Div && index == 0);
    let has_sparse_output = sparse(call.outputs[0]).is_some();
    if keeps_zeros && (is_sparse || has_sparse_output) {
        return deliver_entries(call, format, shape, stored);
    }
    let wanted = Wanted::beside(&stored.values, shape, data.scalar());
    let write = |out: &Dense| combine(function, index, (format, stored), &other, out);
    if !has_sparse_output {
        return call.write_at(0, &wanted, write);
    }
    let result = Dense::empty(shape, wanted.scalar, wanted.context)?;
    write(&result)?;
    deliver(call, Array::Dense(result))
}

/// Zero is close to zero, so two sparse arrays are compared only where one of them stores something.
pub fn all_close(call: &Call) -> Result<()> {
    call.twin(1, 0)?;
    let Some(terms) = Terms::of(call)? else { return on_dense_copies(call) };
    deliver(call, Array::Dense(on_union(call, &terms)?.1))
}
