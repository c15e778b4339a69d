//! What a shape and dtype rule works with: arrays without their data, and the checks that many rules make.

use std::fmt::{self, Display};
use std::ops::Range;

use super::operator::{Dialect, Operator};
use super::promotion::promote;
use crate::dtype::Scalar;
use crate::error::{Result, ensure, error};
use crate::layout::{Dims, Layout, Tuple};

/// The shape and dtype of an array.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ArrayType<Shape = Dims> {
    pub shape: Shape,
    pub scalar: Scalar,
}

impl ArrayType {
    pub fn new(shape: &[i64], scalar: Scalar) -> Self {
        Self { shape: Dims::from_slice(shape), scalar }
    }
}

/// The inputs of one call. There are as many as the operator takes.
pub struct Inputs<'a> {
    pub(super) operator: &'a Operator,
    pub(super) types: &'a [ArrayType<&'a [i64]>],
    /// The index of the output whose type is asked for.
    pub output: usize,
    /// The type of that output, if the caller gave an array for it.
    pub given_output: Option<ArrayType<&'a [i64]>>,
}

impl<'a> Inputs<'a> {
    pub fn len(&self) -> usize {
        self.types.len()
    }

    pub fn get(&self, index: usize) -> InputType<'a> {
        let ArrayType { shape, scalar } = self.types[index];
        InputType { name: InputName(self.operator, index), shape, scalar }
    }

    pub fn dialect(&self) -> Dialect {
        self.operator.dialect
    }

    /// The dtype that all the inputs have or, except in `mx.nd`, are promoted to.
    pub fn common_dtype(&self) -> Result<Scalar> {
        let first = self.get(0);
        (1..self.len()).map(|index| self.get(index)).try_fold(first.scalar, |common, input| match self.dialect() {
            _ if input.scalar == common => Ok(common),
            Dialect::Nd => input.with_dtype_of(first).map(|_| common),
            dialect => first.computable().and(input.computable()).map(|_| promote(dialect, common, input.scalar)),
        })
    }

    /// The dtype of a result that holds indices: the one that was asked for, or that of a given output, or `default`.
    pub fn index_dtype(&self, asked: Option<Scalar>, default: Scalar) -> Result<Scalar> {
        check_computable(asked.or(self.given_output.map(|out| out.scalar)).unwrap_or(default), "the output")
    }

    /// `model`, if the inputs in `range` all have its shape and dtype.
    pub fn all_like(&self, model: InputType<'a>, mut range: Range<usize>) -> Result<InputType<'a>> {
        range.try_for_each(|index| self.get(index).with_shape_and_dtype_of(model).map(drop)).map(|()| model)
    }
}

/// One input of a call.
#[derive(Clone, Copy)]
pub struct InputType<'a> {
    pub name: InputName<'a>,
    pub shape: &'a [i64],
    pub scalar: Scalar,
}

impl InputType<'_> {
    /// A result of this input's shape and dtype.
    pub fn same(self) -> ArrayType {
        ArrayType::new(self.shape, self.scalar)
    }

    /// A result of this input's dtype.
    pub fn with_shape(self, shape: &[i64]) -> ArrayType {
        ArrayType::new(shape, self.scalar)
    }

    /// The contiguous layout of the shape, whose methods check axes and slices.
    pub fn layout(self) -> Result<Layout> {
        Layout::contiguous(self.shape)
    }

    /// Refuses a dtype that mxbridge only moves.
    pub fn computable(self) -> Result<Self> {
        check_computable(self.scalar, self.name).map(|_| self)
    }

    /// As [`Self::computable`], and refuses bool too.
    pub fn numeric(self) -> Result<Self> {
        let Self { name, scalar, .. } = self;
        ensure!(scalar != Scalar::Bool, Type, "{name} has dtype bool, which has no arithmetic; cast it first");
        self.computable()
    }

    pub fn floating(self) -> Result<Self> {
        check_float(self.scalar, self.name).map(|_| self)
    }

    pub fn integral(self) -> Result<Self> {
        let Self { name, scalar, .. } = self.computable()?;
        ensure!(!scalar.is_float(), Type, "{name} has dtype {scalar}, but it must be an integer or bool");
        Ok(self)
    }

    /// The number of the axis that `axis` names, which may count from the end.
    pub fn axis(self, axis: i64) -> Result<usize> {
        self.layout()?.axis(axis)
    }

    /// The input as a vector and its only axis if `axis` is `None`, and otherwise its own shape and that axis.
    pub fn flattened_unless(self, axis: Option<i64>) -> Result<(Dims, usize)> {
        match axis {
            None => Ok((Dims::from_slice(&[self.layout()?.size() as i64]), 0)),
            Some(axis) => Ok((Dims::from_slice(self.shape), self.axis(axis)?)),
        }
    }

    pub fn with_dtype_of(self, other: Self) -> Result<Self> {
        let (Self { name, scalar, .. }, wanted) = (self, other.scalar);
        ensure!(scalar == wanted, Type, "{name} has dtype {scalar}, but {} has {wanted}; cast one", other.name);
        Ok(self)
    }

    pub fn with_shape_and_dtype_of(self, other: Self) -> Result<Self> {
        self.with_dtype_of(other)?.with_shape_of(other)
    }

    pub fn with_shape_of(self, other: Self) -> Result<Self> {
        let (name, found, wanted) = (self.name, Tuple(self.shape), Tuple(other.shape));
        let other = other.name;
        ensure!(found.0 == wanted.0, Value, "{name} has shape {found}, but {other} has {wanted}; they must be equal");
        Ok(self)
    }

    /// A bit for each of `axes`, which may count from the end but must be distinct.
    pub fn axis_set(self, axes: &[i64]) -> Result<u64> {
        axes.iter().try_fold(0, |set, &axis| {
            let bit = 1 << self.axis(axis)?;
            ensure!(set & bit == 0, Value, "axis is {}, which names an axis twice", Tuple(axes));
            Ok(set | bit)
        })
    }
}

/// Prints an input's name, or its index if it is one of a list.
#[derive(Clone, Copy)]
pub struct InputName<'a>(pub &'a Operator, pub usize);

impl Display for InputName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.inputs.get(self.1).filter(|input| !input.is_list) {
            Some(input) => f.write_str(input.name),
            None => write!(f, "input {}", self.1),
        }
    }
}

/// The product of two extents, which comes from a caller's parameter.
pub fn multiply_extents(a: i64, b: i64) -> Result<i64> {
    a.checked_mul(b).ok_or_else(|| error!(Value, "an extent of {a} times {b} overflows 64 bits"))
}

pub fn check_computable(scalar: Scalar, subject: impl Display) -> Result<Scalar> {
    ensure!(scalar.is_mxnet(), Type, "{subject} has dtype {scalar}, which mxbridge moves but does not compute with");
    Ok(scalar)
}

pub fn check_float(scalar: Scalar, subject: impl Display) -> Result<Scalar> {
    ensure!(scalar.is_float(), Type, "{subject} has dtype {scalar}, but it must be floating-point");
    Ok(scalar)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::{Registry, Value};

    fn infer(name: &str, inputs: &[(&[i64], Scalar)], given: &[(&str, &str)]) -> Result<Vec<ArrayType>> {
        let inputs: Vec<_> = inputs.iter().map(|&(shape, scalar)| ArrayType { shape, scalar }).collect();
        let (registry, mut results) = (Registry::get(), Vec::new());
        let given = Vec::from_iter(given.iter().map(|&(key, text)| (key, Value::Text(text))));
        registry.operators[registry.find(name)?].bind(inputs.len(), &given, |bound| {
            bound.infer(&inputs, |_| Ok(None)).map(|types| results.extend(types))
        })?;
        Ok(results)
    }

    #[test]
    fn shapes_and_dtypes_are_inferred_for_arrays_that_no_memory_could_hold() {
        use Scalar::*;
        const N: i64 = 1 << 50;
        let one = |name, inputs, given| infer(name, inputs, given).unwrap().remove(0);
        assert_eq!(one("broadcast_add", &[(&[N, 1], Int8), (&[7], Int8)], &[]), ArrayType::new(&[N, 7], Int8));
        assert_eq!(one("_mul_scalar", &[(&[N], Int8)], &[("is_int", "0")]), ArrayType::new(&[N], Float64));
        assert_eq!(one("take", &[(&[N, 3], Float16), (&[2, 5], Int64)], &[]), ArrayType::new(&[2, 5, 3], Float16));
        assert_eq!(one("sum", &[(&[N, 3], Float32)], &[("axis", "1")]), ArrayType::new(&[N], Float32));

        let (first, second) = ((&[N][..], Float32), (&[2][..], Float64));
        let settings = [("lrs", "(1, 1)"), ("wds", "(0, 0)"), ("num_weights", "2")];
        let weights = infer("multi_sgd_update", &[first, first, second, second], &settings).unwrap();
        assert_eq!(weights, [ArrayType::new(&[N], Float32), ArrayType::new(&[2], Float64)]);

        let error = infer("broadcast_add", &[(&[N, 1], Int8), (&[N], Int8)], &[]).unwrap_err();
        assert!(error.to_string().contains("overflows 64 bits"), "{error}");
    }
}
