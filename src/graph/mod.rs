//! MXNet's graphs as plain data: building, reading and writing them, inferring their shapes, and translating them to ONNX.

mod call;
mod cut;
mod describe;
mod dim;
mod infer;
mod json;
mod node;
pub mod onnx;
mod operator;
mod operators;
mod shape;
mod signature;
mod symbol;
mod translate;

#[cfg(test)]
mod fuzz;

use std::collections::HashSet;

use crate::error::{Result, bail};
use crate::io::quoted;

pub use dim::Dim;
pub use infer::{Inferred, PartialShape};
pub use node::Node;
pub use operator::Registry;
pub use shape::Shape;
pub use signature::Signature;
pub use symbol::Symbol;
pub use translate::{Binding, Translation};

/// One output of a node.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Entry {
    node: usize,
    index: usize,
}

/// The nodes that the heads depend on. Each comes after its inputs, in the order in which MXNet lists them.
#[derive(Clone)]
pub struct Graph {
    nodes: Vec<Node>,
    heads: Vec<Entry>,
    /// MXNet's number, such as 10901.
    version: i64,
    has_numpy_shapes: bool,
}

impl Graph {
    fn variable_positions(&self) -> impl Iterator<Item = (usize, &str)> {
        let variables = self.nodes.iter().enumerate().filter(|(_, node)| node.operator.is_none());
        variables.map(|(position, node)| (position, &node.name[..]))
    }

    /// The inputs and weights. In a graph that is to be translated, no two have the same name.
    pub fn variables(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().filter(|node| node.operator.is_none())
    }

    /// For each variable, whether some operator takes it as an input that `is_wanted`, by the names of both.
    pub fn variables_used_as(&self, is_wanted: fn(&str, &str) -> bool) -> Vec<bool> {
        let mut used = HashSet::new();
        for node in &self.nodes {
            let named = node.input_names(node.inputs.len()).into_iter().zip(&node.inputs);
            let operator = node.operator.as_deref().unwrap_or_default();
            used.extend(named.filter(|(name, _)| is_wanted(operator, name)).map(|(_, input)| input.node));
        }
        self.variable_positions().map(|(position, _)| used.contains(&position)).collect()
    }

    /// For each variable, whether MXNet calls it an auxiliary state and not an argument.
    pub fn auxiliary_states(&self) -> Vec<bool> {
        self.variables_used_as(|_, input| signature::is_auxiliary(input))
    }

    /// Renames each variable whose name an earlier one has. A symbol may have several of one name.
    pub fn with_distinct_variables(mut self) -> Self {
        let mut taken = HashSet::new();
        for (position, node) in self.nodes.iter_mut().enumerate().filter(|(_, node)| node.operator.is_none()) {
            while !taken.insert(node.name.clone()) {
                node.name = format!("{}#{position}", node.name);
            }
        }
        self
    }

    /// Forgets the variables' shapes and dtypes, for a caller that has an array for each.
    pub fn without_declarations(mut self) -> Self {
        self.nodes.iter_mut().for_each(|node| (node.declared_shape, node.declared_dtype) = (None, None));
        self
    }

    /// Refuses a name that no variable has.
    pub fn check_variable(&self, name: &str) -> Result<()> {
        if self.variables().any(|node| node.name == name) {
            return Ok(());
        }
        let inputs = self.variables().filter(|node| !node.is_weight).map(|node| quoted(node.name.as_bytes()));
        bail!(Key, "the graph has no input {}; it has {}", quoted(name.as_bytes()), listed(inputs))
    }

    pub fn output_names(&self) -> impl Iterator<Item = String> {
        self.heads.iter().map(|&head| self.name_of(head))
    }

    fn name_of(&self, Entry { node, index }: Entry) -> String {
        self.nodes[node].output_name(index)
    }

    /// The graph of what `heads` depend on, through the first `input_count` inputs of each node.
    fn reachable(&self, heads: &[Entry], input_count: impl Fn(&Node) -> usize) -> Result<Self> {
        #[derive(Clone, Copy)]
        enum Visit {
            Never,
            Started,
            /// With the node's position in the new graph.
            Done(usize),
        }
        let (mut visits, mut nodes) = (vec![Visit::Never; self.nodes.len()], Vec::new());
        let moved = |visits: &[Visit], entry: &Entry| match visits[entry.node] {
            Visit::Done(node) => Entry { node, ..*entry },
            _ => unreachable!("inputs are visited first"),
        };
        // A graph may be deeper than the thread's stack, so the search has its own.
        let mut stack: Vec<_> = heads.iter().rev().map(|head| (head.node, false)).collect();
        while let Some((position, are_inputs_done)) = stack.pop() {
            let node = &self.nodes[position];
            let inputs = || &node.inputs[..input_count(node).min(node.inputs.len())];
            match visits[position] {
                Visit::Never => {
                    visits[position] = Visit::Started;
                    stack.push((position, true));
                    stack.extend(inputs().iter().rev().map(|input| (input.node, false)));
                }
                Visit::Started if are_inputs_done => {
                    let inputs = inputs().iter().map(|input| moved(&visits, input)).collect();
                    visits[position] = Visit::Done(nodes.len());
                    nodes.push(Node { inputs, ..node.clone() });
                }
                Visit::Started => bail!(Format, "the graph has a cycle: {node} depends on its own output"),
                Visit::Done(_) => {}
            }
        }
        let heads = heads.iter().map(|head| moved(&visits, head)).collect();
        Ok(Self { nodes, heads, ..*self })
    }
}

/// A key that puts `data0`, `data1` and so on first. Gluon names a block's arguments so, in their order, whereas MXNet
/// lists variables in the order of their first use.
pub fn argument_position(name: &str) -> usize {
    name.strip_prefix("data").and_then(|number| number.parse().ok()).unwrap_or(usize::MAX)
}

/// Joins items for a message, and counts those past the first twenty.
pub fn listed(items: impl IntoIterator<Item = String>) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(20).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
