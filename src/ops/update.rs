//! The arrays of an optimizer's step on one weight, whatever their storage types.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::call::{Call, plain};
use super::launch;
use crate::error::{Error, Result, ensure};
use crate::kernels::Step;
use crate::kernels::sparse::Rows;
use crate::ndarray::sparse::{Entries, Format};
use crate::ndarray::{Array, Dense, Sparse};

/// The checked arrays of one weight's update, with dense arrays in place of sparse ones.
pub struct Update<'a> {
    step: Step,
    /// The index of the weight, and of its output.
    index: usize,
    weight: Cow<'a, Dense>,
    grad: Cow<'a, Dense>,
    /// The rows that `grad` has, if only they are updated.
    rows: Option<Rows>,
    /// Absent for a none array.
    out: Option<Cow<'a, Dense>>,
    states: SmallVec<[Cow<'a, Dense>; 2]>,
}

impl<'a> Update<'a> {
    pub fn new(call: &Call<'a>, step: Step, index: usize, is_lazy: bool) -> Result<Self> {
        let first = index * (2 + step.rule.states());
        let about = |input| move |error: Error| error.about(call.input_type(input).name);
        let (weight, grad, state_inputs) =
            (call.inputs[first], call.inputs[first + 1], first + 2..first + 2 + step.rule.states());

        // As in MXNet, a state of another storage type than the weight asks for the standard update.
        let is_like_weight = |state: &&Array| state.storage_type() == weight.storage_type();
        let is_lazy = is_lazy && call.inputs[state_inputs.clone()].iter().all(is_like_weight);
        let (mut grad, rows) = match grad {
            Array::Sparse(grad) if is_lazy && grad.format() == Format::RowSparse => {
                let Entries { rows, values } = grad.entries().map_err(about(first + 1))?;
                (Cow::Owned(values), Some(rows))
            }
            _ => (readable(grad).map_err(about(first + 1))?, None),
        };

        let out = call.outputs[index].get().map(|out| {
            call.check_output(index, out, weight.context())?;
            writable(out).map_err(|error| error.about("the output"))
        });
        let (out, mut states) = (out.transpose()?, SmallVec::<[Cow<Dense>; 2]>::new());
        for input in state_inputs {
            let state = writable(call.inputs[input]).map_err(about(input))?;
            ensure!(
                !out.iter().chain(&states).any(|other| other.may_overlap(&state)),
                Value,
                "{} shares memory with the output or another state, and both would be written",
                call.input_type(input).name
            );
            states.push(state);
        }

        let weight = readable(weight).map_err(about(first))?;
        // The weight is first copied to the output, which must not change the gradient.
        if out.as_ref().is_some_and(|out| !out.is_same_array(&weight) && out.may_overlap(&grad)) {
            grad = Cow::Owned(grad.duplicate(grad.context())?);
        }
        Ok(Self { step, index, weight, grad, rows, out, states })
    }

    pub fn run(&self, call: &Call) -> Result<()> {
        let weight = &*self.weight;
        let write = |out: &Dense| {
            launch::copy(weight, out)?;
            let targets: SmallVec<[_; 3]> =
                std::iter::once(out).chain(self.states.iter().map(|state| &**state)).collect();
            launch::update(self.step, None, &self.grad, self.rows.clone(), &targets)
        };
        match &self.out {
            Some(out) => write(out),
            None => call.write_output(self.index, plain(weight.context()), write),
        }
    }
}

/// The stored values of a row-sparse array that has all its rows.
fn whole_table(array: &Sparse) -> Result<Option<Dense>> {
    Ok(Some(array.entries()?.values).filter(|values| values.shape() == array.shape()))
}

fn readable(array: &Array) -> Result<Cow<'_, Dense>> {
    match array {
        Array::Dense(dense) => Ok(Cow::Borrowed(dense)),
        Array::Sparse(sparse) => {
            whole_table(sparse)?.map_or_else(|| sparse.to_dense(sparse.context()), Ok).map(Cow::Owned)
        }
    }
}

/// The memory in which to update `array`. A row-sparse array first gets its missing rows, as zeros. If its values are
/// read-only it gets a copy of them, as it does in any other write.
fn writable(array: &Array) -> Result<Cow<'_, Dense>> {
    let table = match array {
        Array::Dense(dense) => Cow::Borrowed(dense),
        Array::Sparse(sparse) => {
            ensure!(sparse.format() == Format::RowSparse, Type, "it is csr, but must be dense or row_sparse");
            let in_place = whole_table(sparse)?.filter(|table| table.check_writable().is_ok());
            Cow::Owned(in_place.map_or_else(|| store_all_rows(sparse), Ok)?)
        }
    };
    table.check_writable()?;
    Ok(table)
}

fn store_all_rows(array: &Sparse) -> Result<Dense> {
    let values = array.to_dense(array.context())?;
    array.replace(Entries::whole(values.clone()))?;
    Ok(values)
}
