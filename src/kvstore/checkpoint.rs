//! Saves and loads all that a store holds. Each array is written as it lies in memory, so none is copied first.

use std::collections::{BTreeMap, HashMap};
use std::ffi::CString;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use serde::{Deserialize, Serialize};

use super::entry::{Entry, State, Value};
use super::keys::Keys;
use super::packed::Packed;
use super::slots::Slots;
use super::state_file::{MASTER, name_of};
use super::update::Policy;
use super::{Key, KvStore, UpdateConfig, try_rcu};
use crate::collective::Checksum;
use crate::context::Context;
use crate::error::{Result, ensure, error};
use crate::io::arrays::{self, FileFormat, Reader, Settings};
use crate::io::checkpoint::{self, Description};
use crate::io::display_path;
use crate::layout::{Dims, Tuple, check_rank};
use crate::lock::Reentry;
use crate::ndarray::sparse::{Entries, Format, array_of, listed_rows};
use crate::ndarray::{Array, Dense, NDArray, Sparse, StorageType};
use crate::optimizer::{Optimizer, Recipe, state_named};

const VALUE: &str = "value";

#[derive(Serialize, Deserialize)]
struct StoreDescription {
    /// In the order of their init.
    keys: Vec<KeyDescription>,
    /// The latest optimizer, which an updater may have replaced.
    optimizer: Option<Recipe>,
    is_optimizer_in_use: bool,
}

impl Description for StoreDescription {
    const KIND: &str = "store";
}

#[derive(Serialize, Deserialize)]
struct KeyDescription {
    key: Key,
    shape: Vec<i64>,
    storage_type: i32,
    state: Option<StateDescription>,
    has_master: bool,
    /// For each of the key's arrays that lacks rows, the array that lists its rows. Several may share one.
    rows: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
struct StateDescription {
    steps: u64,
    names: Vec<String>,
}

/// Describes a key, and adds its arrays to `file`. The key's queued steps must have finished.
fn describe(entry: &Entry, file: &mut Vec<(CString, NDArray)>) -> Result<KeyDescription> {
    let (value, state, master) = (entry.value(), entry.state.load_full(), entry.master.load_full());
    let weight = value.to_packed()?;
    let states = state.iter().flat_map(|state| state.names.iter().copied().zip(&state.arrays));
    let (mut rows, mut lists) = (BTreeMap::new(), HashMap::new());
    for (name, array) in [(VALUE, &weight)].into_iter().chain(states).chain(master.as_deref().map(|it| (MASTER, it))) {
        file.push((name_of(&entry.key, name)?, array.used()?.into()));
        let Some(slots) = &array.slots else { continue };
        let own_list = format!("{name}_rows");
        let list = lists.entry(Arc::as_ptr(slots)).or_insert(own_list.clone());
        if *list == own_list {
            file.push((name_of(&entry.key, list)?, array_of(&slots.rows()?, Context::CPU)?.into()));
        }
        rows.insert(name.into(), list.clone());
    }
    let state = state.map(|state| StateDescription {
        steps: state.steps.load(Relaxed),
        names: state.names.iter().map(|&name| name.into()).collect(),
    });
    let (key, shape, storage_type) = (entry.key.clone(), entry.shape.to_vec(), value.storage_type() as i32);
    Ok(KeyDescription { key, shape, storage_type, state, has_master: master.is_some(), rows })
}

/// What a checkpoint holds, checked and in memory.
struct Loaded {
    entries: Vec<Entry>,
    optimizer: Option<Arc<Optimizer>>,
    is_optimizer_in_use: bool,
    /// 0 unless the store is distributed.
    checksum: u64,
}

impl KvStore {
    /// Other threads' updates wait during the save, so the file is consistent.
    pub fn save_checkpoint(&self, path: &Path) -> Result<()> {
        let all_arrays = || self.keys.load().entries().into_iter().flat_map(Entry::arrays).collect();
        let _guard = self.update_lock.acquire_when_readable(Reentry::Refused, all_arrays)?;
        let (keys, config, mut file) = (self.keys.load_full(), self.config.load_full(), Vec::new());
        let description = StoreDescription {
            keys: keys.entries().into_iter().map(|entry| describe(entry, &mut file)).collect::<Result<_>>()?,
            optimizer: config.last_optimizer.as_ref().map(|optimizer| optimizer.recipe.clone()),
            is_optimizer_in_use: matches!(config.policy, Policy::Optimizer(_)),
        };
        let named = Vec::from_iter(file.iter().map(|(name, array)| (Some(&**name), array.clone())));
        let (format, metadata) = (FileFormat::Safetensors, description.to_metadata());
        arrays::save_with(path, &named, &Settings { format, is_numpy_shape: false, metadata })
    }

    /// Every rank reads the file, and the ranks then check that they have read the same.
    pub fn load_checkpoint(&self, path: Result<&Path>) -> Result<()> {
        let loaded = path.and_then(|path| {
            let (reader, description) = checkpoint::open(path)?;
            self.read(&reader, description).map_err(|error| error.about(display_path(path)))
        });
        self.run_collective(loaded, |loaded| {
            self.group.agree_on_checkpoint(loaded.as_ref().map(|loaded| loaded.checksum).map_err(Clone::clone))?;
            let Loaded { entries, optimizer, is_optimizer_in_use, .. } = loaded?;
            self.group.finish_or_leave(|| {
                let _guard = self.update_lock.acquire(Reentry::Refused)?;
                try_rcu(&self.keys, |before| before.replaced_by(&entries))?;
                self.config.rcu(|before| match (&optimizer, &before.policy) {
                    (Some(saved), _) if is_optimizer_in_use => UpdateConfig::of_optimizer(saved.clone()),
                    (_, Policy::Optimizer(own)) => UpdateConfig::of_optimizer(own.clone()),
                    (saved, policy) => UpdateConfig { policy: policy.clone(), last_optimizer: saved.clone() },
                });
                self.loaded_state.store(0, Relaxed);
                Ok(())
            })
        })
    }

    fn read(&self, reader: &Reader, description: StoreDescription) -> Result<Loaded> {
        let optimizer = description.optimizer.as_ref().map(|recipe| Self::supported(recipe.build()?)).transpose()?;
        let names = reader.entries().map(|(entry, _)| entry.name.clone().unwrap_or_default());
        let mut file = File { reader, indices: names.zip(0..).collect(), checksum: None };
        if self.is_distributed() {
            file.checksum.insert(Checksum::default()).add(description.to_json());
        }
        let read_key = |it: &KeyDescription| file.key(it).map_err(|error| error.about(format_args!("key {}", it.key)));
        let entries = description.keys.iter().map(read_key).collect::<Result<Vec<_>>>()?;
        Keys::replaced_by(&self.keys.load(), &entries)?;
        let checksum = file.checksum.map_or(0, |checksum| checksum.finish());
        Ok(Loaded { entries, optimizer, is_optimizer_in_use: description.is_optimizer_in_use, checksum })
    }
}

struct File<'a> {
    reader: &'a Reader<'a>,
    indices: HashMap<CString, usize>,
    /// Of all that has been read.
    checksum: Option<Checksum>,
}

impl File<'_> {
    fn array(&mut self, key: &Key, name: &str) -> Result<Dense> {
        let name = name_of(key, name)?;
        let array = self.reader.read(*self.indices.get(&name).ok_or_else(|| checkpoint::missing(&name))?)?;
        self.checksum.iter_mut().try_for_each(|checksum| checksum.add_dense(array.dense()?))?;
        array.dense().cloned()
    }

    fn key(&mut self, description: &KeyDescription) -> Result<Entry> {
        let KeyDescription { key, shape, storage_type, state, has_master, rows } = description;
        check_rank(shape.len() as i64)?;
        let is_dense = *storage_type == StorageType::Dense as i32;
        let format = (!is_dense).then(|| Format::from_flag(*storage_type)).transpose()?;
        ensure!(!is_dense || !rows.contains_key(VALUE), Format, "it is dense, but lacks rows");
        let mut lists = HashMap::new();
        // A state is row-sparse or dense, whatever the value is.
        let mut read = |name: &str, format: Option<Format>| {
            let (data, list) = (self.array(key, name)?, rows.get(name));
            let (mut slots, mut expected) = (None, Dims::from(&shape[..]));
            if let Some(format) = format.or(list.map(|_| Format::RowSparse)) {
                format.check(shape, data.scalar()?)?;
                let bound = format.table_rows(shape);
                if let Some(list) = list {
                    let listed = match lists.get(&(list, bound)) {
                        Some(shared) => Arc::clone(shared),
                        None => Arc::new(Slots::of_rows(listed_rows(&self.array(key, list)?, bound)?)?),
                    };
                    lists.insert((list, bound), listed.clone());
                    slots = Some(listed);
                }
                expected = format.values_shape(shape, slots.as_ref().map_or(bound as usize, |slots| slots.len()));
            }
            let (found, expected) = (Tuple(data.shape()), Tuple(&expected));
            ensure!(found.0 == expected.0, Format, "its {name} has shape {found}, but it must have {expected}");
            Ok(Packed { slots, data })
        };
        let value = match (read(VALUE, format)?, format) {
            (Packed { slots: None, data }, Some(format)) => {
                Array::Sparse(Sparse::from_entries(format, shape, Entries::whole(data))?).into()
            }
            (packed @ Packed { slots: Some(_), .. }, Some(Format::RowSparse)) => Value::Packed(packed),
            (packed, format) => packed.to_array(format.unwrap_or(Format::RowSparse), shape)?.into(),
        };
        let entry = Entry::new(key.clone(), 0, shape, value)?;
        let mut read_state = |name: &str| {
            let (array, wanted) = (read(name, None)?, entry.state_scalar());
            ensure!(array.data.dtype() == wanted.into(), Format, "its {name} must have dtype {wanted}");
            Ok(array)
        };
        if let Some(StateDescription { steps, names }) = state {
            let names = state_named(names).ok_or_else(|| error!(Format, "no optimizer has the state {names:?}"))?;
            let arrays = names.iter().map(|name| read_state(name)).collect::<Result<_>>()?;
            entry.state.store(Some(Arc::new(State { steps: Arc::new((*steps).into()), names, arrays })));
        }
        entry
            .master
            .store((*has_master && entry.needs_master()).then(|| read_state(MASTER)).transpose()?.map(Arc::new));
        Ok(entry)
    }
}
