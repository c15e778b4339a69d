//! The pages of docs/reference/ that list operators.

use super::NOTICE;
use crate::kernels::{DTypes, Function};
use crate::ops::{Operator, Parameter, Registry, first_name};

/// Aliases with these prefixes only put an operator in other namespaces of MXNet's frontends.
const NAMESPACES: [&str; 4] = ["_npi_", "_npx_", "_np_", "_sparse_"];

fn quoted<'a>(names: impl Iterator<Item = &'a str>) -> String {
    names.filter(|name| !name.is_empty()).map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}

fn row(cells: &[&str]) -> String {
    format!("| {} |\n", cells.iter().map(|cell| cell.replace('|', "\\|")).collect::<Vec<_>>().join(" | "))
}

fn function_row(function: &Function) -> Option<String> {
    let (declaration, names) = (function.declaration(), &function.declaration().operators);
    let nd = quoted([names.operator, names.same_shape, names.scalar, names.scalar_first].into_iter().map(first_name));
    let only = if declaration.dtypes == DTypes::Floats && !nd.is_empty() { " (floats)" } else { "" };
    let python = if names.python.is_empty() { String::new() } else { format!("`mx.{}`", names.python) };
    let cells = [declaration.about, &format!("{nd}{only}"), &quoted(names.np.split(' ')), &python];
    cells[1..].iter().any(|cell| !cell.is_empty()).then(|| row(&cells))
}

/// The row of the first of `forms`, which are the operators of one family.
fn operator_row(forms: &[&Operator]) -> String {
    let operator = forms[0];
    let inputs = operator.inputs.iter().map(|input| match (input.is_list, input.is_optional) {
        (true, _) => format!("*{}", input.name),
        (_, true) => format!("[{}]", input.name),
        _ => input.name.into(),
    });
    let parameter = |&Parameter { name, default, .. }: &Parameter| match default {
        None => name.into(),
        Some("") => format!("{name}=''"),
        Some(default) => format!("{name}={default}"),
    };
    let signature = inputs.chain(operator.parameters.iter().map(parameter)).collect::<Vec<_>>().join(", ");
    let aliases = operator.names().skip(1).filter(|alias| !NAMESPACES.iter().any(|prefix| alias.starts_with(prefix)));
    let others = quoted(aliases.chain(forms[1..].iter().map(|form| &*form.name)));
    let python = forms.iter().map(|form| form.python.name.trim_start_matches("updates.")).find(|name| !name.is_empty());
    let python = python.map(|name| format!("`mx.{name}`")).unwrap_or_default();
    let on_gpu = if operator.runs_on_host { "host" } else { "device" };
    row(&[&format!("`{}`", operator.name), &format!("`{signature}`"), &operator.about, on_gpu, &others, &python])
}

pub fn array_operators() -> String {
    let operators = || Registry::get().operators.iter().filter(|operator| !operator.is_function);
    let forms_of = |first: &Operator| operators().filter(|form| form.family == first.name).collect::<Vec<_>>();
    let families = operators().filter(|operator| operator.family == operator.name);
    let functions: String = Function::ALL.iter().filter_map(function_row).collect();
    let others: String = families.map(|operator| operator_row(&forms_of(operator))).collect();
    format!(
        "<!-- {NOTICE} -->

# All operators on arrays

[Operators](../operators.md) says how to call these, and what the [dialects](../operators.md#three-dialects) are. The
tables leave out the aliases that only put an operator in another namespace of MXNet's frontends.

## Elementwise functions

On a GPU, all of these are [device operators](../operators.md#on-a-gpu). `mx.np`'s functions of two arrays also have
`_scalar` forms, as MXNet's do. The operator behind Python's `mx.sqrt` is `_numpy_sqrt`, and so on. A name that is marked
*(floats)* refuses integers.

| Result | `mx.nd` | `mx.np` | In Python |
| --- | --- | --- | --- |
{functions}
## Other operators

A row shows the parameters of its first name. Another dialect's may differ, and `MXSymbolGetAtomicSymbolInfo` gives them.
[On a GPU](../operators.md#on-a-gpu) explains *device* and *host*.

| Operator | Inputs and parameters | Result | On a GPU | Other names and dialects | In Python |
| --- | --- | --- | --- | --- | --- |
{others}"
    )
}

/// Every name of an operator of graphs, in one section for each prefix. `signatures.py` reads the names from this page.
#[cfg(feature = "models")]
pub fn graph_operators() -> String {
    const PREFIXES: [&str; 5] = ["_contrib_", "_np_", "_npi_", "_npx_", "_"];
    let mut names: Vec<_> = crate::graph::Registry::get().names().collect();
    names.sort_by_key(|name| (name.to_lowercase(), *name));
    let section = |prefix: &str| {
        let has_prefix =
            |name: &&&str| PREFIXES.into_iter().find(|known| name.starts_with(known)).unwrap_or("") == prefix;
        let quoted: Vec<_> = names.iter().filter(has_prefix).map(|name| format!("`{name}`")).collect();
        let lines: Vec<_> = quoted.chunks(6).map(|line| line.join(" ")).collect();
        let heading = match prefix {
            "" => "Public names".into(),
            "_" => "Other internal names".into(),
            _ => format!("Names that start with `{prefix}`"),
        };
        format!("\n## {heading}\n\n{}\n", lines.join("\n"))
    };
    let sections: String = [""].into_iter().chain(PREFIXES).map(section).collect();
    format!(
        "<!-- {NOTICE} -->

# All operators in graphs

A saved model or a symbol may hold any of these. [Operators in graphs](../graph-operators.md) says what is left out, and
where results differ from MXNet's.
{sections}"
    )
}
