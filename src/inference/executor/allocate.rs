//! MXNet's `simple_bind`: makes an executor's arrays, or takes them from another executor or from shared buffers.

use std::collections::{HashMap, HashSet};

use super::{Compiled, Executor, view, zeros};
use crate::context::Context;
use crate::dtype::Scalar;
use crate::error::{Result, bail, ensure};
use crate::graph::{Graph, Node, PartialShape};
use crate::inference::Program;
use crate::io::quoted;
use crate::layout::Tuple;
use crate::ndarray::Array;

/// What a caller asks of the arrays that an executor is to allocate.
pub struct ArrayRequest<'a> {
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

impl Compiled {
    fn dtypes(&self, given: Option<&HashMap<&str, Scalar>>) -> Result<Vec<Scalar>> {
        let dtype = |(node, &is_auxiliary): (&Node, &bool)| match given {
            Some(given) => given.get(&node.name[..]).copied(),
            None => node.declared_dtype.or((!is_auxiliary).then_some(Scalar::Float32)),
        };
        let found = self.graph.infer_dtypes(self.graph.variables().zip(&self.are_auxiliary).map(dtype).collect())?;
        Ok(found.variables.into_iter().map(|dtype| dtype.unwrap_or(Scalar::Float32)).collect())
    }
}

/// What the array for a variable, and that for its gradient, must be.
#[derive(Clone, Copy)]
struct Needed<'a> {
    shape: &'a [i64],
    dtype: Scalar,
    context: Context,
}

impl Needed<'_> {
    fn zeros(self) -> Result<Array> {
        zeros(self.shape, self.dtype, self.context).map(Array::Dense)
    }

    fn check_dtype(self, name: &str, shared: &Array) -> Result<()> {
        let (name, found, dtype) = (quoted(name.as_bytes()), shared.dtype(), self.dtype);
        ensure!(found == dtype.into(), Type, "the shared {name} has dtype {found}, but {dtype} is needed");
        Ok(())
    }

    /// The other executor's array if it has one, and otherwise a new one.
    fn inherit(self, name: &str, other: Option<&Array>) -> Result<Array> {
        let Some(other) = other else { return self.zeros() };
        let (shown, found, needed) = (quoted(name.as_bytes()), Tuple(other.shape()), Tuple(self.shape));
        ensure!(found.0 == needed.0, Value, "the shared {shown} has shape {found}, but {needed} is needed");
        self.check_dtype(name, other).map(|()| other.clone())
    }

    /// A view of the buffer of this name if that is large enough, and otherwise a new array, which replaces the buffer.
    fn in_buffer(self, name: &str, buffers: Option<&mut HashMap<String, Array>>) -> Result<Array> {
        let Some(buffers) = buffers else { return self.zeros() };
        if let Some(buffer) = buffers.get(name) {
            self.check_dtype(name, buffer)?;
            if let Some(view) = view(buffer, self.shape)? {
                return Ok(view);
            }
        }
        let array = self.zeros()?;
        buffers.insert(name.into(), array.clone());
        Ok(array)
    }
}

impl Executor {
    /// Infers every variable's shape and dtype, and binds zeros to those that are not shared.
    pub fn allocate(graph: Graph, context: Context, request: &ArrayRequest, sharing: &mut Sharing) -> Result<Self> {
        let compiled = match sharing.executor {
            Some(other) if other.compiled.graph.to_json() == graph.to_json() => other.compiled.clone(),
            Some(_) => Compiled::new(graph, Program::for_bucket)?,
            None => Compiled::new(graph, |graph| Program::new(graph, None))?,
        };
        let shapes = compiled.all_shapes(compiled.by_variable(&request.shapes)?)?;
        let dtypes = compiled.dtypes(request.dtypes.as_ref())?;
        let others: HashMap<_, _> = sharing.executor.into_iter().flat_map(Self::arrays_by_name).collect();
        let (mut arrays, mut gradients, mut argument) = (Vec::new(), Vec::new(), 0);
        for (position, name) in compiled.names.iter().enumerate() {
            let needed = Needed { shape: &shapes[position], dtype: dtypes[position], context };
            let is_auxiliary = compiled.are_auxiliary[position];
            let is_parameter = is_auxiliary || sharing.parameters.contains(&name[..]);
            let (other_array, other_gradient) = others.get(&name[..]).copied().unzip();
            if is_parameter && sharing.executor.is_some() && other_array.is_none() {
                bail!(Key, "{} is to be shared, but the other executor lacks it", quoted(name.as_bytes()));
            }
            let mut array_for = |name: &str, other: Option<&Array>| match is_parameter {
                true => needed.inherit(name, other),
                false => needed.in_buffer(name, sharing.buffers.as_mut()),
            };
            arrays.push(array_for(name, other_array)?);
            let has_gradient = !is_auxiliary && (request.has_gradient)(argument, name);
            let gradient = has_gradient.then(|| array_for(&format!("grad of {name}"), other_gradient.flatten()));
            gradients.push(gradient.transpose()?);
            argument += usize::from(!is_auxiliary);
        }
        Self::new(compiled, context, arrays, gradients)
    }

    /// Each variable's name, with its array and its gradient.
    fn arrays_by_name(&self) -> impl Iterator<Item = (&str, (&Array, Option<&Array>))> {
        let arrays = self.arrays.iter().zip(self.gradients.iter().map(Option::as_ref));
        self.compiled.names.iter().map(String::as_str).zip(arrays)
    }
}
