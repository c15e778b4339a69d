//! The functions that make, combine, load and save symbols.

use std::ffi::{c_char, c_int, c_void};
use std::sync::Arc;

use arc_swap::ArcSwap;

use super::texts;
use crate::capi::args::{OutPtr, StrPtr, list, settings};
use crate::capi::errors::{guard, guard_as};
use crate::capi::ops::Creator;
use crate::capi::returned::{keep_text, result_buffer};
use crate::capi::shape_mode::is_numpy_shape;
use crate::capi::types::AtomicSymbolCreator;
use crate::error::{Result, error};
use crate::graph::{Graph, Registry, Signature, Symbol};
use crate::handle::declare_table;
use crate::inference::LastBind;
use crate::io::{Source, save_pieces};
use crate::observe::Category;

/// One or more outputs of a graph, with all that they depend on. Symbols share their nodes, and any thread may use
/// one. Whoever is given one frees it once, with `MXSymbolFree`.
pub type SymbolHandle = *mut c_void;

pub struct SymbolCell {
    /// Composing replaces it.
    symbol: ArcSwap<Symbol>,
    pub last_bind: LastBind,
}

declare_table!(pub static SYMBOLS: SymbolCell as Symbol);

impl From<Symbol> for SymbolCell {
    fn from(symbol: Symbol) -> Self {
        Self { symbol: ArcSwap::from_pointee(symbol), last_bind: LastBind::default() }
    }
}

pub fn symbol_of(handle: SymbolHandle) -> Result<Arc<Symbol>> {
    Ok(SYMBOLS.get(handle)?.symbol.load_full())
}

/// The symbol as it is now, in the thread's shape mode.
pub fn graph_of(handle: SymbolHandle) -> Result<Graph> {
    Ok(symbol_of(handle)?.to_graph(is_numpy_shape()))
}

/// The body of a C function that returns a new symbol.
pub fn new_symbol(out: OutPtr<SymbolHandle>, make: impl FnOnce() -> Result<Symbol>) -> c_int {
    guard(|| out.set_with("out", || SYMBOLS.insert(make()?)))
}

fn symbols_of(handles: &[SymbolHandle], name: &str) -> Result<Vec<Symbol>> {
    let get = |(index, &handle): (usize, &SymbolHandle)| {
        symbol_of(handle).map(Arc::unwrap_or_clone).map_err(|error| error.about(format_args!("{name}[{index}]")))
    };
    handles.iter().enumerate().map(get).collect()
}

/// The names that a file of this version of MXNet may hold for the operator, with the best first.
fn names_in_graphs(creator: Creator, version: i64) -> Vec<&'static str> {
    let Creator::Array(operator) = creator else { return vec![creator.name()] };
    let old = operator.names().filter_map(Signature::find).filter(|it| it.is_in_mxnet1 && version < Symbol::MXNET2);
    let own = operator.names().filter(|name| Signature::find(name).is_some() && Registry::get().find(name).is_some());
    old.map(|signature| signature.names[0]).chain(own).collect()
}

/// Makes a variable, which stands for an input or a weight.
#[unsafe(no_mangle)]
pub extern "C" fn MXSymbolCreateVariable(name: StrPtr, out: OutPtr<SymbolHandle>) -> c_int {
    new_symbol(out, || Symbol::variable(name.to_str("name")?))
}

/// Makes an operator with these parameters, which `MXSymbolCompose` then gives its inputs. A key such as
/// `__lr_mult__` is kept as an attribute.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXSymbolCreateAtomicSymbol(
    creator: AtomicSymbolCreator,
    num_param: u32,
    keys: *mut StrPtr,
    vals: *mut StrPtr,
    out: OutPtr<SymbolHandle>,
) -> c_int {
    // SAFETY: each list is NULL or has `num_param` items.
    new_symbol(out, || new_operator(creator, &unsafe { settings(num_param, keys, vals) }?, Symbol::MXNET2))
}

/// As `MXSymbolCreateAtomicSymbol`, with the names and rules of the MXNet whose `MXGetVersion` gives `version`, such
/// as 10901. A saved graph states the latest version of its nodes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXSymbolCreateAtomicSymbolOfVersion(
    version: c_int,
    creator: AtomicSymbolCreator,
    num_param: u32,
    keys: *mut StrPtr,
    vals: *mut StrPtr,
    out: OutPtr<SymbolHandle>,
) -> c_int {
    // SAFETY: each list is NULL or has `num_param` items.
    new_symbol(out, || new_operator(creator, &unsafe { settings(num_param, keys, vals) }?, version.into()))
}

fn new_operator(creator: AtomicSymbolCreator, parameters: &[(&str, &str)], version: i64) -> Result<Symbol> {
    let creator = Creator::of(creator)?;
    // One operator on arrays may serve two of MXNet's whose parameters differ, as Concat and _npi_concatenate.
    let attempts =
        names_in_graphs(creator, version).into_iter().map(|name| Symbol::operator(name, parameters, version));
    let outcome = attempts.reduce(|first, next| first.or_else(|error| next.map_err(|_| error)));
    let lacking = || Err(error!(Unsupported, "it works on arrays, but cannot be in a graph"));
    outcome.unwrap_or_else(lacking).map_err(|error| error.about(creator.name()))
}

/// Gives an operator its name and its inputs, by position if `keys` is NULL. An input that is left out becomes a new
/// variable, such as "fc1_weight". In any other symbol, it replaces variables. `name` may be NULL.
///
/// Only `sym` changes: symbols that were made from it earlier stay as they are.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXSymbolCompose(
    sym: SymbolHandle,
    name: StrPtr,
    num_args: u32,
    keys: *mut StrPtr,
    args: *mut SymbolHandle,
) -> c_int {
    guard(|| {
        let (cell, name) = (SYMBOLS.get(sym)?, name.optional().map(|name| name.to_str("name")).transpose()?);
        // SAFETY: each list is NULL or has `num_args` items.
        let (keys, args) =
            unsafe { (texts(keys, if keys.is_null() { 0 } else { num_args }, "keys")?, list(args, num_args, "args")?) };
        let keys = keys.into_iter().map(Some).chain(std::iter::repeat(None));
        let arguments: Vec<_> = keys.zip(symbols_of(args, "args")?).collect();
        cell.symbol.store(cell.symbol.load_full().composed(name.unwrap_or_default(), &arguments)?.into());
        Ok(())
    })
}

/// Makes a symbol that has the outputs of all these.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXSymbolCreateGroup(
    num_symbols: u32,
    symbols: *mut SymbolHandle,
    out: OutPtr<SymbolHandle>,
) -> c_int {
    // SAFETY: `symbols` is NULL or has `num_symbols` items.
    new_symbol(out, || Symbol::group(&symbols_of(unsafe { list(symbols, num_symbols, "symbols") }?, "symbols")?))
}

/// Makes a copy that shares no node, so that its attributes change apart.
#[unsafe(no_mangle)]
pub extern "C" fn MXSymbolCopy(symbol: SymbolHandle, out: OutPtr<SymbolHandle>) -> c_int {
    new_symbol(out, || Ok(symbol_of(symbol)?.deep_copy()))
}

/// Makes another handle for the same nodes.
#[unsafe(no_mangle)]
pub extern "C" fn MXShallowCopySymbol(src: SymbolHandle, out: OutPtr<SymbolHandle>) -> c_int {
    new_symbol(out, || symbol_of(src).map(Arc::unwrap_or_clone))
}

/// Makes a symbol without the inner operators `amp_cast` and `amp_multicast`. If there are none, it has the same nodes.
#[unsafe(no_mangle)]
pub extern "C" fn MXSymbolRemoveAmpCast(sym_handle: SymbolHandle, ret_sym_handle: OutPtr<SymbolHandle>) -> c_int {
    new_symbol(ret_sym_handle, || Ok(symbol_of(sym_handle)?.without_amp_casts()))
}

/// Makes an operator that has no inputs, with the parameters of the one that gives the symbol's outputs.
#[unsafe(no_mangle)]
pub extern "C" fn MXGenAtomicSymbolFromSymbol(sym_handle: SymbolHandle, ret_sym_handle: OutPtr<SymbolHandle>) -> c_int {
    new_symbol(ret_sym_handle, || symbol_of(sym_handle)?.bare_operator())
}

/// Loads a `-symbol.json` of any MXNet from 0.8 on. It may hold operators that mxbridge lacks: such a symbol can be
/// listed, cut and saved, and inferring or binding it names them.
#[unsafe(no_mangle)]
pub extern "C" fn MXSymbolCreateFromFile(fname: StrPtr, out: OutPtr<SymbolHandle>) -> c_int {
    guard_as(Category::File, || {
        out.set_with("out", || SYMBOLS.insert(Symbol::read(&Source::open(fname.path("fname")?)?, is_numpy_shape())?))
    })
}

/// As `MXSymbolCreateFromFile`, from the file's text.
#[unsafe(no_mangle)]
pub extern "C" fn MXSymbolCreateFromJSON(json: StrPtr, out: OutPtr<SymbolHandle>) -> c_int {
    new_symbol(out, || Symbol::read(&Source::buffer(json.c_str("json")?.to_bytes()), is_numpy_shape()))
}

/// Saves a `-symbol.json` that MXNet loads. A file that was at `fname` stays whole unless the call succeeds.
#[unsafe(no_mangle)]
pub extern "C" fn MXSymbolSaveToFile(symbol: SymbolHandle, fname: StrPtr) -> c_int {
    guard_as(Category::File, || save_pieces(fname.path("fname")?, [graph_of(symbol)?.to_json().as_bytes()]))
}

/// Gives the text that `MXSymbolSaveToFile` writes. It is valid until this thread calls this function again.
#[unsafe(no_mangle)]
pub extern "C" fn MXSymbolSaveToJSON(symbol: SymbolHandle, out_json: OutPtr<*const c_char>) -> c_int {
    guard(|| out_json.set_with("out_json", || keep_text(result_buffer!(), graph_of(symbol)?.to_json())))
}

/// Frees a symbol's handle. Other symbols and executors keep the nodes that they need. NULL is allowed.
#[unsafe(no_mangle)]
pub extern "C" fn MXSymbolFree(symbol: SymbolHandle) -> c_int {
    guard(|| SYMBOLS.free(symbol))
}
