//! Operators that make an array from their parameters.

use super::brief::Formula;
use super::call::{Call, new_array};
use super::infer::{ArrayType, Inputs, check_computable};
use super::operator::{DATA, Dialect};
use super::parameters::parameters;
use super::promotion::{convert_number, whole_part};
use super::{Registry, launch, sparse, staging};
use crate::context::Context;
use crate::dtype::Scalar;
use crate::error::{Result, ensure, error};
use crate::kernels::{Element, Function};
use crate::layout::{Dims, Tuple};
use crate::ndarray::{Array, Dense};

pub fn declare(ops: &mut Registry) {
    let fill = |value: i32| {
        move |new: &NewArray, call: &Call| new.target.write(call, |out| launch::fill(Element::new(value), out))
    };
    let formula =
        |value: i32| move |new: &NewArray, _: &Inputs, result| new.target.formula(Element::new(value).cast(result));
    ops.declare("_zeros", "An array of zeros.", &[])
        .packed("_npi.zeros(shape, dtype|float, ctx)")
        .infer(NewArray::infer)
        .formula(formula(0))
        .sparse(|_, call| sparse::copies::zeros(call))
        .run(fill(0));

    ops.declare("_ones", "An array of ones.", &[])
        .packed("_npi.ones(shape, dtype|float, ctx)")
        .infer(NewArray::infer)
        .formula(formula(1))
        .run(fill(1));

    ops.declare("_full", "An array of one value.", &[])
        .also("_numpy_full")
        .packed("_npi.full(shape, dtype|float, value, ctx, out)")
        .infer(|full: &Full, inputs| full.array.infer(inputs))
        .formula(|full, inputs, result| {
            full.array.target.formula(convert_number(inputs.dialect(), full.value, result).ok()?)
        })
        .run(|full, call| full.array.target.write(call, |out| fill_with(call, full.value, out)));

    ops.declare("_set_value", "Sets every element of the given output.", &[])
        .also("_numpy_set_value")
        .infer(|_: &SetValue, inputs| {
            let out = inputs.given_output.ok_or_else(|| error!(Value, "give the array to set as the output"))?;
            Ok(ArrayType::new(out.shape, check_computable(out.scalar, "the output")?))
        })
        .formula(|set, inputs, result| convert_number(inputs.dialect(), set.src, result).ok().map(Formula::Fill))
        .run(|set, call| fill_with(call, set.src, call.outputs[0].dense()?));

    ops.declare("_arange", "Evenly spaced values.", &[])
        .packed("_npi.arange(start, stop, step, dtype|range, ctx)")
        .infer(Arange::infer)
        .run(Arange::run);

    ops.declare("_linspace", "A number of evenly spaced values between two bounds.", &[])
        .packed("_npi.linspace(start, stop, num, endpoint, ctx, dtype)")
        .also("_numpy_linspace")
        .python_by_hand("linspace")
        .infer(|space: &Linspace, inputs| space.target.infer(&[space.num], inputs))
        .run(Linspace::run);

    ops.declare("_eye", "A matrix with ones on a diagonal, and zeros elsewhere.", &[])
        .also("_npi_eye")
        .default("M", "None")
        .python_by_hand("eye")
        .packed("_npi.eye(N, M, k, ctx, dtype)")
        .infer(|eye: &Eye, inputs| {
            let columns = eye.M.filter(|columns| *columns != 0 || inputs.dialect() != Dialect::Nd);
            eye.target.infer(&[eye.N, columns.unwrap_or(eye.N)], inputs)
        })
        .run(|eye, call| write_diagonal(&eye.target, eye.k, call));

    ops.declare("_npi_identity", "`_eye`, from its shape.", &[])
        .packed("_npi.identity(shape, dtype|float, ctx)")
        .infer(|identity: &NewArray, inputs| {
            let result = identity.infer(inputs)?;
            ensure!(result.shape.len() == 2, Value, "shape is {}, but it must be a matrix's", Tuple(&result.shape));
            Ok(result)
        })
        .run(|identity, call| write_diagonal(&identity.target, 0, call));

    ops.declare("_npi_full_like", "One value, in the input's shape.", &[DATA])
        .packed("_npi.full_like(@, fill_value, dtype, ctx, out)")
        .python("full_like")
        .python_fixes("ctx", "None")
        .takes_sparse()
        .infer(|like: &FullLike, inputs| {
            let scalar = check_computable(like.target.dtype.unwrap_or(inputs.get(0).scalar), "the output")?;
            Ok(ArrayType::new(inputs.get(0).shape, scalar))
        })
        .run(|like, call| {
            let target = Target { ctx: like.target.ctx.or(Some(call.context())), ..like.target };
            target.write(call, |out| fill_with(call, like.fill_value, out))
        });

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

/// Sets each element to a caller's number.
fn fill_with(call: &Call, value: Element, out: &Dense) -> Result<()> {
    launch::fill(convert_number(call.dialect(), value, out.scalar()?)?, out)
}

/// Writes a matrix whose diagonal number `k` is 1. Those above the main one are positive.
fn write_diagonal(target: &Target, k: i64, call: &Call) -> Result<()> {
    let write = |out: &Dense| {
        let (rows, columns) = (out.shape()[0], out.shape()[1]);
        let (first_row, first_column) = (k.saturating_neg().clamp(0, rows), k.clamp(0, columns));
        let (first, count) = (first_row * columns + first_column, (rows - first_row).min(columns - first_column));
        let diagonal = out.reshape(&[rows * columns])?.slice(0, Some(first), None, columns + 1)?.narrow(0, 0..count)?;
        launch::fill(Element::new(0), out)?;
        launch::fill(Element::new(1), &diagonal)
    };
    target.write(call, |out| call.in_steps(out, |out| staging::write_contiguous(out, write)))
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

    struct FullLike {
        /// The value of every element.
        fill_value: Element,
        target: Target,
    }

    struct Linspace {
        /// The first value.
        start: f64,
        /// The other bound.
        stop: f64,
        /// The number of values.
        num: i64 as "long",
        /// Whether stop is the last value.
        endpoint: bool = "1",
        target: Target,
    }

    struct Eye {
        /// The number of rows.
        N: i64 as "long",
        /// The number of columns, which is N by default.
        M: Option<i64> as "long" = "0",
        /// The diagonal. Those above the main one are positive.
        k: i64 as "long" = "0",
        target: Target,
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

    /// A brief call makes its array on cpu(0).
    fn formula(&self, value: Element) -> Option<Formula> {
        self.ctx.is_none_or(|ctx| ctx == Context::CPU).then_some(Formula::Fill(value))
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

impl Linspace {
    fn run(&self, call: &Call) -> Result<()> {
        let step = (self.stop - self.start) / (self.num - i64::from(self.endpoint)).max(1) as f64;
        let write = |out: &Dense| {
            launch::arange(Element::new(self.start), Element::new(step), 1, out)?;
            match self.endpoint && self.num > 1 {
                true => launch::fill(Element::new(self.stop), &out.narrow(0, self.num - 1..self.num)?),
                false => Ok(()),
            }
        };
        self.target.write(call, |out| {
            if out.scalar()?.is_float() {
                return call.in_steps(out, write);
            }
            let round = if call.dialect() == Dialect::NumPy { Function::Floor } else { Function::Trunc };
            launch::map(round, &[&new_array(out.shape(), Scalar::Float64, out.context(), write)?], out)
        })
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
            let rounding = |bound: Element| bound.get::<f64>().abs() * f64::EPSILON;
            let is_exact_enough =
                |bound: Element| !bound.is_wide_integer() || rounding(bound) < step.get::<f64>().abs();
            let is_countable = is_exact_enough(start) && is_exact_enough(stop);
            ensure!(is_countable, Value, "a bound of more than 64 bits is rounded by more than the step");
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
    let distance = if start.scalar().is_integer() && stop.scalar().is_integer() {
        // Beyond 2^53, float64 would round the bounds.
        (whole_part(stop) - whole_part(start)) as f64
    } else {
        stop.get::<f64>() - start.get::<f64>()
    };
    let count = (distance / step.get::<f64>()).ceil();
    (count < i64::MAX as f64).then_some(count.max(0.0) as i64)
}
