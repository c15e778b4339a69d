//! Kernels in which each element of the result depends on the same index of the inputs alone.

use std::slice;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use multiversion::multiversion;

use super::blocks::{OPERANDS, Operand, for_each_block};
use super::convert::{BLOCK, Run, convert, move_elements};
use super::element::Element;
use super::number::{Number, with_number, working_type};
use super::{Plan, View, ViewMut};
use crate::dtype::Scalar;

/// A function of one, two or three numbers. A comparison gives 1 or 0. gpu/elementwise.cu has the same order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    Negative,
    Abs,
    Sqrt,
    Square,
    Add,
    Sub,
    Mul,
    Div,
    Mod,
    Power,
    Equal,
    NotEqual,
    Greater,
    GreaterEqual,
    Lesser,
    LesserEqual,
    /// Takes the value, the lower bound and the upper bound.
    Clip,
    AddThree,
}

impl Function {
    pub fn arity(self) -> usize {
        match self {
            Self::Negative | Self::Abs | Self::Sqrt | Self::Square => 1,
            Self::Clip | Self::AddThree => 3,
            _ => 2,
        }
    }

    /// The output and then the terms, in as many places as those take.
    #[inline]
    pub(super) fn operands<'a>(self, terms: &'a [Term<View>], out: &ViewMut<'a>) -> [Operand<'a>; OPERANDS] {
        assert_eq!(terms.len(), self.arity());
        let mut operands = [Operand::write(out); OPERANDS];
        for (operand, term) in operands[1..].iter_mut().zip(terms) {
            *operand = match term {
                Term::Array(view) => Operand::read(view),
                Term::Constant(element) => Operand::constant(element),
            };
        }
        operands
    }

    pub fn is_comparison(self) -> bool {
        (Self::Equal as u8..=Self::LesserEqual as u8).contains(&(self as u8))
    }
}

/// An argument of a [`Function`].
#[derive(Clone, Copy)]
pub enum Term<A> {
    Array(A),
    Constant(Element),
}

/// Sets each element of `out` to `function` of the terms, which are broadcast to its shape.
#[inline]
pub fn map(function: Function, terms: &[Term<View>], out: &ViewMut) {
    let (mut operands, working) = (function.operands(terms, out), working_type(out.scalar()));
    let in_place = operands[1].is_same_as(&operands[0]);
    let (operands, apply): (_, unsafe fn(_, _, _)) = if in_place {
        operands[1] = Operand::update(out);
        (&operands[1..=terms.len()], with_number!(working, T => apply::<T, true>))
    } else {
        (&operands[..=terms.len()], with_number!(working, T => apply::<T, false>))
    };
    // SAFETY: the slices are of the working type, and are those that this `apply` expects.
    for_each_block(working, operands, &|start, len| unsafe { apply(function, start, len) });
}

/// # Safety
///
/// `start` must hold a writable slice of `len` values of `T`, then a readable one for each argument. In
/// place, the writable slice is the first argument too.
unsafe fn apply<T: Number, const IN_PLACE: bool>(function: Function, start: [*mut u8; OPERANDS], len: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        let argument = |number: usize| match number - usize::from(IN_PLACE) {
            place if place > 0 && number <= function.arity() => slice::from_raw_parts(start[place].cast(), len),
            _ => &[],
        };
        let out = slice::from_raw_parts_mut(start[0].cast(), len);
        apply_to_slices::<T, IN_PLACE>(function, out, argument(1), argument(2), argument(3));
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn apply_to_slices<T: Number, const IN_PLACE: bool>(function: Function, out: &mut [T], a: &[T], b: &[T], c: &[T]) {
    macro_rules! each {
        (|$first:ident $(, $other:ident)*| $value:expr) => {{
            let first = if IN_PLACE { a } else { &a[..out.len()] };
            $(let $other = &$other[..out.len()];)*
            for i in 0..out.len() {
                let ($first, $($other,)*) = (if IN_PLACE { out[i] } else { first[i] }, $($other[i],)*);
                out[i] = $value;
            }
        }};
    }
    let truth = |holds| if holds { T::ONE } else { T::ZERO };
    match function {
        Function::Negative => each!(|a| a.neg()),
        Function::Abs => each!(|a| a.abs()),
        Function::Sqrt => each!(|a| a.sqrt()),
        Function::Square => each!(|a| a.mul(a)),
        Function::Add => each!(|a, b| a.add(b)),
        Function::Sub => each!(|a, b| a.sub(b)),
        Function::Mul => each!(|a, b| a.mul(b)),
        Function::Div => each!(|a, b| a.div(b)),
        Function::Mod => each!(|a, b| a.modulo(b)),
        Function::Power => each!(|a, b| a.pow(b)),
        Function::Equal => each!(|a, b| truth(a == b)),
        Function::NotEqual => each!(|a, b| truth(a != b)),
        Function::Greater => each!(|a, b| truth(a > b)),
        Function::GreaterEqual => each!(|a, b| truth(a >= b)),
        Function::Lesser => each!(|a, b| truth(a < b)),
        Function::LesserEqual => each!(|a, b| truth(a <= b)),
        Function::Clip => each!(|a, b, c| a.clip(b, c)),
        Function::AddThree => each!(|a, b, c| a.add(b).add(c)),
    }
}

/// Sets every element of `out` to `value`, which must have its dtype.
pub fn fill(value: Element, out: &ViewMut) {
    assert_eq!(value.scalar(), out.scalar());
    Plan::new([out]).for_each_row(out.scalar().size(), &|row| {
        // SAFETY: from one element into a row of the writable view.
        unsafe { move_elements(row.run(0, out.scalar()), Run { stride: 0, ..value.run() }, row.len) };
    });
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
