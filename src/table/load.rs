//! Puts rows into a table: chosen ones, or a whole table from a checkpoint or from arrays. Each goes to its owner.

use std::ops::Range;
use std::path::Path;

use bytemuck::cast_slice_mut;

use super::Table;
use super::arrays::{check_floats, read_floats, read_integers};
use super::description::{TableDescription, entries};
use super::ids::{ByOwner, check_count};
use super::shard::Shard;
use crate::collective::Ranks;
use crate::error::{Result, ensure};
use crate::interrupt::Throttle;
use crate::io::arrays::Reader;
use crate::io::checkpoint::{self, Description};
use crate::io::{display_path, quoted, zeros};
use crate::layout::{Dims, Tuple};
use crate::ndarray::Dense;

/// Some ids with their rows, and their state unless that is empty.
#[derive(Default)]
struct Piece {
    ids: Vec<i64>,
    rows: Vec<f32>,
    state: Vec<f32>,
}

impl Piece {
    /// Sends each row to its owner, and returns those that this rank owns. They come in rank order.
    fn distribute(self, ranks: &mut Ranks, dim: usize, state_width: usize) -> Result<Self> {
        if ranks.size() == 1 {
            return Ok(self);
        }
        let order = ranks.confirm(ByOwner::of(&self.ids, ranks.size()))?;
        let (sent, received) = (&order.counts, &ranks.exchange_counts(&order.counts)?);
        Ok(Self {
            ids: ranks.all_to_all(order.sort(&self.ids, 1), 1, sent, received)?,
            rows: ranks.all_to_all(order.sort(&self.rows, dim), dim, sent, received)?,
            state: ranks.all_to_all(order.sort(&self.state, state_width), state_width, sent, received)?,
        })
    }

    /// The shard must have room for all the rows.
    fn put_into(&self, shard: &mut Shard) {
        let (dim, state_width) = (shard.options.dim, self.state.len() / self.ids.len().max(1));
        for (row, &id) in self.ids.iter().enumerate() {
            shard.set(id, &self.rows[row * dim..][..dim], &self.state[row * state_width..][..state_width]);
        }
    }
}

/// A whole table on rank 0, whose arrays fit its description.
struct Saved {
    description: TableDescription,
    count: usize,
    read: Box<dyn Fn(Range<usize>) -> Result<Piece>>,
}

impl Table {
    /// Sets the rows of some ids, and leaves their state. Where an id repeats, the last row of the last rank stays.
    pub fn set_rows(&self, arguments: Result<(Dense, Dense)>) -> Result<()> {
        let piece = arguments.and_then(|(ids, rows)| {
            check_count(ids.layout().size())?;
            let shape = Dims::from_iter(ids.shape().iter().copied().chain([self.dim() as i64]));
            let (ids, rows) = (read_integers(&ids, "ids")?, read_floats(&rows, "rows", &shape)?);
            self.options.check_ids(&ids).map(|()| Piece { ids, rows, state: Vec::new() })
        });
        self.run_collective(piece, |ranks, shard, piece| {
            let piece = ranks.agree(piece, "sets rows", |_| String::new())?.distribute(ranks, self.dim(), 0)?;
            ranks.confirm(shard.reserve(piece.ids.len()))?;
            piece.put_into(shard);
            Ok(())
        })
    }

    /// Replaces the table with a checkpoint, which rank 0 reads.
    pub fn load(&self, path: Result<&Path>) -> Result<()> {
        let name = path.as_ref().map_or(String::new(), |path| display_path(path));
        let saved = path.and_then(|path| {
            let open = || {
                let (reader, description) = checkpoint::open(path)?;
                self.saved_in_file(reader, description).map_err(|error| error.about(&name))
            };
            (self.rank() == 0).then(open).transpose()
        });
        self.replace(saved, &name)
    }

    /// Replaces the table with what [`Self::export`] gave. The arguments of rank 0 count.
    pub fn import(&self, arguments: Result<(&str, [Dense; 3])>) -> Result<()> {
        let saved = arguments.and_then(|(description, arrays)| self.saved_in_arrays(description, arrays));
        self.replace(saved.map(|saved| (self.rank() == 0).then_some(saved)), "the arrays")
    }

    fn saved_in_file(&self, reader: Reader<'static>, description: TableDescription) -> Result<Saved> {
        let empty = description.new_shard(&self.options)?;
        let find = |name| reader.entries().enumerate().find(|(_, (entry, _))| entry.name.as_deref() == Some(name));
        let count = find(c"ids").and_then(|(_, (ids, _))| ids.shape.first()).map_or(0, |count| *count as usize);
        let (wanted, mut indices) = (entries(&empty, count), Vec::new());
        for wanted in &wanted {
            let name = wanted.name.as_deref().unwrap_or_default();
            let (index, (found, _)) = find(name).ok_or_else(|| checkpoint::missing(name))?;
            ensure!(found == wanted, Format, "{} is {found}, but it must be {wanted}", quoted(name.to_bytes()));
            indices.push(index);
        }
        let read = move |rows: Range<usize>| {
            let floats = |width| zeros(rows.len() * width);
            let mut piece = Piece {
                ids: zeros(rows.len())?,
                rows: floats(empty.options.dim)?,
                state: floats(empty.state_width())?,
            };
            let targets =
                [cast_slice_mut(&mut piece.ids), cast_slice_mut(&mut piece.rows), cast_slice_mut(&mut piece.state)];
            for ((index, target), row_bytes) in indices.iter().zip(targets).zip(empty.bytes_per_row()) {
                reader.read_piece(*index, (rows.start * row_bytes) as u64, target)?;
            }
            Ok(piece)
        };
        Ok(Saved { description, count, read: Box::new(read) })
    }

    fn saved_in_arrays(&self, description: &str, [ids, rows, state]: [Dense; 3]) -> Result<Saved> {
        let (description, count) = (TableDescription::from_json(description)?, ids.layout().size());
        ensure!(ids.shape().len() == 1, Value, "ids has shape {}, but it must have one axis", Tuple(ids.shape()));
        let [_, wanted_rows, wanted_state] = entries(&description.new_shard(&self.options)?, count);
        check_floats(&rows, "rows", &wanted_rows.shape)?;
        check_floats(&state, "state", &wanted_state.shape)?;
        let read = move |range: Range<usize>| {
            let [ids, rows, state] =
                [&ids, &rows, &state].map(|array| array.narrow(0, range.start as i64..range.end as i64));
            let floats = |array: Dense, name| read_floats(&array, name, array.shape());
            Ok(Piece {
                ids: read_integers(&ids?, "ids")?,
                rows: floats(rows?, "rows")?,
                state: floats(state?, "state")?,
            })
        };
        Ok(Saved { description, count, read: Box::new(read) })
    }

    /// Builds a new shard a piece at a time, and takes it only once every rank has built its own.
    fn replace(&self, saved: Result<Option<Saved>>, name: &str) -> Result<()> {
        self.run_collective(saved, |ranks, shard, saved| {
            let saved = ranks.agree(saved, "loads the table", |_| name.into())?;
            let description =
                ranks.text_of_first(saved.as_ref().map(|it| it.description.to_json()).unwrap_or_default())?;
            let count = ranks.all_gather(saved.as_ref().map_or(0, |saved| saved.count))?[0];
            let new = TableDescription::from_json(&description).and_then(|it| it.new_shard(&self.options));
            let (mut new, mut throttle) = (ranks.confirm(new)?, Throttle::default());
            let most = new.rows_in_piece();
            for first in (0..count).step_by(most) {
                let read = |saved: &Saved| (saved.read)(first..count.min(first + most));
                let piece = throttle.check().and_then(|()| saved.as_ref().map_or(Ok(Piece::default()), read));
                let piece = ranks.agree(piece, "loads rows", |_| String::new())?;
                let piece = piece.distribute(ranks, self.dim(), new.state_width())?;
                ranks.confirm(add_new(&piece, &mut new).map_err(|error| error.about(name)))?;
            }
            *shard = new;
            Ok(())
        })
    }
}

fn add_new(piece: &Piece, shard: &mut Shard) -> Result<()> {
    let expected = shard.len() + piece.ids.len();
    shard.options.check_ids(&piece.ids)?;
    shard.reserve(piece.ids.len())?;
    piece.put_into(shard);
    ensure!(shard.len() == expected, Format, "an id is listed twice");
    Ok(())
}
