//! Finishes a [`Net`] as an ONNX model: drops what is unused, names the rest, and encodes it.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use prost::Message;

use super::{Body, Constant, Content, Net, OPSET, Step, Value, ValueId, data_type, proto};
use crate::dtype::Scalar;
use crate::error::{Result, error};
use crate::graph::{Dim, Shape};

/// The version of the file format that came with [`OPSET`].
const IR_VERSION: i64 = 8;
/// Protobuf reads no longer message.
const MAX_BYTES: usize = i32::MAX as usize;

/// An input, a weight or an output of a model.
#[derive(Clone)]
pub struct Port {
    pub name: String,
    pub shape: Shape,
    pub dtype: Scalar,
    pub(in crate::graph) value: ValueId,
}

pub type NamedConstant = (String, Constant);

pub struct Model {
    proto: proto::Model,
    /// The graph's initializers, which are put into `proto` when it is encoded.
    constants: Vec<NamedConstant>,
    weights: Vec<NamedConstant>,
}

/// Turns steps into ONNX's nodes, and gives each value that they use a name of its own.
#[derive(Default)]
struct Writer {
    values: Vec<Value>,
    names: HashMap<ValueId, String>,
    taken: HashSet<String>,
    /// For each name that was asked for, the last suffix that was tried.
    suffixes: HashMap<Rc<str>, usize>,
    constants: Vec<NamedConstant>,
    weights: Vec<NamedConstant>,
}

impl Writer {
    fn name(&mut self, id: ValueId) -> String {
        let Self { values, names, taken, suffixes, constants, weights } = self;
        let choose = || {
            let Value { name: wanted, content } = &values[id];
            let (mut name, suffix) = (wanted.to_string(), suffixes.entry(wanted.clone()).or_default());
            while name.is_empty() || !taken.insert(name.clone()) {
                *suffix += 1;
                name = format!("{wanted}_{suffix}");
            }
            match content {
                Content::Computed => {}
                Content::Constant(constant) => constants.push((name.clone(), constant.clone())),
                Content::Weight(weight) => weights.push((name.clone(), weight.clone())),
            }
            name
        };
        names.entry(id).or_insert_with(choose).clone()
    }

    fn describe(&mut self, id: ValueId, dtype: Scalar, shape: Option<&Shape>) -> proto::ValueInfo {
        let dimension =
            |extent: &Dim| proto::Dimension { dim_value: extent.fixed(), dim_param: extent.name().map(String::from) };
        let shape = shape.map(|shape| proto::Shape { dim: shape.iter().map(dimension).collect() });
        let tensor_type = proto::TensorType { elem_type: data_type(dtype), shape };
        proto::ValueInfo { name: self.name(id), r#type: proto::Type { tensor_type } }
    }

    fn port(&mut self, id: ValueId, port: &Port) -> proto::ValueInfo {
        self.values[id].name = port.name[..].into();
        self.describe(id, port.dtype, Some(&port.shape))
    }

    fn node(&mut self, step: Step) -> proto::Node {
        let output: Vec<_> = step.outputs.into_iter().map(|id| self.name(id)).collect();
        let input = step.inputs.into_iter().map(|input| input.map(|id| self.name(id)).unwrap_or_default()).collect();
        let mut attribute = step.attributes;
        if let Some(Body { inputs, steps, outputs }) = step.body {
            let [input, output] = [inputs, outputs]
                .map(|all| all.into_iter().map(|(id, dtype)| self.describe(id, dtype, None)).collect());
            attribute.push(proto::Attribute { name: "body".into(), ..self.graph(input, steps, output).into() });
        }
        proto::Node { input, name: output[0].clone(), output, op_type: step.op_type.into(), attribute }
    }

    fn graph(&mut self, input: Vec<proto::ValueInfo>, steps: Vec<Step>, output: Vec<proto::ValueInfo>) -> proto::Graph {
        let node = steps.into_iter().map(|step| self.node(step)).collect();
        proto::Graph { node, name: "mxnet".into(), initializer: Vec::new(), input, output }
    }
}

/// Keeps the steps that the outputs depend on.
fn drop_unused(steps: Vec<Step>, outputs: &[ValueId]) -> Vec<Step> {
    let mut needed: HashSet<_> = outputs.iter().copied().collect();
    let is_needed = |step: &Step| {
        let is_needed = step.outputs.iter().any(|output| needed.contains(output));
        if is_needed {
            let inner = step.body.iter().flat_map(|body| &body.steps);
            needed.extend(inner.chain([step]).flat_map(|step| step.inputs.iter().flatten()));
        }
        is_needed
    };
    let mut kept: Vec<_> = steps.into_iter().rev().filter(is_needed).collect();
    kept.reverse();
    kept
}

impl Net {
    pub(in crate::graph) fn into_model(self, inputs: &[Port], outputs: &[Port]) -> Model {
        // Each output needs a node's result that is not also another output.
        let mut unclaimed: HashSet<_> = self.steps.borrow().iter().flat_map(|step| step.outputs.clone()).collect();
        let claim = |port: &Port| match unclaimed.take(&port.value) {
            Some(value) => value,
            None => self.tensor(port.value, port.dtype).apply("Identity").id,
        };
        let results: Vec<_> = outputs.iter().map(claim).collect();

        let mut writer = Writer { values: self.values.into_inner(), ..Writer::default() };
        let input = inputs.iter().map(|port| writer.port(port.value, port)).collect();
        let output = outputs.iter().zip(&results).map(|(port, &value)| writer.port(value, port)).collect();
        let proto = proto::Model {
            ir_version: IR_VERSION,
            producer_name: "mxbridge".into(),
            producer_version: env!("CARGO_PKG_VERSION").into(),
            graph: writer.graph(input, drop_unused(self.steps.into_inner(), &results), output),
            opset_import: proto::OperatorSet { version: OPSET },
        };
        Model { proto, constants: writer.constants, weights: writer.weights }
    }
}

fn initializer((name, constant): &NamedConstant) -> proto::Tensor {
    let (dims, data_type, raw_data) =
        (constant.shape.to_vec(), data_type(constant.dtype), Some(constant.bytes.clone()));
    proto::Tensor { name: name.into(), dims, data_type, raw_data, ..proto::Tensor::default() }
}

impl Model {
    /// The names in the ONNX graph. One differs from MXNet's only if that is empty, or was taken by an earlier one.
    pub fn input_names(&self) -> impl Iterator<Item = &str> {
        self.proto.graph.input.iter().map(|input| &input.name[..])
    }

    pub fn output_names(&self) -> impl Iterator<Item = &str> {
        self.proto.graph.output.iter().map(|output| &output.name[..])
    }

    /// The content of a file that holds the weights too, or `None` if they do not fit in one.
    pub fn encode(&mut self) -> Option<Vec<u8>> {
        self.encode_with(self.weights.iter().map(initializer).collect())
    }

    /// Encodes the model without its weights, and returns those too. It refers to them as lying one after another in
    /// the file `location`. Other constants stay inside, since ONNX's shape inference may need their values.
    pub fn encode_apart(mut self, location: &str) -> Result<(Vec<u8>, Vec<NamedConstant>)> {
        let mut offset = 0;
        let refer = |weight: &NamedConstant| {
            let length = weight.1.bytes.len();
            let place = [("location", location.into()), ("offset", offset.to_string()), ("length", length.to_string())];
            let external_data = place.map(|(key, value)| proto::Pair { key: key.into(), value }).into();
            offset += length;
            proto::Tensor { raw_data: None, external_data, is_external: true, ..initializer(weight) }
        };
        // A length of 0 would stand for the rest of the file.
        let (empty, weights): (Vec<_>, Vec<_>) = self.weights.drain(..).partition(|weight| weight.1.bytes.is_empty());
        let encoded = self.encode_with(weights.iter().map(refer).chain(empty.iter().map(initializer)).collect());
        let too_large = || error!(Unsupported, "the graph is larger than ONNX's limit of 2 GiB");
        Ok((encoded.ok_or_else(too_large)?, weights))
    }

    fn encode_with(&mut self, mut initializers: Vec<proto::Tensor>) -> Option<Vec<u8>> {
        initializers.extend(self.constants.iter().map(initializer));
        self.proto.graph.initializer = initializers;
        (self.proto.encoded_len() <= MAX_BYTES).then(|| self.proto.encode_to_vec())
    }
}
