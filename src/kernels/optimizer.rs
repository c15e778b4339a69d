//! One step of an optimizer, over whole arrays or over chosen rows.

use std::slice;

use multiversion::multiversion;
use smallvec::SmallVec;

use super::blocks::{BlockLoop, OPERANDS, Operand, axes, for_each_block, starts};
use super::number::{Number, working_type};
use super::{Plan, Row, View, ViewMut, mixed_precision, parallel};
use crate::dtype::Scalar;
use crate::platform::prefetch::{CACHE_LINE, ROWS_AHEAD, prefetch};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    Sgd,
    /// The state is the momentum.
    SgdMomentum {
        momentum: f64,
    },
    /// The states are the mean and the variance. [`Step::nth`] folds the bias correction into the learning rate.
    Adam {
        beta1: f64,
        beta2: f64,
        epsilon: f64,
    },
    /// The state is the sum of the squared gradients.
    AdaGrad {
        epsilon: f64,
    },
    /// Adam as MXNet 1.x has it: the weight decay joins the gradient before the clipping.
    Mxnet1Adam {
        beta1: f64,
        beta2: f64,
        epsilon: f64,
    },
    /// AdaGrad as MXNet 1.x has it: `epsilon` is under the root.
    Mxnet1AdaGrad {
        epsilon: f64,
    },
}

impl Rule {
    /// The number of arrays that the rule keeps beside each weight.
    pub fn states(self) -> usize {
        match self {
            Self::Sgd => 0,
            Self::SgdMomentum { .. } | Self::AdaGrad { .. } | Self::Mxnet1AdaGrad { .. } => 1,
            Self::Adam { .. } | Self::Mxnet1Adam { .. } => 2,
        }
    }
}

/// A rule, applied to the gradient `clip(rescale_grad * grad) + wd * weight`.
///
/// Each factor is rounded to the working type only after it is computed. From a float32 `beta2` of 0.999,
/// `1 - beta2` would have four good digits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    pub rule: Rule,
    pub lr: f64,
    pub wd: f64,
    pub rescale_grad: f64,
    /// Negative for no clipping.
    pub clip_gradient: f64,
}

impl Step {
    /// These settings as they apply in step `number`, counting from 1: with Adam's bias correction.
    pub fn nth(self, number: u64) -> Self {
        let Rule::Adam { beta1, beta2, .. } = self.rule else { return self };
        let number = number as f64;
        Self { lr: self.lr * (1.0 - beta2.powf(number)).sqrt() / (1.0 - beta1.powf(number)), ..self }
    }

    /// Updates `targets`, which do not overlap: the weight, the rule's states, and perhaps the weight's
    /// [master](mixed_precision). With `rows`, which must ascend, only those rows change, each by the next row of
    /// `grad`.
    pub fn apply(&self, grad: &View, rows: Option<&[i64]>, targets: &[ViewMut]) {
        match rows {
            _ if self.has_master(targets) => mixed_precision::apply(self, grad, rows, targets),
            Some(rows) => self.apply_to_rows(grad, rows, targets),
            None => {
                let working = working_type(grad.scalar());
                for_each_block(working, &self.operands(grad, None, targets), &self.body(working));
            }
        }
    }

    pub(super) fn has_master(&self, targets: &[ViewMut]) -> bool {
        targets.len() == 2 + self.rule.states()
    }

    fn apply_to_rows(&self, grad: &View, rows: &[i64], targets: &[ViewMut]) {
        let operands = self.operands(grad, Some(rows), targets);
        // An empty gradient has a NULL address, from which no slice may be made.
        if grad.layout().is_empty() {
            return;
        }
        let working = working_type(grad.scalar());
        let block_loop = BlockLoop { working, operands: &operands, body: &self.body(working) };
        let plan = &Plan::in_memory_order(starts(&operands), axes(&operands, 1));
        let (strides, row_bytes) = (row_strides(grad, targets), plan.size() * grad.scalar().size());
        let row_start = |start: [*mut u8; OPERANDS], number: usize| -> [_; OPERANDS] {
            let index = |i| if i == 0 { number as isize } else { rows[number] as isize };
            std::array::from_fn(|i| start[i].wrapping_offset(strides[i].wrapping_mul(index(i))))
        };
        parallel::for_each_range(rows.len(), operands.len() * row_bytes.max(CACHE_LINE), &|numbers| {
            for number in numbers {
                let ahead = row_start(plan.start, (number + ROWS_AHEAD).min(rows.len() - 1));
                ahead[1..operands.len()].iter().for_each(|row| prefetch(*row, row_bytes));
                let update_row = |row: Row<OPERANDS>| {
                    // SAFETY: the rows were checked to be distinct and within the targets.
                    unsafe { block_loop.run(Row { start: row_start(row.start, number), ..row }) }
                };
                match plan.axes[..] {
                    [axis] => update_row(Row { start: plan.start, strides: axis.strides, len: axis.extent }),
                    _ => plan.rows(0..plan.size(), update_row),
                }
            }
        });
    }

    /// The gradient and then the targets, checked against each other and the rows.
    pub(super) fn operands<'a>(
        &self,
        grad: &View<'a>,
        rows: Option<&[i64]>,
        targets: &[ViewMut<'a>],
    ) -> SmallVec<[Operand<'a>; OPERANDS]> {
        assert!(targets.len() == 1 + self.rule.states() && grad.scalar().is_float());
        assert!(targets.iter().all(|target| target.scalar() == grad.scalar()));
        assert_shapes_agree(grad, rows, targets);
        std::iter::once(Operand::read(grad)).chain(targets.iter().map(Operand::update)).collect()
    }

    /// The greatest magnitude that the rescaled gradient keeps.
    pub(super) fn bound(&self) -> f64 {
        if self.clip_gradient >= 0.0 { self.clip_gradient } else { f64::INFINITY }
    }

    fn body(&self, working: Scalar) -> impl Fn([*mut u8; OPERANDS], usize) + Sync {
        let update = if working == Scalar::Float32 { update::<f32> } else { update::<f64> };
        // SAFETY: a body gets slices of the working type, here one for the gradient and one for each target.
        move |start, len| unsafe { update(self, start, len) }
    }
}

/// Panics unless the gradient has the targets' shape, or one row for each of `rows`, which ascend within the targets.
pub(super) fn assert_shapes_agree(grad: &View, rows: Option<&[i64]>, targets: &[ViewMut]) {
    let (shape, whole) = (grad.layout().shape(), targets[0].layout().shape());
    assert!(targets.iter().all(|target| target.layout().shape() == whole));
    if let Some(rows) = rows {
        assert!(shape[0] == rows.len() as i64 && shape[1..] == whole[1..]);
        assert!(rows.is_sorted_by(|a, b| a < b) && rows.iter().all(|row| (0..whole[0]).contains(row)));
    } else {
        assert_eq!(shape, whole);
    }
}

/// The bytes between rows of the gradient, and of each target.
pub(super) fn row_strides(grad: &View, targets: &[ViewMut]) -> [isize; OPERANDS] {
    let mut views = std::iter::once(grad).chain(targets.iter().map(|target| &**target));
    std::array::from_fn(|_| views.next().map_or(0, |view| view.axes()[0].strides[0]))
}

/// # Safety
///
/// `start` must hold slices of `len` values of `T`: the gradient, then the writable weight and states.
pub(super) unsafe fn update<T: Number>(step: &Step, start: [*mut u8; OPERANDS], len: usize) {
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
    let bound = step.bound().cast::<T>();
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
            let adam = adam(lr, beta1, beta2, epsilon);
            for (((weight, grad), mean), variance) in pairs.zip(first).zip(second) {
                adam(gradient(*grad, *weight), weight, mean, variance);
            }
        }
        Rule::Mxnet1Adam { beta1, beta2, epsilon } => {
            let adam = adam(lr, beta1, beta2, epsilon);
            for (((weight, grad), mean), variance) in pairs.zip(first).zip(second) {
                adam(grad.mul(rescale).add(wd.mul(*weight)).clip(bound.neg(), bound), weight, mean, variance);
            }
        }
        Rule::AdaGrad { epsilon } => {
            for ((weight, grad), history) in pairs.zip(first) {
                let grad = gradient(*grad, *weight);
                *history = history.add(grad.mul(grad));
                *weight = weight.sub(grad.div(history.sqrt().add(epsilon.cast())).mul(lr));
            }
        }
        Rule::Mxnet1AdaGrad { epsilon } => {
            for ((weight, grad), history) in pairs.zip(first) {
                let grad = gradient(*grad, *weight);
                *history = history.add(grad.mul(grad));
                *weight = weight.sub(grad.div(history.add(epsilon.cast()).sqrt()).mul(lr));
            }
        }
    }
}

/// Adam's update of one weight, its mean and its variance, from a gradient that is ready to use.
fn adam<T: Number>(lr: T, beta1: f64, beta2: f64, epsilon: f64) -> impl Fn(T, &mut T, &mut T, &mut T) {
    let [beta1, beta2, gain1, gain2, epsilon] = [beta1, beta2, 1.0 - beta1, 1.0 - beta2, epsilon].map(T::from_f64);
    move |grad, weight, mean, variance| {
        *mean = beta1.mul(*mean).add(gain1.mul(grad));
        *variance = beta2.mul(*variance).add(gain2.mul(grad).mul(grad));
        *weight = weight.sub(lr.mul(*mean).div(variance.sqrt().add(epsilon)));
    }
}
