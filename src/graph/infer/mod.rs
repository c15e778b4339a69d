//! Infers what it can of a graph's shapes or dtypes from some of them, as MXNet's `infer_shape` and `infer_type` do.
//!
//! Both ask the operators' translations, so neither has rules of its own that could disagree with a run.

mod dtypes;
mod shapes;

use crate::layout::Dims;

/// A shape in which an unknown extent is -1.
pub type PartialShape = Dims;

/// The shapes or the dtypes of a graph. What stays unknown is `None`.
pub struct Inferred<T> {
    pub variables: Vec<Option<T>>,
    pub outputs: Vec<Option<T>>,
}
