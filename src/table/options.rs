//! What a table is made with: its rows' width and initial values, and which ids it takes.

use std::iter::zip;

use crate::error::{Result, bail, ensure};
use crate::kernels::embedding::{normal_row, rows_in_piece};
use crate::kernels::parallel;
use crate::settings::{Reader, Settings};

const MAX_DIM: i64 = 1 << 20;

#[derive(Clone)]
pub struct Options {
    /// The number of elements in a row.
    pub dim: usize,
    /// Ids are at least 0 and less than this. With `None`, every 64-bit number is an id.
    pub num_ids: Option<i64>,
    /// The id whose row starts as zeros, is never updated, and is left out of bags.
    pub padding_id: Option<i64>,
    /// Whether an update takes the mean of the ranks' gradients, and not their sum.
    pub mean_over_ranks: bool,
    seed: u64,
    init_std: f32,
    /// The options but `dim`, as text.
    pub settings: Settings,
}

impl Options {
    pub fn new(dim: i64, given: &[(&str, &str)]) -> Result<Self> {
        ensure!((1..=MAX_DIM).contains(&dim), Value, "dim is {dim}, but a row has from 1 to {MAX_DIM} elements");
        let mut read = Reader::new(given, None);
        let options = Self {
            dim: dim as usize,
            num_ids: read.integer("num_ids", "an int64")?,
            padding_id: read.integer("padding_id", "an int64")?,
            mean_over_ranks: read.flag("mean_over_ranks", false)?,
            seed: read.integer("seed", "an integer from 0 to 2^64 - 1")?.unwrap_or(0),
            init_std: read.number("init_std", 1.0)? as f32,
            settings: read.finish("a table")?,
        };
        ensure!(options.num_ids.is_none_or(|count| count >= 0), Value, "num_ids cannot be negative");
        ensure!(
            options.init_std.is_sign_positive(),
            Value,
            "init_std is {}, but it cannot be negative",
            options.init_std
        );
        options.check_ids(options.padding_id.as_slice()).map_err(|error| error.about("padding_id"))?;
        Ok(options)
    }

    pub fn check_ids(&self, ids: &[i64]) -> Result<()> {
        let Some(bound) = self.num_ids else { return Ok(()) };
        let Some(id) = ids.iter().find(|id| !(0..bound).contains(id)) else { return Ok(()) };
        bail!(Index, "id {id} is out of range: it must be at least 0 and less than {bound}")
    }

    /// Writes the initial value of each id's row. None may be the padding id.
    pub fn initialize(&self, ids: &[i64], rows: &mut [f32]) {
        /// Drawing a number takes about as long as copying this many bytes.
        const COST: usize = 24;
        let count = rows_in_piece(self.dim);
        let pieces = zip(ids.chunks(count), rows.chunks_mut(count * self.dim));
        parallel::for_each(pieces, count * self.dim * COST, |(ids, rows)| {
            for (&id, row) in zip(ids, rows.chunks_exact_mut(self.dim)) {
                normal_row(self.seed, id, self.init_std, row);
            }
        });
    }
}
