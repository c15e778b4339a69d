//! Writes events to a file in Chrome's trace format.
//!
//! Each batch of events is written over the closing brackets of the one before, and ends with its own. So the file is
//! whole JSON whenever the program hangs or is killed between batches, and memory does not grow with the trace.

use std::collections::HashSet;
use std::fs::{File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::Scope;
use crate::error::{Error, ErrorDetail, Result, ensure, error};
use crate::platform::threads;

const OPENING: &str = "{\"traceEvents\": [\n";
const CLOSING: &str = "\n], \"displayTimeUnit\": \"ms\"}\n";
const BATCH_BYTES: usize = 1 << 20;

pub enum Phase {
    /// A span on this thread that has lasted so long. An engine task also has the time for which it was queued.
    Span {
        duration: Duration,
        queued: Option<Duration>,
    },
    /// The two ends of a span that belongs to no thread. The number pairs them.
    AsyncBegin(u64),
    AsyncEnd(u64),
    Counter(i64),
    Marker(Scope),
}

pub struct Event<'a> {
    pub category: &'a str,
    pub name: &'a str,
    pub time: Instant,
    pub phase: Phase,
}

impl<'a> Event<'a> {
    pub fn now(category: &'a str, name: &'a str, phase: Phase) -> Self {
        Self { category, name, time: Instant::now(), phase }
    }
}

pub struct TraceFile {
    file: File,
    path: PathBuf,
    /// The time that the trace calls 0.
    start: Instant,
    process: u32,
    named_threads: HashSet<i32>,
    /// The text that is not yet in the file, and where in the file it goes.
    batch: Vec<u8>,
    offset: u64,
    /// The first write that failed. Later events are dropped.
    failure: Option<Error>,
}

fn cannot_write(path: &Path, why: io::Error) -> Error {
    let detail = if why.kind() == io::ErrorKind::NotFound { ErrorDetail::FileNotFound } else { ErrorDetail::None };
    error!(System, "cannot write the trace {path:?}: {why}").with_detail(detail)
}

fn microseconds(duration: Duration) -> impl std::fmt::Display {
    format!("{}.{:03}", duration.as_micros(), duration.subsec_nanos() % 1000)
}

/// Opens and locks the file, and gives its length.
fn open(path: &Path) -> Result<(File, u64)> {
    let refuse = |why| cannot_write(path, why);
    // Without `O_NONBLOCK`, opening a pipe would wait for its reader.
    let mut options = OpenOptions::new();
    let file = options.write(true).create(true).custom_flags(libc::O_NONBLOCK).open(path).map_err(refuse)?;
    let metadata = file.metadata().map_err(refuse)?;
    if path != Path::new("/dev/null") {
        ensure!(metadata.is_file(), Value, "cannot write the trace to {path:?}, which is not a regular file");
        let is_taken = matches!(file.try_lock(), Err(TryLockError::WouldBlock));
        ensure!(!is_taken, System, "another profiler is writing its trace to {path:?}; each needs a file of its own");
    }
    Ok((file, metadata.len()))
}

impl TraceFile {
    pub fn create(path: &Path) -> Result<Self> {
        Self::continue_or_create(path, &mut None)
    }

    /// Goes on with the `finished` trace if the file at `path` is still as that left it.
    pub fn continue_or_create(path: &Path, finished: &mut Option<Self>) -> Result<Self> {
        let (file, length) = open(path)?;
        let is_intact = |trace: &Self| trace.failure.is_none() && trace.offset + CLOSING.len() as u64 == length;
        if let Some(trace) = finished.take().filter(is_intact) {
            return Ok(Self { file, ..trace });
        }
        if length > 0 {
            file.set_len(0).map_err(|why| cannot_write(path, why))?;
        }
        let (process, start, named_threads) = (std::process::id(), Instant::now(), HashSet::new());
        let name = std::env::args_os().next().unwrap_or_default();
        let name = serde_json::Value::from(Path::new(&name).file_name().unwrap_or_default().to_string_lossy());
        let batch =
            format!(r#"{OPENING}{{"name": "process_name", "ph": "M", "pid": {process}, "args": {{"name": {name}}}}}"#);
        let (path, batch) = (path.into(), batch.into());
        let mut trace = Self { file, path, start, process, named_threads, batch, offset: 0, failure: None };
        trace.flush().map(|()| trace)
    }

    pub fn add(&mut self, event: &Event) {
        if self.failure.is_none() {
            self.append(event).expect("writing to a Vec cannot fail");
        }
        if self.batch.len() >= BATCH_BYTES {
            self.write_out();
        }
    }

    fn append(&mut self, &Event { category, name, time, ref phase }: &Event) -> io::Result<()> {
        let (out, process, thread) = (&mut self.batch, self.process, threads::id());
        if self.named_threads.insert(thread) {
            let name = serde_json::Value::from(threads::name());
            write!(out, ",\n{{\"name\": \"thread_name\", \"ph\": \"M\", \"pid\": {process}, \"tid\": {thread}, ")?;
            write!(out, r#""args": {{"name": {name}}}}}"#)?;
        }
        out.extend(b",\n{\"name\": ");
        serde_json::to_writer(&mut *out, name)?;
        out.extend(b", \"cat\": ");
        serde_json::to_writer(&mut *out, category)?;
        let ts = microseconds(time.saturating_duration_since(self.start));
        write!(out, r#", "pid": {process}, "tid": {thread}, "ts": {ts}, "#)?;
        match *phase {
            Phase::Span { duration, queued } => {
                // A span that began in an earlier trace is cut at the start of this one.
                let duration = duration.saturating_sub(self.start.saturating_duration_since(time));
                write!(out, r#""ph": "X", "dur": {}"#, microseconds(duration))?;
                queued.map_or(Ok(()), |queued| write!(out, r#", "args": {{"queued_us": {}}}"#, microseconds(queued)))
            }
            Phase::AsyncBegin(id) => write!(out, r#""ph": "b", "id2": {{"local": "{id:#x}"}}"#),
            Phase::AsyncEnd(id) => write!(out, r#""ph": "e", "id2": {{"local": "{id:#x}"}}"#),
            Phase::Counter(value) => write!(out, r#""ph": "C", "args": {{"value": {value}}}"#),
            Phase::Marker(scope) => write!(out, r#""ph": "i", "s": "{}""#, scope as u8 as char),
        }?;
        out.write_all(b"}")
    }

    /// Writes the batch. A failure is kept for [`Self::flush`] to report.
    pub fn write_out(&mut self) {
        let length = self.batch.len() as u64;
        if length == 0 {
            return;
        }
        self.batch.extend(CLOSING.as_bytes());
        match self.file.write_all_at(&self.batch, self.offset) {
            Ok(()) => self.offset += length,
            Err(why) => {
                self.failure = Some(cannot_write(&self.path, why));
                // The earlier batches still make a whole trace.
                let _ = self.file.set_len(self.offset);
                let _ = self.file.write_all_at(CLOSING.as_bytes(), self.offset);
            }
        }
        self.batch.clear();
    }

    /// Writes the batch, and fails if any event could not be written.
    pub fn flush(&mut self) -> Result<()> {
        self.write_out();
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// As [`Self::flush`], and lets another profiler have the file.
    pub fn finish(&mut self) -> Result<()> {
        let outcome = self.flush();
        let _ = self.file.unlock();
        outcome
    }
}
