//! The functions that load, run, convert and describe a saved model.

use std::ffi::{CString, c_char, c_int, c_void};

use super::texts;
use crate::capi::args::{OutPtr, StrPtr, list, pointer};
use crate::capi::errors::{guard, guard_as};
use crate::capi::returned::{keep_text, result_buffer};
use crate::capi::tables::ARRAYS;
use crate::capi::types::NDArrayHandle;
use crate::context::Context;
use crate::dtype::Scalar;
use crate::error::{Result, ensure};
use crate::graph::{Graph, Shape};
use crate::handle::declare_table;
use crate::inference::{self, Input, Model, Selection, Weights};
use crate::io::{Source, quoted};
use crate::ndarray::NDArray;
use crate::observe::{Activity, Category};

/// A saved graph with its weights. Whoever is given one frees it once, with `MXModelFree`.
pub type ModelHandle = *mut c_void;

/// A model, and its names as C strings.
pub struct ModelWithNames {
    model: Model,
    inputs: Vec<CString>,
    outputs: Vec<CString>,
}

declare_table!(pub static MODELS: ModelWithNames as Model);

impl From<Model> for ModelWithNames {
    fn from(model: Model) -> Self {
        let c_string = |name: String| CString::new(name).expect("a graph's names have no NUL");
        let inputs = model.input_names.iter().cloned().map(c_string).collect();
        Self { inputs, outputs: model.output_names().map(c_string).collect(), model }
    }
}

/// The choices that shape a model. With all fields 0, it runs the graph's own outputs on the CPU.
#[repr(C)]
pub struct MXModelOptions {
    /// Variables that are inputs even if the parameters have a value for them, or they look like weights. They
    /// come first, in this order. Other variables that have no value follow: Gluon's "data0", "data1" and so on
    /// by their numbers, and then the rest as MXNet lists them.
    pub input_names: *const *const c_char,
    pub num_inputs: u32,
    /// Outputs in place of the graph's own, named as MXNet's `get_internals` lists them, as in "fc1_output".
    pub output_names: *const *const c_char,
    pub num_outputs: u32,
    /// Where the model runs: an `MXDeviceType`, or 0 for the CPU.
    pub dev_type: c_int,
    pub dev_id: c_int,
}

/// # Safety
///
/// `options` must be NULL, or point to options whose lists have the lengths that they state.
unsafe fn new_model(graph: &Graph, weights: &Weights, options: *const MXModelOptions) -> Result<Model> {
    if options.is_null() {
        return Model::new(graph, weights, &Selection { inputs: &[], outputs: &[] }, Context::CPU);
    }
    // SAFETY: the options and their lists are valid, and a `StrPtr` is a `const char*`.
    let (options, inputs, outputs) = unsafe {
        let options = pointer(options, "options")?.as_ref();
        let inputs = texts(options.input_names.cast(), options.num_inputs, "input_names")?;
        (options, inputs, texts(options.output_names.cast(), options.num_outputs, "output_names")?)
    };
    let context = if options.dev_type == 0 { Context::CPU } else { Context::new(options.dev_type, options.dev_id)? };
    Model::new(graph, weights, &Selection { inputs: &inputs, outputs: &outputs }, context)
}

/// Loads a `-symbol.json`, and its weights from an array file of any format. `params_fname` and `options` may be NULL.
///
/// The model keeps only what its outputs need, so labels need no value. The call fails if that includes an operator
/// that mxbridge lacks, or a weight that the file lacks, and names them all. It does not open ONNX Runtime.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXModelLoad(
    symbol_fname: StrPtr,
    params_fname: StrPtr,
    options: *const MXModelOptions,
    out: OutPtr<ModelHandle>,
) -> c_int {
    guard_as(Category::File, || {
        out.set_with("out", || {
            let graph = Graph::read(&Source::open(symbol_fname.path("symbol_fname")?)?)?;
            let weights = match params_fname.optional() {
                Some(fname) => Weights::from_file(Source::open(fname.path("params_fname")?)?)?,
                None => Weights::from_arrays(Vec::new()),
            };
            // SAFETY: the options are NULL or valid.
            MODELS.insert(unsafe { new_model(&graph, &weights, options) }?)
        })
    })
}

/// As `MXModelLoad`, from a graph's text and from arrays, which are copied. A name may start with "arg:" or "aux:".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXModelCreate(
    symbol_json: StrPtr,
    num_weights: u32,
    weight_names: *const StrPtr,
    weights: *const NDArrayHandle,
    options: *const MXModelOptions,
    out: OutPtr<ModelHandle>,
) -> c_int {
    guard(|| {
        out.set_with("out", || {
            let graph = Graph::read(&Source::buffer(symbol_json.c_str("symbol_json")?.to_bytes()))?;
            // SAFETY: each list is NULL or has `num_weights` items.
            let (names, arrays) = unsafe {
                (texts(weight_names, num_weights, "weight_names")?, read_arrays(weights, num_weights, "weights")?)
            };
            let weights = Weights::from_arrays(names.into_iter().map(str::as_bytes).zip(arrays).collect());
            // SAFETY: the options are NULL or valid.
            MODELS.insert(unsafe { new_model(&graph, &weights, options) }?)
        })
    })
}

/// # Safety
///
/// `handles` must be NULL, or hold `count` items.
unsafe fn read_arrays(handles: *const NDArrayHandle, count: u32, name: &str) -> Result<Vec<NDArray>> {
    let get = |(index, &handle): (usize, &NDArrayHandle)| {
        ARRAYS
            .get(handle)
            .map(|array| NDArray::clone(&array))
            .map_err(|error| error.about(format_args!("{name}[{index}]")))
    };
    // SAFETY: this function requires the same.
    unsafe { list(handles, count, name) }?.iter().enumerate().map(get).collect()
}

/// Frees a model. Runs that were started still finish. NULL is allowed.
#[unsafe(no_mangle)]
pub extern "C" fn MXModelFree(handle: ModelHandle) -> c_int {
    guard(|| MODELS.free(handle))
}

/// Gives the name of input `index`, or NULL past the last. The name is valid until the model is freed.
#[unsafe(no_mangle)]
pub extern "C" fn MXModelGetInputName(handle: ModelHandle, index: u32, out: OutPtr<*const c_char>) -> c_int {
    guard(|| out.set_with("out", || Ok(name_at(&MODELS.get(handle)?.inputs, index))))
}

/// As `MXModelGetInputName`, for the outputs.
#[unsafe(no_mangle)]
pub extern "C" fn MXModelGetOutputName(handle: ModelHandle, index: u32, out: OutPtr<*const c_char>) -> c_int {
    guard(|| out.set_with("out", || Ok(name_at(&MODELS.get(handle)?.outputs, index))))
}

fn name_at(names: &[CString], index: u32) -> *const c_char {
    names.get(index as usize).map_or(std::ptr::null(), |name| name.as_ptr())
}

/// Runs the model on one array for each input, and fills `outputs` with new arrays. Free each with `MXNDArrayFree`.
///
/// The inputs may have any size that the graph allows. One is copied only if it is strided, is on another device, or
/// needs another dtype. The run follows earlier work on the inputs. On the host it is over on return, unless it is queued
/// behind a pushed function; on a GPU it is enqueued on the current stream. The first run opens ONNX Runtime.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXModelRun(
    handle: ModelHandle,
    num_inputs: u32,
    inputs: *const NDArrayHandle,
    num_outputs: u32,
    outputs: *mut NDArrayHandle,
) -> c_int {
    guard_as(Category::Operator, || {
        let (named, _activity) = (MODELS.get(handle)?, Activity::begin("MXModelRun"));
        let count = named.outputs.len();
        ensure!(num_outputs as usize == count, Value, "num_outputs is {num_outputs}, but the model has {count}");
        let outputs = pointer(outputs, "outputs")?;
        let slots = (0..count).map(|_| ARRAYS.reserve()).collect::<Result<Vec<_>>>()?;
        // SAFETY: `inputs` is NULL or has `num_inputs` items.
        let inputs = unsafe { read_arrays(inputs, num_inputs, "inputs") }?;
        let inputs = inputs.iter().map(|input| input.array()?.to_dense()).collect::<Result<Vec<_>>>()?;
        for (index, (slot, array)) in slots.into_iter().zip(named.model.run(&inputs)?).enumerate() {
            // SAFETY: `outputs` has room for `num_outputs` handles.
            unsafe { outputs.add(index).write(slot.fill(array.into()).into()) };
        }
        Ok(())
    })
}

/// What is known of an input before there is an array for it.
#[repr(C)]
pub struct MXModelInput {
    pub name: *const c_char,
    /// Extents, as in "1,3,224,224". A name, as in "N,3,H,W", stands for any extent. NULL leaves the shape open.
    pub shape: *const c_char,
    /// An `MXDType`, or -1 for the one that the graph declares or needs.
    pub dtype: c_int,
}

/// # Safety
///
/// `inputs` must be NULL, or hold `count` items whose texts are NULL or C strings, for `'a`.
unsafe fn named_inputs<'a>(inputs: *const MXModelInput, count: u32) -> Result<Vec<(&'a str, Input)>> {
    let mut named: Vec<(&str, Input)> = Vec::new();
    // SAFETY: this function requires the same.
    for input in unsafe { list(inputs, count, "inputs") }? {
        // SAFETY: each text is NULL or a C string.
        let (name, shape) = unsafe { (StrPtr::new(input.name).to_str("an input's name")?, StrPtr::new(input.shape)) };
        let about = format!("input {}", quoted(name.as_bytes()));
        ensure!(named.iter().all(|earlier| earlier.0 != name), Value, "{about} is given twice");
        let shape = shape.optional().map(|text| Shape::parse(text.to_str("shape")?)).transpose();
        let dtype = (input.dtype != -1).then(|| Scalar::from_flag(input.dtype)).transpose();
        let input = shape.and_then(|shape| Ok(Input { shape, dtype: dtype? }));
        named.push((name, input.map_err(|error| error.about(about))?));
    }
    Ok(named)
}

/// Saves the model as an ONNX file of opset 18. It does not open ONNX Runtime.
///
/// `inputs` need not list those whose shapes the graph declares, or follow from the others. Inputs and outputs keep
/// their names and order. A file that was at `fname` stays whole unless the call succeeds, and one of arrays or a
/// graph is never replaced. If the file would exceed 2 GiB, the weights go to a second one, whose name has
/// ".data" appended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXModelSaveONNX(
    handle: ModelHandle,
    fname: StrPtr,
    num_inputs: u32,
    inputs: *const MXModelInput,
) -> c_int {
    guard_as(Category::File, || {
        let model = &MODELS.get(handle)?.model;
        let mut ordered = vec![Input::default(); model.input_names.len()];
        // SAFETY: `inputs` is NULL or has `num_inputs` valid items.
        for (name, input) in unsafe { named_inputs(inputs, num_inputs) }? {
            ordered[model.find_input(name).ok_or_else(|| model.refuse_input(name))?] = input;
        }
        model.save_onnx(fname.path("fname")?, &ordered)
    })
}

/// Describes a `-symbol.json`, or the part of it that the named outputs need, as JSON. It needs no weights.
///
/// The object has "mxnet_version"; the lists "inputs", "weights", "outputs" and "internals", whose items have a
/// "name", a "shape" and a "dtype"; and "operators", which gives each one's number of "nodes" and whether it is
/// "supported". With any `inputs`, all shapes and dtypes are inferred. With none, those that the file does not
/// declare are null. `*out_json` is valid until this thread calls this function again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXModelDescribe(
    symbol_fname: StrPtr,
    num_inputs: u32,
    inputs: *const MXModelInput,
    num_outputs: u32,
    output_names: *const StrPtr,
    out_json: OutPtr<*const c_char>,
) -> c_int {
    guard_as(Category::File, || {
        out_json.set_with("out_json", || {
            // SAFETY: each list is NULL or has as many valid items as its count says.
            let (inputs, outputs) =
                unsafe { (named_inputs(inputs, num_inputs)?, texts(output_names, num_outputs, "output_names")?) };
            let inputs: Vec<_> = inputs.into_iter().map(|(name, input)| (name, input.shape, input.dtype)).collect();
            let graph = Graph::read(&Source::open(symbol_fname.path("symbol_fname")?)?)?;
            keep_text(
                result_buffer!(),
                serde_json::to_vec(&graph.describe(&outputs, &inputs)?).expect("all keys are texts"),
            )
        })
    })
}

/// Names a directory in which to look for ONNX Runtime first, unless `MXBRIDGE_ONNXRUNTIME_LIBRARY` is set.
///
/// It is for a program that ships its own copy. It has no effect once ONNX Runtime is open.
#[unsafe(no_mangle)]
pub extern "C" fn MXModelSetRuntimeDirectory(directory: StrPtr) -> c_int {
    guard(|| directory.path("directory").map(inference::suggest_directory))
}
