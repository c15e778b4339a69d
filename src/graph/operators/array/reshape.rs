//! Copies, and operators that give the same elements another shape.

use crate::error::{bail, error};
use crate::graph::operators::prelude::*;

pub fn declare(ops: &mut Registry) {
    let copies = "_copy identity _copyto _npi_copyto _np_copy _npi_copy _CrossDeviceCopy";
    ops.declare(copies, "", |op| op.map(|x| x)).uses_inputs(1);
    ops.declare("_identity_with_attr_like_rhs", "", |op| {
        let known = op.try_input(0).map(|(x, shape)| Hint::Shape(shape, x.dtype));
        known.or_else(|| op.output_hint()).into_iter().for_each(|hint| op.hint(1, hint));
        op.map(|x| x)
    })
    .uses_inputs(1);
    // Every array of a translated graph is dense.
    ops.declare("cast_storage _sparse_cast_storage", "stype", |op| op.map(|x| x));
    ops.declare("Reshape reshape", "shape=() reverse=0 target_shape=() keep_highest=0", reshape);
    ops.declare("_np_reshape", "newshape order=C", |op| reshape_numpy(op, Code::of_numpy, false));
    ops.declare("_npx_reshape _npi_reshape", "newshape reverse=0 order=C", |op| {
        reshape_numpy(op, Code::of_npx, op.flag("reverse")?)
    });
    let ranges = "lhs_begin=None lhs_end=None rhs_begin=None rhs_end=None";
    ops.declare("reshape_like _npx_reshape_like", ranges, reshape_like);
    ops.declare("Flatten flatten _npx_batch_flatten", "", |op| {
        let (x, shape) = op.batched_input(0)?;
        shape.check_rank(1..=MAX_RANK)?;
        op.output(if shape.len() == 2 { x } else { x.apply("Flatten") }, shape![&shape[0], product(&shape[1..])])
    });
}

/// What a number in a new shape stands for. Each code but `Rest` and `Merge` uses up one axis of the input.
#[derive(Clone, Copy)]
enum Code {
    Extent(i64),
    /// The extent that the others leave.
    Infer,
    Keep,
    /// All remaining axes, unchanged.
    Rest,
    /// The product of two axes.
    Merge,
    /// The next two numbers, whose product is the axis. One of them may be -1.
    Split,
    /// Nothing, in place of an axis of extent 1.
    Drop,
}

impl Code {
    fn of_numpy(number: i64) -> Self {
        if number == -1 { Self::Infer } else { Self::Extent(number) }
    }

    fn of_reshape(number: i64) -> Self {
        match number {
            0 => Self::Keep,
            -2 => Self::Rest,
            -3 => Self::Merge,
            -4 => Self::Split,
            _ => Self::of_numpy(number),
        }
    }

    fn of_npx(number: i64) -> Self {
        match number {
            -2 => Self::Keep,
            -3 => Self::Drop,
            -4 => Self::Rest,
            -5 => Self::Merge,
            -6 => Self::Split,
            _ => Self::of_numpy(number),
        }
    }
}

/// The shape that `numbers` make of `old`, or the reason why they make none.
fn decode(mut old: Shape, numbers: &[i64], code_of: fn(i64) -> Code) -> Result<Shape, &'static str> {
    let (mut new, mut inferred, mut axis, mut numbers) = (Shape::default(), None, 0, numbers.iter().copied());
    while let Some(number) = numbers.next() {
        let extent = |axis: usize| old.get(axis).cloned().ok_or("it has too few axes");
        match code_of(number) {
            Code::Extent(..0) => return Err("a negative number has no meaning"),
            Code::Extent(extent) => new.push(extent.into()),
            Code::Infer if inferred.is_some() => return Err("only one extent can be -1"),
            Code::Infer => {
                inferred = Some(new.len());
                new.push(1.into());
            }
            Code::Keep => new.push(extent(axis)?),
            Code::Rest => {
                new.extend(old.iter().skip(axis).cloned());
                axis = old.len();
                continue;
            }
            Code::Merge => {
                new.push(extent(axis)? * extent(axis + 1)?);
                axis += 1;
            }
            // These two rewrite `old` in the terms of `new`, so that open extents cancel in the division below.
            Code::Drop => old[axis] = extent(axis)?.unify(&1.into()).ok_or("a dropped axis must have extent 1")?,
            Code::Split => {
                let whole = extent(axis)?;
                let parts = match (numbers.next(), numbers.next()) {
                    (Some(-1), Some(second @ 1..)) => shape![&whole / second, second],
                    (Some(first @ 1..), Some(-1)) => shape![first, &whole / first],
                    (Some(first @ 0..), Some(second @ 0..)) => shape![first, second],
                    _ => return Err("a split needs two extents, of which one may be -1"),
                };
                whole.unify(&parts.size()).ok_or("the parts of a split do not multiply to its axis")?;
                old[axis] = parts.size();
                new.extend_from_slice(&parts);
            }
        }
        axis += 1;
    }
    if let Some(position) = inferred {
        new[position] = old.size() / new.size();
    }
    new.size().unify(&old.size()).map(|_| new).ok_or("the numbers of elements differ")
}

fn reshape_by_codes(op: &Call, numbers: &[i64], code_of: fn(i64) -> Code, is_reversed: bool) -> Result<()> {
    ensure!(numbers.len() <= 3 * MAX_RANK, Value, "the new shape has more than {MAX_RANK} axes");
    let keeps_batch = !is_reversed && matches!(numbers.first().copied().map(code_of), Some(Code::Keep));
    if let (Some(Hint::Shape(wanted, _)), false) = (op.output_hint(), keeps_batch) {
        op.hint(0, Hint::Size(wanted.size()));
    }
    let (x, shape) = if keeps_batch { op.batched_input(0)? } else { op.input(0)? };
    let new = if is_reversed {
        let numbers: Vec<_> = numbers.iter().rev().copied().collect();
        decode(shape.iter().rev().collect(), &numbers, code_of).map(|new| new.iter().rev().collect())
    } else {
        decode(shape.clone(), numbers, code_of)
    };
    let new =
        new.map_err(|why| error!(Value, "shape {shape} cannot be reshaped to {}: {why}", Shape::from(numbers)))?;
    output_reshaped(op, x, &shape, new)
}

fn output_reshaped<'a>(op: &Call<'a>, x: Tensor<'a>, old: &Shape, new: Shape) -> Result<()> {
    new.check()?;
    op.output(if new == *old { x } else { x.reshape(&new) }, new)
}

fn reshape(op: &Call) -> Result<()> {
    let numbers = op.ints("shape")?;
    if !numbers.is_empty() {
        return reshape_by_codes(op, &numbers, Code::of_reshape, op.flag("reverse")?);
    }
    // In the older parameter, 0 is the extent to infer.
    let mut numbers: Vec<_> =
        op.ints("target_shape")?.iter().map(|&number| if number == 0 { -1 } else { number }).collect();
    if numbers.iter().any(|&number| number < -1) {
        return Err(op.refuse("target_shape", "a shape, with 0 for an extent to infer"));
    }
    match numbers.first_mut() {
        Some(first) if op.flag("keep_highest")? => *first = 0,
        None if !op.has_numpy_shapes() => bail!(Value, "shape and target_shape are both empty"),
        _ => {}
    }
    reshape_by_codes(op, &numbers, Code::of_reshape, false)
}

fn reshape_numpy(op: &Call, code_of: fn(i64) -> Code, is_reversed: bool) -> Result<()> {
    if op.text("order") != "C" {
        return Err(op.refuse("order", "C"));
    }
    reshape_by_codes(op, &op.ints("newshape")?, code_of, is_reversed)
}

/// Replaces a range of the first input's axes with a range of the second's.
fn reshape_like(op: &Call) -> Result<()> {
    let ((x, shape), (_, like)) = (op.input(0)?, op.input(1)?);
    let range = |side: &str, shape: &Shape| {
        let rank = shape.len() as i64;
        let bound = |name: &str, default: i64| -> Result<i64> {
            let bound = op.get::<Option<i64>>(&format!("{side}_{name}"))?.unwrap_or(default);
            Ok(if bound < 0 { bound + rank } else { bound })
        };
        let (begin, end) = (bound("begin", 0)?, bound("end", rank)?);
        let is_valid = 0 <= begin && begin < end && end <= rank;
        ensure!(is_valid, Index, "{side}_begin and {side}_end select no range of the axes of shape {shape}");
        Ok(begin as usize..end as usize)
    };
    let (replaced, extents) = (range("lhs", &shape)?, Shape::from(&like[range("rhs", &like)?]));
    let old = Shape::from(&shape[replaced.clone()]);
    ensure!(old.size().unify(&extents.size()).is_some(), Value, "the extents {old} cannot be reshaped to {extents}");
    let new = Shape::from(&shape[..replaced.start]).followed_by(&extents).followed_by(&shape[replaced.end..]);
    output_reshaped(op, x, &shape, new)
}
