//! All that a table has besides its rows and their state, as a checkpoint keeps it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::options::Options;
use super::shard::Shard;
use crate::dtype::Scalar;
use crate::error::{Result, ensure};
use crate::io::arrays::Entry;
use crate::io::checkpoint::Description;
use crate::optimizer::Recipe;
use crate::settings::Settings;

#[derive(Serialize, Deserialize)]
pub struct TableDescription {
    dim: i64,
    options: Settings,
    optimizer: Recipe,
    steps: u64,
    state_steps: u64,
}

impl Description for TableDescription {
    const KIND: &str = "table";
}

impl TableDescription {
    pub fn of(shard: &Shard) -> Self {
        let (options, optimizer) = (shard.options.settings.clone(), shard.optimizer().recipe.clone());
        Self { dim: shard.options.dim as i64, options, optimizer, steps: shard.steps, state_steps: shard.state_steps }
    }

    /// An empty shard, to replace one that has the options `own`. It keeps their `num_ids` and `mean_over_ranks`.
    pub fn new_shard(&self, own: &Options) -> Result<Shard> {
        let (mut given, num_ids) = (self.options.pairs(), text_of(own.num_ids));
        let saved = Options::new(self.dim, &given)?;
        let (found, held) = (saved.dim, own.dim);
        ensure!(found == held, Value, "the saved rows have {found} elements, but this table's have {held}");
        let (found, held) = (text_of(saved.padding_id), text_of(own.padding_id));
        ensure!(found == held, Value, "the saved table's padding id is {found}, but this table's is {held}");
        given.extend([("num_ids", &*num_ids), ("mean_over_ranks", if own.mean_over_ranks { "true" } else { "false" })]);
        let mut shard = Shard::new(Arc::new(Options::new(self.dim, &given)?), self.optimizer.build()?)?;
        (shard.steps, shard.state_steps) = (self.steps, self.state_steps);
        Ok(shard)
    }
}

fn text_of(number: Option<i64>) -> String {
    number.map_or("None".into(), |number| number.to_string())
}

/// The arrays that hold `count` rows of a table like the shard's, in the order of [`Shard::bytes`].
pub fn entries(shard: &Shard, count: usize) -> [Entry; 3] {
    let [count, dim, state_width] = [count, shard.options.dim, shard.state_width()].map(|extent| extent as i64);
    [
        Entry::dense(c"ids", Scalar::Int64, &[count]),
        Entry::dense(c"weight", Scalar::Float32, &[count, dim]),
        Entry::dense(c"state", Scalar::Float32, &[count, state_width]),
    ]
}
