//! The rows that one process holds, with their optimizer and its state.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::cast_slice;

use super::index::{Index, Search};
use super::options::Options;
use crate::error::{Result, ensure};
use crate::io::zeros;
use crate::kernels::embedding::{RowStep, RowSums, Term};
use crate::kernels::parallel;
use crate::kernels::sparse::list_of;
use crate::optimizer::Optimizer;
use crate::platform::GrowingArray;

const PIECE_BYTES: usize = 1 << 20;

pub struct Shard {
    pub options: Arc<Options>,
    optimizer: Optimizer,
    /// The number of updates that the table has had.
    pub steps: u64,
    /// The number of those that the optimizer's state has seen.
    pub state_steps: u64,
    index: Index,
    /// By slot.
    rows: GrowingArray<f32>,
    /// By slot. A row that has had no update has zeros, which take no memory.
    state: GrowingArray<f32>,
}

/// Where the rows of some ids are: source 0 is [`Shard::rows`], and source 1 is `new_rows`.
pub struct FoundRows {
    search: Search,
    /// The number of rows that the shard had.
    held: u32,
    /// The initial values of the rows that the shard lacks, and then a row of zeros for the padding id.
    pub new_rows: Vec<f32>,
}

impl FoundRows {
    /// The row of each id.
    pub fn terms(&self) -> Result<Vec<Term>> {
        list_of(self.search.slots.iter().map(|&slot| match slot.checked_sub(self.held) {
            None => Term { source: 0, row: slot, factor: 1.0 },
            Some(new) => Term { source: 1, row: new.min(self.search.new_ids.len() as u32), factor: 1.0 },
        }))
    }
}

/// An update that has all its memory, and so cannot fail.
pub struct Update {
    found: FoundRows,
    /// The slots to update, which ascend.
    slots: Vec<u32>,
    gradients: RowSums,
}

/// The number of elements in the state of a row.
fn state_width(optimizer: &Optimizer, dim: usize) -> usize {
    if optimizer.is_row_wise() { 1 } else { optimizer.state_names.len() * dim }
}

impl Shard {
    pub fn new(options: Arc<Options>, optimizer: Optimizer) -> Result<Self> {
        check_optimizer(&optimizer)?;
        let (rows, state) = Default::default();
        Ok(Self { options, optimizer, steps: 0, state_steps: 0, index: Index::new(), rows, state })
    }

    pub fn len(&self) -> usize {
        self.index.ids().len()
    }

    pub fn rows(&self) -> &[f32] {
        &self.rows
    }

    pub fn optimizer(&self) -> &Optimizer {
        &self.optimizer
    }

    pub fn state_width(&self) -> usize {
        state_width(&self.optimizer, self.options.dim)
    }

    /// What must be the same on all ranks for their shards to train as one table.
    pub fn describe_optimizer(&self) -> String {
        format!("{} after {} steps", self.optimizer.description, self.state_steps)
    }

    /// The bytes of one id, one row and its state.
    pub fn bytes_per_row(&self) -> [usize; 3] {
        [size_of::<i64>(), self.options.dim * size_of::<f32>(), self.state_width() * size_of::<f32>()]
    }

    /// How many rows a save or a load moves at a time.
    pub fn rows_in_piece(&self) -> usize {
        PIECE_BYTES.div_ceil(self.bytes_per_row().iter().sum())
    }

    /// The state starts afresh unless the new optimizer keeps the same kind.
    pub fn set_optimizer(&mut self, optimizer: Optimizer) -> Result<()> {
        check_optimizer(&optimizer)?;
        if optimizer.state_names != self.optimizer.state_names {
            let mut state = GrowingArray::default();
            state.reserve(self.len() * state_width(&optimizer, self.options.dim))?;
            (self.state, self.state_steps) = (state, 0);
        }
        self.optimizer = optimizer;
        Ok(())
    }

    /// Makes room for `more` new rows.
    pub fn reserve(&mut self, more: usize) -> Result<()> {
        let count = self.len() + more;
        self.index.reserve(count)?;
        self.rows.reserve(count * self.options.dim)?;
        self.state.reserve(count * self.state_width())
    }

    pub fn find(&self, ids: &[i64]) -> Result<FoundRows> {
        let search = self.index.find(ids, self.options.padding_id)?;
        let (count, dim) = (search.new_ids.len(), self.options.dim);
        let mut new_rows = zeros((count + 1) * dim)?;
        self.options.initialize(&search.new_ids, &mut new_rows[..count * dim]);
        Ok(FoundRows { search, held: self.len() as u32, new_rows })
    }

    /// Sets a row, and its state unless `state` is empty. There must be room for a new row.
    pub fn set(&mut self, id: i64, row: &[f32], state: &[f32]) {
        let slot = self.index.add(id);
        self.rows[slot * row.len()..][..row.len()].copy_from_slice(row);
        self.state[slot * state.len()..][..state.len()].copy_from_slice(state);
    }

    /// The ids, rows and state in these slots.
    pub fn bytes(&self, slots: Range<usize>) -> [&[u8]; 3] {
        let elements = |width| slots.start * width..slots.end * width;
        let (rows, state) = (&self.rows[elements(self.options.dim)], &self.state[elements(self.state_width())]);
        [cast_slice(&self.index.ids()[slots]), cast_slice(rows), cast_slice(state)]
    }

    /// Plans an update, given ids that may repeat, each with a term of its row's gradient. An `earlier` search for the
    /// same ids may spare another.
    pub fn plan(&mut self, ids: &[i64], terms: &[Term], earlier: Option<FoundRows>) -> Result<Update> {
        let current = earlier.filter(|found| self.index.is_current(&found.search));
        let found = current.map_or_else(|| self.find(ids), Ok)?;
        let search = &found.search;
        self.reserve(search.new_ids.len())?;
        let mut keys = list_of(search.slots.iter().enumerate().map(|(item, slot)| (*slot, item as u32)))?;
        if let Some(padding_id) = self.options.padding_id {
            keys.retain(|key| ids[key.1 as usize] != padding_id);
        }
        let (slots, gradients) = RowSums::grouped(keys, terms)?;
        Ok(Update { found, slots, gradients })
    }

    /// Applies the latest plan. Its terms are rows of `sources`, which have come from this many `ranks`.
    pub fn apply(&mut self, Update { found, slots, gradients }: Update, sources: &[&[f32]], ranks: usize) {
        self.add(&found.search.new_ids, &found.new_rows);
        (self.steps, self.state_steps) = (self.steps.saturating_add(1), self.state_steps.saturating_add(1));
        let (mut step, is_row_wise) = (self.optimizer.step.nth(self.state_steps), self.optimizer.is_row_wise());
        if self.options.mean_over_ranks {
            step.rescale_grad /= ranks as f64;
        }
        let (width, state_width) = (self.options.dim, self.state_width());
        RowStep { step, width, state_width, is_row_wise, rows: &slots, gradients: &gradients, sources }
            .apply(&mut self.rows, &mut self.state);
    }

    /// Adds new ids, for which there is room. The index takes one thread, so another writes the rows meanwhile.
    fn add(&mut self, ids: &[i64], rows: &[f32]) {
        let new = |width| self.len() * width..(self.len() + ids.len()) * width;
        let (new_rows, new_state, bytes) = (new(self.options.dim), new(self.state_width()), self.bytes_per_row());
        let mut index = || ids.iter().for_each(|id| _ = self.index.add(*id));
        let mut write = || {
            self.rows[new_rows.clone()].copy_from_slice(&rows[..new_rows.len()]);
            // The state is zeros already, but a page that is first read and then written takes two faults.
            self.state[new_state.clone()].fill(0.0);
        };
        let tasks: [&mut (dyn FnMut() + Send); 2] = [&mut index, &mut write];
        parallel::for_each(tasks.into_iter(), ids.len() * bytes.iter().sum::<usize>(), |task| task());
    }
}

fn check_optimizer(optimizer: &Optimizer) -> Result<()> {
    ensure!(optimizer.is_lazy, Value, "lazy_update is false, but a table updates only the rows that were looked up");
    Ok(())
}
