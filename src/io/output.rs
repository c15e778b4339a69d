//! A file that takes the place of its path all at once, or not at all.

use std::io::{self, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::open::{self, Destination, Opened};
use super::pipe::Pipe;
use super::stage::Stage;
use super::{refused, reserve, shown};
use crate::error::Result;

/// The order in which a file's bytes will be put.
#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    /// From first to last, so that a pipe can be given them as they come.
    Sequential,
    Any,
}

/// A write never fails at once: the first failure is kept for [`Self::check`] and [`Self::commit`], and later writes
/// are dropped. So nothing can be committed after one, and the zip writer has none to print from its destructor.
pub struct Output {
    sink: Sink,
    position: u64,
    length: u64,
    outcome: Result<()>,
}

enum Sink {
    Stage(Stage),
    /// With the bytes that wait for [`Output::send`].
    Pipe(Pipe, Vec<u8>),
}

impl Output {
    pub fn create(path: &Path, order: Order) -> Result<Self> {
        let uncreatable = |error| refused("create", &error);
        let destination = Destination::of(path).map_err(uncreatable)?;
        let sink = match open::for_writing(path, &destination)? {
            Some(Opened::Pipe(pipe)) if order == Order::Sequential => Sink::Pipe(pipe, Vec::new()),
            old => Sink::Stage(Stage::create(destination, old).map_err(uncreatable)?),
        };
        Ok(Self { sink, position: 0, length: 0, outcome: Ok(()) })
    }

    /// It never waits for another process, so the caller may hold a turn in the engine.
    pub fn put(&mut self, bytes: &[u8]) {
        if self.outcome.is_ok() {
            self.outcome = match &mut self.sink {
                Sink::Stage(stage) => stage.file.write_all_at(bytes, self.position).map_err(|e| refused("write", &e)),
                Sink::Pipe(_, unsent) => reserve(unsent, bytes.len()).map(|()| unsent.extend_from_slice(bytes)),
            };
        }
        self.position += bytes.len() as u64;
        self.length = self.length.max(self.position);
    }

    pub fn go_to(&mut self, position: u64) {
        self.position = position;
    }

    pub fn check(&self) -> Result<()> {
        self.outcome.clone()
    }

    /// Gives a pipe what has been put so far. It may wait for the pipe's reader.
    pub fn send(&mut self) -> Result<()> {
        if let (Sink::Pipe(pipe, unsent), Ok(())) = (&mut self.sink, &self.outcome) {
            self.outcome = pipe.write_all(&std::mem::take(unsent));
        }
        self.check()
    }

    pub fn commit(mut self) -> Result<()> {
        self.send()?;
        match self.sink {
            Sink::Stage(stage) => stage.commit(),
            Sink::Pipe(pipe, _) => pipe.close().map_err(|error| refused("write", &error)),
        }
    }
}

/// Makes `bytes` the content of the file at `path`.
pub fn save_bytes(path: &Path, bytes: &[u8]) -> Result<()> {
    let saved = Output::create(path, Order::Sequential).and_then(|mut output| {
        output.put(bytes);
        output.commit()
    });
    saved.map_err(|error| error.about(shown(path)))
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.put(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for Output {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.go_to(match to {
            SeekFrom::Start(position) => position,
            SeekFrom::Current(step) => self.position.saturating_add_signed(step),
            SeekFrom::End(step) => self.length.saturating_add_signed(step),
        });
        Ok(self.position)
    }
}
