//! Declares MXNet's `_cv` operators, and ours for what MXNet's Python package asks of OpenCV itself.
//!
//! Each waits for its input and works on the calling thread, so a bad image fails the call that was given it.

use smallvec::SmallVec;

use super::border::Border;
use super::color::Order;
use super::decode::{Channels, Decoder, Options, orientation_of};
use super::encode::encode;
use super::format::Format;
use super::resize::{Interpolation, resize};
use super::shape::{MAX_SIDE, Shape};
use crate::context::Context;
use crate::dtype::Scalar;
use crate::error::{Result, ensure};
use crate::io::{FileName, Source, zeros};
use crate::kernels::Element;
use crate::layout::Tuple;
use crate::ndarray::{Dense, with_bytes};
use crate::ops::call::{Call, array_of_bytes, new_array};
use crate::ops::infer::{ArrayType, InputType, Inputs};
use crate::ops::operator::{Input, input};
use crate::ops::parameters::parameters;
use crate::ops::parse::{Parse, choice, parse};
use crate::ops::promotion::saturate;
use crate::ops::sparse::set_result;
use crate::ops::{Registry, staging};

const BUF: Input = input("buf", "The bytes of a JPEG or PNG file.");
const SRC: Input = input("src", "An image of shape (height, width, channels).");

pub fn declare(ops: &mut Registry) {
    ops.declare("_cvimdecode _npi_cvimdecode", "The pixels of a JPEG or PNG file's bytes.", &[BUF])
        .python_by_hand("image.imdecode")
        .runs_on_host()
        .waits()
        .infer(|decode: &Decode, inputs| check_bytes(inputs).map(|()| decode.infer()))
        .run(|decode, call| set_result(call, decoded(&bytes_of(call)?, decode.options())?));

    ops.declare("_cvimread _npi_cvimread", "The pixels of a JPEG or PNG file.", &[])
        .python_by_hand("image.imread")
        .runs_on_host()
        .infer(|read: &Read, _| Ok(read.decode.infer()))
        .run(Read::run);

    ops.declare("_cvimresize _npi_cvimresize", "An image in another size.", &[SRC])
        .python_by_hand("image.imresize")
        .runs_on_host()
        .waits()
        .infer(Resize::infer)
        .run(Resize::run);

    ops.declare("_cvcopyMakeBorder", "An image with a border around it.", &[SRC])
        .python_by_hand("image.copyMakeBorder")
        .runs_on_host()
        .waits()
        .infer(MakeBorder::infer)
        .run(MakeBorder::run);

    ops.declare(
        "_mxbridge_imdecode",
        "`_cvimdecode`, with a choice of orientation and of the file's own channels.",
        &[BUF],
    )
    .python_by_hand("recordio.unpack_img")
    .runs_on_host()
    .waits()
    .infer(|_: &DecodeAny, inputs| check_bytes(inputs).map(|()| ArrayType::new(&[0, 0, 0], Scalar::Uint8)))
    .run(|decode, call| set_result(call, decoded(&bytes_of(call)?, decode.options())?));

    ops.declare("_mxbridge_imencode", "The bytes of a JPEG or PNG file of a uint8 or uint16 image.", &[SRC])
        .python_by_hand("recordio.pack_img")
        .runs_on_host()
        .waits()
        .infer(Encode::infer)
        .run(Encode::run);

    ops.declare("_mxbridge_imorientation", "The EXIF orientation in a file's bytes: 1 if upright, up to 8.", &[BUF])
        .runs_on_host()
        .waits()
        .infer(|(), inputs| check_bytes(inputs).map(|()| ArrayType::new(&[1], Scalar::Uint8)))
        .run(|(), call| set_result(call, vector_of(&[orientation_of(&bytes_of(call)?)?.value()])?));
}

parameters! {
    struct Decode {
        /// 0 for one gray channel, or 1 for three colors.
        flag: GrayOrColor = "1",
        /// Whether the colors are in RGB order, and not BGR.
        to_rgb: bool = "1",
    }

    struct Read {
        /// The file's path.
        filename: FileName,
        decode: Decode,
    }

    struct DecodeAny {
        /// 0 for one gray channel, 1 for three colors, or -1 for the file's own channels and depth.
        flag: Channels = "1",
        /// Whether the colors are in RGB order, and not BGR.
        to_rgb: bool = "1",
        /// Whether to apply the EXIF orientation. With None, it is applied where `_cvimdecode` applies it.
        upright: Option<bool> = "None",
    }

    struct Encode {
        /// "jpeg" or "png".
        format: Format,
        /// For JPEG, the quality from 0 to 100. For PNG, the effort from 0 to 9.
        quality: i64 = "95",
        /// Whether the colors are in RGB order, and not BGR.
        is_rgb: bool = "1",
    }

    struct Resize {
        /// The new width.
        w: i64,
        /// The new height.
        h: i64,
        /// 0 for nearest, 1 for linear, 2 for cubic, 3 for area or 4 for Lanczos.
        interp: Interpolation = "1",
    }

    struct MakeBorder {
        /// The rows to add above.
        top: i64,
        /// The rows to add below.
        bot: i64,
        /// The columns to add on the left.
        left: i64,
        /// The columns to add on the right.
        right: i64,
        /// 0 for a constant, 1 to repeat the edge, 2 to mirror, 3 to wrap, or 4 to mirror without the edge.
        r#type: Border = "0",
        /// The constant of the first three channels, if `values` is empty.
        value: f64 = "0",
        /// The constant of each channel. Further channels get 0.
        values: SmallVec<[f64; 4]> = "[]",
    }
}

/// MXNet's `flag`, which cannot ask for the file's own channels.
pub struct GrayOrColor(Channels);

/// The item that an integer picks, where the first has the code `first`.
fn by_code<T: Copy>(text: &str, first: i64, items: &[T]) -> Option<T> {
    items.get(usize::try_from(i64::parse(text)?.checked_sub(first)?).ok()?).copied()
}

parse!(GrayOrColor, "int", "0 for gray or 1 for color", |text| {
    by_code(text, 0, &[Channels::Gray, Channels::Color]).map(GrayOrColor)
});

parse!(Channels, "int", "0 for gray, 1 for color or -1 for the file's own channels", |text| {
    by_code(text, -1, &[Channels::Unchanged, Channels::Gray, Channels::Color])
});

parse!(Interpolation, "int", "0 (nearest), 1 (linear), 2 (cubic), 3 (area) or 4 (Lanczos)", |text| {
    by_code(text, 0, &[Self::Nearest, Self::Linear, Self::Cubic, Self::Area, Self::Lanczos])
});

parse!(Border, "int", "0 (constant), 1 (edge), 2 (mirror), 3 (wrap) or 4 (mirror without the edge)", |text| {
    by_code(text, 0, &[Self::Constant, Self::Replicate, Self::Reflect, Self::Wrap, Self::ReflectWithoutEdge])
});

choice!(Format { "jpeg" => Jpeg, "png" => Png });

fn order(is_rgb: bool) -> Order {
    if is_rgb { Order::Rgb } else { Order::Bgr }
}

fn check_bytes(inputs: &Inputs) -> Result<()> {
    let InputType { name, scalar, .. } = inputs.get(0);
    ensure!(scalar == Scalar::Uint8, Type, "{name} has dtype {scalar}, but a file's bytes are uint8");
    Ok(())
}

/// A copy of the input, so that no grant is held on it while the result is allocated.
fn bytes_of(call: &Call) -> Result<Vec<u8>> {
    let packed = staging::packed(call.dense(0)?, Scalar::Uint8)?;
    let mut copy = zeros(packed.layout().size())?;
    with_bytes(&[&packed], &[], |bytes, _| {
        copy.copy_from_slice(bytes[0]);
        Ok(())
    })?;
    Ok(copy)
}

fn shape_of(image: InputType) -> Result<Shape> {
    let (name, found) = (image.name, Tuple(image.shape));
    ensure!(
        matches!(image.shape, [(1..), (1..), (1..)]),
        Value,
        "{name} has shape {found}, but an image has (height, width, channels), each at least 1"
    );
    let [height, width, channels] = [0, 1, 2].map(|axis| image.shape[axis] as usize);
    Ok(Shape { height, width, channels, sample_bytes: image.scalar.size() })
}

fn vector_of(bytes: &[u8]) -> Result<Dense> {
    array_of_bytes(&[bytes.len() as i64], Scalar::Uint8, bytes)
}

fn decoded(bytes: &[u8], options: Options) -> Result<Dense> {
    let decoder = Decoder::new(bytes, options)?;
    let scalar = if decoder.shape.sample_bytes == 2 { Scalar::Uint16 } else { Scalar::Uint8 };
    new_array(&decoder.shape.dims(), scalar, Context::CPU, |image| {
        with_bytes(&[], &[image], |_, mut pixels| decoder.decode(pixels[0]))
    })
}

/// Has `transform` make the result from the input, both on the host, and sets the output to it.
fn transform_image(
    call: &Call,
    transform: impl FnOnce((&[u8], Shape), (&mut [u8], Shape)) -> Result<()>,
) -> Result<()> {
    call.check_outputs()?;
    let (ArrayType { shape, scalar }, from_shape) = (&call.results[0], shape_of(call.input_type(0))?);
    let to_shape = Shape { height: shape[0] as usize, width: shape[1] as usize, ..from_shape };
    let (source, context) = (staging::packed(call.dense(0)?, *scalar)?, call.context());
    let result = new_array(shape, *scalar, if context.is_gpu() { Context::CPU } else { context }, |result| {
        with_bytes(&[&source], &[result], |from, mut to| transform((from[0], from_shape), (to[0], to_shape)))
    })?;
    set_result(call, if context.is_gpu() { result.duplicate(context)? } else { result })
}

impl Decode {
    /// Only the data tells the height and the width.
    fn infer(&self) -> ArrayType {
        ArrayType::new(&[0, 0, if self.flag.0 == Channels::Gray { 1 } else { 3 }], Scalar::Uint8)
    }

    fn options(&self) -> Options {
        Options { channels: self.flag.0, order: order(self.to_rgb), upright: None }
    }
}

impl DecodeAny {
    fn options(&self) -> Options {
        Options { channels: self.flag, order: order(self.to_rgb), upright: self.upright }
    }
}

impl Read {
    fn run(&self, call: &Call) -> Result<()> {
        let file = Source::open(self.filename.path()?)?;
        let start = |length: usize| {
            let mut bytes = zeros(length.min(file.length as usize))?;
            file.read_exact(&mut bytes, 0).map(|()| bytes)
        };
        // A file of another kind may be huge, so it is refused before it is read whole.
        let image = start(Format::HEAD_LENGTH)
            .and_then(|head| Format::of(&head))
            .and_then(|_| decoded(&start(usize::MAX)?, self.decode.options()));
        set_result(call, image.map_err(|error| error.about(file.name()))?)
    }
}

impl Encode {
    fn infer(&self, inputs: &Inputs) -> Result<ArrayType> {
        let image @ InputType { name, scalar, .. } = inputs.get(0);
        let is_held = matches!(scalar, Scalar::Uint8 | Scalar::Uint16);
        ensure!(is_held, Type, "{name} has dtype {scalar}, but a file holds uint8, or for PNG also uint16");
        // Only the data tells the length.
        shape_of(image).map(|_| ArrayType::new(&[0], Scalar::Uint8))
    }

    fn run(&self, call: &Call) -> Result<()> {
        let (image, shape) = (call.input_type(0), shape_of(call.input_type(0))?);
        let file = with_bytes(&[&*staging::packed(call.dense(0)?, image.scalar)?], &[], |pixels, _| {
            encode(pixels[0], shape, order(self.is_rgb), self.format, self.quality)
        })?;
        set_result(call, vector_of(&file)?)
    }
}

impl Resize {
    fn infer(&self, inputs: &Inputs) -> Result<ArrayType> {
        let shape = shape_of(inputs.get(0))?;
        let (Self { w, h, .. }, sides) = (self, 1..=MAX_SIDE as i64);
        ensure!(
            sides.contains(w) && sides.contains(h),
            Value,
            "w and h are {w} and {h}, but each must be from 1 to {MAX_SIDE}"
        );
        shape.check_sides()?;
        Ok(inputs.get(0).with_shape(&[*h, *w, shape.channels as i64]))
    }

    fn run(&self, call: &Call) -> Result<()> {
        transform_image(call, |from, to| resize(from, to, call.results[0].scalar, self.interp))
    }
}

impl MakeBorder {
    fn infer(&self, inputs: &Inputs) -> Result<ArrayType> {
        let [height, width, channels] = shape_of(inputs.get(0).numeric()?)?.dims();
        for (name, margin) in [("top", self.top), ("bot", self.bot), ("left", self.left), ("right", self.right)] {
            let is_valid = (0..=MAX_SIDE as i64).contains(&margin);
            ensure!(is_valid, Value, "{name} is {margin}, but it must be from 0 to {MAX_SIDE}");
        }
        let [height, width] =
            [height.saturating_add(self.top + self.bot), width.saturating_add(self.left + self.right)];
        Ok(inputs.get(0).with_shape(&[height, width, channels]))
    }

    fn run(&self, call: &Call) -> Result<()> {
        let (scalar, three) = (call.results[0].scalar, [self.value; 3]);
        let values = if self.values.is_empty() { &three[..] } else { &self.values };
        let mut constant = zeros(shape_of(call.input_type(0))?.pixel_bytes())?;
        for (sample, &value) in constant.chunks_exact_mut(scalar.size()).zip(values) {
            let value = Element::new(if scalar.is_float() { value } else { value.round_ties_even() });
            sample.copy_from_slice(&saturate(value, scalar).bits().to_ne_bytes()[..scalar.size()]);
        }
        transform_image(call, |from, to| {
            self.r#type.surround(from, to, [self.top as usize, self.left as usize], &constant);
            Ok(())
        })
    }
}
