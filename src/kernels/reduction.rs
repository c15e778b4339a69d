//! The kinds of reduction, and the arithmetic of each. gpu/reduce.cu has the same for CUDA.

use super::number::Number;
use crate::dtype::Scalar;

macro_rules! reductions {
    ($($(#[$doc:meta])* $name:ident,)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Reduction {
            $($(#[$doc])* $name,)+
        }

        /// Every reduction, for the CUDA enum that `make generate` writes.
        #[cfg(test)]
        pub const REDUCTIONS: &[Reduction] = &[$(Reduction::$name),+];
    };
}

reductions! {
    Sum,
    /// The sum, with 0 in place of each NaN.
    NanSum,
    SquareSum,
    Mean,
    Norm1,
    Norm2,
    Prod,
    /// The product, with 1 in place of each NaN.
    NanProd,
    Any,
    All,
    Max,
    Min,
    ArgMax,
    ArgMin,
}

impl Reduction {
    pub fn finds_position(self) -> bool {
        matches!(self, Self::ArgMax | Self::ArgMin)
    }

    /// Whether the result is one of the elements or its position, so that an empty input has none.
    pub fn selects(self) -> bool {
        self.finds_position() || matches!(self, Self::Max | Self::Min)
    }

    /// Whether an element that is 0 leaves the partial result as it is.
    pub fn ignores_zeros(self) -> bool {
        !self.selects() && self.identity::<f64>() == 0.0
    }

    /// The 64-bit type in which elements of the dtype `input` are accumulated, for a result of the dtype `output`.
    pub(super) fn accumulator(self, input: Scalar, output: Scalar) -> Scalar {
        match input {
            _ if input.is_float() || self == Self::Norm2 || output.is_float() && !self.selects() => Scalar::Float64,
            Scalar::Uint64 => Scalar::Uint64,
            _ => Scalar::Int64,
        }
    }

    pub(super) fn identity<T: Number>(self) -> T {
        match self {
            Self::Max | Self::ArgMax => T::LOWEST,
            Self::Min | Self::ArgMin => T::HIGHEST,
            Self::Prod | Self::NanProd | Self::All => T::ONE,
            _ => T::ZERO,
        }
    }

    /// The reduction that merges this one's partial results.
    pub(super) fn of_partial_results(self) -> Self {
        match self {
            Self::NanSum | Self::SquareSum | Self::Mean | Self::Norm1 | Self::Norm2 => Self::Sum,
            Self::NanProd => Self::Prod,
            _ => self,
        }
    }

    /// Whether `value` replaces `best`. NaN beats every number, and the first of equals stays.
    pub(super) fn prefers<T: Number>(self, value: T, best: T) -> bool {
        let better = if matches!(self, Self::Max | Self::ArgMax) { value > best } else { value < best };
        better | (value.is_nan() & !best.is_nan())
    }

    /// Compares a sparse array's best stored element with its first implicit zero, and keeps the better.
    pub(super) fn consider_zero<T: Number>(self, zero_position: i64, best: &mut T, position: &mut i64) {
        if self.prefers(T::ZERO, *best) || (*best == T::ZERO && zero_position < *position) {
            (*best, *position) = (T::ZERO, zero_position);
        }
    }

    /// Turns totals of `count` elements each into results.
    pub(super) fn finish<T: Number>(self, totals: &mut [T], count: usize) {
        match self {
            Self::Mean => totals.iter_mut().for_each(|total| *total = total.div(T::from_u64(count as u64))),
            Self::Norm2 => totals.iter_mut().for_each(|total| *total = total.sqrt()),
            _ => {}
        }
    }
}

/// Evaluates `$body` with `$step` as the function that adds one element to a partial result.
macro_rules! with_step {
    ($reduction:expr, $step:ident => $body:expr) => {
        with_step!($reduction, $step => $body;
            Reduction::Sum | Reduction::Mean => |total: T, x: T| total.add(x),
            Reduction::Norm1 => |total: T, x: T| total.add(x.abs()),
            Reduction::NanSum => |total: T, x: T| total.add(if x.is_nan() { T::ZERO } else { x }),
            Reduction::SquareSum | Reduction::Norm2 => |total: T, x: T| total.add(x.mul(x)),
            Reduction::Prod => |total: T, x: T| total.mul(x),
            Reduction::NanProd => |total: T, x: T| total.mul(if x.is_nan() { T::ONE } else { x }),
            Reduction::Any => |found: T, x: T| if x != T::ZERO { T::ONE } else { found },
            Reduction::All => |holds: T, x: T| if x == T::ZERO { T::ZERO } else { holds },
            Reduction::Max | Reduction::ArgMax => |y: T, x: T| if (x > y) | x.is_nan() { x } else { y },
            Reduction::Min | Reduction::ArgMin => |y: T, x: T| if (x < y) | x.is_nan() { x } else { y })
    };
    ($reduction:expr, $step:ident => $body:expr; $($pattern:pat => $function:expr),+) => {
        match $reduction {
            $($pattern => {
                let $step = $function;
                $body
            })+
        }
    };
}
pub(super) use with_step;
