//! The sliding window and the layout of axes, which convolution and pooling share.

use crate::graph::operators::prelude::*;
use crate::layout::Dims;

/// A window over one to three axes. Each field has one item for each.
pub struct Window {
    pub kernel: Dims,
    pub stride: Dims,
    pub dilate: Dims,
    pub pad: Dims,
}

/// Reads a parameter that has one number for each of `rank` axes, each at least `least`, which is also the default.
pub fn per_axis(op: &Call, name: &str, rank: usize, least: i64) -> Result<Dims> {
    match op.ints(name)? {
        values if values.is_empty() => Ok(Dims::from_elem(least, rank)),
        values if values.len() == rank && values.iter().all(|value| (least..1 << 24).contains(value)) => Ok(values),
        _ => Err(op.refuse(name, &format!("{rank} numbers from {least} to 2^24"))),
    }
}

impl Window {
    /// Reads `kernel`, `stride` and `pad` for data of this shape, which has a batch and a channel axis too.
    pub fn undilated(op: &Call, data: &Shape) -> Result<Self> {
        let rank = op.ints("kernel")?.len();
        op.require((1..=3).contains(&rank), "kernel", "one to three numbers")?;
        data.check_rank(rank + 2..=rank + 2)?;
        let (kernel, stride) = (per_axis(op, "kernel", rank, 1)?, per_axis(op, "stride", rank, 1)?);
        Ok(Self { kernel, stride, dilate: Dims::from_elem(1, rank), pad: per_axis(op, "pad", rank, 0)? })
    }

    /// As [`Self::undilated`], with `dilate`.
    pub fn read(op: &Call, data: &Shape) -> Result<Self> {
        let window = Self::undilated(op, data)?;
        Ok(Self { dilate: per_axis(op, "dilate", window.rank(), 1)?, ..window })
    }

    pub fn rank(&self) -> usize {
        self.kernel.len()
    }

    /// The number of elements from the first to the last that the window covers on an axis.
    pub fn dilated_extent(&self, axis: usize) -> i64 {
        (self.kernel[axis] - 1) * self.dilate[axis] + 1
    }

    /// The number of places where the window fits on each axis of `extents`, with `extra` more padding at its end.
    pub fn output_extents(&self, extents: &[Dim], extra: &[i64]) -> Result<Shape> {
        let places = |(axis, extent): (usize, &Dim)| {
            let (room, reach) = (extent + 2 * self.pad[axis], self.dilated_extent(axis));
            ensure!(
                !(&room + extra[axis]).is_below(reach),
                Value,
                "a window of {reach} exceeds the padded extent {room}"
            );
            Ok((room + (extra[axis] + self.stride[axis] - reach)) / self.stride[axis])
        };
        extents.iter().enumerate().map(places).collect()
    }
}

/// Where the channel axis is. ONNX always has it second.
#[derive(Clone, Copy)]
pub struct Layout {
    rank: usize,
    has_channels_last: bool,
}

impl Layout {
    /// Reads `layout`, for data of this shape.
    pub fn read(op: &Call, data: &Shape) -> Result<Self> {
        data.check_rank(3..=5)?;
        let axes = &"DHW"[5 - data.len()..];
        let (first, last) = (format!("NC{axes}"), format!("N{axes}C"));
        match op.text("layout") {
            "None" => Ok(Self { rank: data.len(), has_channels_last: false }),
            text if text == first || text == last => Ok(Self { rank: data.len(), has_channels_last: text == last }),
            _ => Err(op.refuse("layout", &format!("{first} or {last} for shape {data}"))),
        }
    }

    /// The permutation from this layout to ONNX's.
    pub fn to_onnx(self) -> Vec<usize> {
        let mut axes: Vec<_> = (0..self.rank).collect();
        axes[1..].rotate_right(self.has_channels_last.into());
        axes
    }

    /// The permutation from ONNX's layout to this one.
    pub fn to_mxnet(self) -> Vec<usize> {
        let mut axes: Vec<_> = (0..self.rank).collect();
        axes[1..].rotate_left(self.has_channels_last.into());
        axes
    }

    /// Adds an output that was computed in ONNX's layout.
    pub fn output<'a>(self, op: &Call<'a>, y: Tensor<'a>, shape: &Shape) -> Result<()> {
        op.output(y.transpose(&self.to_mxnet()), shape.permuted(&self.to_mxnet()))
    }
}

/// The float input of a convolution or a pooling and its shape, both in ONNX's layout, and its own layout.
pub fn image_input<'a>(op: &Call<'a>) -> Result<(Tensor<'a>, Shape, Layout)> {
    let (x, shape) = op.batched_input(0)?;
    op.check_float(0, x)?;
    let layout = Layout::read(op, &shape)?;
    Ok((x.transpose(&layout.to_onnx()), shape.permuted(&layout.to_onnx()), layout))
}
