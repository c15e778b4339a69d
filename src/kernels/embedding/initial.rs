//! A row's first value.
//!
//! A checkpoint holds only the rows that were changed, so these bits are part of its format and must never change. They
//! come from IEEE arithmetic alone, which every machine does alike, and from no function of the C library.

use std::f32::consts::{LN_2, PI, SQRT_2};

use multiversion::multiversion;

use crate::kernels::SplitMix64;

/// The number of pairs that are drawn side by side.
const LANES: usize = 8;

/// Fills `row` with normally distributed numbers of mean 0, by Box and Muller's transform.
#[multiversion(targets("x86_64+avx2"))]
pub fn normal_row(seed: u64, id: i64, deviation: f32, row: &mut [f32]) {
    let generator = SplitMix64(SplitMix64(SplitMix64(seed).bits(0) ^ id.cast_unsigned()).bits(0));
    for (block, values) in row.chunks_mut(2 * LANES).enumerate() {
        let (mut highs, mut lows, mut pairs) = ([0; LANES], [0; LANES], [0.0; 2 * LANES]);
        for lane in 0..LANES {
            let bits = generator.bits(block * LANES + lane);
            (highs[lane], lows[lane]) = ((bits >> 32) as u32, bits as u32);
        }
        for lane in 0..LANES {
            // The angle covers half a circle, and the spare bit gives the radius its sign.
            let radius = (-2.0 * log(unit(highs[lane]))).sqrt().copysign(f32::from_bits(highs[lane] << 31));
            let (sin, cos) = sin_cos(PI * (unit(lows[lane]) - 0.5));
            // Adding 0 turns the -0 that a deviation of 0 may give into 0.
            (pairs[lane], pairs[LANES + lane]) = (deviation * radius * cos + 0.0, deviation * radius * sin + 0.0);
        }
        values.copy_from_slice(&pairs[..values.len()]);
    }
}

/// A uniform number in (0, 1], from all bits but the lowest.
#[inline(always)]
fn unit(bits: u32) -> f32 {
    ((bits >> 1).cast_signed() as f32 + 0.5) / (1_u32 << 31) as f32
}

/// The logarithm of a positive number that is not subnormal.
#[inline(always)]
fn log(x: f32) -> f32 {
    // `x` is `2^exponent * near_one`, where `near_one` is within a factor of the root of 2 from 1.
    let exponent = ((x * SQRT_2).to_bits().cast_signed() >> 23) - 127;
    let near_one = f32::from_bits((x.to_bits().cast_signed() - (exponent << 23)).cast_unsigned());
    let s = (near_one - 1.0) / (near_one + 1.0);
    exponent as f32 * LN_2 + s * (2.0 + s * s * (2.0 / 3.0 + s * s * (2.0 / 5.0 + s * s * (2.0 / 7.0))))
}

/// Taylor's series, for an angle of at most a quarter turn either way.
#[inline(always)]
fn sin_cos(x: f32) -> (f32, f32) {
    let series = |[a, b, c, d, e]: [f32; 5]| {
        let term = |divisor: f32, rest: f32| 1.0 - x * x * (1.0 / divisor) * rest;
        term(a, term(b, term(c, term(d, term(e, 1.0)))))
    };
    (x * series([6.0, 20.0, 42.0, 72.0, 110.0]), series([2.0, 12.0, 30.0, 56.0, 90.0]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_functions_agree_with_the_c_librarys() {
        for x in (0..=u32::MAX).step_by(65_521).chain([u32::MAX]).map(unit) {
            assert!(log(x) <= 0.0 && (log(x) - x.ln()).abs() <= 1e-6 * x.ln().abs(), "{x}");
            let angle = PI * (x - 0.5);
            let (sin, cos) = sin_cos(angle);
            assert!((sin - angle.sin()).abs() < 1e-6 && (cos - angle.cos()).abs() < 1e-6, "{angle}");
        }
    }
}
