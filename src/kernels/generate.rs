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

    /// The count of numbers that [`uniform`] or [`normal`] may use for `size` elements.
    pub fn needed(size: usize) -> usize {
        size.next_multiple_of(2)
    }

    /// The 64 bits that the generator would give after `number` earlier draws.
    pub fn bits(self, number: usize) -> u64 {
        let z = self.0.wrapping_add(Self::distance(number + 1));
        let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    }

    /// Uniform in [0, 1).
    fn unit(self, number: usize) -> f64 {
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

/// Fills the floating-point `out` with normally distributed numbers, by Box and Muller's transform.
pub fn normal(generator: SplitMix64, mean: f64, deviation: f64, out: &ViewMut) {
    let pair = |even: usize| {
        let radius = deviation * (-2.0 * (1.0 - generator.unit(even)).ln()).sqrt();
        let (sin, cos) = (TAU * generator.unit(even + 1)).sin_cos();
        [mean + radius * cos, mean + radius * sin]
    };
    generate::<f64>(out, 256, &|first, values| {
        let drawn = (first / 2..).flat_map(|number| pair(2 * number)).skip(first % 2);
        values.iter_mut().zip(drawn).for_each(|(value, drawn)| *value = drawn);
    });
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
