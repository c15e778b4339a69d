//! Reductions. As in MXNet, a result with no axis left has shape `(1,)`.

use super::declaration::Declaration;
use super::infer::{ArrayType, InputType, Inputs, check_computable};
use super::operator::DATA;
use super::parameters::{Parameters, parameters};
use super::{Registry, launch, sparse};
use crate::dtype::Scalar;
use crate::error::{Result, ensure};
use crate::kernels::{self, Reduction};
use crate::layout::{Dims, Tuple};
use crate::ndarray::Dense;

pub fn declare(ops: &mut Registry) {
    for (names, about, kind, python) in [
        ("sum sum_axis _sparse_sum", "The sum.", Reduction::Sum, "sum"),
        ("mean _sparse_mean", "The mean.", Reduction::Mean, "mean"),
        ("max max_axis", "The greatest element.", Reduction::Max, "max"),
        ("min min_axis", "The least element.", Reduction::Min, "min"),
    ] {
        finish(ops.declare(names, about, &[DATA]).python(python), move |over: &OverAxes, data| {
            Plan::new(kind, data, over.axis.as_deref(), over.exclude, over.keepdims)
        });
    }

    let norm = ops.declare("norm _npx_norm _sparse_norm", "The L1 or L2 norm.", &[DATA]);
    finish(norm.python("norm").python_fixes("out_dtype", "None"), |norm: &Norm, data| {
        ensure!(matches!(norm.ord, 1 | 2), Value, "ord is {}, but it must be 1 or 2", norm.ord);
        let kind = if norm.ord == 1 { Reduction::Norm1 } else { Reduction::Norm2 };
        Ok(Plan { out_dtype: norm.out_dtype, ..Plan::new(kind, data, norm.axis.as_deref(), false, norm.keepdims)? })
    });

    for (name, about, kind) in [
        ("argmax", "The index of the first greatest element.", Reduction::ArgMax),
        ("argmin", "The index of the first least element.", Reduction::ArgMin),
    ] {
        finish(ops.declare(name, about, &[DATA]).python(name), move |search: &Search, data| {
            Plan::new(kind, data, Some(search.axis.as_slice()), false, search.keepdims)
        });
    }
}

parameters! {
    struct OverAxes {
        /// The axes to reduce. None or empty is all.
        axis: Option<Dims> = "None",
        /// Keep each reduced axis, with extent 1.
        keepdims: bool = "0",
        /// Reduce the axes that axis does not name.
        exclude: bool = "0",
    }

    struct Norm {
        /// 1 sums the magnitudes, and 2 is the root of the sum of squares.
        ord: i64 = "2",
        /// The axes to reduce. None or empty is all.
        axis: Option<Dims> = "None",
        /// The dtype of the result. None is the input's.
        out_dtype: Option<Scalar> = "None",
        /// Keep each reduced axis, with extent 1.
        keepdims: bool = "0",
    }

    struct Search {
        /// The axis to search. None flattens the input.
        axis: Option<i64> = "None",
        /// Keep the searched axis, with extent 1.
        keepdims: bool = "0",
    }
}

/// What a reduction's parameters ask for, for one input.
struct Plan {
    kind: Reduction,
    /// A bit for each reduced axis.
    axes: u64,
    keepdims: bool,
    /// `None` for the input's dtype.
    out_dtype: Option<Scalar>,
}

/// Ends the declaration of a reduction, whose rules all follow from `plan`.
fn finish<P: Parameters + 'static>(
    declaration: Declaration<P>,
    plan: impl Fn(&P, InputType) -> Result<Plan> + Copy + Send + Sync + 'static,
) {
    declaration
        .runs_on_host()
        .infer(move |parameters, inputs| plan(parameters, inputs.get(0))?.infer(inputs))
        .sparse(move |parameters, call| {
            let Plan { kind, axes, .. } = plan(parameters, call.input_type(0))?;
            sparse::reduction::reduce(call, kind, axes)
        })
        .run(move |parameters, call| {
            let Plan { kind, axes, .. } = plan(parameters, call.input_type(0))?;
            call.write(|out| reduce_dense(kind, call.dense(0)?, axes, out))
        });
}

impl Plan {
    /// Reduces `axes`, or with `exclude` the other axes. No axes at all stand for every axis, either way.
    fn new(kind: Reduction, data: InputType, axes: Option<&[i64]>, exclude: bool, keepdims: bool) -> Result<Self> {
        let named = data.axis_set(axes.unwrap_or_default())?;
        Ok(Self { kind, axes: if exclude || named == 0 { !named } else { named }, keepdims, out_dtype: None })
    }

    fn infer(&self, inputs: &Inputs) -> Result<ArrayType> {
        let (data, mut shape) = (inputs.get(0).computable()?, Dims::new());
        for (axis, &extent) in data.shape.iter().enumerate() {
            if self.axes >> axis & 1 == 0 {
                shape.push(extent);
                continue;
            }
            ensure!(
                extent > 0 || !self.kind.selects(),
                Value,
                "axis {axis} of shape {} is empty, so there is no element to choose",
                Tuple(data.shape)
            );
            if self.keepdims {
                shape.push(1);
            }
        }
        if shape.is_empty() && !self.keepdims {
            shape.push(1);
        }
        // MXNet gives an index in the input's dtype, which may not hold it. So a given output may have any dtype.
        let of_index = inputs.given_output.filter(|_| self.kind.finds_position()).map(|out| out.scalar);
        let scalar = self.out_dtype.or(of_index).unwrap_or(data.scalar);
        Ok(ArrayType { shape, scalar: check_computable(scalar, "the output")? })
    }
}

pub fn reduce_dense(reduction: Reduction, data: &Dense, axes: u64, out: &Dense) -> Result<()> {
    launch::on_host(&[data], out, move |inputs, out| {
        kernels::reduce(reduction, &inputs[0], axes, out);
        Ok(())
    })
}
