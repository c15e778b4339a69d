//! Every elementwise function. A declaration is all that one needs: the CPU loop, the CUDA kernel, the operators, the
//! Python wrapper and the rows of docs/operators.md follow from it. Run `make generate` after a change.
//!
//! ```text
//! /// The description, for C, Python and the docs.
//! Name(arguments) = expression, for the dtypes that it takes { the names of its operators }
//! ```
//!
//! The arguments are called `a`, `b` and `c`. The expression is compiled as Rust and as CUDA, so it consists of calls
//! of the functions in `math.rs`. [`DTypes`] lists the sets of dtypes, and [`Names`] the kinds of operator.

use multiversion::multiversion;

use super::declaration::{DTypes, Declaration, Names, checksum, functions};
use super::math::*;
use crate::kernels::number::Number;

functions! {
    /// `-data`
    Negative(a) = neg(a), for Numbers { operator: "negative _sparse_negative", python: "negative" }

    /// The magnitude of each element.
    Abs(a) = abs(a), for Numbers { operator: "abs _sparse_abs", python: "abs" }

    /// The square root of each element.
    Sqrt(a) = sqrt(a), for Numbers { operator: "sqrt _sparse_sqrt", python: "sqrt" }

    /// `data * data`
    Square(a) = mul(a, a), for Numbers { operator: "square _sparse_square", python: "square" }

    /// `log(1 + data)`, which stays accurate where `data` is near 0.
    Log1p(a) = log1p(a), for Floats { operator: "log1p _sparse_log1p", python: "log1p" }

    /// `lhs + rhs`
    Add(a, b) = add(a, b), for Numbers {
        operator: "broadcast_add broadcast_plus _sparse_broadcast_add _sparse_broadcast_plus",
        same_shape: "elemwise_add _add _plus _Plus _sparse_elemwise_add",
        scalar: "_plus_scalar _PlusScalar",
        swapped: Some(Function::Add),
        python: "add",
    }

    /// `lhs - rhs`
    Sub(a, b) = sub(a, b), for Numbers {
        operator: "broadcast_sub broadcast_minus _sparse_broadcast_sub _sparse_broadcast_minus",
        same_shape: "elemwise_sub _sub _minus _Minus _sparse_elemwise_sub",
        scalar: "_minus_scalar _MinusScalar",
        scalar_first: "_rminus_scalar _RMinusScalar",
        python: "subtract",
    }

    /// `lhs * rhs`
    Mul(a, b) = mul(a, b), for Numbers {
        operator: "broadcast_mul _sparse_broadcast_mul",
        same_shape: "elemwise_mul _mul _Mul _sparse_elemwise_mul",
        scalar: "_mul_scalar _MulScalar",
        swapped: Some(Function::Mul),
        python: "multiply",
    }

    /// `lhs / rhs`. Two integers give an integer.
    Div(a, b) = div(a, b), for Numbers {
        operator: "broadcast_div _sparse_broadcast_div",
        same_shape: "elemwise_div _div _Div _sparse_elemwise_div",
        scalar: "_div_scalar _DivScalar",
        scalar_first: "_rdiv_scalar _RDivScalar",
        python: "divide",
    }

    /// `lhs % rhs`
    Mod(a, b) = modulo(a, b), for Numbers {
        operator: "broadcast_mod",
        scalar: "_mod_scalar _ModScalar",
        scalar_first: "_rmod_scalar _RModScalar",
        python: "modulo",
    }

    /// `lhs ** rhs`
    Power(a, b) = pow(a, b), for Numbers {
        operator: "broadcast_power",
        scalar: "_power_scalar _PowerScalar",
        scalar_first: "_rpower_scalar _RPowerScalar",
        python: "power",
    }

    /// 1 where `lhs == rhs`, and else 0.
    Equal(a, b) = flag(a == b), for All {
        operator: "broadcast_equal",
        scalar: "_equal_scalar _EqualScalar",
        swapped: Some(Function::Equal),
        python: "equal",
    }

    /// 1 where `lhs != rhs`, and else 0.
    NotEqual(a, b) = flag(a != b), for All {
        operator: "broadcast_not_equal",
        scalar: "_not_equal_scalar _NotEqualScalar",
        swapped: Some(Function::NotEqual),
        python: "not_equal",
    }

    /// 1 where `lhs > rhs`, and else 0.
    Greater(a, b) = flag(a > b), for All {
        operator: "broadcast_greater _npx_broadcast_greater",
        scalar: "_greater_scalar _GreaterScalar",
        swapped: Some(Function::Lesser),
        python: "greater",
    }

    /// 1 where `lhs >= rhs`, and else 0.
    GreaterEqual(a, b) = flag(a >= b), for All {
        operator: "broadcast_greater_equal",
        scalar: "_greater_equal_scalar _GreaterEqualScalar",
        swapped: Some(Function::LesserEqual),
        python: "greater_equal",
    }

    /// 1 where `lhs < rhs`, and else 0.
    Lesser(a, b) = flag(a < b), for All {
        operator: "broadcast_lesser",
        scalar: "_lesser_scalar _LesserScalar",
        swapped: Some(Function::Greater),
        python: "lesser",
    }

    /// 1 where `lhs <= rhs`, and else 0.
    LesserEqual(a, b) = flag(a <= b), for All {
        operator: "broadcast_lesser_equal",
        scalar: "_lesser_equal_scalar _LesserEqualScalar",
        swapped: Some(Function::GreaterEqual),
        python: "lesser_equal",
    }

    /// The kernel of `clip`, which src/ops/elementwise.rs declares because it has parameters.
    Clip(a, b, c) = clip(a, b, c), for Numbers {}

    /// The kernel of `add_n` for three terms.
    AddThree(a, b, c) = add(add(a, b), c), for Numbers {}
}
