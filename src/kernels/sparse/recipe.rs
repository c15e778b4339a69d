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
pub struct Place(u64);

impl Place {
    /// Stands for a row of zeros.
    pub const NOWHERE: Self = Self(u64::MAX);

    pub(super) fn new(source: usize, position: usize) -> Self {
        Self((source as u64) << POSITION_BITS | position as u64)
    }

    #[inline]
    pub fn source(self) -> usize {
        (self.0 >> POSITION_BITS) as usize
    }

    #[inline]
    pub fn position(self) -> usize {
        (self.0 & ((1 << POSITION_BITS) - 1)) as usize
    }
}

/// Where each row of a result comes from. Sums are taken from the first term to the last, so that results repeat.
#[derive(Debug)]
pub enum Recipe {
    /// Each element is the sum of the same element of every source.
    Aligned,
    /// Row `i` is a copy of the one at `places[i]`.
    Picked(Vec<Place>),
    /// Row `i` is the sum of those at `places[starts[i]..starts[i + 1]]`, of which there is at least one.
    Summed { starts: Vec<usize>, places: Vec<Place> },
    /// These rows are those of the one source, in order, and all others are zeros.
    Spread(Rows),
}

impl Recipe {
    /// Takes the `wanted` rows from a source that stores the `held` rows.
    pub fn pick(held: &Rows, wanted: &Rows) -> Result<Self> {
        if held == wanted {
            return Ok(Self::Aligned);
        }
        check_addressable(1, held.len())?;
        let place = |position: Option<usize>| position.map_or(Place::NOWHERE, |at| Place::new(0, at));
        list_of(held.positions_of(wanted).map(place)).map(Self::Picked)
    }

    /// Takes the rows at `positions`, in any order, from a source that has `held` rows.
    pub fn take(held: usize, positions: impl ExactSizeIterator<Item = usize>) -> Result<Self> {
        check_addressable(1, held)?;
        list_of(positions.map(|position| Place::new(0, position))).map(Self::Picked)
    }

    /// The rows that any of the sources has, and how to sum them.
    pub fn unite(sources: &[&Rows]) -> Result<(Rows, Self)> {
        match sources {
            [first, rest @ ..] if rest.iter().all(|rows| rows == first) => Ok(((*first).clone(), Self::Aligned)),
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
            terms.extend(rows.enumerate().map(|(position, row)| (row, Place::new(source, position))));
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
        let places = list_of(terms.iter().map(|term| term.1))?;
        Ok((Rows::from_ascending(rows), Self::Summed { starts, places }))
    }

    /// Panics unless applying the map stays within sources and a result that have this many rows.
    pub fn assert_fits(&self, sources: &[usize], result: usize) {
        let exists = |place: &Place| sources.get(place.source()).is_some_and(|rows| place.position() < *rows);
        assert!(match self {
            Self::Aligned => !sources.is_empty() && sources.iter().all(|rows| *rows == result),
            Self::Picked(places) => {
                places.len() == result && places.iter().all(|place| *place == Place::NOWHERE || exists(place))
            }
            Self::Summed { starts, places } => {
                let covers = starts.len() == result + 1 && starts[result] == places.len();
                covers && starts.is_sorted_by(|a, b| a < b) && places.iter().all(exists)
            }
            Self::Spread(rows) => sources == [rows.len()] && rows.end() <= result as i64,
        });
    }
}

fn check_addressable(sources: usize, rows: usize) -> Result<()> {
    let fits = sources < Place::NOWHERE.source() && rows < Place::NOWHERE.position();
    ensure!(fits, Unsupported, "{rows} stored rows in {sources} arrays are more than can be combined at once");
    Ok(())
}
