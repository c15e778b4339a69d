//! Infers dtypes with no shapes at hand.
//!
//! Each node is translated alone, on inputs whose extents are open, which shows the dtypes of its other inputs and its
//! outputs. If its first input's dtype is unknown, each is tried, and what all that fit agree on is inferred.

use std::collections::BTreeSet;

use super::{Inferred, PartialShape};
use crate::dtype::Scalar;
use crate::error::{ErrorKind, Result, ensure};
use crate::graph::{Entry, Graph, Node};
use crate::io::quoted;

/// The numbers of axes to try, with the most usual first.
const RANKS: [usize; 5] = [4, 2, 3, 1, 5];

impl Graph {
    /// `given` has an item for each variable, or for the first few. A dtype takes the place of the declared one.
    pub fn infer_dtypes(&self, given: Vec<Option<Scalar>>) -> Result<Inferred<Scalar>> {
        self.check_nodes()?;
        let mut known = Vec::new();
        let mut consumers = vec![Vec::new(); self.nodes.len()];
        let mut given = given.into_iter();
        for (position, node) in self.nodes.iter().enumerate() {
            let own = node.operator.is_none().then(|| given.next().flatten().or(node.declared_dtype)).flatten();
            known.push(vec![own; node.outputs()?.count()]);
            node.inputs.iter().for_each(|input| consumers[input.node].push(position));
        }
        let mut queue: BTreeSet<_> = (0..self.nodes.len()).collect();
        while let Some(position) = queue.pop_first() {
            let node = &self.nodes[position];
            if node.operator.is_none() {
                continue;
            }
            let outputs = (0..known[position].len()).map(|index| Entry { node: position, index });
            let ports: Vec<_> = node.inputs.iter().copied().chain(outputs).collect();
            let before: Vec<_> = ports.iter().map(|port| known[port.node][port.index]).collect();
            let after = self.node_dtypes(node, &ports, &before)?;
            for (port, dtype) in ports.iter().zip(after) {
                if known[port.node][port.index].is_none() && dtype.is_some() {
                    known[port.node][port.index] = dtype;
                    queue.extend(consumers[port.node].iter().chain([&port.node]).filter(|other| **other != position));
                }
            }
        }
        Ok(Inferred {
            variables: self.variable_positions().map(|(position, _)| known[position][0]).collect(),
            outputs: self.heads.iter().map(|head| known[head.node][head.index]).collect(),
        })
    }

    /// What follows for a node's inputs and then its outputs, from those that are `known`.
    fn node_dtypes(&self, node: &Node, ports: &[Entry], known: &[Option<Scalar>]) -> Result<Vec<Option<Scalar>>> {
        let mut alone = self.single_node_graph(node, ports, known.len() - node.inputs.len());
        let mut attempt = |first: Option<Scalar>| {
            let inputs: Vec<_> = (0..node.inputs.len()).map(|at| if at == 0 { first } else { known[at] }).collect();
            let found = alone.probe(&inputs)?;
            for ((found, known), &port) in found.iter().zip(known).zip(ports) {
                let (needed, name) = (known.unwrap_or(*found), quoted(self.name_of(port).as_bytes()));
                ensure!(needed == *found, Type, "{node}: {name} would have dtype {found}, but has {needed}");
            }
            Ok(found)
        };
        if node.inputs.is_empty() || known[0].is_some() {
            return attempt(known[0]).map(|found| found.into_iter().map(Some).collect());
        }
        let fitting: Vec<_> = Scalar::MXNET.into_iter().filter_map(|dtype| attempt(Some(dtype)).ok()).collect();
        let agreed =
            |at: usize| fitting.first().map(|one| one[at]).filter(|one| fitting.iter().all(|any| any[at] == *one));
        Ok((0..known.len()).map(agreed).collect())
    }

    /// The graph of one node, with a variable for each input.
    fn single_node_graph(&self, node: &Node, ports: &[Entry], outputs: usize) -> Self {
        let count = node.inputs.len();
        let variables = ports[..count].iter().map(|&input| Node { name: self.name_of(input), ..Node::default() });
        let node = Node { inputs: (0..count).map(|node| Entry { node, index: 0 }).collect(), ..node.clone() };
        let heads = (0..outputs).map(|index| Entry { node: count, index }).collect();
        Self { nodes: variables.chain([node]).collect(), heads, ..*self }.with_distinct_variables()
    }

    /// The dtypes of the inputs and outputs of a graph of one node, whose first input's is known.
    fn probe(&mut self, inputs: &[Option<Scalar>]) -> Result<Vec<Scalar>> {
        let first = inputs.first().copied().flatten().unwrap_or(Scalar::Float32);
        // An input that the operator says nothing of is float32, as indices are, or else like the first.
        let like_first: Vec<_> = inputs.iter().map(|dtype| dtype.or(Some(first))).collect();
        for rank in RANKS {
            let open = Some(PartialShape::from_elem(-1, rank));
            let only_first = (0..inputs.len()).map(|at| open.clone().filter(|_| at == 0)).collect();
            for shapes in [only_first, vec![open; inputs.len()]] {
                let outcome = match self.infer_round(&shapes, Some(inputs)) {
                    Err(error) if error.kind() == ErrorKind::Type => {
                        self.infer_round(&shapes, Some(&like_first)).map_err(|_| error)
                    }
                    outcome => outcome,
                };
                let found = match outcome {
                    Ok((found, _)) => found.variables.into_iter().chain(found.outputs),
                    Err(error) if error.kind() == ErrorKind::Type => return Err(error),
                    Err(_) => continue,
                };
                if let Some(dtypes) = found.map(|found| Some(found?.1)).collect() {
                    return Ok(dtypes);
                }
            }
        }
        // The operators that take none of those shapes, such as most of detection, keep their first input's dtype.
        Ok(like_first.into_iter().flatten().chain(vec![first; self.heads.len()]).collect())
    }
}
