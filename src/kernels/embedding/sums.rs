//! Weighted sums of rows that lie anywhere in a few arrays.

use multiversion::multiversion;

use super::rows_in_piece;
use crate::error::Result;
use crate::kernels::parallel;
use crate::kernels::sparse::{list_of, sort_by_row};
use crate::platform::prefetch::{ROWS_AHEAD, prefetch};

/// One row of one of the sources, times a factor.
#[derive(Clone, Copy, Default)]
pub struct Term {
    pub source: u32,
    pub row: u32,
    pub factor: f32,
}

/// Sum `i` adds `terms[starts[i]..starts[i + 1]]` from first to last, so its bits do not depend on the threads.
pub struct RowSums {
    pub starts: Vec<usize>,
    pub terms: Vec<Term>,
}

impl RowSums {
    /// Makes a sum for each key, of that key's terms in their order. `keys` pairs a key with the position of a term,
    /// and the positions ascend. Also returns the sums' keys, which ascend.
    pub fn grouped(mut keys: Vec<(u32, u32)>, terms: &[Term]) -> Result<(Vec<u32>, Self)> {
        sort_by_row(&mut keys, |pair| pair.0.into())?;
        let (mut starts, mut count) = (list_of(std::iter::repeat_n(0, keys.len() + 1))?, usize::from(!keys.is_empty()));
        for (position, pairs) in (1..).zip(keys.windows(2)) {
            starts[count] = position;
            count += usize::from(pairs[0].0 != pairs[1].0);
        }
        starts[count] = keys.len();
        starts.truncate(count + 1);
        let distinct = list_of(starts[..count].iter().map(|start| keys[*start].0))?;
        Ok((distinct, Self { starts, terms: list_of(keys.iter().map(|pair| terms[pair.1 as usize]))? }))
    }

    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    /// Writes each sum to its row of `out`. With `is_mean`, each is divided by the number of its terms.
    pub fn compute(&self, sources: &[&[f32]], width: usize, is_mean: bool, out: &mut [f32]) {
        assert_eq!(out.len(), self.count() * width);
        let rows = rows_in_piece(width);
        let pieces = (0..).step_by(rows).zip(out.chunks_mut(rows * width));
        parallel::for_each(pieces, rows * self.bytes_of_sum(width), |(first, out)| {
            compute_piece(self, sources, width, is_mean, first, out);
        });
    }

    /// The mean of the bytes that a sum reads and writes.
    pub(super) fn bytes_of_sum(&self, width: usize) -> usize {
        (1 + self.terms.len() / self.count().max(1)) * width * size_of::<f32>()
    }

    #[inline(always)]
    fn compute_one(&self, number: usize, sources: &[&[f32]], out: &mut [f32]) {
        let (terms, width) = (self.starts[number]..self.starts[number + 1], out.len());
        if terms.is_empty() {
            out.fill(0.0);
        }
        for position in terms.clone() {
            if let Some(ahead) = self.terms.get(position + 2 * ROWS_AHEAD) {
                let row = sources[ahead.source as usize].as_ptr().wrapping_add(ahead.row as usize * width);
                prefetch(row.cast(), size_of_val(out));
            }
            let Term { source, row, factor } = self.terms[position];
            let row = &sources[source as usize][row as usize * width..][..width];
            if position == terms.start {
                combine(out, row, |_, element| factor * element);
            } else {
                combine(out, row, |sum, element| sum + factor * element);
            }
        }
    }
}

#[inline(always)]
fn combine(sums: &mut [f32], row: &[f32], function: impl Fn(f32, f32) -> f32) {
    sums.iter_mut().zip(row).for_each(|(sum, element)| *sum = function(*sum, *element));
}

/// Writes the sums from number `first` on to `out`.
#[multiversion(targets("x86_64+avx2"))]
pub(super) fn compute_piece(
    sums: &RowSums,
    sources: &[&[f32]],
    width: usize,
    is_mean: bool,
    first: usize,
    out: &mut [f32],
) {
    for (number, row) in (first..).zip(out.chunks_exact_mut(width)) {
        sums.compute_one(number, sources, row);
        if is_mean {
            let count = (sums.starts[number + 1] - sums.starts[number]).max(1) as f32;
            row.iter_mut().for_each(|element| *element /= count);
        }
    }
}
