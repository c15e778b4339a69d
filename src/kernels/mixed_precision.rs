//! An optimizer's step on a float16 or bfloat16 weight that has float32 states and a float32 master copy.
//!
//! The step changes the master, and the weight is the master rounded, so steps too small to move the weight still add
//! up. An element of the weight that is not its master rounded was set by other means, and the master first takes its
//! value. So no other code has to keep the two in agreement, and a new master may hold zeros.

use std::{ptr, slice};

use multiversion::multiversion;

use super::blocks::OPERANDS;
use super::convert::{BLOCK, Block, Run, convert};
use super::optimizer::{assert_shapes_agree, update};
use super::rules::STATES;
use super::{Step, View, ViewMut, parallel};
use crate::dtype::Scalar;

/// Checks the arrays of a step, which must all be contiguous, and returns how many elements of the gradient lie side by
/// side in the targets too: one row if there are `rows`, and else all.
pub fn checked_row_size(grad: &View, rows: Option<&[i64]>, targets: &[ViewMut]) -> usize {
    assert_shapes_agree(grad, rows, targets);
    assert!(matches!(grad.scalar(), Scalar::Float16 | Scalar::Bfloat16) && targets[0].scalar() == grad.scalar());
    assert!(grad.layout().is_contiguous() && targets.iter().all(|target| target.layout().is_contiguous()));
    let is_packed_float32 =
        |target: &ViewMut| Run::packed(target.data_mut(), target.scalar()).is_slice_of(Scalar::Float32);
    assert!(targets[1..].iter().all(is_packed_float32));
    grad.layout().size() / rows.map_or(1, |rows| rows.len().max(1))
}

/// The part of [`Step::apply`] for targets that end in a master.
pub fn apply(step: &Step, grad: &View, rows: Option<&[i64]>, targets: &[ViewMut]) {
    let row_size = checked_row_size(grad, rows, targets);
    let (weight, states, master) = (&targets[0], &targets[1..targets.len() - 1], &targets[targets.len() - 1]);
    let (weight, master, states) = (&**weight, &**master, states.iter().map(|state| &**state));
    let run_at = |view: &View, index| Run::packed(view.data().cast_mut(), view.scalar()).skip(index);
    parallel::for_each_range(grad.layout().size(), targets.len() * size_of::<f32>(), &|range| {
        let mut from = range.start;
        while from < range.end {
            let (row, column) = (from / row_size, from % row_size);
            let to = rows.map_or(0, |rows| rows[row] as usize) * row_size + column;
            let len = BLOCK.min(row_size - column).min(range.end - from);
            let mut state_starts = states.clone().map(|state| run_at(state, to).data);
            let states = [(); STATES].map(|()| state_starts.next().unwrap_or(ptr::null_mut()));
            // SAFETY: the rows were checked to be distinct and within the targets, and the ranges do not overlap.
            unsafe { apply_to_block(step, run_at(grad, from), run_at(weight, to), run_at(master, to), states, len) };
            from += len;
        }
    });
}

/// # Safety
///
/// Each operand must have `len` elements, at most [`BLOCK`], and all but the gradient must be writable and must not
/// overlap. The master and the rule's states must be slices of float32.
unsafe fn apply_to_block(step: &Step, grad: Run, weight: Run, master: Run, states: [*mut u8; STATES], len: usize) {
    let [mut rounded, mut expected, mut found, mut widened] = [const { Block::new() }; 4];
    let (rounded, widened) = (rounded.run(weight.scalar), widened.run(Scalar::Float32));
    // SAFETY: the caller's promise, and each block is written before it is read.
    unsafe {
        convert(rounded, master, len);
        convert(widened, grad, len);
        let masters = slice::from_raw_parts_mut(master.data.cast(), len);
        resync_masters(masters, expected.read(rounded, len), found.read(weight, len));
        let starts: [_; OPERANDS] = [widened.data, master.data, states[0], states[1], states[2]];
        update::<f32>(step, starts, len);
        convert(weight, master, len);
    }
}

/// Resets each master to its weight as `found`, unless the weight is `expected`, which is the master rounded.
#[multiversion(targets("x86_64+avx2"))]
fn resync_masters(masters: &mut [f32], expected: &[f32], found: &[f32]) {
    for ((master, expected), found) in masters.iter_mut().zip(expected).zip(found) {
        *master = if expected == found { *master } else { *found };
    }
}
