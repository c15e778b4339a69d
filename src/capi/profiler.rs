//! MXNet's profiler functions.

use std::ffi::{c_char, c_int, c_void};

use super::args::{OutPtr, StrPtr, list};
use super::errors::guard_as;
use super::returned::{keep_text, result_buffer};
use super::types::KVStoreHandle;
use crate::error::{Result, bail, ensure};
use crate::handle::{Handle, Kind, declare_table};
use crate::observe::profiler::{self, Config, Counter, Format, Interval, Order, Scope, SortBy};
use crate::observe::{Category, nvtx};

/// A domain, task, frame, event or counter of the profiler.
pub type ProfileHandle = *mut c_void;

struct Domain(String);

enum Object {
    Interval(Interval),
    Counter(Counter),
}

declare_table!(static DOMAINS: Domain as ProfilerDomain);
declare_table!(static OBJECTS: Object as ProfilerObject);

/// Domains are left out, since they are never freed.
pub fn live_handles() -> impl Iterator<Item = Handle> {
    OBJECTS.live()
}

fn guard(body: impl FnOnce() -> Result<()>) -> c_int {
    guard_as(Category::Profiler, body)
}

fn text(text: StrPtr, name: &str) -> Result<String> {
    Ok(text.c_str(name)?.to_string_lossy().into())
}

fn check_process(profile_process: c_int) -> Result<()> {
    ensure!(profile_process == 0, Unsupported, "profile_process is {profile_process}, but there are no servers; use 0");
    Ok(())
}

/// # Safety
///
/// Each list must be NULL or have `count` items.
unsafe fn configure(count: c_int, keys: *const StrPtr, values: *const StrPtr) -> Result<()> {
    let mut settings = Vec::new();
    // SAFETY: this function requires it.
    for (&key, &value) in unsafe { list(keys, count, "keys")?.iter().zip(list(values, count, "vals")?) } {
        let key = key.to_str("a setting's key")?;
        settings.push((key, value.c_str(key)?));
    }
    profiler::configure(Config::parse(&settings)?)
}

fn set_state(state: c_int) -> Result<()> {
    match state {
        0 => profiler::stop(),
        1 => profiler::start(),
        _ => bail!(Value, "state is {state}; use 1 to run or 0 to stop"),
    }
}

/// Replaces the profiler's settings. One that is left out gets its default.
///
/// `filename` is the trace, "profile.json" by default, or empty to keep only statistics. `profile_imperative`,
/// `profile_memory` and `profile_api` say whether to record operators, the bytes in arrays, and every other C call.
/// Each is true by default, and if `profile_all` is. With `continuous_dump`, which is the default, the file is brought
/// up to date every `dump_period` seconds, 1 by default. `profile_symbolic` and `aggregate_stats` change nothing. With
/// `fresh`, which MXNet lacks, this call fails if the profiler is running, and otherwise clears the statistics.
///
/// The next start begins a new trace. While the profiler runs, only another `filename` does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXSetProfilerConfig(num_params: c_int, keys: *const StrPtr, vals: *const StrPtr) -> c_int {
    // SAFETY: each list is NULL or has `num_params` items.
    guard(|| unsafe { configure(num_params, keys, vals) })
}

/// Starts the profiler with 1, or stops it with 0. A start ends any pause. The first after `MXSetProfilerConfig`
/// creates the trace file, and later ones add to it.
///
/// Work that is pushed while the profiler runs is recorded whenever it runs, until the final dump.
#[unsafe(no_mangle)]
pub extern "C" fn MXSetProfilerState(state: c_int) -> c_int {
    guard(|| set_state(state))
}

/// Records nothing from a call with a nonzero `paused` until one with 0. Pauses do not nest.
#[unsafe(no_mangle)]
pub extern "C" fn MXProfilePause(paused: c_int) -> c_int {
    guard(|| {
        profiler::set_paused(paused != 0);
        Ok(())
    })
}

/// Brings the trace file up to date. With `finished`, it also stops the profiler and closes the trace, as exit does.
///
/// It does not wait for queued work, so call `MXNDArrayWaitAll` first.
#[unsafe(no_mangle)]
pub extern "C" fn MXDumpProfile(finished: c_int) -> c_int {
    guard(|| profiler::dump(finished != 0))
}

/// Gives the count and the times of each name that was recorded. With `reset`, it then forgets them.
///
/// `format` is 0 for a table or 1 for JSON. `sort_by` is 0 to 4, for the total, mean, least, greatest or count. The
/// text is valid until this thread calls this again.
#[unsafe(no_mangle)]
pub extern "C" fn MXAggregateProfileStatsPrint(
    out_str: OutPtr<*const c_char>,
    reset: c_int,
    format: c_int,
    sort_by: c_int,
    ascending: c_int,
) -> c_int {
    guard(|| {
        let Some(&format) = [Format::Table, Format::Json].get(format as usize) else {
            bail!(Value, "format is {format}; use 0 for a table or 1 for JSON")
        };
        let Some(&by) = [SortBy::Total, SortBy::Avg, SortBy::Min, SortBy::Max, SortBy::Count].get(sort_by as usize)
        else {
            bail!(Value, "sort_by is {sort_by}; use 0 to 4, for the total, mean, least, greatest or count")
        };
        let order = Order { by, is_ascending: ascending != 0 };
        out_str.set_with("out_str", || keep_text(result_buffer!(), profiler::statistics(format, order, reset != 0)))
    })
}

/// As `MXSetProfilerConfig`. The store is ignored, since there are no servers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXSetProcessProfilerConfig(
    num_params: c_int,
    keys: *const StrPtr,
    vals: *const StrPtr,
    #[expect(unused_variables)] kvstoreHandle: KVStoreHandle,
) -> c_int {
    // SAFETY: each list is NULL or has `num_params` items.
    guard(|| unsafe { configure(num_params, keys, vals) })
}

/// As `MXSetProfilerState`. `profile_process` must be 0, for this process, and the store is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn MXSetProcessProfilerState(
    state: c_int,
    profile_process: c_int,
    #[expect(unused_variables)] kvStoreHandle: KVStoreHandle,
) -> c_int {
    guard(|| check_process(profile_process).and_then(|()| set_state(state)))
}

/// As `MXProfilePause`, with the last two arguments of `MXSetProcessProfilerState`.
#[unsafe(no_mangle)]
pub extern "C" fn MXProcessProfilePause(
    paused: c_int,
    profile_process: c_int,
    #[expect(unused_variables)] kvStoreHandle: KVStoreHandle,
) -> c_int {
    guard(|| check_process(profile_process).map(|()| profiler::set_paused(paused != 0)))
}

/// As `MXDumpProfile`, with the last two arguments of `MXSetProcessProfilerState`.
#[unsafe(no_mangle)]
pub extern "C" fn MXDumpProcessProfile(
    finished: c_int,
    profile_process: c_int,
    #[expect(unused_variables)] kvStoreHandle: KVStoreHandle,
) -> c_int {
    guard(|| check_process(profile_process).and_then(|()| profiler::dump(finished != 0)))
}

/// Makes a domain: the category under which the program's own tasks, counters and markers appear. It is never freed.
#[unsafe(no_mangle)]
pub extern "C" fn MXProfileCreateDomain(domain: StrPtr, out: OutPtr<ProfileHandle>) -> c_int {
    guard(|| out.set_with("out", || DOMAINS.insert(Domain(text(domain, "domain")?))))
}

fn name_of(domain: ProfileHandle) -> Result<String> {
    Ok(DOMAINS.get(domain)?.0.clone())
}

fn new_interval(domain: String, name: String, out: OutPtr<ProfileHandle>) -> Result<()> {
    out.set_with("out", || OBJECTS.insert(Object::Interval(Interval::new(domain, name))))
}

/// Makes a task, which `MXProfileDurationStart` and `MXProfileDurationStop` time. Free it with
/// `MXProfileDestroyHandle`.
#[unsafe(no_mangle)]
pub extern "C" fn MXProfileCreateTask(domain: ProfileHandle, task_name: StrPtr, out: OutPtr<ProfileHandle>) -> c_int {
    guard(|| new_interval(name_of(domain)?, text(task_name, "task_name")?, out))
}

/// The same as `MXProfileCreateTask`.
#[unsafe(no_mangle)]
pub extern "C" fn MXProfileCreateFrame(domain: ProfileHandle, frame_name: StrPtr, out: OutPtr<ProfileHandle>) -> c_int {
    guard(|| new_interval(name_of(domain)?, text(frame_name, "frame_name")?, out))
}

/// As `MXProfileCreateTask`, in the category "event".
#[unsafe(no_mangle)]
pub extern "C" fn MXProfileCreateEvent(event_name: StrPtr, out: OutPtr<ProfileHandle>) -> c_int {
    guard(|| new_interval("event".into(), text(event_name, "event_name")?, out))
}

/// Makes a counter that starts at 0. Free it with `MXProfileDestroyHandle`.
#[unsafe(no_mangle)]
pub extern "C" fn MXProfileCreateCounter(
    domain: ProfileHandle,
    counter_name: StrPtr,
    out: OutPtr<ProfileHandle>,
) -> c_int {
    guard(|| {
        let counter = Counter::new(name_of(domain)?, text(counter_name, "counter_name")?);
        out.set_with("out", || OBJECTS.insert(Object::Counter(counter)))
    })
}

/// Frees a task, frame, event or counter. NULL and a domain are accepted, and nothing happens to them.
#[unsafe(no_mangle)]
pub extern "C" fn MXProfileDestroyHandle(frame_handle: ProfileHandle) -> c_int {
    guard(|| match Handle::from(frame_handle).is(Kind::ProfilerDomain) {
        true => DOMAINS.get(frame_handle).map(drop),
        false => OBJECTS.free(frame_handle),
    })
}

fn with_interval(handle: ProfileHandle, work: fn(&Interval)) -> Result<()> {
    let Object::Interval(interval) = &*OBJECTS.get(handle)? else {
        bail!(Handle, "the handle is a counter, but a task, frame or event is needed")
    };
    work(interval);
    Ok(())
}

/// Starts to time a task, frame or event. Several threads may time the same one at once.
#[unsafe(no_mangle)]
pub extern "C" fn MXProfileDurationStart(duration_handle: ProfileHandle) -> c_int {
    guard(|| with_interval(duration_handle, Interval::start))
}

/// Ends this thread's latest start of the task, or else another thread's. If none was recorded, it does nothing.
#[unsafe(no_mangle)]
pub extern "C" fn MXProfileDurationStop(duration_handle: ProfileHandle) -> c_int {
    guard(|| with_interval(duration_handle, Interval::stop))
}

fn update_counter(handle: ProfileHandle, next: impl Fn(i64) -> Option<i64>) -> Result<()> {
    match &*OBJECTS.get(handle)? {
        Object::Counter(counter) => counter.update(next),
        Object::Interval(_) => bail!(Handle, "the handle is a task, frame or event, but a counter is needed"),
    }
}

/// Sets a counter. Counters are signed, so `value` is taken as an `int64_t`.
#[unsafe(no_mangle)]
pub extern "C" fn MXProfileSetCounter(counter_handle: ProfileHandle, value: u64) -> c_int {
    guard(|| update_counter(counter_handle, |_| Some(value as i64)))
}

/// Adds to a counter.
#[unsafe(no_mangle)]
pub extern "C" fn MXProfileAdjustCounter(counter_handle: ProfileHandle, value: i64) -> c_int {
    guard(|| update_counter(counter_handle, |before| before.checked_add(value)))
}

/// Marks this moment. `scope` is "global", "process" or "thread"; MXNet's "task" and "marker" mean the last.
#[unsafe(no_mangle)]
pub extern "C" fn MXProfileSetMarker(domain: ProfileHandle, instant_marker_name: StrPtr, scope: StrPtr) -> c_int {
    guard(|| {
        let scope = match scope.to_str("scope")? {
            "global" => Scope::Global,
            "process" => Scope::Process,
            "thread" | "task" | "marker" => Scope::Thread,
            other => bail!(Value, "scope is {other:?}; use \"global\", \"process\" or \"thread\""),
        };
        profiler::mark(&DOMAINS.get(domain)?.0, &text(instant_marker_name, "instant_marker_name")?, scope);
        Ok(())
    })
}

/// Begins a range on this thread, in the trace and in NVIDIA's tools. `color` is 0xRRGGBB.
///
/// It reaches those tools through libnvToolsExt or libnvtx3interop. Where there is neither, it still succeeds.
#[unsafe(no_mangle)]
pub extern "C" fn MXNVTXRangePush(name: StrPtr, color: u32) -> c_int {
    guard(|| {
        let name = name.c_str("name")?;
        nvtx::push(name, color);
        profiler::push_range(|| name.to_string_lossy().into());
        Ok(())
    })
}

/// Ends this thread's innermost range.
#[unsafe(no_mangle)]
pub extern "C" fn MXNVTXRangePop() -> c_int {
    guard(|| {
        ensure!(profiler::pop_range(), Value, "this thread has no open range; begin one with MXNVTXRangePush");
        nvtx::pop();
        Ok(())
    })
}
