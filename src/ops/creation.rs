//! Operators that make an array from their parameters.

use super::call::{Call, Wanted, check_computable};
use super::launch;
use crate::context::Context;
use crate::dtype::Scalar;
use crate::error::{Result, ensure, error};
use crate::kernels::Element;
use crate::layout::Dims;
use crate::ndarray::Dense;

/// The parameter `shape`, or else the given output's shape, or else a scalar's.
pub fn shape(call: &Call) -> Result<Dims> {
    let of_output = || call.outputs[0].get().map_or_else(Dims::new, |out| out.shape().into());
    Ok(call.params.given("shape")?.unwrap_or_else(of_output))
}

/// The parameter `dtype`, or else the given output's dtype, or else float32.
pub fn scalar(call: &Call) -> Result<Scalar> {
    let scalar = match (call.params.given("dtype")?, call.outputs[0].get()) {
        (Some(scalar), _) => scalar,
        (None, Some(out)) => out.dtype().scalar()?,
        (None, None) => Scalar::Float32,
    };
    check_computable(scalar, "the output")
}

/// Has `make` write the output. As in MXNet, a given output's context counts for more than the parameter
/// `ctx`.
pub fn create(call: &Call, shape: &[i64], make: impl FnOnce(&Dense) -> Result<()>) -> Result<()> {
    let context = call.params.given("ctx")?.unwrap_or(Context::CPU);
    let context = call.given_output(0).map_or(context, Dense::context);
    call.write_at(0, &Wanted { shape, scalar: scalar(call)?, context }, make)
}

pub fn constant(call: &Call, value: i32) -> Result<()> {
    create(call, &shape(call)?, |out| launch::fill(Element::new(value), out))
}

pub fn full(call: &Call) -> Result<()> {
    let value = call.params.get("value")?;
    create(call, &shape(call)?, |out| launch::fill(value, out))
}

pub fn like(call: &Call, value: i32) -> Result<()> {
    let (data, scalar) = call.numbers(0)?;
    call.write(data, data.shape(), scalar, |out| launch::fill(Element::new(value), out))
}

pub fn set_value(call: &Call) -> Result<()> {
    let out = call.given_output(0).ok_or_else(|| error!(Value, "give the array to set as the output"))?;
    check_computable(out.scalar()?, "the output")?;
    launch::fill(call.params.get("src")?, out)
}

pub fn arange(call: &Call) -> Result<()> {
    let (mut start, step): (Element, Element) = (call.params.get("start")?, call.params.get("step")?);
    let (stop, repeat): (Option<Element>, i64) = (call.params.get("stop")?, call.params.get("repeat")?);
    ensure!(step.get::<f64>() != 0.0, Value, "step cannot be 0");
    ensure!(repeat > 0, Value, "repeat is {repeat}, but it must be 1 or more");
    let size = if call.params.get("infer_range")? && stop.is_none() {
        let out = call.given_output(0).ok_or_else(|| error!(Value, "infer_range needs a stop or an output"))?;
        out.layout().size() as i64
    } else {
        let stop = stop.unwrap_or_else(|| std::mem::replace(&mut start, Element::new(0)));
        let size = steps_between(start, stop, step).and_then(|count| count.checked_mul(repeat));
        size.ok_or_else(|| error!(Value, "start, stop and step give no size that 64 bits can hold"))?
    };
    create(call, &[size], |out| launch::arange(start, step, repeat as usize, out))
}

fn steps_between(start: Element, stop: Element, step: Element) -> Option<i64> {
    let distance = if start.scalar() == Scalar::Int64 && stop.scalar() == Scalar::Int64 {
        // Beyond 2^53, float64 would round the bounds.
        (i128::from(stop.get::<i64>()) - i128::from(start.get::<i64>())) as f64
    } else {
        stop.get::<f64>() - start.get::<f64>()
    };
    let count = (distance / step.get::<f64>()).ceil();
    (count < i64::MAX as f64).then_some(count.max(0.0) as i64)
}
