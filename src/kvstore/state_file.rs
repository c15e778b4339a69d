//! Saves and loads an optimizer's state, as a file of arrays named `<key>:<state>`.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::entry::{Entry, State};
use super::packed::Packed;
use super::update::Policy;
use super::{Key, KvStore};
use crate::collective::Checksum;
use crate::context::Context;
use crate::dtype::Scalar;
use crate::error::{Result, bail, ensure, error};
use crate::io::Source;
use crate::io::arrays::{self, FileFormat, Reader};
use crate::kernels::Element;
use crate::kernels::sparse::Ids;
use crate::lock::Reentry;
use crate::ndarray::sparse::{Entries, Format};
use crate::ndarray::{Array, Dense, NDArray, Sparse, StorageType, compute_now};
use crate::ops::launch;
use crate::optimizer::Optimizer;

/// The name of an int64 array of one element: how many steps the key has had.
const STEPS: &str = "steps";

/// The name of [`Entry::master`].
pub const MASTER: &str = "master";

pub fn name_of(key: &Key, array: &str) -> Result<CString> {
    let name = match key {
        Key::Integer(number) => format!("{number}:{array}"),
        Key::String(name) => format!("{name}:{array}"),
    };
    CString::new(name).map_err(|_| error!(Format, "the name of key {key} or of its array has a NUL"))
}

/// All that a file holds for one key.
struct KeyState {
    state: Option<Arc<State>>,
    master: Option<Arc<Packed>>,
}

impl KeyState {
    /// The arrays to save, with their names. The key's queued steps must have finished.
    fn arrays(&self) -> Result<Vec<(&'static str, Packed)>> {
        let mut arrays = Vec::new();
        if let Some(state) = &self.state {
            let data = Dense::empty(&[1], Scalar::Int64, Context::CPU)?;
            launch::fill(Element::new(state.steps.load(Relaxed)), &data)?;
            let steps = Packed { slots: None, data };
            arrays.extend(state.names.iter().copied().zip(state.arrays.clone()).chain([(STEPS, steps)]));
        }
        arrays.extend(self.master.as_deref().map(|master| (MASTER, master.clone())));
        Ok(arrays)
    }
}

impl KvStore {
    fn optimizer(&self) -> Result<Arc<Optimizer>> {
        match &self.config.load().policy {
            Policy::Optimizer(optimizer) => Ok(optimizer.clone()),
            _ => bail!(Value, "the store has no optimizer; set one first"),
        }
    }

    /// Other threads' steps wait during the save, so the file is consistent. State that lacks rows is row-sparse there.
    pub fn save_optimizer_states(&self, path: &Path) -> Result<()> {
        let optimizer = self.optimizer()?;
        let arrays_with_state = || {
            let keys = self.keys.load_full();
            let has_state = |entry: &&Entry| entry.state.load().is_some() || entry.master.load().is_some();
            keys.entries().into_iter().filter(has_state).flat_map(Entry::arrays).collect()
        };
        let _guard = self.update_lock.acquire_when_readable(Reentry::Refused, arrays_with_state)?;
        let mut named = Vec::new();
        for entry in self.keys.load_full().entries() {
            let state = KeyState { state: entry.state_for(&optimizer), master: entry.master.load_full() };
            for (name, array) in state.arrays()? {
                named.push((name_of(&entry.key, name)?, array.to_array(Format::RowSparse, &entry.shape)?));
            }
        }
        // The format cannot hold a scalar beside a sparse array, so the scalar then gets an axis.
        let has_sparse = named.iter().any(|(_, array)| matches!(array, Array::Sparse(_)));
        let storable = |array: &Array| match array {
            Array::Dense(scalar) if has_sparse && scalar.shape().is_empty() => scalar.reshape(&[1]).map(NDArray::from),
            _ => Ok(array.clone().into()),
        };
        let named =
            named.iter().map(|(name, array)| Ok((Some(&**name), storable(array)?))).collect::<Result<Vec<_>>>()?;
        arrays::save(path, FileFormat::Params, &named, false)
    }

    /// A key that the file lacks starts afresh.
    pub fn load_optimizer_states(&self, path: &Path) -> Result<()> {
        let (optimizer, keys, reader) = (self.optimizer()?, self.keys.load_full(), Reader::new(Source::open(path)?)?);
        let names = reader.entries().map(|(listed, _)| listed.name.clone().unwrap_or_default());
        let mut file = RemainingArrays { indices: names.zip(0..).collect(), reader: &reader };
        let entries = keys.entries();
        let loaded = entries.iter().map(|entry| file.take_key(entry, &optimizer)).collect::<Result<Vec<_>>>()?;
        if let Some(name) = file.indices.keys().next() {
            bail!(Key, "the file has {name:?}, which is no state of this store's keys and optimizer");
        }
        let checksum = if self.is_distributed() { checksum_of(&loaded)? } else { 0 };
        let _guard = self.update_lock.acquire(Reentry::Refused)?;
        for (entry, KeyState { state, master }) in entries.iter().zip(loaded) {
            entry.state.store(state);
            entry.master.store(master);
        }
        self.loaded_state.store(checksum, Relaxed);
        Ok(())
    }
}

/// The checksum of a loaded state. It is never 0, which means that no state was loaded.
fn checksum_of(keys: &[KeyState]) -> Result<u64> {
    let mut checksum = Checksum::default();
    for (number, key) in keys.iter().enumerate() {
        for (name, array) in key.arrays()? {
            checksum.add((number, name));
            array.add_to(&mut checksum)?;
        }
    }
    Ok(checksum.finish().max(1))
}

/// The arrays of a file that have not been matched to a key yet.
struct RemainingArrays<'a> {
    reader: &'a Reader<'a>,
    indices: BTreeMap<CString, usize>,
}

impl RemainingArrays<'_> {
    fn take(&mut self, name: &CString) -> Result<Array> {
        let missing = || error!(Key, "the file has no {name:?}; was it saved with another optimizer?");
        self.reader.read(self.indices.remove(name).ok_or_else(missing)?)?.array().cloned()
    }

    /// Takes a key's state array, made contiguous and of the state's dtype. The file may hold it in the key's dtype,
    /// and may hold all rows of a key that lacks some.
    fn take_like(&mut self, entry: &Entry, state: &str) -> Result<Packed> {
        let (name, scalar) = (name_of(&entry.key, state)?, entry.state_scalar());
        let array = match self.take(&name)? {
            Array::Dense(one) if entry.shape.is_empty() && one.shape() == [1] => Array::Dense(one.reshape(&[])?),
            array => array,
        };
        let stored_as = if array.dtype() == scalar.into() { scalar } else { entry.scalar };
        entry.check_like(&array, stored_as, format_args!("the file's {name:?}"))?;
        ensure!(array.storage_type() != StorageType::Csr, Type, "the file's {name:?} is csr");
        let Packed { slots, data } = match &array {
            Array::Dense(all) if entry.value().storage_type() == StorageType::RowSparse && !entry.has_all_rows() => {
                let rows = Sparse::from_entries(Format::RowSparse, &entry.shape, Entries::nonzero(all, Context::CPU)?)?;
                Packed::of(&Array::Sparse(rows))?
            }
            _ => Packed::of(&array)?,
        };
        if stored_as == scalar && data.layout().is_contiguous() {
            return Ok(Packed { slots, data });
        }
        let converted = Dense::empty(data.shape(), scalar, Context::CPU)?;
        launch::copy(&data, &converted)?;
        Ok(Packed { slots, data: converted })
    }

    fn take_key(&mut self, entry: &Entry, optimizer: &Optimizer) -> Result<KeyState> {
        let has_master = entry.needs_master() && self.indices.contains_key(&name_of(&entry.key, MASTER)?);
        let master = has_master.then(|| self.take_like(entry, MASTER).map(Arc::new)).transpose()?;
        let (counter, names) = (name_of(&entry.key, STEPS)?, optimizer.state_names);
        if !self.indices.contains_key(&counter) {
            return Ok(KeyState { state: None, master });
        }
        let steps = read_count(&self.take(&counter)?).map_err(|error| error.about(format_args!("{counter:?}")))?;
        let arrays = names.iter().map(|state| self.take_like(entry, state)).collect::<Result<_>>()?;
        Ok(KeyState { state: Some(Arc::new(State { steps: Arc::new(steps.into()), names, arrays })), master })
    }
}

fn read_count(array: &Array) -> Result<u64> {
    let array = array.dense()?;
    ensure!(array.layout().size() == 1, Format, "it must be one number");
    Ok(compute_now(&[array], &[], |views, _| Ids { view: views[0], bound: i64::MAX, noun: "step count" }.list())?[0]
        as u64)
}
