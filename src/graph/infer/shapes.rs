//! Infers shapes, of which some may be known only in part.
//!
//! The translation's pass finds most. Where it stops, each unknown extent of a variable becomes an open one, and the
//! pass goes on. An operator may then find that such an extent equals a number, and a new round starts with that.

use std::collections::HashMap;

use super::{Inferred, PartialShape};
use crate::dtype::Scalar;
use crate::error::{ErrorKind, Result};
use crate::graph::onnx::{Content, Net};
use crate::graph::translate::{Hint, Pass};
use crate::graph::{Binding, Dim, Entry, Graph, Shape};

/// Each round takes time in proportion to the graph, and real graphs need one or two.
const MAX_ROUNDS: usize = 8;

/// What one round found of an array.
type ArrayType = (PartialShape, Scalar);

/// An extent that a round has learned: the variable's position among the variables, the axis and the value.
type Learned = (usize, usize, i64);

impl Graph {
    /// `given` has an item for each variable, or for the first few. A shape takes the place of the declared one.
    pub fn infer_shapes(&self, given: Vec<Option<PartialShape>>) -> Result<Inferred<PartialShape>> {
        self.check_nodes()?;
        let mut graph = self.clone().with_distinct_variables();
        let (is_legacy, mut given) = (!self.has_numpy_shapes, given.into_iter());
        let mut shapes = Vec::new();
        for node in graph.nodes.iter_mut().filter(|node| node.operator.is_none()) {
            let declared = node.declared_shape.take().filter(|shape| !shape.is_empty());
            let shape = given.next().flatten().filter(|shape| !(is_legacy && shape.is_empty())).or(declared);
            let normal = |&extent: &i64| if extent < i64::from(is_legacy) { -1 } else { extent };
            shapes.push(shape.map(|shape| shape.iter().map(normal).collect::<PartialShape>()));
        }
        let mut rounds = 1..MAX_ROUNDS;
        loop {
            let (found, learned) = graph.infer_round(&shapes, None)?;
            if learned.is_empty() || rounds.next().is_none() {
                let shapes = |all: Vec<Option<ArrayType>>| all.into_iter().map(|found| Some(found?.0)).collect();
                return Ok(Inferred { variables: shapes(found.variables), outputs: shapes(found.outputs) });
            }
            for (variable, axis, extent) in learned {
                shapes[variable].as_mut().expect("an open extent belongs to a shape")[axis] = extent;
            }
        }
    }

    /// One round, on a graph whose variables have distinct names. With no `dtypes`, those that it finds mean nothing.
    pub(super) fn infer_round(
        &mut self,
        shapes: &[Option<PartialShape>],
        dtypes: Option<&[Option<Scalar>]>,
    ) -> Result<(Inferred<ArrayType>, Vec<Learned>)> {
        let positions: Vec<_> = self.variable_positions().map(|(position, _)| position).collect();
        for (variable, &position) in positions.iter().enumerate() {
            let node = &mut self.nodes[position];
            node.declared_shape = shapes[variable].clone();
            node.declared_dtype = dtypes.map_or(node.declared_dtype, |dtypes| dtypes[variable]);
        }
        // A declared shape with no axes stands for an unknown one, so a scalar's is given.
        let by_name: HashMap<_, _> = self.variables().map(|node| &node.name[..]).zip(shapes).collect();
        let is_scalar = |name: &str| by_name[name].as_ref().is_some_and(|shape| shape.is_empty());
        let (net, given) = (Net::default(), |name: &str| Binding::Input(is_scalar(name).then(Shape::default), None));
        let mut pass = Pass::new(self, &net, &given);
        pass.ignores_dtypes = dtypes.is_none();
        pass.run()?;

        let assume = |position: usize, shape: Shape, dtype: Scalar| {
            shape.check()?;
            let value = net.value(dtype, Content::Computed);
            net.read_extents(value, &shape);
            pass.set_outputs(position, vec![(value, shape)]);
            loop {
                match pass.resume() {
                    // Some operators need the value of an extent. Their outputs stay unknown.
                    Err(error) if error.kind() == ErrorKind::Unsupported => {}
                    outcome => return outcome,
                }
            }
        };
        let mut open_extents = HashMap::new();
        for (variable, &position) in positions.iter().enumerate().filter(|(_, position)| !pass.has_outputs(**position))
        {
            let Some(shape) = &shapes[variable] else { continue };
            let mut extent = |(axis, &extent): (usize, &i64)| {
                let name = format!("input{variable}_axis{axis}");
                open_extents.insert(name.clone(), (variable, axis));
                if extent < 0 { Dim::named(&name) } else { extent.into() }
            };
            let dtype = self.nodes[position].declared_dtype.unwrap_or(Scalar::Float32);
            assume(position, shape.iter().enumerate().map(&mut extent).collect(), dtype)?;
        }
        // An operator that still lacks an input has the shape that its consumer needs.
        for position in (0..self.nodes.len()).filter(|&position| !pass.has_outputs(position)) {
            if let (Some(Hint::Shape(shape, dtype)), 1) =
                (pass.output_hint(position), self.nodes[position].outputs()?.count())
            {
                assume(position, shape, dtype)?;
            }
        }

        let found = |entry: Entry| {
            let (tensor, shape) = pass.value(entry)?;
            Some((shape.iter().map(|extent| extent.fixed().unwrap_or(-1)).collect(), tensor.dtype))
        };
        let variables = positions.iter().map(|&node| found(Entry { node, index: 0 })).collect();
        let equations = pass.equations.take();
        let solved = equations.iter().filter_map(|(extent, value)| extent.solve(*value));
        let learned = solved.map(|(name, value)| (open_extents[name].0, open_extents[name].1, value)).collect();
        Ok((Inferred { variables, outputs: self.heads.iter().copied().map(found).collect() }, learned))
    }
}
