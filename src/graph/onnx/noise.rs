//! Random numbers in a graph.
//!
//! In an exported file, ONNX's random operators draw them. Those keep their state in the session, where no seed can
//! restart it. So a model that runs here takes its random numbers as further inputs.

use std::collections::HashSet;

use super::{Net, Port, Tensor};
use crate::dtype::Scalar;
use crate::graph::Shape;

#[derive(Clone, Copy)]
pub enum Distribution {
    /// From 0 up to 1.
    Uniform,
    /// With mean 0 and standard deviation 1.
    Normal,
}

/// The random numbers of one node.
pub struct Noise {
    pub distribution: Distribution,
    pub port: Port,
}

impl Net {
    /// Adds a random operator. `dtype` is float32 or float64.
    pub(in crate::graph) fn random(&self, distribution: Distribution, shape: &Shape, dtype: Scalar) -> Tensor<'_> {
        self.full(shape, 0.0, dtype).apply(match distribution {
            Distribution::Uniform => "RandomUniformLike",
            Distribution::Normal => "RandomNormalLike",
        })
    }

    /// Removes the steps that compute these values, so that they can be inputs.
    pub(in crate::graph) fn remove_producers(&self, ports: &[Port]) {
        let values: HashSet<_> = ports.iter().map(|port| port.value).collect();
        self.steps.borrow_mut().retain(|step| !step.outputs.iter().any(|output| values.contains(output)));
    }
}
