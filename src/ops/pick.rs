//! Operators between indices and single elements: `pick`, `one_hot` and their older forms.

use super::call::Call;
use super::indexing::mode_in;
use super::infer::{ArrayType, InputType, Inputs, check_computable};
use super::operator::{DATA, Dialect, Input, LHS, input};
use super::parameters::parameters;
use super::promotion::convert_number;
use super::{Registry, launch, staging};
use crate::dtype::Scalar;
use crate::error::{Result, ensure, error};
use crate::kernels::{self, Element, OutOfBounds, Selection};
use crate::layout::{Dims, Tuple};
use crate::ndarray::Dense;

const INDICES: Input = input("indices", "The position of the 1 on each line. In Python, -1 is the last.");

pub fn declare(ops: &mut Registry) {
    let index = input("index", "The index on each line: the input's shape, without the axis or with extent 1 there.");
    ops.declare("pick _npx_pick choose_element_0index", "One element of each line along an axis.", &[DATA, index])
        .packed("_npx.pick(@, @, axis, mode, keepdims)")
        .also("_numpy_pick")
        .default("mode", "raise")
        .python("pick")
        .runs_on_host()
        .infer(Pick::infer)
        .run(Pick::run);

    let inputs = [LHS, input("mhs", "The new value for each row."), input("rhs", "Its column.")];
    ops.declare("fill_element_0index", "The matrix `lhs`, with one element of each row replaced.", &inputs)
        .runs_on_host()
        .infer(|(), inputs| {
            let lhs = inputs.get(0);
            one_for_each_row(inputs.get(1).with_dtype_of(lhs)?, lhs)?;
            one_for_each_row(inputs.get(2).computable()?, lhs).map(|()| lhs.same())
        })
        .run(|(), call| {
            let (lhs, column) = (call.dense(0)?, [call.dense(0)?.shape()[0], 1]);
            let [values, indices] = [call.dense(1)?.reshape(&column)?, call.dense(2)?.reshape(&column)?];
            call.write(|out| replace_along_axis(lhs, 1, &indices, &values, out))
        });

    ops.declare("one_hot _npx_one_hot", "A new last axis that is 1 at each index, and 0 elsewhere.", &[INDICES])
        .packed("_npx.one_hot(@, depth, on_value, off_value, dtype)")
        .also("_numpy_one_hot")
        .python("one_hot")
        .runs_on_host()
        .infer(|hot: &OneHot, inputs| {
            ensure!(hot.depth >= 0, Value, "depth is {}, but it cannot be negative", hot.depth);
            let shape = inputs.get(0).computable()?.shape.iter().copied().chain([hot.depth]).collect();
            Ok(ArrayType { shape, scalar: check_computable(hot.dtype, "the output")? })
        })
        .run(|hot, call| {
            let mode = if call.dialect() == Dialect::Nd { OutOfBounds::Skip } else { OutOfBounds::FromEnd };
            one_hot(call, mode, [hot.off_value, hot.on_value])
        });

    let inputs = [input("lhs", INDICES.about), input("rhs", "A matrix of the result's shape and dtype.")];
    ops.declare("_onehot_encode", "`one_hot`, as wide as another matrix.", &inputs)
        .runs_on_host()
        .infer(|(), inputs| {
            one_for_each_row(inputs.get(0).computable()?, inputs.get(1).computable()?).map(|()| inputs.get(1).same())
        })
        .run(|(), call| one_hot(call, OutOfBounds::Skip, [0, 1].map(Element::new)));
}

parameters! {
    struct Pick {
        /// The axis that the indices are on.
        axis: Option<i64> = "-1",
        /// Keep that axis, with extent 1.
        keepdims: bool = "0",
        /// What an index out of bounds does: "clip", "wrap" or "raise".
        mode: OutOfBounds as "{'clip', 'wrap'}" = "clip",
    }

    struct OneHot {
        /// The extent of the new axis.
        depth: i64 as "long",
        /// The value at each index.
        on_value: Element = "1",
        /// The value elsewhere.
        off_value: Element = "0",
        /// The dtype of the result.
        dtype: Scalar = "float32",
    }
}

fn one_for_each_row(vector: InputType, matrix: InputType) -> Result<()> {
    ensure!(
        matrix.shape.len() == 2 && vector.shape == &matrix.shape[..1],
        Value,
        "{} has shape {} and {} has {}, but they must be a matrix and one element for each of its rows",
        matrix.name,
        Tuple(matrix.shape),
        vector.name,
        Tuple(vector.shape)
    );
    Ok(())
}

impl Pick {
    /// The axis, and the input's shape with extent 1 there.
    fn lines(&self, data: InputType) -> Result<(usize, Dims)> {
        let axis = data.axis(self.axis.ok_or_else(|| error!(Value, "axis cannot be None"))?)?;
        let mut shape = Dims::from_slice(data.shape);
        shape[axis] = 1;
        Ok((axis, shape))
    }

    fn infer(&self, inputs: &Inputs) -> Result<ArrayType> {
        let ((axis, kept), found) = (self.lines(inputs.get(0))?, inputs.get(1).computable()?.shape);
        let mut dropped = kept.clone();
        dropped.remove(axis);
        ensure!(
            found == &kept[..] || found == &dropped[..],
            Value,
            "index has shape {}, but it must have {} or {}",
            Tuple(found),
            Tuple(&dropped),
            Tuple(&kept)
        );
        Ok(inputs.get(0).with_shape(if self.keepdims || dropped.is_empty() { &kept } else { &dropped }))
    }

    fn run(&self, call: &Call) -> Result<()> {
        let ((axis, kept), mode) = (self.lines(call.input_type(0))?, mode_in(call.dialect(), self.mode));
        let indices = call.dense(1)?.reshape(&kept)?;
        call.write(|out| along_axis(call.dense(0)?, axis, &indices, mode, &out.reshape(&kept)?))
    }
}

/// Copies the elements of `data` whose index on `axis` is in `indices`. Its other axes are those of `data`.
pub fn along_axis(data: &Dense, axis: usize, indices: &Dense, mode: OutOfBounds, out: &Dense) -> Result<()> {
    staging::write_contiguous(out, |out| {
        launch::on_host(&[data, indices], out, move |inputs, out| {
            Selection::along_axis(inputs[0], axis, &inputs[1], mode).map(|selection| selection.gather(out))
        })
    })
}

/// Sets `out` to `data`, with `values` in place of what [`along_axis`] would select.
pub fn replace_along_axis(data: &Dense, axis: usize, indices: &Dense, values: &Dense, out: &Dense) -> Result<()> {
    launch::on_host(&[data, indices, &*values.contiguous_on(values.context())?], out, move |inputs, out| {
        let selection = Selection::along_axis(**out, axis, &inputs[1], OutOfBounds::Raise)?;
        kernels::copy(&inputs[0], out);
        selection.scatter(&inputs[2], out);
        Ok(())
    })
}

fn one_hot(call: &Call, mode: OutOfBounds, [off, on]: [Element; 2]) -> Result<()> {
    let convert = |value| convert_number(call.dialect(), value, call.results[0].scalar);
    let values = [convert(off)?, convert(on)?];
    call.write(|out| {
        staging::write_contiguous(out, |out| {
            launch::on_host(&[call.dense(0)?], out, move |indices, out| {
                kernels::one_hot(&indices[0], mode, values, out)
            })
        })
    })
}
