//! Writes common ONNX nodes as methods and arithmetic, so that a translation reads like array code.

use std::ops::{Add, Div, Mul, Neg, Sub};

use super::{Net, NodeBuilder, ValueId, data_type};
use crate::dtype::Scalar;
use crate::graph::Dim;

/// A value in a [`Net`]. It knows its dtype, but not its shape.
#[derive(Clone, Copy)]
pub struct Tensor<'a> {
    pub net: &'a Net,
    pub(in crate::graph) id: ValueId,
    pub dtype: Scalar,
}

/// The second operand of arithmetic: a tensor, or a number or an extent, which takes the dtype of the first operand.
pub trait Operand<'a> {
    fn to_tensor(self, first: Tensor<'a>) -> Tensor<'a>;
}

impl<'a> Operand<'a> for Tensor<'a> {
    fn to_tensor(self, _: Tensor<'a>) -> Tensor<'a> {
        self
    }
}

impl<'a> Operand<'a> for f64 {
    fn to_tensor(self, first: Tensor<'a>) -> Tensor<'a> {
        first.net.scalar(self, first.dtype)
    }
}

impl<'a> Operand<'a> for &Dim {
    fn to_tensor(self, first: Tensor<'a>) -> Tensor<'a> {
        first.net.extent(self).cast(first.dtype)
    }
}

fn signed(axes: &[usize]) -> Vec<i64> {
    axes.iter().map(|&axis| axis as i64).collect()
}

impl<'a> Tensor<'a> {
    /// Starts a node whose first input is this tensor.
    pub fn node(self, op_type: &'static str) -> NodeBuilder<'a> {
        NodeBuilder::new(self, op_type)
    }

    /// The result of an operator of one input.
    pub fn apply(self, op_type: &'static str) -> Self {
        self.node(op_type).output()
    }

    /// The result of an operator of two inputs.
    pub fn with(self, op_type: &'static str, other: impl Operand<'a>) -> Self {
        self.node(op_type).input(other.to_tensor(self)).output()
    }

    /// As [`Self::with`], for an operator that gives bool, such as Less.
    pub fn compare(self, op_type: &'static str, other: impl Operand<'a>) -> Self {
        self.node(op_type).input(other.to_tensor(self)).output_of(Scalar::Bool)
    }

    /// This tensor where `condition` holds, and `other` elsewhere.
    pub fn only_where(self, condition: Self, other: impl Operand<'a>) -> Self {
        condition.node("Where").input(self).input(other.to_tensor(self)).output_of(self.dtype)
    }

    pub fn clip(self, least: impl Operand<'a>, most: impl Operand<'a>) -> Self {
        self.node("Clip").input(least.to_tensor(self)).input(most.to_tensor(self)).output()
    }

    pub fn cast(self, dtype: Scalar) -> Self {
        if dtype == self.dtype { self } else { self.node("Cast").set("to", data_type(dtype)).output_of(dtype) }
    }

    /// Runs `compute` on a copy in `dtype`, and casts its result back.
    pub fn via(self, dtype: Scalar, compute: impl FnOnce(Self) -> Self) -> Self {
        compute(self.cast(dtype)).cast(self.dtype)
    }

    pub fn reshape(self, shape: &[Dim]) -> Self {
        let is_plain = |extent: &&Dim| extent.fixed().is_some_and(|extent| extent != 0);
        match shape.iter().filter(|extent| !is_plain(extent)).collect::<Vec<_>>()[..] {
            [] => self.with("Reshape", self.net.extents(shape)),
            // With -1 for the only open extent the shape is a constant, which lets a runtime fuse more.
            [open] if open.fixed().is_none() => {
                let shape: Vec<_> = shape.iter().map(|extent| extent.fixed().unwrap_or(-1)).collect();
                self.with("Reshape", self.net.ints(&shape))
            }
            _ => self.node("Reshape").input(self.net.extents(shape)).set("allowzero", true).output(),
        }
    }

    /// Broadcasts to a shape.
    pub fn expand(self, shape: &[Dim]) -> Self {
        self.with("Expand", self.net.extents(shape))
    }

    pub fn transpose(self, axes: &[usize]) -> Self {
        if axes.is_sorted() { self } else { self.node("Transpose").set("perm", &signed(axes)[..]).output() }
    }

    /// Inserts axes of extent 1, at these positions of the result.
    pub fn unsqueeze(self, axes: &[usize]) -> Self {
        if axes.is_empty() { self } else { self.with("Unsqueeze", self.net.ints(&signed(axes))) }
    }

    pub fn squeeze(self, axes: &[usize]) -> Self {
        if axes.is_empty() { self } else { self.with("Squeeze", self.net.ints(&signed(axes))) }
    }

    /// Python's `begin:end` on one axis.
    pub fn slice(self, axis: usize, begin: impl Into<Dim>, end: impl Into<Dim>) -> Self {
        let [begin, end] = [begin.into(), end.into()].map(|bound| self.net.extents(&[bound]));
        self.node("Slice").input(begin).input(end).input(self.net.ints(&[axis as i64])).output()
    }

    /// Reverses the order of the elements along these axes.
    pub fn flip(self, axes: &[usize]) -> Self {
        if axes.is_empty() {
            return self;
        }
        let [back, end] = [-1, i64::MIN].map(|number| self.net.ints(&vec![number; axes.len()]));
        self.node("Slice").input(back).input(end).input(self.net.ints(&signed(axes))).input(back).output()
    }

    /// Pads with a constant. `widths` has those before each axis, and then those after.
    ///
    /// Some releases of ONNX Runtime fold a plain Pad into the pooling behind it, which changes a maximum or a mean.
    /// They leave one alone that lists its axes.
    pub fn pad_for_pooling(self, widths: &[i64], value: f64) -> Self {
        let axes = self.net.ints(&(0..widths.len() as i64 / 2).collect::<Vec<_>>());
        self.node("Pad").input(self.net.ints(widths)).input(value.to_tensor(self)).input(axes).output()
    }

    /// NumPy's `take`, with int64 indices.
    pub fn gather(self, axis: usize, indices: Self) -> Self {
        self.node("Gather").input(indices).set("axis", axis).output()
    }

    /// Applies an operator such as ReduceSum. With no axes it changes nothing.
    pub fn reduce(self, op_type: &'static str, axes: &[usize], keeps_axes: bool) -> Self {
        if axes.is_empty() {
            return self;
        }
        self.node(op_type).input(self.net.ints(&signed(axes))).set("keepdims", keeps_axes).output()
    }

    /// Joins one or more tensors.
    pub fn concat(parts: &[Self], axis: usize) -> Self {
        match parts {
            [only] => *only,
            _ => parts[1..]
                .iter()
                .fold(parts[0].node("Concat"), |node, &part| node.input(part))
                .set("axis", axis)
                .output(),
        }
    }
}

macro_rules! arithmetic {
    ($($trait:ident $method:ident),+) => {$(
        impl<'a, T: Operand<'a>> $trait<T> for Tensor<'a> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.with(stringify!($trait), other)
            }
        }

        impl<'a> $trait<Tensor<'a>> for f64 {
            type Output = Tensor<'a>;

            fn $method(self, other: Tensor<'a>) -> Tensor<'a> {
                self.to_tensor(other).$method(other)
            }
        }
    )+};
}

arithmetic!(Add add, Sub sub, Mul mul, Div div);

impl Neg for Tensor<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.apply("Neg")
    }
}
