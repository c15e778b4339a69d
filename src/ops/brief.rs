//! Runs a call that is one elementwise kernel on small idle host arrays, without the general path's bookkeeping.
//!
//! The operator's own `infer` rule checks the call. Anything else, an error included, is declined with nothing changed,
//! and is left to [`Bound::invoke`].

use super::call::plain;
use super::in_place::Lock;
use super::infer::{ArrayType, Inputs};
use super::operator::Bound;
use crate::context::Context;
use crate::dtype::Scalar;
use crate::kernels::{self, Constants, Element, Function, View, ViewMut};
use crate::ndarray::{Array, Brief, Dense, NDArray};

/// The kernel that computes all of a result.
pub enum Formula {
    /// A function of the inputs and of some numbers.
    Map(Function, Constants),
    /// One value, in the result's dtype.
    Fill(Element),
}

impl Formula {
    fn apply(&self, inputs: &[View], out: &ViewMut) {
        match self {
            Self::Map(function, constants) => kernels::map(*function, constants, inputs, out),
            Self::Fill(value) => kernels::fill(*value, out),
        }
    }
}

#[inline(always)]
fn dense(array: &NDArray) -> Option<&Dense> {
    if let Array::Dense(dense) = array.get()? { Some(dense) } else { None }
}

#[inline(always)]
fn type_of(array: &Dense) -> Option<ArrayType<&[i64]>> {
    Some(ArrayType { shape: array.shape(), scalar: array.dtype().as_scalar()? })
}

impl Bound<'_> {
    /// Computes the result into a new array.
    #[inline(always)]
    pub fn try_briefly(self, inputs: &[&NDArray]) -> Option<Dense> {
        self.with_formula(inputs, None, |arrays, result, formula| {
            let context = arrays.first().map_or(Context::CPU, |first| plain(first.context()));
            Brief::new(arrays)?.produce(&result.shape, result.scalar, context, |from, to| formula.apply(from, to))
        })
    }

    pub fn try_briefly_into(self, inputs: &[&NDArray], output: &NDArray) -> Option<()> {
        let out = dense(output)?;
        let given = type_of(out)?;
        self.with_formula(inputs, Some(given), |arrays, result, formula| {
            let fits = result.scalar == given.scalar && result.shape.iter().eq(given.shape);
            let brief = Brief::new(arrays).filter(|_| fits)?;
            let write = || brief.overwrite(out, |from, to| formula.apply(from, to));
            Lock::of(output, inputs).map_or_else(write, |lock| lock.try_hold(write))
        })
    }

    /// Calls `run` with the inputs, the type of the result and its formula.
    #[inline(always)]
    fn with_formula<R>(
        self,
        inputs: &[&NDArray],
        given_output: Option<ArrayType<&[i64]>>,
        run: impl FnOnce(&[&Dense], &ArrayType, &Formula) -> Option<R>,
    ) -> Option<R> {
        let mut types = [ArrayType { shape: &[][..], scalar: Scalar::Float32 }; Brief::MOST_INPUTS];
        let types = types.get_mut(..inputs.len())?;
        let mut all;
        let arrays = match inputs.first() {
            None => &mut [][..],
            Some(first) => {
                all = [dense(first)?; Brief::MOST_INPUTS];
                &mut all[..inputs.len()]
            }
        };
        for (index, input) in inputs.iter().enumerate() {
            arrays[index] = dense(input)?;
            types[index] = type_of(arrays[index])?;
        }
        let inputs = Inputs { operator: self.operator, types, output: 0, given_output };
        let result = self.rules.infer(&inputs);
        let result = result.as_ref().ok()?;
        run(arrays, result, self.rules.formula(&inputs, result.scalar).as_ref()?)
    }
}
