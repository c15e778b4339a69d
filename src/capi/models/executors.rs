//! The functions of executors, with MXNet 1.9.1's prototypes. MXNet 2.0 has none.

use std::ffi::{c_char, c_int, c_void};

use super::executor_arguments::{BindResults, gradient_requests, named_shapes};
use super::symbols::{SYMBOLS, SymbolHandle, graph_of};
use super::{arrays, named_dtypes, texts};
use crate::capi::args::{OutPtr, StrPtr, list, pointer};
use crate::capi::errors::{guard, guard_as};
use crate::capi::returned::{keep, keep_text, result_buffer};
use crate::capi::tables::ARRAYS;
use crate::capi::types::NDArrayHandle;
use crate::context::Context;
use crate::error::{Result, ensure};
use crate::handle::declare_table;
use crate::inference::{ArrayRequest, Executor, Reshaping, Sharing};
use crate::observe::{Activity, Category};

/// A symbol with an array bound to each variable, for inference. Whoever is given one frees it once, with
/// `MXExecutorFree`.
pub type ExecutorHandle = *mut c_void;

declare_table!(pub static EXECUTORS: Executor as Executor);

/// Binds arrays to a symbol's arguments and auxiliary states, in the order in which those are listed. The executor
/// shares their memory, and each run sees what they hold then.
///
/// The call checks their shapes and dtypes, and does not open ONNX Runtime. `arg_grad_store` and `grad_req_type` may be
/// NULL. A gradient is kept for a reshape and never written, since there is no backward pass.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXExecutorBind(
    symbol_handle: SymbolHandle,
    dev_type: c_int,
    dev_id: c_int,
    len: u32,
    in_args: *mut NDArrayHandle,
    arg_grad_store: *mut NDArrayHandle,
    grad_req_type: *mut u32,
    aux_states_len: u32,
    aux_states: *mut NDArrayHandle,
    out: OutPtr<ExecutorHandle>,
) -> c_int {
    let _ = grad_req_type;
    guard(|| {
        out.set_with("out", || {
            // SAFETY: each list is NULL or has as many items as its count says.
            let (arguments, gradients, states) = unsafe {
                let gradients = list(arg_grad_store, if arg_grad_store.is_null() { 0 } else { len }, "arg_grad_store")?;
                (list(in_args, len, "in_args")?, gradients, list(aux_states, aux_states_len, "aux_states")?)
            };
            // The C++ package passes a none array where it wants no gradient.
            let gradient = |index: usize| match gradients.get(index).filter(|handle| !handle.is_null()) {
                Some(&handle) => ARRAYS.get(handle).map(|array| array.get().cloned()),
                None => Ok(None),
            };
            let arguments = arrays(arguments, "argument")?.into_iter().enumerate();
            let arguments = arguments.map(|(index, array)| Ok((array, gradient(index)?))).collect::<Result<_>>()?;
            let (graph, context) = (graph_of(symbol_handle)?, Context::new(dev_type, dev_id)?);
            let (states, symbol) = (arrays(states, "auxiliary state")?, SYMBOLS.get(symbol_handle)?);
            EXECUTORS.insert(Executor::bind(graph, context, arguments, states, &symbol.last_bind)?)
        })
    })
}

/// Infers the shapes and dtypes of a symbol's variables, and binds an array of zeros to each. The caller gets a new
/// handle for each argument, gradient and auxiliary state, and frees them. The lists are valid until this thread calls
/// this function again.
///
/// Shapes are listed as for `MXSymbolInferShape64`. If `provided_arg_dtypes` is NULL, an argument that declares no
/// dtype is float32. `provided_grad_req_types` is NULL, or has one of "null", "write" and "add": for all arguments if
/// the length is 0, and otherwise for each name or, with no names, each argument. A gradient is NULL for "null".
///
/// The executor takes the auxiliary states and the `shared_arg_name_list` from `shared_exec_handle`, unless that is
/// NULL. Unless `*shared_buffer_len` is -1, any other argument views the shared buffer of its name if that is large
/// enough. The updated lists then have all buffers, old and new, with new handles.
///
/// All arrays are dense and on one device, so the storage types and the groups of contexts have no effect.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXExecutorSimpleBindEx64(
    symbol_handle: SymbolHandle,
    dev_type: c_int,
    dev_id: c_int,
    num_g2c_keys: u32,
    g2c_keys: *mut StrPtr,
    g2c_dev_types: *const c_int,
    g2c_dev_ids: *const c_int,
    provided_grad_req_list_len: u32,
    provided_grad_req_names: *mut StrPtr,
    provided_grad_req_types: *mut StrPtr,
    num_provided_arg_shapes: u32,
    provided_arg_shape_names: *mut StrPtr,
    provided_arg_shape_data: *const i64,
    provided_arg_shape_idx: *const u32,
    num_provided_arg_dtypes: u32,
    provided_arg_dtype_names: *mut StrPtr,
    provided_arg_dtypes: *const c_int,
    num_provided_arg_stypes: u32,
    provided_arg_stype_names: *mut StrPtr,
    provided_arg_stypes: *const c_int,
    num_shared_arg_names: u32,
    shared_arg_name_list: *mut StrPtr,
    shared_buffer_len: *mut c_int,
    shared_buffer_name_list: *mut StrPtr,
    shared_buffer_handle_list: *mut NDArrayHandle,
    updated_shared_buffer_name_list: OutPtr<*mut *const c_char>,
    updated_shared_buffer_handle_list: OutPtr<*mut NDArrayHandle>,
    num_in_args: OutPtr<u32>,
    in_args: OutPtr<*mut NDArrayHandle>,
    arg_grads: OutPtr<*mut NDArrayHandle>,
    num_aux_states: OutPtr<u32>,
    aux_states: OutPtr<*mut NDArrayHandle>,
    shared_exec_handle: ExecutorHandle,
    out: OutPtr<ExecutorHandle>,
) -> c_int {
    let _ = (num_g2c_keys, g2c_keys, g2c_dev_types, g2c_dev_ids);
    let _ = (num_provided_arg_stypes, provided_arg_stype_names, provided_arg_stypes);
    // SAFETY: each list is NULL or has as many items as its count says, and `shared_buffer_len` is NULL or writable.
    guard(|| unsafe {
        let results = BindResults::new([num_in_args, num_aux_states], [in_args, arg_grads, aux_states], out)?;
        let buffer_count = pointer(shared_buffer_len, "shared_buffer_len")?;
        let (mut buffers, mut updated) = (None, None);
        if let Ok(count) = u32::try_from(buffer_count.read()) {
            let names = texts(shared_buffer_name_list, count, "shared_buffer_name_list")?.into_iter().map(String::from);
            let given = arrays(list(shared_buffer_handle_list, count, "shared_buffer_handle_list")?, "shared buffer")?;
            buffers = Some(names.zip(given).collect());
            let names = updated_shared_buffer_name_list.check("updated_shared_buffer_name_list")?;
            updated = Some((names, updated_shared_buffer_handle_list.check("updated_shared_buffer_handle_list")?));
        }
        let other = (!shared_exec_handle.is_null()).then(|| EXECUTORS.get(shared_exec_handle)).transpose()?;
        let parameters =
            texts(shared_arg_name_list, num_shared_arg_names, "shared_arg_name_list")?.into_iter().collect();
        let mut sharing = Sharing { executor: other.as_deref(), parameters, buffers };
        let request = ArrayRequest {
            shapes: named_shapes(
                num_provided_arg_shapes,
                provided_arg_shape_names,
                provided_arg_shape_data,
                provided_arg_shape_idx,
            )?,
            dtypes: (!provided_arg_dtypes.is_null())
                .then(|| named_dtypes(num_provided_arg_dtypes, provided_arg_dtype_names, provided_arg_dtypes))
                .transpose()?,
            has_gradient: &gradient_requests(
                provided_grad_req_list_len,
                provided_grad_req_names,
                provided_grad_req_types,
            )?,
        };
        let executor =
            Executor::allocate(graph_of(symbol_handle)?, Context::new(dev_type, dev_id)?, &request, &mut sharing)?;
        keep(result_buffer!(), |kept| {
            let (names, buffers): (Vec<_>, Vec<_>) = sharing.buffers.into_iter().flatten().unzip();
            let (count, names) = kept.texts(names)?;
            let handles = results.set(kept, executor, buffers)?;
            if let Some((out_names, out_handles)) = updated {
                buffer_count.write(count as c_int);
                out_names.set(names);
                out_handles.set(handles);
            }
            Ok(())
        })
    })
}

/// Makes an executor like `shared_exec` for other shapes of some arguments. The two share their weights, and what ONNX
/// Runtime has prepared. An array that shrinks becomes a view of the old one, and the results are as for
/// `MXExecutorSimpleBindEx64`.
///
/// An array that the outputs need may grow only with `allow_up_sizing`, and is then new and holds zeros. Its shape may
/// change without being given only with `partial_shaping`. The groups of contexts have no effect.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXExecutorReshapeEx(
    partial_shaping: c_int,
    allow_up_sizing: c_int,
    dev_type: c_int,
    dev_id: c_int,
    num_map_keys: u32,
    map_keys: *mut StrPtr,
    map_dev_types: *const c_int,
    map_dev_ids: *const c_int,
    num_provided_arg_shapes: u32,
    provided_arg_shape_names: *mut StrPtr,
    provided_arg_shape_data: *const c_int,
    provided_arg_shape_idx: *const u32,
    num_in_args: OutPtr<u32>,
    in_args: OutPtr<*mut NDArrayHandle>,
    arg_grads: OutPtr<*mut NDArrayHandle>,
    num_aux_states: OutPtr<u32>,
    aux_states: OutPtr<*mut NDArrayHandle>,
    shared_exec: ExecutorHandle,
    out: OutPtr<ExecutorHandle>,
) -> c_int {
    let _ = (num_map_keys, map_keys, map_dev_types, map_dev_ids);
    guard(|| {
        let results = BindResults::new([num_in_args, num_aux_states], [in_args, arg_grads, aux_states], out)?;
        // SAFETY: the lists are NULL, or have that many names and shapes.
        let shapes = unsafe {
            named_shapes(
                num_provided_arg_shapes,
                provided_arg_shape_names,
                provided_arg_shape_data,
                provided_arg_shape_idx,
            )
        }?;
        let allowed = Reshaping { is_partial: partial_shaping != 0, may_grow: allow_up_sizing != 0 };
        let executor = EXECUTORS.get(shared_exec)?.reshaped(Context::new(dev_type, dev_id)?, &shapes, allowed)?;
        keep(result_buffer!(), |kept| results.set(kept, executor, Vec::new())).map(drop)
    })
}

/// Computes the outputs from what the bound arrays hold. `is_train` must be 0. The order of the run is as for
/// `MXModelRun`.
#[unsafe(no_mangle)]
pub extern "C" fn MXExecutorForward(handle: ExecutorHandle, is_train: c_int) -> c_int {
    guard_as(Category::Operator, || {
        let (executor, _activity) = (EXECUTORS.get(handle)?, Activity::begin("MXExecutorForward"));
        let advice = "pass is_train=False, or bind a Module with for_training=False";
        ensure!(is_train == 0, Unsupported, "mxbridge has no training mode; for inference, {advice}");
        executor.forward()
    })
}

/// Gives a new handle for each output, which the caller frees. Each run writes the same arrays, and they hold zeros
/// before the first. The list is valid until this thread calls this function again.
#[unsafe(no_mangle)]
pub extern "C" fn MXExecutorOutputs(
    handle: ExecutorHandle,
    out_size: OutPtr<u32>,
    out: OutPtr<*mut NDArrayHandle>,
) -> c_int {
    guard(|| {
        let (out_size, out, executor) = (out_size.check("out_size")?, out.check("out")?, EXECUTORS.get(handle)?);
        let outputs = executor.outputs.iter().map(|output| Some(output.clone().into())).collect();
        out.set(keep(result_buffer!(), |kept| kept.handles(&ARRAYS, outputs))?);
        out_size.set(executor.outputs.len() as u32);
        Ok(())
    })
}

/// As `MXSymbolPrint`, for the executor's symbol, with the size of its outputs.
#[unsafe(no_mangle)]
pub extern "C" fn MXExecutorPrint(handle: ExecutorHandle, out_str: OutPtr<*const c_char>) -> c_int {
    let text = || keep_text(result_buffer!(), EXECUTORS.get(handle)?.to_text());
    guard(|| out_str.set_with("out_str", text))
}

/// Frees an executor. Its arrays live for as long as they have handles. NULL is allowed.
#[unsafe(no_mangle)]
pub extern "C" fn MXExecutorFree(handle: ExecutorHandle) -> c_int {
    guard(|| EXECUTORS.free(handle))
}
