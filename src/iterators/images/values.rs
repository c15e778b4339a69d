//! Turns an image's pixels into a sample: a plane for each channel, mirrored and normalized.

use bytemuck::{Pod, cast_slice_mut};
use multiversion::multiversion;

use super::geometry::{Draws, Image};
use crate::dtype::Scalar;
use crate::error::{Result, ensure};
use crate::io::FileName;
use crate::ops::parameters::parameters;

parameters! {
    struct Values {
        /// Whether to flip each image from left to right.
        mirror: bool = "0",
        /// Whether to flip half of them, at random.
        rand_mirror: bool = "0",
        /// An array file with the mean of each pixel, in place of the four means below. If it is missing, it is made.
        mean_img: FileName = "",
        /// What is subtracted from red, or from gray.
        mean_r: f32 = "0",
        /// The same for green.
        mean_g: f32 = "0",
        /// The same for blue.
        mean_b: f32 = "0",
        /// The same for alpha.
        mean_a: f32 = "0",
        /// What red, or gray, is then divided by.
        std_r: f32 = "1",
        /// The same for green.
        std_g: f32 = "1",
        /// The same for blue.
        std_b: f32 = "1",
        /// The same for alpha.
        std_a: f32 = "1",
        /// What all are then multiplied by.
        scale: f32 = "1",
        /// float32; uint8, which is not normalized; or int8, from which only the mean is subtracted.
        dtype: Option<Scalar> = "None",
    }
}

impl Values {
    pub fn dtype(&self) -> Scalar {
        self.dtype.unwrap_or(Scalar::Float32)
    }

    pub fn check(&self) -> Result<()> {
        let is_known = matches!(self.dtype(), Scalar::Float32 | Scalar::Uint8 | Scalar::Int8);
        ensure!(is_known, Type, "dtype is {}, but it must be float32, uint8 or int8", self.dtype());
        Ok(())
    }

    /// `mean_image` has the planes of a sample, or is empty.
    pub fn write(&self, image: &Image, mean_image: &[f32], draws: &mut Draws, sample: &mut [u8]) {
        let is_mirrored = self.mirror || self.rand_mirror && draws.up_to(1) == 1;
        let means = [self.mean_r, self.mean_g, self.mean_b, self.mean_a];
        let factors = [self.std_r, self.std_g, self.std_b, self.std_a].map(|deviation| self.scale / deviation);
        let pixels = image.shape.height * image.shape.width;
        for (channel, plane) in sample.chunks_exact_mut(pixels * self.dtype().size()).enumerate() {
            let mean =
                mean_image.chunks_exact(pixels).nth(channel).map_or(Mean::Constant(means[channel]), Mean::PerPixel);
            let (from, factor) = (Plane { image, channel, mean, is_mirrored }, factors[channel]);
            match self.dtype() {
                Scalar::Uint8 => write_plane(from, plane, |value, _| value),
                Scalar::Int8 => write_plane(from, plane, |value, mean| (f32::from(value) - mean.round()) as i8),
                _ => write_plane(from, plane, |value, mean| (f32::from(value) - mean) * factor),
            }
        }
    }
}

/// What is subtracted from a channel.
enum Mean<'a> {
    Constant(f32),
    PerPixel(&'a [f32]),
}

/// One channel of an image.
struct Plane<'a> {
    image: &'a Image,
    channel: usize,
    mean: Mean<'a>,
    is_mirrored: bool,
}

#[multiversion(targets("x86_64+avx2"))]
fn write_plane<T: Pod, F: Fn(u8, f32) -> T>(from: Plane, plane: &mut [u8], convert: F) {
    let (shape, plane) = (from.image.shape, cast_slice_mut::<u8, T>(plane));
    let values = from.image.pixels.chunks_exact(shape.channels).map(|pixel| pixel[from.channel]);
    match from.mean {
        Mean::PerPixel(means) => {
            plane.iter_mut().zip(values.zip(means)).for_each(|(to, (value, &mean))| *to = convert(value, mean))
        }
        Mean::Constant(mean) => plane.iter_mut().zip(values).for_each(|(to, value)| *to = convert(value, mean)),
    }
    if from.is_mirrored {
        plane.chunks_exact_mut(shape.width).for_each(<[T]>::reverse);
    }
}
