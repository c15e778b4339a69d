//! The arrays of an optimizer's step on one weight, whatever their storage types.

use std::borrow::Cow;
use std::ops::Range;

use smallvec::SmallVec;

use crate::dtype::Scalar;
use crate::error::{Error, Result, ensure};
use crate::kernels::Step;
use crate::kernels::sparse::Rows;
use crate::ndarray::sparse::{Entries, Format};
use crate::ndarray::{Array, Dense, Sparse};
use crate::ops::call::{Call, new_array, plain};
use crate::ops::infer::{ArrayType, InputType, Inputs};
use crate::ops::launch;

/// The inputs that each weight has: itself, its gradient, its states, and perhaps a float32 copy of itself.
#[derive(Clone, Copy)]
pub struct Arrays {
    pub states: usize,
    /// With a master copy, the states are float32 too. The step updates the master, and the output is that rounded.
    pub has_master: bool,
}

impl Arrays {
    pub fn count(self) -> usize {
        2 + self.states + usize::from(self.has_master)
    }

    /// The inputs of weight number `index` that are updated in place.
    fn updated(self, index: usize) -> Range<usize> {
        index * self.count() + 2..(index + 1) * self.count()
    }

    /// The type of the weight whose output is asked for.
    pub fn infer(self, inputs: &Inputs) -> Result<ArrayType> {
        let weight = inputs.get(inputs.output * self.count()).floating()?;
        inputs.get(inputs.output * self.count() + 1).with_shape_and_dtype_of(weight)?;
        for state in self.updated(inputs.output).map(|index| inputs.get(index)) {
            if self.has_master { in_float32(state, weight) } else { state.with_shape_and_dtype_of(weight).map(drop) }?;
        }
        Ok(weight.same())
    }
}

/// Checks a master copy of `weight`, or a state beside it.
pub fn in_float32(array: InputType, weight: InputType) -> Result<()> {
    let InputType { name, scalar, .. } = array.with_shape_of(weight)?;
    ensure!(scalar == Scalar::Float32, Type, "{name} has dtype {scalar}, but it must be float32");
    ensure!(weight.scalar != Scalar::Float64, Type, "{} is float64, so it needs no float32 copy", weight.name);
    Ok(())
}

/// The checked arrays of one weight's update, with dense arrays in place of sparse ones.
pub struct Update<'a> {
    /// The index of the weight, and of its output.
    index: usize,
    weight: Cow<'a, Dense>,
    pub grad: Cow<'a, Dense>,
    /// The rows that `grad` has, if only they are updated.
    pub rows: Option<Rows>,
    /// Absent for a none array.
    out: Option<Cow<'a, Dense>>,
    pub states: SmallVec<[Cow<'a, Dense>; 3]>,
    master: Option<Cow<'a, Dense>>,
}

impl<'a> Update<'a> {
    pub fn new(call: &Call<'a>, arrays: Arrays, index: usize, is_lazy: bool) -> Result<Self> {
        let first = index * arrays.count();
        Self::of_inputs(call, index, [first, first + 1], arrays.updated(index), arrays.has_master, is_lazy)
    }

    /// As [`Self::new`], given the positions of the weight and the gradient, and of the inputs that are updated.
    pub fn of_inputs(
        call: &Call<'a>,
        index: usize,
        [weight_input, grad_input]: [usize; 2],
        updated: Range<usize>,
        has_master: bool,
        is_lazy: bool,
    ) -> Result<Self> {
        let about = |input| move |error: Error| error.about(call.input_type(input).name);
        let (weight, grad) = (call.inputs[weight_input], call.inputs[grad_input]);

        // As in MXNet, a state of another storage type than the weight asks for the standard update.
        let is_like_weight = |state: &&Array| state.storage_type() == weight.storage_type();
        let is_lazy = is_lazy && call.inputs[updated.clone()].iter().all(is_like_weight);
        let (mut grad, rows) = match grad {
            Array::Sparse(grad) if is_lazy && grad.format() == Format::RowSparse => {
                let Entries { rows, values } = grad.entries().map_err(about(grad_input))?;
                (Cow::Owned(values), Some(rows))
            }
            _ => (readable(grad).map_err(about(grad_input))?, None),
        };

        let out = call.outputs[index].get().map(|out| {
            call.check_output(index, out, weight.context())?;
            writable(out).map_err(|error| error.about("the output"))
        });
        let (out, mut states) = (out.transpose()?, SmallVec::<[Cow<Dense>; 3]>::new());
        for input in updated {
            let state = writable(call.inputs[input]).map_err(about(input))?;
            ensure!(
                !out.iter().chain(&states).any(|other| other.may_overlap(&state)),
                Value,
                "{} shares memory with the output or another state, and both would be written",
                call.input_type(input).name
            );
            states.push(state);
        }
        let master = has_master.then(|| states.pop().expect("a master"));

        let weight = readable(weight).map_err(about(weight_input))?;
        // The weight is first copied to the output, which must not change the gradient.
        if out.as_ref().is_some_and(|out| !out.is_same_array(&weight) && out.may_overlap(&grad)) {
            grad = Cow::Owned(grad.duplicate(grad.context())?);
        }
        Ok(Self { index, weight, grad, rows, out, states, master })
    }

    /// The weight before the step, in full precision.
    pub fn weight(&self) -> &Dense {
        self.master.as_ref().unwrap_or(&self.weight)
    }

    pub fn run(&self, call: &Call, step: Step) -> Result<()> {
        self.write(call, |weight| self.apply(step, &self.grad, &self.states, weight))
    }

    /// Has `change` update the weight in place: its master, or else a copy in the output.
    pub fn write(&self, call: &Call, change: impl FnOnce(&Dense) -> Result<()>) -> Result<()> {
        let write = |out: &Dense| match &self.master {
            Some(master) => change(master).and_then(|()| launch::copy(master, out)),
            None => launch::copy(&self.weight, out).and_then(|()| change(out)),
        };
        match &self.out {
            Some(out) => write(out),
            None => call.write_output(self.index, plain(self.weight.context()), write),
        }
    }

    pub fn apply(&self, step: Step, grad: &Dense, states: &[Cow<Dense>], weight: &Dense) -> Result<()> {
        let targets: SmallVec<[_; 4]> = std::iter::once(weight).chain(states.iter().map(|state| &**state)).collect();
        launch::update(step, None, grad, self.rows.clone(), &targets)
    }

    /// What a step that only finds a direction makes of a copy of the weight.
    pub fn direction(&self, step: Step, grad: &Dense, states: &[Cow<Dense>]) -> Result<Dense> {
        let weight = self.weight();
        new_array(weight.shape(), weight.scalar()?, weight.context(), |copy| {
            launch::copy(weight, copy).and_then(|()| self.apply(step, grad, states, copy))
        })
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
