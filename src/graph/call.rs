//! What an operator's function sees of its node: parameters, inputs, and what consumers have said of its outputs.

use std::cell::{Cell, RefCell};
use std::ops::Deref;

use super::onnx::{Distribution, Net, Noise, Port, Tensor};
use super::operator::Parameters;
use super::translate::{Hint, Pass};
use super::{Dim, Shape, Symbol};
use crate::dtype::Scalar;
use crate::error::{Error, Result, bail, ensure, error};
use crate::io::quoted;

/// One attempt to translate a node.
///
/// An input is *open* while its shape is unknown, as that of an initial state is until a consumer gives a hint. Asking
/// for an open input fails, and the function is called again when more is known. So it must only return that error.
pub struct Call<'a> {
    pub net: &'a Net,
    parameters: Parameters<'a>,
    pass: &'a Pass<'a>,
    position: usize,
    is_waiting: Cell<bool>,
    outputs: RefCell<Vec<(Tensor<'a>, Shape)>>,
}

impl<'a> Deref for Call<'a> {
    type Target = Parameters<'a>;

    fn deref(&self) -> &Parameters<'a> {
        &self.parameters
    }
}

impl<'a> Call<'a> {
    /// Translates the node at `position`, and returns its outputs, or `None` if it needs something that is open.
    pub(super) fn run(
        pass: &'a Pass<'a>,
        position: usize,
        parameters: Parameters<'a>,
    ) -> Result<Option<Vec<(Tensor<'a>, Shape)>>> {
        let call =
            Self { net: pass.net, parameters, pass, position, is_waiting: false.into(), outputs: Vec::new().into() };
        match (parameters.operator.translate)(&call) {
            Ok(()) => call.finish().map(Some),
            Err(_) if call.is_waiting.get() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Returns the outputs that the operator declares. An empty one becomes a constant, so that nothing is run for it.
    fn finish(self) -> Result<Vec<(Tensor<'a>, Shape)>> {
        let mut outputs = self.outputs.take();
        outputs.truncate((self.operator.outputs)(&self)?.count());
        if !self.operator.takes_empty && !outputs.iter().all(|(_, shape)| shape.has_no_elements()) {
            for (index, (_, shape)) in (0..self.input_count()).filter_map(|index| Some((index, self.try_input(index)?)))
            {
                ensure!(
                    !shape.has_no_elements(),
                    Value,
                    "{} has shape {shape}, so no elements",
                    self.input_name(index)
                );
            }
        }
        for (tensor, shape) in outputs.iter_mut().filter(|(_, shape)| shape.has_no_elements()) {
            *tensor = self.net.full(shape, 0.0, tensor.dtype);
        }
        Ok(outputs)
    }

    /// The error with which a function gives up until more shapes are known.
    fn wait(&self) -> Error {
        self.is_waiting.set(true);
        error!(Value, "a shape is open")
    }

    pub fn input_count(&self) -> usize {
        self.node.inputs.len()
    }

    /// Whether the graph has NumPy's shapes, in which 0 is an extent and `()` is a scalar's shape.
    pub fn has_numpy_shapes(&self) -> bool {
        self.pass.graph.has_numpy_shapes
    }

    /// Whether an MXNet before 2.0 wrote the graph.
    pub fn is_mxnet1(&self) -> bool {
        self.pass.graph.version < Symbol::MXNET2
    }

    /// The input, unless it is open or absent.
    pub fn try_input(&self, index: usize) -> Option<(Tensor<'a>, Shape)> {
        self.pass.value(*self.node.inputs.get(index)?)
    }

    pub fn input(&self, index: usize) -> Result<(Tensor<'a>, Shape)> {
        let count = self.input_count();
        ensure!(index < count, Format, "it needs at least {} inputs, but has {count}", index + 1);
        self.try_input(index).ok_or_else(|| self.wait())
    }

    /// All inputs, of which there is at least one.
    pub fn inputs(&self) -> Result<Vec<(Tensor<'a>, Shape)>> {
        (0..self.input_count().max(1)).map(|index| self.input(index)).collect()
    }

    /// Tells an input what it should be, in case it is open.
    pub fn hint(&self, index: usize, hint: Hint) {
        self.node.inputs.get(index).inspect(|&&entry| self.pass.hint(entry, hint));
    }

    /// What a consumer has said of an output.
    pub fn output_hint(&self) -> Option<Hint> {
        self.pass.output_hint(self.position)
    }

    /// An input that has the shape of the output.
    pub fn elementwise_input(&self, index: usize) -> Result<(Tensor<'a>, Shape)> {
        self.output_hint().inspect(|hint| self.hint(index, hint.clone()));
        self.input(index)
    }

    /// An input whose first extent is that of the outputs.
    pub fn batched_input(&self, index: usize) -> Result<(Tensor<'a>, Shape)> {
        self.output_hint().and_then(Hint::into_batch).inspect(|hint| self.hint(index, hint.clone()));
        self.input(index)
    }

    /// An input, such as a weight or a state, that must have this shape and dtype. An open one takes them.
    pub fn weight(&self, index: usize, shape: &[Dim], dtype: Scalar) -> Result<Tensor<'a>> {
        let weight = self.shaped_input(index, shape, dtype)?;
        self.check_dtype(index, weight, dtype).map(|()| weight)
    }

    /// As [`Self::weight`], but an input that has another dtype keeps it.
    pub fn shaped_input(&self, index: usize, shape: &[Dim], dtype: Scalar) -> Result<Tensor<'a>> {
        self.hint(index, Hint::Shape(shape.into(), dtype));
        let (input, found) = self.input(index)?;
        let needed = || Shape::from(shape);
        ensure!(
            found.unify(shape).is_some(),
            Value,
            "{} has shape {found}, but {} is needed",
            self.input_name(index),
            needed()
        );
        self.pass.equate(&found, shape);
        Ok(input)
    }

    /// All inputs, which must have one shape and dtype, as those of `elemwise_add` do. Open ones take them.
    pub fn equal_inputs(&self) -> Result<(Vec<Tensor<'a>>, Shape)> {
        let first = (0..self.input_count()).find_map(|index| self.try_input(index));
        let (first, shape) = first.map_or_else(|| self.elementwise_input(0), Ok)?;
        (0..self.input_count()).for_each(|index| self.hint(index, Hint::Shape(shape.clone(), first.dtype)));
        let inputs = (0..self.input_count()).map(|index| self.weight(index, &shape, first.dtype));
        let inputs = inputs.collect::<Result<_>>()?;
        Ok((inputs, self.inputs()?.iter().fold(shape, |shape, (_, other)| shape.unify(other).unwrap_or(shape))))
    }

    /// Whether only shapes are asked for. An input is then float32 for want of a dtype, even where an integer is needed.
    pub fn ignores_dtypes(&self) -> bool {
        self.pass.ignores_dtypes
    }

    /// Refuses `input`, which is at `index`, unless it has this dtype.
    pub fn check_dtype(&self, index: usize, input: Tensor, dtype: Scalar) -> Result<()> {
        let fits = input.dtype == dtype || self.ignores_dtypes();
        ensure!(fits, Type, "{} has dtype {}, but {dtype} is needed", self.input_name(index), input.dtype);
        Ok(())
    }

    /// Refuses `input`, which is at `index`, unless it has a floating-point dtype.
    pub fn check_float(&self, index: usize, input: Tensor) -> Result<()> {
        let fits = input.dtype.is_float() || self.ignores_dtypes();
        ensure!(fits, Type, "{} has dtype {}, but a float is needed", self.input_name(index), input.dtype);
        Ok(())
    }

    /// The shape of an array that the node makes. Consumers fill in the extents that `declared` leaves open.
    pub fn complete_shape(&self, declared: &[i64]) -> Result<Shape> {
        self.pass.complete(declared, self.output_hint().as_ref()).ok_or_else(|| self.wait())
    }

    /// Random numbers that each run draws anew, in float32 or float64. A node may ask for only one such array.
    pub fn noise(&self, distribution: Distribution, shape: &Shape, dtype: Scalar) -> Tensor<'a> {
        let tensor = self.net.random(distribution, shape, dtype);
        let port = Port { name: self.node.full_name("noise"), shape: shape.clone(), dtype, value: tensor.id };
        self.pass.noise.borrow_mut().insert(self.position, Noise { distribution, port });
        tensor
    }

    /// Notes that a result in this dtype, if it is no float, loses its fraction. [`Translation::truncations`] says why.
    ///
    /// [`Translation::truncations`]: super::Translation::truncations
    pub fn note_truncation(&self, dtype: Scalar) {
        self.pass.truncations.set(self.pass.truncations.get() + usize::from(!dtype.is_float()));
    }

    /// Whether every use of the node's results is by an operator whose name `is_wanted`.
    pub fn is_used_only_by(&self, is_wanted: impl Fn(&str) -> bool) -> bool {
        self.pass.consumers(self.position).is_some_and(|names| names.into_iter().all(is_wanted))
    }

    /// How a message refers to an input.
    pub fn input_name(&self, index: usize) -> String {
        quoted(self.pass.graph.name_of(self.node.inputs[index]).as_bytes())
    }

    /// Adds the next output. Any beyond those that the operator declares for the node are ignored.
    pub fn output(&self, tensor: Tensor<'a>, shape: impl Into<Shape>) -> Result<()> {
        let shape = shape.into();
        shape.check()?;
        if !tensor.dtype.is_mxnet() {
            bail!(Type, "its result would have dtype {}, which MXNet lacks", tensor.dtype);
        }
        self.outputs.borrow_mut().push((tensor, shape));
        Ok(())
    }

    /// The whole translation of an operator that maps each element of its input.
    pub fn map(&self, function: impl FnOnce(Tensor<'a>) -> Tensor<'a>) -> Result<()> {
        let (x, shape) = self.elementwise_input(0)?;
        self.output(function(x), shape)
    }

    /// As [`Self::map`], for a function of floats.
    pub fn map_floats(&self, function: impl FnOnce(Tensor<'a>) -> Tensor<'a>) -> Result<()> {
        self.check_float(0, self.elementwise_input(0)?.0)?;
        self.map(function)
    }
}
