//! MXNet's executor: a symbol with an array bound to each variable, and outputs that each run writes again.

mod allocate;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::Program;
use super::program::Fingerprint;
use crate::context::Context;
use crate::dtype::Scalar;
use crate::error::{Result, ensure};
use crate::graph::{Graph, PartialShape, listed};
use crate::io::quoted;
use crate::kernels::Element;
use crate::layout::{Dims, Tuple, checked_size};
use crate::ndarray::{Array, Dense};
use crate::ops::call::{new_array, plain};
use crate::ops::launch;
use crate::platform::PerProcess;

pub use allocate::{ArrayRequest, Sharing};

/// A symbol's graph and program, which executors that differ only in their arrays share.
struct Compiled {
    graph: Graph,
    names: Vec<String>,
    are_auxiliary: Vec<bool>,
    program: Program,
}

/// Remembers a symbol's last bind, for callers that bind the same weights again for each input. The third such bind and
/// later ones reuse the program of the second.
pub struct LastBind(PerProcess<Mutex<Option<Bind>>>);

struct Bind {
    json: String,
    weights: Vec<Option<Fingerprint>>,
    /// `None` until the bind has been repeated, since a program holds copies of the weights.
    compiled: Option<Arc<Compiled>>,
}

pub struct Executor {
    compiled: Arc<Compiled>,
    context: Context,
    /// One for each variable.
    arrays: Vec<Array>,
    /// One for each variable. Nothing writes them: they are there because frontends bind them by default.
    gradients: Vec<Option<Array>>,
    pub outputs: Vec<Dense>,
}

/// What a reshape may do.
pub struct Reshaping {
    /// To change the shape of an array that it was not told of.
    pub is_partial: bool,
    /// To allocate a larger array.
    pub may_grow: bool,
}

fn zeros(shape: &[i64], dtype: Scalar, context: Context) -> Result<Dense> {
    new_array(shape, dtype, context, |array| launch::fill(Element::new(0), array))
}

/// The array itself, or a view of its first elements, in that shape. `None` if it has too few.
fn view(array: &Array, shape: &[i64]) -> Result<Option<Array>> {
    let size = checked_size(shape)? as i64;
    Ok(match array {
        _ if array.shape() == shape => Some(array.clone()),
        Array::Dense(dense) if dense.layout().size() as i64 >= size => {
            Some(Array::Dense(dense.reshape(&[dense.layout().size() as i64])?.narrow(0, 0..size)?.reshape(shape)?))
        }
        _ => None,
    })
}

fn view_or_zeros(array: &Array, shape: &[i64]) -> Result<Array> {
    view(array, shape)?.map_or_else(|| Ok(Array::Dense(zeros(shape, array.dtype().scalar()?, array.context())?)), Ok)
}

impl Default for LastBind {
    fn default() -> Self {
        Self(PerProcess::new(Mutex::default))
    }
}

impl LastBind {
    /// Notes a bind. Returns the kept program if it has the same graph and weights, and otherwise `new`.
    fn reuse(&self, new: Arc<Compiled>, arrays: &[Array]) -> Arc<Compiled> {
        let (json, weights) = (new.graph.to_json(), new.program.weight_fingerprints(arrays).collect::<Vec<_>>());
        let mut last = self.0.lock();
        let same = last.take().filter(|last| last.json == json && last.weights == weights);
        let compiled = same.map(|same| same.compiled.unwrap_or_else(|| new.clone()));
        *last = Some(Bind { json, weights, compiled: compiled.clone() });
        compiled.unwrap_or(new)
    }
}

impl Compiled {
    fn new(graph: Graph, program: impl FnOnce(Graph) -> Result<Program>) -> Result<Arc<Self>> {
        let (names, are_auxiliary) =
            (graph.variables().map(|node| node.name.clone()).collect(), graph.auxiliary_states());
        Ok(Arc::new(Self { program: program(graph.clone())?, graph, names, are_auxiliary }))
    }

    /// Each variable's item of `given`. A name that no variable has is ignored, as a module's unused label must be,
    /// unless no name matches.
    fn by_variable(&self, given: &HashMap<&str, PartialShape>) -> Result<Vec<Option<PartialShape>>> {
        let shapes: Vec<_> = self.names.iter().map(|name| given.get(&name[..]).cloned()).collect();
        let unknown = given.keys().min().filter(|_| shapes.iter().all(Option::is_none));
        unknown.map_or(Ok(()), |name| self.graph.check_variable(name)).map(|()| shapes)
    }

    /// Each variable's shape, where that is known whole.
    fn shapes(&self, given: Vec<Option<PartialShape>>) -> Result<Vec<Option<Dims>>> {
        let found = self.graph.infer_shapes(given)?.variables.into_iter();
        Ok(found.map(|shape| shape.filter(|shape| !shape.contains(&-1))).collect())
    }

    /// As [`Self::shapes`], where all must be known.
    fn all_shapes(&self, given: Vec<Option<PartialShape>>) -> Result<Vec<Dims>> {
        let shapes = self.shapes(given)?;
        let unknown = self.names.iter().zip(&shapes).filter(|(_, shape)| shape.is_none());
        let unknown = listed(unknown.map(|(name, _)| quoted(name.as_bytes())));
        ensure!(unknown.is_empty(), Value, "the shapes of these do not follow from those that were given: {unknown}");
        Ok(shapes.into_iter().flatten().collect())
    }
}

impl Executor {
    fn new(
        compiled: Arc<Compiled>,
        context: Context,
        arrays: Vec<Array>,
        gradients: Vec<Option<Array>>,
    ) -> Result<Self> {
        let (context, results) = (plain(context), compiled.program.output_types(&arrays)?);
        let outputs = results.iter().map(|(shape, dtype)| zeros(shape, *dtype, context)).collect::<Result<_>>()?;
        Ok(Self { compiled, context, arrays, gradients, outputs })
    }

    /// Binds the caller's arrays. Each argument comes with its gradient, if it has one.
    pub fn bind(
        graph: Graph,
        context: Context,
        arguments: Vec<(Array, Option<Array>)>,
        states: Vec<Array>,
        last: &LastBind,
    ) -> Result<Self> {
        let compiled = Compiled::new(graph, |graph| Program::new(graph, None))?;
        let needed = compiled.are_auxiliary.iter().filter(|is_auxiliary| **is_auxiliary).count();
        for (what, given, needed) in
            [("arguments", arguments.len(), compiled.names.len() - needed), ("auxiliary states", states.len(), needed)]
        {
            ensure!(given == needed, Value, "{given} {what} were given, but the symbol has {needed}");
        }
        let (mut arguments, mut states) = (arguments.into_iter(), states.into_iter().map(|state| (state, None)));
        let next = |&is_auxiliary: &bool| if is_auxiliary { states.next() } else { arguments.next() };
        let (arrays, gradients): (Vec<_>, _) = compiled.are_auxiliary.iter().filter_map(next).unzip();
        Self::new(last.reuse(compiled, &arrays), context, arrays, gradients)
    }

    /// An executor for other shapes. It has the same arrays, or views of them, unless they must grow.
    pub fn reshaped(&self, context: Context, given: &HashMap<&str, PartialShape>, allowed: Reshaping) -> Result<Self> {
        let Compiled { names, program, .. } = &*self.compiled;
        let inferred = self.compiled.shapes(self.compiled.by_variable(given)?)?;
        // An input whose shape follows from no other keeps the one that it has, and its weights follow from that.
        let shapes = match inferred.iter().cloned().collect::<Option<Vec<_>>>() {
            Some(shapes) => shapes,
            None => {
                let or_old = |(shape, old): (Option<Dims>, &Array)| shape.or_else(|| Some(old.shape().into()));
                self.compiled.all_shapes(inferred.into_iter().zip(&self.arrays).map(or_old).collect())?
            }
        };
        let (mut arrays, mut gradients) = (Vec::new(), Vec::new());
        for (position, (old, shape)) in self.arrays.iter().zip(&shapes).enumerate() {
            // A label's values are never read, so it may follow the batch.
            if old.shape() != &shape[..] && program.needs(position) {
                let name = &names[position];
                let change = || {
                    format!("{} would change from {} to {}", quoted(name.as_bytes()), Tuple(old.shape()), Tuple(shape))
                };
                let is_meant = allowed.is_partial || given.contains_key(&name[..]);
                ensure!(is_meant, Value, "{}; if that is meant, give its shape or set partial_shaping", change());
                let fits = allowed.may_grow || checked_size(shape)? <= checked_size(old.shape())?;
                ensure!(fits, Value, "{}; set allow_up_sizing to give it a new array", change());
            }
            arrays.push(view_or_zeros(old, shape)?);
            gradients.push(self.gradients[position].as_ref().map(|old| view_or_zeros(old, shape)).transpose()?);
        }
        Self::new(self.compiled.clone(), context, arrays, gradients)
    }

    /// The positions of the auxiliary states, or of the arguments.
    fn positions(&self, are_auxiliary: bool) -> impl Iterator<Item = usize> {
        (0..self.arrays.len()).filter(move |&position| self.compiled.are_auxiliary[position] == are_auxiliary)
    }

    /// Each argument's array, and its gradient.
    pub fn arguments(&self) -> impl Iterator<Item = (&Array, Option<&Array>)> {
        self.positions(false).map(|position| (&self.arrays[position], self.gradients[position].as_ref()))
    }

    pub fn auxiliary_states(&self) -> impl Iterator<Item = &Array> {
        self.positions(true).map(|position| &self.arrays[position])
    }

    /// `Module` reads the second word of the last line but one, so the text ends as MXNet's does.
    pub fn to_text(&self) -> String {
        let bytes: usize = self.outputs.iter().map(|output| output.storage().range().len()).sum();
        let (graph, megabytes, context) = (self.compiled.graph.to_text(), bytes >> 20, self.context);
        format!("{graph}Total {megabytes} MB allocated for the outputs\nRuns on {context}\n")
    }

    /// Computes the outputs from what the bound arrays hold, in order with other work on them.
    pub fn forward(&self) -> Result<()> {
        self.compiled.program.run_into(&self.arrays, self.context, &self.outputs)
    }
}
