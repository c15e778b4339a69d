//! `add_n`, for every storage type. Time and memory are linear in what the terms store.
//!
//! As in the KVStore, terms are added from the first to the last, and half precision is rounded only once.

use std::fmt::Display;

use smallvec::SmallVec;

use super::call::Call;
use super::infer::InputType;
use super::operator::input_list;
use super::sparse::stored::{combine, gather};
use super::sparse::{SparseInputs, result_context, set_output, set_output_as};
use super::{Registry, launch};
use crate::context::Context;
use crate::error::Result;
use crate::kernels::{Element, Function, working_type};
use crate::ndarray::sparse::{Entries, Sum};
use crate::ndarray::{Array, Dense};

/// One elementwise pass adds up to this many terms, of any strides and in place.
const FEW: usize = 3;

pub fn declare(ops: &mut Registry) {
    let names = "add_n ElementWiseSum _npx_add_n _sparse_add_n _sparse_ElementWiseSum";
    let about = "Adds arrays, from the first to the last. Half precision is added as float32 and rounded once.";
    ops.declare(names, about, &[input_list("args", "The inputs, of one shape.")])
        .python("add_n")
        .takes_sparse()
        .takes_num_args()
        .infer(|(), inputs| inputs.all_like(inputs.get(0).numeric()?, 0..inputs.len()).map(InputType::same))
        .run(add_n);
}

fn add_n((): &(), call: &Call) -> Result<()> {
    let terms = call.inputs;
    let fits_one_pass = |term: &&Dense| terms.len() <= FEW || term.layout().is_contiguous();
    let dense = terms.iter().map(|term| as_dense(term).filter(fits_one_pass)).collect::<Option<SmallVec<[_; 4]>>>();
    if let Some(dense) = dense.filter(|_| call.outputs[0].get().is_none_or(|out| as_dense(out).is_some())) {
        return call.write(|out| add_in_one_pass(&dense, out));
    }

    let context = result_context(call);
    if let Some(SparseInputs { format, entries, is_mixed }) = SparseInputs::of(call)? {
        let (rows, sum) = Sum::of_entries(&entries, context)?;
        return set_output_as(call, !is_mixed, format, Entries { rows, values: sum.compute()? });
    }
    set_output(call, Array::Dense(add_in_turn(terms, context, |index| call.input_type(index).name)?))
}

fn as_dense(array: &Array) -> Option<&Dense> {
    if let Array::Dense(dense) = array { Some(dense) } else { None }
}

fn add_in_one_pass(terms: &[&Dense], out: &Dense) -> Result<()> {
    match *terms {
        [a] => launch::copy(a, out),
        [a, b] => launch::map(Function::Add, &[a, b], out),
        [a, b, c] => launch::map(Function::AddThree, &[a, b, c], out),
        _ => {
            let sum = Sum::of_dense(terms.iter().copied(), out.context())?;
            if out.layout().is_contiguous() && !terms.iter().any(|term| term.may_overlap(out)) {
                return sum.compute_into(out);
            }
            launch::copy(&sum.compute()?, out)
        }
    }
}

/// The dense sum, on `context`, of one or more arrays of one shape and dtype. `name` names a term in an error.
///
/// Each term is added to one running total, and a sparse one only where it stores something. The result is that of a
/// [`Sum`] of the terms' dense forms.
pub fn add_in_turn<Name: Display>(terms: &[&Array], context: Context, name: impl Fn(usize) -> Name) -> Result<Dense> {
    let (shape, scalar) = (terms[0].shape(), terms[0].dtype().scalar()?);
    let working = if scalar.is_float() { working_type(scalar) } else { scalar };
    let nearby =
        |array: &Dense| if array.is_accessible_from(context) { Ok(array.clone()) } else { array.duplicate(context) };
    let add = |a: &Dense, b: &Dense, out: &Dense| launch::map(Function::Add, &[a, b], out);
    let total = Dense::empty(shape, working, context)?;
    let add_term = |(index, term): (usize, &&Array)| match term {
        Array::Dense(term) if index == 0 => launch::copy(term, &total),
        Array::Dense(term) => add(&total, &nearby(term)?, &total),
        Array::Sparse(term) => {
            let Entries { rows, values } = term.entries().map_err(|error| error.about(name(index)))?;
            if index == 0 {
                launch::fill(Element::new(0), &total)?;
            }
            let sums = Dense::empty(values.shape(), working, context)?;
            add(&gather(&total, term.format(), shape, &rows)?, &nearby(&values)?, &sums)?;
            combine(Function::Add, 1, (term.format(), Entries { rows, values: sums }), &total, &total)
        }
    };
    // If a term fails, the sum of the others must not pass for the result.
    total.storage().produce(|| terms.iter().enumerate().try_for_each(add_term))?;
    if working == scalar {
        return Ok(total);
    }
    let rounded = Dense::empty(shape, scalar, context)?;
    launch::copy(&total, &rounded).map(|()| rounded)
}
