//! MXNet's predictor: a model at fixed input shapes, with inputs that are set one by one and outputs that are kept.

use std::collections::HashSet;
use std::sync::Arc;

use arc_swap::ArcSwapOption;

use super::{Input, Model, Selection, Weights};
use crate::context::Context;
use crate::dtype::Scalar;
use crate::error::{Result, bail, ensure, error};
use crate::graph::{Graph, Shape};
use crate::io::quoted;
use crate::layout::{Dims, Tuple};
use crate::ndarray::Dense;

/// A function that is shown each inner output of a run, with its name.
pub type Monitor = Box<dyn Fn(&str, Dense) -> Result<()> + Send + Sync>;

/// What all predictors of one model share.
struct SharedModel {
    model: Model,
    /// The variables that the outputs do not need, such as labels. A value for one is accepted and dropped.
    unused: HashSet<String>,
    /// The dtype of the caller's buffer for each input.
    input_dtypes: Vec<Scalar>,
    /// Whether the caller takes all buffers for float32, as MXNet's prototypes do.
    gives_floats: bool,
}

/// A predictor has no lock, so that a monitor may call it, and a fork may come at any time.
pub struct Predictor {
    shared: Arc<SharedModel>,
    input_shapes: Vec<Dims>,
    /// The shape of each output, and the dtype of the caller's buffer for it.
    pub output_types: Vec<(Dims, Scalar)>,
    inputs: Vec<ArcSwapOption<Dense>>,
    outputs: ArcSwapOption<Vec<Dense>>,
    monitor: ArcSwapOption<(Model, Monitor)>,
}

impl Predictor {
    /// As in MXNet, a shape or a dtype for a name that the graph lacks is ignored. With `dtypes`, even if that is
    /// empty, outputs keep their own dtypes.
    pub fn new(
        graph: &Graph,
        weights: &Weights,
        outputs: &[&str],
        context: Context,
        shapes: &[(&str, Dims)],
        dtypes: Option<&[(&str, Scalar)]>,
    ) -> Result<Self> {
        let mut unused: HashSet<_> = graph.variables().map(|node| node.name.clone()).collect();
        let inputs: Vec<_> = shapes.iter().map(|(name, _)| *name).filter(|name| unused.contains(*name)).collect();
        let model = Model::new(graph, weights, &Selection { inputs: &inputs, outputs }, context)?;
        unused.retain(|name| model.find_input(name).is_none() && !model.weights.contains_key(name));
        let dtype = |name: &String| dtypes?.iter().find(|given| given.0 == name).map(|given| given.1);
        let input_dtypes = model.input_names.iter().map(|name| dtype(name).unwrap_or(Scalar::Float32)).collect();
        let shared = Arc::new(SharedModel { model, unused, input_dtypes, gives_floats: dtypes.is_none() });
        Self::at_shapes(shared, shapes).map_err(|error| match shapes.iter().find(|given| !inputs.contains(&given.0)) {
            Some((name, _)) => error.reworded(format_args!("{error}; the graph has no {}", quoted(name.as_bytes()))),
            None => error,
        })
    }

    fn at_shapes(shared: Arc<SharedModel>, shapes: &[(&str, Dims)]) -> Result<Self> {
        let input = |(name, &dtype): (&String, &Scalar)| {
            let shape = shapes.iter().find(|given| given.0 == name).map(|given| Shape::from(&given.1[..]));
            Input { shape, dtype: Some(dtype) }
        };
        let model = &shared.model;
        let plan = model.plan(&model.input_names.iter().zip(&shared.input_dtypes).map(input).collect::<Vec<_>>())?;
        model.prepare(&plan)?;
        let buffer =
            |(shape, dtype): &(Dims, _)| (shape.clone(), if shared.gives_floats { Scalar::Float32 } else { *dtype });
        let output_types = plan.outputs.iter().map(buffer).collect();
        Ok(Self::without_inputs(shared, plan.inputs.iter().map(|(shape, _)| shape.clone()).collect(), output_types))
    }

    fn without_inputs(shared: Arc<SharedModel>, input_shapes: Vec<Dims>, output_types: Vec<(Dims, Scalar)>) -> Self {
        let inputs = input_shapes.iter().map(|_| ArcSwapOption::empty()).collect();
        Self { shared, input_shapes, output_types, inputs, outputs: None.into(), monitor: None.into() }
    }

    /// Another predictor of the same model and shapes, with no input set.
    pub fn fresh_copy(&self) -> Self {
        Self::without_inputs(self.shared.clone(), self.input_shapes.clone(), self.output_types.clone())
    }

    /// Another predictor of the same model. An input that `shapes` does not change keeps its shape and its value.
    pub fn reshaped(&self, shapes: &[(&str, Dims)]) -> Result<Self> {
        let own = self.shared.model.input_names.iter().map(String::as_str).zip(self.input_shapes.iter().cloned());
        let all: Vec<_> = shapes.iter().cloned().chain(own).collect();
        // The shape of an initial state follows from the others, so the old one may no longer fit.
        let at = |shapes| Self::at_shapes(self.shared.clone(), shapes);
        let reshaped = at(&all).or_else(|error| at(shapes).map_err(|_| error))?;
        for ((old, new), shape) in self.inputs.iter().zip(&reshaped.inputs).zip(&reshaped.input_shapes) {
            new.store(old.load_full().filter(|array| array.shape() == &shape[..]));
        }
        Ok(reshaped)
    }

    /// Sets an input to the array that `make` gives for its shape and for the dtype of the caller's buffer.
    pub fn set_input(&self, name: &str, make: impl FnOnce(&[i64], Scalar) -> Result<Dense>) -> Result<()> {
        let (SharedModel { model, unused, input_dtypes, .. }, shown) = (&*self.shared, || quoted(name.as_bytes()));
        let position = match model.find_input(name) {
            Some(position) => position,
            None if unused.contains(name) => return Ok(()),
            None if model.weights.contains_key(name) => {
                bail!(Key, "{} is a weight; to set it, name it among the inputs when you create the predictor", shown())
            }
            None => return Err(model.refuse_input(name)),
        };
        let shape = &self.input_shapes[position][..];
        let array = make(shape, input_dtypes[position]).map_err(|error| error.about(format!("input {}", shown())))?;
        let (found, needed) = (Tuple(array.shape()), Tuple(shape));
        ensure!(found.0 == needed.0, Value, "input {} has shape {needed}, but the array has {found}", shown());
        self.inputs[position].store(Some(array.into()));
        Ok(())
    }

    pub fn forward(&self) -> Result<()> {
        let model = &self.shared.model;
        let input = |(array, name): (&ArcSwapOption<Dense>, &String)| match &*array.load() {
            Some(array) => Ok(Dense::clone(array)),
            None => {
                bail!(Value, "{} has no value: it is not in the parameters, and was never set", quoted(name.as_bytes()))
            }
        };
        let inputs = self.inputs.iter().zip(&model.input_names).map(input).collect::<Result<Vec<_>>>()?;
        let monitor = self.monitor.load_full();
        let mut outputs = monitor.as_deref().map_or(model, |(model, _)| model).run(&inputs)?;
        let internals = outputs.split_off(self.output_types.len());
        self.outputs.store(Some(outputs.into()));
        let Some((model, show)) = monitor.as_deref() else { return Ok(()) };
        let names = model.output_names().skip(self.output_types.len());
        names.zip(internals).try_for_each(|(name, array)| show(&name, array))
    }

    pub fn output_type(&self, index: usize) -> Result<&(Dims, Scalar)> {
        let count = self.output_types.len();
        self.output_types.get(index).ok_or_else(|| error!(Index, "index is {index}, but there are {count} outputs"))
    }

    /// An output of the last run.
    pub fn output(&self, index: usize) -> Result<Dense> {
        self.output_type(index)?;
        let outputs = self.outputs.load_full();
        outputs.map(|outputs| outputs[index].clone()).ok_or_else(|| error!(Value, "call MXPredForward first"))
    }

    /// With `variables`, the monitor is shown the inputs and weights too.
    pub fn set_monitor(&self, monitor: Option<Monitor>, variables: bool) -> Result<()> {
        let with_model = |monitor| self.shared.model.with_internals(variables).map(|model| Arc::new((model, monitor)));
        self.monitor.store(monitor.map(with_model).transpose()?);
        Ok(())
    }
}
