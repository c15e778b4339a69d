//! One step of an optimizer, over whole arrays or over chosen rows.

use std::slice;

use multiversion::multiversion;

use super::blocks::{Feeder, OPERANDS, Operand, for_each_block};
use super::number::{Number, working_type};
use super::{Plan, Row, View, ViewMut, parallel};
use crate::dtype::Scalar;

/// How many rows ahead of the one in hand are fetched, and how much of each.
const PREFETCH_ROWS: usize = 6;
const PREFETCH_BYTES: usize = 512;
const CACHE_LINE: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    Sgd,
    /// Its state is the momentum.
    SgdMomentum {
        momentum: f32,
    },
    /// Its states are the mean and the variance. The caller folds the bias correction into the learning rate.
    Adam {
        beta1: f32,
        beta2: f32,
        epsilon: f32,
    },
    /// Its state is the sum of the squared gradients.
    AdaGrad {
        epsilon: f32,
    },
}

impl Rule {
    /// The number of arrays that the rule keeps beside each weight.
    pub fn states(self) -> usize {
        match self {
            Self::Sgd => 0,
            Self::SgdMomentum { .. } | Self::AdaGrad { .. } => 1,
            Self::Adam { .. } => 2,
        }
    }
}

/// A rule, applied to the gradient `clip(rescale_grad * grad) + wd * weight`. MXNet's settings are `float`s too.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    pub rule: Rule,
    pub lr: f32,
    pub wd: f32,
    pub rescale_grad: f32,
    /// Negative for no clipping.
    pub clip_gradient: f32,
}

impl Step {
    /// Updates the weight and then the states in `targets`, which lie apart and have the gradient's shape.
    pub fn apply(&self, grad: &View, targets: &[ViewMut]) {
        assert!(targets.iter().all(|target| target.layout().shape() == grad.layout().shape()));
        self.with_feeder(grad, targets, |feeder| {
            for_each_block(feeder.working, feeder.operands, feeder.body)
        });
    }

    /// Updates only `rows` of the targets, each with the next row of `grad`. The rows must ascend.
    pub fn apply_to_rows(&self, grad: &View, rows: &[i64], targets: &[ViewMut]) {
        let (shape, whole) = (grad.layout().shape(), targets[0].layout().shape());
        assert!(targets.iter().all(|target| target.layout().shape() == whole));
        assert!(shape[0] == rows.len() as i64 && shape[1..] == whole[1..] && rows.is_sorted_by(|a, b| a < b));
        let (Some(first), Some(last)) = (rows.first(), rows.last()) else { return };
        assert!(*first >= 0 && *last < whole[0]);
        self.with_feeder(grad, targets, |feeder| {
            let views = || std::iter::once(grad).chain(targets.iter().map(|target| &**target));
            let (mut start, mut steps) = ([std::ptr::null_mut(); OPERANDS], [0; OPERANDS]);
            for (i, view) in views().enumerate() {
                (start[i], steps[i]) = (view.data().cast_mut(), view.axes()[0].strides[0]);
            }
            let plan = Plan::in_memory_order(start, feeder.axes(grad.layout(), 1));
            let row_bytes = plan.size() * grad.scalar().size();
            let place = |start: [*mut u8; OPERANDS], number: usize| {
                let index = |i| if i == 0 { number as isize } else { rows[number] as isize };
                std::array::from_fn(|i| start[i].wrapping_offset(steps[i].wrapping_mul(index(i))))
            };
            let plan = &plan;
            parallel::for_each_range(rows.len(), plan.size().max(1) * feeder.element_bytes(), &|numbers| {
                for number in numbers {
                    let ahead: [_; OPERANDS] =
                        place(plan.start, (number + PREFETCH_ROWS).min(rows.len() - 1));
                    ahead[1..=targets.len()].iter().for_each(|row| prefetch(*row, row_bytes));
                    // SAFETY: the rows were checked to be distinct and within the targets.
                    let feed = |row: Row<OPERANDS>| unsafe {
                        feeder.feed(Row { start: place(row.start, number), ..row })
                    };
                    match plan.axes[..] {
                        [axis] => feed(Row { start: plan.start, strides: axis.strides, len: axis.extent }),
                        _ => plan.rows(0..plan.size(), feed),
                    }
                }
            });
        });
    }

    fn with_feeder(&self, grad: &View, targets: &[ViewMut], work: impl FnOnce(&Feeder)) {
        assert!(targets.len() == 1 + self.rule.states() && grad.scalar().is_float());
        let mut operands = [Operand::read(grad); OPERANDS];
        for (operand, target) in operands[1..].iter_mut().zip(targets) {
            *operand = Operand::update(target);
        }
        let working = working_type(grad.scalar());
        let update = if working == Scalar::Float32 { update::<f32> } else { update::<f64> };
        // SAFETY: the slices are of the working type, one for the gradient and one for each target.
        let body = |start, len| unsafe { update(self, start, len) };
        work(&Feeder { working, operands: &operands[..=targets.len()], body: &body });
    }
}

#[inline(always)]
fn prefetch(row: *const u8, bytes: usize) {
    for _line in (0..bytes.min(PREFETCH_BYTES)).step_by(CACHE_LINE).map(|offset| row.wrapping_add(offset)) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a hint, which reads nothing.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_line.cast())
        };
    }
}

/// # Safety
///
/// `start` must hold slices of `len` values of `T`: the gradient, then the writable weight and states.
unsafe fn update<T: Number>(step: &Step, start: [*mut u8; OPERANDS], len: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        let target = |i: usize| match i <= 1 + step.rule.states() {
            true => slice::from_raw_parts_mut(start[i].cast::<T>(), len),
            false => &mut [],
        };
        update_slices(step, slice::from_raw_parts(start[0].cast(), len), target(1), target(2), target(3));
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn update_slices<T: Number>(step: &Step, grad: &[T], weight: &mut [T], first: &mut [T], second: &mut [T]) {
    let (lr, wd, rescale) = (step.lr.cast::<T>(), step.wd.cast::<T>(), step.rescale_grad.cast::<T>());
    let bound = if step.clip_gradient >= 0.0 { step.clip_gradient.cast() } else { T::HIGHEST };
    let gradient = |grad: T, weight: T| grad.mul(rescale).clip(bound.neg(), bound).add(wd.mul(weight));
    let pairs = weight.iter_mut().zip(grad);
    match step.rule {
        Rule::Sgd => {
            for (weight, grad) in pairs {
                *weight = weight.sub(lr.mul(gradient(*grad, *weight)));
            }
        }
        Rule::SgdMomentum { momentum } => {
            for ((weight, grad), speed) in pairs.zip(first) {
                *speed = speed.mul(momentum.cast()).sub(lr.mul(gradient(*grad, *weight)));
                *weight = weight.add(*speed);
            }
        }
        Rule::Adam { beta1, beta2, epsilon } => {
            let (beta1, beta2) = (beta1.cast::<T>(), beta2.cast::<T>());
            for (((weight, grad), mean), variance) in pairs.zip(first).zip(second) {
                let grad = gradient(*grad, *weight);
                *mean = beta1.mul(*mean).add(T::ONE.sub(beta1).mul(grad));
                *variance = beta2.mul(*variance).add(T::ONE.sub(beta2).mul(grad).mul(grad));
                *weight = weight.sub(lr.mul(*mean).div(variance.sqrt().add(epsilon.cast())));
            }
        }
        Rule::AdaGrad { epsilon } => {
            for ((weight, grad), history) in pairs.zip(first) {
                let grad = gradient(*grad, *weight);
                *history = history.add(grad.mul(grad));
                *weight = weight.sub(grad.div(history.sqrt().add(epsilon.cast())).mul(lr));
            }
        }
    }
}
