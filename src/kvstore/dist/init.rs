//! The collective part of an init, which gives every rank the values of rank 0.

use bytemuck::cast_slice_mut;

use crate::collective::staging::{host_for, on_host};
use crate::collective::{Call, Communicator, Fingerprint, Transfer};
use crate::error::Result;
use crate::io::zeros;
use crate::kernels::sparse::{Rows, list_of};
use crate::kvstore::{Key, Pairs};
use crate::layout::Tuple;
use crate::ndarray::sparse::Entries;
use crate::ndarray::{Array, Dense, Sparse};

/// The values of one init. They are the store's own copies, so the broadcast may overwrite them.
pub struct Broadcast(Vec<Value>);

struct Value {
    key: Key,
    own: Array,
    /// The row ids of a sparse value.
    ids: Vec<i64>,
    /// The stored elements, as rank 0 sends them and the other ranks receive them.
    on_host: Dense,
}

fn describe((key, value): &(Key, Array)) -> String {
    let (shape, dtype, storage) = (Tuple(value.shape()), value.dtype(), value.storage_type());
    format!("{key} with shape {shape}, dtype {dtype} and storage type {storage}")
}

fn entries_of(value: &Array) -> Result<Option<Entries>> {
    match value {
        Array::Dense(_) => Ok(None),
        Array::Sparse(sparse) => sparse.entries().map(Some),
    }
}

impl Value {
    /// For a sparse value, `sparse` has this rank's entries and the number of entries on each rank.
    fn new((key, own): (Key, Array), sparse: Option<(Entries, Vec<usize>)>, is_root: bool) -> Result<Self> {
        let (ids, on_host) = match sparse {
            None => (Vec::new(), on_host(&own.values())?),
            Some((entries, _)) if is_root => (list_of(entries.rows.iter())?, on_host(&entries.values)?),
            Some((_, counts)) => {
                let (table, host) = (own.sparse()?, host_for(own.context()));
                let shape = table.format().values_shape(table.shape(), counts[0]);
                (zeros(counts[0])?, Dense::empty(&shape, table.scalar(), host)?)
            }
        };
        Ok(Self { key, own, ids, on_host })
    }
}

impl Broadcast {
    pub fn run(call: &mut Call, values: Result<Pairs>) -> Result<Self> {
        let own = values.and_then(|values| {
            let entries = values.iter().map(|value| entries_of(&value.1)).collect::<Result<Vec<_>>>()?;
            Ok((values, entries))
        });
        call.agree(own.as_ref().map_err(Clone::clone).map(|(values, entries)| {
            Fingerprint::new("inits")
                .with_items("key", values, describe, describe)
                .with_rows(entries.iter().any(Option::is_some))
        }))?;
        let (values, entries) = own?;
        let counts = call.count_rows(entries.iter().map(|entries| Some(entries.as_ref()?.rows.len())));
        let is_root = call.communicator.rank() == 0;
        let values = values.into_iter().zip(entries).zip(counts);
        let values = values.map(|((pair, entries), counts)| Value::new(pair, entries.zip(counts), is_root));
        call.transfer(|| values.collect::<Result<_>>().map(Self))
    }

    pub fn into_values(self) -> Result<Pairs> {
        let finish = |Value { key, own, ids, on_host }| {
            let values = on_host.contiguous_on(own.context())?.into_owned();
            let Array::Sparse(table) = own else { return Ok((key, Array::Dense(values))) };
            let entries = Entries { rows: Rows::from_ascending(ids), values };
            Ok((key, Array::Sparse(Sparse::from_entries(table.format(), table.shape(), entries)?)))
        };
        self.0.into_iter().map(finish).collect()
    }
}

impl Transfer for Broadcast {
    fn arrays(&self) -> (Vec<Dense>, Vec<Dense>) {
        (Vec::new(), self.0.iter().map(|value| value.on_host.clone()).collect())
    }

    fn run(&mut self, communicator: &Communicator, _: Vec<&[u8]>, outputs: Vec<&mut [u8]>) {
        for (value, bytes) in self.0.iter_mut().zip(outputs) {
            communicator.broadcast(0, cast_slice_mut(&mut value.ids));
            communicator.broadcast(0, bytes);
        }
    }
}
