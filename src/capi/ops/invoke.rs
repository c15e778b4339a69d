//! Running operators, and seeding the random ones.

use std::ffi::c_int;

use smallvec::SmallVec;

use super::values::MXParameter;
use super::{Creator, Destination};
use crate::capi::args::{self, OutPtr, StrPtr};
use crate::capi::errors::guard;
use crate::capi::tables::ARRAYS;
use crate::capi::types::{AtomicSymbolCreator, NDArrayHandle};
use crate::context::Context;
use crate::error::Result;
use crate::observe::profiler::Span;
use crate::observe::{self, Activity, Category, Name};
use crate::ops::parameters::Values;
use crate::ops::{self, Bound, Value};

type ValueList<'a> = SmallVec<[(&'a str, Value<'a>); 8]>;

/// Runs `call` under the operator's name, which its queued work, its span in a trace and its error all get.
fn named(creator: AtomicSymbolCreator, call: impl FnOnce(Creator) -> Result<()>) -> Result<()> {
    let creator = Creator::of(creator)?;
    let name = creator.name();
    let _activity = Activity::begin(name);
    let _span = Span::begin(Category::Operator, || Name::Static(name));
    call(creator).map_err(|error| error.about(name))
}

fn invoke(creator: Creator, inputs: &[NDArrayHandle], values: Values, destination: Destination) -> Result<()> {
    match creator {
        Creator::Array(operator) => {
            let mut destination = Some(destination);
            operator.bind(inputs.len(), values, |bound| {
                let destination = destination.take().expect("a single call");
                let out = destination.single().filter(|_| operator.has_formula);
                if let Some(result) = out.and_then(|out| try_briefly(bound, inputs, out)) {
                    destination.report_dense(result);
                    return Ok(());
                }
                destination.fill(bound.outputs, inputs, |inputs, outputs| bound.invoke(inputs, outputs))
            })
        }
        #[cfg(feature = "models")]
        Creator::Graph(_) => {
            let inputs = crate::capi::models::arrays(inputs, "input")?;
            let texts = Vec::from_iter(values.iter().map(|(_, value)| value.to_text()));
            let given = Vec::from_iter(values.iter().zip(&texts).map(|((key, _), text)| (*key, &**text)));
            let (given, is_numpy_shape) = (ops::Given(&given), crate::capi::shape_mode::is_numpy_shape());
            destination.deliver(crate::inference::run_operator(creator.name(), given, &inputs, is_numpy_shape)?)
        }
    }
}

/// Makes a call that is brief, and returns the handle of its result: `out`, or a new one if that is NULL. Returns
/// `None`, with nothing changed, for any other call and in place of an error.
#[inline(always)]
fn try_briefly(bound: Bound, inputs: &[NDArrayHandle], out: NDArrayHandle) -> Option<NDArrayHandle> {
    let pin = |handle: NDArrayHandle| ARRAYS.get(handle).ok();
    let run = |inputs: &[&_]| match out.is_null() {
        true => Some(ARRAYS.reserve().ok()?.fill(bound.try_briefly(inputs)?.into()).into()),
        false => bound.try_briefly_into(inputs, &*pin(out)?).map(|()| out),
    };
    let (first, second, third);
    let inputs: &[&_] = match *inputs {
        [] => &[],
        [a] => {
            first = pin(a)?;
            &[&*first]
        }
        [a, b] => {
            (first, second) = (pin(a)?, pin(b)?);
            &[&*first, &*second]
        }
        [a, b, c] => {
            (first, second, third) = (pin(a)?, pin(b)?, pin(c)?);
            &[&*first, &*second, &*third]
        }
        _ => return None,
    };
    run(inputs)
}

/// # Safety
///
/// `params` must be NULL, or hold `count` parameters that are valid for `'a`.
#[inline(always)]
unsafe fn read_typed<'a>(params: *const MXParameter, count: c_int, values: &mut ValueList<'a>) -> Result<()> {
    // SAFETY: this function requires the same.
    unsafe { args::list(params, count, "params")?.iter().try_for_each(|param| param.read().map(|it| values.push(it))) }
}

/// Runs an operator, in order with all other work on its arrays. It may return before the result is there.
///
/// If `*outputs` is NULL, it gets a list of `*num_outputs` new arrays; free each with `MXNDArrayFree`.
/// Otherwise it is the caller's list of `*num_outputs` arrays to write to, each of the result's shape and
/// dtype, or a none array. An output may overlap the inputs in any way; a `multi_` update takes its weights one
/// after another. Parameter values are written as Python prints them.
///
/// Unless `out_stypes` is NULL, it gets the `MXStorageType` of each output. mxbridge owns the lists that it returns,
/// which are valid until this thread calls this function or `MXImperativeInvokeTyped` again.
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
        // SAFETY: each pointer is NULL, or to what this function's description says.
        named(creator, |creator| unsafe {
            let (destination, mut values) = (Destination::new(num_outputs, outputs, out_stypes)?, ValueList::new());
            let texts = args::list(param_vals, num_params, "param_vals")?;
            for (&key, &text) in args::list(param_keys, num_params, "param_keys")?.iter().zip(texts) {
                let key = key.to_str("a parameter's key")?;
                values.push((key, Value::Text(text.to_str(key)?)));
            }
            invoke(creator, args::list(inputs, num_inputs, "inputs")?, &values, destination)
        })
    })
}

/// As `MXImperativeInvoke`, with parameters that need not be printed and parsed. The two share their lists.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXImperativeInvokeTyped(
    creator: AtomicSymbolCreator,
    num_inputs: c_int,
    inputs: *const NDArrayHandle,
    num_outputs: *mut c_int,
    outputs: *mut *mut NDArrayHandle,
    num_params: c_int,
    params: *const MXParameter,
    out_stypes: OutPtr<*const c_int>,
) -> c_int {
    guard(|| {
        // SAFETY: each pointer is NULL, or to what this function's description says.
        named(creator, |creator| unsafe {
            let (destination, mut values) = (Destination::new(num_outputs, outputs, out_stypes)?, ValueList::new());
            read_typed(params, num_params, &mut values)?;
            invoke(creator, args::list(inputs, num_inputs, "inputs")?, &values, destination)
        })
    })
}

/// Runs an operator only if that is sure to be brief. It never waits, so a binding can keep its interpreter's lock.
///
/// A brief call is an elementwise function or a fill, on dense `cpu` arrays of at most 16,384 elements that have no
/// pending work. It writes to `out`, or to a new dense array if that is NULL, and `*result` gets that array's handle.
/// Free a new one with `MXNDArrayFree`.
///
/// It may decline any call: it then succeeds, does nothing and sets `*result` to NULL. Make that call with
/// `MXImperativeInvokeTyped`, which gives the result or the error. It declines what is not brief, a wrong array or
/// value, every call while a debugging aid is on, and often the first call on an array after queued work. It fails only
/// for a wrong `creator`, count or pointer, or an `MXParameter` that cannot be read.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXImperativeInvokeIfBrief(
    creator: AtomicSymbolCreator,
    num_inputs: c_int,
    inputs: *const NDArrayHandle,
    out: NDArrayHandle,
    num_params: c_int,
    params: *const MXParameter,
    result: OutPtr<NDArrayHandle>,
) -> c_int {
    guard(move || {
        let (result, mut values, mut done) = (result.check("result")?, ValueList::new(), None);
        // SAFETY: each list is NULL, or is as long as its count.
        let inputs =
            unsafe { read_typed(params, num_params, &mut values).and(args::list(inputs, num_inputs, "inputs"))? };
        // An observed call needs its operator's name and span, which the other functions give it.
        if let Some(operator) = Creator::of(creator)?.on_arrays().filter(|it| it.has_formula && !observe::is_on()) {
            let _ = operator.bind(inputs.len(), &values, |bound| {
                done = try_briefly(bound, inputs, out);
                Ok(())
            });
        }
        result.set(done.unwrap_or_default());
        Ok(())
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
