//! Infers a graph's shapes and dtypes and translates it to ONNX, in one pass over its nodes.
//!
//! Shapes flow forward from the inputs. Where the file leaves one open, a consumer's hint flows back until it reaches
//! the variable or the `zeros` that it completes, and the nodes that waited for that are tried again.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::call::Call;
use super::onnx::{self, Constant, Content, Net, Noise, Port, Tensor};
use super::{Dim, Entry, Graph, Node, Shape, listed};
use crate::dtype::Scalar;
use crate::error::{Error, Result, ensure, error};
use crate::io::quoted;

/// What the caller knows of a variable.
pub enum Binding<'a> {
    Weight(&'a Constant),
    /// An input. Its shape and dtype, if left out, are those that the file declares or that its consumers need.
    Input(Option<Shape>, Option<Scalar>),
}

/// What a consumer needs of an array whose shape is open.
#[derive(Clone)]
pub enum Hint {
    Shape(Shape, Scalar),
    /// Only the first extent.
    Batch(Dim),
    /// Only the number of elements, which completes a shape that has one open extent.
    Size(Dim),
}

impl Hint {
    pub fn into_batch(self) -> Option<Self> {
        match self {
            Self::Shape(shape, _) => shape.first().cloned().map(Self::Batch),
            Self::Batch(_) => Some(self),
            Self::Size(_) => None,
        }
    }
}

pub struct Translation {
    net: Net,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    /// In the order of the nodes, whatever the extents are.
    pub noise: Vec<Noise>,
    /// Whether an input or any node's result has no elements.
    pub has_empty_array: bool,
    /// The number of nodes that divide integers, or the like. Those suggest that an integer input was meant as a float.
    pub truncations: usize,
}

impl Translation {
    pub fn with_inputs_in_order(mut self, names: &[String]) -> Self {
        let positions: HashMap<_, _> = names.iter().zip(0..).collect();
        self.inputs.sort_by_cached_key(|port| positions[&port.name]);
        self
    }

    /// A model that draws its own random numbers.
    pub fn into_onnx(self) -> onnx::Model {
        self.net.into_model(&self.inputs, &self.outputs)
    }

    /// A model that takes an array for each item of [`Self::noise`], after its inputs.
    pub fn into_onnx_with_noise_inputs(self) -> onnx::Model {
        let noise: Vec<_> = self.noise.into_iter().map(|noise| noise.port).collect();
        self.net.remove_producers(&noise);
        self.net.into_model(&[self.inputs, noise].concat(), &self.outputs)
    }
}

#[derive(Default)]
struct State<'a> {
    /// `None` until the node is translated.
    outputs: Option<Vec<(Tensor<'a>, Shape)>>,
    /// What a consumer needs of the node's outputs.
    output_hint: Option<Hint>,
    consumers: Vec<usize>,
    is_head: bool,
}

pub(super) struct Pass<'a> {
    pub graph: &'a Graph,
    pub net: &'a Net,
    pub truncations: Cell<usize>,
    /// By the position of the node that needs it.
    pub noise: RefCell<BTreeMap<usize, Noise>>,
    /// Whether only shapes are asked for, so that any dtype will do.
    pub ignores_dtypes: bool,
    /// The open extents that were found to equal a number.
    pub equations: RefCell<Vec<(Dim, i64)>>,
    given: &'a dyn Fn(&str) -> Binding<'a>,
    states: RefCell<Vec<State<'a>>>,
    /// The positions of the nodes to try next.
    queue: RefCell<BTreeSet<usize>>,
}

impl Graph {
    /// The graph must be one that [`Graph::cut`] made.
    pub fn translate<'g>(&self, given: &dyn Fn(&str) -> Binding<'g>) -> Result<Translation> {
        let (net, given) = (Net::default(), |name: &str| given(name));
        let pass = Pass::new(self, &net, &given);
        pass.run()?;

        let port = |entry: Entry| {
            let (tensor, shape) = pass.value(entry).ok_or_else(|| pass.refuse_open())?;
            Ok(Port { name: self.name_of(entry), shape, dtype: tensor.dtype, value: tensor.id })
        };
        let inputs = self.variable_positions().filter(|(_, name)| matches!(given(name), Binding::Input(..)));
        let inputs = inputs.map(|(node, _)| port(Entry { node, index: 0 })).collect::<Result<_>>()?;
        let outputs = self.heads.iter().map(|&head| port(head)).collect::<Result<_>>()?;
        let is_empty = |state: &State| state.outputs.iter().flatten().any(|(_, shape)| shape.has_no_elements());
        let (has_empty_array, truncations) = (pass.states.borrow().iter().any(is_empty), pass.truncations.get());
        let noise = pass.noise.take().into_values().collect();
        Ok(Translation { net, inputs, outputs, noise, has_empty_array, truncations })
    }
}

impl<'a> Pass<'a> {
    pub fn new(graph: &'a Graph, net: &'a Net, given: &'a dyn Fn(&str) -> Binding<'a>) -> Self {
        let mut states: Vec<_> = graph.nodes.iter().map(|_| State::default()).collect();
        for (position, node) in graph.nodes.iter().enumerate() {
            node.inputs.iter().for_each(|input| states[input.node].consumers.push(position));
        }
        graph.heads.iter().for_each(|head| states[head.node].is_head = true);
        let (states, queue) = (states.into(), RefCell::new((0..graph.nodes.len()).collect()));
        Self {
            graph,
            net,
            truncations: 0.into(),
            noise: RefCell::default(),
            ignores_dtypes: false,
            equations: vec![].into(),
            given,
            states,
            queue,
        }
    }

    pub fn run(&'a self) -> Result<()> {
        // Variables come first, so that no node waits for one whose shape is given.
        self.graph.variable_positions().try_for_each(|(position, _)| self.visit(position))?;
        self.resume()
    }

    /// Tries the queued nodes. After an error, another call goes on with the rest.
    pub fn resume(&'a self) -> Result<()> {
        while let Some(position) = { self.queue.borrow_mut().pop_first() } {
            self.visit(position)?;
        }
        Ok(())
    }

    fn visit(&'a self, position: usize) -> Result<()> {
        let node = &self.graph.nodes[position];
        if self.has_outputs(position) {
            return Ok(());
        }
        self.net.set_scope(&node.name);
        let outputs = match node.parameters() {
            Some(parameters) => Call::run(self, position, parameters),
            None => self.variable(position, node).map(|value| value.map(|value| vec![value])),
        };
        outputs.map_err(|error| error.about(node))?.into_iter().for_each(|outputs| self.set_outputs(position, outputs));
        Ok(())
    }

    /// Gives a node its outputs, and queues the nodes that use them.
    pub fn set_outputs(&self, position: usize, outputs: Vec<(Tensor<'a>, Shape)>) {
        let state = &mut self.states.borrow_mut()[position];
        state.outputs = Some(outputs);
        self.queue.borrow_mut().extend(&state.consumers);
    }

    pub fn has_outputs(&self, position: usize) -> bool {
        self.states.borrow()[position].outputs.is_some()
    }

    /// Notes that two shapes are equal.
    pub fn equate(&self, found: &[Dim], needed: &[Dim]) {
        let equation = |(a, b): (&Dim, &Dim)| match (a.fixed(), b.fixed()) {
            (None, Some(value)) => Some((a.clone(), value)),
            (Some(value), None) => Some((b.clone(), value)),
            _ => None,
        };
        self.equations.borrow_mut().extend(found.iter().zip(needed).filter_map(equation));
    }

    fn variable(&self, position: usize, node: &Node) -> Result<Option<(Tensor<'a>, Shape)>> {
        let (declared, hint) = (node.declared_shape.as_deref().unwrap_or_default(), self.output_hint(position));
        let (shape, dtype) = match (self.given)(&node.name) {
            Binding::Input(shape, dtype) => (shape, dtype),
            Binding::Weight(weight) => {
                let shape = Shape::from(&weight.shape[..]);
                // Gluon saves a scalar's shape, and an unknown one, as `()`.
                let whole = self.complete(declared, Some(&Hint::Shape(shape.clone(), weight.dtype)));
                let in_file = || Shape::from(declared);
                ensure!(
                    whole.as_ref() == Some(&shape),
                    Value,
                    "it has shape {shape}, but the graph declares {}",
                    in_file()
                );
                let stored = self.net.value(weight.dtype, Content::Weight(weight.clone()));
                let declared = node.declared_dtype.filter(|dtype| dtype.is_float() && weight.dtype.is_float());
                return shape.check().map(|()| Some((stored.cast(declared.unwrap_or(weight.dtype)), shape)));
            }
        };
        let Some(shape) = shape.or_else(|| self.complete(declared, hint.as_ref())) else { return Ok(None) };
        shape.check()?;
        let hinted = if let Some(Hint::Shape(_, dtype)) = hint { dtype } else { Scalar::Float32 };
        let dtype = dtype.or(node.declared_dtype).unwrap_or(hinted);
        ensure!(dtype.is_mxnet(), Type, "it has dtype {dtype}, which MXNet lacks");
        let input = self.net.value(dtype, Content::Computed);
        self.net.read_extents(input, &shape);
        Ok(Some((input, shape)))
    }

    /// Fills the open extents of a declared shape from a hint. Returns `None` if some stay open.
    pub fn complete(&self, declared: &[i64], hint: Option<&Hint>) -> Option<Shape> {
        let is_open = |extent: i64| extent < 0 || (extent == 0 && !self.graph.has_numpy_shapes);
        let stated: Shape = declared.iter().copied().filter(|&extent| !is_open(extent)).collect();
        let hinted = |axis: usize| match hint? {
            Hint::Shape(shape, _) => shape.get(axis).filter(|_| shape.len() == declared.len()).cloned(),
            Hint::Batch(batch) => (axis == 0).then(|| batch.clone()),
            Hint::Size(size) => (stated.len() + 1 == declared.len()).then(|| size / stated.size()),
        };
        match (declared, hint) {
            ([], Some(Hint::Shape(shape, _))) => Some(shape.clone()),
            ([], _) => None,
            _ => {
                let extent =
                    |(axis, &extent): (usize, &i64)| if is_open(extent) { hinted(axis) } else { Some(extent.into()) };
                declared.iter().enumerate().map(extent).collect()
            }
        }
    }

    pub fn value(&self, entry: Entry) -> Option<(Tensor<'a>, Shape)> {
        self.states.borrow()[entry.node].outputs.as_ref().map(|outputs| outputs[entry.index].clone())
    }

    /// The operators that use a node's results, or `None` if one of those is an output of the graph.
    pub fn consumers(&self, position: usize) -> Option<Vec<&'a str>> {
        let (state, nodes) = (&self.states.borrow()[position], &self.graph.nodes);
        (!state.is_head).then(|| state.consumers.iter().filter_map(|&at| nodes[at].operator.as_deref()).collect())
    }

    pub fn output_hint(&self, position: usize) -> Option<Hint> {
        self.states.borrow()[position].output_hint.clone()
    }

    /// Only a hint that says more than the last one is passed on, so the pass ends.
    pub fn hint(&self, entry: Entry, hint: Hint) {
        let state = &mut self.states.borrow_mut()[entry.node];
        let is_news =
            matches!((&state.output_hint, &hint), (None, _) | (Some(Hint::Batch(_) | Hint::Size(_)), Hint::Shape(..)));
        if is_news && state.outputs.is_none() {
            state.output_hint = Some(hint);
            self.queue.borrow_mut().insert(entry.node);
        }
    }

    /// Names where the open shapes start: inputs before weights, which would follow from them.
    fn refuse_open(&self) -> Error {
        let states = self.states.borrow();
        let open = self.graph.nodes.iter().zip(&*states).filter(|(_, state)| state.outputs.is_none());
        let sources: Vec<_> = open.map(|(node, _)| node).filter(|node| node.inputs.is_empty()).collect();
        let has_inputs = sources.iter().any(|node| !node.is_weight);
        let named = sources.iter().filter(|node| !(has_inputs && node.is_weight));
        let names = listed(named.map(|node| quoted(node.name.as_bytes())));
        error!(Value, "no shape was given for {names}, and none follows from the graph")
    }
}
