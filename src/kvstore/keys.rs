//! A store's keys, and the check of a call's arrays against the keys' shapes and dtypes.

use std::fmt::{self, Display};
use std::sync::Arc;

use rpds::HashTrieMapSync;
use serde::{Deserialize, Serialize};

use super::Pairs;
use super::entry::Entry;
use crate::error::{Result, bail, ensure, error};
use crate::layout::Tuple;
use crate::ndarray::Array;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Key {
    Integer(i32),
    String(Arc<str>),
}

impl Key {
    fn kind(&self) -> &'static str {
        match self {
            Self::Integer(_) => "integers",
            Self::String(_) => "strings",
        }
    }
}

impl Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(number) => number.fmt(f),
            Self::String(name) => write!(f, "{name:?}"),
        }
    }
}

/// An immutable snapshot of the keys. The map is persistent, so an init does not copy it.
#[derive(Clone, Default)]
pub struct Keys(HashTrieMapSync<Key, Arc<Entry>>);

/// An array that a call names, checked against its key.
pub struct CheckedArray {
    pub entry: Arc<Entry>,
    pub array: Array,
    pub label: Label,
}

/// How an error names one of a call's arrays: "value" or "output", its position and its key.
pub struct Label(&'static str, usize, Key);

impl Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} for key {}", self.0, self.1, self.2)
    }
}

impl Keys {
    /// A snapshot with `values` added as new keys. Their entries share the memory of `values`.
    pub fn with(&self, values: &Pairs) -> Result<Self> {
        let mut keys = self.clone();
        for (key, value) in values {
            keys.check_kind(key)?;
            ensure!(!keys.0.contains_key(key), Key, "key {key} is already initialized; push to change its value");
            let entry = Entry::new(key.clone(), keys.0.size(), value.shape(), value.clone().into())?;
            keys.0.insert_mut(key.clone(), Arc::new(entry));
        }
        Ok(keys)
    }

    /// A snapshot of the `saved` entries, among which each of these keys must be. Those keep their numbers.
    pub fn replaced_by(&self, saved: &[Entry]) -> Result<Self> {
        let (mut keys, mut new_numbers) = (Self::default(), self.0.size()..);
        for entry @ Entry { key, shape, scalar, .. } in saved {
            keys.check_kind(key)?;
            ensure!(!keys.0.contains_key(key), Format, "key {key} is listed twice");
            let own = self.0.get(key);
            if let Some(own) = own.filter(|own| (&own.shape, own.scalar) != (shape, *scalar)) {
                let (found, held) =
                    (format!("{} {scalar}", Tuple(shape)), format!("{} {}", Tuple(&own.shape), own.scalar));
                bail!(Value, "key {key} was saved as {found}, but the store holds it as {held}");
            }
            let number = own.map(|own| own.number).or_else(|| new_numbers.next()).unwrap_or_default();
            keys.0.insert_mut(key.clone(), Arc::new(entry.numbered(number)));
        }
        match self.entries().into_iter().find(|own| !keys.0.contains_key(&own.key)) {
            Some(own) => {
                bail!(Key, "the checkpoint lacks the store's key {}; load it first, and init that key after", own.key)
            }
            None => Ok(keys),
        }
    }

    fn check_kind(&self, key: &Key) -> Result<()> {
        let kind = self.0.keys().next().map_or(key.kind(), Key::kind);
        ensure!(kind == key.kind(), Key, "the key is {key}, but this store's keys are {kind}; they cannot be mixed");
        Ok(())
    }

    fn find(&self, key: &Key) -> Result<&Arc<Entry>> {
        self.0.get(key).ok_or_else(|| {
            self.check_kind(key).err().unwrap_or_else(|| error!(Key, "key {key} is unknown; init it first"))
        })
    }

    /// All entries, in the order of their init.
    pub fn entries(&self) -> Vec<&Entry> {
        let mut entries: Vec<_> = self.0.values().map(|entry| &**entry).collect();
        entries.sort_unstable_by_key(|entry| entry.number);
        entries
    }

    pub fn check(&self, role: &'static str, position: usize, (key, array): (Key, Array)) -> Result<CheckedArray> {
        let (entry, label) = (self.find(&key)?.clone(), Label(role, position, key));
        entry.check_like(&array, entry.scalar, &label)?;
        Ok(CheckedArray { entry, array, label })
    }

    /// Checks a pull's outputs. With `ignore_sparse`, the sparse ones are left out of the result.
    pub fn outputs(&self, outputs: Pairs, ignore_sparse: bool) -> Result<Vec<CheckedArray>> {
        let mut checked = Vec::with_capacity(outputs.len());
        for (position, pair) in outputs.into_iter().enumerate() {
            if ignore_sparse && matches!(pair.1, Array::Sparse(_)) {
                self.find(&pair.0)?;
                continue;
            }
            let output = self.check("output", position, pair)?;
            if let Array::Dense(dense) = &output.array {
                dense.check_writable().map_err(|error| error.about(&output.label))?;
            }
            checked.push(output);
        }
        Ok(checked)
    }
}
