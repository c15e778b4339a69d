//! Extents that may be known only when a model runs, and arithmetic on them.

use std::fmt::{self, Display};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::{Add, Div, Mul, Sub};
use std::sync::Arc;

use crate::error::{Result, ensure, error};

/// The most operations that may lie between an input's extent and any other. It bounds the recursion over a [`Dim`].
const MAX_COMPLEXITY: usize = 400;

/// An extent: a number times factors that are open until run time. A *fixed* extent has no factors.
///
/// As a product, `N * 6 / (N * 2)` is the fixed 3, so most extents stay fixed behind a reshape. Arithmetic saturates,
/// and division rounds toward zero. [`Shape::check`](super::Shape::check) refuses what went out of range.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Dim {
    coefficient: i64,
    /// Sorted by their ids.
    factors: Vec<Factor>,
}

#[derive(Clone)]
pub struct Factor {
    /// A hash of the formula. Formulas share their parts, so a comparison of the trees could take exponential time.
    id: u64,
    depth: usize,
    formula: Arc<Formula>,
}

#[derive(Hash)]
pub enum Formula {
    /// An extent of an input.
    Named(String),
    /// ONNX's Add, Div, Min or Max.
    Binary(&'static str, Dim, Dim),
    /// A product in float32, with the bits of the scale, that is then rounded toward zero.
    Scaled(Dim, u32),
}

impl Factor {
    pub fn formula(&self) -> &Formula {
        &self.formula
    }
}

impl PartialEq for Factor {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Factor {}

impl Hash for Factor {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}

impl From<i64> for Dim {
    fn from(extent: i64) -> Self {
        Self { coefficient: extent, factors: Vec::new() }
    }
}

impl From<&Dim> for Dim {
    fn from(dim: &Dim) -> Self {
        dim.clone()
    }
}

impl PartialEq<i64> for Dim {
    fn eq(&self, extent: &i64) -> bool {
        self.fixed() == Some(*extent)
    }
}

impl Dim {
    pub fn named(name: &str) -> Self {
        Self::of(Formula::Named(name.into()))
    }

    fn of(formula: Formula) -> Self {
        let depth = match &formula {
            Formula::Named(_) => 0,
            Formula::Binary(_, left, right) => left.complexity().max(right.complexity()),
            Formula::Scaled(dim, _) => dim.complexity(),
        };
        let mut hasher = DefaultHasher::new();
        formula.hash(&mut hasher);
        Self { coefficient: 1, factors: vec![Factor { id: hasher.finish(), depth, formula: Arc::new(formula) }] }
    }

    fn new(coefficient: i64, factors: Vec<Factor>) -> Self {
        Self { coefficient, factors: if coefficient == 0 { Vec::new() } else { factors } }
    }

    fn complexity(&self) -> usize {
        self.factors.len() + self.factors.iter().map(|factor| factor.depth).max().unwrap_or(0)
    }

    pub(super) fn check_complexity(&self) -> Result<()> {
        ensure!(self.complexity() <= MAX_COMPLEXITY, Unsupported, "an open extent passes through too many operators");
        Ok(())
    }

    pub(super) fn parts(&self) -> (i64, &[Factor]) {
        (self.coefficient, &self.factors)
    }

    pub fn fixed(&self) -> Option<i64> {
        self.factors.is_empty().then_some(self.coefficient)
    }

    /// The extent, for a translation that needs its value. On this error a model translates anew for each size.
    pub fn must_be_fixed(&self, what: &str) -> Result<i64> {
        self.fixed().ok_or_else(|| error!(Unsupported, "{what} must be a number, but is the open extent {self}"))
    }

    pub fn name(&self) -> Option<&str> {
        match (self.coefficient, &self.factors[..]) {
            (1, [only]) => match only.formula() {
                Formula::Named(name) => Some(name),
                _ => None,
            },
            _ => None,
        }
    }

    /// The named extent, with its value, for which this one is `value`. It solves only `a * name + b`.
    pub(super) fn solve(&self, value: i64) -> Option<(&str, i64)> {
        let [only] = &self.factors[..] else { return None };
        let factor = value.checked_div(self.coefficient).filter(|factor| factor * self.coefficient == value)?;
        match only.formula() {
            Formula::Named(name) => (factor > 0).then_some((name, factor)),
            Formula::Binary("Add", open, fixed) => open.solve(factor.checked_sub(fixed.fixed()?)?),
            _ => None,
        }
    }

    /// Whether the extent is fixed and below `least`. An open one is checked when its value is known.
    pub fn is_below(&self, least: i64) -> bool {
        self.fixed().is_some_and(|extent| extent < least)
    }

    /// The better known of two extents that must be equal, or `None` if they cannot be.
    pub fn unify(&self, other: &Self) -> Option<Self> {
        match (self.fixed(), other.fixed()) {
            (Some(a), Some(b)) if a != b => None,
            _ => Some(if other.complexity() < self.complexity() { other } else { self }.clone()),
        }
    }

    pub fn min(&self, other: impl Into<Self>) -> Self {
        self.choose("Min", i64::min, other.into())
    }

    pub fn max(&self, other: impl Into<Self>) -> Self {
        self.choose("Max", i64::max, other.into())
    }

    fn choose(&self, operator: &'static str, choose: fn(i64, i64) -> i64, other: Self) -> Self {
        match self.fixed().zip(other.fixed()) {
            Some((a, b)) => choose(a, b).into(),
            None if *self == other => other,
            None => Self::of(Formula::Binary(operator, self.clone(), other)),
        }
    }

    pub fn div_ceil(&self, divisor: i64) -> Self {
        (self + divisor.saturating_sub(1)) / divisor
    }

    /// As C's `(int64_t)(extent * scale)`.
    pub fn scaled(&self, scale: f32) -> Self {
        match self.fixed() {
            Some(extent) => ((extent as f32 * scale) as i64).into(),
            None => Self::of(Formula::Scaled(self.clone(), scale.to_bits())),
        }
    }

    fn sum(self, other: Self) -> Self {
        match (self.coefficient, other.coefficient) {
            (0, _) => other,
            (_, 0) => self,
            (a, b) if self.factors == other.factors => Self::new(a.saturating_add(b), self.factors),
            _ => self.offset(&other).unwrap_or_else(|| Self::of(Formula::Binary("Add", self, other))),
        }
    }

    /// Folds `(x + a) + b`, so that an extent which is padded and then cropped is the original again.
    fn offset(&self, by: &Self) -> Option<Self> {
        let ((1, [only]), Some(b)) = (self.parts(), by.fixed()) else { return None };
        let Formula::Binary("Add", x, a) = only.formula() else { return None };
        Some(x + a.fixed()?.saturating_add(b))
    }

    fn difference(self, other: Self) -> Self {
        self + other * -1
    }

    fn product(mut self, other: Self) -> Self {
        self.factors.extend(other.factors);
        self.factors.sort_by_key(|factor| factor.id);
        Self::new(self.coefficient.saturating_mul(other.coefficient), self.factors)
    }

    /// A division by the fixed 0 gives a negative extent, which no shape may have.
    fn quotient(mut self, mut divisor: Self) -> Self {
        divisor.factors.retain(|factor| {
            let shared = self.factors.iter().position(|own| own == factor);
            shared.map(|position| self.factors.remove(position)).is_none()
        });
        match divisor.fixed().map(|divisor| (self.coefficient.checked_div(divisor), divisor)) {
            Some((None, _)) => i64::MIN.into(),
            Some((Some(quotient), divisor)) if self.factors.is_empty() || self.coefficient % divisor == 0 => {
                Self::new(quotient, self.factors)
            }
            _ => Self::of(Formula::Binary("Div", self, divisor)),
        }
    }
}

macro_rules! arithmetic {
    ($($trait:ident $method:ident $function:ident),+) => {$(
        impl<T: Into<Dim>> $trait<T> for Dim {
            type Output = Dim;

            fn $method(self, other: T) -> Dim {
                self.$function(other.into())
            }
        }

        impl<T: Into<Dim>> $trait<T> for &Dim {
            type Output = Dim;

            fn $method(self, other: T) -> Dim {
                self.clone().$function(other.into())
            }
        }
    )+};
}

arithmetic!(Add add sum, Sub sub difference, Mul mul product, Div div quotient);

/// Shows a product of names, such as `4*N`, and `?` for any other formula.
impl Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = Vec::new();
        if self.coefficient != 1 || self.factors.is_empty() {
            parts.push(self.coefficient.to_string());
        }
        for factor in &self.factors {
            let Formula::Named(name) = factor.formula() else { return f.write_str("?") };
            parts.push(name.clone());
        }
        f.write_str(&parts.join("*"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn evaluate(dim: &Dim, n: i64) -> i64 {
        let factor = |factor: &Factor| match factor.formula() {
            Formula::Named(_) => n,
            Formula::Scaled(dim, scale) => (evaluate(dim, n) as f32 * f32::from_bits(*scale)) as i64,
            Formula::Binary(operator, a, b) => match (*operator, evaluate(a, n), evaluate(b, n)) {
                ("Add", a, b) => a + b,
                ("Div", a, b) => a / b,
                ("Min", a, b) => a.min(b),
                (_, a, b) => a.max(b),
            },
        };
        dim.coefficient * dim.factors.iter().map(factor).product::<i64>()
    }

    #[test]
    fn open_factors_cancel() {
        let (n, h) = (Dim::named("N"), Dim::named("H"));
        assert_eq!((&n * 6 * &h / (&h * 2 * &n)).fixed(), Some(3));
        assert_eq!(((&h + 2 - 3 + 1) / 1).name(), Some("H"));
        assert_eq!((&n * 8 / 2).to_string(), "4*N");
    }

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn a_formula_has_the_value_of_its_steps(n in 1..9_i64, steps in prop::collection::vec((0..7, 0..12_usize), 1..8)) {
            let mut known: Vec<_> = (1..5).map(|extent| (Dim::from(extent), extent)).collect();
            known.push((Dim::named("N"), n));
            for (operation, operand) in steps {
                let ((a, x), (b, y)) = (known[known.len() - 1].clone(), known[operand % known.len()].clone());
                let (dim, value) = match operation {
                    0 => (a + b, x + y),
                    1 => (a - b, x - y),
                    2 if (x * y).abs() < 1 << 20 => (a * b, x * y),
                    3 if y != 0 => (a / b, x / y),
                    4 => (a.min(b), x.min(y)),
                    5 => (a.scaled(1.5), (x as f32 * 1.5) as i64),
                    _ => (a.max(b), x.max(y)),
                };
                prop_assert_eq!(evaluate(&dim, n), value);
                known.push((dim, value));
            }
        }
    }
}
