//! Uniform and normal noise, which generative models draw at inference too.

use super::dtypes::precise;
use crate::graph::onnx::Distribution::{self, Normal, Uniform};
use crate::graph::operators::prelude::*;
use crate::layout::Dims;

pub fn declare(ops: &mut Registry) {
    let uniform = "_random_uniform random_uniform uniform _sample_uniform sample_uniform";
    let normal = "_random_normal random_normal normal _sample_normal sample_normal";
    ops.declare(uniform, "low=0 high=1 shape=None dtype=None ctx=", |op| legacy(op, Uniform));
    ops.declare(normal, "loc=0 scale=1 shape=None dtype=None ctx=", |op| legacy(op, Normal));
    ops.declare("_random_uniform_like", "low=0 high=1", |op| like(op, Uniform));
    ops.declare("_random_normal_like", "loc=0 scale=1", |op| like(op, Normal));
    ops.declare("_npi_uniform", "low=None high=None size=None dtype=None ctx=", |op| numpy(op, Uniform));
    ops.declare("_npi_normal", "loc=None scale=None size=None dtype=None ctx=", |op| numpy(op, Normal));
}

impl Distribution {
    fn parameter_names(self) -> [&'static str; 2] {
        match self {
            Uniform => ["low", "high"],
            Normal => ["loc", "scale"],
        }
    }

    fn constants<'a>(self, op: &Call<'a>) -> Result<[Tensor<'a>; 2]> {
        let [first, second] = self.parameter_names().map(|name| op.float(name));
        Ok([first?, second?].map(|value| op.net.scalar(value, Scalar::Float64)))
    }

    /// Adds an output of samples. The parameters broadcast to its shape.
    fn draw<'a>(self, op: &Call<'a>, parameters: [Tensor<'a>; 2], shape: Shape, dtype: Scalar) -> Result<()> {
        ensure!(dtype.is_float(), Type, "the result would have dtype {dtype}, but a float is needed");
        let noise = op.noise(self, &shape, precise(dtype)?);
        let [first, second] = parameters.map(|parameter| parameter.cast(noise.dtype));
        let y = match self {
            Uniform => noise * (second - first) + first,
            Normal => noise * second + first,
        };
        op.output(y.cast(dtype), shape)
    }
}

/// With arrays as parameters, each of their elements gets `shape` samples. Until 0.9 the `_sample_` names took none.
fn legacy(op: &Call, distribution: Distribution) -> Result<()> {
    let (samples, dtype) = (op.ints("shape")?, op.get::<Option<Scalar>>("dtype")?.unwrap_or(Scalar::Float32));
    if op.input_count() == 0 {
        return distribution.draw(op, distribution.constants(op)?, op.complete_shape(&samples)?, dtype);
    }
    let (first, shape) = op.input(0)?;
    let new_axes = Vec::from_iter(shape.len()..shape.len() + samples.len());
    let parameters = [first, op.weight(1, &shape, first.dtype)?].map(|parameter| parameter.unsqueeze(&new_axes));
    distribution.draw(op, parameters, shape.followed_by(&Shape::from(&samples[..])), dtype)
}

fn like(op: &Call, distribution: Distribution) -> Result<()> {
    let (x, shape) = op.elementwise_input(0)?;
    distribution.draw(op, distribution.constants(op)?, shape, x.dtype)
}

/// A parameter that is `None` is the next input.
fn numpy(op: &Call, distribution: Distribution) -> Result<()> {
    let mut inputs = 0..;
    let [first, second] = distribution.parameter_names().map(|name| match op.get::<Option<f64>>(name)? {
        Some(value) => Ok((op.net.scalar(value, Scalar::Float64), Shape::default())),
        None => op.input(inputs.next().unwrap_or_default()),
    });
    let ((first, first_shape), (second, second_shape)) = (first?, second?);
    let mut shape = first_shape.broadcast(&second_shape)?;
    if let Some(size) = op.get::<Option<Dims>>("size")? {
        let size = Shape::from(&size[..]);
        let fits = shape.broadcast(&size)?.unify(&size).is_some();
        ensure!(fits, Value, "the parameters have shape {shape}, which does not broadcast to the size {size}");
        shape = size;
    }
    distribution.draw(op, [first, second], shape, op.get::<Option<Scalar>>("dtype")?.unwrap_or(Scalar::Float32))
}
