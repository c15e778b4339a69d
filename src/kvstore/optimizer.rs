//! Optimizers that the store runs itself, and what they remember for each key.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use smallvec::SmallVec;

use super::entry::Entry;
use super::lock::{Lock, Reentry};
use super::push::{Total, apply_to_all_keys};
use super::settings::{Reader, Settings};
use crate::context::Context;
use crate::error::{Result, bail, ensure};
use crate::interrupt;
use crate::kernels::sparse::Rows;
use crate::kernels::{Rule, Step};
use crate::ndarray::sparse::{Entries, Format};
use crate::ndarray::{Array, Dense, Sparse};
use crate::ops::launch;

pub struct Optimizer {
    /// The optimizer's name, in lower case.
    name: String,
    settings: Settings,
    /// The name with all settings, as in `sgd(momentum=0.9, ...)`.
    pub description: String,
    step: Step,
    /// Whether a row-sparse gradient leaves the rows that it lacks alone, instead of counting as zero there.
    is_lazy: bool,
}

/// What an optimizer remembers for one key.
pub struct State {
    /// The number of steps that have been applied. A step counts itself when it runs, so queued steps are not included.
    pub steps: Arc<AtomicU64>,
    /// The name of each array. The names also tell which rule the state belongs to.
    pub names: &'static [&'static str],
    /// The arrays are contiguous, and have the key's shape and [`Entry::state_scalar`].
    pub arrays: Vec<Dense>,
}

impl Optimizer {
    /// If `earlier` has the same name, it supplies the settings that are not `given`. The names and defaults are those
    /// of MXNet 2.0's Python optimizers, except that updates are lazy.
    pub fn new(name: &str, given: &[(&str, &str)], earlier: Option<&Self>) -> Result<Self> {
        let earlier = earlier.filter(|earlier| earlier.name.eq_ignore_ascii_case(name));
        let (lower_case, mut read) = (name.to_ascii_lowercase(), Reader::new(given, earlier.map(|it| &it.settings)));
        let (rule, lr) = match &*lower_case {
            "sgd" => match read.number("momentum", 0.0)? {
                0.0 => (Rule::Sgd {}, 0.1),
                momentum => (Rule::SgdMomentum { momentum }, 0.1),
            },
            "adam" => {
                let (beta1, beta2) = (read.beta("beta1", 0.9)?, read.beta("beta2", 0.999)?);
                (Rule::Adam { beta1, beta2, epsilon: read.number("epsilon", 1e-8)? }, 0.001)
            }
            "adagrad" => (Rule::AdaGrad { epsilon: read.number("epsilon", 1e-6)?, inner_epsilon: 0.0 }, 0.01),
            _ => bail!(Key, "there is no optimizer {name:?}; use \"sgd\", \"adam\" or \"adagrad\""),
        };
        let step = Step {
            rule,
            lr: read.number("learning_rate", lr)?,
            early_wd: 0.0,
            wd: read.number("wd", 0.0)?,
            rescale_grad: read.number("rescale_grad", 1.0)?,
            clip_gradient: read.number("clip_gradient", -1.0)?,
        };
        let is_lazy = read.flag("lazy_update", true)?;
        let settings = read.finish(name)?;
        let listed: Vec<_> = settings.iter().map(|(name, text)| format!("{name}={text}")).collect();
        let description = format!("{lower_case}({})", listed.join(", "));
        Ok(Self { name: lower_case, settings, description, step, is_lazy })
    }

    pub fn state_names(&self) -> &'static [&'static str] {
        match self.step.rule {
            Rule::Sgd {} => &[],
            Rule::SgdMomentum { .. } => &["momentum"],
            Rule::Adam { .. } => &["mean", "variance"],
            Rule::AdaGrad { .. } => &["history"],
            rule => unreachable!("a store has no optimizer with the rule {rule:?}"),
        }
    }

    /// The key's state, or `None` if it has none or the state belongs to another rule.
    pub fn state_of(&self, entry: &Entry) -> Option<Arc<State>> {
        entry.state.load_full().filter(|state| state.names == self.state_names())
    }

    pub fn check(entry: &Entry) -> Result<()> {
        let (key, scalar) = (&entry.key, entry.scalar);
        ensure!(scalar.is_float(), Type, "key {key} has dtype {scalar}, but an optimizer needs floating point");
        let is_csr = entry.value().storage_type() == Format::Csr.storage_type();
        ensure!(!is_csr, Type, "key {key} is csr, but an optimizer needs a dense or row_sparse value");
        Ok(())
    }

    /// Queues one step for each key. `precondition` is checked first, under the lock.
    pub fn step(&self, totals: Vec<Total>, lock: &Lock, precondition: impl FnOnce() -> Result<()>) -> Result<()> {
        let gradients = totals.into_iter().map(|total| self.gradient(total)).collect::<Result<Vec<_>>>()?;
        let awaited = || gradients.iter().flat_map(Gradient::awaited_arrays).collect();
        let _guard = lock.acquire_when_readable(Reentry::Refused, awaited)?;
        precondition()?;
        let prepare_all = || gradients.into_iter().map(|gradient| self.prepare(gradient)).collect::<Result<Vec<_>>>();
        apply_to_all_keys(interrupt::suppressed(prepare_all)?, |queue_step| queue_step())
    }

    fn gradient(&self, total: Total) -> Result<Gradient> {
        let (entry, context) = (total.entry.clone(), total.sum.context());
        let (rows, values) = match total.sum.only_term().cloned() {
            _ if total.rows.is_some() && !self.is_lazy => (None, total.compute()?.sparse()?.to_dense(context)?),
            Some(term) => (total.rows, term),
            None => (total.rows, total.sum.compute()?),
        };
        Ok(Gradient { entry, context, rows, values })
    }

    /// Allocates all the memory that one key's step needs, and returns a function that queues the step.
    fn prepare(&self, Gradient { entry, context, rows, values }: Gradient) -> Result<impl FnOnce() -> Result<()>> {
        let zeros = || Dense::zeros(&entry.shape, entry.state_scalar(), context);
        let moved = |array: &Dense| Ok(array.contiguous_on(context)?.into_owned());
        let names = self.state_names();
        let state = match self.state_of(&entry) {
            Some(state) if state.arrays.iter().all(|array| array.is_accessible_from(context)) => state,
            Some(state) => {
                let arrays = state.arrays.iter().map(moved).collect::<Result<_>>()?;
                Arc::new(State { steps: state.steps.clone(), names, arrays })
            }
            None => {
                let arrays = names.iter().map(|_| zeros()).collect::<Result<_>>()?;
                Arc::new(State { steps: Arc::default(), names, arrays })
            }
        };
        let master = || entry.master.load().as_deref().map_or_else(zeros, moved).map(Arc::new);
        let master = entry.needs_master().then(master).transpose()?;
        let weight = whole_table(&entry, context)?;
        Ok(move || {
            let steps = state.steps.clone();
            let targets = [&weight].into_iter().chain(&state.arrays).chain(master.as_deref());
            launch::update(self.step, Some(steps), &values, rows, &SmallVec::<[_; 4]>::from_iter(targets))?;
            entry.state.store(Some(state));
            if master.is_some() {
                entry.master.store(master);
            }
            Ok(())
        })
    }
}

/// The sum of one key's push.
struct Gradient {
    entry: Arc<Entry>,
    /// Where the step runs.
    context: Context,
    /// The gradient's rows, or `None` if it is dense.
    rows: Option<Rows>,
    values: Dense,
}

impl Gradient {
    /// The arrays to wait for before the step. There are none if the step can be queued behind their work. It cannot if
    /// it runs on a GPU, whose kernels are launched only after the host's work on their operands, or if the value must
    /// first be replaced by a copy, which must be sure to succeed.
    fn awaited_arrays(&self) -> Vec<Dense> {
        let stored = self.entry.value();
        if self.context.is_gpu() || stored.context() != self.context || lacks_rows(&stored) {
            self.entry.arrays()
        } else {
            Vec::new()
        }
    }
}

fn lacks_rows(value: &Array) -> bool {
    matches!(value, Array::Sparse(table) if table.values().shape() != table.shape())
}

/// The stored elements on `context`. A row-sparse value gets all its rows, once, so that steps can work in place.
fn whole_table(entry: &Entry, context: Context) -> Result<Dense> {
    let stored = entry.value_on(context)?;
    if !lacks_rows(&stored) {
        return Ok(stored.values().into_owned());
    }
    let whole = Entries::whole(stored.sparse()?.to_dense(context)?);
    entry.set_value(Array::Sparse(Sparse::from_entries(Format::RowSparse, &entry.shape, whole.clone())?));
    Ok(whole.values)
}
