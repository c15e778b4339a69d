//! The functions that a declaration's expression may call. gpu/math.cuh has the same ones for CUDA.
#![allow(dead_code, reason = "a declaration may call any of these, and some have no caller yet")]

use crate::dtype::Scalar;
use crate::kernels::number::Number;

/// Makes functions of [`Number`]'s methods, since CUDA has no methods on numbers.
macro_rules! arithmetic {
    ($($name:ident($($argument:ident),+))+) => {$(
        pub fn $name<T: Number>($($argument: T),+) -> T {
            T::$name($($argument),+)
        }
    )+};
}

arithmetic! { add(a, b) sub(a, b) mul(a, b) div(a, b) modulo(a, b) pow(a, b) neg(a) abs(a) sqrt(a) clip(a, low, high) }

/// Makes functions of those in C's `<math.h>`, which CUDA has under the same names. They are for floats only.
macro_rules! c_math {
    ($($name:ident)+) => {
        pub const C_MATH: &[&str] = &[$(stringify!($name)),+];
        $(pub fn $name<T: Number>(a: T) -> T {
            unsafe extern "C" {
                #[link_name = concat!(stringify!($name), "f")]
                safe fn of_float(a: f32) -> f32;
                #[link_name = stringify!($name)]
                safe fn of_double(a: f64) -> f64;
            }
            if T::SCALAR == Scalar::Float32 { of_float(a.cast()).cast() } else { of_double(a.cast()).cast() }
        })+
    };
}

c_math! {
    exp expm1 log log1p log2 log10 cbrt erf erfc tgamma ceil floor trunc round rint
    sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh
}

/// 1 if the condition holds, and else 0.
pub fn flag<T: Number>(condition: bool) -> T {
    if condition { T::ONE } else { T::ZERO }
}

/// A number, such as `constant(0.5)`, in the type of the arguments.
pub fn constant<T: Number>(value: f64) -> T {
    T::from_f64(value)
}
