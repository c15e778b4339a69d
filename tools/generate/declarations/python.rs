//! The typed Python wrappers of the operators.

use super::NOTICE;
use crate::kernels::Function;
use crate::ops::{Operator, Parameter, Registry};

/// Each generated module, with its docstring.
pub const MODULES: [(&str, &str); 2] = [
    (
        "operators",
        "MXNet's operators, with its names and defaults. `invoke` reaches every other name and alias.

Each returns a new array, or writes to `out` and returns that. No result is a view. Operands have one dtype and one
context. The arrays of `add` and its siblings are broadcast together, and either operand may be a number.",
    ),
    (
        "updates",
        "MXNet's optimizer steps. Each returns the new weight; pass `out=weight` to update it in place.

The gradient is multiplied by `rescale_grad`, limited to `clip_gradient` unless that is negative, and gets
`wd * weight` added. With `lazy_update`, a row-sparse gradient changes only the rows that it has.",
    ),
];

const IMPORTS: &str = "from __future__ import annotations

from mxbridge import _dtypes, _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import DTypeLike

    from mxbridge._ndarray import NDArray
";

const AS_LIST: &str = "    return list(results) if isinstance(results, list | tuple) else [results]\n";

pub fn module(module: &str, about: &str) -> String {
    let in_module = |operator: &'static Operator| {
        let (its_module, name) = operator.python.name.split_once('.').unwrap_or(("operators", operator.python.name));
        (its_module == module && !name.is_empty()).then_some((name, operator))
    };
    let mut wrapped: Vec<_> = Registry::get().operators.iter().filter_map(in_module).collect();
    wrapped.sort_by_key(|(name, _)| *name);
    let names: String = wrapped.iter().map(|(name, _)| format!("    \"{name}\",\n")).collect();
    let functions: String = wrapped.iter().map(|(name, operator)| wrapper(name, operator)).collect();
    format!("# {NOTICE}\n\"\"\"{about}\n\"\"\"\n\n{IMPORTS}\n__all__ = [\n{names}]\n{functions}")
}

fn wrapper(name: &str, operator: &Operator) -> String {
    let is_its_function = |function: &&Function| function.declaration().names.python == name;
    match Function::ALL.iter().find(is_its_function) {
        Some(&function) if !function.declaration().names.scalar.is_empty() => binary_wrapper(name, operator, function),
        _ => plain_wrapper(name, operator),
    }
}

/// The wrapper of a function of two operands, either of which may be a number.
fn binary_wrapper(name: &str, operator: &Operator, function: Function) -> String {
    let names = &function.declaration().names;
    let scalar_first = names.swapped.map_or(names.scalar_first, |swapped| swapped.declaration().names.scalar);
    assert!(
        !scalar_first.is_empty(),
        "give {function:?} `scalar_first` or `swapped`, for a number as its first operand"
    );
    let [scalar, scalar_first] = [names.scalar, scalar_first].map(|names| names.split(' ').next().unwrap());
    let operators = [operator.name, scalar, scalar_first].map(|name| format!("{name:?}"));
    let call = bracketed(
        "    ",
        "return _native.invoke_binary(",
        &[operators, ["lhs", "rhs", "out"].map(String::from)].concat(),
        ")",
    );
    let signature = "lhs: NDArray | float, rhs: NDArray | float, *, out: NDArray | None = None";
    format!("\n\ndef {name}({signature}) -> NDArray:\n    \"\"\"{}\"\"\"\n{call}", operator.about)
}

fn plain_wrapper(name: &str, operator: &Operator) -> String {
    let python = &operator.python;
    for named in python.fixed.iter().map(|(name, _)| name).chain(&python.required) {
        assert!(operator.parameters.iter().any(|known| known.name == *named), "{name} has no parameter {named}");
    }
    let (mut signature, mut arguments, mut docs) = (Vec::new(), vec![format!("{:?}", operator.name)], String::new());
    for input in &operator.inputs {
        let starred = format!("{}{}", if input.is_list { "*" } else { "" }, input.name);
        signature.push(format!("{starred}: NDArray"));
        arguments.push(starred);
        docs += &format!("\n    {}: {}", input.name, input.about);
    }
    for parameter @ Parameter { name, about, .. } in &operator.parameters {
        match python.fixed.iter().find(|(fixed, _)| fixed == name) {
            Some((_, "None")) => {}
            Some((_, expression)) => arguments.push(format!("{name}={expression}")),
            None if *name == "num_args" => {}
            None => {
                let (declared, passed) = declared_and_passed(parameter, python.required.contains(name));
                signature.push(declared);
                arguments.push(format!("{name}={passed}"));
                docs += &format!("\n    {name}: {about}");
            }
        }
    }
    if !operator.inputs.iter().any(|input| input.is_list) {
        signature.push("*".into());
    }
    let (out, result, before, after) = match operator.has_several_outputs {
        true => ("Sequence[NDArray]", "list[NDArray]", "results =", AS_LIST),
        false => ("NDArray", "NDArray", "return", ""),
    };
    signature.push(format!("out: {out} | None = None"));
    arguments.push("out=out".into());
    let header = bracketed("", &format!("def {name}("), &signature, &format!(") -> {result}:"));
    let call = bracketed("    ", &format!("{before} _native.invoke("), &arguments, ")");
    format!("\n\n{header}    \"\"\"{}\n{docs}\n    \"\"\"\n{call}{after}", operator.about)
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
