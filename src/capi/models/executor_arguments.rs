//! Reads the arguments, and writes the results, of the functions that make an executor with new arrays.

use std::collections::HashMap;

use super::executors::{EXECUTORS, ExecutorHandle};
use super::{shapes, texts};
use crate::capi::args::{Out, OutPtr, StrPtr};
use crate::capi::returned::Kept;
use crate::capi::tables::ARRAYS;
use crate::capi::types::NDArrayHandle;
use crate::error::{Result, ensure};
use crate::graph::PartialShape;
use crate::inference::Executor;
use crate::ndarray::{Array, NDArray};

/// # Safety
///
/// The lists must be NULL, or hold `count` names and their shapes as [`shapes`] reads them.
pub unsafe fn named_shapes<'a, E: Copy + Into<i64>>(
    count: u32,
    names: *const StrPtr<'a>,
    extents: *const E,
    starts: *const u32,
) -> Result<HashMap<&'a str, PartialShape>> {
    // SAFETY: this function requires the same.
    unsafe {
        let names = texts(names, count, "provided_arg_shape_names")?;
        let shapes = shapes(count, (starts, "provided_arg_shape_idx"), (extents, "provided_arg_shape_data"))?;
        Ok(names.into_iter().zip(shapes).collect())
    }
}

/// The checked pointers through which a new executor and its arrays are returned.
pub struct BindResults<'call> {
    /// For the arguments and the auxiliary states.
    counts: [Out<'call, u32>; 2],
    /// For the arguments, their gradients and the auxiliary states.
    lists: [Out<'call, *mut NDArrayHandle>; 3],
    executor: Out<'call, ExecutorHandle>,
}

impl<'call> BindResults<'call> {
    pub fn new(
        [num_in_args, num_aux_states]: [OutPtr<'call, u32>; 2],
        [in_args, arg_grads, aux_states]: [OutPtr<'call, *mut NDArrayHandle>; 3],
        out: OutPtr<'call, ExecutorHandle>,
    ) -> Result<Self> {
        Ok(Self {
            counts: [num_in_args.check("num_in_args")?, num_aux_states.check("num_aux_states")?],
            lists: [in_args.check("in_args")?, arg_grads.check("arg_grads")?, aux_states.check("aux_states")?],
            executor: out.check("out")?,
        })
    }

    /// Sets every result, and returns a list of new handles for the shared `buffers`. It makes all handles or none.
    pub fn set(self, kept: &mut Kept, executor: Executor, buffers: Vec<Array>) -> Result<*mut NDArrayHandle> {
        let (arguments, gradients): (Vec<_>, Vec<_>) =
            executor.arguments().map(|(array, gradient)| (Some(array), gradient)).unzip();
        let states: Vec<_> = executor.auxiliary_states().map(Some).collect();
        let lengths = [arguments.len(), gradients.len(), states.len()];
        let all = [arguments, gradients, states, buffers.iter().map(Some).collect()].concat();
        let slot = EXECUTORS.reserve()?;
        let mut next =
            kept.handles(&ARRAYS, all.into_iter().map(|array| array.cloned().map(NDArray::from)).collect())?;
        for (out, length) in self.lists.into_iter().zip(lengths) {
            out.set(next);
            next = next.wrapping_add(length);
        }
        self.counts.into_iter().zip(&lengths[1..]).for_each(|(out, &length)| out.set(length as u32));
        self.executor.set(slot.fill(executor).into());
        Ok(next)
    }
}

/// Says whether an argument, by its position and its name, is to have a gradient.
///
/// # Safety
///
/// Each list must be NULL, or hold `count` items, and `requests` at least one.
pub unsafe fn gradient_requests<'a>(
    count: u32,
    names: *const StrPtr<'a>,
    requests: *const StrPtr<'a>,
) -> Result<impl Fn(usize, &str) -> bool> {
    // A count of 0 with no names means that one request serves all arguments.
    let name_count = if names.is_null() { 0 } else { count };
    let request_count = match requests.is_null() {
        true => 0,
        false => count.max(names.is_null().into()),
    };
    // SAFETY: this function requires the same.
    let (names, requests) = unsafe {
        (
            texts(names, name_count, "provided_grad_req_names")?,
            texts(requests, request_count, "provided_grad_req_types")?,
        )
    };
    for request in &requests {
        ensure!(["null", "write", "add"].contains(request), Value, "grad_req is {request:?}; use null, write or add");
    }
    let positions: HashMap<_, _> = names.into_iter().zip(0..).collect();
    Ok(move |argument: usize, name: &str| {
        let position = if positions.is_empty() {
            Some(if count == 0 { 0 } else { argument })
        } else {
            positions.get(name).copied()
        };
        position.and_then(|position| requests.get(position)).is_some_and(|request| *request != "null")
    })
}
