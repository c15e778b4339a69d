//! Turns extents into tensors. An open one is computed from the shapes of the inputs when the model runs.

use super::{Net, Tensor};
use crate::dtype::Scalar;
use crate::graph::Dim;
use crate::graph::dim::Formula;

impl Net {
    /// Makes `input` the source of the named extents in its shape that have none yet.
    pub(in crate::graph) fn read_extents(&self, input: Tensor<'_>, shape: &[Dim]) {
        for (axis, extent) in shape.iter().enumerate().filter(|(_, extent)| extent.name().is_some()) {
            let read = || input.node("Shape").set("start", axis).set("end", axis + 1).output_of(Scalar::Int64).id;
            self.extents.borrow_mut().entry(extent.clone()).or_insert_with(read);
        }
    }

    /// An int64 vector of the extents.
    pub fn extents(&self, extents: &[Dim]) -> Tensor<'_> {
        match extents.iter().map(Dim::fixed).collect::<Option<Vec<_>>>() {
            Some(fixed) => self.ints(&fixed),
            None => Tensor::concat(&extents.iter().map(|extent| self.computed(extent)).collect::<Vec<_>>(), 0),
        }
    }

    /// The extent as an int64 with no axes.
    pub fn extent(&self, extent: &Dim) -> Tensor<'_> {
        match extent.fixed() {
            Some(fixed) => self.constant(&[], Scalar::Int64, &fixed.to_le_bytes()),
            None => self.computed(extent).squeeze(&[0]),
        }
    }

    /// The extent as an int64 vector of one element, computed once.
    fn computed(&self, extent: &Dim) -> Tensor<'_> {
        if let Some(&id) = self.extents.borrow().get(extent) {
            return self.tensor(id, Scalar::Int64);
        }
        let (coefficient, factors) = extent.parts();
        let factors = factors.iter().map(|factor| match factor.formula() {
            Formula::Named(name) => self.tensor(self.extents.borrow()[&Dim::named(name)], Scalar::Int64),
            Formula::Binary(operator, left, right) => self.computed(left).with(operator, self.computed(right)),
            Formula::Scaled(extent, scale) => {
                (self.computed(extent).cast(Scalar::Float32) * f64::from(f32::from_bits(*scale))).cast(Scalar::Int64)
            }
        });
        let terms = factors.chain((coefficient != 1).then(|| self.ints(&[coefficient])));
        let value = terms.reduce(|product, term| product * term).unwrap_or_else(|| self.ints(&[1]));
        self.extents.borrow_mut().insert(extent.clone(), value.id);
        value
    }
}
