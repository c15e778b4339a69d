//! Reads row ids out of an array of any layout and dtype, and checks them.

use multiversion::multiversion;

use super::sort::sort_by_row;
use super::{Rows, list_for, list_of};
use crate::error::{Error, Result, ensure, error};
use crate::kernels::convert::{BLOCK, Block, Run};
use crate::kernels::number::{Number, with_number, working_type};
use crate::kernels::{Plan, View};

/// An array's elements in row-major order, each of which must be at least 0 and below `bound`.
#[derive(Clone, Copy)]
pub struct Ids<'a> {
    pub view: View<'a>,
    pub bound: i64,
    /// The word for an id in an error message.
    pub noun: &'static str,
}

impl Ids<'_> {
    /// The ids, in their order.
    pub fn list(self) -> Result<Vec<i64>> {
        self.list_after(0)
    }

    /// The ids as a set if they ascend strictly, and else as a list in their order.
    pub fn ascending(self) -> Result<Result<Rows, Vec<i64>>> {
        let prefix = self.identity_prefix();
        if prefix == self.len() {
            return Ok(Ok(Rows::first(prefix)));
        }
        self.list_after(prefix).map(Rows::try_from_ascending)
    }

    /// The set of the ids. Time and memory follow their number, whatever the bound.
    pub fn distinct(self) -> Result<Rows> {
        let prefix = self.identity_prefix();
        if prefix == self.len() {
            return Ok(Rows::first(prefix));
        }
        let words = (self.bound as usize).div_ceil(64);
        if words <= 2 * self.len() {
            return self.distinct_by_bitmap(prefix, words);
        }
        let mut list = self.list_after(prefix)?;
        sort_by_row(&mut list, |id| *id)?;
        list.dedup();
        Ok(Rows::from_ascending(list))
    }

    fn distinct_by_bitmap(self, prefix: usize, words: usize) -> Result<Rows> {
        let mut bitmap = list_of(std::iter::repeat_n(0_u64, words))?;
        // Whole words only: the rest of the prefix's ids are read again.
        bitmap[..prefix / 64].fill(u64::MAX);
        self.try_for_each_block(prefix / 64 * 64, |ids| {
            for &id in ids {
                if id as u64 >= self.bound as u64 {
                    return Err(self.out_of_range(id));
                }
                bitmap[id as usize / 64] |= 1 << (id % 64);
            }
            Ok(())
        })?;
        let count = bitmap.iter().map(|word| word.count_ones() as usize).sum();
        if count as i64 == self.bound {
            return Ok(Rows::first(count));
        }
        let mut list = list_for(count)?;
        for (first, mut word) in (0..).step_by(64).zip(bitmap) {
            while word != 0 {
                list.push(first + i64::from(word.trailing_zeros()));
                word &= word - 1;
            }
        }
        Ok(Rows::from_ascending(list))
    }

    fn len(self) -> usize {
        self.view.layout().size()
    }

    /// How many of the first ids are known to be 0, 1, 2 and so on, all in range.
    fn identity_prefix(self) -> usize {
        let mut prefix = 0;
        let _ = self.try_for_each_block(0, |ids| {
            let continues = (prefix + ids.len()) as i64 <= self.bound && counts_from(prefix as i64, ids);
            continues.then(|| prefix += ids.len()).ok_or(None::<Error>)
        });
        prefix
    }

    /// Lists the ids, of which the first `prefix` are known to be 0, 1, 2 and so on.
    fn list_after(self, prefix: usize) -> Result<Vec<i64>> {
        let mut list = list_for(self.len())?;
        list.extend(0..prefix as i64);
        self.try_for_each_block(prefix, |ids| {
            let start = list.len();
            list.extend_from_slice(ids);
            first_outside(&list[start..], self.bound).map_or(Ok(()), |id| Err(self.out_of_range(id)))
        })?;
        Ok(list)
    }

    #[cold]
    fn out_of_range(self, id: impl std::fmt::Display) -> Error {
        error!(Index, "{} {id} is out of range: it must be at least 0 and less than {}", self.noun, self.bound)
    }

    /// Visits the ids from number `first` on as integers, which are not yet checked against the bound.
    fn try_for_each_block<E: From<Error>>(
        self,
        first: usize,
        mut visit: impl FnMut(&[i64]) -> Result<(), E>,
    ) -> Result<(), E> {
        let (scalar, mut block, mut floats) = (self.view.scalar(), Block::new(), Block::new());
        if !scalar.is_mxnet() {
            return Err(error!(Type, "a {} cannot have dtype {scalar}; use int64", self.noun).into());
        }
        let mut read = |mut run: Run, len| {
            // SAFETY: the run is a part of the readable view, at most a block long.
            visit(unsafe {
                if scalar.is_float() {
                    let floats = floats.read::<f64>(run, len);
                    self.check_floats(floats)?;
                    run = Run::of(floats);
                }
                block.read::<i64>(run, len)
            })
        };
        let mut outcome = Ok(());
        Plan::in_order([self.view.data().cast_mut()], self.view.axes()).rows(first..self.len(), |row| {
            if outcome.is_ok() {
                outcome = row.chunks(BLOCK).try_for_each(|part| read(part.run(0, scalar), part.len));
            }
        });
        outcome
    }

    fn check_floats(self, ids: &[f64]) -> Result<()> {
        let (noun, scalar) = (self.noun, self.view.scalar());
        let digits = scalar.digits();
        let Some(id) = first_inexact(ids, (1_u64 << digits) as f64) else { return Ok(()) };
        ensure!(!id.is_nan(), Index, "a {noun} is NaN");
        if !(0.0..self.bound as f64).contains(&id) {
            return Err(self.out_of_range(id));
        }
        Err(error!(Value, "{noun} {id} is above 2^{digits}, where {scalar} no longer holds every integer; use int64"))
    }
}

// These scan without branching, so that they vectorise, and look for the bad id only if there is one.

#[multiversion(targets("x86_64+avx2"))]
fn counts_from(first: i64, ids: &[i64]) -> bool {
    ids.iter().enumerate().fold(0, |differs, (i, id)| differs | (id ^ (first + i as i64))) == 0
}

#[multiversion(targets("x86_64+avx2"))]
fn first_outside(ids: &[i64], bound: i64) -> Option<i64> {
    let is_outside = |id: &i64| *id as u64 >= bound as u64;
    let any = ids.iter().fold(false, |any, id| any | is_outside(id));
    any.then(|| ids.iter().copied().find(is_outside)).flatten()
}

#[multiversion(targets("x86_64+avx2"))]
fn first_inexact(ids: &[f64], highest: f64) -> Option<f64> {
    let is_inexact = |id: &f64| !((*id >= 0.0) & (*id <= highest));
    let any = ids.iter().fold(false, |any, id| any | is_inexact(id));
    any.then(|| ids.iter().copied().find(is_inexact)).flatten()
}

/// The rows of a contiguous table that hold an element other than 0. NaN is one, and -0 is not.
pub fn nonzero_rows(table: &View) -> Result<Rows> {
    assert!(table.layout().is_contiguous());
    with_number!(working_type(table.scalar()), T => nonzero_rows_as::<T>(table))
}

fn nonzero_rows_as<T: Number>(table: &View) -> Result<Rows> {
    let (size, rows) = (table.layout().size(), table.layout().shape()[0] as usize);
    let (elements, width) = (Run::packed(table.data().cast_mut(), table.scalar()), size / rows.max(1));
    let (mut list, mut block, mut next) = (Vec::new(), Block::new(), 0);
    while next < size {
        let first = next;
        // SAFETY: a part of the readable view, at most a block long.
        let values = unsafe { block.read::<T>(elements.skip(first), BLOCK.min(size - first)) };
        list.try_reserve(values.len()).map_err(|_| error!(Memory, "out of memory: cannot list the rows"))?;
        // One non-zero element is enough, so the search goes on from the next row.
        while let Some(rest) = values.get(next - first..)
            && let Some(zeros) = rest.iter().position(|value| *value != T::ZERO)
        {
            let row = (next + zeros) / width;
            list.push(row as i64);
            next = (row + 1) * width;
        }
        next = next.max(first + values.len());
    }
    Ok(Rows::from_ascending(list))
}
