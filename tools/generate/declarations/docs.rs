//! The table that ends docs/operators.md.

use crate::ops::{Operator, Parameter, Registry};

const HEADER: &str = "| Operator | Inputs and parameters | Result | On a GPU | Aliases | In Python |\n";

/// Aliases with these prefixes only put an operator in other namespaces of MXNet's frontends.
const NAMESPACES: [&str; 3] = ["_npi_", "_npx_", "_sparse_"];

fn row(operator: &Operator) -> String {
    let inputs = operator.inputs.iter().map(|input| format!("{}{}", if input.is_list { "*" } else { "" }, input.name));
    let parameter = |&Parameter { name, default, .. }: &Parameter| match default {
        None => name.into(),
        Some("") => format!("{name}=''"),
        Some(default) => format!("{name}={default}"),
    };
    let signature = inputs.chain(operator.parameters.iter().map(parameter)).collect::<Vec<_>>().join(", ");
    let aliases = operator.names().skip(1).filter(|alias| !NAMESPACES.iter().any(|prefix| alias.starts_with(prefix)));
    let aliases = aliases.map(|alias| format!("`{alias}`")).collect::<Vec<_>>().join(", ");
    let python = operator.python.name.rsplit('.').next().filter(|name| !name.is_empty());
    let python = python.map(|name| format!("`mx.{name}`")).unwrap_or_default();
    let on_gpu = if operator.runs_on_host { "host" } else { "device" };
    format!(
        "| `{}` | `{signature}` | {} | {on_gpu} | {aliases} | {python} |\n",
        operator.name,
        operator.about.replace('|', "\\|")
    )
}

pub fn with_table(page: &str) -> String {
    let (prose, _) = page.split_once(HEADER).expect("the table's header");
    let rows: String = Registry::get().operators.iter().map(row).collect();
    format!("{prose}{HEADER}{}|\n{rows}", "| --- ".repeat(6))
}
