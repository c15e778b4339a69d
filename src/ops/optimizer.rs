//! Optimizer updates. The output is the new weight, and the states among the inputs are updated in place.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::argument::Params;
use super::call::{Call, Wanted};
use super::launch;
use crate::error::{Result, ensure};
use crate::kernels::{Rule, Step};
use crate::ndarray::Dense;

/// Reads the parameters that belong to one rule.
pub type ReadRule = fn(Params) -> Result<Rule>;

pub fn sgd(_: Params) -> Result<Rule> {
    Ok(Rule::Sgd)
}

pub fn momentum(params: Params) -> Result<Rule> {
    Ok(Rule::SgdMomentum { momentum: params.get("momentum")? })
}

pub fn adam(params: Params) -> Result<Rule> {
    Ok(Rule::Adam {
        beta1: params.get("beta1")?,
        beta2: params.get("beta2")?,
        epsilon: params.get("epsilon")?,
    })
}

pub fn adagrad(params: Params) -> Result<Rule> {
    Ok(Rule::AdaGrad { epsilon: params.get("epsilon")? })
}

fn step(params: Params, rule: Rule, lr: f32, wd: f32) -> Result<Step> {
    Ok(Step {
        rule,
        lr,
        wd,
        rescale_grad: params.get("rescale_grad")?,
        clip_gradient: params.get("clip_gradient")?,
    })
}

pub fn single(call: &Call, rule: ReadRule) -> Result<()> {
    let step = step(call.params, rule(call.params)?, call.params.get("lr")?, call.params.get("wd")?)?;
    Update::new(call, step, 0)?.run(call)
}

pub fn num_weights(params: Params, inputs: usize) -> Result<usize> {
    let count: i64 = params.get("num_weights")?;
    ensure!(
        (1..=inputs as i64).contains(&count),
        Value,
        "num_weights is {count}, but there are {inputs} inputs"
    );
    Ok(count as usize)
}

pub fn multi(call: &Call, rule: ReadRule) -> Result<()> {
    let (rule, count, inputs) = (rule(call.params)?, call.outputs.len(), call.inputs.len());
    let each = 2 + rule.states();
    ensure!(inputs == count * each, Value, "there are {inputs} inputs, but {count} weights need {each} each");
    let (lrs, wds): (SmallVec<[f32; 8]>, SmallVec<[f32; 8]>) =
        (call.params.get("lrs")?, call.params.get("wds")?);
    for (name, len) in [("lrs", lrs.len()), ("wds", wds.len())] {
        ensure!(len == count, Value, "{name} has {len} items, but num_weights is {count}");
    }
    // Every weight is checked before any is changed.
    let update = |number| Update::new(call, step(call.params, rule, lrs[number], wds[number])?, number);
    (0..count).map(update).collect::<Result<Vec<_>>>()?.iter().try_for_each(|update| update.run(call))
}

/// The checked arrays of one weight's update.
struct Update<'a> {
    step: Step,
    number: usize,
    weight: &'a Dense,
    grad: Cow<'a, Dense>,
    states: SmallVec<[&'a Dense; 2]>,
}

impl<'a> Update<'a> {
    fn new(call: &Call<'a>, step: Step, number: usize) -> Result<Self> {
        let first = number * (2 + step.rule.states());
        let (weight, scalar) = call.numbers(first)?;
        ensure!(
            scalar.is_float(),
            Type,
            "{} has dtype {scalar}, but it must be floating-point",
            call.input_name(first)
        );
        let mut grad = Cow::Borrowed(call.twin(first + 1, first)?);
        let mut written: SmallVec<[_; 3]> = call.given_output(number).into_iter().collect();
        if let Some(out) = written.first() {
            Wanted::beside(weight, weight.shape(), scalar).check(out)?;
            // The weight is first copied there, which must not change the gradient.
            if !launch::is_same_array(out, weight) && out.may_overlap(&grad) {
                grad = Cow::Owned(grad.duplicate(grad.context())?);
            }
        }
        let mut states = SmallVec::new();
        for index in first + 2..first + 2 + step.rule.states() {
            let state = call.twin(index, first)?;
            state.check_writable().map_err(|error| error.about(call.input_name(index)))?;
            ensure!(
                !written.iter().any(|other| other.may_overlap(state)),
                Value,
                "{} shares memory with the output or another state, and both would be written",
                call.input_name(index)
            );
            written.push(state);
            states.push(state);
        }
        Ok(Self { step, number, weight, grad, states })
    }

    fn run(&self, call: &Call) -> Result<()> {
        let weight = self.weight;
        call.write_at(self.number, &Wanted::beside(weight, weight.shape(), weight.scalar()?), |out| {
            launch::copy(weight, out)?;
            let targets: SmallVec<[_; 3]> = std::iter::once(out).chain(self.states.iter().copied()).collect();
            launch::update(self.step, &self.grad, &targets)
        })
    }
}
