//! The CUDA side of the dtypes, the optimizers' rules and the elementwise functions.

use std::fmt::Debug;

use super::NOTICE;
use crate::dtype::Scalar;
use crate::kernels::elementwise::math::C_MATH;
use crate::kernels::{DTypes, Function, gpu, working_type};

/// `NotEqual` becomes `NOT_EQUAL`.
fn constant_name(name: impl Debug) -> String {
    let separated = |letter: char| if letter.is_uppercase() { format!("_{letter}") } else { letter.into() };
    format!("{name:?}").chars().map(separated).collect::<String>().trim_matches(['"', '_']).to_uppercase()
}

/// `values` are the Rust names and numbers.
fn enumeration<N: Debug>(name: &str, values: impl IntoIterator<Item = (N, u32)>) -> String {
    let line = |(name, number)| format!("  {} = {number},\n", constant_name(name));
    format!("enum {name} : u32 {{\n{}}};\n", values.into_iter().map(line).collect::<String>())
}

/// A device function that gives a number below 16 for each of MXNet's dtypes.
fn dtype_fact(name: &str, about: &str, fact: impl Fn(Scalar) -> u64) -> String {
    assert!(Scalar::MXNET.len() <= 16 && Scalar::MXNET.into_iter().all(|scalar| fact(scalar) < 16));
    let digits: u64 = Scalar::MXNET.into_iter().map(|scalar| fact(scalar) << (4 * scalar as u32)).sum();
    format!("// {about}\n__device__ inline u32 {name}(u32 scalar) {{ return {digits:#x}ull >> 4 * scalar & 15; }}\n")
}

pub fn enums_and_constants() -> String {
    // NVRTC would give a `constexpr` variable device memory.
    let constant = |(name, value)| format!("enum : u32 {{ {name} = {value} }};\n");
    [
        format!("// What the kernels share with Rust. {NOTICE}\n#pragma once\n\n#include \"kernel.cuh\"\n"),
        gpu::CONSTANTS.map(constant).concat(),
        enumeration("Scalar", Scalar::MXNET.map(|scalar| (scalar, scalar as u32))),
        dtype_fact("width_of", "The bytes of an element.", |scalar| scalar.size() as u64),
        dtype_fact("working_type", "The dtype that the host computes in.", |scalar| working_type(scalar) as u64),
        enumeration("Rule", gpu::RULES.iter().zip(0..)),
    ]
    .join("\n")
}

fn case(function: Function) -> String {
    let declaration = function.declaration();
    assert!(["a", "b", "c"].starts_with(declaration.arguments), "call the arguments of {function:?} a, b and c");
    let (name, expression) = (constant_name(function), declaration.expression);
    let calls_c = expression.split(|letter: char| !letter.is_alphanumeric()).any(|word| C_MATH.contains(&word));
    assert!(
        !calls_c || declaration.dtypes == DTypes::Floats,
        "{function:?} calls C's math, so declare it `for Floats`"
    );
    match declaration.dtypes {
        DTypes::Floats => {
            format!("    case {name}:\n      if constexpr (is_float<T>) return {expression};\n      break;\n")
        }
        _ => format!("    case {name}:\n      return {expression};\n"),
    }
}

pub fn functions() -> String {
    let names = enumeration("Function", Function::ALL.iter().map(|function| (function, *function as u32)));
    let cases: String = Function::ALL.iter().copied().map(case).collect();
    format!(
        r#"// The functions of ../elementwise/functions.rs. {NOTICE}
#pragma once

#include "math.cuh"

namespace math {{

{names}
template <typename T>
__device__ __forceinline__ T evaluate(u32 function, T a, T b, T c) {{
  [[maybe_unused]] auto flag = [](bool condition) {{ return T(condition); }};
  [[maybe_unused]] auto constant = [](double value) {{ return T(value); }};
  switch (function) {{
{cases}  }}
  __trap();
  return 0;
}}

}}  // namespace math
"#
    )
}
