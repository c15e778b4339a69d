//! Random numbers. A call reserves its numbers when it is made, so its result does not depend on when it runs.

use super::call::{Call, new_array};
use super::creation::NewArray;
use super::generators::reserve_numbers;
use super::infer::{ArrayType, Inputs, check_float};
use super::operator::DATA;
use super::parameters::parameters;
use super::promotion::{range, whole_part};
use super::{Registry, indexing, launch};
use crate::context::Context;
use crate::dtype::Scalar;
use crate::error::{Result, ensure};
use crate::kernels::{self, Element, SplitMix64, ViewMut};
use crate::layout::Tuple;
use crate::ndarray::Dense;

pub fn declare(ops: &mut Registry) {
    ops.declare("_random_uniform random_uniform uniform", "Uniformly distributed numbers.", &[])
        .packed("_npi.uniform(low, high, shape, ctx, dtype|float, out)")
        .runs_on_host()
        .infer(|uniform: &New<Uniform>, inputs| infer_floats(&uniform.array, inputs))
        .run(|uniform, call| uniform.array.target.write(call, |out| uniform.settings.draw(out)));

    ops.declare("_random_normal random_normal normal", "Normally distributed numbers.", &[])
        .packed("_npi.normal(loc, scale, shape, ctx, dtype|float, out)")
        .runs_on_host()
        .infer(|normal: &New<Normal>, inputs| {
            normal.settings.check().and_then(|()| infer_floats(&normal.array, inputs))
        })
        .run(|normal, call| normal.array.target.write(call, |out| normal.settings.draw(out)));

    ops.declare("_random_gamma random_gamma", "Numbers from a gamma distribution.", &[])
        .packed("_npi.gamma(alpha, beta, shape, ctx, dtype|float, out)")
        .runs_on_host()
        .infer(|gamma: &New<Gamma>, inputs| {
            let Gamma { alpha, beta } = gamma.settings;
            let is_valid = [alpha, beta].iter().all(|setting| *setting > 0.0 && setting.is_finite());
            ensure!(is_valid, Value, "alpha is {alpha} and beta is {beta}, but both must be finite and above 0");
            infer_floats(&gamma.array, inputs)
        })
        .run(|New { settings, array }, call| {
            array.target.write(call, |out| draw_floats(kernels::gamma, [settings.alpha, settings.beta], out))
        });

    ops.declare("_random_uniform_like", "`_random_uniform`, in the input's shape and dtype.", &[DATA])
        .runs_on_host()
        .infer(|_: &Uniform, inputs| Ok(inputs.get(0).floating()?.same()))
        .run(|uniform, call| call.write(|out| uniform.draw(out)));

    ops.declare("_random_normal_like", "`_random_normal`, in the input's shape and dtype.", &[DATA])
        .runs_on_host()
        .infer(|normal: &Normal, inputs| normal.check().and_then(|()| Ok(inputs.get(0).floating()?.same())))
        .run(|normal, call| call.write(|out| normal.draw(out)));

    ops.declare("_random_randint _npi_random_randint random_randint", "Uniformly distributed integers.", &[])
        .packed("_npi.randint(low, high, shape, dtype, ctx, out)")
        .python_by_hand("random.randint")
        .runs_on_host()
        .infer(New::<Integers>::infer)
        .run(New::<Integers>::run);

    ops.declare("_shuffle _npi_shuffle shuffle", "A copy with the first axis in random order.", &[DATA])
        .packed("_npi.shuffle(@, out)")
        .python_by_hand("random.shuffle")
        .runs_on_host()
        .infer(|(), inputs| {
            let data = inputs.get(0);
            ensure!(!data.shape.is_empty(), Value, "data has shape {}, and so no axis to shuffle", Tuple(data.shape));
            Ok(data.same())
        })
        .run(|(), call| call.write(|out| shuffle(call.dense(0)?, out)));
}

parameters! {
    struct Uniform {
        /// The lower bound.
        low: f64 as "float" = "0",
        /// The upper bound, which is never drawn.
        high: f64 as "float" = "1",
    }

    struct Normal {
        /// The mean.
        loc: f64 as "float" = "0",
        /// The standard deviation.
        scale: f64 as "float" = "1",
    }

    struct Gamma {
        /// The shape.
        alpha: f64 as "float" = "1",
        /// The scale.
        beta: f64 as "float" = "1",
    }

    struct Integers {
        /// The least value.
        low: Element as "long",
        /// The upper bound, which is never drawn.
        high: Element as "long",
    }

    /// A new array from the distribution whose own settings are `S`.
    struct New<S> {
        settings: S,
        array: NewArray,
    }
}

fn infer_floats(array: &NewArray, inputs: &Inputs) -> Result<ArrayType> {
    let result = array.infer(inputs)?;
    check_float(result.scalar, "the output").map(|_| result)
}

/// Fills `out` from the generator of its context. `settings` are the two parameters of the kernel's distribution.
pub fn draw_floats(kernel: fn(SplitMix64, f64, f64, &ViewMut), settings: [f64; 2], out: &Dense) -> Result<()> {
    let numbers = reserve_numbers(out.context(), SplitMix64::needed(out.layout().size()));
    launch::on_host(&[], out, move |_, out| {
        kernel(numbers, settings[0], settings[1], out);
        Ok(())
    })
}

impl Uniform {
    fn draw(&self, out: &Dense) -> Result<()> {
        draw_floats(kernels::uniform, [self.low, self.high], out)
    }
}

impl Normal {
    fn check(&self) -> Result<()> {
        let is_positive = self.scale > 0.0;
        ensure!(is_positive, Value, "scale is {}, but it must be above 0", self.scale);
        Ok(())
    }

    fn draw(&self, out: &Dense) -> Result<()> {
        draw_floats(kernels::normal, [self.loc, self.scale], out)
    }
}

impl New<Integers> {
    fn bounds(&self) -> [i128; 2] {
        [self.settings.low, self.settings.high].map(whole_part)
    }

    fn infer(&self, inputs: &Inputs) -> Result<ArrayType> {
        let scalar = self.array.target.dtype.or(inputs.given_output.map(|out| out.scalar)).unwrap_or(Scalar::Int32);
        ensure!(scalar.is_mxnet() && !scalar.is_float(), Type, "the output has dtype {scalar}, which is no integer");
        let ([low, high], (least, most)) = (self.bounds(), range(scalar));
        ensure!(low < high, Value, "low is {low}, but it must be below high, {high}");
        ensure!(least <= low && high - 1 <= most, Value, "{scalar} does not hold all of {low} to {}", high - 1);
        Ok(ArrayType { scalar, ..self.array.infer(inputs)? })
    }

    fn run(&self, call: &Call) -> Result<()> {
        let [low, high] = self.bounds();
        self.array.target.write(call, |out| {
            let numbers = reserve_numbers(out.context(), SplitMix64::needed_for_integers(out.layout().size()));
            launch::on_host(&[], out, move |_, out| {
                kernels::integers(numbers, low as u64, (high - low) as u128, out);
                Ok(())
            })
        })
    }
}

fn shuffle(data: &Dense, out: &Dense) -> Result<()> {
    let rows = data.shape()[0];
    let numbers = reserve_numbers(out.context(), SplitMix64::needed_for_integers(rows as usize));
    let order = new_array(&[rows], Scalar::Int64, Context::CPU, |order| {
        launch::on_host(&[], order, move |_, order| {
            kernels::permutation(numbers, order);
            Ok(())
        })
    })?;
    indexing::take_into(data, 0, &order, out)
}
