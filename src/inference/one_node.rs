//! Runs one operator of graphs on arrays, as a graph of one node, and keeps such programs in a bounded cache.
//!
//! Calls with the same parameters and shapes of weights share a program. A convolution or an RNN whose weights have not
//! changed since an earlier call gets one of its own, in which they are constants.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::Program;
use super::program::Fingerprint;
use super::session::Resources;
use crate::context::Context;
use crate::error::{Result, ensure};
use crate::graph::{Symbol, listed};
use crate::layout::Dims;
use crate::ndarray::{Array, Dense};
use crate::ops::Given;
use crate::ops::parse::Parse;
use crate::platform::PerProcess;

const MAX_PROGRAMS: usize = 1024;
/// The most bytes of constant weights. With the runtime's own copies they take about four times as many.
const MAX_BYTES: usize = 256 << 20;
/// A program is evicted once this many calls have not used it. A network's own programs then never push each other out.
const STALE_CALLS: u64 = 4096;

/// The number of inputs after the first that the runtime rearranges once if they are constants.
fn prepared_weights(operator: &str) -> usize {
    match operator {
        "Convolution" | "Convolution_v1" => 2,
        "RNN" => 1,
        _ => 0,
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    operator: &'static str,
    /// Each key and value, with a NUL after it.
    parameters: String,
    is_numpy_shape: bool,
    /// The number of inputs.
    count: usize,
    /// The shapes of the [`prepared_weights`]. A session could not leave their extents open.
    shapes: Vec<Dims>,
    /// The fingerprints of those weights if they are constants, and otherwise empty.
    constants: Vec<Fingerprint>,
}

struct CachedProgram {
    program: Arc<Program>,
    bytes: usize,
    last_call: u64,
}

#[derive(Default)]
struct Cache {
    programs: HashMap<Key, CachedProgram>,
    calls: u64,
}

static CACHE: PerProcess<Mutex<Cache>> = PerProcess::new(Mutex::default);

impl Cache {
    /// The program for a key. One with constants is made only if there is room, and any other makes room.
    fn find_or_make(
        &mut self,
        key: &Key,
        bytes: usize,
        make: impl FnOnce() -> Result<Program>,
    ) -> Result<Option<Arc<Program>>> {
        self.calls += 1;
        if let Some(cached) = self.programs.get_mut(key) {
            cached.last_call = self.calls;
            return Ok(Some(cached.program.clone()));
        }
        self.programs.retain(|_, cached| self.calls - cached.last_call < STALE_CALLS);
        let held: usize = self.programs.values().map(|cached| cached.bytes).sum();
        let is_full = self.programs.len() >= MAX_PROGRAMS;
        if !key.constants.is_empty() && (is_full || held + bytes > MAX_BYTES) {
            return Ok(None);
        }
        let program = Arc::new(make()?);
        if let Some(oldest) = self.programs.values().map(|cached| cached.last_call).min().filter(|_| is_full) {
            self.programs.retain(|_, cached| cached.last_call != oldest);
        }
        self.programs.insert(key.clone(), CachedProgram { program: program.clone(), bytes, last_call: self.calls });
        Ok(Some(program))
    }
}

/// Frees the programs of single operators.
pub fn forget_operators() {
    let programs = std::mem::take(&mut CACHE.lock().programs);
    drop(programs);
}

fn program(key: &Key, parameters: Given) -> Result<Program> {
    let operator = Symbol::operator(key.operator, parameters.0, Symbol::MXNET2)?;
    let names = operator.input_names(key.count);
    let (count, all) = (names.len(), || listed(names.iter().cloned()));
    ensure!(
        key.count == count,
        Value,
        "num_inputs is {}, but with these parameters it takes {count} ({})",
        key.count,
        all()
    );
    let inputs = names.iter().map(|name| Ok((None, Symbol::variable(name)?))).collect::<Result<Vec<_>>>()?;
    let are_weights: Vec<_> = (0..count).map(|position| (1..=key.constants.len()).contains(&position)).collect();
    Program::with_weights(operator.composed("", &inputs)?.to_graph(key.is_numpy_shape), &are_weights, Resources::Shared)
}

/// Runs the operator that has this name in files, and returns new arrays on the first input's device.
pub fn run_operator(
    operator: &'static str,
    parameters: Given,
    inputs: &[Array],
    is_numpy_shape: bool,
) -> Result<Vec<Dense>> {
    let weights = inputs.get(1..inputs.len().min(1 + prepared_weights(operator))).unwrap_or_default();
    let mut key = Key {
        operator,
        parameters: parameters.0.iter().flat_map(|(key, value)| [key, "\0", value, "\0"]).collect(),
        is_numpy_shape,
        count: inputs.len(),
        shapes: weights.iter().map(|weight| weight.shape().into()).collect(),
        constants: Vec::new(),
    };
    // Every weight gets its fingerprint before any is tested, so that the next call finds each unchanged.
    let fingerprints: Vec<_> = weights.iter().map(Fingerprint::of).collect();
    let unchanged = fingerprints
        .into_iter()
        .map(|found| found.and_then(|(fingerprint, is_unchanged)| is_unchanged.then_some(fingerprint)));
    key.constants = unchanged.collect::<Option<_>>().unwrap_or_default();
    let size = |weight: &Array| weight.values().layout().size() * usize::from(weight.dtype().bits()) / 8;
    let found = loop {
        let bytes = weights[..key.constants.len()].iter().map(size).sum();
        match CACHE.lock().find_or_make(&key, bytes, || program(&key, parameters))? {
            Some(found) => break found,
            None => key.constants.clear(),
        }
    };
    let named = parameters.0.iter().find(|(key, _)| *key == "ctx").and_then(|(_, text)| Context::parse(text));
    let outcome = found.run(inputs, inputs.first().map(Array::context).or(named).unwrap_or(Context::CPU));
    // The caller names the operator, and knows of no node.
    outcome.map_err(|error| error.reworded(error.to_string().trim_start_matches(&format!("node \"\" ({operator}): "))))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dtype::Scalar;

    /// Asks for the program of a key that `number` makes distinct, with constants if it has `bytes`.
    fn is_cached(cache: &mut Cache, number: usize, bytes: usize) -> bool {
        let weight = Array::Dense(Dense::empty(&[1], Scalar::Float32, Context::CPU).unwrap());
        let constants =
            Fingerprint::of(&weight).filter(|_| bytes > 0).map(|(fingerprint, _)| fingerprint).into_iter().collect();
        let (parameters, shapes) = (number.to_string(), Vec::new());
        let key = Key { operator: "sin", parameters, is_numpy_shape: false, count: 1, shapes, constants };
        cache.find_or_make(&key, bytes, || program(&key, Given(&[]))).unwrap().is_some()
    }

    #[test]
    fn the_cache_is_bounded_and_keeps_what_is_in_use() {
        let cache = &mut Cache::default();
        assert!(is_cached(cache, 0, MAX_BYTES) && !is_cached(cache, 1, 1));
        (0..STALE_CALLS).for_each(|_| assert!(is_cached(cache, 2, 0)));
        assert!(is_cached(cache, 1, 1));
        (3..3 + 2 * MAX_PROGRAMS).for_each(|number| assert!(is_cached(cache, number, 0) && is_cached(cache, 2, 0)));
        assert_eq!(cache.programs.len(), MAX_PROGRAMS);
        assert!(cache.programs.keys().any(|key| key.parameters == "2"));
    }
}
