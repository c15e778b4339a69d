//! Writes a safetensors file in pieces, for arrays that are in no one place.

use std::path::Path;

use super::{Entry, Metadata, safetensors};
use crate::error::Result;
use crate::io::display_path;
use crate::io::output::{Order, Output};

/// An existing file at the path is not touched until [`Self::finish`] succeeds.
pub struct PieceWriter {
    name: String,
    output: Output,
    /// Where each array's next piece goes.
    offsets: Vec<u64>,
}

impl PieceWriter {
    /// The entries must be dense, and have dtypes that the format holds.
    pub fn create(path: &Path, entries: &[Entry], metadata: &Metadata) -> Result<Self> {
        let start = || {
            let ((header, offsets), mut output) =
                (safetensors::plan(entries, metadata)?, Output::create(path, Order::Any)?);
            output.put(&header).map(|()| Self { name: display_path(path), output, offsets })
        };
        start().map_err(|error| error.about(display_path(path)))
    }

    /// Writes the next bytes of the array at `index`.
    pub fn append(&mut self, index: usize, bytes: &[u8]) -> Result<()> {
        self.output.position = self.offsets[index];
        self.offsets[index] += bytes.len() as u64;
        self.output.put(bytes).map_err(|error| error.about(&self.name))
    }

    /// The caller must have written every array whole.
    pub fn finish(self) -> Result<()> {
        self.output.commit().map_err(|error| error.about(self.name))
    }
}
