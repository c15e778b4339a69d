//! The functions that list a symbol's names and attributes, and take out its parts.

use std::ffi::{c_char, c_int};

use super::symbols::{SYMBOLS, SymbolHandle, graph_of, new_symbol, symbol_of};
use crate::capi::args::{OutPtr, StrPtr};
use crate::capi::errors::guard;
use crate::capi::returned::{ResultBuffer, keep, keep_text, result_buffer};
use crate::error::{Result, ensure};
use crate::graph::{Node, Symbol};

/// The body of a C function that returns a list of texts, of which `per_item` count as one.
fn list_texts(
    buffer: ResultBuffer,
    (out_size, out): (OutPtr<u32>, OutPtr<*mut *const c_char>),
    per_item: u32,
    texts: impl FnOnce() -> Result<Vec<String>>,
) -> c_int {
    guard(|| {
        let (out_size, out) = (out_size.check("out_size")?, out.check("the pointer for the list")?);
        let (count, list) = keep(buffer, |kept| kept.texts(texts()?))?;
        out_size.set(count / per_item);
        out.set(list);
        Ok(())
    })
}

/// The variables that one of NNVM's options chooses: 0 for all, 1 for the arguments, or 2 for the auxiliary states.
fn variables(symbol: SymbolHandle, option: c_int) -> Result<Vec<Symbol>> {
    ensure!((0..=2).contains(&option), Value, "option is {option}; use 0 (all), 1 (arguments) or 2 (auxiliary states)");
    let symbol = symbol_of(symbol)?;
    let (all, are_auxiliary) = (symbol.variables(), symbol.to_graph(false).auxiliary_states());
    let chosen = (0..all.output_count()).filter(|&index| option == 0 || are_auxiliary[index] == (option == 2));
    chosen.map(|index| all.output(index)).collect()
}

fn variable_names(symbol: SymbolHandle, option: c_int) -> Result<Vec<String>> {
    Ok(variables(symbol, option)?.iter().flat_map(Symbol::output_names).collect())
}

/// Lists the variables that are inputs, weights or labels, in the order of their first use.
///
/// mxbridge owns each list and text that a function of symbols gives. It is valid until this thread calls the same
/// function again.
#[unsafe(no_mangle)]
pub extern "C" fn MXSymbolListArguments(
    symbol: SymbolHandle,
    out_size: OutPtr<u32>,
    out_str_array: OutPtr<*mut *const c_char>,
) -> c_int {
    list_texts(result_buffer!(), (out_size, out_str_array), 1, || variable_names(symbol, 1))
}

/// Lists the other variables, such as a batch normalization's moving mean.
#[unsafe(no_mangle)]
pub extern "C" fn MXSymbolListAuxiliaryStates(
    symbol: SymbolHandle,
    out_size: OutPtr<u32>,
    out_str_array: OutPtr<*mut *const c_char>,
) -> c_int {
    list_texts(result_buffer!(), (out_size, out_str_array), 1, || variable_names(symbol, 2))
}

/// Lists all variables if `option` is 0, the arguments if it is 1, or the auxiliary states if it is 2.
#[unsafe(no_mangle)]
pub extern "C" fn NNSymbolListInputNames(
    symbol: SymbolHandle,
    option: c_int,
    out_size: OutPtr<u32>,
    out_str_array: OutPtr<*mut *const c_char>,
) -> c_int {
    list_texts(result_buffer!(), (out_size, out_str_array), 1, || variable_names(symbol, option))
}

/// As `NNSymbolListInputNames`, with a new symbol for each variable, which the caller frees.
#[unsafe(no_mangle)]
pub extern "C" fn NNSymbolListInputVariables(
    symbol: SymbolHandle,
    option: c_int,
    out_size: OutPtr<u32>,
    out_sym_array: OutPtr<*mut SymbolHandle>,
) -> c_int {
    guard(|| {
        let (out_size, out_sym_array) = (out_size.check("out_size")?, out_sym_array.check("out_sym_array")?);
        let cells: Vec<_> = variables(symbol, option)?.into_iter().map(|variable| Some(variable.into())).collect();
        let count = cells.len() as u32;
        out_sym_array.set(keep(result_buffer!(), |kept| kept.handles(&SYMBOLS, cells))?);
        out_size.set(count);
        Ok(())
    })
}

/// Lists the outputs' names, such as "fc1_output".
#[unsafe(no_mangle)]
pub extern "C" fn MXSymbolListOutputs(
    symbol: SymbolHandle,
    out_size: OutPtr<u32>,
    out_str_array: OutPtr<*mut *const c_char>,
) -> c_int {
    list_texts(result_buffer!(), (out_size, out_str_array), 1, || Ok(symbol_of(symbol)?.output_names().collect()))
}

/// Gives the number of outputs.
#[unsafe(no_mangle)]
pub extern "C" fn MXSymbolGetNumOutputs(symbol: SymbolHandle, output_count: OutPtr<u32>) -> c_int {
    guard(|| output_count.set_with("output_count", || Ok(symbol_of(symbol)?.output_count() as u32)))
}

/// Makes a symbol of one output.
#[unsafe(no_mangle)]
pub extern "C" fn MXSymbolGetOutput(symbol: SymbolHandle, index: u32, out: OutPtr<SymbolHandle>) -> c_int {
    new_symbol(out, || symbol_of(symbol)?.output(index as usize))
}

/// Makes a symbol whose outputs are those of every node, variables included.
#[unsafe(no_mangle)]
pub extern "C" fn MXSymbolGetInternals(symbol: SymbolHandle, out: OutPtr<SymbolHandle>) -> c_int {
    new_symbol(out, || symbol_of(symbol)?.internals())
}

/// Makes a symbol whose outputs are all variables: the arguments and the auxiliary states, in the order of their
/// first use.
#[unsafe(no_mangle)]
pub extern "C" fn MXSymbolGetInputs(symbol: SymbolHandle, out: OutPtr<SymbolHandle>) -> c_int {
    new_symbol(out, || Ok(symbol_of(symbol)?.variables()))
}

/// Makes a symbol whose outputs are the inputs of the last nodes. That of a variable has none.
#[unsafe(no_mangle)]
pub extern "C" fn MXSymbolGetChildren(symbol: SymbolHandle, out: OutPtr<SymbolHandle>) -> c_int {
    new_symbol(out, || Ok(symbol_of(symbol)?.children()))
}

fn get_attribute(symbol: SymbolHandle, key: &str, out: OutPtr<*const c_char>, success: OutPtr<c_int>) -> Result<()> {
    let (out, success, node) = (out.check("out")?, success.check("success")?, symbol_of(symbol)?.node());
    let find = |node: &Node| match key {
        "name" => Some(node.name.clone()),
        _ => node.listed_attributes().find(|attribute| attribute.0 == key).map(|(_, text)| text.to_owned()),
    };
    // `MXSymbolGetName` and `MXSymbolGetAttr` each have a buffer.
    let buffer = if key == "name" { result_buffer!() } else { result_buffer!() };
    let text = node.as_deref().and_then(find).map(|text| keep_text(buffer, text)).transpose()?;
    success.set(text.is_some().into());
    out.set(text.unwrap_or(std::ptr::null()));
    Ok(())
}

/// Gives the name of the node that has the outputs. For a group, `*success` is 0 and `*out` is NULL.
#[unsafe(no_mangle)]
pub extern "C" fn MXSymbolGetName(symbol: SymbolHandle, out: OutPtr<*const c_char>, success: OutPtr<c_int>) -> c_int {
    guard(|| get_attribute(symbol, "name", out, success))
}

/// As `MXSymbolGetName`, for a parameter or an attribute, which the node may lack.
#[unsafe(no_mangle)]
pub extern "C" fn MXSymbolGetAttr(
    symbol: SymbolHandle,
    key: StrPtr,
    out: OutPtr<*const c_char>,
    success: OutPtr<c_int>,
) -> c_int {
    guard(|| get_attribute(symbol, key.to_str("key")?, out, success))
}

/// Sets an attribute of the node that has the outputs, for every symbol that holds that node. A variable's
/// `__shape__` and `__dtype__` are used in inference.
#[unsafe(no_mangle)]
pub extern "C" fn MXSymbolSetAttr(symbol: SymbolHandle, key: StrPtr, value: StrPtr) -> c_int {
    guard(|| symbol_of(symbol)?.set_attributes(&[(key.to_str("key")?, value.to_str("value")?)]))
}

/// Lists `*out_size` pairs of a key and a value, for the node that has the first output.
#[unsafe(no_mangle)]
pub extern "C" fn MXSymbolListAttrShallow(
    symbol: SymbolHandle,
    out_size: OutPtr<u32>,
    out: OutPtr<*mut *const c_char>,
) -> c_int {
    list_texts(result_buffer!(), (out_size, out), 2, || {
        let node = symbol_of(symbol)?.output(0)?.node();
        Ok(node.iter().flat_map(|node| node.listed_attributes()).flat_map(<[_; 2]>::from).map(String::from).collect())
    })
}

/// As `MXSymbolListAttrShallow`, for every node. A key is the node's name, a `$`, and its own key.
#[unsafe(no_mangle)]
pub extern "C" fn MXSymbolListAttr(
    symbol: SymbolHandle,
    out_size: OutPtr<u32>,
    out: OutPtr<*mut *const c_char>,
) -> c_int {
    list_texts(result_buffer!(), (out_size, out), 2, || {
        let nodes = symbol_of(symbol)?.nodes();
        let pairs = nodes
            .iter()
            .flat_map(|node| node.listed_attributes().map(|(key, text)| [format!("{}${key}", node.name), text.into()]));
        Ok(pairs.flatten().collect())
    })
}

/// Gives a text for a person, with a line for each node.
#[unsafe(no_mangle)]
pub extern "C" fn MXSymbolPrint(symbol: SymbolHandle, out_str: OutPtr<*const c_char>) -> c_int {
    guard(|| out_str.set_with("out_str", || keep_text(result_buffer!(), graph_of(symbol)?.to_text())))
}
