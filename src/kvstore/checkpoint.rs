//! An optimizer's state in a file, as arrays named `<key>:<state>`.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::path::Path;
use std::sync::Arc;

use super::entry::Entry;
use super::optimizer::State;
use super::update::Policy;
use super::{Key, KvStore, Optimizer};
use crate::context::Context;
use crate::dtype::Scalar;
use crate::error::{Result, bail, ensure, error};
use crate::io::Source;
use crate::io::arrays::{self, FileFormat, Reader};
use crate::kernels::Element;
use crate::kernels::sparse::Ids;
use crate::ndarray::{Array, Dense, NDArray, compute_now};
use crate::ops::launch;

/// The name of an int64 array of one element: how many steps the key has had.
const STEPS: &str = "steps";

fn name_of(entry: &Entry, state: &str) -> CString {
    let name = match &entry.key {
        Key::Integer(number) => format!("{number}:{state}"),
        Key::String(name) => format!("{name}:{state}"),
    };
    CString::new(name).expect("the key came from a C string")
}

impl KvStore {
    fn optimizer(&self) -> Result<Optimizer> {
        match **self.policy.load() {
            Policy::Optimizer(optimizer) => Ok(optimizer),
            _ => bail!(Value, "the store has no optimizer; set one first"),
        }
    }

    /// Other threads' steps wait meanwhile, so the file holds one moment without a second copy in memory.
    pub fn save_optimizer_states(&self, path: &Path) -> Result<()> {
        let optimizer = self.optimizer()?;
        self.turnstile.pass(|| {
            let mut named = Vec::new();
            for entry in self.keys.load_full().entries() {
                let Some(state) = optimizer.state_of(entry) else { continue };
                let steps = Dense::empty(&[1], Scalar::Int64, Context::CPU)?;
                launch::fill(Element::new(state.steps), &steps)?;
                let arrays = state.names.iter().zip(&state.arrays).chain([(&STEPS, &steps)]);
                named.extend(arrays.map(|(name, array)| (name_of(entry, name), NDArray::from(array.clone()))));
            }
            let named: Vec<_> = named.iter().map(|(name, array)| (Some(&**name), array.clone())).collect();
            arrays::save(path, FileFormat::Params, &named, false)
        })
    }

    /// A key that the file lacks starts afresh.
    pub fn load_optimizer_states(&self, path: &Path) -> Result<()> {
        let (optimizer, keys, reader) = (self.optimizer()?, self.keys.load_full(), Reader::new(Source::open(path)?)?);
        let names = reader.entries().map(|(listed, _)| listed.name.clone().unwrap_or_default());
        let mut file = Unread { places: names.zip(0..).collect(), reader: &reader };
        let entries = keys.entries();
        let states = entries.iter().map(|entry| file.state(entry, &optimizer)).collect::<Result<Vec<_>>>()?;
        if let Some(name) = file.places.keys().next() {
            bail!(Key, "the file has {name:?}, which is no state of this store's keys and optimizer");
        }
        self.turnstile.pass(|| entries.iter().zip(states).for_each(|(entry, state)| entry.state.store(state)));
        Ok(())
    }
}

/// The arrays of a file that no key has claimed yet.
struct Unread<'a> {
    reader: &'a Reader<'a>,
    places: BTreeMap<CString, usize>,
}

impl Unread<'_> {
    fn take(&mut self, name: &CString) -> Result<Array> {
        let missing = || error!(Key, "the file has no {name:?}; was it saved with another optimizer?");
        self.reader.read(self.places.remove(name).ok_or_else(missing)?)?.array().cloned()
    }

    fn state(&mut self, entry: &Entry, optimizer: &Optimizer) -> Result<Option<Arc<State>>> {
        let (counter, names) = (name_of(entry, STEPS), optimizer.state_names());
        if !self.places.contains_key(&counter) {
            return Ok(None);
        }
        let steps = read_count(&self.take(&counter)?).map_err(|error| error.about(format_args!("{counter:?}")))?;
        let read = |state: &&str| {
            let name = name_of(entry, state);
            let array = self.take(&name)?;
            entry.check_like(&array, format_args!("the file's {name:?}"))?;
            array.dense().cloned()
        };
        Ok(Some(Arc::new(State { steps, names, arrays: names.iter().map(read).collect::<Result<_>>()? })))
    }
}

fn read_count(array: &Array) -> Result<u64> {
    let array = array.dense()?;
    ensure!(array.layout().size() == 1, Format, "it must be one number");
    Ok(compute_now(&[array], &[], |views, _| Ids { view: views[0], bound: i64::MAX, noun: "step count" }.list())?[0]
        as u64)
}
