//! Kernels whose elements depend only on their position: ranges and random numbers.

use std::f64::consts::TAU;

use half::{bf16, f16};

use super::convert::{BLOCK, Block, Run, convert};
use super::element::Element;
use super::number::Number;
use super::{Plan, ViewMut, parallel};
use crate::dtype::Scalar;

/// Fills `out` a block at a time. `make` gets the row-major position of the block's first element.
///
/// `cost` is the time for one element, as the bytes that could be copied meanwhile. It decides when threads are used.
fn generate<T: Number>(out: &ViewMut, cost: usize, make: &(dyn Fn(usize, &mut [T]) + Sync)) {
    let plan = Plan::in_order([out.data_mut()], out.axes());
    parallel::for_each_range(plan.size(), cost, &|range| {
        let (mut block, mut position) = (Block::new(), range.start);
        plan.rows(range, |row| {
            for part in row.chunks(BLOCK) {
                let values = block.filled(T::ZERO, part.len);
                make(position, values);
                // SAFETY: from our block into a part of the writable view that no other thread has.
                unsafe { convert(part.run(0, out.scalar()), Run::of(values), part.len) };
                position += part.len;
            }
        });
    });
}

/// Counts from `start` by `step`, giving each value `repeat` times. For integers, both lose their fractions
/// first.
pub fn arange(start: Element, step: Element, repeat: usize, out: &ViewMut) {
    fn count<T: Number>(start: T, step: T, repeat: usize, out: &ViewMut) {
        let value = |number: usize| start.add(T::from_i64(number as i64).mul(step));
        generate(out, 8, &|first, values| {
            let values = values.iter_mut().zip(first..);
            if repeat == 1 {
                values.for_each(|(element, position)| *element = value(position));
            } else {
                values.for_each(|(element, position)| *element = value(position / repeat));
            }
        });
    }
    if out.scalar().is_float() {
        count::<f64>(start.get(), step.get(), repeat, out);
    } else {
        count::<i64>(start.get(), step.get(), repeat, out);
    }
}

/// The state of a SplitMix64 generator (Steele, Lea and Flood, 2014).
///
/// Any later number can be computed directly, so a result does not depend on how threads share the work.
#[derive(Clone, Copy)]
pub struct SplitMix64(pub u64);

impl SplitMix64 {
    const GAMMA: u64 = 0x9e37_79b9_7f4a_7c15;

    /// What drawing `count` numbers adds to the state.
    pub fn distance(count: usize) -> u64 {
        Self::GAMMA.wrapping_mul(count as u64)
    }

    /// The count of numbers that [`uniform`], [`normal`] or [`gamma`] may use for `size` elements.
    pub fn needed(size: usize) -> usize {
        size.next_multiple_of(2)
    }

    /// The count of numbers that [`integers`] or [`permutation`] uses for `size` elements.
    pub fn needed_for_integers(size: usize) -> usize {
        size.wrapping_mul(2)
    }

    /// The 64 bits that the generator would give after `number` earlier draws.
    pub fn bits(self, number: usize) -> u64 {
        let z = self.0.wrapping_add(Self::distance(number + 1));
        let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    }

    /// Uniform below `bound`, which is at most 2^64. It scales a fraction of 128 bits, so its bias is below 2^-64.
    pub fn below(self, number: usize, bound: u128) -> u64 {
        let [high, low] = [0, 1].map(|half| u128::from(self.bits(2 * number + half)) * bound);
        ((high + (low >> 64)) >> 64) as u64
    }

    /// Two normally distributed numbers of mean 0, by Box and Muller's transform of the numbers from `first` on.
    fn normal_pair(self, first: usize, deviation: f64) -> [f64; 2] {
        let radius = deviation * (-2.0 * (1.0 - self.unit(first)).ln()).sqrt();
        let (sin, cos) = (TAU * self.unit(first + 1)).sin_cos();
        [radius * cos, radius * sin]
    }

    /// Uniform in [0, 1).
    pub fn unit(self, number: usize) -> f64 {
        (self.bits(number) >> 11).cast_signed() as f64 / (1_u64 << 53) as f64
    }
}

/// Fills the floating-point `out` with numbers from `low` up to, but not including, `high`.
pub fn uniform(generator: SplitMix64, low: f64, high: f64, out: &ViewMut) {
    // Rounding to the dtype would otherwise reach `high`.
    let most = if low < high { float_below(high, out.scalar()).max(low) } else { f64::INFINITY };
    generate::<f64>(out, 32, &|first, values| {
        for (value, position) in values.iter_mut().zip(first..) {
            let drawn = low + (high - low) * generator.unit(position);
            *value = if drawn > most { most } else { drawn };
        }
    });
}

/// The greatest value of a floating-point dtype that is less than `bound`.
fn float_below(bound: f64, scalar: Scalar) -> f64 {
    let nearest = Element::new(bound).cast(scalar).get::<f64>();
    let step_down = |bits: u16| match bits {
        0 => 0x8001,
        0x8000.. => bits.saturating_add(1),
        _ => bits - 1,
    };
    match scalar {
        _ if nearest < bound => nearest,
        Scalar::Float16 => f16::from_bits(step_down(f16::from_f64(nearest).to_bits())).into(),
        Scalar::Bfloat16 => bf16::from_bits(step_down(bf16::from_f64(nearest).to_bits())).into(),
        Scalar::Float32 => (nearest as f32).next_down().into(),
        _ => nearest.next_down(),
    }
}

/// Fills the floating-point `out` with normally distributed numbers.
pub fn normal(generator: SplitMix64, mean: f64, deviation: f64, out: &ViewMut) {
    generate::<f64>(out, 256, &|first, values| {
        let drawn = (first / 2..).flat_map(|number| generator.normal_pair(2 * number, deviation)).skip(first % 2);
        values.iter_mut().zip(drawn).for_each(|(value, drawn)| *value = mean + drawn);
    });
}

/// Fills the floating-point `out` from a gamma distribution, by Marsaglia and Tsang's method (2000).
pub fn gamma(generator: SplitMix64, shape: f64, scale: f64, out: &ViewMut) {
    // The method needs a shape of at least 1. A lower one is raised by 1, and the result scaled down at random.
    let d = if shape < 1.0 { shape + 1.0 } else { shape } - 1.0 / 3.0;
    let draw = |own: SplitMix64| {
        let attempt = |first: usize| {
            let [x, _] = own.normal_pair(first, 1.0);
            let v = (1.0 + x / (9.0 * d).sqrt()).powi(3);
            (v > 0.0 && own.unit(first + 2).ln() < x * x / 2.0 + d - d * v + d * v.ln()).then_some(d * v)
        };
        let drawn = (1..).step_by(3).find_map(attempt).expect("an endless range");
        scale * drawn * if shape < 1.0 { (1.0 - own.unit(0)).powf(shape.recip()) } else { 1.0 }
    };
    // The attempts that an element takes vary, so each has a generator of its own.
    generate::<f64>(out, 512, &|first, values| {
        values
            .iter_mut()
            .zip(first..)
            .for_each(|(value, position)| *value = draw(SplitMix64(generator.bits(position))));
    });
}

/// Fills the integer `out` with the `count` numbers from `low` on, all of which its dtype holds. A negative `low`
/// is given wrapped.
pub fn integers(generator: SplitMix64, low: u64, count: u128, out: &ViewMut) {
    generate::<u64>(out, 32, &|first, values| {
        for (value, position) in values.iter_mut().zip(first..) {
            *value = low.wrapping_add(generator.below(position, count));
        }
    });
}

/// Fills the packed int64 vector `out` with its own indices, in random order, by Fisher and Yates's method.
pub fn permutation(generator: SplitMix64, out: &ViewMut) {
    // SAFETY: the writable view is that many elements.
    let order = unsafe { std::slice::from_raw_parts_mut(out.packed::<i64>(), out.layout().size()) };
    for last in 0..order.len() {
        order[last] = last as i64;
        order.swap(last, generator.below(last, last as u128 + 1) as usize);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_generator_gives_the_published_numbers() {
        let first = [0, 1, 2].map(|number| SplitMix64(0).bits(number));
        assert_eq!(first, [0xe220_a839_7b1d_cdaf, 0x6e78_9e6a_a1b9_65f4, 0x06c4_5d18_8009_454f]);
    }
}
