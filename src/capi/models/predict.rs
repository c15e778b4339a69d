//! MXNet's predict API.

use std::ffi::{CString, c_char, c_int, c_void};

use super::{named_dtypes, shapes, texts};
use crate::capi::args::{OutPtr, StrPtr, list, pointer};
use crate::capi::errors::{guard, guard_as};
use crate::capi::returned::run_nested;
use crate::capi::tables::{ARRAYS, new_array};
use crate::capi::types::{CBool, NDArrayHandle};
use crate::context::Context;
use crate::dtype::Scalar;
use crate::error::{Result, ensure, error};
use crate::graph::Graph;
use crate::handle::declare_table;
use crate::inference::{Monitor, Predictor, Weights};
use crate::io::Source;
use crate::layout::{Dims, Tuple};
use crate::ndarray::Dense;
use crate::observe::{Activity, Category};
use crate::ops::staging::in_dtype;

/// A model at fixed input shapes. Whoever is given one frees it once, with `MXPredFree`.
pub type PredictorHandle = *mut c_void;

/// Is shown an array of a run, with its name. It owns the handle, and frees it with `MXNDArrayFree`.
pub type PredMonitorCallback =
    Option<unsafe extern "C" fn(name: *const c_char, array: NDArrayHandle, data: *mut c_void)>;

/// A predictor, and its outputs' shapes as C reads them.
pub struct PredictorWithShapes {
    predictor: Predictor,
    shapes: Vec<Vec<u32>>,
}

declare_table!(pub static PREDICTORS: PredictorWithShapes as Predictor);

impl PredictorWithShapes {
    fn new(predictor: Predictor) -> Result<Self> {
        let shapes = predictor.output_types.iter().map(|(shape, _)| to_u32_extents(shape)).collect::<Result<_>>()?;
        Ok(Self { predictor, shapes })
    }
}

pub(super) fn to_u32_extents(shape: &[i64]) -> Result<Vec<u32>> {
    let too_large = |_| error!(Value, "shape {} has an extent of more than 32 bits", Tuple(shape));
    shape.iter().map(|&extent| extent.try_into().map_err(too_large)).collect()
}

/// The arguments that give the inputs' shapes: a count, the names, and where each shape starts in a list of extents.
struct Shapes<'a>(u32, *const StrPtr<'a>, *const u32, *const u32);

impl<'a> Shapes<'a> {
    /// # Safety
    ///
    /// Each list must be NULL, or be as long as `MXPredCreate` says.
    unsafe fn read(self) -> Result<Vec<(&'a str, Dims)>> {
        let Self(count, keys, starts, extents) = self;
        // SAFETY: there are `count` names, one more start if there is any, and as many extents as the last start says.
        unsafe {
            let names = texts(keys, count, "input_keys")?;
            let shapes = shapes(count, (starts, "input_shape_indptr"), (extents, "input_shape_data"))?;
            Ok(names.into_iter().zip(shapes).collect())
        }
    }
}

/// # Safety
///
/// The pointers must be as `MXPredCreate` says.
unsafe fn create(
    json: StrPtr,
    (params, size): (*const c_void, c_int),
    context: Context,
    shapes: Shapes,
    outputs: &[&str],
    dtypes: Option<&[(&str, Scalar)]>,
) -> Result<Predictor> {
    // SAFETY: `params` is NULL or has `size` bytes, and the lists of shapes are valid.
    let (params, shapes) = unsafe { (list(params.cast(), size, "param_bytes")?, shapes.read()?) };
    let graph = Graph::read(&Source::buffer(json.c_str("symbol_json_str")?.to_bytes()))?;
    let weights =
        if params.is_empty() { Weights::from_arrays(Vec::new()) } else { Weights::from_file(Source::buffer(params))? };
    Predictor::new(&graph, &weights, outputs, context, &shapes, dtypes)
}

/// Makes a predictor from the text of a `-symbol.json` and the `param_size` bytes of a `.params` file.
///
/// The shape of the input `input_keys[i]` is the part of `input_shape_data` from `input_shape_indptr[i]` up to
/// `input_shape_indptr[i + 1]`. Labels need none, nor do states whose shapes follow from the others. `dev_type` is 1 for
/// the CPU and 2 for a GPU. All of the predictor's buffers hold float32, whatever the model computes in.
///
/// It fails if ONNX Runtime is missing, if the graph has an operator that mxbridge lacks, or if a weight is missing or
/// has the wrong shape.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXPredCreate(
    symbol_json_str: StrPtr,
    param_bytes: *const c_void,
    param_size: c_int,
    dev_type: c_int,
    dev_id: c_int,
    num_input_nodes: u32,
    input_keys: *mut StrPtr,
    input_shape_indptr: *const u32,
    input_shape_data: *const u32,
    out: OutPtr<PredictorHandle>,
) -> c_int {
    let shapes = Shapes(num_input_nodes, input_keys, input_shape_indptr, input_shape_data);
    guard(|| {
        out.set_with("out", || {
            let (params, context) = ((param_bytes, param_size), Context::new(dev_type, dev_id)?);
            // SAFETY: the caller passes valid pointers.
            PREDICTORS.insert(PredictorWithShapes::new(unsafe {
                create(symbol_json_str, params, context, shapes, &[], None)
            }?)?)
        })
    })
}

/// As `MXPredCreate`, with an `MXDType` for the buffers of the named inputs.
///
/// The buffer for an output holds the dtype that the model gives, which `MXPredGetOutputType` tells.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXPredCreateEx(
    symbol_json_str: StrPtr,
    param_bytes: *const c_void,
    param_size: c_int,
    dev_type: c_int,
    dev_id: c_int,
    num_input_nodes: u32,
    input_keys: *mut StrPtr,
    input_shape_indptr: *const u32,
    input_shape_data: *const u32,
    num_provided_arg_dtypes: u32,
    provided_arg_dtype_names: *mut StrPtr,
    provided_arg_dtypes: *const c_int,
    out: OutPtr<PredictorHandle>,
) -> c_int {
    let shapes = Shapes(num_input_nodes, input_keys, input_shape_indptr, input_shape_data);
    guard(|| {
        // SAFETY: the caller passes valid pointers, and each list of dtypes has `num_provided_arg_dtypes` items.
        out.set_with("out", || unsafe {
            let dtypes: Vec<_> = named_dtypes(num_provided_arg_dtypes, provided_arg_dtype_names, provided_arg_dtypes)?;
            let context = Context::new(dev_type, dev_id)?;
            let predictor = create(symbol_json_str, (param_bytes, param_size), context, shapes, &[], Some(&dtypes))?;
            PREDICTORS.insert(PredictorWithShapes::new(predictor)?)
        })
    })
}

/// As `MXPredCreate`, with inner outputs in place of the graph's own. A key is a node's name, such as "fc1", or an
/// output's, such as "fc1_output".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXPredCreatePartialOut(
    symbol_json_str: StrPtr,
    param_bytes: *const c_void,
    param_size: c_int,
    dev_type: c_int,
    dev_id: c_int,
    num_input_nodes: u32,
    input_keys: *mut StrPtr,
    input_shape_indptr: *const u32,
    input_shape_data: *const u32,
    num_output_nodes: u32,
    output_keys: *mut StrPtr,
    out: OutPtr<PredictorHandle>,
) -> c_int {
    let shapes = Shapes(num_input_nodes, input_keys, input_shape_indptr, input_shape_data);
    guard(|| {
        // SAFETY: the caller passes valid pointers, and `output_keys` has `num_output_nodes` items.
        out.set_with("out", || unsafe {
            let (outputs, context) =
                (texts(output_keys, num_output_nodes, "output_keys")?, Context::new(dev_type, dev_id)?);
            let predictor = create(symbol_json_str, (param_bytes, param_size), context, shapes, &outputs, None)?;
            PREDICTORS.insert(PredictorWithShapes::new(predictor)?)
        })
    })
}

/// As `MXPredCreate`, but fills `out` with `num_threads` predictors. They share the weights, and each has its own
/// inputs and outputs. Any engine type works.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXPredCreateMultiThread(
    symbol_json_str: StrPtr,
    param_bytes: *const c_void,
    param_size: c_int,
    dev_type: c_int,
    dev_id: c_int,
    num_input_nodes: u32,
    input_keys: *mut StrPtr,
    input_shape_indptr: *const u32,
    input_shape_data: *const u32,
    num_threads: c_int,
    out: *mut PredictorHandle,
) -> c_int {
    let shapes = Shapes(num_input_nodes, input_keys, input_shape_indptr, input_shape_data);
    guard(|| {
        ensure!(num_threads > 0, Value, "num_threads is {num_threads}, but it must be at least 1");
        let (out, context) = (pointer(out, "out")?, Context::new(dev_type, dev_id)?);
        // SAFETY: the caller passes valid pointers.
        let first = unsafe { create(symbol_json_str, (param_bytes, param_size), context, shapes, &[], None) }?;
        let copy = |_| Ok((PREDICTORS.reserve()?, PredictorWithShapes::new(first.fresh_copy())?));
        for (index, (slot, shaped)) in (0..num_threads).map(copy).collect::<Result<Vec<_>>>()?.into_iter().enumerate() {
            // SAFETY: `out` has room for `num_threads` handles.
            unsafe { out.add(index).write(slot.fill(shaped).into()) };
        }
        Ok(())
    })
}

/// Makes a predictor that shares the weights of `handle`, for other input shapes. Both stay usable, and each is freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXPredReshape(
    num_input_nodes: u32,
    input_keys: *mut StrPtr,
    input_shape_indptr: *const u32,
    input_shape_data: *const u32,
    handle: PredictorHandle,
    out: OutPtr<PredictorHandle>,
) -> c_int {
    guard(|| {
        out.set_with("out", || {
            // SAFETY: the caller passes valid pointers.
            let shapes = unsafe { Shapes(num_input_nodes, input_keys, input_shape_indptr, input_shape_data).read() }?;
            PREDICTORS.insert(PredictorWithShapes::new(PREDICTORS.get(handle)?.predictor.reshaped(&shapes)?)?)
        })
    })
}

/// Gives an output's shape, also before any run. `*shape_data` is valid until the predictor is freed.
#[unsafe(no_mangle)]
pub extern "C" fn MXPredGetOutputShape(
    handle: PredictorHandle,
    index: u32,
    shape_data: OutPtr<*mut u32>,
    shape_ndim: OutPtr<u32>,
) -> c_int {
    guard(|| {
        let (shape_data, shape_ndim) = (shape_data.check("shape_data")?, shape_ndim.check("shape_ndim")?);
        let shaped = PREDICTORS.get(handle)?;
        shaped.predictor.output_type(index as usize)?;
        let shape = &shaped.shapes[index as usize];
        shape_data.set(shape.as_ptr().cast_mut());
        shape_ndim.set(shape.len() as u32);
        Ok(())
    })
}

/// Gives the `MXDType` that `MXPredGetOutput` writes for an output, in `*out_dtype`.
#[unsafe(no_mangle)]
pub extern "C" fn MXPredGetOutputType(handle: PredictorHandle, out_index: u32, out_dtype: OutPtr<c_int>) -> c_int {
    let dtype = || Ok(PREDICTORS.get(handle)?.predictor.output_type(out_index as usize)?.1 as c_int);
    guard(|| out_dtype.set_with("out_dtype", dtype))
}

/// Copies `size` elements as the value of an input. A value for a label, which no output needs, is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXPredSetInput(handle: PredictorHandle, key: StrPtr, data: *const f32, size: u32) -> c_int {
    guard_as(Category::Copy, || {
        PREDICTORS.get(handle)?.predictor.set_input(key.to_str("key")?, |shape, dtype| {
            let array = Dense::empty(shape, dtype, Context::CPU)?;
            // SAFETY: `data` is NULL or has `size` elements. It is only read, and the copy has finished on return.
            array.copy_now_from(&unsafe { array.wrap_host_buffer(data.cast_mut().cast(), size as usize) }?)?;
            Ok(array)
        })
    })
}

/// As `MXPredSetInput`, with no copy. The predictor keeps the array, and each run reads what it then holds.
#[unsafe(no_mangle)]
pub extern "C" fn MXPredSetInputArray(handle: PredictorHandle, key: StrPtr, array: NDArrayHandle) -> c_int {
    guard(|| {
        PREDICTORS.get(handle)?.predictor.set_input(key.to_str("key")?, |_, _| ARRAYS.get(array)?.array()?.to_dense())
    })
}

/// Runs the model as `MXModelRun` does. It fails if an input was never set.
#[unsafe(no_mangle)]
pub extern "C" fn MXPredForward(handle: PredictorHandle) -> c_int {
    guard_as(Category::Operator, || {
        let _activity = Activity::begin("MXPredForward");
        PREDICTORS.get(handle)?.predictor.forward()
    })
}

/// As `MXPredForward` if `step` is 0. That one step is the whole run, so `*step_left` is always 0.
#[unsafe(no_mangle)]
pub extern "C" fn MXPredPartialForward(handle: PredictorHandle, step: c_int, step_left: OutPtr<c_int>) -> c_int {
    guard_as(Category::Operator, || {
        ensure!(step >= 0, Value, "step is {step}; steps count from 0");
        let (shaped, _activity) = (PREDICTORS.get(handle)?, Activity::begin("MXPredPartialForward"));
        step_left.set_with("step_left", || if step == 0 { shaped.predictor.forward().map(|()| 0) } else { Ok(0) })
    })
}

/// Waits for the last run, and copies the `size` elements of an output.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXPredGetOutput(handle: PredictorHandle, index: u32, data: *mut f32, size: u32) -> c_int {
    guard_as(Category::Copy, || {
        let predictor = &PREDICTORS.get(handle)?.predictor;
        let output = predictor.output(index as usize)?;
        let output = in_dtype(&output, predictor.output_type(index as usize)?.1)?;
        // SAFETY: `data` is NULL or has `size` writable elements, and the copy has finished on return.
        unsafe { output.wrap_host_buffer(data.cast(), size as usize) }?.copy_now_from(&output)
    })
}

/// Gives an output of the last run as an array, with no copy and no wait. Later runs leave it unchanged.
///
/// It has the dtype that the model gives. Free `*out` with `MXNDArrayFree`.
#[unsafe(no_mangle)]
pub extern "C" fn MXPredGetOutputArray(handle: PredictorHandle, index: u32, out: OutPtr<NDArrayHandle>) -> c_int {
    guard(|| new_array(out, || PREDICTORS.get(handle)?.predictor.output(index as usize)))
}

/// Has each later `MXPredForward` call `callback` with every operator's outputs and with `callback_handle`.
///
/// With `monitor_all`, it is also called once with each input and weight. A NULL callback ends the monitoring. A
/// monitored run is slower, since no operators are fused.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXPredSetMonitorCallback(
    handle: PredictorHandle,
    callback: PredMonitorCallback,
    callback_handle: *mut c_void,
    monitor_all: CBool,
) -> c_int {
    let data = callback_handle.expose_provenance();
    let monitor = |callback: unsafe extern "C" fn(_, _, _)| -> Monitor {
        Box::new(move |name, array| {
            let (name, array) = (CString::new(name).expect("a graph's names have no NUL"), ARRAYS.insert(array)?);
            // SAFETY: the caller gave a function of this type, which may be called while the predictor lives.
            run_nested(|| unsafe { callback(name.as_ptr(), array, std::ptr::with_exposed_provenance_mut(data)) });
            Ok(())
        })
    };
    guard(|| PREDICTORS.get(handle)?.predictor.set_monitor(callback.map(monitor), monitor_all.get()))
}

/// Frees a predictor. NULL is allowed.
#[unsafe(no_mangle)]
pub extern "C" fn MXPredFree(handle: PredictorHandle) -> c_int {
    guard(|| PREDICTORS.free(handle))
}
