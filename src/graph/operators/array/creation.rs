//! Operators that make arrays from their parameters, or from the shape of an input.

use super::dtypes::chosen_dtype;
use crate::graph::operators::prelude::*;
use crate::layout::Dims;

pub fn declare(ops: &mut Registry) {
    let parameters = "shape=None ctx= dtype=None";
    ops.declare("_zeros _npi_zeros _zeros_without_dtype", parameters, |op| full(op, 0.0));
    ops.declare("_ones _npi_ones", parameters, |op| full(op, 1.0));
    ops.declare("_full", "value shape=None ctx= dtype=None", |op| full(op, op.float("value")?));
    let parameters = "value= value_type=2 int_value=0 uint_value=0 double_value=0 shape=None ctx= dtype=None";
    ops.declare("_npi_full", parameters, full_numpy);
    ops.declare("zeros_like", "", |op| full_like(op, 0.0, None));
    ops.declare("ones_like", "", |op| full_like(op, 1.0, None));
    ops.declare("_npi_full_like", "fill_value ctx= dtype=None", |op| {
        full_like(op, op.float("fill_value")?, chosen_dtype(op)?)
    });

    ops.declare("_arange _npi_arange", "start stop=None step=1 repeat=1 infer_range=0 ctx= dtype=None", arange);
    ops.declare("_contrib_arange_like _npx_arange_like", "start=0 step=1 repeat=1 axis=None ctx=", arange_like);
    let parameters = "num endpoint=1 ctx= dtype=None start= stop= value_type=0 start_int=0 stop_int=0 start_uint=0 \
                      stop_uint=0 start_double=0 stop_double=0";
    ops.declare("_linspace _npi_linspace", parameters, linspace);
    ops.declare("_contrib_index_array", "axes=None", index_array);
    ops.declare("_npi_indices", "dimensions ctx= dtype=None", indices);

    ops.declare("shape_array _npx_shape_array", "", |op| {
        let (_, shape) = op.input(0)?;
        op.output(op.net.extents(&shape), shape![shape.len() as i64])
    })
    .takes_empty();
    ops.declare("size_array", "", |op| op.output(op.net.extents(&[op.input(0)?.1.size()]), shape![1])).takes_empty();
}

/// The `dtype` parameter, or else what a consumer needs.
fn dtype(op: &Call) -> Result<Scalar> {
    let wanted = if let Some(Hint::Shape(_, dtype)) = op.output_hint() { dtype } else { Scalar::Float32 };
    Ok(chosen_dtype(op)?.unwrap_or(wanted))
}

/// The `shape` parameter, with the extents that it leaves to consumers.
fn declared_shape(op: &Call) -> Result<Shape> {
    let is_numpy = op.has_numpy_shapes() || op.operator_name().starts_with("_npi_");
    let shape = match op.get::<Option<Dims>>("shape")? {
        Some(extents) if is_numpy && extents.iter().all(|&extent| extent >= 0) => extents[..].into(),
        extents => op.complete_shape(&extents.unwrap_or_default())?,
    };
    shape.check().map(|()| shape)
}

fn full(op: &Call, value: f64) -> Result<()> {
    let shape = declared_shape(op)?;
    op.output(op.net.full(&shape, value, dtype(op)?), shape)
}

/// 2.0 saves a number in one of three parameters, and says in `value_type` which.
fn value_type(op: &Call) -> Result<&'static str> {
    match op.int("value_type")? {
        0 => Ok("int"),
        1 => Ok("uint"),
        2 => Ok("double"),
        _ => Err(op.refuse("value_type", "0, 1 or 2")),
    }
}

fn full_numpy(op: &Call) -> Result<()> {
    let name = if op.is_given("value") { "value".into() } else { format!("{}_value", value_type(op)?) };
    // A float64 lacks the digits of a large integer.
    let Ok(value) = op.int(&name) else { return full(op, op.float(&name)?) };
    let shape = declared_shape(op)?;
    op.output(op.net.extent(&value.into()).cast(dtype(op)?).expand(&shape), shape)
}

fn full_like(op: &Call, value: f64, dtype: Option<Scalar>) -> Result<()> {
    let (x, shape) = op.elementwise_input(0)?;
    op.output(op.net.full(&shape, value, dtype.unwrap_or(x.dtype)), shape)
}

/// `count` numbers from `start` on, each `repeat` times.
///
/// MXNet first cuts `start` and `step` to integers, for float16 as for an integer dtype.
fn progression<'a>(op: &Call<'a>, count: &Dim, start: f64, dtype: Scalar) -> Result<Tensor<'a>> {
    let (step, repeat) = (op.float("step")?, op.count("repeat")?);
    let working = if matches!(dtype, Scalar::Float32 | Scalar::Float64) { dtype } else { Scalar::Int64 };
    let indices = if repeat == 1 { op.net.range(count) } else { op.net.range(count) / repeat as f64 };
    let scaled = if step == 1.0 { indices.cast(working) } else { indices.cast(working) * step };
    Ok(if start == 0.0 { scaled } else { scaled + start }.cast(dtype))
}

fn arange(op: &Call) -> Result<()> {
    let (first, step) = (op.float("start")?, op.float("step")?);
    let (start, stop) = match op.get::<Option<f64>>("stop")? {
        None if !op.flag("infer_range")? => (0.0, Some(first)),
        stop => (first, stop),
    };
    let shape = match stop {
        None => op.complete_shape(&[-1])?,
        Some(stop) => {
            let count = ((stop - start) / step).ceil();
            let is_valid = count.is_finite() && (count > 0.0 || op.operator_name() == "_npi_arange");
            ensure!(is_valid, Value, "steps of {step} do not lead from {start} to {stop}");
            shape![Dim::from(count.max(0.0) as i64) * op.count("repeat")?]
        }
    };
    shape.check()?;
    op.output(progression(op, &shape[0], start, dtype(op)?)?, shape)
}

fn arange_like(op: &Call) -> Result<()> {
    let (x, mut shape) = op.input(0)?;
    if let Some(axis) = op.get::<Option<i64>>("axis")? {
        shape = shape![&shape[shape.axis(axis)?]];
    }
    let y = progression(op, &shape.size(), op.float("start")?, x.dtype)?;
    op.output(if shape.len() == 1 { y } else { y.reshape(&shape) }, shape)
}

fn linspace(op: &Call) -> Result<()> {
    let is_typed = !op.is_given("start");
    let suffix = if is_typed { format!("_{}", value_type(op)?) } else { String::new() };
    let (start, stop) = (op.float(&format!("start{suffix}"))?, op.float(&format!("stop{suffix}"))?);
    let (count, has_endpoint) = (op.int("num")?, op.flag("endpoint")?);
    shape![count].check()?;
    let (intervals, indices) = ((count - i64::from(has_endpoint)) as f64, op.net.range(&count.into()));
    let step = if intervals > 0.0 { (stop - start) / intervals } else { 0.0 };
    let mut y = indices.cast(Scalar::Float64) * step + start;
    // Only 2.0's NumPy interface ends at exactly `stop`, which shows once the numbers are cut to integers.
    if is_typed && intervals > 0.0 {
        y = y.only_where(indices.compare("Less", intervals), stop);
    }
    op.output(y.cast(dtype(op)?), shape![count])
}

/// Each element's index on each of `axes`, along a new axis at `position`.
fn coordinates<'a>(op: &Call<'a>, shape: &Shape, axes: &[usize], position: usize) -> Result<(Tensor<'a>, Shape)> {
    let mut out = shape.clone();
    out.insert(position, (axes.len() as i64).into());
    out.check()?;
    let plane = |&axis: &usize| {
        let trailing: Vec<_> = (1..shape.len() - axis).collect();
        op.net.range(&shape[axis]).unsqueeze(&trailing).expand(shape).unsqueeze(&[position])
    };
    let planes: Vec<_> = axes.iter().map(plane).collect();
    Ok((if planes.is_empty() { op.net.full(&out, 0.0, Scalar::Int64) } else { Tensor::concat(&planes, position) }, out))
}

fn index_array(op: &Call) -> Result<()> {
    let (_, shape) = op.input(0)?;
    let axes: Vec<_> = match op.get::<Option<Dims>>("axes")? {
        Some(axes) => axes.iter().map(|&axis| shape.axis(axis)).collect::<Result<_>>()?,
        None => (0..shape.len()).collect(),
    };
    let (y, out) = coordinates(op, &shape, &axes, shape.len())?;
    op.output(y, out)
}

fn indices(op: &Call) -> Result<()> {
    let shape = Shape::from(&op.ints("dimensions")?[..]);
    let (y, out) = coordinates(op, &shape, &(0..shape.len()).collect::<Vec<_>>(), 0)?;
    let default = if op.is_mxnet1() { Scalar::Int32 } else { Scalar::Int64 };
    op.output(y.cast(chosen_dtype(op)?.unwrap_or(default)), out)
}
