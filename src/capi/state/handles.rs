//! Lists the live handles, each with what it stands for and, if that was kept, where it was made.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use crate::capi::tables::{ARRAYS, live_handles};
use crate::dlpack;
use crate::engine::{self, VarKey};
use crate::handle::{Handle, Kind};
use crate::layout::Tuple;
use crate::ndarray::Array;
use crate::observe::origins::{self, Origin};
use crate::platform::{printable, warn};

#[derive(Serialize)]
pub struct LiveHandle {
    pub handle: String,
    kind: &'static str,
    #[serde(flatten)]
    pub array: ArrayType,
    /// The size of the array's elements, or of a sparse array's stored values. Views and exports count theirs again.
    pub bytes: usize,
    /// The size of the memory that the handle keeps alive, which for a view is the whole storage.
    storage_bytes: usize,
    /// The address and the size of each storage.
    #[serde(skip)]
    storages: Vec<(usize, usize)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    origin: Option<Arc<Origin>>,
    #[serde(skip)]
    pub variables: Vec<VarKey>,
}

/// All fields are `None` for what is not an array, and for a none array.
#[derive(Serialize)]
pub struct ArrayType {
    shape: Option<Vec<i64>>,
    dtype: Option<String>,
    context: Option<String>,
    storage_type: Option<String>,
}

impl ArrayType {
    pub const NONE: Self = Self { shape: None, dtype: None, context: None, storage_type: None };
}

impl LiveHandle {
    fn describe(&mut self, array: &Array) {
        self.array = ArrayType {
            shape: Some(array.shape().into()),
            dtype: Some(array.dtype().to_string()),
            context: Some(array.context().to_string()),
            storage_type: Some(array.storage_type().to_string()),
        };
        let bits = usize::from(array.dtype().bits()) * usize::from(array.dtype().lanes());
        self.bytes = array.values().layout().size().saturating_mul(bits).div_ceil(8);
        let _ = array.try_for_each_part(|part| {
            let storage = &**part.storage();
            self.variables.push(storage.var().key());
            self.storages.push((std::ptr::from_ref(storage).addr(), storage.range().len()));
            self.storage_bytes = self.storage_bytes.saturating_add(storage.range().len());
            Ok(())
        });
    }

    /// Returns `None` if the handle has just been freed.
    fn of(handle: Handle) -> Option<Self> {
        let (kind, array) = match handle.kind()? {
            Kind::Array => ("array", Some(ARRAYS.get(handle).ok()?)),
            Kind::Export => ("export", Some(dlpack::exported_array(handle).ok()?)),
            Kind::KvStore => ("kvstore", None),
            Kind::Table => ("table", None),
            Kind::TableLookup => ("table_lookup", None),
            Kind::RecordReader => ("record_reader", None),
            Kind::RecordWriter => ("record_writer", None),
            Kind::FileReader => ("file_reader", None),
            Kind::FileWriter => ("file_writer", None),
            Kind::ProfilerObject => ("profiler_object", None),
            Kind::Model => ("model", None),
            Kind::Predictor => ("predictor", None),
            Kind::ArrayList => ("array_list", None),
            Kind::Symbol => ("symbol", None),
            Kind::Executor => ("executor", None),
            Kind::CachedOp => ("cached_op", None),
            Kind::Iterator => ("iterator", None),
            Kind::Variable | Kind::Operator | Kind::IteratorCreator | Kind::Storage | Kind::ProfilerDomain => {
                return None;
            }
        };
        let (origin, storages, variables) = (origins::of(handle.slot()), Vec::new(), Vec::new());
        let mut live = Self {
            handle: handle.to_string(),
            kind,
            array: ArrayType::NONE,
            bytes: 0,
            storage_bytes: 0,
            storages,
            origin,
            variables,
        };
        array.as_deref().and_then(|array| array.get()).inspect(|array| live.describe(array));
        Some(live)
    }

    fn summary(&self) -> String {
        match &self.array {
            ArrayType { shape: Some(shape), dtype: Some(dtype), context: Some(context), .. } => {
                format!("{} {} {dtype} on {context}", self.kind, Tuple(shape))
            }
            _ => self.kind.into(),
        }
    }
}

pub fn list() -> Vec<LiveHandle> {
    live_handles().filter_map(LiveHandle::of).collect()
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Prints the live handles, grouped by where they were made with the most bytes first, and the unfinished operations.
pub fn report_leaks() {
    const LISTED_OPERATIONS: usize = 10;
    let (handles, mut by_origin) = (list(), BTreeMap::<_, Vec<_>>::new());
    // A forked child has no origins for what it inherited, which is its parent's to free.
    for live in &handles {
        live.origin.iter().for_each(|origin| by_origin.entry(&**origin).or_default().push(live));
    }
    let bytes = |group: &[&LiveHandle]| {
        let storages: BTreeMap<_, _> = group.iter().flat_map(|live| live.storages.iter().copied()).collect();
        storages.into_values().fold(0, usize::saturating_add)
    };
    let mut groups: Vec<_> = by_origin.into_iter().collect();
    groups.sort_by_cached_key(|(_, group)| std::cmp::Reverse(bytes(group)));
    for (Origin { function, stack }, group) in groups {
        let (count, size, first) = (counted(group.len(), "handle"), counted(bytes(&group), "byte"), group[0].summary());
        let such_as = if group.len() > 1 { "such as " } else { "" };
        let stack: String = stack.iter().map(|frame| format!("\n    in {}", printable(frame))).collect();
        warn(format_args!("live at exit: {count} on {size}, {such_as}{first}, made by {function}{stack}"));
    }
    let operations = engine::operations();
    for operation in operations.iter().take(LISTED_OPERATIONS) {
        warn(format_args!("live at exit: the operation {:?}, which {}", operation.label.name.text(), operation.stage));
    }
    if operations.len() > LISTED_OPERATIONS {
        warn(format_args!("live at exit: {}", counted(operations.len() - LISTED_OPERATIONS, "later operation")));
    }
}
