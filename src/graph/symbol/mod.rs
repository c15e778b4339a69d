//! Symbols: graphs that a program builds node by node, and that share their nodes with each other.

mod compose;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arc_swap::ArcSwap;

use super::cut::MAX_OUTPUTS;
use super::node::{Attributes, stored_key};
use super::{Entry, Graph, Node};
use crate::error::{Result, ensure, error};
use crate::io::{Source, quoted};
use crate::ops::parse::without_numpy_types;

/// A node with links to its inputs. The links never change, so there can be no cycle.
struct Vertex {
    /// Every symbol that holds the vertex sees a change of its name or attributes. The node's own `inputs` are unused.
    node: ArcSwap<Node>,
    inputs: Vec<Link>,
    origin: Origin,
}

/// The MXNet version and the shape mode under which a node was made. A graph takes the latest of its nodes'.
#[derive(Clone, Copy, Default)]
struct Origin {
    version: i64,
    has_numpy_shapes: bool,
}

/// One output of a vertex.
#[derive(Clone)]
struct Link {
    vertex: Arc<Vertex>,
    index: usize,
}

/// A list of outputs, with all that they depend on. A clone shares the nodes.
#[derive(Clone)]
pub struct Symbol(Vec<Link>);

impl Vertex {
    fn new(node: impl Into<Arc<Node>>, inputs: Vec<Link>, origin: Origin) -> Arc<Self> {
        Arc::new(Self { node: ArcSwap::new(node.into()), inputs, origin })
    }

    fn is_variable(&self) -> bool {
        self.node.load().operator.is_none()
    }

    fn output(self: &Arc<Self>, index: usize) -> Link {
        Link { vertex: self.clone(), index }
    }
}

/// A chain of nodes may be deeper than the thread's stack, so it is taken apart in a loop.
impl Drop for Vertex {
    fn drop(&mut self) {
        let mut links = std::mem::take(&mut self.inputs);
        while let Some(link) = links.pop() {
            Arc::into_inner(link.vertex).into_iter().for_each(|mut last| links.append(&mut last.inputs));
        }
    }
}

/// The pairs as a file is to have them. MXNet could not load NumPy 2's spelling of a number.
fn attributes_of<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Attributes {
    pairs.into_iter().map(|(key, text)| (stored_key(key.into()), without_numpy_types(text))).collect()
}

/// Checks the names of an operator's parameters, and counts its outputs.
fn count_outputs(node: &Node) -> Result<usize> {
    let count = node.outputs()?.count();
    ensure!(count <= MAX_OUTPUTS, Unsupported, "it has {count} outputs, and {MAX_OUTPUTS} is the limit");
    Ok(count)
}

impl From<&Graph> for Symbol {
    fn from(graph: &Graph) -> Self {
        let origin = Origin { version: graph.version, has_numpy_shapes: graph.has_numpy_shapes };
        let links = |vertices: &[Arc<Vertex>], entries: &[Entry]| {
            entries.iter().map(|entry| vertices[entry.node].output(entry.index)).collect()
        };
        let mut vertices = Vec::new();
        for node in &graph.nodes {
            vertices.push(Vertex::new(node.clone(), links(&vertices, &node.inputs), origin));
        }
        Self(links(&vertices, &graph.heads))
    }
}

impl Symbol {
    /// MXNet 1.9.1. Reading a file of an older version upgrades its nodes to this one.
    pub const MXNET1: i64 = 10901;
    pub const MXNET2: i64 = 20000;

    pub fn variable(name: &str) -> Result<Self> {
        let node = Node::new(name.into(), None, Attributes::new())?;
        Ok(Self(vec![Vertex::new(node, Vec::new(), Origin::default()).output(0)]))
    }

    /// An operator that has no inputs until it is [composed](Self::composed). `version` is MXNet's, such as 10901.
    pub fn operator(name: &str, parameters: &[(&str, &str)], version: i64) -> Result<Self> {
        let node = Node::new(String::new(), Some(name.into()), attributes_of(parameters.iter().copied()))?;
        let count = count_outputs(&node)?;
        let vertex = Vertex::new(node, Vec::new(), Origin { version, ..Origin::default() });
        Ok(Self((0..count).map(|index| vertex.output(index)).collect()))
    }

    pub fn group(symbols: &[Self]) -> Result<Self> {
        let count = symbols.iter().map(Self::output_count).sum::<usize>();
        ensure!(count <= MAX_OUTPUTS, Unsupported, "the group has {count} outputs, and {MAX_OUTPUTS} is the limit");
        Ok(Self(symbols.iter().flat_map(|symbol| symbol.0.clone()).collect()))
    }

    /// Reads a `-symbol.json`. With `is_numpy_shape`, an older file's open extents are rewritten from 0 to -1.
    pub fn read(source: &Source, is_numpy_shape: bool) -> Result<Self> {
        let mut graph = Graph::read_as_saved(source)?;
        for node in graph.nodes.iter_mut().filter(|_| is_numpy_shape && !graph.has_numpy_shapes) {
            if let Some(shape) = &mut node.declared_shape {
                shape.iter_mut().filter(|extent| **extent == 0).for_each(|extent| *extent = -1);
                node.annotations.insert("__shape__".into(), format!("{shape:?}"));
            }
        }
        Ok(Self::from(&graph))
    }

    /// Each vertex once, after its inputs, in the order in which MXNet lists them.
    fn vertices(&self) -> Vec<&Arc<Vertex>> {
        let (mut seen, mut ordered) = (HashSet::new(), Vec::new());
        let mut stack: Vec<_> = self.0.iter().rev().map(|head| (&head.vertex, false)).collect();
        while let Some((vertex, are_inputs_done)) = stack.pop() {
            if are_inputs_done {
                ordered.push(vertex);
            } else if seen.insert(Arc::as_ptr(vertex)) {
                stack.push((vertex, true));
                stack.extend(vertex.inputs.iter().rev().map(|input| (&input.vertex, false)));
            }
        }
        ordered
    }

    /// The symbol as it is now. `is_numpy_shape` is the caller's shape mode.
    pub fn to_graph(&self, is_numpy_shape: bool) -> Graph {
        let vertices = self.vertices();
        let positions: HashMap<_, _> = vertices.iter().map(|vertex| Arc::as_ptr(vertex)).zip(0..).collect();
        let entries = |links: &[Link]| {
            links.iter().map(|link| Entry { node: positions[&Arc::as_ptr(&link.vertex)], index: link.index }).collect()
        };
        let node = |vertex: &&Arc<Vertex>| Node { inputs: entries(&vertex.inputs), ..Node::clone(&vertex.node.load()) };
        Graph {
            nodes: vertices.iter().map(node).collect(),
            heads: entries(&self.0),
            version: vertices.iter().map(|vertex| vertex.origin.version).fold(Self::MXNET1, i64::max),
            has_numpy_shapes: is_numpy_shape || vertices.iter().any(|vertex| vertex.origin.has_numpy_shapes),
        }
    }

    pub fn nodes(&self) -> Vec<Arc<Node>> {
        self.vertices().iter().map(|vertex| vertex.node.load_full()).collect()
    }

    pub fn output_count(&self) -> usize {
        self.0.len()
    }

    pub fn output_names(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|head| head.vertex.node.load().output_name(head.index))
    }

    pub fn output(&self, index: usize) -> Result<Self> {
        let missing = || error!(Index, "index is {index}, but the symbol has {} outputs", self.0.len());
        Ok(Self(vec![self.0.get(index).ok_or_else(missing)?.clone()]))
    }

    /// Every output of every node.
    pub fn internals(&self) -> Result<Self> {
        let (vertices, entries) = (self.vertices(), self.to_graph(false).internals()?);
        Ok(Self(entries.iter().map(|entry| vertices[entry.node].output(entry.index)).collect()))
    }

    /// Every variable, in the order of [`Graph::variables`].
    pub fn variables(&self) -> Self {
        Self(self.vertices().iter().filter(|vertex| vertex.is_variable()).map(|vertex| vertex.output(0)).collect())
    }

    /// The inputs of the nodes that give the outputs.
    pub fn children(&self) -> Self {
        let mut seen = HashSet::new();
        let parents = self.0.iter().filter(|head| seen.insert(Arc::as_ptr(&head.vertex)));
        Self(parents.flat_map(|head| head.vertex.inputs.clone()).collect())
    }

    /// The vertex that gives all the outputs. A group has none.
    fn only_vertex(&self) -> Option<&Arc<Vertex>> {
        let first = &self.0.first()?.vertex;
        self.0.iter().all(|head| Arc::ptr_eq(&head.vertex, first)).then_some(first)
    }

    /// The node that gives all the outputs. A group has none.
    pub fn node(&self) -> Option<Arc<Node>> {
        self.only_vertex().map(|vertex| vertex.node.load_full())
    }

    /// The names of an operator's inputs, if it is given `count`.
    pub fn input_names(&self, count: usize) -> Vec<String> {
        self.node().map(|node| node.input_names(count)).unwrap_or_default()
    }

    /// Changes the node for every symbol that holds it. The key `name` renames it.
    pub fn set_attributes(&self, pairs: &[(&str, &str)]) -> Result<()> {
        let vertex = self.only_vertex().ok_or_else(|| error!(Value, "a group has no attributes; take one output"))?;
        loop {
            let old = vertex.node.load_full();
            let mut given = attributes_of(old.all_attributes().chain(pairs.iter().copied()));
            let name = given.remove("name").unwrap_or_else(|| old.name.clone());
            let new = Node::new(name, old.operator.clone(), given)?;
            let keeps_outputs = count_outputs(&new).map_err(|error| error.about(&new))? == count_outputs(&old)?;
            ensure!(keeps_outputs, Value, "that would change the number of outputs of {}", quoted(old.name.as_bytes()));
            let new = Arc::new(Node { subgraphs: old.subgraphs.clone(), ..new });
            if Arc::ptr_eq(&vertex.node.compare_and_swap(&old, new), &old) {
                return Ok(());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_numpys_types_are_removed_from_a_text() {
        assert_eq!(without_numpy_types("(np.int64(3), np.float32(-0.5), 2)"), "(3, -0.5, 2)");
        for text in ["np.sum(x)", "see np.int64", "a.np.b", ""] {
            assert_eq!(without_numpy_types(text), text);
        }
    }

    #[test]
    fn a_symbol_may_be_deeper_than_the_stack() {
        let mut symbol = Symbol::variable("x").unwrap();
        for _ in 0..50_000 {
            symbol = Symbol::operator("sin", &[], Symbol::MXNET1).unwrap().composed("", &[(None, symbol)]).unwrap();
        }
        assert_eq!(symbol.deep_copy().nodes().len(), 50_001);
    }
}
