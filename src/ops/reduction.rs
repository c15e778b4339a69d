//! Reductions. As in MXNet, a result with no axis left has shape `(1,)`.

use super::call::Call;
use super::infer::{ArrayType, InputType, Inputs, check_computable};
use super::operator::{DATA, Rules};
use super::parameters::{Parameters, parameters};
use super::{Operator, Registry, launch, sparse};
use crate::dtype::Scalar;
use crate::error::{Result, bail, ensure};
use crate::kernels::{self, Reduction};
use crate::layout::{Dims, Tuple};
use crate::ndarray::Dense;

pub fn declare(registry: &mut Registry) {
    for (names, about, kind, python) in [
        ("sum sum_axis _sparse_sum", "The sum.", Reduction::Sum, "sum"),
        ("mean _sparse_mean", "The mean.", Reduction::Mean, "mean"),
        ("max max_axis", "The greatest element.", Reduction::Max, "max"),
        ("min min_axis", "The least element.", Reduction::Min, "min"),
    ] {
        registry.add(reduction(names, about, move |over: &OverAxes, data| over.plan(kind, data)).python(python));
    }

    registry.add(
        reduction("norm _npx_norm _sparse_norm", "The L1 or L2 norm.", Norm::plan)
            .python("norm")
            .python_fixes("out_dtype", "None"),
    );

    for (name, about, kind) in [
        ("argmax", "The index of the first greatest element.", Reduction::ArgMax),
        ("argmin", "The index of the first least element.", Reduction::ArgMin),
    ] {
        registry.add(reduction(name, about, move |search: &Search, data| search.plan(kind, data)).python(name));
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

/// The set of `axes`, or with `exclude` of the other axes. No axes at all stand for every axis, either way.
fn reduced_axes(data: InputType, axes: Option<&[i64]>, exclude: bool) -> Result<u64> {
    let named = data.axis_set(axes.unwrap_or_default())?;
    Ok(if exclude || named == 0 { !named } else { named })
}

impl OverAxes {
    fn plan(&self, kind: Reduction, data: InputType) -> Result<Plan> {
        let axes = reduced_axes(data, self.axis.as_deref(), self.exclude)?;
        Ok(Plan { kind, axes, keepdims: self.keepdims, out_dtype: None })
    }
}

impl Norm {
    fn plan(&self, data: InputType) -> Result<Plan> {
        let kind = match self.ord {
            1 => Reduction::Norm1,
            2 => Reduction::Norm2,
            other => bail!(Value, "ord is {other}, but it must be 1 or 2"),
        };
        let axes = reduced_axes(data, self.axis.as_deref(), false)?;
        Ok(Plan { kind, axes, keepdims: self.keepdims, out_dtype: self.out_dtype })
    }
}

impl Search {
    fn plan(&self, kind: Reduction, data: InputType) -> Result<Plan> {
        let axes = reduced_axes(data, Some(self.axis.as_slice()), false)?;
        Ok(Plan { kind, axes, keepdims: self.keepdims, out_dtype: None })
    }
}

fn reduction<P: Parameters>(
    names: &'static str,
    about: &str,
    plan: impl Fn(&P, InputType) -> Result<Plan> + Copy + Send + Sync + 'static,
) -> Operator<Rules<P>> {
    let infer = move |parameters: &P, inputs: &Inputs| plan(parameters, inputs.get(0))?.infer(inputs);
    let run = move |parameters: &P, call: &Call| {
        let Plan { kind, axes, .. } = plan(parameters, call.input_type(0))?;
        call.write(|out| reduce_dense(kind, call.dense(0)?, axes, out))
    };
    Operator::new(names, about, &[DATA], infer, run).runs_on_host().sparse(move |parameters, call| {
        let Plan { kind, axes, .. } = plan(parameters, call.input_type(0))?;
        sparse::reduction::reduce(call, kind, axes)
    })
}

impl Plan {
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
