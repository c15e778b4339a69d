//! Operators that make an array from their parameters.

use super::call::Call;
use super::infer::{ArrayType, Inputs, check_computable};
use super::operator::DATA;
use super::parameters::parameters;
use super::{Registry, launch, sparse};
use crate::context::Context;
use crate::dtype::Scalar;
use crate::error::{Result, ensure, error};
use crate::kernels::Element;
use crate::layout::Dims;
use crate::ndarray::{Array, Dense};

pub fn declare(ops: &mut Registry) {
    let fill = |value: i32| {
        move |new: &NewArray, call: &Call| new.target.write(call, |out| launch::fill(Element::new(value), out))
    };
    ops.declare("_zeros", "An array of zeros.", &[])
        .infer(NewArray::infer)
        .sparse(|_, call| sparse::copies::zeros(call))
        .run(fill(0));

    ops.declare("_ones", "An array of ones.", &[]).infer(NewArray::infer).run(fill(1));

    ops.declare("_full", "An array of one value.", &[])
        .infer(|full: &Full, inputs| full.array.infer(inputs))
        .run(|full, call| full.array.target.write(call, |out| launch::fill(full.value, out)));

    ops.declare("_arange", "Evenly spaced values.", &[]).infer(Arange::infer).run(Arange::run);

    ops.declare("_set_value", "Sets every element of the given output.", &[])
        .infer(|_: &SetValue, inputs| {
            let out = inputs.given_output.ok_or_else(|| error!(Value, "give the array to set as the output"))?;
            Ok(ArrayType::new(out.shape, check_computable(out.scalar, "the output")?))
        })
        .run(|set, call| launch::fill(set.src, call.outputs[0].dense()?));

    ops.declare("zeros_like _sparse_zeros_like", "Zeros, in the input's shape and dtype.", &[DATA])
        .python("zeros_like")
        .infer(|(), inputs| Ok(inputs.get(0).computable()?.same()))
        .sparse(|(), call| sparse::copies::zeros_like(call))
        .run(|(), call| call.write(|out| launch::fill(Element::new(0), out)));

    ops.declare("ones_like", "Ones, in the input's shape and dtype.", &[DATA])
        .python("ones_like")
        .infer(|(), inputs| Ok(inputs.get(0).computable()?.same()))
        .run(|(), call| call.write(|out| launch::fill(Element::new(1), out)));
}

parameters! {
    /// The context and dtype of a new array.
    struct Target {
        /// The context, as in gpu(0), if no output gives it.
        ctx: Option<Context> as "string" = "",
        /// The dtype. None is the output's, or float32.
        dtype: Option<Scalar> = "None",
    }

    struct NewArray {
        /// The shape, if no output gives it.
        shape: Option<Dims> as "Shape(tuple)" = "None",
        target: Target,
    }

    struct Full {
        array: NewArray,
        /// The value of every element.
        value: Element,
    }

    struct SetValue {
        /// The value of every element.
        src: Element as "real_t",
    }

    struct Arange {
        /// The first value. Without stop, it is the stop and the first value is 0.
        start: Element,
        /// The bound, which is left out.
        stop: Option<Element> = "None",
        /// The distance between values.
        step: Element = "1",
        /// How many times each value appears.
        repeat: i64 = "1",
        /// Without stop, fill the given output from start on.
        infer_range: bool = "0",
        target: Target,
    }
}

impl Target {
    fn infer(&self, shape: &[i64], inputs: &Inputs) -> Result<ArrayType> {
        let scalar = self.dtype.or(inputs.given_output.map(|out| out.scalar)).unwrap_or(Scalar::Float32);
        Ok(ArrayType::new(shape, check_computable(scalar, "the output")?))
    }

    /// Has `compute` write the output. As in MXNet, a given output's context overrides `ctx`.
    pub fn write(&self, call: &Call, compute: impl FnOnce(&Dense) -> Result<()>) -> Result<()> {
        call.write_output(0, call.outputs[0].get().map(Array::context).or(self.ctx).unwrap_or(Context::CPU), compute)
    }
}

impl NewArray {
    pub fn infer(&self, inputs: &Inputs) -> Result<ArrayType> {
        let shape = self.shape.as_deref().or(inputs.given_output.map(|out| out.shape));
        self.target.infer(shape.unwrap_or_default(), inputs)
    }
}

impl Arange {
    /// The first value, and the bound unless the output's size gives it.
    fn bounds(&self) -> (Element, Option<Element>) {
        match self.stop {
            None if !self.infer_range => (Element::new(0), Some(self.start)),
            stop => (self.start, stop),
        }
    }

    fn infer(&self, inputs: &Inputs) -> Result<ArrayType> {
        let Self { step, repeat, .. } = *self;
        ensure!(step.get::<f64>() != 0.0, Value, "step cannot be 0");
        ensure!(repeat > 0, Value, "repeat is {repeat}, but it must be 1 or more");
        let size = if let (start, Some(stop)) = self.bounds() {
            let size = steps_between(start, stop, step).and_then(|count| count.checked_mul(repeat));
            size.ok_or_else(|| error!(Value, "start, stop and step give no size that 64 bits can hold"))?
        } else {
            let out = inputs.given_output.ok_or_else(|| error!(Value, "infer_range needs a stop or an output"))?;
            out.shape.iter().product()
        };
        self.target.infer(&[size], inputs)
    }

    fn run(&self, call: &Call) -> Result<()> {
        self.target.write(call, |out| launch::arange(self.bounds().0, self.step, self.repeat as usize, out))
    }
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
