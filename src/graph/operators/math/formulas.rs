//! Elementwise functions that take several ONNX nodes. All operands of one call have the same working dtype.

use std::f64::consts::{PI, TAU};

use crate::graph::operators::prelude::*;

pub fn to_bool(x: Tensor) -> Tensor {
    x.cast(Scalar::Bool)
}

pub fn is_nan(x: Tensor) -> Tensor {
    x.node("IsNaN").output_of(Scalar::Bool)
}

pub fn replace_nan(x: Tensor, value: f64) -> Tensor {
    if x.dtype.is_float() { x.net.scalar(value, x.dtype).only_where(is_nan(x), x) } else { x }
}

/// The sign bit, which -0 has too.
fn has_minus(x: Tensor) -> Tensor {
    (x + 1.0 / x).compare("Less", 0.0)
}

pub fn truncate(x: Tensor) -> Tensor {
    x.apply("Ceil").only_where(x.compare("Less", 0.0), x.apply("Floor"))
}

/// Rounds to the nearest integer, and gives `tie` halfway between two.
pub fn round<'a>(x: Tensor<'a>, tie: Tensor<'a>) -> Tensor<'a> {
    let nearest = x.apply("Round");
    tie.only_where((nearest - x).apply("Abs").compare("Equal", 0.5), nearest)
}

pub fn cube_root(x: Tensor) -> Tensor {
    x.apply("Abs").with("Pow", 1.0 / 3.0) * x.apply("Sign")
}

/// Near 0, the result is corrected for the digits that `1 + x` loses.
pub fn log1p(x: Tensor) -> Tensor {
    let sum = x + 1.0;
    sum.apply("Log") + ((x - (sum - 1.0)) / sum).only_where(x.apply("Abs").compare("Less", 0.5), 0.0)
}

/// This form has no difference of nearly equal numbers.
pub fn expm1(x: Tensor) -> Tensor {
    (x * 0.5).apply("Tanh") * (x.apply("Exp") + 1.0)
}

/// The logarithm of the gamma function's magnitude, in float64.
///
/// Stirling's series needs a large argument, so a negative one is reflected, and then it is raised by `STEPS`.
pub fn log_gamma(x: Tensor) -> Tensor {
    const STEPS: u8 = 8;
    let is_negative = x.compare("Less", 0.0);
    let positive = (1.0 - x).only_where(is_negative, x);
    let z = positive + f64::from(STEPS);
    let w = 1.0 / (z * z);
    let series = (((w * (-1.0 / 1680.0) + 1.0 / 1260.0) * w - 1.0 / 360.0) * w + 1.0 / 12.0) / z;
    let raised = (z - 0.5) * (z.apply("Log") - 1.0) + (TAU.ln() - 1.0) / 2.0 + series;
    let y = (0..STEPS).fold(raised, |y, step| y - (positive + f64::from(step)).apply("Log"));
    let sine = ((x - x.apply("Round")) * PI).apply("Sin").apply("Abs");
    ((PI / sine).apply("Log") - y).only_where(is_negative, y)
}

/// The gamma function, in float64.
pub fn gamma(x: Tensor) -> Tensor {
    let magnitude = log_gamma(x).apply("Exp");
    (magnitude * (x * PI).apply("Sin").apply("Sign")).only_where(x.compare("Less", 0.0), magnitude)
}

/// Where a divisor is 0 or -1, on which a processor's integer division can trap, and the divisors with 1 for those.
fn without_traps(divisor: Tensor) -> (Tensor, Tensor) {
    let traps = divisor.compare("Equal", 0.0).with("Or", divisor.compare("Equal", -1.0));
    (traps, divisor.net.scalar(1.0, divisor.dtype).only_where(traps, divisor))
}

/// Integers drop the fraction, and give 0 for a divisor of 0.
pub fn divide<'a>(a: Tensor<'a>, b: Tensor<'a>) -> Tensor<'a> {
    if a.dtype.is_float() {
        return a / b;
    }
    let (traps, divisor) = without_traps(b);
    a / divisor * b.only_where(traps, 1.0)
}

pub fn floor_divide<'a>(a: Tensor<'a>, b: Tensor<'a>) -> Tensor<'a> {
    if a.dtype.is_float() { (a / b).apply("Floor") } else { divide(a - modulo(a, b), b) }
}

/// The remainder with the dividend's sign, or 0 for a divisor of 0.
pub fn remainder<'a>(a: Tensor<'a>, b: Tensor<'a>) -> Tensor<'a> {
    let rest =
        if a.dtype.is_float() { a.node("Mod").input(b).set("fmod", true).output() } else { a - divide(a, b) * b };
    rest.only_where(to_bool(b), 0.0)
}

/// The remainder with the divisor's sign, or 0 for a divisor of 0.
pub fn modulo<'a>(a: Tensor<'a>, b: Tensor<'a>) -> Tensor<'a> {
    if !a.dtype.is_float() {
        return a.with("Mod", without_traps(b).1);
    }
    let rest = remainder(a, b);
    (rest + b).only_where((rest * b.apply("Sign")).compare("Less", 0.0), rest)
}

/// The squares of float32 values cannot overflow in float64.
pub fn hypot<'a>(a: Tensor<'a>, b: Tensor<'a>) -> Tensor<'a> {
    let [a, b] = [a, b].map(|x| x.cast(Scalar::Float64));
    (a * a + b * b).apply("Sqrt")
}

pub fn arctan2<'a>(y: Tensor<'a>, x: Tensor<'a>) -> Tensor<'a> {
    let angle = (y / x).only_where(to_bool(y), 0.0).apply("Atan");
    (angle + y.net.scalar(-PI, y.dtype).only_where(has_minus(y), PI)).only_where(has_minus(x), angle)
}

pub fn copy_sign<'a>(a: Tensor<'a>, b: Tensor<'a>) -> Tensor<'a> {
    let magnitude = a.apply("Abs");
    (-magnitude).only_where(b.compare("Less", 0.0), magnitude)
}

pub fn log_add_exp<'a>(a: Tensor<'a>, b: Tensor<'a>) -> Tensor<'a> {
    // Equal infinities have no difference.
    let gap = (a - b).apply("Abs").only_where(a.compare("Equal", b).apply("Not"), 0.0);
    a.with("Max", b) + log1p((-gap).apply("Exp"))
}

/// Applies Max or Min, and prefers a number to NaN.
pub fn ignoring_nan<'a>(op_type: &'static str, a: Tensor<'a>, b: Tensor<'a>) -> Tensor<'a> {
    if a.dtype.is_float() {
        b.only_where(is_nan(a), a).with(op_type, a.only_where(is_nan(b), b))
    } else {
        a.with(op_type, b)
    }
}

/// Shifts with zeros, as int64. A count outside 0 to 63 shifts every bit out.
pub fn shift<'a>(a: Tensor<'a>, count: Tensor<'a>, direction: &'static str) -> Tensor<'a> {
    let allowed = count.with("BitwiseAnd", 63.0);
    let shifted = a.cast(Scalar::Uint64).node("BitShift").input(allowed.cast(Scalar::Uint64));
    shifted.set("direction", direction).output().cast(Scalar::Int64).only_where(allowed.compare("Equal", count), 0.0)
}

/// Shifts with the sign bit. ONNX shifts only unsigned integers, so a negative one is inverted before and after.
pub fn shift_right<'a>(a: Tensor<'a>, count: Tensor<'a>) -> Tensor<'a> {
    let signs = -a.compare("Less", 0.0).cast(a.dtype);
    shift(a.with("BitwiseXor", signs), count, "RIGHT").cast(a.dtype).with("BitwiseXor", signs)
}
