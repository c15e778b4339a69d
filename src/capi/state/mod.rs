//! Describes what the library holds: as JSON on request, and as a list of leaks at exit.

mod handles;

use std::collections::HashMap;
use std::ffi::{c_char, c_int};

use serde::Serialize;

use super::args::OutPtr;
use super::errors::guard_as;
use super::returned::{keep_text, result_buffer};
use crate::device::cuda::{self, PoolUsage, Space};
use crate::device::host;
use crate::engine::{self, Access, Stage, VarKey};
use crate::observe::{Category, waits};
use crate::platform::CoarseInstant;
pub use handles::report_leaks;
use handles::{ArrayType, LiveHandle};

#[derive(Serialize)]
struct Operation<'a> {
    id: u64,
    name: String,
    stage: Stage,
    age: f64,
    waits_for: Vec<u64>,
    arrays: Vec<Operand<'a>>,
}

/// An array of an operation. The engine knows only its storage, so it is described by the largest live array there.
#[derive(Serialize)]
struct Operand<'a> {
    access: Access,
    handle: Option<&'a str>,
    #[serde(flatten)]
    array: &'a ArrayType,
}

#[derive(Serialize)]
struct Wait {
    thread: i32,
    age: f64,
    cause: String,
}

#[derive(Serialize)]
struct Pool {
    context: String,
    #[serde(flatten)]
    usage: PoolUsage,
}

fn seconds_since(start: CoarseInstant) -> f64 {
    start.elapsed().as_millis() as f64 / 1000.0
}

fn operation<'a>(operation: engine::Operation, holders: &HashMap<VarKey, &'a LiveHandle>) -> Operation<'a> {
    static FREED: ArrayType = ArrayType::NONE;
    let engine::Operation { id, label, stage, variables, waits_for } = operation;
    let operand = |(key, access)| match holders.get(&key) {
        Some(live) => Operand { access, handle: Some(&live.handle), array: &live.array },
        None => Operand { access, handle: None, array: &FREED },
    };
    let arrays = variables.into_iter().map(operand).collect();
    Operation { id, name: label.name.text().into(), stage, age: seconds_since(label.since), waits_for, arrays }
}

fn pools() -> impl Iterator<Item = Pool> {
    let usage = PoolUsage { bytes: host::pooled_bytes(), exported_bytes: 0, bound: Some(host::pool_bound()) };
    let on_gpus = [("gpu", Space::Device), ("cpu_pinned", Space::Pinned)].into_iter().flat_map(|(name, space)| {
        cuda::pool_usage(space).map(move |(id, usage)| Pool { context: format!("{name}({id})"), usage })
    });
    [Pool { context: "cpu".into(), usage }].into_iter().chain(on_gpus)
}

/// Writes a member whose value is a list, with each item on its own line so that people can read it as it is.
fn write_list(json: &mut Vec<u8>, key: &str, items: impl Iterator<Item = impl Serialize>) {
    json.extend(format!("{}\n\"{key}\": [", if json.is_empty() { "{" } else { "," }).bytes());
    for (index, item) in items.enumerate() {
        json.extend(if index == 0 { "\n  " } else { ",\n  " }.bytes());
        serde_json::to_writer(&mut *json, &item).expect("every key is text");
    }
    json.push(b']');
}

fn state() -> Vec<u8> {
    let (operations, handles) = (engine::operations(), handles::list());
    let mut by_size: Vec<_> = handles.iter().rev().collect();
    by_size.sort_by_key(|live| live.bytes);
    let holders = by_size.into_iter().flat_map(|live| live.variables.iter().map(move |key| (*key, live))).collect();
    let wait = |(id, cause): (waits::WaitId, String)| Wait { thread: id.thread, age: seconds_since(id.since), cause };

    let mut json = Vec::new();
    write_list(&mut json, "operations", operations.into_iter().map(|each| operation(each, &holders)));
    write_list(&mut json, "waits", waits::list(&|_| true).into_iter().map(wait));
    write_list(&mut json, "handles", handles.iter());
    write_list(&mut json, "pools", pools());
    json.extend(b"\n}\n");
    json
}

/// Describes the library's state as a JSON object. It waits for nothing, so it works while other threads hang.
///
/// The members are `operations`, the unfinished work; `waits`, the blocked threads; `handles`, all that is yet to be
/// freed; and `pools`. docs/debugging.md gives their fields. The text is valid until this thread calls this again.
#[unsafe(no_mangle)]
pub extern "C" fn MXDumpState(json: OutPtr<*const c_char>) -> c_int {
    guard_as(Category::Profiler, || json.set_with("json", || keep_text(result_buffer!(), state())))
}
