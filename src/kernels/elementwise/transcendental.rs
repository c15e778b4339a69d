//! `exp`, `log` and `tanh` without branches or calls, so that loops over them are vectorised. C's take one element at
//! a time, and are about five times slower. Each result is within three units of its last place.

pub trait Transcendental: Copy {
    fn vector_exp(self) -> Self;
    fn vector_log(self) -> Self;
    fn vector_tanh(self) -> Self;
}

/// `1 / (2 + i)!`, the coefficients of `(exp(r) - 1 - r) / r^2`.
const EXP_SERIES: [f64; 12] = {
    let (mut series, mut i) = ([0.5; 12], 1);
    while i < series.len() {
        series[i] = series[i - 1] / (i + 2) as f64;
        i += 1;
    }
    series
};

/// `2 / (2i + 3)`, the coefficients of `(log((1 + s) / (1 - s)) - 2s) / s^3` in powers of `s^2`.
const LOG_SERIES: [f64; 10] = {
    let (mut series, mut i) = ([0.0; 10], 0);
    while i < series.len() {
        series[i] = 2.0 / (2 * i + 3) as f64;
        i += 1;
    }
    series
};

/// `ln 2` in two parts. The first has so few digits that its product with any exponent is exact.
const LN_2_HIGH: f64 = 0.693_145_751_953_125;
const LN_2_LOW: f64 = 1.428_606_820_309_417_3e-6;

/// `$exp_terms` and `$log_terms` are the lengths at which the series reach the precision of `$float`.
macro_rules! transcendental {
    ($module:ident, $float:ident, $bits:ident, $exp_terms:literal, $log_terms:literal) => {
        mod $module {
            use std::$float::consts::{FRAC_1_SQRT_2, LOG2_E};

            use super::*;

            const FRACTION_BITS: u32 = $float::MANTISSA_DIGITS - 1;
            const BIAS: $bits = $float::MAX_EXP as $bits - 1;
            /// Adding this rounds a small number to an integer, which is then the sum's low bits.
            const ROUNDER: $float = (3_u64 << (FRACTION_BITS - 1)) as $float;
            /// Beyond this magnitude `exp` is 0 or infinite.
            const EXP_RANGE: $float = 0.9 * $float::MAX_EXP as $float;

            #[inline(always)]
            fn polynomial(series: &[f64], x: $float) -> $float {
                let (last, rest) = (series[series.len() - 1] as $float, &series[..series.len() - 1]);
                rest.iter().rfold(last, |sum, coefficient| sum * x + *coefficient as $float)
            }

            #[inline(always)]
            fn power_of_two(exponent: $bits) -> $float {
                $float::from_bits((exponent.wrapping_add(BIAS) << FRACTION_BITS).cast_unsigned())
            }

            /// `n` and `rest`, for which `exp(x)` is `2^n * (1 + rest)`.
            #[inline(always)]
            fn split_exp(x: $float) -> ($bits, $float) {
                let shifted = x * LOG2_E + ROUNDER;
                let n = shifted - ROUNDER;
                let r = x - n * LN_2_HIGH as $float - n * LN_2_LOW as $float;
                let rest = r + r * r * polynomial(&EXP_SERIES[..$exp_terms], r);
                (shifted.to_bits().wrapping_sub(ROUNDER.to_bits()).cast_signed(), rest)
            }

            impl Transcendental for $float {
                #[inline(always)]
                fn vector_exp(self) -> Self {
                    let (n, rest) = split_exp(self.clamp(-EXP_RANGE, EXP_RANGE));
                    // In two factors, the power also reaches subnormal and infinite results.
                    (1.0 + rest) * power_of_two(n >> 1) * power_of_two(n - (n >> 1))
                }

                #[inline(always)]
                fn vector_log(self) -> Self {
                    let scale = if self < Self::MIN_POSITIVE { FRACTION_BITS as $bits } else { 0 };
                    let bits = (self * power_of_two(scale)).to_bits().cast_signed();
                    // `self` is `2^n * (1 + f)`, with `1 + f` within a factor of the root of 2 from 1.
                    let n = bits.wrapping_sub(FRAC_1_SQRT_2.to_bits().cast_signed()) >> FRACTION_BITS;
                    let f = Self::from_bits(bits.wrapping_sub(n << FRACTION_BITS).cast_unsigned()) - 1.0;
                    let (n, s) = ((n - scale) as i32 as Self, f / (2.0 + f));
                    let excess = s * (f - s * s * polynomial(&LOG_SERIES[..$log_terms], s * s));
                    let log = n * LN_2_HIGH as Self + (f - (excess - n * LN_2_LOW as Self));
                    let of_others = if self < 0.0 { Self::NAN } else { self };
                    let of_others = if self == 0.0 { Self::NEG_INFINITY } else { of_others };
                    if (self > 0.0) & (self < Self::INFINITY) { log } else { of_others }
                }

                #[inline(always)]
                fn vector_tanh(self) -> Self {
                    // From 20 on, the result is 1 in either precision.
                    let (n, rest) = split_exp(2.0 * self.abs().clamp(0.0, 20.0));
                    let expm1 = power_of_two(n) * rest + (power_of_two(n) - 1.0);
                    (expm1 / (expm1 + 2.0)).copysign(self)
                }
            }
        }
    };
}

transcendental!(narrow, f32, i32, 6, 4);
transcendental!(wide, f64, i64, 12, 10);

#[cfg(test)]
mod tests {
    use super::*;

    macro_rules! compare_with_c {
        ($float:ident, $patterns:expr) => {
            let special = [0.0, -0.0, 1.0, $float::INFINITY, $float::NEG_INFINITY, $float::NAN, $float::MAX];
            let dense = (-80_000..80_000).map(|step| step as $float / 101.0);
            for x in $patterns.map($float::from_bits).chain(special).chain(dense) {
                let wide = f64::from(x);
                let pairs = [(x.vector_exp(), wide.exp()), (x.vector_log(), wide.ln()), (x.vector_tanh(), wide.tanh())];
                for (ours, exact) in pairs.map(|(ours, exact)| (ours, exact as $float)) {
                    let is_near =
                        ours.is_finite() == exact.is_finite() && ours.to_bits().abs_diff(exact.to_bits()) <= 3;
                    assert!(if exact.is_nan() { ours.is_nan() } else { is_near }, "{x:e}: {ours:e} is not {exact:e}");
                }
            }
        };
    }

    #[test]
    fn every_result_is_within_three_units_of_cs() {
        compare_with_c!(f32, (0..u32::MAX).step_by(9973));
        compare_with_c!(f64, (0..u64::MAX).step_by(0x2345_6789_abcd));
    }
}
