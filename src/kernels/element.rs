//! A single number whose dtype is known only at run time.

use super::convert::{Run, convert};
use super::number::Number;
use crate::dtype::Scalar;

/// One value of one of MXNet's dtypes.
#[derive(Clone, Copy, Debug)]
pub struct Element {
    /// The value fills the first bytes, and the rest are 0.
    bits: u64,
    scalar: Scalar,
    is_wide_integer: bool,
}

impl Element {
    pub fn new<T: Number>(value: T) -> Self {
        let mut bytes = [0; 8];
        bytes[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&value));
        Self { bits: u64::from_ne_bytes(bytes), scalar: T::SCALAR, is_wide_integer: false }
    }

    /// The float64 that stands for an integer which fits in neither int64 nor uint64.
    pub fn wide_integer(nearest: f64) -> Self {
        Self { is_wide_integer: true, ..Self::new(nearest) }
    }

    pub fn is_wide_integer(self) -> bool {
        self.is_wide_integer
    }

    /// Converts as the `cast` operator does.
    pub fn cast(self, scalar: Scalar) -> Self {
        if scalar == self.scalar {
            return self;
        }
        let mut bits = 0_u64;
        // SAFETY: one element each, in separate words.
        unsafe { convert(Run::packed((&raw mut bits).cast(), scalar), self.run(), 1) };
        Self { bits, scalar, is_wide_integer: false }
    }

    pub fn get<T: Number>(self) -> T {
        bytemuck::pod_read_unaligned(&self.cast(T::SCALAR).bits.to_ne_bytes()[..size_of::<T>()])
    }

    pub fn scalar(self) -> Scalar {
        self.scalar
    }

    pub fn bits(self) -> u64 {
        self.bits
    }

    /// A run of this one element. It must only be read, and only while `self` does not move.
    pub(super) fn run(&self) -> Run {
        Run::packed((&raw const self.bits).cast_mut().cast(), self.scalar)
    }
}
