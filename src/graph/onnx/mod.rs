//! Builds an ONNX graph. A [`Net`] collects nodes, and a [`Tensor`] stands for one of their results.
//!
//! Nodes that no output needs are dropped at the end, so a translation may make more than it uses.

mod extents;
mod model;
mod noise;
mod proto;
mod tensor;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

pub use prost::bytes::Bytes;

use super::Dim;
use crate::dtype::Scalar;
use crate::layout::Dims;

pub use model::{Model, NamedConstant, Port};
pub use noise::{Distribution, Noise};
pub use proto::data_type;
pub use tensor::Tensor;

/// The version of ONNX's operators that translations use.
const OPSET: i64 = 18;

/// The position of a value in its [`Net`].
pub type ValueId = usize;

/// An array whose elements are known, in row-major order.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Constant {
    pub shape: Dims,
    pub dtype: Scalar,
    pub bytes: Bytes,
}

struct Value {
    /// The name of the variable, or of the MXNet node whose translation made the value.
    name: Rc<str>,
    content: Content,
}

pub(super) enum Content {
    /// An input, or a step's output.
    Computed,
    /// What a translation makes, such as a shape.
    Constant(Constant),
    Weight(Constant),
}

/// An ONNX node. The name `Node` is taken by MXNet's nodes, each of which becomes several steps.
struct Step {
    op_type: &'static str,
    /// `None` stands for an optional input that is left out.
    inputs: Vec<Option<ValueId>>,
    outputs: Vec<ValueId>,
    attributes: Vec<proto::Attribute>,
    body: Option<Body>,
}

/// The graph that a Scan runs for each iteration. It may read the values around it.
struct Body {
    inputs: Vec<(ValueId, Scalar)>,
    steps: Vec<Step>,
    outputs: Vec<(ValueId, Scalar)>,
}

#[derive(Default)]
pub struct Net {
    values: RefCell<Vec<Value>>,
    steps: RefCell<Vec<Step>>,
    scope: RefCell<Rc<str>>,
    constants: RefCell<HashMap<Constant, ValueId>>,
    /// The open extents that have been computed, each as an int64 vector of one element.
    extents: RefCell<HashMap<Dim, ValueId>>,
}

impl Net {
    /// Names the values that are made from now on.
    pub(super) fn set_scope(&self, name: &str) {
        self.scope.replace(name.into());
    }

    pub(super) fn value(&self, dtype: Scalar, content: Content) -> Tensor<'_> {
        let mut values = self.values.borrow_mut();
        values.push(Value { name: self.scope.borrow().clone(), content });
        self.tensor(values.len() - 1, dtype)
    }

    pub(super) fn tensor(&self, id: ValueId, dtype: Scalar) -> Tensor<'_> {
        Tensor { net: self, id, dtype }
    }

    fn constant(&self, shape: &[i64], dtype: Scalar, bytes: &[u8]) -> Tensor<'_> {
        let constant = Constant { shape: shape.into(), dtype, bytes: Bytes::copy_from_slice(bytes) };
        let mut constants = self.constants.borrow_mut();
        let id = constants
            .entry(constant)
            .or_insert_with_key(|constant| self.value(dtype, Content::Constant(constant.clone())).id);
        self.tensor(*id, dtype)
    }

    /// A constant with no axes. An integer dtype takes the value rounded toward zero.
    pub fn scalar(&self, value: f64, dtype: Scalar) -> Tensor<'_> {
        let bytes = match dtype {
            Scalar::Float64 => value.to_bits(),
            Scalar::Float32 => (value as f32).to_bits().into(),
            Scalar::Float16 => half::f16::from_f64(value).to_bits().into(),
            Scalar::Bfloat16 => half::bf16::from_f64(value).to_bits().into(),
            Scalar::Bool => (value != 0.0).into(),
            _ => value as i64 as u64,
        };
        self.constant(&[], dtype, &u128::from(bytes).to_le_bytes()[..dtype.size()])
    }

    /// A constant int64 vector.
    pub fn ints(&self, values: &[i64]) -> Tensor<'_> {
        self.constant(&[values.len() as i64], Scalar::Int64, bytemuck::cast_slice(values))
    }

    /// A constant float32 vector.
    pub fn floats(&self, values: &[f32]) -> Tensor<'_> {
        self.constant(&[values.len() as i64], Scalar::Float32, bytemuck::cast_slice(values))
    }

    pub fn full(&self, shape: &[Dim], value: f64, dtype: Scalar) -> Tensor<'_> {
        self.scalar(value, dtype).expand(shape)
    }

    /// The int64 numbers from 0 up to `count`.
    pub fn range(&self, count: &Dim) -> Tensor<'_> {
        let [start, step] = [0.0, 1.0].map(|value| self.scalar(value, Scalar::Int64));
        start.node("Range").input(self.extent(count)).input(step).output()
    }

    /// Loops over the first axis of `sequences`, with one or more `states`. Returns the last states, then the outputs.
    ///
    /// `body` gets the states and one step of each sequence, and gives the next states and one step of each output.
    pub fn scan<'a>(
        &'a self,
        states: &[Tensor<'a>],
        sequences: &[Tensor<'a>],
        body: impl FnOnce(&[Tensor<'a>], &[Tensor<'a>]) -> Vec<Tensor<'a>>,
    ) -> Vec<Tensor<'a>> {
        let outer = [states, sequences].concat();
        let inputs: Vec<_> = outer.iter().map(|input| self.value(input.dtype, Content::Computed)).collect();
        // An extent that the body computes cannot be seen outside it.
        let (outer_steps, outer_extents) = (self.steps.take(), self.extents.borrow().clone());
        let outputs = body(&inputs[..states.len()], &inputs[states.len()..]);
        let outputs: Vec<_> = outputs.into_iter().map(|output| output.apply("Identity")).collect();
        self.extents.replace(outer_extents);
        let typed = |tensors: &[Tensor]| tensors.iter().map(|tensor| (tensor.id, tensor.dtype)).collect();
        let mut node = outer[1..].iter().fold(outer[0].node("Scan"), |node, &input| node.input(input));
        node.step.body =
            Some(Body { inputs: typed(&inputs), steps: self.steps.replace(outer_steps), outputs: typed(&outputs) });
        node.set("num_scan_inputs", sequences.len())
            .outputs(&outputs.iter().map(|output| output.dtype).collect::<Vec<_>>())
    }
}

/// The least finite value of a float dtype, which stands in for what must lose every comparison.
pub fn lowest(dtype: Scalar) -> f64 {
    match dtype {
        Scalar::Float64 => f64::MIN,
        Scalar::Float16 => half::f16::MIN.into(),
        Scalar::Bfloat16 => half::bf16::MIN.into(),
        _ => f32::MIN.into(),
    }
}

/// An ONNX node that is being put together. [`Tensor::node`] starts one.
#[must_use]
pub struct NodeBuilder<'a> {
    /// The first input, with the dtype of the outputs.
    first: Tensor<'a>,
    step: Step,
}

impl<'a> NodeBuilder<'a> {
    fn new(first: Tensor<'a>, op_type: &'static str) -> Self {
        Self {
            first,
            step: Step {
                op_type,
                inputs: vec![Some(first.id)],
                outputs: Vec::new(),
                attributes: Vec::new(),
                body: None,
            },
        }
    }

    pub fn input(self, input: Tensor<'a>) -> Self {
        self.optional(Some(input))
    }

    pub fn optional(mut self, input: Option<Tensor<'a>>) -> Self {
        self.step.inputs.push(input.map(|input| input.id));
        self
    }

    /// Sets an attribute.
    pub fn set(mut self, name: &str, value: impl Into<proto::Attribute>) -> Self {
        self.step.attributes.push(proto::Attribute { name: name.into(), ..value.into() });
        self
    }

    /// Adds the node. Its one output has the dtype of its first input.
    pub fn output(self) -> Tensor<'a> {
        let dtype = self.first.dtype;
        self.output_of(dtype)
    }

    pub fn output_of(self, dtype: Scalar) -> Tensor<'a> {
        self.outputs(&[dtype])[0]
    }

    /// Adds the node, with an output for each dtype.
    pub fn outputs(mut self, dtypes: &[Scalar]) -> Vec<Tensor<'a>> {
        let net = self.first.net;
        let outputs: Vec<_> = dtypes.iter().map(|&dtype| net.value(dtype, Content::Computed)).collect();
        self.step.outputs = outputs.iter().map(|output| output.id).collect();
        while self.step.inputs.last() == Some(&None) {
            self.step.inputs.pop();
        }
        net.steps.borrow_mut().push(self.step);
        outputs
    }
}
