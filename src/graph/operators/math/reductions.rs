//! Sums, extremes, norms and statistics along axes.

use super::dtypes::{default_float, is_numpy, precise, promote, working};
use super::formulas::{divide, is_nan, replace_nan, to_bool};
use crate::error::bail;
use crate::graph::operators::prelude::*;
use crate::layout::Dims;
use crate::ops::operator::Dialect;
use crate::ops::promotion;

const LEGACY: &str = "axis=None keepdims=0 exclude=0";
const NUMPY: &str = "axis=None keepdims=0 dtype=None initial=None";
const PLAIN: &str = "axis=None keepdims=0";
const VARIANCE: &str = "axis=None keepdims=0 dtype=None ddof=0";

pub fn declare(ops: &mut Registry) {
    ops.declare("sum sum_axis", LEGACY, |op| legacy(op, |axes, x| axes.reduce("ReduceSum", x))).takes_empty();
    ops.declare("mean", LEGACY, |op| {
        op.note_truncation(op.input(0)?.0.dtype);
        legacy(op, Axes::mean)
    });
    ops.declare("prod", LEGACY, |op| legacy(op, |axes, x| axes.reduce("ReduceProd", x)));
    ops.declare("max max_axis", LEGACY, |op| legacy(op, |axes, x| axes.extreme("ReduceMax", x)));
    ops.declare("min min_axis", LEGACY, |op| legacy(op, |axes, x| axes.extreme("ReduceMin", x)));
    ops.declare("nansum", LEGACY, |op| legacy(op, |axes, x| axes.reduce("ReduceSum", replace_nan(x, 0.0))));
    ops.declare("nanprod", LEGACY, |op| legacy(op, |axes, x| axes.reduce("ReduceProd", replace_nan(x, 1.0))));
    ops.declare("_square_sum", LEGACY, |op| legacy(op, |axes, x| axes.reduce("ReduceSumSquare", x)));
    ops.declare("norm _npx_norm", "ord=2 axis=None keepdims=0 out_dtype=None", legacy_norm);
    ops.declare("moments", "axes=None keepdims=0", moments).outputs(|_| Ok(Outputs::Numbered(2)));
    ops.declare("_contrib_allclose", "rtol=1e-5 atol=1e-8 equal_nan=1", all_close);

    ops.declare("_np_sum _npi_sum", NUMPY, |op| numpy(op, sum_dtype, |axes, x| axes.reduce("ReduceSum", x)))
        .takes_empty();
    ops.declare("_np_prod _np_product _npi_prod", NUMPY, |op| {
        numpy(op, sum_dtype, |axes, x| axes.reduce("ReduceProd", x))
    });
    ops.declare("_npi_mean", NUMPY, |op| numpy(op, default_float, Axes::mean));
    ops.declare("_np_max _np_amax _npi_max _npi_amax", NUMPY, |op| {
        numpy(op, |dtype| dtype, |axes, x| axes.extreme("ReduceMax", x))
    });
    ops.declare("_np_min _np_amin _npi_min _npi_amin", NUMPY, |op| {
        numpy(op, |dtype| dtype, |axes, x| axes.extreme("ReduceMin", x))
    });
    ops.declare("_np_all _npi_all", PLAIN, |op| all_or_any(op, "ReduceMin"));
    ops.declare("_np_any _np_sometrue _npi_any", PLAIN, |op| all_or_any(op, "ReduceMax"));
    ops.declare("_npi_var", VARIANCE, |op| of_variance(op, |variance| variance)).outputs(|_| Ok(Outputs::Named("var")));
    ops.declare("_npi_std", VARIANCE, |op| of_variance(op, |variance| variance.apply("Sqrt")))
        .outputs(|_| Ok(Outputs::Named("std")));
    ops.declare("_npi_norm", "ord=2 axis=None keepdims=0 flag=-1", numpy_norm).outputs(|_| Ok(Outputs::Numbered(1)));
    ops.declare("cumsum _np_cumsum _npi_cumsum", "axis=None dtype=None", cumulative_sum);
}

/// The axes that a reduction combines.
struct Axes {
    positions: Vec<usize>,
    /// The number of elements behind each result.
    count: Dim,
    keeps_axes: bool,
    /// The shape of the result.
    shape: Shape,
}

impl Axes {
    fn new(input: &Shape, positions: Vec<usize>, keeps_axes: bool) -> Self {
        let kept = || positions.iter().fold(input.clone(), |shape, &axis| shape.with(axis, 1));
        let shape = if keeps_axes { kept() } else { input.without(&positions) };
        Self { count: input.permuted(&positions).size(), positions, keeps_axes, shape }
    }

    /// In `mx.nd` an empty list means every axis, even with `exclude`.
    fn legacy(op: &Call, input: &Shape, parameter: &str, excludes: bool) -> Result<Self> {
        let named = input.axes(&op.ints(parameter)?)?;
        let positions = (0..input.len()).filter(|axis| named.is_empty() || named.contains(axis) != excludes);
        Ok(Self::new(input, positions.collect(), op.flag("keepdims")?))
    }

    fn numpy(op: &Call, input: &Shape) -> Result<Self> {
        let positions = match op.get::<Option<Dims>>("axis")? {
            Some(named) => input.axes(&named)?,
            None => (0..input.len()).collect(),
        };
        Ok(Self::new(input, positions, op.flag("keepdims")?))
    }

    fn reduce<'a>(&self, op_type: &'static str, x: Tensor<'a>) -> Tensor<'a> {
        match self.positions[..] {
            // Even over no axes, ReduceL1 must take magnitudes.
            [] => x.unsqueeze(&[0]).reduce(op_type, &[0], false),
            _ => x.reduce(op_type, &self.positions, self.keeps_axes),
        }
    }

    /// Applies ReduceMax or ReduceMin. ONNX Runtime's may pass over a NaN, which would hide it.
    fn extreme<'a>(&self, op_type: &'static str, x: Tensor<'a>) -> Tensor<'a> {
        let y = self.reduce(op_type, x);
        if !x.dtype.is_float() {
            return y;
        }
        let has_nan = to_bool(self.reduce("ReduceMax", is_nan(x).cast(Scalar::Uint8)));
        x.net.scalar(f64::NAN, x.dtype).only_where(has_nan, y)
    }

    fn mean<'a>(&self, x: Tensor<'a>) -> Tensor<'a> {
        if x.dtype.is_float() {
            return self.reduce("ReduceMean", x);
        }
        divide(self.reduce("ReduceSum", x.cast(Scalar::Int64)), x.net.extent(&self.count))
    }

    fn variance<'a>(&self, x: Tensor<'a>, ddof: f64) -> Tensor<'a> {
        let squares = self.reduce("ReduceSumSquare", x - x.reduce("ReduceMean", &self.positions, true));
        squares / (x.net.extent(&self.count).cast(x.dtype) - ddof)
    }

    /// Adds an output. In `mx.nd` a single number has the shape (1,).
    fn output<'a>(&self, op: &Call<'a>, y: Tensor<'a>) -> Result<()> {
        if self.shape.is_empty() && !is_numpy(op) {
            return op.output(y.unsqueeze(&[0]), shape![1]);
        }
        op.output(y, self.shape.clone())
    }
}

fn sum_dtype(dtype: Scalar) -> Scalar {
    promotion::of_total(Dialect::Np, dtype)
}

fn legacy<'a>(op: &Call<'a>, function: impl FnOnce(&Axes, Tensor<'a>) -> Tensor<'a>) -> Result<()> {
    let (x, shape) = op.input(0)?;
    let axes = Axes::legacy(op, &shape, "axis", op.flag("exclude")?)?;
    axes.output(op, x.via(precise(x.dtype)?, |x| function(&axes, x)))
}

/// The parameter `dtype`, or else the default.
fn result_dtype(op: &Call, default: Scalar) -> Result<Scalar> {
    let dtype = op.get::<Option<Scalar>>("dtype")?.unwrap_or(default);
    working(dtype).map(|_| dtype)
}

fn numpy<'a>(
    op: &Call<'a>,
    default_dtype: fn(Scalar) -> Scalar,
    function: impl FnOnce(&Axes, Tensor<'a>) -> Tensor<'a>,
) -> Result<()> {
    if op.get::<Option<f64>>("initial")?.is_some() {
        return Err(op.refuse("initial", "None, as in MXNet"));
    }
    let (x, shape) = op.input(0)?;
    let (axes, dtype) = (Axes::numpy(op, &shape)?, result_dtype(op, default_dtype(x.dtype))?);
    axes.output(op, function(&axes, x.cast(precise(promote(x.dtype, dtype))?)).cast(dtype))
}

/// ReduceMin gives `all`, and ReduceMax gives `any`.
fn all_or_any(op: &Call, op_type: &'static str) -> Result<()> {
    let (x, shape) = op.input(0)?;
    let axes = Axes::numpy(op, &shape)?;
    axes.output(op, axes.reduce(op_type, to_bool(x).cast(Scalar::Int32)).compare("Greater", 0.0))
}

fn moments(op: &Call) -> Result<()> {
    let (x, shape) = op.input(0)?;
    op.check_float(0, x)?;
    let (axes, wide) = (Axes::legacy(op, &shape, "axes", false)?, x.cast(precise(x.dtype)?));
    [axes.mean(wide), axes.variance(wide, 0.0)].into_iter().try_for_each(|y| axes.output(op, y.cast(x.dtype)))
}

fn of_variance<'a>(op: &Call<'a>, from_variance: impl FnOnce(Tensor<'a>) -> Tensor<'a>) -> Result<()> {
    let (x, shape) = op.input(0)?;
    let (axes, dtype) = (Axes::numpy(op, &shape)?, result_dtype(op, default_float(x.dtype))?);
    let wide = x.cast(precise(default_float(promote(x.dtype, dtype)))?);
    axes.output(op, from_variance(axes.variance(wide, op.int("ddof")? as f64)).cast(dtype))
}

fn legacy_norm(op: &Call) -> Result<()> {
    let op_type = match op.int("ord")? {
        1 => "ReduceL1",
        2 => "ReduceL2",
        _ => return Err(op.refuse("ord", "1 or 2")),
    };
    let (x, shape) = op.input(0)?;
    let (axes, dtype) = (Axes::legacy(op, &shape, "axis", false)?, op.get::<Option<Scalar>>("out_dtype")?);
    let dtype = dtype.unwrap_or(x.dtype);
    op.note_truncation(dtype);
    let wide = if x.dtype.is_float() && dtype != Scalar::Float64 { precise(x.dtype)? } else { Scalar::Float64 };
    axes.output(op, axes.reduce(op_type, x.cast(wide)).cast(dtype))
}

fn numpy_norm(op: &Call) -> Result<()> {
    // The values of `flag` that stand for no `ord` and no `axis`, and for "fro".
    const FLATTENED: i64 = -2;
    const FROBENIUS: i64 = 1;
    let ((x, shape), flag) = (op.input(0)?, op.int("flag")?);
    op.check_float(0, x)?;
    let mut axes = Axes::numpy(op, &shape)?;
    if flag != FLATTENED && op.get::<Option<Dims>>("axis")?.is_none() {
        axes = Axes::new(&shape, (shape.len().saturating_sub(2)..shape.len()).collect(), axes.keeps_axes);
    }
    let wide = x.cast(precise(x.dtype)?);
    let y = match (flag, op.float("ord")?) {
        (FLATTENED | FROBENIUS, _) => axes.reduce("ReduceL2", wide),
        _ if axes.positions.len() > 1 => bail!(Unsupported, "of the norms of matrices, only Frobenius's is supported"),
        (_, 0.0) => axes.reduce("ReduceSum", to_bool(wide).cast(wide.dtype)),
        (_, 1.0) => axes.reduce("ReduceL1", wide),
        (_, 2.0) => axes.reduce("ReduceL2", wide),
        // MXNet's frontend writes these as `max` and `min`.
        (_, order) if !order.is_finite() => return Err(op.refuse("ord", "finite")),
        (_, order) => axes.reduce("ReduceSum", wide.apply("Abs").with("Pow", order)).with("Pow", 1.0 / order),
    };
    axes.output(op, y.cast(x.dtype))
}

fn all_close(op: &Call) -> Result<()> {
    let (inputs, shape) = op.equal_inputs()?;
    ensure!(inputs.len() == 2, Format, "it needs 2 inputs, but has {}", inputs.len());
    let [a, b] = [inputs[0], inputs[1]].map(|x| x.cast(Scalar::Float64));
    let gap = (a - b).apply("Abs");
    let is_near = gap.compare("LessOrEqual", b.apply("Abs") * op.float("rtol")? + op.float("atol")?);
    let mut is_close = is_near.with("And", gap.compare("Less", f64::INFINITY)).with("Or", a.compare("Equal", b));
    if op.flag("equal_nan")? {
        is_close = is_close.with("Or", is_nan(a).with("And", is_nan(b)));
    }
    let axes = Axes::new(&shape, (0..shape.len()).collect(), false);
    let y = to_bool(axes.reduce("ReduceMin", is_close.cast(Scalar::Int32))).cast(Scalar::Uint8);
    if op.has_numpy_shapes() { op.output(y, Shape::default()) } else { axes.output(op, y) }
}

fn cumulative_sum(op: &Call) -> Result<()> {
    let (x, shape, axis) = super::ordering::input_along_axis(op)?;
    let dtype = result_dtype(op, sum_dtype(x.dtype))?;
    let sums = x.cast(dtype).via(precise(dtype)?, |x| x.with("CumSum", op.net.scalar(axis as f64, Scalar::Int64)));
    op.output(sums, shape)
}
