//! The trace that `MXBRIDGE_TRACE` asks for. It is apart from the program's profiler, which cannot end or pause it.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use once_cell::race::OnceBox;

use super::trace_file::{Event, TraceFile};
use super::{Category, CategoryMask, EVERYTHING};
use crate::observe::Observer;
use crate::platform::threads::Timer;
use crate::platform::{self, PerProcess};

/// This is short because a crash, or the `_exit` that ends a Python worker, loses what has not been written.
const PERIOD: Duration = Duration::from_millis(100);
const PROCESS_ID: &[u8] = b"%p";

pub(super) static RECORDED: CategoryMask = CategoryMask::new(Observer::WholeRun);

/// The setting, as an absolute path.
static PATTERN: OnceBox<Vec<u8>> = OnceBox::new();

#[derive(Default)]
struct WholeRun {
    has_started: bool,
    trace: Option<TraceFile>,
    writer: Option<Timer>,
}

static WHOLE_RUN: PerProcess<Mutex<WholeRun>> = PerProcess::new(Mutex::default);

fn find_process_id(pattern: &[u8]) -> Option<usize> {
    pattern.windows(PROCESS_ID.len()).rposition(|part| part == PROCESS_ID)
}

fn path_of(pattern: &[u8]) -> PathBuf {
    let mut path = pattern.to_vec();
    if let Some(start) = find_process_id(pattern) {
        path.splice(start..start + PROCESS_ID.len(), std::process::id().to_string().into_bytes());
    }
    OsString::from_vec(path).into()
}

impl WholeRun {
    /// A forked child creates its file at its first event.
    fn trace(&mut self) -> Option<&mut TraceFile> {
        if !std::mem::replace(&mut self.has_started, true) {
            match TraceFile::create(&path_of(PATTERN.get()?)) {
                Ok(trace) => {
                    (self.trace, self.writer) = (Some(trace), Timer::start("mxbridge-trace", PERIOD, write_out))
                }
                Err(error) => {
                    platform::warn(format_args!("ignoring MXBRIDGE_TRACE, in which %p is the process's id: {error}"));
                    RECORDED.set(0);
                }
            }
        }
        self.trace.as_mut()
    }
}

fn write_out() -> Duration {
    WHOLE_RUN.lock().trace.iter_mut().for_each(TraceFile::write_out);
    PERIOD
}

pub(super) fn start() {
    // An empty path has no absolute form.
    if let Some(path) = std::env::var_os("MXBRIDGE_TRACE").and_then(|path| std::path::absolute(path).ok()) {
        PATTERN.get_or_init(|| Box::new(path.as_os_str().as_bytes().into()));
        RECORDED.set(EVERYTHING & !Category::Api.bit());
        WHOLE_RUN.lock().trace();
    }
}

pub(super) fn record(event: &Event) {
    // A span may have begun in the parent of a child that is not traced.
    if Observer::WholeRun.is_on() {
        WHOLE_RUN.lock().trace().into_iter().for_each(|trace| trace.add(event));
    }
}

/// A child is traced only if it can have a file of its own.
pub(super) fn note_fork() {
    if PATTERN.get().is_some_and(|pattern| find_process_id(pattern).is_none()) {
        RECORDED.set(0);
    }
}

pub(super) fn stop_thread() {
    if Observer::WholeRun.is_on() {
        let writer = WHOLE_RUN.lock().writer.take();
        writer.into_iter().for_each(Timer::stop);
        write_out();
    }
}

pub(super) fn finish() {
    if Observer::WholeRun.is_on()
        && let Some(Err(error)) = WHOLE_RUN.lock().trace.as_mut().map(TraceFile::flush)
    {
        platform::warn(error);
    }
}
