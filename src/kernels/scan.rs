//! Cumulative sums and softmax, along the last axis of packed arrays of a working type.

use multiversion::multiversion;

use super::elementwise::math::{exp, log};
use super::lines::for_each_line;
use super::number::{Number, with_number};
use super::reduce::fold;
use super::{Reduction, View, ViewMut};
use crate::error::Result;

/// Floats are added up in float64, so that a long sum keeps its digits.
pub fn cumulative_sum(input: &View, out: &ViewMut) -> Result<()> {
    fn add_up<T: Number, Total: Number>(_: usize, line: &[T], sums: &mut [T]) {
        // Unlike 0, this leaves the sign of a first element that is -0.
        let mut total = Total::ZERO.neg();
        for (sum, element) in sums.iter_mut().zip(line) {
            total = total.add(element.cast());
            *sum = total.cast();
        }
    }
    with_number!(input.scalar(), T => {
        let add_up = if T::SCALAR.is_float() { add_up::<T, f64> } else { add_up::<T, T> };
        for_each_line(input, out, 16, || Ok(add_up))
    })
}

#[derive(Clone, Copy)]
pub struct Softmax {
    /// The elements are first divided by this. A negative one gives `softmin`.
    pub temperature: f64,
    pub takes_log: bool,
}

impl Softmax {
    /// `lengths` has, as int64, how many elements of each line count. The others give 0.
    pub fn apply(self, input: &View, lengths: Option<&View>, out: &ViewMut) -> Result<()> {
        let lengths = lengths.map(View::as_slice::<i64>);
        with_number!(input.scalar(), T => for_each_line(input, out, 32, || {
            Ok(|number: usize, line: &[T], results: &mut [T]| {
                let len = lengths.map_or(line.len(), |lengths| lengths[number].clamp(0, line.len() as i64) as usize);
                softmax(self, &line[..len], &mut results[..len]);
                results[len..].fill(T::ZERO);
            })
        }); Float32 f32, Float64 f64)
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn softmax<T: Number>(settings: Softmax, line: &[T], results: &mut [T]) {
    // With the greatest exponent at 0, no exponential overflows.
    let peak = fold::<T, T>(if settings.temperature > 0.0 { Reduction::Max } else { Reduction::Min }, line);
    let factor = T::from_f64(settings.temperature.recip());
    for (result, element) in results.iter_mut().zip(line) {
        *result = exp(element.sub(peak).mul(factor));
    }
    let total = fold::<T, f64>(Reduction::Sum, results);
    if settings.takes_log {
        let offset = T::from_f64(log(total));
        for (result, element) in results.iter_mut().zip(line) {
            *result = element.sub(peak).mul(factor).sub(offset);
        }
    } else {
        let total = T::from_f64(total);
        results.iter_mut().for_each(|result| *result = result.div(total));
    }
}
