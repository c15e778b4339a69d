//! Appends records to a file or a pipe.

use std::fs::File;
use std::io::{self, IoSlice, Seek, SeekFrom, Write};
use std::path::Path;

use super::{FIRST, LAST, LENGTH_BITS, MAGIC, MIDDLE, WHOLE, piece_size};
use crate::error::{Result, ensure, error};
use crate::io::open::{self, Opened};
use crate::io::pipe::Pipe;
use crate::io::{display_path, os_error, reserve, save_pieces};
use crate::platform::files;

/// A writer with no buffer, so a process that is killed leaves all the records that it has written.
pub struct RecordWriter {
    /// `None` once closed.
    target: Option<Opened>,
    name: String,
    position: u64,
}

impl RecordWriter {
    pub fn create(path: &Path) -> Result<Self> {
        let name = display_path(path);
        let target = open_empty(path).map_err(|error| error.about(&name))?;
        let position = if let Opened::Pipe(pipe) = &target { pipe.position } else { 0 };
        Ok(Self { target: Some(target), name, position })
    }

    /// Where the next record will start.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Returns the offset at which the record starts.
    pub fn write(&mut self, record: &[u8]) -> Result<u64> {
        let (size, start) = (record.len(), self.position);
        ensure!(size >> LENGTH_BITS == 0, Value, "size is {size}, but a record must be under 512 MiB");
        let written = match self.target.as_mut().ok_or_else(|| error!(Handle, "the writer was freed meanwhile"))? {
            Opened::File(file) => write_to_file(file, start, record),
            Opened::Pipe(pipe) => write_to_pipe(pipe, start, record),
        };
        self.position += written.map_err(|error| error.about(&self.name))?;
        Ok(start)
    }

    pub fn close(&mut self) -> Result<()> {
        match self.target.take() {
            Some(Opened::File(file)) => files::close(file),
            Some(Opened::Pipe(pipe)) => pipe.close(),
            None => Ok(()),
        }
        .map_err(|error| os_error("write", &error).about(&self.name))
    }
}

fn open_empty(path: &Path) -> Result<Opened> {
    let uncreatable = |error| os_error("create", &error);
    let (destination, old) = open::for_writing(path)?;
    match old {
        Some(pipe @ Opened::Pipe(_)) => return Ok(pipe),
        Some(Opened::File(old)) if !destination.is_descriptor && old.metadata().map_err(uncreatable)?.len() > 0 => {
            // The file is replaced rather than truncated, so that an open reader keeps the records that its index
            // describes. If the directory does not allow that, `File::create` truncates it.
            let _ = save_pieces(path, []);
        }
        _ => {}
    }
    File::create(path).map(Opened::File).map_err(uncreatable)
}

fn write_to_file(file: &mut File, start: u64, record: &[u8]) -> Result<u64> {
    write_record(file, record).map_err(|error| {
        // The partial record is removed, so that the file stays valid.
        let _ = file.set_len(start).and_then(|()| file.seek(SeekFrom::Start(start)));
        os_error("write", &error)
    })
}

fn write_to_pipe(pipe: &mut Pipe, start: u64, record: &[u8]) -> Result<u64> {
    // After a partial write, the reader would take this record's bytes for the rest of the previous record.
    ensure!(pipe.position == start, System, "an earlier write stopped inside its record, so no other can follow");
    let mut bytes = Vec::new();
    reserve(&mut bytes, piece_size(record.len()))?;
    let written = write_record(&mut bytes, record).expect("a Vec takes any write");
    pipe.write_all(&bytes).map(|()| written)
}

/// Encodes one record, and returns the number of bytes written.
pub fn write_record(to: &mut impl Write, record: &[u8]) -> io::Result<u64> {
    let (mut rest, mut written) = (record, 0);
    loop {
        let split = find_magic(rest);
        let role = match (written == 0, split.is_some()) {
            (true, false) => WHOLE,
            (true, true) => FIRST,
            (false, true) => MIDDLE,
            (false, false) => LAST,
        };
        let piece = &rest[..split.unwrap_or(rest.len())];
        let word = (role << LENGTH_BITS | piece.len() as u32).to_le_bytes();
        let padding = &[0; 3][..piece.len().next_multiple_of(4) - piece.len()];
        let mut slices = &mut [&MAGIC, &word, piece, padding].map(IoSlice::new)[..];
        while !slices.is_empty() {
            match to.write_vectored(slices) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(count) => IoSlice::advance_slices(&mut slices, count),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        written += piece_size(piece.len()) as u64;
        let Some(split) = split else { return Ok(written) };
        rest = &rest[split + MAGIC.len()..];
    }
}

/// The offset of the first occurrence of the magic number at a multiple of four.
fn find_magic(bytes: &[u8]) -> Option<usize> {
    const BLOCK: usize = 64;
    let words = bytes.as_chunks::<4>().0;
    // A block's test has no early exit, so that it compiles to vector instructions.
    let has_magic = |block: &[[u8; 4]]| block.iter().fold(false, |found, word| found | (*word == MAGIC));
    let start = words.chunks(BLOCK).position(has_magic)? * BLOCK;
    words[start..].iter().position(|word| *word == MAGIC).map(|word| 4 * (start + word))
}
