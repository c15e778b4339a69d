//! Every optimizer's rule for one element. The CPU loop and the CUDA kernel both follow from its declaration, so run
//! `make generate` after a change.
//!
//! ```text
//! Name { settings } keeps (states) with (factor = its value, computed once in float64) { statements }
//! ```
//!
//! The statements are compiled as Rust and as CUDA. They may use operators, the functions of `elementwise/math.rs`,
//! the rule's settings, factors and states, and `lr`, `weight`, `grad` and the spare variable `x`. [`Step`] has already
//! rescaled, clipped and decayed `grad`.

use std::ops::{Add, AddAssign, Div, Mul, Neg, Sub, SubAssign};

use multiversion::multiversion;

use super::Step;
use super::elementwise::checksum;
use super::elementwise::math::{abs, clip, maximum, sign, sqrt};
use super::number::Number;

/// The most states that a rule keeps.
pub const STATES: usize = 3;
/// The most settings and factors that a rule has together.
pub const OWN_FACTORS: usize = 9;

pub trait Float:
    Number
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
    + AddAssign
    + SubAssign
{
}

impl Float for f32 {}
impl Float for f64 {}

/// The text of a rule, for `make generate`.
#[cfg(test)]
pub struct Source {
    pub name: &'static str,
    pub factors: &'static [&'static str],
    pub states: &'static [&'static str],
    pub statements: &'static str,
}

/// The first line names the variables that all rules share, which a macro cannot introduce by itself.
macro_rules! rules {
    (
        $lr:ident, $weight:ident, $grad:ident, $spare:ident;
        $(
            $(#[$doc:meta])*
            $name:ident { $($setting:ident),* } keeps ($($state:ident),*) $(with ($($factor:ident = $value:expr),+))?
            { $($statements:tt)+ }
        )+
    ) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Rule {
            $($(#[$doc])* $name { $($setting: f64),* },)+
        }

        impl Rule {
            pub const CHECKSUM: u64 =
                checksum(stringify!($($name $($setting)* $($state)* $($($factor)+)? $($statements)+)+));

            #[cfg(test)]
            pub const SOURCES: &[Source] = &[$(Source {
                name: stringify!($name),
                factors: &[$(stringify!($setting),)* $($(stringify!($factor),)+)?],
                states: &[$(stringify!($state)),*],
                statements: stringify!($($statements)+),
            }),+];

            /// The number of arrays that the rule keeps beside each weight.
            pub fn states(self) -> usize {
                match self {
                    $(Self::$name { .. } => <[&str]>::len(&[$(stringify!($state)),*]),)+
                }
            }

            /// The rule's number in the CUDA kernel, and its settings and then its factors.
            pub(super) fn number_and_factors(self) -> (u32, [f64; OWN_FACTORS]) {
                enum Numbered {
                    $($name,)+
                }
                match self {
                    $(Self::$name { $($setting),* } => {
                        (Numbered::$name as u32, padded([$($setting,)* $($($value,)+)?]))
                    })+
                }
            }
        }

        impl<T: Float> Factors<T> {
            /// Applies the step to slices of one length. Only the rule's own states are touched.
            #[inline(always)]
            #[allow(unused, clippy::unused_unit, reason = "a rule uses only some variables, and may keep no state")]
            pub fn update(&self, grads: &[T], weights: &mut [T], states: [&mut [T]; STATES]) {
                let ([$lr, early_wd, wd, rescale, bound], factors, len) = (self.shared, self.own, weights.len());
                let grads = &grads[..len];
                match self.rule {$(
                    Rule::$name { .. } => {
                        let [$($setting,)* $($($factor,)+)? ..] = factors;
                        let [$($state,)* ..] = states;
                        $(let $state = &mut $state[..len];)*
                        for i in 0..len {
                            let (mut $weight, mut $spare) = (weights[i], T::ZERO);
                            let $grad = clip(grads[i] * rescale + early_wd * $weight, -bound, bound) + wd * $weight;
                            ($($state[i],)*) = {
                                $(let mut $state = $state[i];)*
                                $($statements)+
                                ($($state,)*)
                            };
                            weights[i] = $weight;
                        }
                    })+
                }
            }
        }
    };
}

/// A step's numbers in the working type, for a loop that applies it to many short slices.
pub(super) struct Factors<T> {
    rule: Rule,
    /// As [`Step::shared_factors`] lists them.
    pub shared: [T; 5],
    pub own: [T; OWN_FACTORS],
}

impl<T: Float> Factors<T> {
    pub fn new(step: &Step) -> Self {
        let (shared, own) = (step.shared_factors(), step.rule.number_and_factors().1);
        Self { rule: step.rule, shared: shared.map(T::from_f64), own: own.map(T::from_f64) }
    }
}

#[multiversion(targets("x86_64+avx2"))]
pub(super) fn update_slices<T: Float>(step: &Step, grads: &[T], weights: &mut [T], states: [&mut [T]; STATES]) {
    Factors::new(step).update(grads, weights, states);
}

fn padded<const N: usize>(factors: [f64; N]) -> [f64; OWN_FACTORS] {
    const { assert!(N <= OWN_FACTORS) };
    std::array::from_fn(|i| factors.get(i).copied().unwrap_or(0.0))
}

rules! {
    lr, weight, grad, x;

    Sgd {} keeps () {
        weight -= lr * grad;
    }

    SgdMomentum { momentum } keeps (mom) {
        mom = mom * momentum - lr * grad;
        weight += mom;
    }

    /// Nesterov's accelerated gradient.
    Nag { momentum } keeps (mom) {
        mom = mom * momentum - lr * grad;
        weight += momentum * mom - lr * grad;
    }

    /// As MXNet 1.x runs it in place, where the momentum's share of the decay is that of the new weight.
    Mxnet1Nag { momentum, decay } keeps (mom) {
        mom = mom * momentum - lr * grad;
        x = momentum * mom - lr * grad;
        weight += x;
        mom -= lr * decay * x;
    }

    /// `kept` is the share of the weight that the decay leaves.
    SignSgd { kept } keeps () {
        weight = kept * weight - lr * sign(grad);
    }

    Signum { momentum, kept } keeps (mom) with (gain = 1.0 - momentum) {
        mom = mom * momentum - gain * grad;
        weight = kept * weight + lr * sign(mom);
    }

    /// [`Step::nth`] folds the bias correction into the learning rate.
    Adam { beta1, beta2, epsilon } keeps (mean, var) with (gain1 = 1.0 - beta1, gain2 = 1.0 - beta2) {
        mean = beta1 * mean + gain1 * grad;
        var = beta2 * var + gain2 * grad * grad;
        weight -= lr * mean / (sqrt(var) + epsilon);
    }

    AdamW { beta1, beta2, epsilon, eta, decay } keeps (mean, var) with (gain1 = 1.0 - beta1, gain2 = 1.0 - beta2) {
        mean = beta1 * mean + gain1 * grad;
        var = beta2 * var + gain2 * grad * grad;
        weight -= eta * (lr * mean / (sqrt(var) + epsilon) + decay * weight);
    }

    AdaBelief { beta1, beta2, epsilon, eta } keeps (mean, var) with (gain1 = 1.0 - beta1, gain2 = 1.0 - beta2) {
        mean = beta1 * mean + gain1 * grad;
        x = grad - mean;
        var = beta2 * var + gain2 * x * x + epsilon;
        weight -= eta * (lr * mean / (sqrt(var) + epsilon));
    }

    /// Replaces a copy of the weight by the direction of LAMB's step. `t` numbers the step, and is infinite for no
    /// bias correction.
    LambDirection { beta1, beta2, epsilon, decay, t } keeps (mean, var)
    with (gain1 = 1.0 - beta1, gain2 = 1.0 - beta2, bias1 = 1.0 - beta1.powf(t), bias2 = 1.0 - beta2.powf(t)) {
        mean = beta1 * mean + gain1 * grad;
        var = beta2 * var + gain2 * grad * grad;
        weight = mean / bias1 / (sqrt(var / bias2) + epsilon) + decay * weight;
    }

    /// Replaces a copy of the weight by the second direction of LANS's step, after `LambDirection` has updated `var`.
    LansDirection { beta2, epsilon, decay, t } keeps (var) with (bias2 = 1.0 - beta2.powf(t)) {
        weight = grad / (sqrt(var / bias2) + epsilon) + decay * weight;
    }

    /// MXNet 2.0 adds `epsilon` to the root, and MXNet 1.x adds `inner_epsilon` under it.
    AdaGrad { epsilon, inner_epsilon } keeps (history) {
        history += grad * grad;
        weight -= grad / (sqrt(history + inner_epsilon) + epsilon) * lr;
    }

    /// `limit` is the greatest magnitude of a weight.
    RmsProp { rho, epsilon, inner_epsilon, limit } keeps (n) with (gain = 1.0 - rho) {
        n = gain * grad * grad + rho * n;
        weight = clip(weight - lr * grad / (sqrt(n + inner_epsilon) + epsilon), -limit, limit);
    }

    CenteredRmsProp { rho, momentum, epsilon, limit } keeps (mean, var, delta) with (gain = 1.0 - rho) {
        mean = gain * grad + rho * mean;
        var = gain * grad * grad + rho * var;
        delta = momentum * delta - lr * grad / sqrt(var - mean * mean + epsilon);
        weight = clip(weight + delta, -limit, limit);
    }

    Ftrl { lambda1, beta, decay } keeps (z, n) with (zero = 0.0) {
        x = n + grad * grad;
        z += grad - (sqrt(x) - sqrt(n)) * weight / lr;
        n = x;
        weight = -sign(z) * maximum(abs(z) - lambda1, zero) / ((beta + sqrt(n)) / lr + decay);
    }

    Ftml { beta1, beta2, epsilon, t } keeps (d, v, z)
    with (gain1 = 1.0 - beta1, gain2 = 1.0 - beta2, bias1 = 1.0 - beta1.powf(t), bias2 = 1.0 - beta2.powf(t)) {
        v = beta2 * v + gain2 * grad * grad;
        x = bias1 / lr * (sqrt(v / bias2) + epsilon);
        z = beta1 * z + gain1 * grad - (x - beta1 * d) * weight;
        d = x;
        weight = -z / d;
    }
}
