//! Pooling by maximum, average, sum or norm: over a window, over the whole image, or to a given size.

use super::window::{Window, image_input};
use crate::graph::operators::math::formulas::cube_root;
use crate::graph::operators::prelude::*;
use crate::layout::Dims;

/// MXNet 2.0 gives adaptive pooling these too.
const PARAMETERS: &str = "kernel=() stride=() pad=() pool_type=max global_pool=0 pooling_convention=valid p_value=None \
                          count_include_pad=None layout=None output_size=() cudnn_off=";

pub fn declare(ops: &mut Registry) {
    ops.declare("Pooling Pooling_v1 _npx_pooling", PARAMETERS, pooling);
    ops.declare("_contrib_AdaptiveAvgPooling2D", PARAMETERS, adaptive);
}

fn pooling(op: &Call) -> Result<()> {
    let (x, shape, layout) = image_input(op)?;
    if op.flag("global_pool")? {
        let (axes, ones): (Vec<_>, Vec<_>) = (2..shape.len()).map(|axis| (axis, Dim::from(1))).unzip();
        let y = match op.text("pool_type") {
            "max" => x.apply("GlobalMaxPool"),
            "avg" => x.apply("GlobalAveragePool"),
            _ => by_sum(op, x, |x| x.reduce("ReduceSum", &axes, true))?,
        };
        return layout.output(op, y, &Shape::from(&shape[..2]).followed_by(&ones));
    }
    let pool = Pool::read(op, &shape)?;
    // The first version pads with zeros even for a maximum, and always divides by the whole window.
    let is_v1 = op.operator_name() == "Pooling_v1";
    let y = match op.text("pool_type") {
        "max" if is_v1 => {
            pool.max(pad(x, &pool.window.pad, &pool.window.pad, 0.0), &Dims::from_elem(0, shape.len() - 2))
        }
        "max" => pool.max(x, &pool.window.pad),
        "avg" if is_v1 => pool.mean_of_whole_window(x),
        "avg" => pool.mean(x, &shape, op.get::<Option<bool>>("count_include_pad")?.unwrap_or(true)),
        _ => by_sum(op, x, |x| {
            pool.mean_of_whole_window(x) * pool.window.kernel.iter().map(|&k| k as f64).product::<f64>()
        })?,
    };
    layout.output(op, y, &Shape::from(&shape[..2]).followed_by(&pool.window.output_extents(&shape[2..], &pool.extra)?))
}

/// The pool types that come down to a sum. MXNet's norms take no absolute values.
fn by_sum<'a>(op: &Call, x: Tensor<'a>, sum: impl Fn(Tensor<'a>) -> Tensor<'a>) -> Result<Tensor<'a>> {
    match (op.text("pool_type"), op.get::<Option<i64>>("p_value")?) {
        ("sum", _) | ("lp", Some(1)) => Ok(sum(x)),
        ("lp", Some(2)) => Ok(sum(x * x).apply("Sqrt")),
        ("lp", Some(3)) => Ok(cube_root(sum(x * x * x))),
        ("lp", _) => Err(op.refuse("p_value", "1, 2 or 3")),
        _ => Err(op.refuse("pool_type", "max, avg, sum or lp")),
    }
}

/// Pads the axes after the batch and the channels.
fn pad<'a>(x: Tensor<'a>, before: &[i64], after: &[i64], value: f64) -> Tensor<'a> {
    if before.iter().chain(after).all(|width| *width == 0) {
        return x;
    }
    x.pad_for_pooling(&[&[0, 0], before, &[0, 0], after].concat(), value)
}

/// A window with the padding that its convention adds at the end of each axis.
///
/// ONNX's `ceil_mode` is not the `full` convention: it drops a last window that starts in the padding.
struct Pool {
    window: Window,
    extra: Dims,
}

impl Pool {
    fn read(op: &Call, shape: &Shape) -> Result<Self> {
        let window = Window::undilated(op, shape)?;
        let extra = |axis: usize| {
            let (kernel, stride) = (window.kernel[axis], window.stride[axis]);
            let most = match op.text("pooling_convention") {
                "valid" => 0,
                "full" => stride - 1,
                "same" if window.pad[..] == [0] => kernel - 1,
                _ => return Err(op.refuse("pooling_convention", "valid or full, or same for one axis with no pad")),
            };
            // What no window reaches is left out where that is known, since less padding often allows a simpler form.
            let room = shape[2 + axis].fixed().map(|extent| extent + 2 * window.pad[axis] + most - kernel);
            Ok(room.map_or(most, |room| (most - room.max(0) % stride).max(0)))
        };
        Ok(Self { extra: (0..window.rank()).map(extra).collect::<Result<_>>()?, window })
    }

    fn after(&self, before: &[i64]) -> Dims {
        before.iter().zip(&self.extra).map(|(pad, extra)| pad + extra).collect()
    }

    /// Whether ONNX Runtime takes the padding as an attribute. No window is then wholly in the padding.
    fn has_narrow_padding(&self, before: &[i64]) -> bool {
        self.after(before).iter().zip(&self.window.kernel).all(|(pad, kernel)| pad < kernel)
    }

    /// Starts a pooling node. Padding that cannot be an attribute gets the value `fill`.
    fn node<'a>(&self, op_type: &'static str, x: Tensor<'a>, before: &[i64], fill: f64) -> NodeBuilder<'a> {
        let node = match self.has_narrow_padding(before) {
            true => x.node(op_type).set("pads", &[before, &self.after(before)].concat()[..]),
            false => pad(x, before, &self.after(before), fill).node(op_type),
        };
        node.set("kernel_shape", &self.window.kernel[..]).set("strides", &self.window.stride[..])
    }

    fn max<'a>(&self, x: Tensor<'a>, before: &[i64]) -> Tensor<'a> {
        self.node("MaxPool", x, before, lowest(x.dtype)).output()
    }

    fn mean_of_whole_window<'a>(&self, x: Tensor<'a>) -> Tensor<'a> {
        self.node("AveragePool", x, &self.window.pad, 0.0).set("count_include_pad", true).output()
    }

    /// MXNet may count the padding that `pad` asks for, but never the extra.
    fn mean<'a>(&self, x: Tensor<'a>, shape: &Shape, counts_pad: bool) -> Tensor<'a> {
        let (before, none) = (&self.window.pad, Dims::from_elem(0, self.window.rank()));
        if counts_pad && self.extra == none {
            return self.mean_of_whole_window(x);
        }
        if (!counts_pad || *before == none) && self.has_narrow_padding(before) {
            return self.node("AveragePool", x, before, 0.0).output();
        }
        let ones = x.net.full(&shape![1, 1].followed_by(&shape[2..]), 1.0, x.dtype);
        let counted = pad(pad(ones, before, before, counts_pad.into()), &none, &self.extra, 0.0).node("AveragePool");
        let share =
            counted.set("kernel_shape", &self.window.kernel[..]).set("strides", &self.window.stride[..]).output();
        self.mean_of_whole_window(x) / share.only_where(share.compare("Greater", 0.0), 1.0)
    }
}

fn adaptive(op: &Call) -> Result<()> {
    let (x, shape) = op.batched_input(0)?;
    op.check_float(0, x)?;
    let [batch, channels, height, width] = shape.unpack(IMAGE_AXES)?;
    let size = match op.ints("output_size")?[..] {
        [] => [1, 1],
        [side @ (1..)] => [side, side],
        [rows @ (1..), columns @ (1..)] => [rows, columns],
        _ => return Err(op.refuse("output_size", "one or two positive numbers")),
    };
    let step = |extent: &Dim, count| extent.fixed().filter(|extent| extent % count == 0).map(|extent| extent / count);
    let y = match (step(&height, size[0]), step(&width, size[1])) {
        _ if size == [1, 1] => x.apply("GlobalAveragePool"),
        (Some(rows), Some(columns)) => x
            .node("AveragePool")
            .set("kernel_shape", &[rows, columns][..])
            .set("strides", &[rows, columns][..])
            .output(),
        _ => {
            let by_columns = x.with("MatMul", averaging(x, &width, size[1]).transpose(&[1, 0]));
            averaging(x, &height, size[0]).with("MatMul", by_columns)
        }
    };
    op.output(y, shape![batch, channels, size[0], size[1]])
}

/// A matrix of `count` rows, each of which averages its part of `extent` elements. The parts may overlap.
fn averaging<'a>(like: Tensor<'a>, extent: &Dim, count: i64) -> Tensor<'a> {
    let (count, positions) = (Dim::from(count), like.net.range(extent));
    let rows = like.net.range(&count).unsqueeze(&[1]);
    let (start, end) = (rows * extent / &count, ((rows + 1.0) * extent + &(&count - 1)) / &count);
    let is_inside = positions.compare("GreaterOrEqual", start).with("And", positions.compare("Less", end));
    is_inside.cast(like.dtype) / (end - start).cast(like.dtype)
}
