//! A graph with its weights, which runs on arrays of any size from any thread.

use std::borrow::Cow;
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use super::Weights;
use super::session::{Placement, Resources, Session};
use super::sessions::{ArrayTypes, Sessions};
use crate::context::Context;
use crate::device::cuda::Gpu;
use crate::dtype::Scalar;
use crate::error::{Error, ErrorKind, Result, ensure, error};
use crate::graph::onnx::{Constant, Distribution, Noise};
use crate::graph::{Binding, Graph, Shape, Translation, argument_position, listed};
use crate::io::quoted;
use crate::kernels;
use crate::kernels::gpu::Launch;
use crate::layout::Dims;
use crate::ndarray::{Dense, compute_on_caller, compute_on_gpu};
use crate::ops::call::{new_array, plain};
use crate::ops::{draw_floats, launch};
use crate::platform::PerProcess;

/// The number of input sizes for which a model remembers its output sizes.
const MAX_PLANS: usize = 64;

/// The part of a graph that a model is to run. Either list may be empty.
pub struct Selection<'a> {
    /// Variables that are inputs even if the weights have a value for them. They come first, in this order.
    pub inputs: &'a [&'a str],
    pub outputs: &'a [&'a str],
}

/// What is known of an input.
#[derive(Clone, Default)]
pub struct Input {
    pub shape: Option<Shape>,
    pub dtype: Option<Scalar>,
}

/// The checked sizes of one run.
pub(super) struct Plan {
    /// The dtypes of the caller's arrays, which are converted to those of `inputs`.
    offered: Vec<Scalar>,
    pub inputs: ArrayTypes,
    pub outputs: ArrayTypes,
    /// The random numbers that a session takes after the inputs.
    noise: Vec<Noise>,
    /// Only a translation for exactly these sizes keeps an empty array away from the runtime's kernels.
    pub has_empty_array: bool,
}

pub struct Model {
    graph: Arc<Graph>,
    pub(super) weights: HashMap<String, Constant>,
    pub input_names: Vec<String>,
    pub(super) declared_dtypes: Vec<Option<Scalar>>,
    pub context: Context,
    /// Whether an input is converted to the dtype that the graph needs. Otherwise it must have that.
    converts_inputs: bool,
    resources: Resources,
    /// The plans for the most recent input sizes, with the latest first.
    plans: PerProcess<Mutex<VecDeque<Arc<Plan>>>>,
    /// A forked child starts its own sessions, since it lacks the threads of its parent's.
    sessions: PerProcess<Mutex<Sessions>>,
}

impl Model {
    /// Cuts the graph and takes a copy of the weights that it needs. ONNX Runtime is not opened yet.
    pub fn new(whole: &Graph, weights: &Weights, selection: &Selection, context: Context) -> Result<Self> {
        selection.inputs.iter().try_for_each(|name| whole.check_variable(name))?;
        let graph = whole.cut(selection.outputs)?;
        let weights = weights.take_for(&graph, selection.inputs)?;
        let mut inputs: Vec<_> = graph.variables().filter(|node| !weights.contains_key(&node.name)).collect();
        let chosen_place =
            |name: &str| selection.inputs.iter().position(|chosen| *chosen == name).unwrap_or(usize::MAX);
        inputs.sort_by_key(|node| (chosen_place(&node.name), argument_position(&node.name)));
        let (input_names, declared_dtypes) = inputs.iter().map(|node| (node.name.clone(), node.declared_dtype)).unzip();
        if context.is_gpu() {
            Gpu::get(context.id)?;
        }
        let exact = Self::with_exact_dtypes(graph.into(), weights, context, Resources::Dedicated);
        Ok(Self { input_names, declared_dtypes, converts_inputs: true, ..exact })
    }

    /// A model of a graph that is cut. Its inputs are the variables that are no weights, and keep their dtypes.
    pub(super) fn with_exact_dtypes(
        graph: Arc<Graph>,
        weights: HashMap<String, Constant>,
        context: Context,
        resources: Resources,
    ) -> Self {
        let inputs = graph.variables().filter(|node| !weights.contains_key(&node.name));
        let (input_names, declared_dtypes) = inputs.map(|node| (node.name.clone(), None)).unzip();
        let (plans, sessions) = (PerProcess::new(Mutex::default), PerProcess::new(Mutex::default));
        let context = plain(context);
        Self {
            graph,
            weights,
            input_names,
            declared_dtypes,
            context,
            converts_inputs: false,
            resources,
            plans,
            sessions,
        }
    }

    /// A model that also gives what [`Graph::with_internals`] adds.
    pub(super) fn with_internals(&self, variables: bool) -> Result<Self> {
        let graph = self.graph.with_internals(variables)?;
        Ok(Self {
            input_names: self.input_names.clone(),
            declared_dtypes: self.declared_dtypes.clone(),
            converts_inputs: self.converts_inputs,
            ..Self::with_exact_dtypes(graph.into(), self.weights.clone(), self.context, self.resources)
        })
    }

    pub fn output_names(&self) -> impl Iterator<Item = String> {
        self.graph.output_names()
    }

    /// The input's position, or `None` if the model has no input of this name.
    pub fn find_input(&self, name: &str) -> Option<usize> {
        self.input_names.iter().position(|known| known == name)
    }

    /// The error for a name that no input has.
    pub fn refuse_input(&self, name: &str) -> Error {
        error!(Key, "the model has no input {}; it has {}", quoted(name.as_bytes()), self.listed_inputs())
    }

    /// The inputs' names for a message.
    fn listed_inputs(&self) -> String {
        listed(self.input_names.iter().map(|name| quoted(name.as_bytes())))
    }

    pub(super) fn translate(&self, inputs: &[Input]) -> Result<Translation> {
        let inputs: HashMap<_, _> = self.input_names.iter().map(String::as_str).zip(inputs).collect();
        let given = |name: &str| match inputs.get(name) {
            Some(input) => Binding::Input(input.shape.clone(), input.dtype),
            None => Binding::Weight(&self.weights[name]),
        };
        self.graph.translate(&given).map(|translation| translation.with_inputs_in_order(&self.input_names))
    }

    /// Checks inputs whose extents are fixed and whose dtypes are given, and infers what a run on them gives.
    pub(super) fn plan(&self, inputs: &[Input]) -> Result<Arc<Plan>> {
        let offered: Vec<_> = inputs.iter().flat_map(|input| input.dtype).collect();
        // The choice of dtypes may take several translations, so an earlier one is used again.
        let similar = self.plans.lock().iter().find(|plan| plan.offered == offered).cloned();
        let translation = match similar {
            Some(similar) => {
                let input =
                    |(input, chosen): (&Input, &(Dims, Scalar))| Input { dtype: Some(chosen.1), ..input.clone() };
                self.translate(&inputs.iter().zip(&similar.inputs).map(input).collect::<Vec<_>>())
            }
            None if self.converts_inputs => self.translate_for(inputs),
            None => self.translate(inputs),
        }
        .map_err(|error| self.with_input_shapes(error, inputs))?;
        let [inputs, outputs] = [&translation.inputs, &translation.outputs].map(|ports| {
            ports.iter().map(|port| (port.shape.fixed().expect("the inputs' extents are fixed"), port.dtype)).collect()
        });
        let Translation { noise, has_empty_array, .. } = translation;
        let plan = Arc::new(Plan { offered, inputs, outputs, noise, has_empty_array });
        let mut plans = self.plans.lock();
        plans.truncate(MAX_PLANS - 1);
        plans.push_front(plan.clone());
        Ok(plan)
    }

    /// Adds the inputs' shapes to an error about shapes, since they are a likelier cause than the weights.
    fn with_input_shapes(&self, error: Error, inputs: &[Input]) -> Error {
        let given = self.input_names.iter().zip(inputs).filter_map(|(name, input)| Some((name, input.shape.as_ref()?)));
        let shapes =
            listed(given.clone().map(|(name, shape)| format!("{} has shape {shape}", quoted(name.as_bytes()))));
        let has_channels_last = given.map(|(_, shape)| shape).any(|shape| {
            matches!(shape.fixed().as_deref(), Some([(5..), (5..), 1 | 3 | 4] | [_, (5..), (5..), 1 | 3 | 4]))
        });
        let advice = if has_channels_last { ", and most models take (batch, channel, height, width)" } else { "" };
        match error.kind() {
            ErrorKind::Value | ErrorKind::Index if !shapes.is_empty() => {
                error.reworded(format_args!("{error}; the input {shapes}{advice}"))
            }
            _ => error,
        }
    }

    fn plan_for(&self, arrays: &[Dense]) -> Result<Arc<Plan>> {
        let offered = arrays.iter().map(Dense::scalar).collect::<Result<Vec<_>>>()?;
        let fits = |plan: &&Arc<Plan>| {
            plan.offered == offered
                && plan.inputs.iter().zip(arrays).all(|(input, array)| input.0[..] == *array.shape())
        };
        if let Some(plan) = self.plans.lock().iter().find(fits) {
            return Ok(plan.clone());
        }
        let input = |(array, dtype): (&Dense, Scalar)| Input { shape: Some(array.shape().into()), dtype: Some(dtype) };
        self.plan(&arrays.iter().zip(offered).map(input).collect::<Vec<_>>())
    }

    /// Starts the session for a plan now, so that the first run is quick and a missing runtime shows early.
    pub(super) fn prepare(&self, plan: &Plan) -> Result<()> {
        if !self.context.is_gpu() {
            return self.session(plan, None).map(drop);
        }
        // A launch makes the device's context current, and refuses a stream that is capturing a graph.
        let token = Dense::empty(&[1], Scalar::Uint8, self.context)?;
        compute_on_gpu(&[], &[&token], |launch| self.gpu_session(plan, launch).map(drop))
    }

    fn session(&self, plan: &Plan, placement: Placement) -> Result<Arc<Session>> {
        self.sessions.lock().find_or_start(plan, placement, self.resources, |inputs| self.translate(inputs))
    }

    fn gpu_session(&self, plan: &Plan, launch: Launch) -> Result<Arc<Session>> {
        let (context, is_primary) = (self.context, Gpu::get(self.context.id)?.has_primary_context()?);
        ensure!(is_primary, Unsupported, "ONNX Runtime needs the primary context of {context}; detach the other first");
        self.session(plan, Some((context.id, launch.stream_id())))
    }

    /// Runs the model in order with other work on the arrays, and returns new arrays on its context.
    pub fn run(&self, arrays: &[Dense]) -> Result<Vec<Dense>> {
        let (needed, given) = (self.input_names.len(), arrays.len());
        ensure!(
            given == needed,
            Value,
            "{given} inputs were given, but the model has {needed}: {}",
            self.listed_inputs()
        );
        let plan = self.plan_for(arrays)?;
        let outputs = plan.outputs.iter().map(|(shape, dtype)| Dense::empty(shape, *dtype, self.context));
        let outputs = outputs.collect::<Result<Vec<_>>>()?;
        self.run_plan(&plan, arrays, &outputs).map(|()| outputs)
    }

    /// As [`Self::run`], into contiguous arrays on the model's context that have the results' shapes and dtypes.
    pub(super) fn run_into(&self, arrays: &[Dense], outputs: &[Dense]) -> Result<()> {
        self.run_plan(&*self.plan_for(arrays)?, arrays, outputs)
    }

    fn run_plan(&self, plan: &Plan, arrays: &[Dense], outputs: &[Dense]) -> Result<()> {
        let inputs = arrays.iter().zip(&plan.inputs).map(|(array, input)| self.staged(array, input.1));
        let noise = plan.noise.iter().map(|noise| self.draw(noise).map(Cow::Owned));
        let inputs = inputs.chain(noise).collect::<Result<Vec<_>>>()?;
        let (reads, writes): (Vec<_>, Vec<_>) = (inputs.iter().map(AsRef::as_ref).collect(), outputs.iter().collect());
        if outputs.iter().all(|output| output.layout().is_empty()) {
            return Ok(());
        }
        if self.context.is_gpu() {
            return compute_on_gpu(&reads, &writes, |launch| self.gpu_session(plan, launch)?.launch(launch));
        }
        let session = self.session(plan, None)?;
        compute_on_caller(&reads, &writes, move |inputs, outputs| session.run(inputs, outputs))
    }

    /// Draws from the generator of the model's context, as the operators on arrays do.
    fn draw(&self, Noise { distribution, port }: &Noise) -> Result<Dense> {
        let kernel = match distribution {
            Distribution::Uniform => kernels::uniform,
            Distribution::Normal => kernels::normal,
        };
        let shape = port.shape.fixed().expect("a plan's extents are fixed");
        new_array(&shape, port.dtype, self.context, |array| draw_floats(kernel, [0.0, 1.0], array))
    }

    /// The array itself if ONNX Runtime can read it where it is, and otherwise a copy.
    fn staged<'a>(&self, array: &'a Dense, dtype: Scalar) -> Result<Cow<'a, Dense>> {
        let is_packed = array.layout().is_contiguous() && array.data().addr().is_multiple_of(dtype.size());
        if is_packed && array.dtype() == dtype.into() && array.is_accessible_from(self.context) {
            return Ok(Cow::Borrowed(array));
        }
        new_array(array.shape(), dtype, self.context, |copy| launch::copy(array, copy)).map(Cow::Owned)
    }
}
