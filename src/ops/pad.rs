//! `pad`, which copies the input into the middle of the result, and then fills the borders of each axis in turn.

use std::ops::Range;

use super::call::Call;
use super::infer::{ArrayType, Inputs};
use super::operator::DATA;
use super::parameters::parameters;
use super::parse::{choice, parse, without_numpy_types};
use super::promotion::convert_number;
use super::{Registry, launch};
use crate::error::{Result, ensure, error};
use crate::kernels::Element;
use crate::layout::{Dims, Tuple};
use crate::ndarray::Dense;

pub fn declare(ops: &mut Registry) {
    ops.declare("Pad _npx_pad pad", "A copy with a border around it.", &[DATA])
        .also("_numpy_pad")
        .python_by_hand("pad")
        .packed("_npi.pad(@, pad_width, mode, constant_value, 'even')")
        .infer(Pad::infer)
        .run(Pad::run);
}

#[derive(Clone, Copy, PartialEq)]
pub enum Border {
    Constant,
    Edge,
    /// The mirror image, without the edge.
    Reflect,
    /// The mirror image, with the edge.
    Symmetric,
}

choice!(Border { "constant" => Constant, "edge" => Edge, "reflect" => Reflect, "symmetric" => Symmetric });

/// The widths before and after each axis, which NumPy gives in pairs.
pub struct Widths(Dims);

parse!(Widths, "Shape(tuple)", "a tuple of integers, or of pairs of them", |text: &str| {
    let text = without_numpy_types(text);
    let items = text.split(['(', ')', '[', ']', ',', ' ']).filter(|item| !item.is_empty());
    items.map(i64::parse).collect::<Option<_>>().map(Widths)
});

parameters! {
    struct Pad {
        /// What the border holds: "constant", "edge", "reflect" or "symmetric".
        mode: Border as "{'constant', 'edge', 'reflect'}",
        /// The widths before and after the first axis, then the second, and so on.
        pad_width: Widths,
        /// The value of a constant border.
        constant_value: Element = "0",
    }
}

impl Pad {
    fn infer(&self, inputs: &Inputs) -> Result<ArrayType> {
        let data = if self.mode == Border::Constant { inputs.get(0).computable()? } else { inputs.get(0) };
        let (mut result, widths) = (data.same(), Tuple(&self.pad_width.0));
        ensure!(
            widths.0.len() == 2 * data.shape.len() && widths.0.iter().all(|width| *width >= 0),
            Value,
            "pad_width is {widths}, but it must have two widths of 0 or more for each axis of shape {}",
            Tuple(data.shape)
        );
        for (extent, &[before, after]) in result.shape.iter_mut().zip(widths.0.as_chunks().0) {
            let has_source = *extent > 0 || self.mode == Border::Constant || before | after == 0;
            ensure!(has_source, Value, "an empty axis can only be padded with a constant");
            let padded = extent.checked_add(before).and_then(|extent| extent.checked_add(after));
            *extent = padded.ok_or_else(|| error!(Value, "the padded extent overflows 64 bits"))?;
        }
        if self.mode == Border::Constant {
            convert_number(inputs.dialect(), self.constant_value, data.scalar)?;
        }
        Ok(result)
    }

    fn run(&self, call: &Call) -> Result<()> {
        let data = call.apart_from_output(0)?;
        let middle = |axis: usize| self.pad_width.0[2 * axis]..self.pad_width.0[2 * axis] + data.shape()[axis];
        call.write_in_steps(|out| {
            // The whole of the axes before `first`, and the middle of the others.
            let part = |first: usize| {
                (first..out.shape().len()).try_fold(out.clone(), |view, axis| view.narrow(axis, middle(axis)))
            };
            launch::copy(&data, &part(0)?)?;
            for axis in 0..out.shape().len() {
                let (view, filled) = (part(axis + 1)?, middle(axis));
                self.fill_end(&view, axis, filled.clone())?;
                let (reversed, extent) = (view.slice(axis, None, None, -1)?, view.shape()[axis]);
                self.fill_end(&reversed, axis, extent - filled.end..extent - filled.start)?;
            }
            Ok(())
        })
    }

    /// Fills what follows `filled` on an axis.
    fn fill_end(&self, view: &Dense, axis: usize, Range { start, mut end }: Range<i64>) -> Result<()> {
        let (extent, skipped) = (view.shape()[axis], i64::from(self.mode == Border::Reflect));
        let (border, period) = (view.narrow(axis, end..extent)?, end - start - skipped);
        match self.mode {
            _ if border.layout().is_empty() => return Ok(()),
            Border::Constant => return launch::fill(self.constant_value, &border),
            _ if self.mode == Border::Edge || period == 0 => {
                return launch::copy(&view.narrow(axis, end - 1..end)?.broadcast_to(border.shape())?, &border);
            }
            _ => {}
        }
        // A border that is wider than the input mirrors what is already there, which doubles it each time.
        while end < extent {
            let width = (end - start - skipped).min(extent - end);
            let mirrored = view.narrow(axis, end - skipped - width..end - skipped)?.slice(axis, None, None, -1)?;
            launch::copy(&mirrored, &view.narrow(axis, end..end + width)?)?;
            end += width;
        }
        Ok(())
    }
}
