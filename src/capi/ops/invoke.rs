//! Running operators, and seeding the random ones.

use std::cell::RefCell;
use std::ffi::c_int;
use std::mem::ManuallyDrop;

use smallvec::SmallVec;

use super::index_of;
use crate::capi::args::{self, OutPtr, StrPtr};
use crate::capi::errors::guard;
use crate::capi::returned::with_result_buffer;
use crate::capi::tables::ARRAYS;
use crate::capi::types::{AtomicSymbolCreator, NDArrayHandle};
use crate::context::Context;
use crate::error::{Result, ensure};
use crate::ndarray::NDArray;
use crate::observe::profiler::Span;
use crate::observe::{Activity, Category, Name};
use crate::ops::{self, Bound, Given, Registry};

type List<T> = SmallVec<[T; 4]>;

/// The lists that `MXImperativeInvoke` last returned on a thread.
struct Returned {
    handles: List<NDArrayHandle>,
    storage_types: List<c_int>,
}

impl Returned {
    const EMPTY: Self = Self { handles: List::new_const(), storage_types: List::new_const() };
}

/// Frees the thread's lists when it ends, if they are on the heap.
struct FreeReturned;

impl Drop for FreeReturned {
    fn drop(&mut self) {
        RETURNED.with(|returned| drop(returned.replace(Returned::EMPTY)));
    }
}

thread_local! {
    // `RETURNED` has no destructor of its own, so that operators still work in `atexit` handlers and C++ destructors.
    static RETURNED: ManuallyDrop<RefCell<Returned>> = const { ManuallyDrop::new(RefCell::new(Returned::EMPTY)) };
    static FREE_RETURNED: FreeReturned = const { FreeReturned };
}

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
        let operator = &Registry::get().operators[index_of(creator)?];
        let _activity = Activity::begin(&operator.name);
        let _span = Span::begin(Category::Operator, || Name::Static(&operator.name));
        // SAFETY: each pointer is NULL, or to what this function's description says.
        let outcome = (|| unsafe {
            let count_out = OutPtr::new(num_outputs).check("num_outputs")?;
            let list_out = OutPtr::new(outputs).check("outputs")?;
            let given = args::pointer(outputs, "outputs")?.read();
            let given = (!given.is_null()).then(|| args::list(given, num_outputs.read_unaligned(), "*outputs"));
            let mut params = SmallVec::<[_; 8]>::new();
            let values = args::list(param_vals, num_params, "param_vals")?;
            for (&key, &value) in args::list(param_keys, num_params, "param_keys")?.iter().zip(values) {
                let key = key.to_str("a parameter's key")?;
                params.push((key, value.to_str(key)?));
            }
            let given = given.transpose()?;
            let inputs = args::list(inputs, num_inputs, "inputs")?;
            let mut report = Some(|returned: &mut Returned| {
                if given.is_none() {
                    count_out.set(returned.handles.len() as c_int);
                    list_out.set(returned.handles.as_mut_ptr());
                }
                if let Some(out_stypes) = out_stypes.optional() {
                    out_stypes.set(returned.storage_types.as_ptr());
                }
            });
            operator.bind(inputs.len(), Given(&params), &mut |bound| {
                invoke(bound, inputs, given, report.take().expect("a single call"))
            })
        })();
        outcome.map_err(|error| error.about(&operator.name))
    })
}

/// Pins the arrays, runs the operator, and passes `report` the handles of any new outputs.
fn invoke(
    bound: Bound,
    inputs: &[NDArrayHandle],
    given: Option<&[NDArrayHandle]>,
    report: impl FnOnce(&mut Returned),
) -> Result<()> {
    let count = bound.outputs;
    let found = given.map_or(count, <[_]>::len);
    ensure!(found == count, Value, "num_outputs is {found}, but the operator has {count}");
    let mut pinned = List::new();
    for (role, handles) in [("input", inputs), ("output", given.unwrap_or_default())] {
        for (index, &handle) in handles.iter().enumerate() {
            pinned.push(ARRAYS.get(handle).map_err(|error| error.about(format_args!("{role} {index}")))?);
        }
    }
    let mut fresh = SmallVec::<[_; 1]>::new();
    for _ in 0..if given.is_none() { count } else { 0 } {
        fresh.push((ARRAYS.reserve()?, NDArray::default()));
    }
    let mut arrays = List::new();
    pinned.iter().for_each(|array| arrays.push(&**array));
    fresh.iter().for_each(|(_, array)| arrays.push(array));
    let (inputs, outputs) = arrays.split_at(inputs.len());
    bound.invoke(inputs, outputs)?;

    let storage_types: List<_> = outputs.iter().map(|output| output.storage_type() as c_int).collect();
    drop(arrays);
    if storage_types.spilled() {
        let _ = FREE_RETURNED.try_with(|_| ());
    }
    let publish = |returned: &RefCell<Returned>| {
        let returned = &mut *returned.borrow_mut();
        returned.storage_types = storage_types;
        if given.is_none() {
            returned.handles.clear();
            fresh.drain(..).for_each(|(reservation, array)| returned.handles.push(reservation.fill(array).into()));
        }
        report(returned);
    };
    RETURNED.with(|returned| with_result_buffer(&**returned, || RefCell::new(Returned::EMPTY), publish));
    Ok(())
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
