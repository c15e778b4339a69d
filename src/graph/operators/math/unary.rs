//! Elementwise functions of one array.

use std::f64::consts::{LOG2_E, LOG10_E, PI};

use super::dtypes::{check_single_precision, float_result, is_numpy, precise, working};
use super::formulas::{self, is_nan, to_bool};
use crate::graph::operators::prelude::*;

pub fn declare(ops: &mut Registry) {
    ops.declare("negative _npi_negative", "", |op| of_numbers(op, |x| -x));
    ops.declare("abs _npi_abs _npi_absolute", "", |op| of_numbers(op, |x| x.apply("Abs")));
    ops.declare("sign _npi_sign _contrib_sign_ste _npx_sign_ste", "", |op| of_numbers(op, sign));
    ops.declare("square _npi_square", "", |op| of_numbers(op, |x| x * x));
    ops.declare("reciprocal _npi_reciprocal", "", |op| {
        op.note_truncation(op.elementwise_input(0)?.0.dtype);
        of_numbers(op, reciprocal)
    });

    ops.declare("floor _npi_floor", "", |op| rounding(op, |x| x.apply("Floor")));
    ops.declare("ceil _npi_ceil", "", |op| rounding(op, |x| x.apply("Ceil")));
    ops.declare("trunc fix _npi_trunc _npi_fix", "", |op| rounding(op, formulas::truncate));
    ops.declare("rint _npi_rint", "", |op| rounding(op, |x| formulas::round(x, x - 0.5)));
    ops.declare("round _contrib_round_ste _npx_round_ste", "", |op| {
        rounding(op, |x| formulas::round(x, x + x.apply("Sign") * 0.5))
    });
    // 2.0 exports `decimals` as `decimal`.
    ops.declare("_npi_around", "decimals=0 decimal=", around);

    ops.declare("sqrt _npi_sqrt", "", |op| of_floats(op, |x| x.apply("Sqrt")));
    ops.declare("rsqrt", "", |op| of_floats(op, |x| reciprocal(x.apply("Sqrt"))));
    ops.declare("cbrt _npi_cbrt", "", |op| of_floats(op, formulas::cube_root));
    ops.declare("rcbrt", "", |op| of_floats(op, |x| reciprocal(formulas::cube_root(x))));
    ops.declare("exp _npi_exp", "", |op| of_floats(op, |x| x.apply("Exp")));
    ops.declare("expm1 _npi_expm1", "", |op| of_floats(op, formulas::expm1));
    ops.declare("log _npi_log", "", |op| of_floats(op, |x| x.apply("Log")));
    ops.declare("log1p _npi_log1p", "", |op| of_floats(op, formulas::log1p));
    ops.declare("log2 _npi_log2", "", |op| of_floats(op, |x| logarithm(x, LOG2_E)));
    ops.declare("log10 _npi_log10", "", |op| of_floats(op, |x| logarithm(x, LOG10_E)));
    ops.declare("degrees _npi_degrees _npi_rad2deg", "", |op| of_floats(op, |x| x * (180.0 / PI)));
    ops.declare("radians _npi_radians _npi_deg2rad", "", |op| of_floats(op, |x| x * (PI / 180.0)));
    ops.declare("sin _npi_sin", "", |op| of_floats(op, |x| x.apply("Sin")));
    ops.declare("cos _npi_cos", "", |op| of_floats(op, |x| x.apply("Cos")));
    ops.declare("tanh _npi_tanh", "", |op| of_floats(op, |x| x.apply("Tanh")));
    ops.declare("tan _npi_tan", "", |op| of_float32(op, "Tan"));
    ops.declare("arcsin _npi_arcsin", "", |op| of_float32(op, "Asin"));
    ops.declare("arccos _npi_arccos", "", |op| of_float32(op, "Acos"));
    ops.declare("arctan _npi_arctan", "", |op| of_float32(op, "Atan"));
    ops.declare("sinh _npi_sinh", "", |op| of_float32(op, "Sinh"));
    ops.declare("cosh _npi_cosh", "", |op| of_float32(op, "Cosh"));
    ops.declare("arcsinh _npi_arcsinh", "", |op| of_float32(op, "Asinh"));
    ops.declare("arccosh _npi_arccosh", "", |op| of_float32(op, "Acosh"));
    ops.declare("arctanh _npi_arctanh", "", |op| of_float32(op, "Atanh"));
    ops.declare("erf _npx_erf", "", |op| of_float32(op, "Erf"));
    ops.declare("gamma _npx_gamma", "", |op| of_floats(op, |x| formulas::gamma(x.cast(Scalar::Float64))));
    ops.declare("gammaln _npx_gammaln", "", |op| of_floats(op, |x| formulas::log_gamma(x.cast(Scalar::Float64))));
    ops.declare("smooth_l1 _npx_smooth_l1", "scalar=1", smooth_l1);

    ops.declare("logical_not", "", |op| op.map(|x| to_bool(x).apply("Not").cast(x.dtype)));
    ops.declare("_npi_logical_not", "", |op| predicate(op, |x| to_bool(x).apply("Not")));
    ops.declare("_npi_isnan", "", |op| predicate(op, is_nan));
    ops.declare("_npi_isinf", "", |op| predicate(op, |x| x.apply("Abs").compare("Equal", f64::INFINITY)));
    ops.declare("_npi_isposinf", "", |op| predicate(op, |x| x.compare("Equal", f64::INFINITY)));
    ops.declare("_npi_isneginf", "", |op| predicate(op, |x| x.compare("Equal", -f64::INFINITY)));
    ops.declare("_npi_isfinite", "", |op| predicate(op, |x| x.apply("Abs").compare("Less", f64::INFINITY)));
    ops.declare("_npi_bitwise_not", "", invert);
    ops.declare("_npi_nan_to_num", "nan=0 posinf=None neginf=None copy=", nan_to_num);
}

/// A function that keeps any dtype.
fn of_numbers<'a>(op: &Call<'a>, function: impl FnOnce(Tensor<'a>) -> Tensor<'a>) -> Result<()> {
    let (x, shape) = op.elementwise_input(0)?;
    op.output(x.via(working(x.dtype)?, function), shape)
}

/// A function whose result is a float.
fn of_floats<'a>(op: &Call<'a>, function: impl FnOnce(Tensor<'a>) -> Tensor<'a>) -> Result<()> {
    let (x, shape) = op.elementwise_input(0)?;
    let dtype = float_result(op, x)?;
    op.output(function(x.cast(precise(dtype)?)).cast(dtype), shape)
}

fn of_float32(op: &Call, op_type: &'static str) -> Result<()> {
    check_single_precision(op.elementwise_input(0)?.0.dtype)?;
    of_floats(op, |x| x.apply(op_type))
}

fn rounding<'a>(op: &Call<'a>, function: impl FnOnce(Tensor<'a>) -> Tensor<'a>) -> Result<()> {
    if op.elementwise_input(0)?.0.dtype.is_float() || is_numpy(op) { of_floats(op, function) } else { op.map(|x| x) }
}

/// A function that gives bool. It sees an integer as a float.
fn predicate<'a>(op: &Call<'a>, function: impl FnOnce(Tensor<'a>) -> Tensor<'a>) -> Result<()> {
    let (x, shape) = op.input(0)?;
    op.output(function(if x.dtype == Scalar::Float64 { x } else { x.cast(Scalar::Float32) }), shape)
}

/// NaN gives 0.
fn sign(x: Tensor) -> Tensor {
    x.compare("Greater", 0.0).cast(x.dtype) - x.compare("Less", 0.0).cast(x.dtype)
}

fn reciprocal(x: Tensor) -> Tensor {
    if x.dtype.is_float() { x.apply("Reciprocal") } else { formulas::divide(x.net.scalar(1.0, x.dtype), x) }
}

/// In float64, so that a power of the base gives a whole float32. Feature pyramids take the `floor` of it.
fn logarithm(x: Tensor, log_of_e: f64) -> Tensor {
    x.cast(Scalar::Float64).apply("Log") * log_of_e
}

/// A half goes to the even neighbor.
fn around(op: &Call) -> Result<()> {
    let decimals = op.int(if op.is_given("decimal") { "decimal" } else { "decimals" })?;
    let (x, shape) = op.elementwise_input(0)?;
    let scale = 10_f64.powf(decimals as f64);
    let y = match x.dtype.is_float() {
        true => x.via(precise(x.dtype)?, |x| (x * scale).apply("Round") / scale),
        false if decimals >= 0 => x,
        false => x.via(Scalar::Float64, |x| (x / scale.recip().round()).apply("Round") * scale.recip().round()),
    };
    op.output(y, shape)
}

fn smooth_l1(op: &Call) -> Result<()> {
    let steepness = op.float("scalar")?.powi(2);
    of_floats(op, |x| {
        let magnitude = x.apply("Abs");
        (magnitude - 0.5 / steepness)
            .only_where(magnitude.compare("Greater", 1.0 / steepness), x * x * (0.5 * steepness))
    })
}

fn invert(op: &Call) -> Result<()> {
    let dtype = op.elementwise_input(0)?.0.dtype;
    ensure!(
        !dtype.is_float() || op.ignores_dtypes(),
        Type,
        "{} has dtype {dtype}, but an integer or bool is needed",
        op.input_name(0)
    );
    op.map(|x| x.apply(if dtype == Scalar::Bool { "Not" } else { "BitwiseNot" }))
}

fn nan_to_num(op: &Call) -> Result<()> {
    let (x, shape) = op.elementwise_input(0)?;
    if !x.dtype.is_float() {
        return op.output(x, shape);
    }
    let wide = x.cast(precise(x.dtype)?);
    let mut y = op.net.scalar(op.float("nan")?, wide.dtype).only_where(is_nan(wide), wide);
    for (name, sign) in [("posinf", 1.0), ("neginf", -1.0)] {
        let value = op.get::<Option<f64>>(name)?.unwrap_or(-sign * lowest(x.dtype));
        y = op.net.scalar(value, wide.dtype).only_where(wide.compare("Equal", sign * f64::INFINITY), y);
    }
    op.output(y.cast(x.dtype), shape)
}
