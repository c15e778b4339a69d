//! Bytes to read, from a file or a caller's buffer, and a cursor that reads fields from them.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use super::pace::Pace;
use super::{corrupt, refused, reserve, shown};
use crate::error::{Error, Result, ensure};
use crate::kernels::parallel;
use crate::platform::{self, files};

/// How much one thread reads at a time.
const PIECE: usize = 2 << 20;
/// An interrupt is noticed between two batches of pieces.
const BATCH_BYTES: usize = 128 << 20;
const BATCH_PIECES: usize = 1 << 14;

/// It has no position, so threads and forked processes can share it. A clone shares the file.
#[derive(Clone)]
pub struct Source<'a> {
    content: Content<'a>,
    /// As of opening.
    length: u64,
}

#[derive(Clone)]
enum Content<'a> {
    File(Arc<(File, String)>),
    Buffer(&'a [u8]),
}

impl<'a> Source<'a> {
    pub fn open(path: &Path) -> Result<Self> {
        let file = files::open_without_blocking(path, false).map_err(|error| refused("open", &error));
        file.and_then(|file| Self::file(file, shown(path))).map_err(|error| error.about(shown(path)))
    }

    pub(super) fn file(file: File, name: String) -> Result<Self> {
        let metadata = file.metadata().map_err(|error| refused("open", &error))?;
        let kind = if metadata.is_dir() { "a directory" } else { "a pipe or device" };
        ensure!(metadata.is_file(), System, "this is {kind}, but a regular file is needed");
        Ok(Self { content: Content::File(Arc::new((file, name))), length: metadata.len() })
    }

    pub fn buffer(bytes: &'a [u8]) -> Self {
        Self { content: Content::Buffer(bytes), length: bytes.len() as u64 }
    }

    /// What messages call it.
    pub(super) fn name(&self) -> &str {
        match &self.content {
            Content::File(file) => &file.1,
            Content::Buffer(_) => "the buffer",
        }
    }

    pub(super) fn length(&self) -> u64 {
        self.length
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

    /// Reads until it has `least` bytes or meets the end, takes any more that came with them, and returns the count.
    #[inline]
    pub(super) fn read_at_least(&self, least: usize, target: &mut [u8], offset: u64) -> Result<usize> {
        let mut done = 0;
        while done < least {
            match self.read_once(&mut target[done..], offset + done as u64) {
                Ok(0) => break,
                Ok(count) => done += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(refused(&format!("read at offset {offset}"), &error)),
            }
        }
        Ok(done)
    }

    /// Fills `target` with bytes that were there on opening.
    pub(super) fn read_exact(&self, target: &mut [u8], offset: u64) -> Result<()> {
        if self.read_at_least(target.len(), target, offset)? < target.len() {
            let found = format!("the file has shrunk to {} bytes", self.current_length());
            return Err(corrupt(offset, format_args!("{} bytes of data", target.len()), found));
        }
        Ok(())
    }

    /// Fills each target from its offset, on several threads: from a warm cache, the time goes to page faults and
    /// copying.
    pub(super) fn read_in_parallel<'t>(&self, targets: impl Iterator<Item = (&'t mut [u8], u64)>) -> Result<()> {
        let (mut batch, mut bytes, mut pace) = (Vec::new(), 0, Pace::default());
        for (target, offset) in targets {
            for (piece, offset) in target.chunks_mut(PIECE).zip((offset..).step_by(PIECE)) {
                bytes += piece.len();
                batch.push((Mutex::new(piece), offset));
                if batch.len() == BATCH_PIECES || bytes >= BATCH_BYTES {
                    self.read_batch(&std::mem::take(&mut batch), std::mem::take(&mut bytes))?;
                    pace.check()?;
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

    pub(super) fn stream(&self, position: u64) -> Stream<'a> {
        Stream { source: self.clone(), position }
    }

    pub(super) fn cursor(&self, position: u64) -> Cursor<'a> {
        // Enough for one array's fields, after which comes a jump over its data.
        Cursor { stream: BufReader::with_capacity(512, self.stream(position)), position, length: self.length }
    }
}

/// A source with a position of its own.
pub struct Stream<'a> {
    source: Source<'a>,
    position: u64,
}

impl Read for Stream<'_> {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read_once(target, self.position)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Stream<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
            SeekFrom::End(step) => self.source.length.checked_add_signed(step),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

/// Reads little-endian fields. It checks each size against the bytes that are left before it acts on it.
pub struct Cursor<'a> {
    stream: BufReader<Stream<'a>>,
    position: u64,
    length: u64,
}

impl Cursor<'_> {
    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn left(&self) -> u64 {
        self.length.saturating_sub(self.position)
    }

    pub fn check_left(&self, count: u64, what: impl Display) -> Result<()> {
        if count > self.left() { Err(truncated(self.position, count, what, self.length)) } else { Ok(()) }
    }

    fn advance(&mut self, count: u64, what: impl Display) -> Result<()> {
        self.check_left(count, what).map(|()| self.position += count)
    }

    fn fill(&mut self, target: &mut [u8]) -> Result<()> {
        let offset = self.position - target.len() as u64;
        self.stream.read_exact(target).map_err(|error| refused(&format!("read at offset {offset}"), &error))
    }

    pub fn array<const N: usize>(&mut self, what: impl Display) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.advance(N as u64, what)?;
        self.fill(&mut bytes).map(|()| bytes)
    }

    pub fn i32(&mut self, what: impl Display) -> Result<i32> {
        self.array(what).map(i32::from_le_bytes)
    }

    pub fn u64(&mut self, what: impl Display) -> Result<u64> {
        self.array(what).map(u64::from_le_bytes)
    }

    pub fn bytes(&mut self, count: u64, what: impl Display) -> Result<Vec<u8>> {
        self.advance(count, what)?;
        let mut bytes = Vec::new();
        reserve(&mut bytes, count as usize)?;
        bytes.resize(count as usize, 0);
        self.fill(&mut bytes).map(|()| bytes)
    }

    pub fn skip(&mut self, count: u64, what: impl Display) -> Result<()> {
        self.advance(count, what)?;
        self.stream.seek_relative(count as i64).map_err(|error| refused("seek", &error))
    }
}

#[cold]
pub fn truncated(offset: u64, count: u64, what: impl Display, length: u64) -> Error {
    let found = format!("the end is at offset {length}; it is truncated or corrupt");
    corrupt(offset, format_args!("{count} bytes of {what}"), found)
}
