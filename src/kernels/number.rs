//! The working types: the five that arithmetic is done in. Every other dtype is widened to one of them, a block at a
//! time.

use bytemuck::Pod;

use crate::dtype::Scalar;

/// The narrowest working type that holds every value of `scalar`, which must be one of MXNet's dtypes.
pub fn working_type(scalar: Scalar) -> Scalar {
    static WORKING_TYPES: [Scalar; Scalar::MXNET.len()] = {
        let (mut types, mut flag) = ([Scalar::Float64; Scalar::MXNET.len()], 0);
        while flag < types.len() {
            types[flag] = narrowest_holding(&[Scalar::MXNET[flag]]);
            flag += 1;
        }
        types
    };
    WORKING_TYPES[scalar as usize]
}

/// The narrowest working type that holds every value of all these dtypes of MXNet's, or else float64.
pub fn common_working_type(scalars: &[Scalar]) -> Scalar {
    if scalars.iter().all(|scalar| *scalar == scalars[0]) {
        return working_type(scalars[0]);
    }
    assert!(scalars.iter().all(|scalar| scalar.is_mxnet()));
    narrowest_holding(scalars)
}

const fn narrowest_holding(mut scalars: &[Scalar]) -> Scalar {
    let (mut digits, mut has_float, mut has_sign) = (0, false, false);
    while let [scalar, rest @ ..] = scalars {
        digits = if scalar.digits() > digits { scalar.digits() } else { digits };
        (has_float, has_sign, scalars) = (has_float || scalar.is_float(), has_sign || scalar.is_signed(), rest);
    }
    match (has_float, digits) {
        (true, ..=24) => Scalar::Float32,
        (false, ..=31) => Scalar::Int32,
        (false, ..=63) => Scalar::Int64,
        (false, _) if !has_sign => Scalar::Uint64,
        _ => Scalar::Float64,
    }
}

/// Evaluates `$body` with `$T` as the Rust type of a working type.
macro_rules! with_number {
    ($scalar:expr, $T:ident => $body:expr) => {
        with_number!($scalar, $T => $body; Float32 f32, Float64 f64, Int32 i32, Int64 i64, Uint64 u64)
    };
    ($scalar:expr, $T:ident => $body:expr; $($name:ident $type:ty),+) => {
        match $scalar {
            $($crate::dtype::Scalar::$name => {
                type $T = $type;
                $body
            })+
            _ => unreachable!("not a working type"),
        }
    };
}
pub(super) use with_number;

/// Arithmetic that has a result for all operands. Integers wrap, and dividing one by zero gives zero.
pub trait Number: Pod + PartialOrd + Send + Sync {
    const SCALAR: Scalar;
    const ZERO: Self;
    const ONE: Self;
    const LOWEST: Self;
    const HIGHEST: Self;

    /// An integer type drops the fraction, stops at its bounds, and takes NaN as 0. Only `u64` wraps below 0.
    fn from_f64(value: f64) -> Self;
    fn from_i64(value: i64) -> Self;
    fn from_u64(value: u64) -> Self;
    fn cast<T: Number>(self) -> T;

    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
    fn div(self, other: Self) -> Self;
    /// The remainder with the sign of `self`.
    fn rem(self, other: Self) -> Self;
    fn pow(self, exponent: Self) -> Self;
    fn neg(self) -> Self;
    fn abs(self) -> Self;
    fn sqrt(self) -> Self;

    /// The remainder with the sign of `other`, as in Python. As in MXNet, it is 0 where `other` is 0.
    fn modulo(self, other: Self) -> Self {
        let rest = if other == Self::ZERO { Self::ZERO } else { self.rem(other) };
        match (rest == Self::ZERO, other < Self::ZERO) {
            (true, true) => Self::ZERO.neg(),
            (true, false) => Self::ZERO,
            (false, negative) if negative != (rest < Self::ZERO) => rest.add(other),
            _ => rest,
        }
    }

    /// NaN stays NaN.
    fn clip(self, low: Self, high: Self) -> Self {
        let raised = if self < low { low } else { self };
        if self > high { high } else { raised }
    }

    fn is_nan(self) -> bool {
        self.partial_cmp(&self).is_none()
    }
}

/// Implements methods of [`Number`], each from one expression.
macro_rules! methods {
    ($($name:ident $(<$T:ident>)? ($($parameters:tt)+) -> $result:ty = $body:expr;)+) => {
        $(
            fn $name $(<$T: Number>)? ($($parameters)+) -> $result {
                $body
            }
        )+
    };
}

macro_rules! float {
    ($type:ident, $scalar:ident) => {
        impl Number for $type {
            const SCALAR: Scalar = Scalar::$scalar;
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            const LOWEST: Self = Self::NEG_INFINITY;
            const HIGHEST: Self = Self::INFINITY;

            methods! {
                from_f64(value: f64) -> Self = value as Self;
                from_i64(value: i64) -> Self = value as Self;
                from_u64(value: u64) -> Self = value as Self;
                cast<T>(self) -> T = T::from_f64(self.into());
                add(self, other: Self) -> Self = self + other;
                sub(self, other: Self) -> Self = self - other;
                mul(self, other: Self) -> Self = self * other;
                div(self, other: Self) -> Self = self / other;
                rem(self, other: Self) -> Self = self % other;
                pow(self, exponent: Self) -> Self = self.powf(exponent);
                neg(self) -> Self = -self;
                abs(self) -> Self = $type::abs(self);
                sqrt(self) -> Self = $type::sqrt(self);
            }
        }
    };
}

macro_rules! integer {
    ($type:ident, $scalar:ident, $from_widest:ident, $from_f64:expr) => {
        impl Number for $type {
            const SCALAR: Scalar = Scalar::$scalar;
            const ZERO: Self = 0;
            const ONE: Self = 1;
            const LOWEST: Self = Self::MIN;
            const HIGHEST: Self = Self::MAX;

            methods! {
                from_f64(value: f64) -> Self = $from_f64(value);
                from_i64(value: i64) -> Self = value as Self;
                from_u64(value: u64) -> Self = value as Self;
                cast<T>(self) -> T = T::$from_widest(self.into());
                add(self, other: Self) -> Self = self.wrapping_add(other);
                sub(self, other: Self) -> Self = self.wrapping_sub(other);
                mul(self, other: Self) -> Self = self.wrapping_mul(other);
                div(self, other: Self) -> Self = if other == 0 { 0 } else { self.wrapping_div(other) };
                rem(self, other: Self) -> Self = self.checked_rem(other).unwrap_or(0);
                pow(self, exponent: Self) -> Self = integer_power(self, exponent);
                neg(self) -> Self = self.wrapping_neg();
                abs(self) -> Self = self.abs_diff(0) as Self;
                sqrt(self) -> Self = self.max(0).isqrt();
            }
        }
    };
}

float!(f32, Float32);
float!(f64, Float64);
integer!(i32, Int32, from_i64, truncate_to_i32);
integer!(i64, Int64, from_i64, |value| value as i64);
integer!(u64, Uint64, from_u64, |value| if value < 0.0 { value as i64 as u64 } else { value as u64 });

/// The same as `value as i32`, which x86 compilers do not vectorise.
fn truncate_to_i32(value: f64) -> i32 {
    let value = if value.is_nan() { 0.0 } else { value.clip(i32::MIN.into(), i32::MAX.into()) };
    // SAFETY: the value is a number within the type's bounds.
    unsafe { value.to_int_unchecked() }
}

fn integer_power<T: Number>(mut base: T, exponent: T) -> T {
    if exponent < T::ZERO {
        base = T::ONE.div(base);
    }
    let (mut power, mut bits) = (T::ONE, exponent.abs().cast::<u64>());
    while bits != 0 {
        if bits & 1 == 1 {
            power = power.mul(base);
        }
        (base, bits) = (base.mul(base), bits >> 1);
    }
    power
}
