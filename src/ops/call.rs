//! One call of an operator: its inputs and outputs, and the checks that most operators make of them.

use std::borrow::Cow;
use std::fmt::{self, Display};

use super::argument::Kind;
use super::{Operator, Params};
use crate::context::{Context, DeviceType};
use crate::dtype::{DType, Scalar};
use crate::error::{Result, ensure};
use crate::layout::{Layout, Tuple};
use crate::ndarray::{Array, Dense, NDArray};

/// The numbers of inputs and outputs are those that the operator takes.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub operator: &'a Operator,
    pub inputs: &'a [&'a NDArray],
    /// One that the caller did not give is a none array.
    pub outputs: &'a [&'a NDArray],
    pub params: Params<'a>,
}

impl<'a> Call<'a> {
    pub fn input_name(&self, index: usize) -> InputName {
        let argument = self.operator.arguments.get(index).filter(|argument| matches!(argument.kind, Kind::Array));
        InputName(argument.map(|argument| argument.name), index)
    }

    /// An input of any storage type, which must be where the first one is.
    #[inline]
    pub fn array(&self, index: usize) -> Result<&'a Array> {
        let input = self.inputs[index].array().map_err(|error| error.about(self.input_name(index)))?;
        if index > 0 {
            let (context, first) = (input.context(), self.inputs[0].array()?.context());
            ensure!(
                context.is_near(first),
                Value,
                "{} is on {context}, but {} is on {first}; move one with _copyto",
                self.input_name(index),
                self.input_name(0)
            );
        }
        Ok(input)
    }

    #[inline]
    pub fn input(&self, index: usize) -> Result<&'a Dense> {
        self.array(index)?.dense()
    }

    /// An input that can be computed with, and its dtype.
    #[inline]
    pub fn numbers(&self, index: usize) -> Result<(&'a Dense, Scalar)> {
        let input = self.input(index)?;
        Ok((input, check_computable(input.scalar()?, self.input_name(index))?))
    }

    /// An input that must have the dtype of the input `model`.
    #[inline]
    pub fn alike(&self, index: usize, model: usize) -> Result<&'a Array> {
        let input = self.array(index)?;
        let (found, wanted) = (input.dtype(), self.inputs[model].array()?.dtype());
        let name = |index| self.input_name(index);
        ensure!(found == wanted, Type, "{} has dtype {found}, but {} has {wanted}; cast one", name(index), name(model));
        Ok(input)
    }

    /// An input that must have the dtype and the shape of the input `model`.
    pub fn twin(&self, index: usize, model: usize) -> Result<&'a Array> {
        let input = self.alike(index, model)?;
        let (found, wanted) = (Tuple(input.shape()), Tuple(self.inputs[model].array()?.shape()));
        let name = |index| self.input_name(index);
        ensure!(
            found.0 == wanted.0,
            Value,
            "{} has shape {found}, but {} has {wanted}; they must be equal",
            name(index),
            name(model)
        );
        Ok(input)
    }

    /// `input`, or a copy if it overlaps the first output. For an operator that reads it after it has begun
    /// to write.
    pub fn apart(&self, input: &'a Dense) -> Result<Cow<'a, Dense>> {
        match self.given_output(0) {
            Some(out) if out.may_overlap(input) => input.duplicate(input.context()).map(Cow::Owned),
            _ => Ok(Cow::Borrowed(input)),
        }
    }

    /// An output that the caller gave, if that is a dense array.
    #[inline]
    pub fn given_output(&self, index: usize) -> Option<&'a Dense> {
        match self.outputs[index].get()? {
            Array::Dense(out) => Some(out),
            Array::Sparse(_) => None,
        }
    }

    /// Has `make` write the only output, which is where the input `beside` is.
    #[inline]
    pub fn write(
        &self,
        beside: &Dense,
        shape: &[i64],
        scalar: Scalar,
        make: impl FnOnce(&Dense) -> Result<()>,
    ) -> Result<()> {
        self.write_at(0, &Wanted::beside(beside, shape, scalar), make)
    }

    /// As [`Self::write`], where `make` takes several steps. A failure could stop those halfway, and none of them alone
    /// overwrites an output that has no values. So unless all the arrays are idle, they write a new one, which is copied.
    pub fn write_in_steps(
        &self,
        beside: &Dense,
        shape: &[i64],
        scalar: Scalar,
        make: impl FnOnce(&Dense) -> Result<()>,
    ) -> Result<()> {
        let is_idle = |array: &&NDArray| array.get().is_none_or(|array| array.values().storage().var().is_known_idle());
        if self.given_output(0).is_none() || self.inputs.iter().chain(self.outputs).all(is_idle) {
            return self.write(beside, shape, scalar, make);
        }
        self.write(beside, shape, scalar, |out| {
            let staged = Dense::empty(shape, scalar, Wanted::beside(out, shape, scalar).context)?;
            staged.storage().produce(|| make(&staged))?;
            out.copy_from(&staged)
        })
    }

    /// Has `make` write an output: the given one once it is checked, or a new one that is kept if `make`
    /// succeeds.
    #[inline]
    pub fn write_at(&self, index: usize, wanted: &Wanted, make: impl FnOnce(&Dense) -> Result<()>) -> Result<()> {
        let mut make = Some(make);
        self.write_erased(index, wanted, &mut |out| make.take().expect("a single call")(out))
    }

    fn write_erased(&self, index: usize, wanted: &Wanted, make: &mut dyn FnMut(&Dense) -> Result<()>) -> Result<()> {
        if let Some(out) = self.outputs[index].get() {
            return make(wanted.check(out.dense()?)?);
        }
        let fresh = Dense::empty(wanted.shape, wanted.scalar, wanted.context)?;
        fresh.storage().produce(|| make(&fresh))?;
        // Another thread may have filled it meanwhile, which makes it a given output after all.
        let overwrite = |fresh: Array| wanted.check(self.outputs[index].dense()?)?.copy_from(fresh.dense()?);
        self.outputs[index].fill(Array::Dense(fresh)).or_else(overwrite)
    }
}

/// What an output must be like.
pub struct Wanted<'a> {
    pub shape: &'a [i64],
    pub scalar: Scalar,
    pub context: Context,
}

impl<'a> Wanted<'a> {
    /// As in MXNet, results of pinned or shared inputs are in plain host memory.
    #[inline]
    pub fn beside(input: &Dense, shape: &'a [i64], scalar: Scalar) -> Self {
        let context = input.context();
        let device_type = if context.is_gpu() { DeviceType::Gpu } else { DeviceType::Cpu };
        Self { shape, scalar, context: Context { device_type, ..context } }
    }

    pub fn check<'b>(&self, out: &'b Dense) -> Result<&'b Dense> {
        self.check_like(out.shape(), out.dtype(), out.context())?;
        out.check_writable().map_err(|error| error.about("the output"))?;
        Ok(out)
    }

    #[inline]
    pub fn check_like(&self, out_shape: &[i64], dtype: DType, place: Context) -> Result<()> {
        let Self { shape, scalar, context } = *self;
        let (found, wanted) = (Tuple(out_shape), Tuple(shape));
        ensure!(found.0.iter().eq(shape), Value, "the output has shape {found}, but the result has {wanted}");
        ensure!(dtype == scalar.into(), Type, "the output has dtype {dtype}, but the result has {scalar}");
        ensure!(place.is_near(context), Value, "the output is on {place}, but the inputs are on {context}");
        Ok(())
    }
}

/// An input's name where it has one, or else its number.
pub struct InputName(Option<&'static str>, usize);

impl Display for InputName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(name) => f.write_str(name),
            None => write!(f, "input {}", self.1),
        }
    }
}

#[inline]
pub fn check_computable(scalar: Scalar, subject: impl Display) -> Result<Scalar> {
    ensure!(scalar.is_mxnet(), Type, "{subject} has dtype {scalar}, which mxbridge moves but does not compute with");
    Ok(scalar)
}

/// A bit for each of `axes`, which may count from the end but must be distinct.
pub fn axis_set(layout: &Layout, axes: &[i64]) -> Result<u64> {
    axes.iter().try_fold(0, |set, &axis| {
        let bit = 1 << layout.axis(axis)?;
        ensure!(set & bit == 0, Value, "axis is {}, which names an axis twice", Tuple(axes));
        Ok(set | bit)
    })
}
