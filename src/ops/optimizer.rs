//! Optimizer steps. The output is the new weight, and the states among the inputs are updated in place.

use smallvec::SmallVec;

use super::Registry;
use super::call::Call;
use super::declaration::Declaration;
use super::infer::{ArrayType, Inputs};
use super::operator::{Input, input, input_list};
use super::parameters::{Parameters, parameters};
use super::update::Update;
use crate::error::{Result, ensure};
use crate::kernels::{Rule, Step};
use crate::ndarray::StorageType;

const WEIGHT: Input = input("weight", "The weight. Name it as the output too, to update it in place.");
const GRAD: Input = input("grad", "The gradient.");
const MOM: Input = input("mom", "The last step, which is updated.");
const MEAN: Input = input("mean", "The moving mean of the gradient, which is updated.");
const VAR: Input = input("var", "The moving mean of the squared gradient, which is updated.");
const HISTORY: Input = input("history", "The sum of the squared gradients, which is updated.");

pub fn declare(ops: &mut Registry) {
    let sgd = |(): &()| Rule::Sgd;
    let step = ops.declare("sgd_update _sparse_sgd_update", "A step of gradient descent.", &[WEIGHT, GRAD]);
    single(step.python("updates.sgd_update"), sgd);

    let momentum = |settings: &Momentum| Rule::SgdMomentum { momentum: settings.momentum.into() };
    let about = "A step of gradient descent with momentum.";
    let step = ops.declare("sgd_mom_update _sparse_sgd_mom_update", about, &[WEIGHT, GRAD, MOM]);
    single(step.python("updates.sgd_mom_update"), momentum);

    let data = input_list("data", "Each weight, followed by its gradient.");
    let step = ops.declare("multi_sgd_update", "`sgd_update` for several weights.", &[data]);
    multi(step.python("updates.multi_sgd_update"), sgd);

    let data = input_list("data", "Each weight, followed by its gradient and its last step.");
    let step = ops.declare("multi_sgd_mom_update", "`sgd_mom_update` for several weights.", &[data]);
    multi(step.python("updates.multi_sgd_mom_update"), momentum);

    let about = "A step of Adam. The caller folds the bias correction into `lr`.";
    let step = ops.declare("adam_update _sparse_adam_update", about, &[WEIGHT, GRAD, MEAN, VAR]);
    single(step.python("updates.adam_update"), |&Adam { beta1, beta2, epsilon }| Rule::Adam {
        beta1,
        beta2,
        epsilon: epsilon.into(),
    });

    let about = "MXNet 1.x's `adam_update`, which adds the weight decay before it clips.";
    let step = ops.declare("_mxnet1_adam_update", about, &[WEIGHT, GRAD, MEAN, VAR]);
    single(step, |&Adam { beta1, beta2, epsilon }| Rule::Mxnet1Adam { beta1, beta2, epsilon: epsilon.into() });

    ops.declare("_sparse_adagrad_update", "A step of AdaGrad.", &[WEIGHT, GRAD, HISTORY])
        .python("updates.adagrad_update")
        .takes_sparse()
        .infer(|_: &Single<AdaGrad>, inputs| infer_weight(inputs, inputs.len()))
        .run(|step, call| step.run(call, Rule::AdaGrad { epsilon: step.rule.epsilon.into() }, true));

    let about = "MXNet 1.x's `_sparse_adagrad_update`, which has `epsilon` under the root.";
    ops.declare("_mxnet1_adagrad_update", about, &[WEIGHT, GRAD, HISTORY])
        .takes_sparse()
        .infer(|_: &Single<AdaGrad>, inputs| infer_weight(inputs, inputs.len()))
        .run(|step, call| {
            let is_allowed = call.inputs[1].storage_type() == StorageType::RowSparse && step.wd == 0.0;
            ensure!(is_allowed, Value, "as in MXNet 1.x, grad must be row_sparse and wd must be 0");
            step.run(call, Rule::Mxnet1AdaGrad { epsilon: step.rule.epsilon.into() }, true)
        });
}

type Floats = SmallVec<[f32; 8]>;

// MXNet rounds each setting to float32, and so do we. Adam's betas are the exception: `1 - beta` would lose its digits.
parameters! {
    struct Momentum {
        /// The share of the last step that is kept.
        momentum: f32 = "0",
    }

    struct Adam {
        /// The share of mean that is kept.
        beta1: f64 as "float" = "0.9",
        /// The share of var that is kept.
        beta2: f64 as "float" = "0.999",
        /// Added to the root of var.
        epsilon: f32 = "1e-08",
    }

    struct AdaGrad {
        /// Added to the root of history.
        epsilon: f32 = "1e-07",
    }

    struct Gradient {
        /// The gradient is first multiplied by this.
        rescale_grad: f32 = "1",
        /// Unless negative, the greatest magnitude of the rescaled gradient.
        clip_gradient: f32 = "-1",
    }

    /// A step for one weight, by a rule whose own settings are `R`.
    struct Single<R> {
        /// The learning rate.
        lr: f32,
        rule: R,
        /// The weight decay: wd * weight is added to the gradient.
        wd: f32 = "0",
        gradient: Gradient,
    }

    struct MaybeLazy<R> {
        step: Single<R>,
        /// Update only the rows that a row-sparse gradient has.
        lazy_update: bool = "1",
    }

    /// A step for each of several weights.
    struct Multi<R> {
        /// The learning rate of each weight.
        lrs: Floats,
        /// The weight decay of each weight.
        wds: Floats,
        rule: R,
        gradient: Gradient,
        /// The number of weights, and of outputs.
        num_weights: i64 = "1",
    }
}

impl Gradient {
    fn step(&self, rule: Rule, lr: f32, wd: f32) -> Step {
        let [lr, wd, rescale_grad, clip_gradient] = [lr, wd, self.rescale_grad, self.clip_gradient].map(f64::from);
        Step { rule, lr, wd, rescale_grad, clip_gradient }
    }
}

impl<R> Single<R> {
    fn run(&self, call: &Call, rule: Rule, is_lazy: bool) -> Result<()> {
        Update::new(call, self.gradient.step(rule, self.lr, self.wd), 0, is_lazy)?.run(call)
    }
}

/// The type of the weight whose output is asked for. Each weight has `per_weight` inputs, of one shape and dtype.
fn infer_weight(inputs: &Inputs, per_weight: usize) -> Result<ArrayType> {
    let first = inputs.output * per_weight;
    Ok(inputs.all_like(inputs.get(first).floating()?, first + 1..first + per_weight)?.same())
}

/// Ends the declaration of a step for one weight. `rule` reads the rule's own settings.
fn single<R: Parameters + 'static>(declaration: Declaration<MaybeLazy<R>>, rule: fn(&R) -> Rule) {
    declaration
        .takes_sparse()
        .infer(|_, inputs| infer_weight(inputs, inputs.len()))
        .run(move |MaybeLazy { step, lazy_update }, call| step.run(call, rule(&step.rule), *lazy_update));
}

/// Ends the declaration of a step for several weights.
fn multi<R: Parameters + 'static>(declaration: Declaration<Multi<R>>, rule: fn(&R) -> Rule) {
    let count_outputs = |&Multi { num_weights: count, .. }: &Multi<R>, inputs| {
        ensure!((1..=inputs as i64).contains(&count), Value, "num_weights is {count}, but there are {inputs} inputs");
        Ok(count as usize)
    };
    let infer = move |multi: &Multi<R>, inputs: &Inputs| {
        let (count, each, given) = (multi.num_weights as usize, 2 + rule(&multi.rule).states(), inputs.len());
        ensure!(given == count * each, Value, "there are {given} inputs, but {count} weights need {each} each");
        for (name, len) in [("lrs", multi.lrs.len()), ("wds", multi.wds.len())] {
            ensure!(len == count, Value, "{name} has {len} items, but num_weights is {count}");
        }
        infer_weight(inputs, each)
    };
    let run = move |multi: &Multi<R>, call: &Call| {
        let step = |index: usize| multi.gradient.step(rule(&multi.rule), multi.lrs[index], multi.wds[index]);
        // Every weight is checked before any is changed.
        let updates = (0..call.outputs.len()).map(|index| Update::new(call, step(index), index, false));
        updates.collect::<Result<Vec<_>>>()?.iter().try_for_each(|update| update.run(call))
    };
    declaration.python_fixes("num_weights", "len(lrs)").takes_sparse().outputs(count_outputs).infer(infer).run(run);
}
