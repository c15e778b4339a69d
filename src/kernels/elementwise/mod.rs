//! Kernels in which each element of the result depends on the same index of the inputs alone.

mod declaration;
mod functions;
pub mod math;
mod transcendental;

use std::slice;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use multiversion::multiversion;

use super::blocks::{OPERANDS, Operand, for_each_block};
use super::convert::{BLOCK, Run, convert, move_elements};
use super::element::Element;
use super::number::{Number, common_working_type, with_number, working_type};
use super::{Plan, Row, View, ViewMut};
use crate::dtype::Scalar;
use functions::apply_to_slices;

pub(super) use declaration::checksum;
pub use declaration::{DTypes, Gives};
pub use functions::Function;

impl Function {
    pub fn arity(self) -> usize {
        self.declaration().arguments.len()
    }

    /// Whether this is `==`, `<` or one of their relatives.
    pub fn compares(self) -> bool {
        use Function::*;
        matches!(self, Equal | NotEqual | Greater | GreaterEqual | Lesser | LesserEqual)
    }

    /// The function's value for one set of arguments.
    pub fn evaluate(self, arguments: &[f64]) -> f64 {
        let mut value = [0.0];
        apply_to_slices::<f64, false>(self, &mut value, [0, 1, 2].map(|i| arguments.get(i..).unwrap_or_default()));
        value[0]
    }

    /// The output and then the arguments, and the type to compute in. Only the first `1 + arity` operands count.
    pub(super) fn operands<'a>(
        self,
        constants: &'a Constants,
        arrays: &[View<'a>],
        out: &ViewMut<'a>,
    ) -> ([Operand<'a>; OPERANDS], Scalar) {
        let (mut operands, mut arrays) = ([Operand::write(out); OPERANDS], arrays.iter());
        for (operand, constant) in operands[1..=self.arity()].iter_mut().zip(constants) {
            *operand = match constant {
                Some(element) => Operand::constant(element),
                None => Operand::read(arrays.next().expect("an array for each argument that is no constant")),
            };
        }
        let working = common_working_type(&operands.each_ref().map(Operand::scalar));
        assert!(self.declaration().dtypes.has_loop(working));
        (operands, working)
    }
}

/// Each argument of a [`Function`] that is a number. The arguments that are `None` here are arrays, in order.
pub type Constants = [Option<Element>; 3];

/// Sets each element of `out` to `function` of the arguments, which are broadcast to its shape.
///
/// The dtypes may differ. The function is computed in a type that holds them all, and converted as by [`cast`].
pub fn map(function: Function, constants: &Constants, arrays: &[View], out: &ViewMut) {
    if try_map_slices(function, constants, arrays, out).is_none() {
        map_blocks(function, constants, arrays, out);
    }
}

/// [`map`] for short arrays that all are slices of one working type, where planning a loop takes longer than running it.
#[inline(always)]
fn try_map_slices(function: Function, constants: &Constants, arrays: &[View], out: &ViewMut) -> Option<()> {
    let (scalar, len) = (out.scalar(), out.layout().size());
    let slice_of = |view: &View| {
        let row = Row::of_short([view]).filter(|row| row.len == len && row.run(0, view.scalar()).is_slice_of(scalar));
        row.map(|row| row.start[0])
    };
    let has_loop = working_type(scalar) == scalar && function.declaration().dtypes.has_loop(scalar);
    if !has_loop || arrays.len() != function.arity() || constants.iter().any(Option::is_some) {
        return None;
    }
    let mut start = [slice_of(out)?; OPERANDS];
    for (position, array) in arrays.iter().enumerate() {
        start[1 + position] = slice_of(array).filter(|argument| position == 0 || *argument != start[0])?;
    }
    // SAFETY: these are slices of `len` values of the working type, and only the first argument may be the output.
    unsafe {
        if start[1] == start[0] {
            start.rotate_left(1);
            with_number!(scalar, T => apply::<T, true>(function, start, len));
        } else {
            with_number!(scalar, T => apply::<T, false>(function, start, len));
        }
    }
    Some(())
}

#[inline(never)]
fn map_blocks(function: Function, constants: &Constants, arrays: &[View], out: &ViewMut) {
    let (mut operands, working) = function.operands(constants, arrays, out);
    let in_place = operands[1].is_same_as(&operands[0]);
    let (operands, apply): (_, unsafe fn(_, _, _)) = if in_place {
        operands[1] = Operand::update(out);
        (&operands[1..=function.arity()], with_number!(working, T => apply::<T, true>))
    } else {
        (&operands[..=function.arity()], with_number!(working, T => apply::<T, false>))
    };
    // SAFETY: `for_each_block` passes a slice of the working type for each operand, in the order that `apply` expects.
    for_each_block(working, operands, &|start, len| unsafe { apply(function, start, len) });
}

/// # Safety
///
/// `start` must hold a writable slice of `len` values of `T`, then a readable one for each argument. With `IN_PLACE`,
/// the writable slice is the first argument too.
unsafe fn apply<T: Number, const IN_PLACE: bool>(function: Function, start: [*mut u8; OPERANDS], len: usize) {
    // SAFETY: the caller vouches for the slices, and no others are made.
    unsafe {
        let argument = |number: usize| match number - usize::from(IN_PLACE) {
            index if index > 0 && number <= function.arity() => slice::from_raw_parts(start[index].cast(), len),
            _ => &[],
        };
        let out = slice::from_raw_parts_mut(start[0].cast(), len);
        apply_to_slices::<T, IN_PLACE>(function, out, [argument(1), argument(2), argument(3)]);
    }
}

/// Sets every element of `out` to `value`, which must have its dtype.
pub fn fill(value: Element, out: &ViewMut) {
    assert_eq!(value.scalar(), out.scalar());
    // SAFETY: from one element into a row of the writable view.
    let fill_row =
        |row: Row<1>| unsafe { move_elements(row.run(0, out.scalar()), Run { stride: 0, ..value.run() }, row.len) };
    Row::of_short([out]).map_or_else(|| Plan::new([out]).for_each_row(out.scalar().size(), &fill_row), fill_row);
}

/// Converts each element of `from` into the same index of `to`. Both dtypes must be MXNet's.
pub fn cast(from: &View, to: &ViewMut) {
    Plan::new([to, from]).for_each_row(from.scalar().size() + to.scalar().size(), &|row| {
        for part in row.chunks(BLOCK) {
            // SAFETY: parts of the two views, which lie apart or are the same elements.
            unsafe { convert(part.run(0, to.scalar()), part.run(1, from.scalar()), part.len) };
        }
    });
}

/// How far apart two numbers may be and still count as close.
#[derive(Clone, Copy)]
pub struct Tolerance {
    pub relative: f64,
    pub absolute: f64,
    pub equal_nan: bool,
}

/// Whether each element of `a` is close to the one at the same index of `b`, by NumPy's rule.
pub fn all_close(a: &View, b: &View, tolerance: Tolerance) -> bool {
    let all = AtomicBool::new(true);
    for_each_block(Scalar::Float64, &[Operand::read(a), Operand::read(b)], &|start, len| {
        // SAFETY: two readable slices of the working type.
        let [a, b] = [0, 1].map(|i| unsafe { slice::from_raw_parts(start[i].cast::<f64>(), len) });
        if !slices_are_close(a, b, tolerance) {
            all.store(false, Relaxed);
        }
    });
    all.into_inner()
}

#[multiversion(targets("x86_64+avx2"))]
fn slices_are_close(a: &[f64], b: &[f64], tolerance: Tolerance) -> bool {
    let Tolerance { relative, absolute, equal_nan } = tolerance;
    let mut all = true;
    for (&a, &b) in a.iter().zip(b) {
        let near = ((a - b).abs() <= absolute + relative * b.abs()) & b.is_finite();
        all &= near | (a == b) | (equal_nan & a.is_nan() & b.is_nan());
    }
    all
}

#[cfg(test)]
mod tests {
    use bytemuck::Pod;

    use super::*;
    use crate::layout::Layout;

    fn map_pair<A: Pod, B: Pod, R: Pod>(function: Function, a: (Scalar, A), b: (Scalar, B), result: Scalar) -> R {
        let (layout, mut out, values) = (Layout::contiguous(&[1]).unwrap(), [R::zeroed()], ([a.1], [b.1]));
        let views = [View::from_slice(&values.0, a.0, &layout), View::from_slice(&values.1, b.0, &layout)];
        map(function, &[None; 3], &views, &ViewMut::from_slice(&mut out, result, &layout));
        out[0]
    }

    #[test]
    fn operands_of_different_dtypes_are_computed_in_a_type_that_holds_them_all() {
        use Function::*;
        use Scalar::*;
        assert_eq!(map_pair::<u8, i8, i16>(Add, (Uint8, 255), (Int8, -128), Int16), 127);
        assert_eq!(map_pair::<u8, u8, f32>(Div, (Uint8, 51), (Uint8, 255), Float32), 0.2);
        assert_eq!(map_pair::<u32, i32, u8>(Greater, (Uint32, u32::MAX), (Int32, -1), Bool), 1);
        assert_eq!(map_pair::<u64, i8, u8>(Lesser, (Uint64, 1), (Int8, -1), Bool), 0);
        assert_eq!(map_pair::<i32, f32, u8>(Equal, (Int32, (1 << 24) + 1), (Float32, 16_777_216.0), Bool), 0);
        assert_eq!(map_pair::<i32, i32, i64>(Mul, (Int32, i32::MAX), (Int32, 4), Int64), 4 * i64::from(i32::MAX));
    }
}
