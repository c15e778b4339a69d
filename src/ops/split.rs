//! Operators that cut an array into several along one axis.

use std::ops::Range;

use super::call::Call;
use super::declaration::Declaration;
use super::infer::{ArrayType, InputType};
use super::operator::DATA;
use super::parameters::{Parameters, parameters};
use super::parse::parse;
use super::{Registry, launch};
use crate::error::{Result, bail, ensure};
use crate::layout::Dims;

/// The most parts of one call. Each is an array, whose handle is reserved before the call runs.
const MOST_PARTS: i64 = 1 << 20;

pub fn declare(ops: &mut Registry) {
    let split = ops.declare("SliceChannel _npx_slice_channel split", "Copies of equal parts along an axis.", &[DATA]);
    finish(split, |split: &SliceChannel| Split {
        cuts: Cuts::Equal(split.num_outputs),
        axis: split.axis,
        squeezes: split.squeeze_axis,
    });

    let about = "Copies of the parts that start at `indices`, or of `sections` nearly equal parts.";
    finish(ops.declare("_split_v2 _npi_array_split _npi_split", about, &[DATA]), |split: &SplitV2| Split {
        cuts: if split.sections > 0 { Cuts::NearlyEqual(split.sections) } else { Cuts::Starts(&split.indices) },
        axis: split.axis,
        squeezes: split.squeeze_axis,
    });

    let about = "Copies of equal parts along an axis, or of the parts between indices.";
    let split = ops.declare("_numpy_split", about, &[DATA]).packed("_npi.split(@, indices_or_sections, axis)[]");
    finish(split.python("split"), |split: &NumPySplit| split.plan(Cuts::Equal));

    let split =
        ops.declare("_numpy_array_split", "As `_numpy_split`, but the first parts may be longer by one.", &[DATA]);
    finish(split.packed("_npi.array_split(@, indices_or_sections, axis)[]"), |split: &NumPySplit| {
        split.plan(Cuts::NearlyEqual)
    });
}

/// A number of parts, or a tuple of indices.
pub enum Sections {
    Count(i64),
    Between(Dims),
}

parse!(Sections, "Shape(tuple)", "an integer, or a tuple of them", |text| {
    i64::parse(text).map(Sections::Count).or_else(|| Dims::parse(text).map(Sections::Between))
});

parameters! {
    struct SliceChannel {
        /// The number of parts.
        num_outputs: i64,
        /// The axis to cut.
        axis: i64 = "1",
        /// Drop that axis from each part, where it must have extent 1.
        squeeze_axis: bool = "0",
    }

    struct SplitV2 {
        /// Where each part starts.
        indices: Dims,
        /// The axis to cut.
        axis: i64 = "1",
        /// Drop that axis from each part, where it must have extent 1.
        squeeze_axis: bool = "0",
        /// If above 0, the number of parts, in place of indices.
        sections: i64 = "0",
    }

    struct NumPySplit {
        /// The number of parts, or the indices at which to cut.
        indices_or_sections: Sections,
        /// The axis to cut.
        axis: i64 = "0",
    }
}

impl NumPySplit {
    fn plan(&self, by_count: fn(i64) -> Cuts<'static>) -> Split<'_> {
        let cuts = match &self.indices_or_sections {
            Sections::Count(count) => by_count(*count),
            Sections::Between(indices) => Cuts::Between(indices),
        };
        Split { cuts, axis: self.axis, squeezes: false }
    }
}

#[derive(Clone, Copy)]
enum Cuts<'a> {
    Equal(i64),
    /// The first parts are longer by one.
    NearlyEqual(i64),
    Starts(&'a [i64]),
    /// The bounds of Python's slices, without the first and the last.
    Between(&'a [i64]),
}

struct Split<'a> {
    cuts: Cuts<'a>,
    axis: i64,
    squeezes: bool,
}

fn finish<P: Parameters + 'static>(declaration: Declaration<P>, plan: fn(&P) -> Split<'_>) {
    declaration
        .outputs(move |parameters, _| plan(parameters).count())
        .infer(move |parameters, inputs| plan(parameters).infer(inputs.get(0), inputs.output))
        .run(move |parameters, call| plan(parameters).run(call));
}

impl Split<'_> {
    fn count(&self) -> Result<usize> {
        let count = match self.cuts {
            Cuts::Equal(count) | Cuts::NearlyEqual(count) => count,
            Cuts::Starts(starts) => starts.len() as i64,
            Cuts::Between(indices) => indices.len() as i64 + 1,
        };
        ensure!((1..=MOST_PARTS).contains(&count), Value, "there must be 1 to {MOST_PARTS} parts, and not {count}");
        Ok(count as usize)
    }

    /// The indices of one part, on an axis of this extent.
    fn range(&self, part: usize, extent: i64) -> Result<Range<i64>> {
        Ok(match self.cuts {
            Cuts::Equal(count) if extent % count != 0 => {
                bail!(Value, "an axis of extent {extent} has no {count} equal parts")
            }
            Cuts::Equal(count) | Cuts::NearlyEqual(count) => {
                let start = |part: i64| part * (extent / count) + part.min(extent % count);
                start(part as i64)..start(part as i64 + 1)
            }
            Cuts::Starts(starts) => starts[part]..starts.get(part + 1).copied().unwrap_or(extent),
            Cuts::Between(indices) => {
                let bound = |&index: &i64| if index < 0 { index + extent } else { index }.clamp(0, extent);
                let start = part.checked_sub(1).map_or(0, |earlier| bound(&indices[earlier]));
                start..indices.get(part).map_or(extent, bound).max(start)
            }
        })
    }

    fn infer(&self, data: InputType, part: usize) -> Result<ArrayType> {
        let axis = data.axis(self.axis)?;
        let mut result = data.with_shape(data.layout()?.narrow(axis, self.range(part, data.shape[axis])?)?.0.shape());
        if self.squeezes {
            let extent = result.shape.remove(axis);
            ensure!(extent == 1, Value, "squeeze_axis needs parts of extent 1, but part {part} has {extent}");
        }
        Ok(result)
    }

    fn run(&self, call: &Call) -> Result<()> {
        call.check_outputs()?;
        let (data, axis) = (call.apart_from_output(0)?, call.input_type(0).axis(self.axis)?);
        (0..call.outputs.len()).try_for_each(|part| {
            let view = data.narrow(axis, self.range(part, data.shape()[axis])?)?;
            call.write_output(part, call.context(), |out| launch::copy(&view.reshape(out.shape())?, out))
        })
    }
}
