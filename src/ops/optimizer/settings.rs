//! The parameters of the optimizers' steps.
//!
//! MXNet rounds each setting to float32, and so do we. The betas are the exception: `1 - beta` would lose its digits.

use smallvec::SmallVec;

use crate::error::{Result, ensure};
use crate::kernels::{Rule, Step};
use crate::ops::parameters::parameters;

pub type Floats = SmallVec<[f32; 8]>;

parameters! {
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
        /// The weight decay.
        wd: f32 = "0",
        gradient: Gradient,
    }

    struct MaybeLazy<R> {
        step: Single<R>,
        /// Update only the rows that a row-sparse gradient has.
        lazy_update: bool = "1",
    }

    struct Limited<R> {
        step: Single<R>,
        /// Unless negative, the greatest magnitude of a new weight.
        clip_weights: f32 = "-1",
    }

    /// A step for each of several weights.
    struct Multi<R> {
        /// The learning rate of each weight.
        lrs: Floats,
        /// The weight decay of each weight.
        wds: Floats,
        shared: Preloaded<R>,
    }

    /// The same, where the learning rates and weight decays are inputs.
    struct Preloaded<R> {
        rule: R,
        gradient: Gradient,
        /// The number of weights, and of outputs.
        num_weights: i64 = "1",
    }

    struct Momentum {
        /// The share of the last step that is kept.
        momentum: f32 = "0",
    }

    struct Signum {
        step: Single<Momentum>,
        /// A weight decay that does not pass through the momentum.
        wd_lh: f32 = "0",
    }

    struct Betas {
        /// The share of mean that is kept.
        beta1: f64 as "float" = "0.9",
        /// The share of var that is kept.
        beta2: f64 as "float" = "0.999",
    }

    struct Adam {
        betas: Betas,
        /// Added to the root of var.
        epsilon: f32 = "1e-08",
    }

    struct Decoupled {
        /// The learning rate.
        lr: f32,
        adam: Adam,
        /// The weight decay.
        wd: f32 = "0",
        /// A factor of the whole step, for a schedule.
        eta: f32,
        /// Unless negative, the greatest magnitude of the rescaled gradient.
        clip_gradient: f32 = "-1",
    }

    struct MultiDecoupled {
        /// The learning rate of each weight.
        lrs: Floats,
        adam: Adam,
        /// The weight decay of each weight.
        wds: Floats,
        /// A factor of each weight's whole step, for a schedule.
        etas: Floats,
        /// Unless negative, the greatest magnitude of the rescaled gradient.
        clip_gradient: f32 = "-1",
        /// The number of weights, and of outputs.
        num_weights: i64 = "1",
    }

    struct AdaGrad {
        /// Added to the root of history.
        epsilon: f32 = "1e-07",
    }

    struct RmsProp {
        /// The share of each moving mean that is kept.
        rho: f32 = "0.95",
        /// Added to the root of n.
        epsilon: f32 = "1e-08",
    }

    struct CenteredRmsProp {
        /// The share of each moving mean that is kept.
        rho: f32 = "0.95",
        /// The share of the last step that is kept.
        momentum: f32 = "0.9",
        /// Added under the root.
        epsilon: f32 = "1e-08",
    }

    struct Mxnet1RmsProp {
        /// The share of each moving mean that is kept.
        gamma1: f32 = "0.95",
        /// Added under the root.
        epsilon: f32 = "1e-08",
    }

    struct Mxnet1CenteredRmsProp {
        /// The share of each moving mean that is kept.
        gamma1: f32 = "0.95",
        /// The share of the last step that is kept.
        gamma2: f32 = "0.9",
        /// Added under the root.
        epsilon: f32 = "1e-08",
    }

    struct Ftrl {
        /// The strength of the L1 penalty.
        lamda1: f32 = "0.01",
        /// Added to the root of n.
        beta: f32 = "1",
    }

    struct Ftml {
        /// The learning rate.
        lr: f32,
        /// The share of z that is kept.
        beta1: f64 as "float" = "0.6",
        /// The share of v that is kept.
        beta2: f64 as "float" = "0.999",
        /// Added to the root of v.
        epsilon: f64 = "1e-08",
        /// The number of this step, from 1 on.
        t: i64,
        /// The weight decay.
        wd: f32 = "0",
        /// The gradient is first multiplied by this.
        rescale_grad: f32 = "1",
        /// Unless negative, the greatest magnitude of the rescaled gradient.
        clip_grad: f32 = "-1",
    }
}

impl Gradient {
    pub const UNCHANGED: Self = Self { rescale_grad: 1.0, clip_gradient: -1.0 };

    pub fn step(&self, rule: Rule, lr: f32, wd: f32) -> Step {
        let [lr, wd, rescale_grad, clip_gradient] = [lr, wd, self.rescale_grad, self.clip_gradient].map(f64::from);
        Step { rule, lr, early_wd: 0.0, wd, rescale_grad, clip_gradient }
    }
}

impl<R> Single<R> {
    pub fn step(&self, rule: Rule) -> Step {
        self.gradient.step(rule, self.lr, self.wd)
    }

    /// For a rule that applies the weight decay itself.
    pub fn step_without_decay(&self, rule: Rule) -> Step {
        self.gradient.step(rule, self.lr, 0.0)
    }
}

impl<R> Limited<R> {
    pub fn limit(&self) -> f64 {
        bound_or(self.clip_weights, f64::INFINITY)
    }
}

/// MXNet gives a negative bound for none.
pub fn bound_or(bound: f32, none: f64) -> f64 {
    if bound >= 0.0 { bound.into() } else { none }
}

/// The step with the weight decay added before the clipping, as some rules have it.
pub fn decaying_first(step: Step) -> Step {
    Step { early_wd: step.wd, wd: 0.0, ..step }
}

/// `t`, which must count from 1, since the bias correction of step 0 divides by 0.
pub fn step_number(t: i64) -> Result<f64> {
    ensure!(t >= 1, Value, "the number of the step is {t}, but it must be 1 or more");
    Ok(t as f64)
}

/// `count`, if each of the named lists has so many items.
pub fn one_for_each(count: (&str, i64), lists: &[(&str, usize)]) -> Result<i64> {
    for &(name, len) in lists {
        ensure!(len as i64 == count.1, Value, "{name} has {len} items, but {} is {}", count.0, count.1);
    }
    Ok(count.1)
}
