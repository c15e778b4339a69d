//! Sorting, and the greatest or least elements of each line. NaN is above every number, and ties keep their order.

use super::call::{Call, new_array};
use super::infer::{ArrayType, InputType, Inputs};
use super::operator::{DATA, Dialect};
use super::parameters::parameters;
use super::parse::choice;
use super::{Registry, launch, pick, staging};
use crate::context::Context;
use crate::dtype::Scalar;
use crate::error::{Result, ensure};
use crate::kernels::{self, Element, OutOfBounds, working_type};
use crate::layout::Dims;
use crate::ndarray::Dense;

pub fn declare(ops: &mut Registry) {
    ops.declare("sort _npi_sort", "A copy that is sorted along an axis.", &[DATA])
        .packed("_npi.sort(@, axis, is_ascend)")
        .python("sort")
        .runs_on_host()
        .infer(|sort: &Sort, inputs| Ok(inputs.get(0).with_shape(&sort.lines(inputs.get(0))?.0)))
        .run(Sort::run);

    ops.declare("argsort _npi_argsort", "The indices that would sort the input along an axis.", &[DATA])
        .packed("_npi.argsort(@, axis, is_ascend, dtype)")
        .also("_numpy_argsort")
        .default("dtype", "None")
        .python("argsort")
        .runs_on_host()
        .infer(|argsort: &Argsort, inputs| {
            let shape = argsort.sort.lines(inputs.get(0))?.0;
            Ok(ArrayType { shape, scalar: inputs.index_dtype(argsort.dtype, Scalar::Int64)? })
        })
        .run(Argsort::run);

    ops.declare("topk _npx_topk", "The `k` greatest elements along an axis, or their indices, in order.", &[DATA])
        .packed("_npx.topk(@, axis, k, ret_typ, is_ascend, dtype)")
        .also("_numpy_topk")
        .python_by_hand("topk")
        .default("dtype", "None")
        .runs_on_host()
        .outputs(|top: &TopK, _| Ok(if top.ret_typ == Returned::Both { 2 } else { 1 }))
        .infer(TopK::infer)
        .run(TopK::run);
}

#[derive(Clone, Copy, PartialEq)]
pub enum Returned {
    Both,
    Indices,
    Mask,
    Value,
}

choice!(Returned { "both" => Both, "indices" => Indices, "mask" => Mask, "value" => Value });

parameters! {
    struct Sort {
        /// The axis to sort along. None flattens the input.
        axis: Option<i64> = "-1",
        /// Whether the least element comes first.
        is_ascend: bool = "1",
    }

    struct Argsort {
        sort: Sort,
        /// The dtype of the indices. None is the output's, or int64.
        dtype: Option<Scalar> = "float32",
    }

    struct TopK {
        /// The axis to search. None flattens the input.
        axis: Option<i64> = "-1",
        /// How many elements to find. In MXNet's dialects, less than 1 is all.
        k: i64 = "1",
        /// The result: "indices", "value", "both" of those with the values first, or a "mask" that is 1 at them.
        ret_typ: Returned = "indices",
        /// Whether to find the least elements instead.
        is_ascend: bool = "0",
        /// The dtype of the indices. None is the output's, or int64.
        dtype: Option<Scalar> = "float32",
    }
}

impl Sort {
    /// The shape that is sorted, and the axis along which.
    fn lines(&self, data: InputType) -> Result<(Dims, usize)> {
        data.computable()?.flattened_unless(self.axis)
    }

    fn run(&self, call: &Call) -> Result<()> {
        let ((shape, axis), is_ascending) = (self.lines(call.input_type(0))?, self.is_ascend);
        let (data, working) = (call.dense(0)?.reshape_or_copy(&shape)?, working_type(call.results[0].scalar));
        call.write(|out| {
            staging::along_axis(axis, (&data, working), (out, working), move |data, out| {
                kernels::sort(data, out, is_ascending)
            })
        })
    }
}

/// Fills `out` with the indices, along `axis`, of the elements that sort first. Its dtype must hold them.
fn first_positions(data: &Dense, axis: usize, is_ascending: bool, out: &Dense) -> Result<()> {
    staging::along_axis(axis, (data, working_type(data.scalar()?)), (out, Scalar::Int64), move |data, out| {
        kernels::first_positions(data, out, is_ascending)
    })
}

impl Argsort {
    fn run(&self, call: &Call) -> Result<()> {
        let (shape, axis) = self.sort.lines(call.input_type(0))?;
        let data = call.dense(0)?.reshape_or_copy(&shape)?;
        staging::with_exact_indices(call, shape[axis], |call| {
            call.write(|out| first_positions(&data, axis, self.sort.is_ascend, out))
        })
    }
}

impl TopK {
    /// The shape that is searched, the axis along which, and the shape of what is found.
    fn lines(&self, dialect: Dialect, data: InputType) -> Result<(Dims, usize, Dims)> {
        let (shape, axis) = data.computable()?.flattened_unless(self.axis)?;
        let (mut found, extent) = (shape.clone(), shape[axis]);
        ensure!(self.k <= extent, Value, "k is {}, but the axis has only {extent} elements", self.k);
        found[axis] = if self.k > 0 || dialect == Dialect::NumPy { self.k } else { extent };
        ensure!(found[axis] >= 0, Value, "k is {}, but it cannot be negative", self.k);
        Ok((shape, axis, found))
    }

    fn infer(&self, inputs: &Inputs) -> Result<ArrayType> {
        let (data, shape) = (inputs.get(0), self.lines(inputs.dialect(), inputs.get(0))?.2);
        Ok(match (self.ret_typ, inputs.output) {
            (Returned::Mask, _) => data.same(),
            (Returned::Value | Returned::Both, 0) => data.with_shape(&shape),
            _ => ArrayType { shape, scalar: inputs.index_dtype(self.dtype, Scalar::Int64)? },
        })
    }

    fn run(&self, call: &Call) -> Result<()> {
        call.check_outputs()?;
        let ((shape, axis, found), scalar) =
            (self.lines(call.dialect(), call.input_type(0))?, call.input_type(0).scalar);
        let data = staging::aligned(call.dense(0)?, scalar)?.reshape_or_copy(&shape)?;
        let on_host = |shape: &[i64], scalar, compute: &dyn Fn(&Dense) -> Result<()>| {
            new_array(shape, scalar, Context::CPU, compute)
        };
        let indices = on_host(&found, Scalar::Int64, &|to| first_positions(&data, axis, self.is_ascend, to))?;
        let values = || on_host(&found, scalar, &|to| pick::along_axis(&data, axis, &indices, OutOfBounds::Raise, to));
        let narrowed = |to| on_host(&found, to, &|to| staging::copy_indices(&indices, shape[axis], to));
        let results = match self.ret_typ {
            Returned::Value => vec![values()?],
            Returned::Indices => vec![narrowed(call.results[0].scalar)?],
            Returned::Both => vec![values()?, narrowed(call.results[1].scalar)?],
            Returned::Mask => {
                let ones = on_host(&found, scalar, &|to| launch::fill(Element::new(1), to))?;
                let zeros = Dense::zeros(&[], scalar, Context::CPU)?.broadcast_to(&shape)?;
                let mask = on_host(&shape, scalar, &|to| pick::replace_along_axis(&zeros, axis, &indices, &ones, to))?;
                vec![mask.reshape(call.input_type(0).shape)?]
            }
        };
        let write = |(index, result)| call.write_output(index, call.context(), |out| launch::copy(result, out));
        results.iter().enumerate().try_for_each(write)
    }
}
