//! The functions of cached operators, on which Gluon's hybridized blocks run.

use std::ffi::{c_int, c_void};

use super::arrays;
use super::symbols::{SymbolHandle, graph_of};
use crate::capi::args::{OutPtr, StrPtr, list, settings};
use crate::capi::errors::{guard, guard_as};
use crate::capi::ops::Destination;
use crate::capi::types::{CBool, NDArrayHandle};
use crate::context::Context;
use crate::error::error;
use crate::handle::declare_table;
use crate::inference::Program;
use crate::ndarray::Array;
use crate::observe::{Activity, Category};
use crate::ops::parse::Parse;

/// A symbol that is called as a function of all its variables. Any thread may call one. Whoever is given one frees it
/// once, with `MXFreeCachedOp`.
pub type CachedOpHandle = *mut c_void;

declare_table!(pub static CACHED_OPS: Program as CachedOp);

/// Makes a cached operator of the symbol as it is now. It fails if the outputs need an operator that mxbridge lacks.
///
/// The flag "param_indices", as in "[1, 2]", says which inputs are weights. Those are made constants for as long as they
/// do not change, which is only a matter of speed. Other flags, and `thread_safe`, have no effect.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXCreateCachedOp(
    handle: SymbolHandle,
    num_flags: c_int,
    keys: *mut StrPtr,
    vals: *mut StrPtr,
    out: OutPtr<CachedOpHandle>,
    thread_safe: CBool,
) -> c_int {
    let _ = thread_safe;
    guard(|| {
        out.set_with("out", || {
            let count = num_flags.try_into().map_err(|_| error!(Value, "num_flags is {num_flags}"))?;
            // SAFETY: each list is NULL or has `num_flags` items.
            let flags = unsafe { settings(count, keys, vals) }?;
            let parse = |text: &str| {
                smallvec::SmallVec::<[i64; 4]>::parse(text.trim())
                    .ok_or_else(|| error!(Value, "param_indices is {text:?}, but it must be a list of integers"))
            };
            let weights = flags.iter().find(|flag| flag.0 == "param_indices").map(|flag| parse(flag.1)).transpose()?;
            CACHED_OPS.insert(Program::new(graph_of(handle)?, weights.as_deref())?)
        })
    })
}

/// Runs a cached operator on an array for each variable, in the order of `MXSymbolGetInputs`, at any size that its
/// graph allows. It runs on the first input's device, and on the default one only if there is no input.
///
/// The outputs are as for `MXImperativeInvoke`, and the order of the run is as for `MXModelRun`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXInvokeCachedOp(
    handle: CachedOpHandle,
    num_inputs: c_int,
    inputs: *mut NDArrayHandle,
    default_dev_type: c_int,
    default_dev_id: c_int,
    num_outputs: *mut c_int,
    outputs: *mut *mut NDArrayHandle,
    out_stypes: OutPtr<*const c_int>,
) -> c_int {
    guard_as(Category::Operator, || {
        let (program, _activity) = (CACHED_OPS.get(handle)?, Activity::begin("MXInvokeCachedOp"));
        // SAFETY: each pointer is NULL, or to what this function's description says.
        let (inputs, destination) =
            unsafe { (list(inputs, num_inputs, "inputs")?, Destination::new(num_outputs, outputs, out_stypes)?) };
        let inputs = arrays(inputs, "input")?;
        let context =
            inputs.first().map(Array::context).map_or_else(|| Context::new(default_dev_type, default_dev_id), Ok)?;
        destination.deliver(program.run(&inputs, context)?)
    })
}

/// Frees a cached operator. Runs that were started still finish. NULL is allowed.
#[unsafe(no_mangle)]
pub extern "C" fn MXFreeCachedOp(handle: CachedOpHandle) -> c_int {
    guard(|| CACHED_OPS.free(handle))
}
