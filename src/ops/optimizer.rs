//! Optimizer updates. The output is the new weight, and the states among the inputs are updated in place.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::argument::Params;
use super::call::{Call, Wanted};
use super::launch;
use crate::error::{Error, Result, ensure};
use crate::kernels::sparse::Rows;
use crate::kernels::{Rule, Step};
use crate::ndarray::sparse::{Entries, Format};
use crate::ndarray::{Array, Dense, Sparse};

/// Reads the parameters that belong to one rule.
pub type ReadRule = fn(Params) -> Result<Rule>;

/// A setting that is a `float` in MXNet. Adam's betas are not read this way, since `1 - beta` would lose its digits.
fn float(params: Params, name: &'static str) -> Result<f64> {
    params.get::<f32>(name).map(f64::from)
}

pub fn sgd(_: Params) -> Result<Rule> {
    Ok(Rule::Sgd)
}

pub fn momentum(params: Params) -> Result<Rule> {
    Ok(Rule::SgdMomentum { momentum: float(params, "momentum")? })
}

pub fn adam(params: Params) -> Result<Rule> {
    Ok(Rule::Adam { beta1: params.get("beta1")?, beta2: params.get("beta2")?, epsilon: float(params, "epsilon")? })
}

pub fn adagrad(params: Params) -> Result<Rule> {
    Ok(Rule::AdaGrad { epsilon: float(params, "epsilon")? })
}

pub fn mxnet1_adam(params: Params) -> Result<Rule> {
    let (beta1, beta2) = (params.get("beta1")?, params.get("beta2")?);
    Ok(Rule::Mxnet1Adam { beta1, beta2, epsilon: float(params, "epsilon")? })
}

pub fn mxnet1_adagrad(call: &Call) -> Result<()> {
    let is_row_sparse = call.array(1)?.storage_type() == crate::ndarray::StorageType::RowSparse;
    let has_no_decay = float(call.params, "wd")? == 0.0;
    ensure!(is_row_sparse && has_no_decay, Value, "as in MXNet 1.x, grad must be row_sparse and wd must be 0");
    single(call, |params| Ok(Rule::Mxnet1AdaGrad { epsilon: float(params, "epsilon")? }))
}

fn step(params: Params, rule: Rule, lr: f32, wd: f32) -> Result<Step> {
    let (rescale_grad, clip_gradient) = (float(params, "rescale_grad")?, float(params, "clip_gradient")?);
    Ok(Step { rule, lr: lr.into(), wd: wd.into(), rescale_grad, clip_gradient })
}

pub fn single(call: &Call, rule: ReadRule) -> Result<()> {
    let step = step(call.params, rule(call.params)?, call.params.get("lr")?, call.params.get("wd")?)?;
    let is_lazy =
        matches!(step.rule, Rule::AdaGrad { .. } | Rule::Mxnet1AdaGrad { .. }) || call.params.get("lazy_update")?;
    Update::new(call, step, 0, is_lazy)?.run(call)
}

pub fn num_weights(params: Params, inputs: usize) -> Result<usize> {
    let count: i64 = params.get("num_weights")?;
    ensure!((1..=inputs as i64).contains(&count), Value, "num_weights is {count}, but there are {inputs} inputs");
    Ok(count as usize)
}

pub fn multi(call: &Call, rule: ReadRule) -> Result<()> {
    let (rule, count, inputs) = (rule(call.params)?, call.outputs.len(), call.inputs.len());
    let each = 2 + rule.states();
    ensure!(inputs == count * each, Value, "there are {inputs} inputs, but {count} weights need {each} each");
    let (lrs, wds): (SmallVec<[f32; 8]>, SmallVec<[f32; 8]>) = (call.params.get("lrs")?, call.params.get("wds")?);
    for (name, len) in [("lrs", lrs.len()), ("wds", wds.len())] {
        ensure!(len == count, Value, "{name} has {len} items, but num_weights is {count}");
    }
    // Every weight is checked before any is changed.
    let update = |number| Update::new(call, step(call.params, rule, lrs[number], wds[number])?, number, false);
    (0..count).map(update).collect::<Result<Vec<_>>>()?.iter().try_for_each(|update| update.run(call))
}

/// The checked arrays of one weight's update, with dense ones standing for those that are sparse.
struct Update<'a> {
    step: Step,
    number: usize,
    weight: Cow<'a, Dense>,
    grad: Cow<'a, Dense>,
    /// The rows that `grad` has, if only they are updated.
    rows: Option<Rows>,
    /// Absent for a none array.
    out: Option<Cow<'a, Dense>>,
    states: SmallVec<[Cow<'a, Dense>; 2]>,
}

impl<'a> Update<'a> {
    fn new(call: &Call<'a>, step: Step, number: usize, mut is_lazy: bool) -> Result<Self> {
        let first = number * (2 + step.rule.states());
        let about = |index| move |error: Error| error.about(call.input_name(index));
        let (weight, grad) = (call.array(first)?, call.twin(first + 1, first)?);
        let scalar = weight.dtype().scalar()?;
        ensure!(
            scalar.is_float(),
            Type,
            "{} has dtype {scalar}, but it must be floating-point",
            call.input_name(first)
        );

        // The arguments are checked before `writable` gives a row-sparse one more rows.
        let state_numbers = first + 2..first + 2 + step.rule.states();
        for index in state_numbers.clone() {
            // As in MXNet, a state of another storage type asks for the standard update.
            is_lazy &= call.twin(index, first)?.storage_type() == weight.storage_type();
        }
        let (mut grad, rows) = match grad {
            Array::Sparse(grad) if is_lazy && grad.format() == Format::RowSparse => {
                let Entries { rows, values } = grad.entries().map_err(about(first + 1))?;
                (Cow::Owned(values), Some(rows))
            }
            _ => (readable(grad).map_err(about(first + 1))?, None),
        };

        let wanted = Wanted { shape: weight.shape(), scalar, context: weight.context() };
        let out = call.outputs[number].get().map(|out| {
            wanted.check_like(out.shape(), out.dtype(), out.context())?;
            writable(out).map_err(|error| error.about("the output"))
        });
        let (out, mut states) = (out.transpose()?, SmallVec::<[Cow<Dense>; 2]>::new());
        for index in state_numbers {
            let state = writable(call.array(index)?).map_err(about(index))?;
            ensure!(
                !out.iter().chain(&states).any(|other| other.may_overlap(&state)),
                Value,
                "{} shares memory with the output or another state, and both would be written",
                call.input_name(index)
            );
            states.push(state);
        }

        let weight = readable(weight).map_err(about(first))?;
        // The weight is first copied to the output, which must not change the gradient.
        if out.as_ref().is_some_and(|out| !out.is_same_array(&weight) && out.may_overlap(&grad)) {
            grad = Cow::Owned(grad.duplicate(grad.context())?);
        }
        Ok(Self { step, number, weight, grad, rows, out, states })
    }

    fn run(&self, call: &Call) -> Result<()> {
        let weight = &*self.weight;
        let write = |out: &Dense| {
            launch::copy(weight, out)?;
            let targets: SmallVec<[_; 3]> =
                std::iter::once(out).chain(self.states.iter().map(|state| &**state)).collect();
            launch::update(self.step, None, &self.grad, self.rows.clone(), &targets)
        };
        match &self.out {
            Some(out) => write(out),
            None => call.write_at(self.number, &Wanted::beside(weight, weight.shape(), weight.scalar()?), write),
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

/// The memory in which to update `array`. A row-sparse one first gets its missing rows, as zeros, and
/// leaves values that it cannot write, as it does in any other write.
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
