//! A graph that is given an array for every variable at each run, as an executor and a cached operator are.
//!
//! ONNX Runtime is about twice as fast with weights that are constants. So a program runs a [`Model`] that has copies
//! of them, and makes a new one when a weight has been written. A weight that keeps changing becomes an input.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::Model;
use super::session::Resources;
use super::sessions::ArrayTypes;
use super::weights::copy_out;
use crate::context::Context;
use crate::error::{Result, ensure};
use crate::graph::{Binding, Graph};
use crate::io::quoted;
use crate::layout::Dims;
use crate::ndarray::{Array, Dense};
use crate::ops::call::plain;
use crate::platform::PerProcess;

/// A weight that changes twice within this many runs is an input, until it has stayed the same for as many.
const SETTLING_RUNS: u32 = 32;

/// Identifies an array's values without reading them. Two arrays with equal fingerprints have the same values.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Fingerprint {
    stamp: u64,
    address: usize,
    shape: Dims,
}

impl Fingerprint {
    /// The array's fingerprint, and whether its storage is unchanged since an earlier call of this function. `None`
    /// if a write to the array could go unnoticed.
    pub fn of(array: &Array) -> Option<(Self, bool)> {
        let array = array.dense().ok().filter(|array| array.layout().is_contiguous())?;
        let (stamp, is_unchanged) = array.storage().stamp()?;
        Some((Self { stamp, address: array.data().addr(), shape: array.shape().into() }, is_unchanged))
    }
}

/// What the runs so far have shown of a variable.
#[derive(Clone, Default)]
struct History {
    last: Option<Fingerprint>,
    /// The runs without a change that must still pass before the variable counts as stable.
    runs_to_settle: u32,
    is_input: bool,
}

impl History {
    /// Notes the fingerprint at a run, and returns it if the variable is to be a constant.
    fn advance(&mut self, fingerprint: Option<Fingerprint>) -> Option<Fingerprint> {
        if self.last.is_some() && self.last != fingerprint {
            (self.is_input, self.runs_to_settle) = (self.runs_to_settle > 0, SETTLING_RUNS);
        } else {
            self.runs_to_settle = self.runs_to_settle.saturating_sub(1);
            self.is_input &= self.runs_to_settle > 0;
        }
        self.last = fingerprint;
        self.last.clone().filter(|_| !self.is_input)
    }
}

/// A model, with the fingerprint of each variable that is a constant in it.
struct Frozen {
    constants: Vec<Option<Fingerprint>>,
    model: Model,
}

#[derive(Default)]
struct State {
    histories: Vec<History>,
    frozen: Option<Arc<Frozen>>,
}

struct Variable {
    /// Its position among the arrays of a run.
    position: usize,
    is_weight: bool,
}

pub struct Program {
    /// What the outputs need.
    graph: Arc<Graph>,
    variables: Vec<Variable>,
    /// The number of arrays that a run is given, with those for labels.
    count: usize,
    resources: Resources,
    states: PerProcess<Mutex<HashMap<Context, State>>>,
}

/// Whether an operator's input of this name is a weight.
fn is_weight_input(_operator: &str, input: &str) -> bool {
    matches!(input, "weight" | "bias" | "gamma" | "beta" | "moving_mean" | "moving_var" | "parameters")
}

/// Whether an operator's input is an embedding table, which gains nothing from being a constant.
fn is_embedding_table(operator: &str, input: &str) -> bool {
    matches!(operator, "Embedding" | "_npx_embedding" | "_contrib_SparseEmbedding") && input == "weight"
}

/// Whether an operator's input is one of the large weights, which gain too little to be copied for each bucket.
fn is_large_weight(operator: &str, input: &str) -> bool {
    matches!((operator, input), ("FullyConnected", "weight") | ("RNN", "parameters"))
        || is_embedding_table(operator, input)
}

/// For each variable, whether it is a weight and no `exception`. `positions` are as for [`Program::new`].
fn find_weights(graph: &Graph, positions: Option<&[i64]>, exception: fn(&str, &str) -> bool) -> Vec<bool> {
    let mut are_weights = graph.variables_used_as(is_weight_input);
    for (position, (is_weight, node)) in are_weights.iter_mut().zip(graph.variables()).enumerate() {
        *is_weight = positions.is_none() && (*is_weight || node.is_weight && position > 0);
    }
    for &position in positions.unwrap_or_default() {
        are_weights.get_mut(position as usize).into_iter().for_each(|is_weight| *is_weight = true);
    }
    let exceptions = graph.variables_used_as(exception);
    are_weights.into_iter().zip(exceptions).map(|(is_weight, is_exception)| is_weight && !is_exception).collect()
}

impl Program {
    /// `weights` lists positions among the variables. Without it, their names and their uses tell the weights.
    pub fn new(whole: Graph, weights: Option<&[i64]>) -> Result<Self> {
        let are_weights = find_weights(&whole, weights, is_embedding_table);
        Self::with_weights(whole, &are_weights, Resources::Dedicated)
    }

    /// One of many programs that have the same weights, as the buckets of a module are.
    pub(super) fn for_bucket(whole: Graph) -> Result<Self> {
        let are_weights = find_weights(&whole, None, is_large_weight);
        Self::with_weights(whole, &are_weights, Resources::Shared)
    }

    pub(super) fn with_weights(whole: Graph, are_weights: &[bool], resources: Resources) -> Result<Self> {
        let whole = whole.with_distinct_variables().without_declarations();
        let (graph, positions) = (whole.cut(&[])?, whole.variables().map(|node| &node.name).zip(0..));
        let positions: HashMap<_, _> = positions.collect();
        let variable = |position| Variable { position, is_weight: are_weights[position] };
        let variables = graph.variables().map(|node| variable(positions[&node.name])).collect();
        Ok(Self {
            graph: graph.into(),
            variables,
            count: positions.len(),
            resources,
            states: PerProcess::new(Mutex::default),
        })
    }

    /// Whether the outputs depend on the variable at this position.
    pub(super) fn needs(&self, position: usize) -> bool {
        self.variables.iter().any(|variable| variable.position == position)
    }

    /// For each variable that the outputs need, its fingerprint if it is a weight that may be a constant.
    pub(super) fn weight_fingerprints<'a>(
        &'a self,
        arrays: &'a [Array],
    ) -> impl Iterator<Item = Option<Fingerprint>> + 'a {
        let fingerprint = |variable: &Variable| Some(Fingerprint::of(&arrays[variable.position])?.0);
        self.variables.iter().map(move |variable| variable.is_weight.then(|| fingerprint(variable)).flatten())
    }

    /// Checks the arrays, and gives the shapes and dtypes of a run's results.
    pub(super) fn output_types(&self, arrays: &[Array]) -> Result<ArrayTypes> {
        let mut types = HashMap::new();
        for (node, Variable { position, .. }) in self.graph.variables().zip(&self.variables) {
            types.insert(&node.name[..], (arrays[*position].shape(), arrays[*position].dtype().scalar()?));
        }
        let translation =
            self.graph.translate(&|name| Binding::Input(Some(types[name].0.into()), Some(types[name].1)))?;
        Ok(translation.outputs.iter().map(|port| (port.shape.fixed().expect("fixed inputs"), port.dtype)).collect())
    }

    /// Runs in order with other work on the arrays, and returns new arrays on `context`.
    pub fn run(&self, arrays: &[Array], context: Context) -> Result<Vec<Dense>> {
        self.prepare(arrays, context).and_then(|(frozen, inputs)| frozen.model.run(&inputs))
    }

    /// As [`Self::run`], into arrays that are as [`Self::output_types`] says.
    pub(super) fn run_into(&self, arrays: &[Array], context: Context, outputs: &[Dense]) -> Result<()> {
        self.prepare(arrays, context).and_then(|(frozen, inputs)| frozen.model.run_into(&inputs, outputs))
    }

    /// The model for the weights as they are now, and its inputs.
    fn prepare(&self, arrays: &[Array], context: Context) -> Result<(Arc<Frozen>, Vec<Dense>)> {
        let (given, needed, context) = (arrays.len(), self.count, plain(context));
        ensure!(
            given == needed,
            Value,
            "{given} inputs were given, but the graph has {needed} variables, with its weights and auxiliary states"
        );
        let (constants, current) = self.advance(arrays, context);
        let frozen = match current {
            Some(frozen) => frozen,
            // Copying waits for the arrays, which may run a callback that calls this program. So no lock is held.
            None => {
                let frozen = Arc::new(self.freeze(arrays, constants, context)?);
                self.states.lock().entry(context).or_default().frozen = Some(frozen.clone());
                frozen
            }
        };
        let inputs = self.variables.iter().zip(&frozen.constants).filter(|(_, constant)| constant.is_none());
        let inputs = inputs.map(|(variable, _)| arrays[variable.position].to_dense()).collect::<Result<_>>()?;
        Ok((frozen, inputs))
    }

    /// Which variables are to be constants in this run, and the model that has those. A stale one is dropped.
    fn advance(&self, arrays: &[Array], context: Context) -> (Vec<Option<Fingerprint>>, Option<Arc<Frozen>>) {
        let mut states = self.states.lock();
        let state = states.entry(context).or_default();
        state.histories.resize(self.variables.len(), History::default());
        let histories = state.histories.iter_mut().zip(self.weight_fingerprints(arrays));
        let constants: Vec<_> = histories.map(|(history, fingerprint)| history.advance(fingerprint)).collect();
        state.frozen.take_if(|frozen| frozen.constants != constants);
        (constants, state.frozen.clone())
    }

    fn freeze(&self, arrays: &[Array], constants: Vec<Option<Fingerprint>>, context: Context) -> Result<Frozen> {
        let mut weights = HashMap::new();
        for ((node, variable), _) in
            self.graph.variables().zip(&self.variables).zip(&constants).filter(|(_, it)| it.is_some())
        {
            let copy = arrays[variable.position].dense().and_then(copy_out);
            weights.insert(node.name.clone(), copy.map_err(|error| error.about(quoted(node.name.as_bytes())))?);
        }
        Ok(Frozen { constants, model: Model::with_exact_dtypes(self.graph.clone(), weights, context, self.resources) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For each run, at which the weight has that stamp, whether it is a constant.
    fn constants(stamps: impl IntoIterator<Item = u64>) -> Vec<bool> {
        let mut history = History::default();
        let fingerprint = |stamp| Some(Fingerprint { stamp, address: 0, shape: Dims::new() });
        stamps.into_iter().map(|stamp| history.advance(fingerprint(stamp)).is_some()).collect()
    }

    #[test]
    fn a_weight_is_an_input_only_while_it_keeps_changing() {
        assert_eq!(constants([1, 1, 2, 2, 2]), [true; 5]);
        assert_eq!(constants([1, 2, 2, 3, 4, 4]), [true, true, true, false, false, false]);
        let settling = constants([1, 2, 3].into_iter().chain([3; SETTLING_RUNS as usize]));
        assert_eq!(settling[settling.len() - 2..], [false, true]);
    }
}
