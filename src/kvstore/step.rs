//! An optimizer's steps on the keys of a push.

use std::sync::Arc;

use smallvec::SmallVec;

use super::entry::{Entry, State};
use super::packed::{Arrangement, Packed};
use super::push::{Total, apply_to_all_keys};
use crate::context::Context;
use crate::error::{Result, ensure};
use crate::interrupt;
use crate::kernels::sparse::{Rows, list_of, sort_by_row};
use crate::lock::{Lock, Reentry};
use crate::ndarray::Dense;
use crate::ndarray::sparse::{Entries, Format};
use crate::ops::launch;
use crate::optimizer::Optimizer;

pub fn check(entry: &Entry) -> Result<()> {
    let (key, scalar) = (&entry.key, entry.scalar);
    ensure!(scalar.is_float(), Type, "key {key} has dtype {scalar}, but an optimizer needs floating point");
    let is_csr = entry.value().storage_type() == Format::Csr.storage_type();
    ensure!(!is_csr, Type, "key {key} is csr, but an optimizer needs a dense or row_sparse value");
    Ok(())
}

/// Queues one step for each key. `precondition` is checked first, under the lock.
pub fn run(
    optimizer: &Optimizer,
    totals: Vec<Total>,
    lock: &Lock,
    precondition: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let gradients = totals.into_iter().map(Gradient::new).collect::<Result<Vec<_>>>()?;
    let awaited = || gradients.iter().flat_map(Gradient::awaited_arrays).collect();
    let _guard = lock.acquire_when_readable(Reentry::Refused, awaited)?;
    precondition()?;
    let prepare_all = || gradients.into_iter().map(|gradient| prepare(optimizer, gradient)).collect::<Result<Vec<_>>>();
    apply_to_all_keys(interrupt::suppressed(prepare_all)?, |queue_step| queue_step())
}

/// Allocates all the memory that one key's step needs, and returns a function that queues the step.
fn prepare(optimizer: &Optimizer, gradient: Gradient) -> Result<impl FnOnce() -> Result<()>> {
    let (entry, names, step) = (gradient.entry.clone(), optimizer.state_names, optimizer.step);
    let (value, state, master) = (entry.value(), entry.state_for(optimizer), entry.master.load_full());
    let weight = value.to_packed()?;
    let states = state.iter().flat_map(|state| &state.arrays);
    let held = Vec::from_iter([&weight].into_iter().chain(states).chain(master.as_deref()));
    let arrangement = Arrangement::new(&held, gradient.rows.as_ref(), &entry.shape, gradient.context)?;

    // The targets are the weight, the states and perhaps the master.
    let fitted = held.iter().map(|array| arrangement.fit(array)).collect::<Result<Vec<_>>>()?;
    let capacity = arrangement.capacity(&fitted);
    let mut targets = fitted.into_iter().map(|array| arrangement.grow(array, capacity)).collect::<Result<Vec<_>>>()?;
    let zeros = || arrangement.zeros(entry.state_scalar(), capacity);
    if state.is_none() {
        targets.splice(1..1, names.iter().map(|_| zeros()).collect::<Result<Vec<_>>>()?);
    }
    if entry.needs_master() && master.is_none() {
        targets.push(zeros()?);
    }
    let (rows, values) = gradient.arranged(&arrangement, optimizer.is_lazy)?;
    let new_value = value.replaced_by(&weight, &targets[0], &entry.shape)?;
    let steps = state.map(|state| state.steps.clone()).unwrap_or_default();
    Ok(move || {
        // The value comes first, so that a pull which follows the step finds the step's new rows.
        new_value.into_iter().for_each(|value| entry.set_value(value));
        let arrays = || SmallVec::<[_; 4]>::from_iter(targets.iter().map(|target| &target.data));
        launch::update(step, Some(steps.clone()), &values, rows, &arrays())?;
        let mut rest = targets.into_iter().skip(1);
        let arrays: Vec<Packed> = rest.by_ref().take(names.len()).collect();
        entry.state.store(Some(Arc::new(State { steps, names, arrays })));
        rest.for_each(|master| entry.master.store(Some(Arc::new(master))));
        Ok(())
    })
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
    fn new(Total { entry, rows, sum, .. }: Total) -> Result<Self> {
        let context = sum.context();
        Ok(Self { entry, context, rows, values: sum.only_term_or_compute()? })
    }

    /// The arrays to wait for before the step. There are none if the step can be queued behind their work. It cannot if
    /// it runs on a GPU, whose kernels are launched only after the host's work on their operands, or if they may first
    /// be replaced by copies, which must be sure to succeed.
    fn awaited_arrays(&self) -> Vec<Dense> {
        let is_in_place = !self.context.is_gpu() && self.entry.value().context() == self.context;
        if is_in_place && self.entry.has_all_rows() { Vec::new() } else { self.entry.arrays() }
    }

    /// The slots that the step changes, or `None` if it is dense, and the gradient of each.
    ///
    /// A step that is not lazy changes all rows that the key holds. Any other row has a value, a state and a gradient
    /// of zeros, and so stays as it is.
    fn arranged(self, arrangement: &Arrangement, is_lazy: bool) -> Result<(Option<Rows>, Dense)> {
        let Some(rows) = self.rows else { return Ok((None, self.values)) };
        let (mut gradient, mut held) = (Entries { rows, values: self.values }, self.entry.shape[0] as usize);
        if let Some((count, slots)) = arrangement.slots_of_step() {
            let mut order = list_of(slots.iter().enumerate().map(|(position, slot)| (*slot as i64, position)))?;
            if !order.is_sorted() {
                sort_by_row(&mut order, |item| item.0)?;
                gradient.values = gradient.values_at(order.iter().map(|item| item.1), self.context)?;
            }
            (gradient.rows, held) = (Rows::from_ascending(list_of(order.iter().map(|item| item.0))?), count);
        }
        if !is_lazy {
            let mut shape = self.entry.shape.clone();
            shape[0] = held as i64;
            let values = Dense::empty(&shape, self.entry.scalar, self.context)?;
            gradient.scatter_into(&values)?;
            gradient = Entries::whole(values);
        }
        Ok((Some(gradient.rows), gradient.values))
    }
}
