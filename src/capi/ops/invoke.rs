//! Running operators, and seeding the random ones.

use std::ffi::c_int;

use smallvec::SmallVec;

use super::{Creator, Destination};
use crate::capi::args::{self, OutPtr, StrPtr};
use crate::capi::errors::guard;
use crate::capi::types::{AtomicSymbolCreator, NDArrayHandle};
use crate::context::Context;
use crate::observe::profiler::Span;
use crate::observe::{Activity, Category, Name};
use crate::ops::{self, Bound, Given};

/// Runs an operator, in order with all other work on its arrays. It may return before the result is there.
///
/// If `*outputs` is NULL, it gets a list of `*num_outputs` new arrays; free each with `MXNDArrayFree`.
/// Otherwise it is the caller's list of `*num_outputs` arrays to write to, each of the result's shape and
/// dtype, or a none array. An output may overlap the inputs in any way; a `multi_` update takes its weights one
/// after another. Parameter values are written as Python prints them.
///
/// Unless `out_stypes` is NULL, it gets the `MXStorageType` of each output. mxbridge owns the lists that it returns,
/// which are valid until this thread calls this function again.
///
/// An error that depends on the data, such as an index out of bounds, comes from this call if the operator
/// ran at once, and otherwise from the next wait on its output.
///
/// An operator that only graphs have, such as Convolution, runs on ONNX Runtime as a graph of one node.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXImperativeInvoke(
    creator: AtomicSymbolCreator,
    num_inputs: c_int,
    inputs: *mut NDArrayHandle,
    num_outputs: *mut c_int,
    outputs: *mut *mut NDArrayHandle,
    num_params: c_int,
    param_keys: *mut StrPtr,
    param_vals: *mut StrPtr,
    out_stypes: OutPtr<*const c_int>,
) -> c_int {
    guard(|| {
        let creator = Creator::of(creator)?;
        let name = creator.name();
        let _activity = Activity::begin(name);
        let _span = Span::begin(Category::Operator, || Name::Static(name));
        // SAFETY: each pointer is NULL, or to what this function's description says.
        let outcome = (|| unsafe {
            let destination = Destination::new(num_outputs, outputs, out_stypes)?;
            let mut params = SmallVec::<[_; 8]>::new();
            let values = args::list(param_vals, num_params, "param_vals")?;
            for (&key, &value) in args::list(param_keys, num_params, "param_keys")?.iter().zip(values) {
                let key = key.to_str("a parameter's key")?;
                params.push((key, value.to_str(key)?));
            }
            let inputs = args::list(inputs, num_inputs, "inputs")?;
            match creator {
                Creator::Array(operator) => {
                    let mut destination = Some(destination);
                    operator.bind(inputs.len(), Given(&params), &mut |bound: Bound| {
                        let destination = destination.take().expect("a single call");
                        destination.fill(bound.outputs, inputs, |inputs, outputs| bound.invoke(inputs, outputs))
                    })
                }
                #[cfg(feature = "models")]
                Creator::Graph(_) => {
                    let inputs = crate::capi::models::arrays(inputs, "input")?;
                    let is_numpy_shape = crate::capi::shape_mode::is_numpy_shape();
                    destination.deliver(crate::inference::run_operator(name, Given(&params), &inputs, is_numpy_shape)?)
                }
            }
        })();
        outcome.map_err(|error| error.about(name))
    })
}

/// Restarts the random numbers of the host and of every GPU, each with a sequence of its own.
///
/// The same calls in the same order then give the same numbers, though not MXNet's. Until the first call, the
/// seed comes from the system. Each forked child gets numbers of its own, which follow from its parent's seed.
#[unsafe(no_mangle)]
pub extern "C" fn MXRandomSeed(seed: c_int) -> c_int {
    guard(|| {
        ops::seed_all(seed);
        Ok(())
    })
}

/// Restarts the random numbers of one GPU, or of the host for any other context.
///
/// The same seed gives the same numbers on each.
#[unsafe(no_mangle)]
pub extern "C" fn MXRandomSeedContext(seed: c_int, dev_type: c_int, dev_id: c_int) -> c_int {
    guard(|| Context::new(dev_type, dev_id).map(|context| ops::seed_context(seed, context)))
}
