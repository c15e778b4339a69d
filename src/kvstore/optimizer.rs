//! Optimizers that the store runs itself, and what they remember for each key.

use std::sync::Arc;

use super::entry::Entry;
use super::push::Total;
use crate::context::Context;
use crate::error::{Result, bail, ensure, error};
use crate::kernels::sparse::Rows;
use crate::kernels::{Rule, Step};
use crate::ndarray::sparse::{Entries, Format};
use crate::ndarray::{Array, Dense, Sparse};
use crate::ops::launch;
use crate::ops::parse::Parse;

#[derive(Clone, Copy)]
pub struct Optimizer {
    step: Step,
    /// Whether a row-sparse gradient leaves the rows that it lacks alone, instead of counting as zero there.
    is_lazy: bool,
    /// The learning rate and Adam's betas as given. Rounded to float32, `1 - beta2` has only four good digits.
    exact: [f64; 3],
}

/// One key's.
pub struct State {
    pub steps: u64,
    /// What the arrays are, which also tells whose they are.
    pub names: &'static [&'static str],
    /// Dense, with the key's shape and dtype.
    pub arrays: Vec<Dense>,
}

/// The settings that were given, and the names that were asked for.
struct Settings<'a> {
    given: &'a [(&'a str, &'a str)],
    known: Vec<&'static str>,
}

impl Settings<'_> {
    fn text(&mut self, name: &'static str) -> Option<&str> {
        self.known.push(name);
        self.given
            .iter()
            .rfind(|setting| setting.0 == name)
            .map(|setting| setting.1.trim())
            .filter(|text| *text != "None")
    }

    fn number(&mut self, name: &'static str, default: f64) -> Result<f64> {
        let Some(text) = self.text(name) else { return Ok(default) };
        let number = text.parse().ok().filter(|number: &f64| (*number as f32).is_finite());
        number.ok_or_else(|| error!(Value, "{name} is {text:?}, but it must be a finite number"))
    }

    fn beta(&mut self, name: &'static str, default: f64) -> Result<f64> {
        let beta = self.number(name, default)?;
        ensure!((0.0..1.0).contains(&beta), Value, "{name} is {beta}, but it must be at least 0 and less than 1");
        Ok(beta)
    }

    fn flag(&mut self, name: &'static str, default: bool) -> Result<bool> {
        let Some(text) = self.text(name) else { return Ok(default) };
        Parse::parse(text).ok_or_else(|| error!(Value, "{name} is {text:?}, but it must be true or false"))
    }
}

impl Optimizer {
    /// The names and defaults are those of MXNet 2.0's Python optimizers, except that updates are lazy.
    pub fn new(name: &str, given: &[(&str, &str)]) -> Result<Self> {
        let (mut settings, mut betas) = (Settings { given, known: Vec::new() }, [0.0; 2]);
        let (rule, lr) = match &name.to_ascii_lowercase()[..] {
            "sgd" => match settings.number("momentum", 0.0)? as f32 {
                0.0 => (Rule::Sgd, 0.1),
                momentum => (Rule::SgdMomentum { momentum }, 0.1),
            },
            "adam" => {
                betas = [settings.beta("beta1", 0.9)?, settings.beta("beta2", 0.999)?];
                let ([beta1, beta2], epsilon) = (betas.map(|beta| beta as f32), settings.number("epsilon", 1e-8)?);
                (Rule::Adam { beta1, beta2, epsilon: epsilon as f32 }, 0.001)
            }
            "adagrad" => (Rule::AdaGrad { epsilon: settings.number("epsilon", 1e-6)? as f32 }, 0.01),
            _ => bail!(Key, "there is no optimizer {name:?}; use \"sgd\", \"adam\" or \"adagrad\""),
        };
        let lr = settings.number("learning_rate", lr)?;
        let step = Step {
            rule,
            lr: lr as f32,
            wd: settings.number("wd", 0.0)? as f32,
            rescale_grad: settings.number("rescale_grad", 1.0)? as f32,
            clip_gradient: settings.number("clip_gradient", -1.0)? as f32,
        };
        let is_lazy = settings.flag("lazy_update", true)?;
        if let Some((unknown, _)) = given.iter().find(|setting| !settings.known.contains(&setting.0)) {
            bail!(Value, "{name} has no setting {unknown:?}; it has {}", settings.known.join(", "));
        }
        Ok(Self { step, is_lazy, exact: [lr, betas[0], betas[1]] })
    }

    pub(super) fn state_names(&self) -> &'static [&'static str] {
        match self.step.rule {
            Rule::Sgd => &[],
            Rule::SgdMomentum { .. } => &["momentum"],
            Rule::Adam { .. } => &["mean", "variance"],
            Rule::AdaGrad { .. } => &["history"],
        }
    }

    /// The key's state, unless it has none or another rule left it.
    pub(super) fn state_of(&self, entry: &Entry) -> Option<Arc<State>> {
        entry.state.load_full().filter(|state| state.names == self.state_names())
    }

    pub(super) fn check(entry: &Entry) -> Result<()> {
        let (key, scalar) = (&entry.key, entry.scalar);
        ensure!(scalar.is_float(), Type, "key {key} has dtype {scalar}, but an optimizer needs floating point");
        let is_csr = entry.value().storage_type() == Format::Csr.storage_type();
        ensure!(!is_csr, Type, "key {key} is csr, but an optimizer needs a dense or row_sparse value");
        Ok(())
    }

    /// Queues one step for each key. The caller keeps other threads' steps away.
    pub(super) fn step(&self, totals: Vec<Total>) -> Result<()> {
        let updates = totals.into_iter().map(|total| self.prepare(total)).collect::<Result<Vec<_>>>()?;
        updates.into_iter().try_for_each(|update| update.make(self))
    }

    fn prepare(&self, total: Total) -> Result<Update> {
        let (entry, context) = (total.entry.clone(), total.sum.context());
        let (rows, gradient) = match total.sum.only_term().cloned() {
            _ if total.rows.is_some() && !self.is_lazy => (None, total.compute()?.sparse()?.to_dense(context)?),
            Some(term) => (total.rows, term),
            None => (total.rows, total.sum.compute()?),
        };
        let (steps, arrays) = match self.state_of(&entry) {
            Some(state) => {
                let near = |array: &Dense| Ok(array.packed_near(context)?.into_owned());
                (state.steps, state.arrays.iter().map(near).collect::<Result<_>>()?)
            }
            None => {
                let zeros = |_| Dense::zeros(&entry.shape, entry.scalar, context);
                (0, self.state_names().iter().map(zeros).collect::<Result<_>>()?)
            }
        };
        let state = State { steps: steps.saturating_add(1), names: self.state_names(), arrays };
        Ok(Update { weight: whole_table(&entry, context)?, entry, rows, gradient, state })
    }

    /// The step with this number, counting from 1. Adam's bias correction goes into the learning rate.
    fn nth_step(&self, number: u64) -> Step {
        let Rule::Adam { .. } = self.step.rule else { return self.step };
        let ([lr, beta1, beta2], number) = (self.exact, number as f64);
        Step { lr: (lr * (1.0 - beta2.powf(number)).sqrt() / (1.0 - beta1.powf(number))) as f32, ..self.step }
    }
}

/// The stored elements on `context`. A row-sparse value gets all its rows, once, so that steps can work in place.
fn whole_table(entry: &Entry, context: Context) -> Result<Dense> {
    let stored = entry.value_on(context)?;
    let (values, rows) = (stored.values().into_owned(), entry.shape.first());
    let Array::Sparse(partial) = &*stored else { return Ok(values) };
    if values.shape().first() == rows {
        return Ok(values);
    }
    let whole = Entries::whole(partial.to_dense(context)?);
    entry.set_value(Array::Sparse(Sparse::from_entries(Format::RowSparse, &entry.shape, whole.clone())?));
    Ok(whole.values)
}

/// One key's step, with all the memory that it needs.
struct Update {
    entry: Arc<Entry>,
    weight: Dense,
    /// The rows that the gradient has, or `None` if it is dense.
    rows: Option<Rows>,
    gradient: Dense,
    state: State,
}

impl Update {
    fn make(self, optimizer: &Optimizer) -> Result<()> {
        let step = optimizer.nth_step(self.state.steps);
        let targets: Vec<_> = std::iter::once(&self.weight).chain(&self.state.arrays).collect();
        match self.rows {
            Some(rows) => launch::update_rows(step, &self.gradient, rows, &targets)?,
            None => launch::update(step, &self.gradient, &targets)?,
        }
        self.entry.state.store(Some(Arc::new(self.state)));
        Ok(())
    }
}
