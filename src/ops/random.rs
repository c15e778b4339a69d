//! Random numbers. Each call takes its draws when it is made, so results do not depend on when it runs.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::call::Call;
use super::{creation, launch};
use crate::context::Context;
use crate::error::{Result, ensure};
use crate::kernels::{self, Draws, ViewMut};

/// One for the host, and one for each GPU. GPUs whose ids are 64 apart share one.
const GENERATORS: usize = 65;

/// How far each generator is from where it was when the library was loaded.
static MOVED: [AtomicU64; GENERATORS] = [const { AtomicU64::new(0) }; GENERATORS];

fn generator(context: Context) -> usize {
    if context.is_gpu() { 1 + context.id as usize % (GENERATORS - 1) } else { 0 }
}

/// Each seed names many unrelated places in the sequence.
fn origin(seed: i32, number: usize) -> u64 {
    Draws(seed as u64).bits(number)
}

fn move_to(generator: usize, place: u64) {
    MOVED[generator].store(place.wrapping_sub(origin(0, generator)), Relaxed);
}

/// Restarts every generator, each with numbers of its own.
pub fn seed_all(seed: i32) {
    (0..GENERATORS).for_each(|generator| move_to(generator, origin(seed, generator)));
}

/// Restarts the generator of one context. The same seed gives the same numbers in any.
pub fn seed_context(seed: i32, context: Context) {
    move_to(generator(context), origin(seed, 0));
}

fn take_draws(context: Context, size: usize) -> Draws {
    let generator = generator(context);
    let moved = MOVED[generator].fetch_add(Draws::distance(Draws::needed(size)), Relaxed);
    Draws(origin(0, generator).wrapping_add(moved))
}

fn draw(call: &Call, kernel: fn(Draws, f64, f64, &ViewMut), settings: [f64; 2]) -> Result<()> {
    let scalar = creation::scalar(call)?;
    ensure!(scalar.is_float(), Type, "the output has dtype {scalar}, but it must be floating-point");
    creation::create(call, &creation::shape(call)?, |out| {
        let draws = take_draws(out.context(), out.layout().size());
        launch::on_host(&[], out, move |_, out| {
            kernel(draws, settings[0], settings[1], out);
            Ok(())
        })
    })
}

pub fn uniform(call: &Call) -> Result<()> {
    draw(call, kernels::uniform, [call.params.get("low")?, call.params.get("high")?])
}

pub fn normal(call: &Call) -> Result<()> {
    let scale: f64 = call.params.get("scale")?;
    let spreads = scale > 0.0;
    ensure!(spreads, Value, "scale is {scale}, but it must be above 0");
    draw(call, kernels::normal, [call.params.get("loc")?, scale])
}
