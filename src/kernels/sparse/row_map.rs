//! A map from each row of a result to the source rows that it copies or sums. It is built on the host, even for GPU
//! rows.

use bytemuck::{Pod, Zeroable};

use super::sort::sort_by_row;
use super::{Rows, list_for, list_of};
use crate::error::{Result, ensure};

pub const POSITION_BITS: u32 = 40;

/// A row of one of the sources. gpu/sum_rows.cu reads the same bits.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
pub struct SourceRow(u64);

impl SourceRow {
    /// Stands for a row of zeros.
    pub const ZEROS: Self = Self(u64::MAX);

    pub(super) fn new(source: usize, position: usize) -> Self {
        Self((source as u64) << POSITION_BITS | position as u64)
    }

    pub fn source(self) -> usize {
        (self.0 >> POSITION_BITS) as usize
    }

    pub fn position(self) -> usize {
        (self.0 & ((1 << POSITION_BITS) - 1)) as usize
    }
}

/// Where each row of a result comes from. Sums are taken from the first term to the last, so that results repeat.
#[derive(Debug)]
pub enum RowMap {
    /// Each element is the sum of the same element of every source.
    Identity,
    /// Row `i` is a copy of the one at `source_rows[i]`.
    Gather(Vec<SourceRow>),
    /// Row `i` is the sum of those at `source_rows[starts[i]..starts[i + 1]]`, of which there is at least one.
    SegmentSum { starts: Vec<usize>, source_rows: Vec<SourceRow> },
    /// These rows are those of the one source, in order, and all others are zeros.
    Scatter(Rows),
}

impl RowMap {
    /// Takes the `wanted` rows from a source that stores the `held` rows.
    pub fn pick(held: &Rows, wanted: &Rows) -> Result<Self> {
        if held == wanted {
            return Ok(Self::Identity);
        }
        match (held.listed(), wanted.listed()) {
            // In a whole table, a row's position is its number.
            (None, Some(rows)) if wanted.end() <= held.end() => {
                Self::take(held.len(), rows.iter().map(|row| *row as usize))
            }
            _ => Self::take(held.len(), held.positions_of(wanted)),
        }
    }

    /// Takes the rows at `positions`, in any order, from a source that has `held` rows. `None` gives zeros.
    pub fn take(held: usize, positions: impl ExactSizeIterator<Item: Into<Option<usize>>>) -> Result<Self> {
        check_addressable(1, held)?;
        list_of(positions.map(|at| at.into().map_or(SourceRow::ZEROS, |at| SourceRow::new(0, at)))).map(Self::Gather)
    }

    /// The rows that any of the sources has, and how to sum them.
    pub fn unite(sources: &[&Rows]) -> Result<(Rows, Self)> {
        match sources {
            [first, rest @ ..] if rest.iter().all(|rows| rows == first) => Ok(((*first).clone(), Self::Identity)),
            _ => Self::group(sources.iter().map(|rows| rows.iter())),
        }
    }

    /// As [`Self::unite`], for one source whose rows are in any order and may repeat. None is negative.
    pub fn coalesce(rows: &[i64]) -> Result<(Rows, Self)> {
        Self::group([rows.iter().copied()].into_iter())
    }

    fn group<I: ExactSizeIterator<Item = i64>>(
        sources: impl ExactSizeIterator<Item = I> + Clone,
    ) -> Result<(Rows, Self)> {
        let count = sources.clone().map(|rows| rows.len()).sum();
        check_addressable(sources.len(), count)?;
        let mut terms = list_for(count)?;
        for (source, rows) in sources.enumerate() {
            terms.extend(rows.enumerate().map(|(position, row)| (row, SourceRow::new(source, position))));
        }
        sort_by_row(&mut terms, |term| term.0)?;
        let (mut rows, mut starts) = (list_for(count)?, list_for(count + 1)?);
        for (start, &(row, _)) in terms.iter().enumerate() {
            if rows.last() != Some(&row) {
                rows.push(row);
                starts.push(start);
            }
        }
        starts.push(count);
        let source_rows = list_of(terms.iter().map(|term| term.1))?;
        Ok((Rows::from_ascending(rows), Self::SegmentSum { starts, source_rows }))
    }

    /// Panics unless applying the map stays within sources and a result that have this many rows.
    pub fn assert_fits(&self, sources: &[usize], result: usize) {
        let exists = |from: &SourceRow| sources.get(from.source()).is_some_and(|rows| from.position() < *rows);
        assert!(match self {
            Self::Identity => !sources.is_empty() && sources.iter().all(|rows| *rows == result),
            Self::Gather(source_rows) => {
                source_rows.len() == result && source_rows.iter().all(|from| *from == SourceRow::ZEROS || exists(from))
            }
            Self::SegmentSum { starts, source_rows } => {
                let covers = starts.len() == result + 1 && starts[result] == source_rows.len();
                covers && starts.is_sorted_by(|a, b| a < b) && source_rows.iter().all(exists)
            }
            Self::Scatter(rows) => sources == [rows.len()] && rows.end() <= result as i64,
        });
    }
}

fn check_addressable(sources: usize, rows: usize) -> Result<()> {
    let fits = sources < SourceRow::ZEROS.source() && rows < SourceRow::ZEROS.position();
    ensure!(fits, Unsupported, "{rows} stored rows in {sources} arrays are more than can be combined at once");
    Ok(())
}
