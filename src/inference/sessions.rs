//! Keeps a model's sessions, and starts as few as its input sizes need.
//!
//! The first session has fixed extents, which lets the runtime fold every shape. When an extent changes, a session in
//! which that extent is open takes its place. So a detector that sees each image at its own size starts two or three.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Input;
use super::model::Plan;
use super::session::{Placement, Resources, Session};
use crate::dtype::Scalar;
use crate::error::Result;
use crate::graph::{Dim, Translation};
use crate::layout::Dims;

/// The most sessions of one model. Each holds a copy of the weights.
const MAX_SESSIONS: usize = 4;

/// The shape and dtype of each input or output.
pub type ArrayTypes = Vec<(Dims, Scalar)>;

/// A shape in which an open extent is `None`.
type OpenShape = Vec<Option<i64>>;

/// The inputs that a session takes.
#[derive(PartialEq)]
struct Pattern(Vec<(OpenShape, Scalar)>);

impl Pattern {
    fn exact(types: &ArrayTypes) -> Self {
        Self(types.iter().map(|(shape, dtype)| (shape.iter().copied().map(Some).collect(), *dtype)).collect())
    }

    fn has_ranks_and_dtypes_of(&self, types: &ArrayTypes) -> bool {
        self.0.iter().zip(types).all(|(ours, theirs)| (ours.0.len(), ours.1) == (theirs.0.len(), theirs.1))
    }

    fn covers(&self, types: &ArrayTypes) -> bool {
        let mut extents = self.0.iter().zip(types).flat_map(|(ours, theirs)| ours.0.iter().zip(&theirs.0));
        self.has_ranks_and_dtypes_of(types) && extents.all(|(ours, theirs)| ours.is_none_or(|ours| ours == *theirs))
    }

    /// Opens the extents in which `types` differs.
    fn widened(&self, types: &ArrayTypes) -> Self {
        let widen = |((extents, dtype), (shape, _)): (&(OpenShape, Scalar), &(Dims, Scalar))| {
            (extents.iter().zip(shape).map(|(ours, theirs)| ours.filter(|ours| ours == theirs)).collect(), *dtype)
        };
        Self(self.0.iter().zip(types).map(widen).collect())
    }

    fn inputs(&self) -> Vec<Input> {
        let input = |(position, (extents, dtype)): (usize, &(OpenShape, Scalar))| {
            let extent = |(axis, extent): (usize, &Option<i64>)| {
                extent.map_or_else(|| Dim::named(&format!("input{position}_axis{axis}")), Dim::from)
            };
            Input { shape: Some(extents.iter().enumerate().map(extent).collect()), dtype: Some(*dtype) }
        };
        self.0.iter().enumerate().map(input).collect()
    }
}

struct CachedSession {
    pattern: Pattern,
    placement: Placement,
    session: Arc<Session>,
}

/// A model's sessions, with the most recently used first.
#[derive(Default)]
pub struct Sessions(VecDeque<CachedSession>);

impl Sessions {
    pub fn find_or_start(
        &mut self,
        plan: &Plan,
        placement: Placement,
        resources: Resources,
        translate: impl Fn(&[Input]) -> Result<Translation>,
    ) -> Result<Arc<Session>> {
        let exact = plan.has_empty_array.then(|| Pattern::exact(&plan.inputs));
        let suits =
            |pattern: &Pattern| exact.as_ref().map_or_else(|| pattern.covers(&plan.inputs), |exact| exact == pattern);
        let found = self.0.iter().position(|cached| cached.placement == placement && suits(&cached.pattern));
        let cached = match found.and_then(|position| self.0.remove(position)) {
            Some(cached) => cached,
            None => self.start(plan, placement, resources, translate)?,
        };
        self.0.push_front(cached);
        Ok(self.0[0].session.clone())
    }

    fn start(
        &mut self,
        plan: &Plan,
        placement: Placement,
        resources: Resources,
        translate: impl Fn(&[Input]) -> Result<Translation>,
    ) -> Result<CachedSession> {
        let inputs = &plan.inputs;
        let is_similar =
            |cached: &CachedSession| cached.placement == placement && cached.pattern.has_ranks_and_dtypes_of(inputs);
        let start = |pattern: Pattern, translation: Translation| {
            Ok(CachedSession {
                pattern,
                placement,
                session: Session::start(translation.into_onnx_with_noise_inputs(), placement, resources)?.into(),
            })
        };
        if let Some(position) = self.0.iter().position(is_similar).filter(|_| !plan.has_empty_array) {
            let pattern = self.0[position].pattern.widened(inputs);
            // The inputs have been checked, so this fails only if some operator needs an extent that would be open.
            if let Ok(translation) = translate(&pattern.inputs()) {
                self.0.remove(position);
                return start(pattern, translation);
            }
        }
        self.0.truncate(MAX_SESSIONS - 1);
        let pattern = Pattern::exact(inputs);
        translate(&pattern.inputs()).and_then(|translation| start(pattern, translation))
    }
}
