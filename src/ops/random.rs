//! Random numbers. A call reserves its numbers when it is made, so its result does not depend on when it runs.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::call::Call;
use super::creation::NewArray;
use super::infer::{ArrayType, Inputs, check_float};
use super::parameters::parameters;
use super::{Registry, launch};
use crate::context::Context;
use crate::error::{Result, ensure};
use crate::kernels::{self, SplitMix64, ViewMut};

pub fn declare(ops: &mut Registry) {
    ops.declare("_random_uniform random_uniform uniform", "Uniformly distributed numbers.", &[])
        .runs_on_host()
        .infer(|uniform: &Uniform, inputs| infer_floats(&uniform.array, inputs))
        .run(|uniform, call| draw(&uniform.array, call, kernels::uniform, [uniform.low, uniform.high]));

    ops.declare("_random_normal random_normal normal", "Normally distributed numbers.", &[])
        .runs_on_host()
        .infer(|normal: &Normal, inputs| {
            let is_positive = normal.scale > 0.0;
            ensure!(is_positive, Value, "scale is {}, but it must be above 0", normal.scale);
            infer_floats(&normal.array, inputs)
        })
        .run(|normal, call| draw(&normal.array, call, kernels::normal, [normal.loc, normal.scale]));
}

parameters! {
    struct Uniform {
        /// The lower bound.
        low: f64 as "float" = "0",
        /// The upper bound, which is never drawn.
        high: f64 as "float" = "1",
        array: NewArray,
    }

    struct Normal {
        /// The mean.
        loc: f64 as "float" = "0",
        /// The standard deviation.
        scale: f64 as "float" = "1",
        array: NewArray,
    }
}

fn infer_floats(array: &NewArray, inputs: &Inputs) -> Result<ArrayType> {
    let result = array.infer(inputs)?;
    check_float(result.scalar, "the output").map(|_| result)
}

fn draw(array: &NewArray, call: &Call, kernel: fn(SplitMix64, f64, f64, &ViewMut), settings: [f64; 2]) -> Result<()> {
    array.target.write(call, |out| {
        let numbers = reserve_numbers(out.context(), out.layout().size());
        launch::on_host(&[], out, move |_, out| {
            kernel(numbers, settings[0], settings[1], out);
            Ok(())
        })
    })
}

/// One generator for the host, and one for each GPU. GPUs whose ids are 64 apart share one.
const GENERATORS: usize = 65;

/// Each generator's state, minus its state for seed 0. So the generators start as zeros, and need no initializer.
static OFFSETS: [AtomicU64; GENERATORS] = [const { AtomicU64::new(0) }; GENERATORS];

fn generator(context: Context) -> usize {
    if context.is_gpu() { 1 + context.id as usize % (GENERATORS - 1) } else { 0 }
}

/// The state with which a generator starts for a seed. The generators' states are unrelated.
fn initial_state(seed: i32, generator: usize) -> u64 {
    SplitMix64(seed as u64).bits(generator)
}

fn set_state(generator: usize, state: u64) {
    OFFSETS[generator].store(state.wrapping_sub(initial_state(0, generator)), Relaxed);
}

/// Restarts every generator, each with numbers of its own.
pub fn seed_all(seed: i32) {
    (0..GENERATORS).for_each(|generator| set_state(generator, initial_state(seed, generator)));
}

/// Restarts the generator of one context. A seed gives the same numbers in every context.
pub fn seed_context(seed: i32, context: Context) {
    set_state(generator(context), initial_state(seed, 0));
}

/// Advances the context's generator past the numbers for `size` elements, and returns its state before that.
fn reserve_numbers(context: Context, size: usize) -> SplitMix64 {
    let generator = generator(context);
    let offset = OFFSETS[generator].fetch_add(SplitMix64::distance(SplitMix64::needed(size)), Relaxed);
    SplitMix64(initial_state(0, generator).wrapping_add(offset))
}
