//! The typed Python wrappers of the operators.

use super::NOTICE;
use crate::kernels::Function;
use crate::ops::{Operator, Parameter, Registry};

/// Each generated module, with its docstring.
pub const MODULES: [(&str, &str); 2] = [
    (
        "operators",
        "Functions of arrays, with NumPy's values and dtypes. `invoke` runs MXNet's operators, with MXNet's.

Each returns a new array, or writes to `out` and returns that. No result is a view. An input may be another library's
array or a list, which is copied to the context of the others. The arrays of `add` and its siblings are broadcast
together, and either operand may be a number.",
    ),
    (
        "updates",
        "MXNet's optimizer steps. Each returns the new weight; pass `out=weight` to update it in place.

The gradient is multiplied by `rescale_grad`, and limited to `clip_gradient` unless that is negative.
docs/optimizers.md gives each rule. With `lazy_update`, a row-sparse gradient changes only the rows that it has.",
    ),
];

const TYPES: &str = "TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import DTypeLike

    from mxbridge._native import ArrayLike, Operand
    from mxbridge._ndarray import NDArray
";

const AS_LIST: &str = "    return list(results) if isinstance(results, list | tuple) else [results]\n";
const REDUCED: &str = "    return result if keepdims else _arguments.reduced(result, data, axis, out)\n";
const REDUCED_UNLESS_EXCLUDED: &str =
    "    return result if keepdims or exclude else _arguments.reduced(result, data, axis, out)\n";

pub fn module(module: &str, about: &str) -> String {
    let in_module = |operator: &'static Operator| {
        let (its_module, name) = operator.python.name.split_once('.').unwrap_or(("operators", &operator.python.name));
        (its_module == module && !name.is_empty() && !operator.python.is_by_hand).then_some((name, operator))
    };
    let mut wrapped: Vec<_> = Registry::get().operators.iter().filter_map(in_module).collect();
    // Ruff wants `log2` before `log10`.
    wrapped.sort_by_key(|(name, _)| name.replace("10", "9"));
    let names: String = wrapped.iter().map(|(name, _)| format!("    \"{name}\",\n")).collect();
    let functions: String = wrapped.iter().map(|(name, operator)| wrapper(name, operator)).collect();
    let used = ["_arguments", "_dtypes", "_native"].into_iter().filter(|name| functions.contains(&format!("{name}.")));
    let used = used.collect::<Vec<_>>().join(", ");
    let imports = format!("from __future__ import annotations\n\nfrom mxbridge import {used}\n\n{TYPES}");
    format!("# {NOTICE}\n\"\"\"{about}\n\"\"\"\n\n{imports}\n__all__ = [\n{names}]\n{functions}")
}

fn wrapper(name: &str, operator: &Operator) -> String {
    let Some(function) = Function::ALL.iter().find(|function| function.declaration().operators.python == name) else {
        return plain_wrapper(name, operator);
    };
    let operands: &[_] = if function.arity() == 1 { &["data"] } else { &["lhs", "rhs"] };
    let mut signature: Vec<_> = operands.iter().map(|operand| format!("{operand}: Operand")).collect();
    signature.extend(["*", "out: NDArray | None = None"].map(String::from));
    let header = bracketed("", &format!("def {name}("), &signature, ") -> NDArray:");
    let call = format!("_native.apply({:?}, {}, out=out)", operator.name, operands.join(", "));
    format!("\n\n{header}    \"\"\"{}\"\"\"\n    return {call}\n", operator.about)
}

fn plain_wrapper(name: &str, operator: &Operator) -> String {
    let python = &operator.python;
    for named in python.fixed.iter().map(|(name, _)| name).chain(&python.required) {
        assert!(operator.parameters.iter().any(|known| known.name == *named), "{name} has no parameter {named}");
    }
    let (mut signature, mut arguments, mut docs) = (Vec::new(), vec![format!("{:?}", operator.name)], String::new());
    // A step updates its inputs in place, so it cannot take a copy of another library's array.
    let (array, function) =
        if python.name.starts_with("updates.") { ("NDArray", "invoke") } else { ("ArrayLike", "compute") };
    for input in operator.inputs.iter().filter(|input| !input.is_optional) {
        let starred = format!("{}{}", if input.is_list { "*" } else { "" }, input.name);
        signature.push(format!("{starred}: {array}"));
        let takes_a_list = input.is_list && function == "compute";
        arguments.push(if takes_a_list { format!("*_arguments.unpacked({})", input.name) } else { starred });
        docs += &format!("\n    {}: {}", input.name, input.about);
    }
    for parameter @ Parameter { name, about, .. } in &operator.parameters {
        match python.fixed.iter().find(|(fixed, _)| fixed == name) {
            Some((_, "None")) => {}
            Some((_, expression)) => arguments.push(format!("{name}={expression}")),
            None if *name == "num_args" => {}
            None => {
                let (declared, passed) = declared_and_passed(parameter, python.required.contains(name));
                // Only by keyword can a required parameter follow one that has a default.
                let has_default = |declared: &String| declared.contains(" = ");
                if !has_default(&declared) && signature.iter().any(has_default) && !has_star(&signature) {
                    signature.push("*".into());
                }
                signature.push(declared);
                arguments.push(format!("{name}={passed}"));
                docs += &format!("\n    {name}: {about}");
            }
        }
    }
    if !has_star(&signature) {
        signature.push("*".into());
    }
    let has = |name| operator.parameters.iter().any(|parameter| parameter.name == name);
    let (out, result, before, after) = match operator.has_several_outputs {
        true => ("Sequence[NDArray]", "list[NDArray]", "results =", AS_LIST),
        false if has("exclude") => ("NDArray", "NDArray", "result =", REDUCED_UNLESS_EXCLUDED),
        false if has("keepdims") => ("NDArray", "NDArray", "result =", REDUCED),
        false => ("NDArray", "NDArray", "return", ""),
    };
    signature.push(format!("out: {out} | None = None"));
    arguments.push("out=out".into());
    let header = bracketed("", &format!("def {name}("), &signature, &format!(") -> {result}:"));
    let call = bracketed("    ", &format!("{before} _native.{function}("), &arguments, ")");
    format!("\n\n{header}    \"\"\"{}\n{docs}\n    \"\"\"\n{call}{after}", operator.about)
}

/// Whether all further parameters are keywords.
fn has_star(signature: &[String]) -> bool {
    signature.iter().any(|declared| declared.starts_with('*'))
}

/// The items between brackets: on one line if they fit, or else one to a line.
fn bracketed(indent: &str, open: &str, items: &[String], close: &str) -> String {
    let line = format!("{indent}{open}{}{close}\n", items.join(", "));
    let lines: String = items.iter().map(|item| format!("{indent}    {item},\n")).collect();
    if line.len() <= 121 { line } else { format!("{indent}{open}\n{lines}{indent}{close}\n") }
}

/// A parameter as the wrapper declares it, and the expression that the wrapper passes on.
fn declared_and_passed(parameter: &Parameter, is_required: bool) -> (String, String) {
    let Parameter { name, mxnet_type, default, .. } = parameter;
    let default = default.filter(|_| !is_required).map(|text| match (mxnet_type.as_str(), text) {
        ("boolean", "0") => "False".into(),
        ("boolean", _) => "True".into(),
        (_, "[]" | "None" | "") => "None".into(),
        _ if mxnet_type.starts_with('{') => format!("{text:?}"),
        _ => text.to_owned(),
    });
    let may_be_none = default.as_deref() == Some("None") || mxnet_type.ends_with(" or None");
    let (annotation, passed) = match mxnet_type.trim_end_matches(" or None") {
        "boolean" => ("bool", name.to_string()),
        // A parameter that is None is left out, and would get its default.
        "int" if may_be_none && default.as_deref() != Some("None") => ("int", format!("str({name})")),
        "int" | "long" => ("int", name.to_string()),
        "float" | "double" => ("float", name.to_string()),
        "Shape" | "Shape(tuple)" => ("int | Sequence[int]", name.to_string()),
        "tuple of <int or None>" => ("Sequence[int | None]", name.to_string()),
        "tuple of <float>" => ("Sequence[float]", format!("list({name})")),
        dtypes if dtypes.contains("'float32'") => {
            let or_none = if may_be_none { format!("None if {name} is None else ") } else { String::new() };
            ("DTypeLike", format!("{or_none}_dtypes.resolve({name}).name"))
        }
        choice if choice.starts_with('{') => ("str", name.to_string()),
        other => panic!("no Python type is known for {other}, the type of {name}"),
    };
    let (or_none, default) = (if may_be_none { " | None" } else { "" }, default.map(|text| format!(" = {text}")));
    (format!("{name}: {annotation}{or_none}{}", default.unwrap_or_default()), passed)
}
