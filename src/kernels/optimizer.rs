//! One step of an optimizer, over whole arrays or over chosen rows.

use std::slice;

use smallvec::SmallVec;

use super::blocks::{BlockLoop, OPERANDS, Operand, axes, for_each_block, starts};
use super::number::working_type;
use super::rules::{Float, update_slices};
use super::{Plan, Row, Rule, View, ViewMut, mixed_precision, parallel};
use crate::dtype::Scalar;
use crate::platform::prefetch::{CACHE_LINE, ROWS_AHEAD, prefetch};

/// A rule, applied to the gradient `clip(rescale_grad * grad + early_wd * weight) + wd * weight`.
///
/// Each factor is rounded to the working type only after it is computed. From a float32 `beta2` of 0.999,
/// `1 - beta2` would have four good digits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    pub rule: Rule,
    pub lr: f64,
    pub early_wd: f64,
    pub wd: f64,
    pub rescale_grad: f64,
    /// Negative for no clipping.
    pub clip_gradient: f64,
}

impl Step {
    /// These settings as they apply in step `number`, counting from 1: with Adam's bias correction.
    pub fn nth(self, number: u64) -> Self {
        let (Rule::Adam { beta1, beta2, .. } | Rule::AdamW { beta1, beta2, .. }) = self.rule else { return self };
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
                let working = working_type(targets[0].scalar());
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
        let working = working_type(targets[0].scalar());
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
        // A half-precision gradient may update float32 targets.
        assert!(working_type(targets[0].scalar()) == working_type(grad.scalar()));
        assert!(targets.iter().all(|target| target.scalar() == targets[0].scalar()));
        assert_shapes_agree(grad, rows, targets);
        std::iter::once(Operand::read(grad)).chain(targets.iter().map(Operand::update)).collect()
    }

    /// The factors that every rule has. The last is the greatest magnitude that the rescaled gradient keeps.
    pub(super) fn shared_factors(&self) -> [f64; 5] {
        let bound = if self.clip_gradient >= 0.0 { self.clip_gradient } else { f64::INFINITY };
        [self.lr, self.early_wd, self.wd, self.rescale_grad, bound]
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
pub(super) unsafe fn update<T: Float>(step: &Step, start: [*mut u8; OPERANDS], len: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        let target = |i: usize| match i <= 1 + step.rule.states() {
            true => slice::from_raw_parts_mut(start[i].cast::<T>(), len),
            false => &mut [],
        };
        let states = std::array::from_fn(|state| target(2 + state));
        update_slices(step, slice::from_raw_parts(start[0].cast(), len), target(1), states);
    }
}
