//! Reads records from a file, at any offset, or from a pipe, in order.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arc_swap::ArcSwap;

use super::decode::{Input, MAX_IDLE_BYTES, Record, RecordBuffer};
use super::per_thread::PerThread;
use crate::error::{Error, Result, ensure};
use crate::interrupt;
use crate::io::identify::FileHead;
use crate::io::open::{self, Opened};
use crate::io::pipe::Pipe;
use crate::io::{Exclusive, Source, corrupt, display_path, os_error, reserve};

/// A reader that threads may share.
pub struct RecordReader<'a> {
    name: String,
    origin: Origin<'a>,
}

enum Origin<'a> {
    File(Source<'a>, Positions),
    Pipe(Exclusive<PipeInput>),
}

/// A thread that has called `seek` has its own position, which other threads' seeks do not move. All other threads
/// share the position of the latest `seek`, and each record goes to one of them.
#[derive(Default)]
struct Positions {
    own: PerThread<AtomicU64>,
    shared: ArcSwap<AtomicU64>,
}

impl Positions {
    /// The position that the calling thread reads from and advances.
    fn current(&self) -> Arc<AtomicU64> {
        self.own.get().unwrap_or_else(|| self.shared.load_full())
    }

    fn seek(&self, offset: u64) {
        let own = self.own.get_or_default();
        own.store(offset, Relaxed);
        if !Arc::ptr_eq(&own, &self.shared.load()) {
            self.shared.store(own);
        }
    }
}

impl<'a> RecordReader<'a> {
    pub fn open(path: &Path) -> Result<Self> {
        let name = display_path(path);
        match open::for_reading(path).map_err(|error| os_error("open", &error).about(&name))? {
            Opened::File(file) => Source::file(file, name.clone()).map(Self::new).map_err(|error| error.about(name)),
            Opened::Pipe(pipe) => {
                Ok(Self { name, origin: Origin::Pipe(PipeInput { pipe, start: 0, bytes: Vec::new() }.into()) })
            }
        }
    }

    pub fn new(source: Source<'a>) -> Self {
        Self { name: source.name().into(), origin: Origin::File(source, Positions::default()) }
    }

    /// Reads the record that starts at `offset`. In a file, this neither uses nor moves the thread's position.
    pub fn read_at<'b>(&self, offset: u64, buffer: &'b mut RecordBuffer) -> Result<Record<'b>> {
        let end = match &self.origin {
            Origin::File(source, _) => buffer.fill(&mut &*source, offset),
            Origin::Pipe(input) => input.with(|it| it.check_is_at(offset).and_then(|()| it.next(buffer))),
        };
        Ok(buffer.record(offset, end.map_err(self.about())?))
    }

    /// Reads the record at the calling thread's position, and moves past it.
    pub fn read_next<'b>(&self, buffer: &'b mut RecordBuffer) -> Result<Record<'b>> {
        let (start, end) = match &self.origin {
            Origin::File(source, positions) => take_next(source, positions, buffer),
            Origin::Pipe(input) => input.with(|input| Ok((input.start, input.next(buffer)?))),
        }
        .map_err(self.about())?;
        Ok(buffer.record(start, end))
    }

    pub fn seek(&self, offset: u64) -> Result<()> {
        match &self.origin {
            Origin::File(_, positions) => positions.seek(offset),
            Origin::Pipe(input) => input.with(|input| input.check_is_at(offset)).map_err(self.about())?,
        }
        Ok(())
    }

    pub fn position(&self) -> Result<u64> {
        match &self.origin {
            Origin::File(_, positions) => Ok(positions.current().load(Relaxed)),
            Origin::Pipe(input) => input.with(|input| Ok(input.start)).map_err(self.about()),
        }
    }

    fn about(&self) -> impl Fn(Error) -> Error {
        |error| error.about(&self.name)
    }
}

/// Reads the next record, and returns where it starts and ends. Retries if another thread takes the record first.
fn take_next(mut source: &Source, positions: &Positions, buffer: &mut RecordBuffer) -> Result<(u64, Option<u64>)> {
    let position = positions.current();
    loop {
        let start = position.load(Relaxed);
        let end = buffer.fill(&mut source, start)?;
        if position.compare_exchange(start, end.unwrap_or(start), Relaxed, Relaxed).is_ok() {
            return Ok((start, end));
        }
    }
}

impl Input for &Source<'_> {
    fn read_at_least(&mut self, least: usize, target: &mut [u8], offset: u64) -> Result<usize> {
        Source::read_at_least(self, least, target, offset)
    }

    fn end_before(&mut self, offset: u64) -> Result<Option<u64>> {
        // The file may have grown since it was opened.
        Ok((self.length < offset).then(|| self.current_length()).filter(|end| *end < offset))
    }

    fn head(&mut self) -> Result<FileHead> {
        FileHead::of(self)
    }
}

/// A pipe, with the bytes of its next record that have arrived so far. They are kept until the record is whole, so an
/// interrupted read loses nothing. No byte beyond the record is taken from the pipe.
struct PipeInput {
    pipe: Pipe,
    /// The offset of the next record.
    start: u64,
    bytes: Vec<u8>,
}

impl PipeInput {
    fn check_is_at(&self, offset: u64) -> Result<()> {
        let start = self.start;
        ensure!(
            offset == start,
            Unsupported,
            "a pipe is read only in order, and it is at offset {start}, not {offset}"
        );
        Ok(())
    }

    fn next(&mut self, buffer: &mut RecordBuffer) -> Result<Option<u64>> {
        let end = buffer.fill(self, self.start)?;
        // An interrupt that arrived during the wait would otherwise be raised after the call, and lose the record.
        interrupt::check()?;
        self.start = end.unwrap_or(self.start);
        self.bytes.clear();
        self.bytes.shrink_to(MAX_IDLE_BYTES);
        Ok(end)
    }
}

impl Input for PipeInput {
    fn read_at_least(&mut self, least: usize, target: &mut [u8], offset: u64) -> Result<usize> {
        self.end_before(offset + least as u64)?;
        let arrived = &self.bytes[(offset - self.start) as usize..];
        let count = arrived.len().min(target.len());
        target[..count].copy_from_slice(&arrived[..count]);
        Ok(count)
    }

    /// Reads from the pipe up to `offset`. Memory grows with the bytes that arrive, not with what a header claims.
    fn end_before(&mut self, offset: u64) -> Result<Option<u64>> {
        const PIPE_CAPACITY: usize = 64 << 10;
        let needed = (offset - self.start) as usize;
        while self.bytes.len() < needed {
            let filled = self.bytes.len();
            let wanted = PIPE_CAPACITY.min(needed - filled);
            reserve(&mut self.bytes, wanted)?;
            self.bytes.resize(filled + wanted, 0);
            let count = self.pipe.read(&mut self.bytes[filled..]);
            self.bytes.truncate(filled + *count.as_ref().unwrap_or(&0));
            if count? == 0 {
                return Ok(Some(self.start + filled as u64));
            }
        }
        Ok(None)
    }

    /// Reads only the bytes that have already arrived, since the writer may never send more.
    fn head(&mut self) -> Result<FileHead> {
        let mut more = [0; FileHead::LENGTH];
        let count = if self.pipe.is_readable() { self.pipe.read(&mut more)? } else { 0 };
        let head = FileHead([&self.bytes, &more[..count]].concat());
        let Some(format) = head.array_format() else { return Ok(head) };
        let found = format!("this is a {format} file, which cannot be read from a pipe; save it to a file first");
        Err(corrupt(0, "a RecordIO file", found))
    }
}
