//! Chooses the dtypes in which a model takes its inputs. MXNet's files mostly leave them open.

use super::{Input, Model};
use crate::dtype::Scalar;
use crate::error::{ErrorKind, Result};
use crate::graph::Translation;

/// Whether a model should see an input in this dtype if it can. Ids then stay exact, while pixels become floats.
fn is_worth_keeping(dtype: Scalar) -> bool {
    matches!(dtype, Scalar::Int32 | Scalar::Int64 | Scalar::Bool | Scalar::Float16)
}

impl Model {
    /// Translates for arrays of the `offered` dtypes, which the caller converts to those of the result's inputs.
    ///
    /// An input takes the dtype that the file declares. Otherwise it keeps its own if that [`is_worth_keeping`] and
    /// the graph accepts it with no more truncation, and else becomes a float.
    pub(super) fn translate_for(&self, offered: &[Input]) -> Result<Translation> {
        let keepable = |position: usize| {
            offered[position].dtype.filter(|&dtype| is_worth_keeping(dtype) && self.declared_dtypes[position].is_none())
        };
        let attempt = |kept: &[usize]| {
            let input = |(position, input): (usize, &Input)| Input {
                shape: input.shape.clone(),
                dtype: keepable(position).filter(|_| kept.contains(&position)),
            };
            self.translate_with_floats(&offered.iter().enumerate().map(input).collect::<Vec<_>>())
        };
        let candidates: Vec<_> = (0..offered.len()).filter(|&position| keepable(position).is_some()).collect();
        match attempt(&candidates) {
            outcome if candidates.is_empty() => return outcome,
            Err(error) if error.kind() == ErrorKind::Type => {}
            Ok(translation) if translation.truncations > 0 => {}
            outcome => return outcome,
        }
        let (mut kept, mut best) = (Vec::new(), attempt(&[]));
        for &position in &candidates {
            if let Ok(translation) = attempt(&[&kept[..], &[position]].concat())
                && best.as_ref().ok().is_none_or(|best| translation.truncations <= best.truncations)
            {
                kept.push(position);
                best = Ok(translation);
            }
        }
        best.or_else(|error| attempt(&candidates).map_err(|_| error))
    }

    /// Translates with float32 for each input whose dtype is open, or else with another float that the weights have.
    pub(super) fn translate_with_floats(&self, inputs: &[Input]) -> Result<Translation> {
        let mut outcome = self.translate(inputs);
        for float in [Scalar::Float16, Scalar::Bfloat16, Scalar::Float64] {
            let has_type_error = outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Type);
            if has_type_error && self.weights.values().any(|weight| weight.dtype == float) {
                let with_float = |(input, declared): (&Input, &Option<Scalar>)| Input {
                    shape: input.shape.clone(),
                    dtype: input.dtype.or(*declared).or(Some(float)),
                };
                outcome = self.translate(&inputs.iter().zip(&self.declared_dtypes).map(with_float).collect::<Vec<_>>());
            }
        }
        outcome
    }
}
