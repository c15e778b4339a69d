//! Resizes an image, to the values of OpenCV's `resize` within rounding.

use std::ops::{AddAssign, Mul};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use multiversion::multiversion;

use super::shape::Shape;
use super::taps::{Axis, Taps};
use crate::dtype::Scalar;
use crate::error::{Result, bail};
use crate::io::zeros;

/// The methods, in the order of OpenCV's codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interpolation {
    Nearest,
    Linear,
    Cubic,
    Area,
    Lanczos,
}

impl Interpolation {
    /// The taps for the rows and the columns of an image of this dtype. `None` if pixels are only copied.
    pub fn taps(self, axes: [Axis; 2], scalar: Scalar) -> Result<Option<[Taps; 2]>> {
        let is_mean = self == Self::Area && axes.iter().all(|axis| axis.to <= axis.from);
        let rule = match self {
            Self::Nearest => return Ok(None),
            Self::Linear => Axis::linear,
            Self::Cubic => Axis::cubic,
            Self::Area if is_mean => Axis::area,
            Self::Area => Axis::area_when_growing,
            Self::Lanczos => Axis::lanczos,
        };
        let taps =
            |axis| rule(axis).map(|taps| if scalar == Scalar::Uint8 && !is_mean { taps.rounded() } else { taps });
        Ok(Some([taps(axes[0])?, taps(axes[1])?]))
    }
}

/// Both images have the same channels, are not empty, and have aligned samples of the dtype `scalar`.
pub fn resize(
    (from, from_shape): (&[u8], Shape),
    (to, to_shape): (&mut [u8], Shape),
    scalar: Scalar,
    method: Interpolation,
) -> Result<()> {
    let rows = Axis { from: from_shape.height, to: to_shape.height };
    let columns = Axis { from: from_shape.width, to: to_shape.width };
    if from_shape == to_shape {
        to.copy_from_slice(from);
        return Ok(());
    }
    let Some([rows, columns]) = &method.taps([rows, columns], scalar)? else {
        return copy_nearest(from, to, from_shape.pixel_bytes(), rows, columns);
    };
    let shapes = [from_shape, to_shape];
    match scalar {
        Scalar::Uint8 => blend::<u8>(from, to, shapes, rows, columns),
        Scalar::Uint16 => blend::<u16>(from, to, shapes, rows, columns),
        Scalar::Float32 => blend::<f32>(from, to, shapes, rows, columns),
        Scalar::Float64 => blend::<f64>(from, to, shapes, rows, columns),
        _ => bail!(Type, "the image has dtype {scalar}; cast it to uint8, uint16, float32 or float64"),
    }
}

fn copy_nearest(from: &[u8], to: &mut [u8], pixel_bytes: usize, rows: Axis, columns: Axis) -> Result<()> {
    // The offset in a source row of each byte of a new row.
    let mut offsets = zeros::<usize>(columns.to * pixel_bytes)?;
    for (column, pixel) in offsets.chunks_exact_mut(pixel_bytes).enumerate() {
        pixel.iter_mut().zip(columns.nearest(column) * pixel_bytes..).for_each(|(offset, source)| *offset = source);
    }
    for (row, line) in to.chunks_exact_mut(offsets.len()).enumerate() {
        let source = &from[rows.nearest(row) * columns.from * pixel_bytes..];
        line.iter_mut().zip(&offsets).for_each(|(byte, &offset)| *byte = source[offset]);
    }
    Ok(())
}

trait Sample: Pod {
    /// The type in which samples are weighted and added.
    type Sum: Copy + Default + From<f32> + From<Self> + Mul<Output = Self::Sum> + AddAssign;

    fn from_sum(sum: Self::Sum) -> Self;
}

macro_rules! samples {
    (integers: $($integer:ty),+; floats: $($float:ty),+) => {
        $(impl Sample for $integer {
            type Sum = f32;

            /// Adding 2^23 leaves the rounded number in the low bits. Unlike a cast, that compiles to vector code.
            /// The nudge before it rounds a half up, as OpenCV's integer arithmetic does.
            #[inline(always)]
            fn from_sum(sum: f32) -> Self {
                ((sum + 1e-4).clamp(0.0, Self::MAX.into()) + 8_388_608.0).to_bits() as Self
            }
        })+
        $(impl Sample for $float {
            type Sum = Self;

            #[inline(always)]
            fn from_sum(sum: Self) -> Self {
                sum
            }
        })+
    };
}
samples!(integers: u8, u16; floats: f32, f64);

/// A pixel's channels are weighted this many at a time, as one vector.
const LANES: usize = 4;

/// Makes each new row by blending source rows into one, and then blending that row's pixels.
#[multiversion(targets("x86_64+avx2"))]
fn blend<T: Sample>(from: &[u8], to: &mut [u8], shapes: [Shape; 2], rows: &Taps, columns: &Taps) -> Result<()> {
    let (from, to, channels) = (cast_slice::<u8, T>(from), cast_slice_mut::<u8, T>(to), shapes[0].channels);
    let [from_length, to_length] = shapes.map(|shape| shape.width * channels);
    // A pixel's last vector spills into the next pixel, which is written later, or into the padding.
    let (mut blended_rows, mut new_row) = (zeros::<T::Sum>(from_length + LANES)?, zeros::<T::Sum>(to_length + LANES)?);
    for (line, taps) in to.chunks_exact_mut(to_length).zip(rows.pixels()) {
        blended_rows.fill(Default::default());
        for tap in taps {
            let (source, weight) = (&from[tap.position as usize * from_length..][..from_length], tap.weight.into());
            for (sum, &sample) in blended_rows.iter_mut().zip(source) {
                *sum += T::Sum::from(sample) * weight;
            }
        }
        for (column, taps) in columns.pixels().enumerate() {
            for channel in (0..channels).step_by(LANES) {
                let mut sums = [T::Sum::default(); LANES];
                for tap in taps {
                    let source = &blended_rows[tap.position as usize * channels + channel..][..LANES];
                    for lane in 0..LANES {
                        sums[lane] += source[lane] * tap.weight.into();
                    }
                }
                new_row[column * channels + channel..][..LANES].copy_from_slice(&sums);
            }
        }
        for (sample, &sum) in line.iter_mut().zip(&new_row) {
            *sample = T::from_sum(sum);
        }
    }
    Ok(())
}
