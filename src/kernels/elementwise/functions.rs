//! Every elementwise function. A declaration is all that one needs: the CPU loop, the CUDA kernel, the operators, the
//! Python wrapper and the rows of docs/reference/operators.md follow from it. Run `make generate` after a change.
//!
//! ```text
//! /// The description, for C, Python and the docs.
//! Name(arguments) = expression, for the dtypes that it takes { the names of its operators }
//! ```
//!
//! The arguments are called `a`, `b` and `c`. The expression is compiled as Rust and as CUDA, so it consists of calls
//! of the functions in `math.rs`. [`DTypes`] lists the sets of dtypes, and [`Operators`] the kinds of operator.

use multiversion::multiversion;

use super::declaration::{DTypes, Declaration, Gives, Operators, checksum, functions};
use super::math::*;
use crate::kernels::number::Number;

functions! {
    // Signs, powers and roots

    /// `-data`
    Negative(a) = neg(a), for Numbers {
        operator: "negative _sparse_negative",
        np: "_npi_negative",
        python: "negative",
        gives: Gives::CommonButNotBool,
    }

    /// The magnitude of each element.
    Abs(a) = abs(a), for Numbers { operator: "abs _sparse_abs", np: "_npi_absolute _npi_abs", python: "abs" }

    /// -1, 0 or 1, by the sign of each element. NaN stays NaN.
    Sign(a) = select(is_nan(a), a, sign(a)), for Numbers { python: "sign", gives: Gives::CommonButNotBool }

    /// -1, 0 or 1, by the sign of each element. NaN gives 0.
    MxnetSign(a) = sign(a), for Numbers {
        operator: "sign _sparse_sign",
        np: "_npi_sign",
        gives: Gives::CommonButNotBool,
    }

    /// `data * data`
    Square(a) = mul(a, a), for Numbers {
        operator: "square _sparse_square",
        np: "_npi_square",
        python: "square",
        gives: Gives::CommonFromInt8,
    }

    /// `1 / data`
    Reciprocal(a) = div(constant(1.0), a), for Numbers {
        operator: "reciprocal",
        np: "_npi_reciprocal",
        python: "reciprocal",
        gives: Gives::CommonFromInt8,
    }

    /// The square root of each element.
    Sqrt(a) = sqrt(a), for Numbers {
        operator: "sqrt _sparse_sqrt",
        np: "_npi_sqrt",
        python: "sqrt",
        gives: Gives::Float,
    }

    /// `1 / sqrt(data)`
    Rsqrt(a) = div(constant(1.0), sqrt(a)), for Floats { operator: "rsqrt _sparse_rsqrt", python: "rsqrt" }

    /// The cube root of each element.
    Cbrt(a) = cbrt(a), for Floats { operator: "cbrt _sparse_cbrt", np: "_npi_cbrt", python: "cbrt" }

    /// `1 / cbrt(data)`
    Rcbrt(a) = div(constant(1.0), cbrt(a)), for Floats { operator: "rcbrt" }

    // Rounding

    /// Rounds down.
    Floor(a) = floor(a), for Numbers { operator: "floor _sparse_floor", np: "_npi_floor", python: "floor" }

    /// Rounds up.
    Ceil(a) = ceil(a), for Numbers { operator: "ceil _sparse_ceil", np: "_npi_ceil", python: "ceil" }

    /// Rounds toward 0.
    Trunc(a) = trunc(a), for Numbers { operator: "trunc _sparse_trunc", np: "_npi_trunc", python: "trunc" }

    /// Rounds toward 0, as `trunc` does.
    Fix(a) = trunc(a), for Numbers { operator: "fix _sparse_fix", np: "_npi_fix" }

    /// Rounds to the nearest integer, and a half to the even one.
    Rint(a) = rint(a), for Numbers { python: "rint", gives: Gives::Float }

    /// Rounds to the nearest integer, and a half down.
    MxnetRint(a) = select(sub(a, floor(a)) <= sub(ceil(a), a), floor(a), ceil(a)), for Numbers {
        operator: "rint _sparse_rint",
        np: "_npi_rint",
        gives: Gives::Float,
    }

    /// Rounds to the nearest integer, and a half away from 0.
    Round(a) = round(a), for Numbers { operator: "round _sparse_round" }

    // Exponentials and logarithms

    /// `e ** data`
    Exp(a) = exp(a), for Floats { operator: "exp _sparse_exp", np: "_npi_exp", python: "exp" }

    /// `exp(data) - 1`, which stays accurate where `data` is near 0.
    Expm1(a) = expm1(a), for Floats { operator: "expm1 _sparse_expm1", np: "_npi_expm1", python: "expm1" }

    /// The natural logarithm.
    Log(a) = log(a), for Floats { operator: "log _sparse_log", np: "_npi_log", python: "log" }

    /// `log(1 + data)`, which stays accurate where `data` is near 0.
    Log1p(a) = log1p(a), for Floats { operator: "log1p _sparse_log1p", np: "_npi_log1p", python: "log1p" }

    /// The logarithm to base 2.
    Log2(a) = log2(a), for Floats { operator: "log2 _sparse_log2", np: "_npi_log2", python: "log2" }

    /// The logarithm to base 10.
    Log10(a) = log10(a), for Floats { operator: "log10 _sparse_log10", np: "_npi_log10", python: "log10" }

    // Angles, which are in radians

    /// The sine.
    Sin(a) = sin(a), for Floats { operator: "sin _sparse_sin", np: "_npi_sin", python: "sin" }

    /// The cosine.
    Cos(a) = cos(a), for Floats { operator: "cos _sparse_cos", np: "_npi_cos", python: "cos" }

    /// The tangent.
    Tan(a) = tan(a), for Floats { operator: "tan _sparse_tan", np: "_npi_tan", python: "tan" }

    /// The inverse sine.
    Arcsin(a) = asin(a), for Floats { operator: "arcsin _sparse_arcsin", np: "_npi_arcsin", python: "arcsin" }

    /// The inverse cosine.
    Arccos(a) = acos(a), for Floats { operator: "arccos _sparse_arccos", np: "_npi_arccos", python: "arccos" }

    /// The inverse tangent.
    Arctan(a) = atan(a), for Floats { operator: "arctan _sparse_arctan", np: "_npi_arctan", python: "arctan" }

    /// The hyperbolic sine.
    Sinh(a) = sinh(a), for Floats { operator: "sinh _sparse_sinh", np: "_npi_sinh", python: "sinh" }

    /// The hyperbolic cosine.
    Cosh(a) = cosh(a), for Floats { operator: "cosh _sparse_cosh", np: "_npi_cosh", python: "cosh" }

    /// The hyperbolic tangent.
    Tanh(a) = tanh(a), for Floats { operator: "tanh _sparse_tanh", np: "_npi_tanh", python: "tanh" }

    /// The inverse hyperbolic sine.
    Arcsinh(a) = asinh(a), for Floats { operator: "arcsinh _sparse_arcsinh", np: "_npi_arcsinh", python: "arcsinh" }

    /// The inverse hyperbolic cosine.
    Arccosh(a) = acosh(a), for Floats { operator: "arccosh _sparse_arccosh", np: "_npi_arccosh", python: "arccosh" }

    /// The inverse hyperbolic tangent.
    Arctanh(a) = atanh(a), for Floats { operator: "arctanh _sparse_arctanh", np: "_npi_arctanh", python: "arctanh" }

    /// Turns radians into degrees.
    Degrees(a) = mul(a, constant(57.29577951308232)), for Floats {
        operator: "degrees _sparse_degrees",
        np: "_npi_degrees _npi_rad2deg",
        python: "degrees",
    }

    /// Turns degrees into radians.
    Radians(a) = mul(a, constant(0.017453292519943295)), for Floats {
        operator: "radians _sparse_radians",
        np: "_npi_radians _npi_deg2rad",
        python: "radians",
    }

    /// The angle of the point whose y is `lhs` and whose x is `rhs`.
    Arctan2(a, b) = atan2(a, b), for Floats { np: "_npi_arctan2", python: "arctan2" }

    /// `sqrt(lhs ** 2 + rhs ** 2)`
    Hypot(a, b) = hypot(a, b), for Floats {
        operator: "broadcast_hypot",
        same_shape: "_hypot _Hypot",
        scalar: "_hypot_scalar _HypotScalar",
        np: "_npi_hypot",
        swapped: Some(Function::Hypot),
        python: "hypot",
    }

    // Activations and special functions

    /// `maximum(data, 0)`
    Relu(a) = maximum(a, constant(0.0)), for Numbers { operator: "relu _sparse_relu", np: "_npx_relu", python: "relu" }

    /// `1 / (1 + exp(-data))`
    Sigmoid(a) = div(constant(1.0), add(constant(1.0), exp(neg(a)))), for Floats {
        operator: "sigmoid _sparse_sigmoid",
        np: "_npx_sigmoid",
        python: "sigmoid",
    }

    /// `data / (1 + abs(data))`
    Softsign(a) = div(a, add(constant(1.0), abs(a))), for Floats { operator: "softsign _npx_softsign" }

    /// The error function.
    Erf(a) = erf(a), for Floats { operator: "erf _npx_erf", python: "erf" }

    /// The gamma function.
    Gamma(a) = tgamma(a), for Floats { operator: "gamma _npx_gamma _sparse_gamma" }

    /// The logarithm of the gamma function's magnitude.
    Gammaln(a) = lgamma(a), for Floats { operator: "gammaln _npx_gammaln _sparse_gammaln" }

    // Arithmetic

    /// `lhs + rhs`
    Add(a, b) = add(a, b), for Numbers {
        operator: "broadcast_add broadcast_plus _sparse_broadcast_add _sparse_broadcast_plus",
        same_shape: "elemwise_add _add _plus _Plus _sparse_elemwise_add",
        scalar: "_plus_scalar _PlusScalar",
        np: "_npi_add",
        swapped: Some(Function::Add),
        python: "add",
    }

    /// `lhs - rhs`
    Sub(a, b) = sub(a, b), for Numbers {
        operator: "broadcast_sub broadcast_minus _sparse_broadcast_sub _sparse_broadcast_minus",
        same_shape: "elemwise_sub _sub _minus _Minus _sparse_elemwise_sub",
        scalar: "_minus_scalar _MinusScalar",
        scalar_first: "_rminus_scalar _RMinusScalar",
        np: "_npi_subtract",
        python: "subtract",
        gives: Gives::CommonButNotBool,
    }

    /// `lhs * rhs`
    Mul(a, b) = mul(a, b), for Numbers {
        operator: "broadcast_mul _sparse_broadcast_mul",
        same_shape: "elemwise_mul _mul _Mul _sparse_elemwise_mul",
        scalar: "_mul_scalar _MulScalar",
        np: "_npi_multiply",
        swapped: Some(Function::Mul),
        python: "multiply",
    }

    /// `lhs / rhs`
    Div(a, b) = div(a, b), for Numbers {
        operator: "broadcast_div _sparse_broadcast_div",
        same_shape: "elemwise_div _div _Div _sparse_elemwise_div",
        scalar: "_div_scalar _DivScalar",
        scalar_first: "_rdiv_scalar _RDivScalar",
        np: "_npi_true_divide",
        python: "divide",
        gives: Gives::Quotient,
    }

    /// `lhs // rhs`
    FloorDiv(a, b) = floor_div(a, b), for Numbers {
        np: "_npi_floor_divide",
        python: "floor_divide",
        gives: Gives::CommonFromInt8,
    }

    /// `lhs % rhs`
    Mod(a, b) = select(b == constant(0.0), div(b, b), modulo(a, b)), for Numbers {
        python: "modulo",
        gives: Gives::CommonFromInt8,
    }

    /// `lhs % rhs`, which is 0 where `rhs` is 0.
    MxnetMod(a, b) = modulo(a, b), for Numbers {
        operator: "broadcast_mod",
        same_shape: "_mod _Mod",
        scalar: "_mod_scalar _ModScalar",
        scalar_first: "_rmod_scalar _RModScalar",
        np: "_npi_mod",
        gives: Gives::CommonFromInt8,
    }

    /// `lhs ** rhs`
    Power(a, b) = pow(a, b), for Numbers {
        operator: "broadcast_power",
        same_shape: "_power _Power",
        scalar: "_power_scalar _PowerScalar",
        scalar_first: "_rpower_scalar _RPowerScalar",
        np: "_npi_power",
        python: "power",
        gives: Gives::CommonFromInt8,
    }

    /// The greater of `lhs` and `rhs`, or NaN if either is NaN.
    Maximum(a, b) = maximum(a, b), for Numbers {
        operator: "broadcast_maximum",
        same_shape: "_maximum _Maximum",
        scalar: "_maximum_scalar _MaximumScalar",
        np: "_npi_maximum",
        swapped: Some(Function::Maximum),
        python: "maximum",
    }

    /// The lesser of `lhs` and `rhs`, or NaN if either is NaN.
    Minimum(a, b) = minimum(a, b), for Numbers {
        operator: "broadcast_minimum",
        same_shape: "_minimum _Minimum",
        scalar: "_minimum_scalar _MinimumScalar",
        np: "_npi_minimum",
        swapped: Some(Function::Minimum),
        python: "minimum",
    }

    // Comparisons and logic

    /// Whether `lhs == rhs`.
    Equal(a, b) = flag(a == b), for All {
        operator: "broadcast_equal",
        same_shape: "_equal _Equal",
        scalar: "_equal_scalar _EqualScalar",
        np: "_npi_equal",
        swapped: Some(Function::Equal),
        python: "equal",
        gives: Gives::Bool,
    }

    /// Whether `lhs != rhs`.
    NotEqual(a, b) = flag(a != b), for All {
        operator: "broadcast_not_equal",
        same_shape: "_not_equal _Not_Equal",
        scalar: "_not_equal_scalar _NotEqualScalar",
        np: "_npi_not_equal",
        swapped: Some(Function::NotEqual),
        python: "not_equal",
        gives: Gives::Bool,
    }

    /// Whether `lhs > rhs`.
    Greater(a, b) = flag(a > b), for All {
        operator: "broadcast_greater _npx_broadcast_greater",
        same_shape: "_greater _Greater",
        scalar: "_greater_scalar _GreaterScalar",
        np: "_npi_greater",
        swapped: Some(Function::Lesser),
        python: "greater",
        gives: Gives::Bool,
    }

    /// Whether `lhs >= rhs`.
    GreaterEqual(a, b) = flag(a >= b), for All {
        operator: "broadcast_greater_equal",
        same_shape: "_greater_equal _Greater_Equal",
        scalar: "_greater_equal_scalar _GreaterEqualScalar",
        np: "_npi_greater_equal",
        swapped: Some(Function::LesserEqual),
        python: "greater_equal",
        gives: Gives::Bool,
    }

    /// Whether `lhs < rhs`.
    Lesser(a, b) = flag(a < b), for All {
        operator: "broadcast_lesser",
        same_shape: "_lesser _Lesser",
        scalar: "_lesser_scalar _LesserScalar",
        np: "_npi_less",
        swapped: Some(Function::Greater),
        python: "lesser",
        gives: Gives::Bool,
    }

    /// Whether `lhs <= rhs`.
    LesserEqual(a, b) = flag(a <= b), for All {
        operator: "broadcast_lesser_equal",
        same_shape: "_lesser_equal _Lesser_Equal",
        scalar: "_lesser_equal_scalar _LesserEqualScalar",
        np: "_npi_less_equal",
        swapped: Some(Function::GreaterEqual),
        python: "lesser_equal",
        gives: Gives::Bool,
    }

    /// Whether both `lhs` and `rhs` are true.
    LogicalAnd(a, b) = flag(is_true(a) && is_true(b)), for All {
        operator: "broadcast_logical_and",
        same_shape: "_logical_and _Logical_And",
        scalar: "_logical_and_scalar _LogicalAndScalar",
        np: "_npi_logical_and",
        swapped: Some(Function::LogicalAnd),
        python: "logical_and",
        gives: Gives::Bool,
    }

    /// Whether `lhs` or `rhs` is true.
    LogicalOr(a, b) = flag(is_true(a) || is_true(b)), for All {
        operator: "broadcast_logical_or",
        same_shape: "_logical_or _Logical_Or",
        scalar: "_logical_or_scalar _LogicalOrScalar",
        np: "_npi_logical_or",
        swapped: Some(Function::LogicalOr),
        python: "logical_or",
        gives: Gives::Bool,
    }

    /// Whether just one of `lhs` and `rhs` is true.
    LogicalXor(a, b) = flag(is_true(a) != is_true(b)), for All {
        operator: "broadcast_logical_xor",
        same_shape: "_logical_xor _Logical_Xor",
        scalar: "_logical_xor_scalar _LogicalXorScalar",
        np: "_npi_logical_xor",
        swapped: Some(Function::LogicalXor),
        python: "logical_xor",
        gives: Gives::Bool,
    }

    /// Whether each element is 0.
    LogicalNot(a) = flag(!is_true(a)), for All {
        operator: "logical_not",
        np: "_npi_logical_not",
        python: "logical_not",
        gives: Gives::Bool,
    }

    /// Whether each element is NaN.
    IsNan(a) = flag(is_nan(a)), for All { np: "_npi_isnan", python: "isnan", gives: Gives::Bool }

    /// Whether each element is infinite.
    IsInf(a) = flag(!is_nan(a) && is_nan(sub(a, a))), for All { np: "_npi_isinf", python: "isinf", gives: Gives::Bool }

    /// Whether each element is neither NaN nor infinite.
    IsFinite(a) = flag(!is_nan(sub(a, a))), for All { np: "_npi_isfinite", python: "isfinite", gives: Gives::Bool }

    // Bits

    /// `~data`
    Invert(a) = bit_not(a), for Integers { np: "_npi_bitwise_not", python: "invert" }

    /// `lhs & rhs`
    BitwiseAnd(a, b) = bit_and(a, b), for Integers {
        np: "_npi_bitwise_and",
        swapped: Some(Function::BitwiseAnd),
        python: "bitwise_and",
    }

    /// `lhs | rhs`
    BitwiseOr(a, b) = bit_or(a, b), for Integers {
        np: "_npi_bitwise_or",
        swapped: Some(Function::BitwiseOr),
        python: "bitwise_or",
    }

    /// `lhs ^ rhs`
    BitwiseXor(a, b) = bit_xor(a, b), for Integers {
        np: "_npi_bitwise_xor",
        swapped: Some(Function::BitwiseXor),
        python: "bitwise_xor",
    }

    /// `lhs << rhs`
    LeftShift(a, b) = shift_left(a, b), for Integers {
        np: "_npi_bitwise_left_shift",
        python: "left_shift",
        gives: Gives::CommonFromInt8,
    }

    /// `lhs >> rhs`
    RightShift(a, b) = shift_right(a, b), for Integers {
        np: "_npi_bitwise_right_shift",
        python: "right_shift",
        gives: Gives::CommonFromInt8,
    }

    // Parts of operators that src/ops/ declares by hand

    /// MXNet's `clip`, which ignores a bound that is NaN.
    MxnetClip(a, b, c) = clip(a, b, c), for Numbers {}

    /// NumPy's `clip`.
    Clip(a, b, c) = minimum(maximum(a, b), c), for Numbers {}

    /// `where`.
    Where(a, b, c) = select(is_true(a), b, c), for All {}

    /// `round`, to a multiple of `c / b`.
    RoundScaled(a, b, c) = div(mul(rint(div(mul(a, b), c)), c), b), for Floats {}

    /// `add_n` of three terms.
    AddThree(a, b, c) = add(add(a, b), c), for Numbers {}

    /// A step against the direction `c`, of size `b`.
    SubProduct(a, b, c) = sub(a, mul(b, c)), for Floats {}

    /// The learning rate `c`, times the ratio of the norms `a` and `b` unless one is 0.
    TrustedRate(a, b, c) = select(is_true(a) && is_true(b), div(mul(c, a), b), c), for Floats {}
}
