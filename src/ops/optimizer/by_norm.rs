//! Steps whose size depends on a norm: of the whole weight in LAMB, LANS and LARS, and of each row in group AdaGrad.
//!
//! The norms stay in arrays, so the host waits for none of them.

use super::forms::{GRAD, MASTER, Names, WEIGHT, for_each_weight, several};
use super::settings::{Betas, Floats, Gradient, bound_or, one_for_each, step_number};
use super::update::{Arrays, Update, in_float32};
use super::{HISTORY, MEAN, VAR};
use crate::dtype::Scalar;
use crate::error::{Result, ensure};
use crate::kernels::{Constants, Element, Function, Reduction, Rule, working_type};
use crate::layout::{Dims, Tuple};
use crate::ndarray::Dense;
use crate::ndarray::sparse::Format;
use crate::ops::call::{Call, new_array};
use crate::ops::infer::{ArrayType, InputType, Inputs};
use crate::ops::operator::{input, input_list};
use crate::ops::parameters::parameters;
use crate::ops::sparse::stored::gather;
use crate::ops::{Registry, launch};

pub fn declare(ops: &mut Registry) {
    declare_phases(ops, ["lamb_update_phase1", "lamb_update_phase2"], false);
    declare_phases(ops, ["mp_lamb_update_phase1", "mp_lamb_update_phase2"], true);

    for name in ["_multi_lamb_update", "_multi_mp_lamb_update"] {
        let form = several(ops, Names(name, "A whole step of LAMB, for several weights."), 2, &[]);
        let (declaration, arrays) = form.start(|lamb: &MultiLamb| lamb.shared.count(&lamb.counts));
        declaration.run(move |lamb, call| for_each_weight(call, arrays, |index, update| lamb.run(call, index, update)));
    }
    for name in ["_multi_lans_update", "_multi_mp_lans_update"] {
        let form = several(ops, Names(name, "A whole step of LANS, for several weights."), 2, &[]);
        let (declaration, arrays) = form.start(|lans: &MultiLans| lans.shared.count(&lans.counts));
        declaration.run(move |lans, call| for_each_weight(call, arrays, |index, update| lans.run(call, index, update)));
    }

    ops.declare(
        "multi_sum_sq",
        "A float32 vector of each input's sum of squares.",
        &[input_list("data", "The inputs.")],
    )
    .infer(|squares: &SumsOfSquares, inputs| {
        (0..inputs.len()).try_for_each(|index| inputs.get(index).floating().map(drop))?;
        let count = one_for_each(("num_arrays", squares.num_arrays), &[("data", inputs.len())])?;
        Ok(ArrayType::new(&[count], Scalar::Float32))
    })
    .run(SumsOfSquares::run);

    let inputs = [
        input("lrs", "The learning rate of each weight."),
        input("weights_sum_sq", "The sum of squares of each weight."),
        input("grads_sum_sq", "The sum of squares of each gradient."),
        input("wds", "The weight decay of each weight."),
    ];
    ops.declare("multi_lars", "The learning rates that LARS gives several weights.", &inputs)
        .infer(|_: &Lars, inputs| inputs.all_like(inputs.get(0).floating()?, 1..4).map(InputType::same))
        .run(Lars::run);

    for (name, about, is_under_root) in [
        ("_contrib_group_adagrad_update", "A step of AdaGrad that keeps one number for each row.", false),
        ("_mxnet1_group_adagrad_update", "MXNet 1.x's `_contrib_group_adagrad_update`.", true),
    ] {
        ops.declare(name, about, &[WEIGHT, GRAD, HISTORY])
            .takes_sparse()
            .infer(GroupAdaGrad::infer)
            .run(move |group, call| group.run(call, is_under_root));
    }
}

/// LAMB for one weight. Between the two phases, the caller takes the norms of the weight and of the direction.
fn declare_phases(ops: &mut Registry, [first, second]: [&'static str; 2], has_master: bool) {
    let master = has_master.then_some(MASTER);
    let inputs = [&[WEIGHT, GRAD, MEAN, VAR], master.as_slice()].concat();
    ops.declare(first, "The direction of a step of LAMB.", &inputs)
        .python(&format!("updates.{first}"))
        .takes_sparse()
        .infer(move |_: &Direction, inputs| {
            Arrays { states: 2, has_master }.infer(inputs).map(|_| inputs.get(3).same())
        })
        .run(move |direction, call| {
            let t = if direction.bias_correction { step_number(direction.t)? } else { f64::INFINITY };
            let step = direction.gradient.step(direction.adam.rule(direction.wd, t), 0.0, 0.0);
            Update::of_inputs(call, 0, [if has_master { 4 } else { 0 }, 1], 2..4, false, false)?.run(call, step)
        });

    let norms = [input("r1", "The norm of the weight."), input("r2", "The norm of g.")];
    let inputs = [&[WEIGHT, input("g", "The direction that the first phase gave.")], &norms[..], master.as_slice()];
    ops.declare(second, "The step of LAMB in a direction.", &inputs.concat())
        .python(&format!("updates.{second}"))
        .takes_sparse()
        .infer(move |_: &Descent, inputs| {
            let weight = inputs.get(0).floating()?;
            match has_master {
                true => in_float32(inputs.get(1), weight).and(in_float32(inputs.get(4), weight))?,
                false => inputs.get(1).with_shape_and_dtype_of(weight).map(drop)?,
            }
            for norm in [inputs.get(2).floating()?, inputs.get(3).floating()?] {
                let (name, shape) = (norm.name, Tuple(norm.shape));
                ensure!(norm.layout()?.size() == 1, Value, "{name} has shape {shape}, but it must be one number");
            }
            Ok(weight.same())
        })
        .run(move |Descent { lr, bounds }, call| {
            let update = Update::of_inputs(call, 0, [0, 1], 4..call.inputs.len(), has_master, false)?;
            let rate = bounds.rate((*lr).into(), &call.dense(2)?.reshape(&[])?, &call.dense(3)?.reshape(&[])?)?;
            update.write(call, |weight| descend(weight, &rate, &update.grad))
        });
}

parameters! {
    struct Moments {
        betas: Betas,
        /// Added to the root of var.
        epsilon: f32 = "1e-06",
    }

    struct Direction {
        adam: Moments,
        /// The number of this step, from 1 on.
        t: i64,
        /// Whether to correct the means for having started at 0.
        bias_correction: bool = "1",
        /// The weight decay.
        wd: f32,
        gradient: Gradient,
    }

    struct Bounds {
        /// Unless negative, the least that the weight's norm counts as.
        lower_bound: f32 = "-1",
        /// Unless negative, the most that the weight's norm counts as.
        upper_bound: f32 = "-1",
    }

    struct Descent {
        /// The learning rate.
        lr: f32,
        bounds: Bounds,
    }

    struct Layers {
        /// The learning rate of each weight.
        learning_rates: Floats,
        adam: Moments,
        /// The weight decay of each weight.
        wds: Floats,
        /// The gradient is first multiplied by this.
        rescale_grad: f32 = "1",
        bounds: Bounds,
        /// Unless negative, the greatest magnitude of the rescaled gradient.
        clip_gradient: f32 = "-1",
    }

    struct Counts {
        /// The number of each weight's step, from 1 on.
        step_count: Dims,
        /// The number of weights, and of outputs.
        num_tensors: i64 = "1",
    }

    struct MultiLamb {
        shared: Layers,
        /// Whether to correct the means for having started at 0.
        bias_correction: bool = "1",
        counts: Counts,
    }

    struct MultiLans {
        shared: Layers,
        counts: Counts,
    }

    struct SumsOfSquares {
        /// The number of inputs.
        num_arrays: i64,
        /// Each element is first multiplied by this.
        scale: f32 = "1",
    }

    struct Lars {
        /// The trust in the ratio of the norms.
        eta: f32,
        /// Added to the divisor.
        eps: f32,
        /// The gradient's norm is multiplied by this.
        rescale_grad: f32 = "1",
    }

    struct GroupAdaGrad {
        /// The learning rate.
        lr: f32,
        gradient: Gradient,
        /// Added to the root of history.
        epsilon: f32 = "1e-05",
    }
}

/// A function of `arrays` and `constants`, as a new array like the first of those, in its working type.
fn computed(function: Function, constants: [Option<f64>; 3], arrays: &[&Dense]) -> Result<Dense> {
    let (first, working) = (arrays[0], working_type(arrays[0].scalar()?));
    let constants: Constants = constants.map(|constant| constant.map(|value| Element::new(value).cast(working)));
    new_array(first.shape(), working, first.context(), |out| {
        launch::map_with_constants(function, constants, arrays, out)
    })
}

fn reduced(reduction: Reduction, array: &Dense, axes: u64, shape: &[i64]) -> Result<Dense> {
    new_array(shape, working_type(array.scalar()?), array.context(), |out| launch::reduce(reduction, array, axes, out))
}

fn norm(array: &Dense) -> Result<Dense> {
    reduced(Reduction::Norm2, array, !0, &[])
}

fn descend(weight: &Dense, rate: &Dense, direction: &Dense) -> Result<()> {
    launch::map(Function::SubProduct, &[weight, rate, direction], weight)
}

impl Moments {
    fn rule(&self, wd: f32, t: f64) -> Rule {
        let Betas { beta1, beta2 } = self.betas;
        Rule::LambDirection { beta1, beta2, epsilon: self.epsilon.into(), decay: wd.into(), t }
    }
}

impl Bounds {
    /// The learning rate, times the ratio of the weight's bounded norm to the direction's.
    fn rate(&self, lr: f64, of_weight: &Dense, of_direction: &Dense) -> Result<Dense> {
        let [low, high] = [bound_or(self.lower_bound, 0.0), bound_or(self.upper_bound, f64::INFINITY)].map(Some);
        let bounded = computed(Function::Clip, [None, low, high], &[of_weight])?;
        computed(Function::TrustedRate, [None, None, Some(lr)], &[&bounded, of_direction])
    }
}

impl Layers {
    fn count(&self, Counts { step_count, num_tensors }: &Counts) -> Result<i64> {
        step_count.iter().try_for_each(|t| step_number(*t).map(drop))?;
        let lists =
            [("learning_rates", self.learning_rates.len()), ("wds", self.wds.len()), ("step_count", step_count.len())];
        one_for_each(("num_tensors", *num_tensors), &lists)
    }
}

impl MultiLamb {
    fn run(&self, call: &Call, index: usize, update: &Update) -> Result<()> {
        let Layers { learning_rates, adam, wds, rescale_grad, bounds, clip_gradient } = &self.shared;
        let t = if self.bias_correction { self.counts.step_count[index] as f64 } else { f64::INFINITY };
        let gradient = Gradient { rescale_grad: *rescale_grad, clip_gradient: *clip_gradient };
        let step = gradient.step(adam.rule(wds[index], t), 0.0, 0.0);
        let direction = update.direction(step, &update.grad, &update.states)?;
        let rate = bounds.rate(learning_rates[index].into(), &norm(update.weight())?, &norm(&direction)?)?;
        update.write(call, |weight| descend(weight, &rate, &direction))
    }
}

impl MultiLans {
    /// Mixes LAMB's direction with one that has no momentum, both from the gradient scaled to norm 1.
    fn run(&self, call: &Call, index: usize, update: &Update) -> Result<()> {
        let Layers { learning_rates, adam, wds, rescale_grad, bounds, clip_gradient } = &self.shared;
        let (t, Betas { beta1, beta2 }) = (self.counts.step_count[index] as f64, &adam.betas);
        let (grad, of_grad, one) = (&*update.grad, norm(&update.grad)?, Element::new(1_f32));
        let unit = new_array(grad.shape(), working_type(grad.scalar()?), grad.context(), |out| {
            launch::map_with_constants(Function::TrustedRate, [Some(one), None, None], &[&of_grad, grad], out)
        })?;
        let gradient = Gradient { rescale_grad: rescale_grad.signum(), clip_gradient: *clip_gradient };
        let plain = Rule::LansDirection { beta2: *beta2, epsilon: adam.epsilon.into(), decay: wds[index].into(), t };
        let with_momentum =
            update.direction(gradient.step(adam.rule(wds[index], t), 0.0, 0.0), &unit, &update.states)?;
        let without = update.direction(gradient.step(plain, 0.0, 0.0), &unit, &update.states[1..])?;
        let (lr, of_weight) = (f64::from(learning_rates[index]), norm(update.weight())?);
        update.write(call, |weight| {
            [(with_momentum, *beta1), (without, 1.0 - beta1)].iter().try_for_each(|(direction, share)| {
                descend(weight, &bounds.rate(lr * share, &of_weight, &norm(direction)?)?, direction)
            })
        })
    }
}

impl SumsOfSquares {
    fn run(&self, call: &Call) -> Result<()> {
        let sums = new_array(&call.results[0].shape, Scalar::Float64, call.context(), |sums| {
            let sum =
                |index| launch::reduce(Reduction::SquareSum, call.dense(index)?, !0, &sums.select(0, index as i64)?);
            (0..call.inputs.len()).try_for_each(sum)
        })?;
        let factor = Element::new(f64::from(self.scale).powi(2));
        call.write(|out| launch::map_with_constants(Function::Mul, [None, Some(factor), None], &[&sums], out))
    }
}

impl Lars {
    /// `lr * eta * |weight| / (|grad| * rescale_grad + wd * |weight| + eps)`, or `lr` where a norm is 0.
    fn run(&self, call: &Call) -> Result<()> {
        let [lrs, weights, grads, wds] = [call.dense(0)?, call.dense(1)?, call.dense(2)?, call.dense(3)?];
        let of_arrays = |function, arrays: &[&Dense]| computed(function, [None; 3], arrays);
        let with_number =
            |function, array: &Dense, number: f32| computed(function, [None, Some(number.into()), None], &[array]);
        let (of_weights, of_grads) = (of_arrays(Function::Sqrt, &[weights])?, of_arrays(Function::Sqrt, &[grads])?);
        let terms =
            [with_number(Function::Mul, &of_grads, self.rescale_grad)?, of_arrays(Function::Mul, &[wds, &of_weights])?];
        let divisor = computed(Function::AddThree, [None, None, Some(self.eps.into())], &terms.each_ref())?;
        let scaled =
            of_arrays(Function::TrustedRate, &[&with_number(Function::Mul, &of_weights, self.eta)?, &divisor, lrs])?;
        let are_valid = of_arrays(Function::LogicalAnd, &[weights, grads])?;
        call.write(|out| launch::map(Function::Where, &[&are_valid, &scaled, lrs], out))
    }
}

impl GroupAdaGrad {
    fn infer(&self, inputs: &Inputs) -> Result<ArrayType> {
        let (weight, history) = (inputs.get(0).floating()?, inputs.get(2).with_dtype_of(inputs.get(0))?);
        let (found, whole) = (Tuple(history.shape), Tuple(inputs.get(1).with_shape_and_dtype_of(weight)?.shape));
        let fits = weight.shape.len() == 2 && history.shape == [weight.shape[0], 1];
        ensure!(fits, Value, "weight has shape {whole} and history has {found}, but they must be (n, m) and (n, 1)");
        Ok(weight.same())
    }

    /// `history` gains the mean square of each row of the gradient. MXNet 1.x adds `epsilon` under its root.
    fn run(&self, call: &Call, is_under_root: bool) -> Result<()> {
        let update = Update::of_inputs(call, 0, [0, 1], 2..3, false, true)?;
        let (grad, history, epsilon) = (&*update.grad, &*update.states[0], Some(self.epsilon.into()));
        let bound = bound_or(self.gradient.clip_gradient, f64::INFINITY);
        let scaled = computed(Function::Mul, [None, Some(self.gradient.rescale_grad.into()), None], &[grad])?;
        let clipped = computed(Function::Clip, [None, Some(-bound), Some(bound)], &[&scaled])?;
        let descent = |lr: f32| Gradient::UNCHANGED.step(Rule::Sgd {}, lr, 0.0);
        let squares = reduced(Reduction::SquareSum, &clipped, 0b10, &[grad.shape()[0], 1])?;
        let means = computed(Function::Div, [None, Some(grad.shape()[1].max(1) as f64), None], &[&squares])?;
        update.apply(descent(-1.0), &means, &[], history)?;

        let of_rows = update.rows.as_ref().map(|rows| gather(history, Format::RowSparse, history.shape(), rows));
        let of_rows = of_rows.transpose()?.unwrap_or_else(|| history.clone());
        let [inner, outer] = if is_under_root { [epsilon, Some(0.0)] } else { [Some(0.0), epsilon] };
        let root = computed(Function::Sqrt, [None; 3], &[&computed(Function::Add, [None, inner, None], &[&of_rows])?])?;
        let divisor = computed(Function::Add, [None, outer, None], &[&root])?;
        let direction = computed(Function::Div, [None; 3], &[&clipped, &divisor])?;
        update.write(call, |weight| update.apply(descent(self.lr), &direction, &[], weight))
    }
}
