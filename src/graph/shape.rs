//! Shapes whose extents may be open, with the rules that many operators share.

use std::fmt::{self, Display};
use std::ops::{Deref, DerefMut, RangeInclusive};

use super::Dim;
use crate::error::{Result, bail, ensure, error};
use crate::layout::{Dims, MAX_RANK};

/// The most elements of one array. It leaves room for an operator's arithmetic on extents.
pub const MAX_SIZE: i64 = 1 << 48;

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Shape(Vec<Dim>);

/// Makes a [`Shape`] of numbers and extents, as in `shape![&batch, 3]`.
macro_rules! shape {
    ($($extent:expr),* $(,)?) => {
        $crate::graph::Shape::from(vec![$($crate::graph::Dim::from($extent)),*])
    };
}
pub(super) use shape;

/// The product of the extents.
pub fn product(extents: &[Dim]) -> Dim {
    extents.iter().fold(1.into(), |product, extent| product * extent)
}

impl Shape {
    /// Reads extents as a person writes them, such as `N,3,224,224`. Brackets around them are allowed.
    pub fn parse(text: &str) -> Result<Self> {
        let extent = |item: &str| match item.parse::<i64>() {
            Ok(extent @ 0..) => Ok(extent.into()),
            _ if item.starts_with(char::is_alphabetic) && item.chars().all(|c| c.is_alphanumeric() || c == '_') => {
                Ok(Dim::named(item))
            }
            _ => bail!(Value, "{item:?} is not an extent; write a shape as 1,3,224,224, with a name such as N for any"),
        };
        let items = text.trim().trim_start_matches(['(', '[']).trim_end_matches([')', ']']).trim();
        let shape: Self = items.split_terminator(',').map(str::trim).map(extent).collect::<Result<_>>()?;
        shape.check().map(|()| shape)
    }

    /// The extents, if all are fixed.
    pub fn fixed(&self) -> Option<Dims> {
        self.iter().map(Dim::fixed).collect()
    }

    pub fn size(&self) -> Dim {
        product(self)
    }

    pub fn has_no_elements(&self) -> bool {
        self.iter().any(|extent| *extent == 0)
    }

    /// Refuses a shape that no array can have.
    pub fn check(&self) -> Result<()> {
        ensure!(self.len() <= MAX_RANK, Value, "a shape has {} axes, and {MAX_RANK} is the limit", self.len());
        self.iter().try_for_each(Dim::check_complexity)?;
        ensure!(!self.iter().any(|extent| extent.is_below(0)), Value, "shape {self} has a negative extent");
        let known = self.iter().map(|extent| extent.parts().0.max(1)).fold(1, i64::saturating_mul);
        ensure!(known <= MAX_SIZE, Value, "shape {self} has more than 2^48 elements");
        Ok(())
    }

    /// The position of an axis, which counts from the end if it is negative.
    pub fn axis(&self, axis: i64) -> Result<usize> {
        position(axis, self.len()).ok_or_else(|| error!(Index, "axis is {axis}, but the shape is {self}"))
    }

    /// As [`Self::axis`], for an axis that is to be inserted.
    pub fn new_axis(&self, axis: i64) -> Result<usize> {
        position(axis, self.len() + 1).ok_or_else(|| error!(Index, "no axis {axis} can be added to the shape {self}"))
    }

    /// As [`Self::axis`], for several that must differ.
    pub fn axes(&self, axes: &[i64]) -> Result<Vec<usize>> {
        let mut positions = Vec::new();
        for &axis in axes {
            let position = self.axis(axis)?;
            ensure!(!positions.contains(&position), Value, "axis {axis} is named twice");
            positions.push(position);
        }
        Ok(positions)
    }

    /// The extents of a shape that must have `N` axes, which `meaning` names, as in "batch, channel, height, width".
    pub fn unpack<const N: usize>(&self, meaning: &str) -> Result<[Dim; N]> {
        self.0.clone().try_into().map_err(|_| error!(Value, "an input has shape {self}, but ({meaning}) is needed"))
    }

    pub fn check_rank(&self, allowed: RangeInclusive<usize>) -> Result<()> {
        let needed = match (*allowed.start(), *allowed.end()) {
            _ if allowed.contains(&self.len()) => return Ok(()),
            (least, most) if least == most => least.to_string(),
            (least, MAX_RANK..) => format!("at least {least}"),
            (least, most) => format!("{least} to {most}"),
        };
        bail!(Value, "an input has shape {self}, but {needed} axes are needed")
    }

    /// A copy with another extent on one axis.
    pub fn with(&self, axis: usize, extent: impl Into<Dim>) -> Self {
        let mut shape = self.clone();
        shape[axis] = extent.into();
        shape
    }

    pub fn without(&self, axes: &[usize]) -> Self {
        self.iter().enumerate().filter(|(axis, _)| !axes.contains(axis)).map(|(_, extent)| extent).collect()
    }

    /// The shape whose axes are these of ours, in this order.
    pub fn permuted(&self, axes: &[usize]) -> Self {
        axes.iter().map(|&axis| &self[axis]).collect()
    }

    /// A copy with more axes at its end.
    pub fn followed_by(&self, more: &[Dim]) -> Self {
        self.iter().chain(more).collect()
    }

    /// The better known of two shapes that must be equal, or `None` if they cannot be.
    pub fn unify(&self, other: &[Dim]) -> Option<Self> {
        (self.len() == other.len()).then(|| self.iter().zip(other).map(|(a, b)| a.unify(b)).collect())?
    }

    /// The shape that both broadcast to, by NumPy's rule.
    pub fn broadcast(&self, other: &Self) -> Result<Self> {
        let (rank, one) = (self.len().max(other.len()), Dim::from(1));
        let extent = |axis: usize| {
            let [a, b] =
                [self, other].map(|shape| (axis + shape.len()).checked_sub(rank).map_or(&one, |at| &shape[at]));
            match (a.fixed(), b.fixed()) {
                (Some(1), _) => Some(b.clone()),
                (_, Some(1)) => Some(a.clone()),
                (None, None) => Some(a.max(b)),
                _ => a.unify(b),
            }
        };
        let shape: Option<Self> = (0..rank).map(extent).collect();
        shape.ok_or_else(|| error!(Value, "the shapes {self} and {other} do not broadcast"))
    }
}

fn position(axis: i64, rank: usize) -> Option<usize> {
    usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }).ok().filter(|axis| *axis < rank)
}

impl Deref for Shape {
    type Target = Vec<Dim>;

    fn deref(&self) -> &Vec<Dim> {
        &self.0
    }
}

impl DerefMut for Shape {
    fn deref_mut(&mut self) -> &mut Vec<Dim> {
        &mut self.0
    }
}

impl<T: Into<Dim>> FromIterator<T> for Shape {
    fn from_iter<I: IntoIterator<Item = T>>(extents: I) -> Self {
        Self(extents.into_iter().map(Into::into).collect())
    }
}

impl From<Vec<Dim>> for Shape {
    fn from(extents: Vec<Dim>) -> Self {
        Self(extents)
    }
}

impl From<&[Dim]> for Shape {
    fn from(extents: &[Dim]) -> Self {
        Self(extents.into())
    }
}

impl From<&[i64]> for Shape {
    fn from(extents: &[i64]) -> Self {
        extents.iter().copied().collect()
    }
}

impl Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let items: Vec<_> = self.iter().map(Dim::to_string).collect();
        write!(f, "({}{})", items.join(", "), if items.len() == 1 { "," } else { "" })
    }
}
