//! Weighted sums of rows that lie anywhere in a few arrays.

use multiversion::multiversion;

use super::rows_in_piece;
use crate::error::Result;
use crate::kernels::parallel;
use crate::kernels::sparse::zeroed_list;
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
    /// Makes `count` sums from terms that each come with the number of their sum. A sum keeps its terms' order.
    pub fn grouped(count: usize, terms: impl Iterator<Item = (usize, Term)> + Clone) -> Result<Self> {
        // A counting sort. `starts[i + 1]` is where the next term of sum `i` goes, and so ends as that sum's end.
        let mut starts = zeroed_list::<usize>(count + 1)?;
        terms.clone().for_each(|(sum, _)| starts[sum + 1] += 1);
        let total = starts.iter_mut().fold(0, |total, start| total + std::mem::replace(start, total));
        let mut sorted = zeroed_list(total)?;
        terms.for_each(|(sum, term)| {
            sorted[starts[sum + 1]] = term;
            starts[sum + 1] += 1;
        });
        Ok(Self { starts, terms: sorted })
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
    pub(super) fn compute_one(&self, number: usize, sources: &[&[f32]], out: &mut [f32]) {
        let mut column = 0;
        self.compute_columns::<64>(number, sources, &mut column, out);
        self.compute_columns::<32>(number, sources, &mut column, out);
        self.compute_columns::<8>(number, sources, &mut column, out);
        self.compute_columns::<1>(number, sources, &mut column, out);
    }

    /// Computes blocks of `N` columns from `column` on, while they fit. A block's sums stay in registers.
    #[inline(always)]
    fn compute_columns<const N: usize>(&self, number: usize, sources: &[&[f32]], column: &mut usize, out: &mut [f32]) {
        let (terms, width) = (self.starts[number]..self.starts[number + 1], out.len());
        for block in out[*column..].as_chunks_mut::<N>().0 {
            let start = |term: &Term| term.row as usize * width + *column;
            // Adding to -0 changes no number, while adding to 0 would change -0.
            let mut sums = [if terms.is_empty() { 0.0 } else { -0.0 }; N];
            for position in terms.clone() {
                if let Some(ahead) = self.terms.get(position + ROWS_AHEAD) {
                    let row = sources[ahead.source as usize].as_ptr().wrapping_add(start(ahead));
                    prefetch(row.cast(), size_of::<[f32; N]>());
                }
                let term = &self.terms[position];
                let row = &sources[term.source as usize][start(term)..][..N];
                sums.iter_mut().zip(row).for_each(|(sum, element)| *sum += term.factor * element);
            }
            *block = sums;
            *column += N;
        }
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn compute_piece(sums: &RowSums, sources: &[&[f32]], width: usize, is_mean: bool, first: usize, out: &mut [f32]) {
    for (number, row) in (first..).zip(out.chunks_exact_mut(width)) {
        sums.compute_one(number, sources, row);
        if is_mean {
            let count = (sums.starts[number + 1] - sums.starts[number]).max(1) as f32;
            row.iter_mut().for_each(|element| *element /= count);
        }
    }
}
