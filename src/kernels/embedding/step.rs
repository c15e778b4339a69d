//! An optimizer's step on scattered rows. A few rows' gradients are summed and applied at a time, inside the cache.

use std::iter::zip;

use multiversion::multiversion;

use super::sums::compute_piece;
use super::{RowSums, rows_in_piece};
use crate::kernels::number::Number;
use crate::kernels::rules::Factors;
use crate::kernels::{Step, parallel};
use crate::platform::prefetch::{ROWS_AHEAD, prefetch_for_write};

pub struct RowStep<'a> {
    pub step: Step,
    pub width: usize,
    /// The length of a row's state: up to two of the rule's states side by side, or with `is_row_wise` one number.
    pub state_width: usize,
    /// Whether AdaGrad's history adds up the mean square of each row's gradient.
    pub is_row_wise: bool,
    /// The rows to update, which ascend.
    pub rows: &'a [u32],
    /// The gradient of each of those rows, as a sum of rows of `sources`.
    pub gradients: &'a RowSums,
    pub sources: &'a [&'a [f32]],
}

/// The part of the work that one thread does at a time. Its slices start at the first of its rows.
struct Piece<'a> {
    first: usize,
    rows: &'a [u32],
    weights: &'a mut [f32],
    states: &'a mut [f32],
}

impl RowStep<'_> {
    /// Skips a row whose gradient is not finite. Nobody sees the gradient before the step, and the row would be lost.
    pub fn apply<'a>(&'a self, mut weights: &'a mut [f32], mut states: &'a mut [f32]) {
        let (count, mut passed) = (rows_in_piece(self.width), 0);
        let pieces = zip((0..).step_by(count), self.rows.chunks(count)).map(|(first, rows)| {
            let (start, end) = (rows[0] as usize - passed, rows[rows.len() - 1] as usize + 1 - passed);
            passed += end;
            let [weights, states] = [(&mut weights, self.width), (&mut states, self.state_width)]
                .map(|(rest, width)| &mut rest.split_off_mut(..end * width).expect("the row exists")[start * width..]);
            Piece { first, rows, weights, states }
        });
        let row_bytes = self.gradients.bytes_of_sum(self.width) + (self.width + self.state_width) * size_of::<f32>();
        let factors = Factors::new(&self.step);
        parallel::for_each(pieces, count * row_bytes, |piece| apply_to_piece(self, &factors, piece));
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn apply_to_piece(step: &RowStep, factors: &Factors<f32>, Piece { first, rows, weights, states }: Piece) {
    let (width, state_width, mut gradients) = (step.width, step.state_width, vec![0.0; rows.len() * step.width]);
    let (first_weight, first_state) = (weights.as_ptr(), states.as_ptr());
    let prefetch_row = |row: &u32| {
        let row = (row - rows[0]) as usize;
        prefetch_for_write(first_weight.wrapping_add(row * width).cast(), width * size_of::<f32>());
        prefetch_for_write(first_state.wrapping_add(row * state_width).cast(), state_width * size_of::<f32>());
    };
    rows.iter().take(ROWS_AHEAD).for_each(prefetch_row);
    // The sums have a loop of their own, since its mispredicted branches would stop the rule's loop from running ahead.
    compute_piece(step.gradients, step.sources, width, false, first, &mut gradients);
    for (number, (row, gradient)) in zip(rows, gradients.chunks_exact_mut(width)).enumerate() {
        rows.get(number + ROWS_AHEAD).inspect(|ahead| prefetch_row(ahead));
        // The test has no early exit, so that it is vectorised.
        if !gradient.iter().fold(true, |all, element| all & element.is_finite()) {
            continue;
        }
        let row = (row - rows[0]) as usize;
        let (weight, state) = (&mut weights[row * width..][..width], &mut states[row * state_width..][..state_width]);
        if step.is_row_wise {
            row_wise_adagrad(factors, gradient, weight, &mut state[0]);
        } else {
            let (first, second) = state.split_at_mut(width.min(state_width));
            factors.update(gradient, weight, [first, second, &mut []]);
        }
    }
}

#[inline(always)]
fn row_wise_adagrad(factors: &Factors<f32>, gradient: &mut [f32], weight: &mut [f32], history: &mut f32) {
    let ([lr, _, wd, rescale, bound], [epsilon, ..]) = (factors.shared, factors.own);
    zip(&mut *gradient, &*weight).for_each(|(g, w)| *g = (*g * rescale).clip(-bound, bound) + wd * w);
    // With eight sums side by side the loop is vectorised, and its result is the same on every processor.
    let (mut squares, (blocks, rest)) = ([0.0; 8], gradient.as_chunks::<8>());
    let mut add = |block: &[f32]| zip(&mut squares, block).for_each(|(sum, g)| *sum += g * g);
    blocks.iter().for_each(|block| add(block));
    add(rest);
    *history += squares.iter().sum::<f32>() / gradient.len() as f32;
    let rate = lr / (history.sqrt() + epsilon);
    zip(weight, gradient).for_each(|(w, g)| *w -= rate * *g);
}
