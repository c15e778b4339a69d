//! The CUDA side of the dtypes, the reductions, the optimizers' rules and the elementwise functions.

use std::fmt::Debug;

use super::NOTICE;
use crate::dtype::Scalar;
use crate::kernels::elementwise::math::C_MATH;
use crate::kernels::{DTypes, Function, REDUCTIONS, Rule, RuleSource, gpu, working_type};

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
        enumeration("Reduction", REDUCTIONS.iter().map(|reduction| (reduction, *reduction as u32))),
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
    // `stringify!` breaks a long expression into lines.
    let statement = format!("return {};", one_line(expression));
    match declaration.dtypes {
        DTypes::Integers => format!("    case {name}:\n      if constexpr (!is_float<T>) {statement}\n      break;\n"),
        _ => format!("    case {name}:\n      {statement}\n"),
    }
}

fn one_line(code: &str) -> String {
    code.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// A device function that switches among the functions that take only floats, or among the others.
fn evaluator(name: &str, is_for_floats: bool) -> String {
    let is_included = |function: &Function| (function.declaration().dtypes == DTypes::Floats) == is_for_floats;
    let cases: String = Function::ALL.iter().copied().filter(is_included).map(case).collect();
    format!(
        r#"template <typename T>
__device__ __forceinline__ T {name}(u32 function, T a, T b, T c) {{
  [[maybe_unused]] auto flag = [](bool condition) {{ return T(condition); }};
  [[maybe_unused]] auto constant = [](double value) {{ return T(value); }};
  switch (function) {{
{cases}  }}
  __trap();
  return 0;
}}
"#
    )
}

fn math_header(about: &str, parts: &[String]) -> String {
    let start = format!("// {about} {NOTICE}\n#pragma once\n\n#include \"declared.cuh\"\n#include \"math.cuh\"\n");
    format!("{start}\nnamespace math {{\n\n{}\n}}  // namespace math\n", parts.join("\n"))
}

pub fn functions() -> String {
    let names = enumeration("Function", Function::ALL.iter().map(|function| (function, *function as u32)));
    let parts = [names, evaluator("evaluate", false), evaluator("evaluate_floats", true)];
    math_header("The functions of ../elementwise/functions.rs.", &parts)
}

fn rule_case((number, rule): (usize, &RuleSource)) -> String {
    let factors = rule.factors.iter().enumerate().map(|(i, name)| format!("[[maybe_unused]] T {name} = f.own[{i}]"));
    let states = rule.states.iter().enumerate().map(|(i, name)| format!("T &{name} = states[{i}]"));
    let lines = factors.chain(states).chain(rule.statements.split_terminator(';').map(one_line));
    let lines: String = lines.map(|line| format!("      {line};\n")).collect();
    format!("    case {number}: {{  // {}\n{lines}      break;\n    }}\n", rule.name)
}

pub fn rules() -> String {
    let cases: String = Rule::SOURCES.iter().enumerate().map(rule_case).collect();
    let code = format!(
        r#"template <typename T>
struct Factors {{
  T lr, early_wd, wd, rescale_grad, bound;
  T own[OWN_FACTORS];
}};

template <typename T>
__device__ __forceinline__ void apply_rule(u32 rule, const Factors<T> &f, T grad, T &weight, T (&states)[STATES]) {{
  T lr = f.lr, x;
  grad = clip(grad * f.rescale_grad + f.early_wd * weight, -f.bound, f.bound) + f.wd * weight;
  switch (rule) {{
{cases}  }}
}}
"#
    );
    math_header("The rules of ../rules.rs.", &[code])
}
