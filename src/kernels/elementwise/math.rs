//! The functions that a declaration's expression may call. gpu/math.cuh has the same ones for CUDA.
//!
//! Each is inlined, so that its loop is vectorised for the instruction set that the loop is compiled for.

use std::ffi::c_int;

use super::transcendental::Transcendental;
use crate::dtype::Scalar;
use crate::kernels::number::Number;

/// Defines functions of numbers of one type `T`, each from one expression.
macro_rules! define {
    ($T:ident; $($(#[$doc:meta])* $name:ident($($argument:ident),+) = $body:expr;)+) => {$(
        $(#[$doc])*
        #[inline(always)]
        pub fn $name<$T: Number>($($argument: $T),+) -> $T {
            $body
        }
    )+};
}

/// Calls the `f32` or the `f64` form of a function, as the type `T` of its arguments asks. An integer stays as it is.
macro_rules! by_width {
    ($narrow:expr, $wide:expr, $first:ident $(, $other:ident)*) => {
        match T::SCALAR {
            Scalar::Float32 => $narrow($first.cast::<f32>() $(, $other.cast())*).cast(),
            Scalar::Float64 => $wide($first.cast::<f64>() $(, $other.cast())*).cast(),
            _ => $first,
        }
    };
}

define! { T;
    add(a, b) = a.add(b);
    sub(a, b) = a.sub(b);
    mul(a, b) = a.mul(b);
    div(a, b) = a.div(b);
    modulo(a, b) = a.modulo(b);
    pow(a, b) = a.pow(b);
    neg(a) = a.neg();
    abs(a) = a.abs();
    sqrt(a) = a.sqrt();
    clip(a, low, high) = a.clip(low, high);
    /// NaN gives 0.
    sign(a) = flag::<T>(a > T::ZERO).sub(flag(a < T::ZERO));
    maximum(a, b) = select((a > b) | a.is_nan(), a, b);
    minimum(a, b) = select((a < b) | a.is_nan(), a, b);

    floor(a) = by_width!(f32::floor, f64::floor, a);
    ceil(a) = by_width!(f32::ceil, f64::ceil, a);
    trunc(a) = by_width!(f32::trunc, f64::trunc, a);
    round(a) = by_width!(f32::round, f64::round, a);
    rint(a) = by_width!(f32::round_ties_even, f64::round_ties_even, a);

    exp(a) = by_width!(f32::vector_exp, f64::vector_exp, a);
    log(a) = by_width!(f32::vector_log, f64::vector_log, a);
    tanh(a) = by_width!(f32::vector_tanh, f64::vector_tanh, a);
    lgamma(a) = log_gamma(a.cast()).cast();

    bit_not(a) = T::from_u64(!a.cast::<u64>());
    bit_and(a, b) = T::from_u64(a.cast::<u64>() & b.cast::<u64>());
    bit_or(a, b) = T::from_u64(a.cast::<u64>() | b.cast::<u64>());
    bit_xor(a, b) = T::from_u64(a.cast::<u64>() ^ b.cast::<u64>());
    /// As in NumPy, a count that is negative or too large shifts every bit out.
    shift_left(a, count) = T::from_u64(a.cast::<u64>().unbounded_shl(shift_count(count)));
    shift_right(a, count) = match T::SCALAR.is_signed() {
        true => T::from_i64(a.cast::<i64>().unbounded_shr(shift_count(count))),
        false => T::from_u64(a.cast::<u64>().unbounded_shr(shift_count(count))),
    };
}

/// Makes functions of those in C's `<math.h>`, which CUDA has under the same names. They are for floats only.
macro_rules! c_math {
    ($($name:ident($($argument:ident),+))+) => {
        /// The functions that take only floats.
        #[cfg(test)]
        pub const C_MATH: &[&str] = &["exp", "log", "tanh", "lgamma", $(stringify!($name)),+];

        define! { T; $($name($($argument),+) = {
            unsafe extern "C" {
                #[link_name = concat!(stringify!($name), "f")]
                safe fn narrow($($argument: f32),+) -> f32;
                #[link_name = stringify!($name)]
                safe fn wide($($argument: f64),+) -> f64;
            }
            by_width!(narrow, wide, $($argument),+)
        };)+ }
    };
}

c_math! {
    expm1(a) log1p(a) log2(a) log10(a) cbrt(a) erf(a) tgamma(a) hypot(a, b) atan2(a, b)
    sin(a) cos(a) tan(a) asin(a) acos(a) atan(a) sinh(a) cosh(a) asinh(a) acosh(a) atanh(a)
}

/// C's `lgamma` writes a global, on which threads would race.
fn log_gamma(a: f64) -> f64 {
    unsafe extern "C" {
        safe fn lgamma_r(a: f64, sign: &mut c_int) -> f64;
    }
    lgamma_r(a, &mut 0)
}

#[inline(always)]
fn shift_count<T: Number>(count: T) -> u32 {
    count.cast::<u64>().min(64) as u32
}

/// Python's `a // b`. Dividing an integer by 0 gives 0.
#[inline(always)]
pub fn floor_div<T: Number>(a: T, b: T) -> T {
    let (quotient, rest) = (a.div(b), a.rem(b));
    let borrow = flag(rest != T::ZERO && (rest < T::ZERO) != (b < T::ZERO));
    if !T::SCALAR.is_float() {
        return quotient.sub(borrow);
    }
    // `floor(a / b)` would be one too high where the quotient was rounded up to an integer, as in `1 // 0.1`.
    let whole = a.sub(rest).div(b).sub(borrow);
    let nearest = floor(whole).add(flag(whole.sub(floor(whole)) > constant(0.5)));
    select(b == T::ZERO, quotient, select(whole == T::ZERO, T::ZERO.mul(quotient), nearest))
}

#[inline(always)]
pub fn select<T: Number>(condition: bool, if_true: T, if_false: T) -> T {
    if condition { if_true } else { if_false }
}

/// 1 if the condition holds, and else 0.
#[inline(always)]
pub fn flag<T: Number>(condition: bool) -> T {
    select(condition, T::ONE, T::ZERO)
}

#[inline(always)]
pub fn is_true<T: Number>(a: T) -> bool {
    a != T::ZERO
}

#[inline(always)]
pub fn is_nan<T: Number>(a: T) -> bool {
    a.is_nan()
}

/// A number, such as `constant(0.5)`, in the type of the arguments.
#[inline(always)]
pub fn constant<T: Number>(value: f64) -> T {
    T::from_f64(value)
}
