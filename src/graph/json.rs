//! Reads a `-symbol.json` of any MXNet from 0.8 on, with the upgrades that MXNet applies to old ones, and writes one.

use std::collections::{BTreeMap, HashMap};

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::node::{Attributes, as_annotation};
use super::signature::is_auxiliary;
use super::{Entry, Graph, Node};
use crate::error::{Error, Result, ensure, error};
use crate::io::{Source, excerpt, quoted, read_json};

/// The largest file. Real ones have a few megabytes at most.
const MAX_BYTES: usize = 256 << 20;
const EXPECTED: &str = "an MXNet graph (-symbol.json)";

/// The version of a file that states none.
const OLDEST: i64 = 800;

#[derive(Deserialize)]
#[serde(expecting = "an object with \"nodes\" and \"heads\"")]
struct SavedGraph {
    nodes: Vec<SavedNode>,
    heads: Vec<SavedEntry>,
    #[serde(default)]
    attrs: GraphAttributes,
}

/// Each value comes after the name of its type.
#[derive(Default, Deserialize)]
struct GraphAttributes {
    mxnet_version: Option<(IgnoredAny, i64)>,
    is_np_shape: Option<(IgnoredAny, i64)>,
}

#[derive(Deserialize)]
#[serde(expecting = "a node")]
struct SavedNode {
    op: String,
    name: String,
    inputs: Vec<SavedEntry>,
    /// Until 0.8, the parameters. `attr` then holds only a user's annotations.
    param: Option<Attributes>,
    #[serde(default, alias = "attr")]
    attrs: Attributes,
    subgraphs: Option<Box<RawValue>>,
}

#[derive(Serialize)]
struct WrittenNode<'a> {
    op: &'a str,
    name: &'a str,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    attrs: BTreeMap<&'a str, &'a str>,
    inputs: Vec<[usize; 3]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    subgraphs: Option<&'a RawValue>,
}

/// A node, one of its outputs and, from 0.9 on, a version that matters only to training.
#[derive(Deserialize)]
#[serde(expecting = "a node's index and an output's, as in [3, 0, 0]")]
struct SavedEntry(usize, usize, #[serde(default)] IgnoredAny);

impl Graph {
    /// Reads a model's graph, in which variables that have the same name are one.
    pub fn read(source: &Source) -> Result<Self> {
        Self::read_as_saved(source)?.with_merged_variables()
    }

    pub(super) fn read_as_saved(source: &Source) -> Result<Self> {
        let graph = read_json(source, MAX_BYTES, EXPECTED).and_then(|text| Self::parse(&text));
        graph.map_err(|error| error.about(source.name()))
    }

    /// As in MXNet, whatever follows the JSON is ignored. C clients pass buffers that have no NUL right after it.
    pub(super) fn parse(text: &[u8]) -> Result<Self> {
        let saved = SavedGraph::deserialize(&mut serde_json::Deserializer::from_slice(text)).map_err(refuse_json)?;
        let version = saved.attrs.mxnet_version.map_or(OLDEST, |(_, version)| version);
        let has_numpy_shapes = saved.attrs.is_np_shape.is_some_and(|(_, mode)| mode != 0);
        let count = saved.nodes.len();
        let entries = |entries: &[SavedEntry]| -> Result<Vec<Entry>> {
            let entry = |&SavedEntry(node, index, _): &SavedEntry| {
                ensure!(node < count, Format, "it refers to node {node}, but the graph has {count} nodes");
                Ok(Entry { node, index })
            };
            entries.iter().map(entry).collect()
        };
        let mut nodes = Vec::new();
        for saved in saved.nodes {
            let inputs = entries(&saved.inputs);
            let about = format!("node {}", quoted(saved.name.as_bytes()));
            nodes.push(inputs.and_then(|inputs| node(saved, inputs)).map_err(|error| error.about(about))?);
        }
        let heads = entries(&saved.heads).map_err(|error| error.about("heads"))?;
        ensure!(!heads.is_empty(), Format, "the graph has no outputs");
        let mut graph = Self { nodes, heads, version, has_numpy_shapes };
        graph.upgrade();
        graph.reachable(&graph.heads, |node| node.inputs.len())
    }

    fn upgrade(&mut self) {
        for position in 0..self.nodes.len() {
            let node = &mut self.nodes[position];
            match node.operator.as_deref() {
                // Before 0.9, a file left out the auxiliary states.
                Some("BatchNorm" | "BatchNorm_v1" | "CuDNNBatchNorm")
                    if self.version < 900 && node.inputs.len() == 3 =>
                {
                    for state in ["moving_mean", "moving_var"] {
                        let variable =
                            Node { name: self.nodes[position].full_name(state), is_weight: true, ..Node::default() };
                        self.nodes.push(variable);
                        let entry = Entry { node: self.nodes.len() - 1, index: 0 };
                        self.nodes[position].inputs.push(entry);
                    }
                }
                // Before 0.9.5, the axis -1 meant all axes.
                Some("argmax" | "argmin") if self.version < 905 => {
                    node.attributes.retain(|name, value| (&name[..], &value[..]) != ("axis", "-1"));
                }
                _ => {}
            }
        }
    }

    /// Makes variables that have the same name one, since weights and inputs are found by name.
    pub(super) fn with_merged_variables(mut self) -> Result<Self> {
        let mut first_by_name = HashMap::new();
        let merged = |(position, node): (usize, &Node)| match node.operator {
            None => *first_by_name.entry(node.name.clone()).or_insert(position),
            Some(_) => position,
        };
        let merged: Vec<_> = self.nodes.iter().enumerate().map(merged).collect();
        for entry in self.nodes.iter_mut().flat_map(|node| &mut node.inputs).chain(&mut self.heads) {
            entry.node = merged[entry.node];
        }
        self.reachable(&self.heads, |node| node.inputs.len())
    }

    /// The text of a `-symbol.json`, with a line for each node.
    pub fn to_json(&self) -> String {
        fn text(value: impl Serialize) -> String {
            serde_json::to_string(&value).expect("all keys are texts")
        }
        let line = |node: &Node| {
            let names = node.input_names(node.inputs.len());
            // The third number counts the writes of an input, and training writes an auxiliary state.
            let writes = |position: usize| names.get(position).is_some_and(|name| is_auxiliary(name)).into();
            let input = |(position, input): (usize, &Entry)| [input.node, input.index, writes(position)];
            text(WrittenNode {
                op: node.operator.as_deref().unwrap_or("null"),
                name: &node.name,
                attrs: node.all_attributes().collect(),
                inputs: node.inputs.iter().enumerate().map(input).collect(),
                subgraphs: node.subgraphs.as_deref(),
            })
        };
        let nodes = self.nodes.iter().map(line).collect::<Vec<_>>().join(",\n    ");
        let variables = text(Vec::from_iter(self.variable_positions().map(|(position, _)| position)));
        let heads = text(Vec::from_iter(self.heads.iter().map(|head| [head.node, head.index, 0])));
        let mut attributes = BTreeMap::from([("mxnet_version", ("int", self.version))]);
        attributes.extend(self.has_numpy_shapes.then_some(("is_np_shape", ("int", 1))));
        let attributes = text(attributes);
        format!(
            "{{\n  \"nodes\": [\n    {nodes}\n  ],\n  \"arg_nodes\": {variables},\n  \"heads\": {heads},\n  \
             \"attrs\": {attributes}\n}}"
        )
    }
}

fn refuse_json(error: serde_json::Error) -> Error {
    if error.is_eof() {
        return error!(Format, "expected {EXPECTED}, but it ends at line {}; it is truncated", error.line());
    }
    error!(Format, "expected {EXPECTED}, but found: {}", excerpt(&error.to_string()))
}

fn node(saved: SavedNode, inputs: Vec<Entry>) -> Result<Node> {
    let operator = Some(saved.op).filter(|name| name != "null");
    ensure!(operator.is_some() || inputs.is_empty(), Format, "it is a variable, but has inputs");
    let attributes = match saved.param.filter(|_| operator.is_some()) {
        Some(parameters) => {
            saved.attrs.into_iter().map(|(key, text)| (as_annotation(key), text)).chain(parameters).collect()
        }
        None => saved.attrs,
    };
    Ok(Node { inputs, subgraphs: saved.subgraphs, ..Node::new(saved.name, operator, attributes)? })
}
