//! Decodes one image and brings it to the size of a sample, by MXNet's steps: resize, pad and crop.

use crate::dtype::Scalar;
use crate::error::{Result, ensure};
use crate::image::{Border, Channels, Decoder, Interpolation, MAX_PIXELS, MAX_SIDE, Options, Order, Shape, resize};
use crate::io::zeros;
use crate::kernels::SplitMix64;
use crate::layout::{Dims, Tuple};
use crate::ops::parameters::parameters;

parameters! {
    struct Geometry {
        /// The shape of one sample: 1, 3 or 4 channels, the height and the width.
        data_shape: Dims,
        /// The length to which the shorter side is first resized, or -1.
        resize: i64 = "-1",
        /// 0 for nearest, 1 for linear, 2 for cubic, 3 for area, 4 for Lanczos, 9 for the best, or 10 for any.
        inter_method: i64 = "1",
        /// The pixels that are then added on each side.
        pad: i64 = "0",
        /// Their value.
        fill_value: i64 = "255",
        /// Whether to crop at a random place, and not at the center.
        rand_crop: bool = "0",
        /// The least side of a square of random size that is cropped and then resized, or -1.
        min_crop_size: i64 = "-1",
        /// The greatest side of that square, or -1.
        max_crop_size: i64 = "-1",
        /// Whether to crop a random area with a random ratio of its sides, and resize that.
        random_resized_crop: bool = "0",
        /// The least share of the image in that area.
        min_random_area: f64 as "float" = "1",
        /// The greatest share.
        max_random_area: f64 as "float" = "1",
        /// The least ratio. With None, the ratios lie within `max_aspect_ratio` of 1.
        min_aspect_ratio: Option<f64> as "float or None" = "None",
        /// The greatest ratio.
        max_aspect_ratio: f64 as "float" = "0",
    }
}

/// The random numbers of one sample.
pub struct Draws {
    generator: SplitMix64,
    /// The number of draws so far.
    count: usize,
}

impl Draws {
    pub fn new(seed: u64) -> Self {
        Self { generator: SplitMix64(seed), count: 0 }
    }

    fn between(&mut self, least: f64, most: f64) -> f64 {
        self.count += 1;
        least + (most - least) * self.generator.unit(self.count)
    }

    /// An integer in `0..=most`.
    pub fn up_to(&mut self, most: usize) -> usize {
        self.between(0.0, most as f64 + 1.0) as usize
    }
}

/// A height and a width, or a row and a column.
type Pair = [usize; 2];

pub struct Image {
    pub pixels: Vec<u8>,
    pub shape: Shape,
}

impl Image {
    fn blank([height, width]: Pair, channels: usize) -> Result<Self> {
        let fits = height.max(width) <= MAX_SIDE && height * width <= MAX_PIXELS;
        ensure!(fits, Value, "the image would become {width}x{height}, which is too large");
        let shape = Shape { height, width, channels, sample_bytes: 1 };
        Ok(Self { pixels: zeros(shape.bytes())?, shape })
    }

    fn sides(&self) -> Pair {
        [self.shape.height, self.shape.width]
    }

    fn cropped(self, [top, left]: Pair, sides: Pair) -> Result<Self> {
        if sides == self.sides() {
            return Ok(self);
        }
        let (mut part, start) = (Self::blank(sides, self.shape.channels)?, left * self.shape.channels);
        let rows = self.pixels.chunks_exact(self.shape.row_bytes()).skip(top);
        for (to, from) in part.pixels.chunks_exact_mut(part.shape.row_bytes()).zip(rows) {
            to.copy_from_slice(&from[start..][..to.len()]);
        }
        Ok(part)
    }
}

impl Geometry {
    pub fn check(&self) -> Result<()> {
        let (sides, shape) = (1..=MAX_SIDE as i64, Tuple(&self.data_shape));
        let is_side = |side| sides.contains(&side);
        let is_image = matches!(self.data_shape[..], [1 | 3 | 4, height, width] if is_side(height) && is_side(width));
        ensure!(
            is_image,
            Value,
            "data_shape is {shape}, but it must be (channels, height, width), with 1, 3 or 4 channels"
        );
        let Self { resize, inter_method, pad, min_crop_size: least, max_crop_size: most, .. } = *self;
        ensure!(
            resize == -1 || sides.contains(&resize),
            Value,
            "resize is {resize}, but it must be -1, or 1 to {MAX_SIDE}"
        );
        ensure!(matches!(inter_method, 0..=4 | 9 | 10), Value, "inter_method is {inter_method}; use 0 to 4, 9 or 10");
        ensure!((0..=MAX_SIDE as i64).contains(&pad), Value, "pad is {pad}, but it must be 0 to {MAX_SIDE}");
        let has_square = (least, most) != (-1, -1);
        ensure!(
            !has_square || (1..=most).contains(&least),
            Value,
            "min_crop_size is {least}, but max_crop_size is {most}"
        );
        let [low, high] = self.ratios();
        if !self.random_resized_crop {
            ensure!(
                [low, high] == [1.0; 2],
                Unsupported,
                "mxbridge changes the aspect ratio only with random_resized_crop"
            );
            return Ok(());
        }
        ensure!(!has_square && !self.rand_crop, Value, "random_resized_crop excludes rand_crop and the crop sizes");
        let are_ordered =
            0.0 < low && low <= high && 0.0 < self.min_random_area && self.min_random_area <= self.max_random_area;
        ensure!(are_ordered, Value, "the least area and aspect ratio must be above 0, and at most the greatest");
        Ok(())
    }

    fn ratios(&self) -> [f64; 2] {
        let most = self.max_aspect_ratio;
        self.min_aspect_ratio.map_or([1.0 - most, 1.0 + most], |least| [least, most])
    }

    fn target(&self) -> Pair {
        [self.data_shape[1] as usize, self.data_shape[2] as usize]
    }

    fn decoded(&self, bytes: &[u8]) -> Result<Image> {
        let channels = match self.data_shape[0] {
            1 => Channels::Gray,
            3 => Channels::Color,
            _ => Channels::Unchanged,
        };
        let decoder = Decoder::new(bytes, Options { channels, order: Order::Rgb, upright: Some(true) })?;
        let Shape { height, width, channels, sample_bytes } = decoder.shape;
        let (fits, bits) = ((channels as i64, sample_bytes) == (self.data_shape[0], 1), 8 * sample_bytes);
        ensure!(fits, Value, "the image has {channels} channels of {bits} bits, but data_shape needs 4 of 8 bits");
        let mut image = Image::blank([height, width], channels)?;
        decoder.decode(&mut image.pixels).map(|()| image)
    }

    fn resized(&self, image: Image, sides: Pair, draws: &mut Draws) -> Result<Image> {
        use Interpolation::{Area, Cubic, Lanczos, Linear, Nearest};
        let (old, methods) = (image.sides(), [Nearest, Linear, Cubic, Area, Lanczos]);
        let method = match self.inter_method {
            _ if sides == old => return Ok(image),
            9 if sides[0] > old[0] && sides[1] > old[1] => Cubic,
            9 if sides[0] < old[0] && sides[1] < old[1] => Area,
            9 => Linear,
            10 => methods[draws.up_to(methods.len() - 1)],
            code => methods[code as usize],
        };
        let mut new = Image::blank(sides, image.shape.channels)?;
        resize((&image.pixels, image.shape), (&mut new.pixels, new.shape), Scalar::Uint8, method).map(|()| new)
    }

    fn padded(&self, image: Image) -> Result<Image> {
        let (pad, fill) = (self.pad as usize, self.fill_value.clamp(0, 255) as u8);
        if pad == 0 {
            return Ok(image);
        }
        let mut new = Image::blank(image.sides().map(|side| side + 2 * pad), image.shape.channels)?;
        let constant = &[fill, fill, fill, 0][..image.shape.channels];
        Border::Constant.surround((&image.pixels, image.shape), (&mut new.pixels, new.shape), [pad; 2], constant);
        Ok(new)
    }

    /// The sides of a random part that is to be resized to a sample, if there is to be one.
    fn random_sides(&self, [height, width]: Pair, draws: &mut Draws) -> Result<Option<Pair>> {
        let (least, most, [low, high]) = (self.min_crop_size, self.max_crop_size, self.ratios());
        if most != -1 {
            ensure!(
                height.min(width) as i64 >= most,
                Value,
                "the image is {width}x{height}, but max_crop_size is {most}"
            );
            return Ok(Some([least as usize + draws.up_to((most - least) as usize); 2]));
        }
        let is_random = self.random_resized_crop && [low, high, self.min_random_area, self.max_random_area] != [1.0; 4];
        let attempt = |_| {
            let area = (height * width) as f64 * draws.between(self.min_random_area, self.max_random_area);
            let ratio = draws.between(low, high);
            let mut sides = [area / ratio, area * ratio].map(|square| (square.sqrt().round() as usize).max(1));
            sides.rotate_left(draws.up_to(1));
            (sides[0] <= height && sides[1] <= width).then_some(sides)
        };
        // As in MXNet, ten misses end in a plain crop.
        Ok((0..if is_random { 10 } else { 0 }).find_map(attempt))
    }

    pub fn sample(&self, bytes: &[u8], draws: &mut Draws) -> Result<Image> {
        let (mut image, target) = (self.decoded(bytes)?, self.target());
        if self.resize != -1 {
            let (sides, shorter) = (image.sides(), image.shape.height.min(image.shape.width));
            image = self.resized(image, sides.map(|side| side * self.resize as usize / shorter), draws)?;
        }
        image = self.padded(image)?;
        let part = self.random_sides(image.sides(), draws)?;
        // An image that is too small grows until it covers a sample.
        for axis in [0, 1] {
            let mut sides = image.sides();
            if part.is_none() && sides[axis] < target[axis] {
                let other = (target[axis] as f32 / sides[axis] as f32 * sides[1 - axis] as f32) as usize;
                (sides[axis], sides[1 - axis]) = (target[axis], other.max(sides[1 - axis]));
                image = self.resized(image, sides, draws)?;
            }
        }
        let (sides, is_random) = (part.unwrap_or(target), self.rand_crop || self.random_resized_crop && part.is_some());
        let room = [0, 1].map(|axis| image.sides()[axis] - sides[axis]);
        let corner = room.map(|room| if is_random { draws.up_to(room) } else { room / 2 });
        self.resized(image.cropped(corner, sides)?, target, draws)
    }
}
