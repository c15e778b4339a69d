//! Elementwise functions of two operands, and the sum of many.
//!
//! An operator's name gives its form. `broadcast_` and `_npi_` ones broadcast, and the others need equal shapes. A
//! `_scalar` one takes a number as its second operand, or as its first if an `r` leads the function's name.

use super::dtypes::{self, check_single_precision, default_float, holds, is_numpy, number, working};
use super::formulas::{self, to_bool};
use crate::error::bail;
use crate::graph::operator::Translate;
use crate::graph::operators::prelude::*;

/// How the dtype of a function's result follows from that of its operands.
#[derive(Clone, Copy, PartialEq)]
enum Rule {
    Same,
    /// As `Same`, but a negative exponent truncates.
    Power,
    /// The operands must be integers or bool.
    Bits,
    /// In `mx.np`, integers give float32.
    Quotient,
    /// As `Quotient`, and `mx.nd` refuses integers.
    Float,
    /// In `mx.np` the result is bool.
    Predicate,
}

use Rule::*;

pub fn declare(ops: &mut Registry) {
    ops.declare("add_n ElementWiseSum _npx_add_n", "num_args=", add_n);
    let mut declare = |of_arrays, with_scalar, translate: Translate| {
        ops.declare(of_arrays, "", translate);
        ops.declare(with_scalar, "scalar=1 is_int=1", translate);
    };
    declare(
        "elemwise_add _add _plus _Plus _grad_add broadcast_add broadcast_plus _npi_add",
        "_plus_scalar _PlusScalar _scatter_plus_scalar _npi_add_scalar",
        |op| binary(op, Same, |a, b| a + b),
    );
    declare(
        "elemwise_sub _sub _minus _Minus broadcast_sub broadcast_minus _npi_subtract",
        "_minus_scalar _MinusScalar _rminus_scalar _RMinusScalar _scatter_minus_scalar _npi_subtract_scalar \
         _npi_rsubtract_scalar",
        |op| binary(op, Same, |a, b| a - b),
    );
    declare(
        "elemwise_mul _mul _Mul broadcast_mul _npi_multiply",
        "_mul_scalar _MulScalar _npi_multiply_scalar",
        |op| binary(op, Same, |a, b| a * b),
    );
    declare(
        "elemwise_div _div _Div _scatter_elemwise_div broadcast_div _npi_true_divide",
        "_div_scalar _DivScalar _rdiv_scalar _RDivScalar _npi_true_divide_scalar _npi_rtrue_divide_scalar",
        |op| binary(op, Quotient, formulas::divide),
    );
    declare(
        "_mod _Mod broadcast_mod _npi_mod",
        "_mod_scalar _ModScalar _rmod_scalar _RModScalar _npi_mod_scalar _npi_rmod_scalar",
        |op| binary(op, Same, formulas::modulo),
    );
    declare(
        "_power _Power broadcast_power _npi_power",
        "_power_scalar _PowerScalar _rpower_scalar _RPowerScalar _npi_power_scalar _npi_rpower_scalar",
        |op| binary(op, Power, |a, b| a.with("Pow", b)),
    );
    declare(
        "_maximum _Maximum broadcast_maximum _npi_maximum",
        "_maximum_scalar _MaximumScalar _npi_maximum_scalar",
        |op| binary(op, Same, |a, b| a.with("Max", b)),
    );
    declare(
        "_minimum _Minimum broadcast_minimum _npi_minimum",
        "_minimum_scalar _MinimumScalar _npi_minimum_scalar",
        |op| binary(op, Same, |a, b| a.with("Min", b)),
    );
    declare("_hypot _Hypot broadcast_hypot _npi_hypot", "_hypot_scalar _HypotScalar _npi_hypot_scalar", |op| {
        binary(op, Float, formulas::hypot)
    });

    declare("_equal _Equal broadcast_equal _npi_equal", "_equal_scalar _EqualScalar _npi_equal_scalar", |op| {
        comparison(op, "Equal")
    });
    declare(
        "_not_equal _Not_Equal broadcast_not_equal _npi_not_equal",
        "_not_equal_scalar _NotEqualScalar _npi_not_equal_scalar",
        |op| binary(op, Predicate, |a, b| a.compare("Equal", b).apply("Not")),
    );
    declare(
        "_greater _Greater broadcast_greater _npx_broadcast_greater _npi_greater",
        "_greater_scalar _GreaterScalar _npi_greater_scalar",
        |op| comparison(op, "Greater"),
    );
    declare(
        "_greater_equal _Greater_Equal broadcast_greater_equal _npi_greater_equal",
        "_greater_equal_scalar _GreaterEqualScalar _npi_greater_equal_scalar",
        |op| comparison(op, "GreaterOrEqual"),
    );
    declare("_lesser _Lesser broadcast_lesser _npi_less", "_lesser_scalar _LesserScalar _npi_less_scalar", |op| {
        comparison(op, "Less")
    });
    declare(
        "_lesser_equal _Lesser_Equal broadcast_lesser_equal _npi_less_equal",
        "_lesser_equal_scalar _LesserEqualScalar _npi_less_equal_scalar",
        |op| comparison(op, "LessOrEqual"),
    );
    declare(
        "_logical_and _Logical_And broadcast_logical_and _npi_logical_and",
        "_logical_and_scalar _LogicalAndScalar _npi_logical_and_scalar",
        |op| logic(op, "And"),
    );
    declare(
        "_logical_or _Logical_Or broadcast_logical_or _npi_logical_or",
        "_logical_or_scalar _LogicalOrScalar _npi_logical_or_scalar",
        |op| logic(op, "Or"),
    );
    declare(
        "_logical_xor _Logical_Xor broadcast_logical_xor _npi_logical_xor",
        "_logical_xor_scalar _LogicalXorScalar _npi_logical_xor_scalar",
        |op| logic(op, "Xor"),
    );

    declare("_npi_floor_divide", "_npi_floor_divide_scalar _npi_rfloor_divide_scalar", |op| {
        binary(op, Same, formulas::floor_divide)
    });
    declare("_npi_fmod", "_npi_fmod_scalar _npi_rfmod_scalar", |op| binary(op, Same, formulas::remainder));
    declare("_npi_fmax", "_npi_fmax_scalar", |op| binary(op, Same, |a, b| formulas::ignoring_nan("Max", a, b)));
    declare("_npi_fmin", "_npi_fmin_scalar", |op| binary(op, Same, |a, b| formulas::ignoring_nan("Min", a, b)));
    declare("_npi_copysign", "_npi_copysign_scalar _npi_rcopysign_scalar", |op| binary(op, Same, formulas::copy_sign));
    declare("_npi_logaddexp", "_npi_logaddexp_scalar", |op| binary(op, Float, formulas::log_add_exp));
    declare("_npi_ldexp", "_npi_ldexp_scalar _npi_rldexp_scalar", |op| {
        binary(op, Float, |a, b| a * a.net.scalar(2.0, a.dtype).with("Pow", b))
    });
    declare("_npi_arctan2", "_npi_arctan2_scalar _npi_rarctan2_scalar", |op| {
        op.inputs()?.iter().try_for_each(|(x, _)| check_single_precision(x.dtype))?;
        binary(op, Float, formulas::arctan2)
    });
    declare("_npi_bitwise_and", "_npi_bitwise_and_scalar", |op| binary(op, Bits, |a, b| a.with("BitwiseAnd", b)));
    declare("_npi_bitwise_or", "_npi_bitwise_or_scalar", |op| binary(op, Bits, |a, b| a.with("BitwiseOr", b)));
    declare("_npi_bitwise_xor", "_npi_bitwise_xor_scalar", |op| binary(op, Bits, |a, b| a.with("BitwiseXor", b)));
    declare("_npi_bitwise_left_shift", "_npi_bitwise_left_shift_scalar _npi_rbitwise_left_shift_scalar", |op| {
        binary(op, Bits, |a, b| formulas::shift(a, b, "LEFT"))
    });
    declare("_npi_bitwise_right_shift", "_npi_bitwise_right_shift_scalar _npi_rbitwise_right_shift_scalar", |op| {
        binary(op, Bits, formulas::shift_right)
    });
}

/// The operands in their working dtype, the dtype that this stands for, and the result's shape.
type Operands<'a> = ([Tensor<'a>; 2], Scalar, Shape);

fn binary<'a>(op: &Call<'a>, rule: Rule, function: impl FnOnce(Tensor<'a>, Tensor<'a>) -> Tensor<'a>) -> Result<()> {
    let has_scalar = ["_scalar", "Scalar"].iter().any(|ending| op.operator_name().ends_with(ending));
    let ([a, b], dtype, shape) = if has_scalar { array_and_scalar(op, rule)? } else { arrays(op, rule)? };
    if rule == Quotient || (rule == Power && !is_numpy(op)) {
        op.note_truncation(dtype);
    }
    op.output(function(a, b).cast(if rule == Predicate && is_numpy(op) { Scalar::Bool } else { dtype }), shape)
}

fn comparison(op: &Call, op_type: &'static str) -> Result<()> {
    binary(op, Predicate, |a, b| a.compare(op_type, b))
}

fn logic(op: &Call, op_type: &'static str) -> Result<()> {
    binary(op, Predicate, |a, b| to_bool(a).with(op_type, to_bool(b)))
}

impl Rule {
    /// The dtype in which the function takes operands of this one.
    fn operand_dtype(self, op: &Call, dtype: Scalar) -> Result<Scalar> {
        match self {
            Quotient | Float if is_numpy(op) => Ok(default_float(dtype)),
            Float if !dtype.is_float() => bail!(Type, "the operands have dtype {dtype}, but a float is needed"),
            Bits if dtype.is_float() && !op.ignores_dtypes() => {
                bail!(Type, "the operands have dtype {dtype}, but an integer or bool is needed")
            }
            _ => Ok(dtype),
        }
    }
}

fn arrays<'a>(op: &Call<'a>, rule: Rule) -> Result<Operands<'a>> {
    ensure!(op.input_count() == 2, Format, "it needs 2 inputs, but has {}", op.input_count());
    let (a, b, shape) = if is_numpy(op) || op.operator_name().contains("broadcast_") {
        let ((a, a_shape), (b, b_shape)) = (op.input(0)?, op.input(1)?);
        (a, b, a_shape.broadcast(&b_shape)?)
    } else {
        let (inputs, shape) = op.equal_inputs()?;
        (inputs[0], inputs[1], shape)
    };
    let dtype = rule.operand_dtype(op, dtypes::common(op, a, b)?)?;
    let working = working(dtype)?;
    Ok(([a.cast(working), b.cast(working)], dtype, shape))
}

fn array_and_scalar<'a>(op: &Call<'a>, rule: Rule) -> Result<Operands<'a>> {
    let gives_bool = rule == Predicate && is_numpy(op);
    let (x, shape) = if gives_bool { op.input(0)? } else { op.elementwise_input(0)? };
    let value = op.float("scalar")?;
    let dtype = match rule.operand_dtype(op, x.dtype)? {
        dtype if dtype.is_float() || rule == Bits => dtype,
        dtype if gives_bool && holds(working(dtype)?, value) => dtype,
        _ if gives_bool || !op.flag("is_int")? => Scalar::Float64,
        Scalar::Bool => Scalar::Int64,
        dtype => dtype,
    };
    let scalar = number(op, value, dtype)?;
    let x = x.cast(scalar.dtype);
    let is_reversed = ["_r", "_R", "_npi_r"].iter().any(|prefix| op.operator_name().starts_with(prefix));
    Ok((if is_reversed { [scalar, x] } else { [x, scalar] }, dtype, shape))
}

fn add_n(op: &Call) -> Result<()> {
    let (terms, shape) = op.equal_inputs()?;
    let working = dtypes::precise(terms[0].dtype)?;
    op.output(terms[0].via(working, |first| terms[1..].iter().fold(first, |sum, term| sum + term.cast(working))), shape)
}
