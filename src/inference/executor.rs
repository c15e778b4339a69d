//! MXNet's executor: a symbol with an array bound to each variable, and outputs that each run writes again.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use super::Program;
use super::program::Contents;
use crate::context::Context;
use crate::dtype::Scalar;
use crate::error::{Result, bail, ensure};
use crate::graph::{Graph, PartialShape, listed};
use crate::io::quoted;
use crate::kernels::Element;
use crate::layout::{Dims, Tuple, checked_size};
use crate::ndarray::{Array, Dense};
use crate::ops::call::{new_array, plain};
use crate::ops::launch;
use crate::platform::PerProcess;

/// What an executor has in common with those that are reshaped from it.
struct Shared {
    graph: Graph,
    names: Vec<String>,
    are_auxiliary: Vec<bool>,
    program: Program,
}

/// A symbol's last bind. A program that binds the same weights again for each input then prepares them only twice.
pub struct LastBind(PerProcess<Mutex<Option<Bind>>>);

struct Bind {
    json: String,
    weights: Vec<Option<Contents>>,
    /// It holds copies of the weights, so it is kept only once the bind has been repeated.
    shared: Option<Arc<Shared>>,
}

pub struct Executor {
    shared: Arc<Shared>,
    context: Context,
    /// One for each variable.
    arrays: Vec<Array>,
    /// One for each variable. Nothing writes them: they are there because frontends bind them by default.
    gradients: Vec<Option<Array>>,
    pub outputs: Vec<Dense>,
}

/// What a caller asks of the arrays that an executor is to allocate.
pub struct Wanted<'a> {
    pub shapes: HashMap<&'a str, PartialShape>,
    /// With `None`, an argument that declares no dtype is float32.
    pub dtypes: Option<HashMap<&'a str, Scalar>>,
    /// Whether the argument at this position and of this name gets a gradient.
    pub has_gradient: &'a dyn Fn(usize, &str) -> bool,
}

/// The arrays that a new executor may take over.
pub struct Sharing<'a> {
    /// It gives its auxiliary states, and the arguments that are among `parameters`.
    pub executor: Option<&'a Executor>,
    pub parameters: HashSet<&'a str>,
    /// Memory for the other arguments, by name. What is allocated for them is added.
    pub buffers: Option<HashMap<String, Array>>,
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
    /// Notes a bind, and returns `new` or its equal from the last one.
    fn reuse(&self, new: Arc<Shared>, arrays: &[Array]) -> Arc<Shared> {
        let (json, weights) = (new.graph.to_json(), new.program.weights(arrays).collect::<Vec<_>>());
        let mut last = self.0.lock();
        let same = last.take().filter(|last| last.json == json && last.weights == weights);
        let shared = same.map(|same| same.shared.unwrap_or_else(|| new.clone()));
        *last = Some(Bind { json, weights, shared: shared.clone() });
        shared.unwrap_or(new)
    }
}

impl Shared {
    fn new(graph: Graph, program: impl FnOnce(Graph) -> Result<Program>) -> Result<Arc<Self>> {
        let (names, are_auxiliary) =
            (graph.variables().map(|node| node.name.clone()).collect(), graph.auxiliary_states());
        Ok(Arc::new(Self { program: program(graph.clone())?, graph, names, are_auxiliary }))
    }

    /// Each variable's item of `given`. A name that no variable has is ignored, as a module's unused label must be, unless
    /// all are such.
    fn by_variable(&self, given: &HashMap<&str, PartialShape>) -> Result<Vec<Option<PartialShape>>> {
        let shapes: Vec<_> = self.names.iter().map(|name| given.get(&name[..]).cloned()).collect();
        let stranger = given.keys().min().filter(|_| shapes.iter().all(Option::is_none));
        stranger.map_or(Ok(()), |name| self.graph.check_variable(name)).map(|()| shapes)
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

    fn dtypes(&self, given: Option<&HashMap<&str, Scalar>>) -> Result<Vec<Scalar>> {
        let dtype = |(node, &is_auxiliary): (&crate::graph::Node, &bool)| match given {
            Some(given) => given.get(&node.name[..]).copied(),
            None => node.declared_dtype.or((!is_auxiliary).then_some(Scalar::Float32)),
        };
        let found = self.graph.infer_dtypes(self.graph.variables().zip(&self.are_auxiliary).map(dtype).collect())?;
        Ok(found.variables.into_iter().map(|dtype| dtype.unwrap_or(Scalar::Float32)).collect())
    }
}

impl Sharing<'_> {
    /// The array for a variable or its gradient. `inherited` is the other executor's, if that is to be taken.
    fn array(
        &mut self,
        name: &str,
        inherited: Option<&Array>,
        shape: &[i64],
        dtype: Scalar,
        context: Context,
    ) -> Result<Array> {
        let buffers = self.buffers.as_mut().filter(|_| inherited.is_none());
        let offered = inherited.or_else(|| buffers.as_ref()?.get(name));
        if let Some(offered) = offered {
            let (name, found, needed) = (quoted(name.as_bytes()), Tuple(offered.shape()), Tuple(shape));
            let fits = inherited.is_none() || found.0 == needed.0;
            ensure!(fits, Value, "the shared {name} has shape {found}, but {needed} is needed");
            ensure!(
                offered.dtype() == dtype.into(),
                Type,
                "the shared {name} has dtype {}, but {dtype} is needed",
                offered.dtype()
            );
            if let Some(view) = view(offered, shape)? {
                return Ok(view);
            }
        }
        let array = Array::Dense(zeros(shape, dtype, context)?);
        buffers.map(|buffers| buffers.insert(name.into(), array.clone()));
        Ok(array)
    }
}

impl Executor {
    fn new(shared: Arc<Shared>, context: Context, arrays: Vec<Array>, gradients: Vec<Option<Array>>) -> Result<Self> {
        let (context, results) = (plain(context), shared.program.results(&arrays)?);
        let outputs = results.iter().map(|(shape, dtype)| zeros(shape, *dtype, context)).collect::<Result<_>>()?;
        Ok(Self { shared, context, arrays, gradients, outputs })
    }

    /// Binds the caller's arrays. Each argument comes with its gradient, if it has one.
    pub fn bind(
        graph: Graph,
        context: Context,
        arguments: Vec<(Array, Option<Array>)>,
        states: Vec<Array>,
        last: &LastBind,
    ) -> Result<Self> {
        let shared = Shared::new(graph, |graph| Program::new(graph, None))?;
        let needed = shared.are_auxiliary.iter().filter(|is_auxiliary| **is_auxiliary).count();
        for (what, given, needed) in
            [("arguments", arguments.len(), shared.names.len() - needed), ("auxiliary states", states.len(), needed)]
        {
            ensure!(given == needed, Value, "{given} {what} were given, but the symbol has {needed}");
        }
        let (mut arguments, mut states) = (arguments.into_iter(), states.into_iter().map(|state| (state, None)));
        let next = |&is_auxiliary: &bool| if is_auxiliary { states.next() } else { arguments.next() };
        let (arrays, gradients): (Vec<_>, _) = shared.are_auxiliary.iter().filter_map(next).unzip();
        Self::new(last.reuse(shared, &arrays), context, arrays, gradients)
    }

    /// Infers every variable's shape and dtype, and binds zeros to those that are not shared.
    pub fn allocate(graph: Graph, context: Context, wanted: &Wanted, sharing: &mut Sharing) -> Result<Self> {
        let shared = match sharing.executor {
            Some(other) if other.shared.graph.to_json() == graph.to_json() => other.shared.clone(),
            Some(_) => Shared::new(graph, Program::for_bucket)?,
            None => Shared::new(graph, |graph| Program::new(graph, None))?,
        };
        let shapes = shared.all_shapes(shared.by_variable(&wanted.shapes)?)?;
        let dtypes = shared.dtypes(wanted.dtypes.as_ref())?;
        let other = sharing.executor.into_iter().flat_map(|other| {
            other.shared.names.iter().map(String::as_str).zip(other.arrays.iter().zip(&other.gradients))
        });
        let (other, mut argument): (HashMap<_, _>, _) = (other.collect(), 0);
        let (mut arrays, mut gradients) = (Vec::new(), Vec::new());
        for (position, name) in shared.names.iter().enumerate() {
            let (shape, dtype, is_auxiliary) = (&shapes[position], dtypes[position], shared.are_auxiliary[position]);
            let is_parameter = is_auxiliary || sharing.parameters.contains(&name[..]);
            let inherited = other.get(&name[..]).filter(|_| is_parameter);
            if is_parameter && sharing.executor.is_some() && inherited.is_none() {
                bail!(Key, "{} is to be shared, but the other executor lacks it", quoted(name.as_bytes()));
            }
            let mut unbuffered = Sharing { executor: None, parameters: HashSet::new(), buffers: None };
            let source = if is_parameter { &mut unbuffered } else { &mut *sharing };
            arrays.push(source.array(name, inherited.map(|both| both.0), shape, dtype, context)?);
            let gradient = (!is_auxiliary && (wanted.has_gradient)(argument, name)).then(|| {
                source.array(
                    &format!("grad of {name}"),
                    inherited.and_then(|both| both.1.as_ref()),
                    shape,
                    dtype,
                    context,
                )
            });
            gradients.push(gradient.transpose()?);
            argument += usize::from(!is_auxiliary);
        }
        Self::new(shared, context, arrays, gradients)
    }

    /// An executor for other shapes. It has the same arrays, or views of them, unless they must grow.
    pub fn reshaped(&self, context: Context, given: &HashMap<&str, PartialShape>, allowed: Reshaping) -> Result<Self> {
        let Shared { names, program, .. } = &*self.shared;
        let inferred = self.shared.shapes(self.shared.by_variable(given)?)?;
        // An input whose shape follows from no other keeps the one that it has, and its weights follow from that.
        let shapes = match inferred.iter().cloned().collect::<Option<Vec<_>>>() {
            Some(shapes) => shapes,
            None => {
                let or_old = |(shape, old): (Option<Dims>, &Array)| shape.or_else(|| Some(old.shape().into()));
                self.shared.all_shapes(inferred.into_iter().zip(&self.arrays).map(or_old).collect())?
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
        Self::new(self.shared.clone(), context, arrays, gradients)
    }

    fn variables(&self, are_auxiliary: bool) -> impl Iterator<Item = usize> {
        (0..self.arrays.len()).filter(move |&position| self.shared.are_auxiliary[position] == are_auxiliary)
    }

    /// Each argument's array, and its gradient.
    pub fn arguments(&self) -> impl Iterator<Item = (&Array, Option<&Array>)> {
        self.variables(false).map(|position| (&self.arrays[position], self.gradients[position].as_ref()))
    }

    pub fn auxiliary_states(&self) -> impl Iterator<Item = &Array> {
        self.variables(true).map(|position| &self.arrays[position])
    }

    /// `Module` reads the second word of the last line but one, so the text ends as MXNet's does.
    pub fn to_text(&self) -> String {
        let bytes: usize = self.outputs.iter().map(|output| output.storage().range().len()).sum();
        let (graph, megabytes, context) = (self.shared.graph.to_text(), bytes >> 20, self.context);
        format!("{graph}Total {megabytes} MB allocated for the outputs\nRuns on {context}\n")
    }

    /// Computes the outputs from what the bound arrays hold, in order with other work on them.
    pub fn forward(&self) -> Result<()> {
        self.shared.program.run_into(&self.arrays, self.context, &self.outputs)
    }
}
