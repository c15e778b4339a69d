//! A source of bytes to read at any offset: a file or a caller's buffer.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{corrupt, display_path, os_error};
use crate::error::{Result, ensure};
use crate::interrupt::Throttle;
use crate::kernels::parallel;
use crate::platform::{self, files};

/// The number of bytes that one thread reads at a time.
const PIECE: usize = 2 << 20;
/// A parallel read checks for an interrupt after this many bytes or pieces.
const BATCH_BYTES: usize = 128 << 20;
const BATCH_PIECES: usize = 1 << 14;

/// A source has no position, so threads and forked processes can share it. A clone shares the open file.
#[derive(Clone)]
pub struct Source<'a> {
    content: Content<'a>,
    /// The length when the source was opened.
    pub length: u64,
}

#[derive(Clone)]
enum Content<'a> {
    File(Arc<(File, String)>),
    Buffer(&'a [u8]),
}

impl<'a> Source<'a> {
    pub fn open(path: &Path) -> Result<Self> {
        let file = files::open_without_blocking(path, false).map_err(|error| os_error("open", &error));
        file.and_then(|file| Self::file(file, display_path(path))).map_err(|error| error.about(display_path(path)))
    }

    pub(super) fn file(file: File, name: String) -> Result<Self> {
        let metadata = file.metadata().map_err(|error| os_error("open", &error))?;
        let kind = if metadata.is_dir() { "a directory" } else { "a pipe or device" };
        ensure!(metadata.is_file(), System, "this is {kind}, but a regular file is needed");
        Ok(Self { content: Content::File(Arc::new((file, name))), length: metadata.len() })
    }

    pub fn buffer(bytes: &'a [u8]) -> Self {
        Self { content: Content::Buffer(bytes), length: bytes.len() as u64 }
    }

    /// The name for error messages.
    pub fn name(&self) -> &str {
        match &self.content {
            Content::File(file) => &file.1,
            Content::Buffer(_) => "the buffer",
        }
    }

    /// The length now, for a file that is still being written.
    pub(super) fn current_length(&self) -> u64 {
        match &self.content {
            Content::File(file) => file.0.metadata().map_or(self.length, |metadata| metadata.len()),
            Content::Buffer(_) => self.length,
        }
    }

    pub(super) fn read_once(&self, target: &mut [u8], offset: u64) -> io::Result<usize> {
        match &self.content {
            // The kernel takes offsets to be signed.
            Content::File(_) if offset >= 1 << 62 => Ok(0),
            Content::File(file) => file.0.read_at(target, offset),
            Content::Buffer(bytes) => (&bytes[offset.min(self.length) as usize..]).read(target),
        }
    }

    /// Reads until `target` has at least `least` bytes or the source ends, and returns the count.
    pub(super) fn read_at_least(&self, least: usize, target: &mut [u8], offset: u64) -> Result<usize> {
        let mut done = 0;
        while done < least {
            match self.read_once(&mut target[done..], offset + done as u64) {
                Ok(0) => break,
                Ok(count) => done += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(os_error(&format!("read at offset {offset}"), &error)),
            }
        }
        Ok(done)
    }

    /// Fills `target` from a range that existed when the source was opened.
    pub fn read_exact(&self, target: &mut [u8], offset: u64) -> Result<()> {
        if self.read_at_least(target.len(), target, offset)? < target.len() {
            let found = format!("the file has shrunk to {} bytes", self.current_length());
            return Err(corrupt(offset, format_args!("{} bytes of data", target.len()), found));
        }
        Ok(())
    }

    /// Fills each target from its offset. Several threads help, because a read from the page cache is bound by page
    /// faults and copying.
    pub(super) fn read_in_parallel<'t>(&self, targets: impl Iterator<Item = (&'t mut [u8], u64)>) -> Result<()> {
        let (mut batch, mut bytes, mut throttle) = (Vec::new(), 0, Throttle::default());
        for (target, offset) in targets {
            for (piece, offset) in target.chunks_mut(PIECE).zip((offset..).step_by(PIECE)) {
                bytes += piece.len();
                batch.push((Mutex::new(piece), offset));
                if batch.len() == BATCH_PIECES || bytes >= BATCH_BYTES {
                    self.read_batch(&std::mem::take(&mut batch), std::mem::take(&mut bytes))?;
                    throttle.check()?;
                }
            }
        }
        self.read_batch(&batch, bytes)
    }

    fn read_batch(&self, pieces: &[(Mutex<&mut [u8]>, u64)], total: usize) -> Result<()> {
        let outcome = Mutex::new(Ok(()));
        parallel::for_each_range(pieces.len(), total / pieces.len().max(1), &|range| {
            let read = |(piece, offset): &(Mutex<&mut [u8]>, u64)| {
                let mut piece = piece.lock();
                if piece.len() >= PIECE / 32 {
                    platform::populate(&mut piece);
                }
                self.read_exact(&mut piece, *offset)
            };
            if let Err(error) = pieces[range].iter().try_for_each(read) {
                *outcome.lock() = Err(error);
            }
        });
        outcome.into_inner()
    }

    pub fn stream(&self, position: u64) -> Stream<'a> {
        Stream { source: self.clone(), position }
    }
}

/// A source with a position of its own.
pub struct Stream<'a> {
    source: Source<'a>,
    pub position: u64,
}

impl Read for Stream<'_> {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read_once(target, self.position)?;
        self.position += count as u64;
        Ok(count)
    }
}
