//! Summarizes a graph for a person, also one that cannot run.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Binding, Graph, Node, Shape, listed};
use crate::dtype::Scalar;
use crate::error::Result;

#[derive(Serialize)]
pub struct Description {
    mxnet_version: String,
    inputs: Vec<Array>,
    weights: Vec<Array>,
    outputs: Vec<Array>,
    /// The output of every operator, each of which can be chosen.
    internals: Vec<Array>,
    operators: BTreeMap<String, OperatorUse>,
}

#[derive(Clone, Serialize)]
struct Array {
    name: String,
    /// As Python prints a tuple.
    shape: Option<String>,
    dtype: Option<&'static str>,
}

#[derive(Serialize)]
struct OperatorUse {
    nodes: usize,
    supported: bool,
}

impl Array {
    fn new(name: String, shape: Option<&Shape>, dtype: Option<Scalar>) -> Self {
        Self { name, shape: shape.map(Shape::to_string), dtype: dtype.map(Scalar::name) }
    }
}

impl Graph {
    /// A line for each node, as in `fc_output = FullyConnected(data, fc_weight, no_bias=True, num_hidden=8)`.
    pub fn to_text(&self) -> String {
        let line = |node: &Node| {
            let Some(operator) = &node.operator else { return format!("variable {}\n", node.name) };
            let outputs = node.outputs().map_or(1, |outputs| outputs.count());
            let outputs = listed((0..outputs).map(|index| node.output_name(index)));
            let parameters = node.attributes.iter().map(|(key, text)| format!("{key}={text}"));
            let arguments: Vec<_> = node.inputs.iter().map(|&input| self.name_of(input)).chain(parameters).collect();
            format!("{outputs} = {operator}({})\n", arguments.join(", "))
        };
        let heads = self.output_names().map(|name| format!("output {name}\n"));
        self.nodes.iter().map(line).chain(heads).collect()
    }

    /// Describes what [`Self::cut`] would keep. If any input is `given`, all shapes and dtypes are inferred.
    pub fn describe(&self, outputs: &[&str], given: &[(&str, Option<Shape>, Option<Scalar>)]) -> Result<Description> {
        let graph = if given.is_empty() { self.needed_for(outputs)? } else { self.cut(outputs)? };
        let whole = graph.with_internals(false)?;
        let (variables, mut outputs): (Vec<_>, Vec<_>) = if given.is_empty() {
            let declared = graph.variables().map(|node| {
                let shape = node.declared_shape.as_deref().filter(|shape| !shape.is_empty()).map(Shape::from);
                Array::new(node.name.clone(), shape.as_ref(), node.declared_dtype)
            });
            (declared.collect(), whole.output_names().map(|name| Array::new(name, None, None)).collect())
        } else {
            given.iter().try_for_each(|(name, ..)| self.check_variable(name))?;
            let find = |name: &str| given.iter().find(|input| input.0 == name).cloned().unwrap_or_default();
            let translation = whole.translate(&|name| Binding::Input(find(name).1, find(name).2))?;
            let inferred =
                |port: &super::onnx::Port| Array::new(port.name.clone(), Some(&port.shape), Some(port.dtype));
            (translation.inputs.iter().map(inferred).collect(), translation.outputs.iter().map(inferred).collect())
        };
        let (mut inputs, mut weights, mut operators) = (Vec::new(), Vec::new(), BTreeMap::new());
        for (node, array) in graph.variables().zip(variables) {
            if node.is_weight { &mut weights } else { &mut inputs }.push(array);
        }
        inputs.sort_by_key(|input: &Array| super::argument_position(&input.name));
        for node in graph.nodes.iter().filter(|node| node.operator.is_some()) {
            let unused = OperatorUse { nodes: 0, supported: node.parameters().is_some() };
            operators.entry(node.operator_label()).or_insert(unused).nodes += 1;
        }
        let internals = outputs.split_off(graph.heads.len());
        let mxnet_version = format!("{}.{}.{}", self.version / 10000, self.version / 100 % 100, self.version % 100);
        Ok(Description { mxnet_version, inputs, weights, outputs, internals, operators })
    }
}
