//! Identifies a file from its first bytes, so that an error can say what a file of the wrong kind is.

use std::ffi::CStr;

use super::arrays::{FileFormat, npy, npz, params};
use super::{Source, corrupt, records};
use crate::error::{Error, Result};

/// The first bytes of a file.
pub struct FileHead(pub Vec<u8>);

pub enum FileKind {
    Arrays(FileFormat),
    /// Another known kind, with a description such as "a RecordIO file".
    Other(&'static CStr),
    Unknown,
}

pub fn identify(source: &Source) -> Result<FileKind> {
    let head = FileHead::of(source).map_err(|error| error.about(source.name()))?;
    Ok(match head.array_format() {
        Some(FileFormat::Npz) if head.has_foreign_member() => FileKind::Other(c"a zip archive of other files"),
        Some(format) => FileKind::Arrays(format),
        None => head.description().map_or(FileKind::Unknown, |(what, _)| FileKind::Other(what)),
    })
}

impl FileHead {
    /// The number of bytes that is enough to identify a file.
    pub const LENGTH: usize = 512;

    pub fn of(source: &Source) -> Result<Self> {
        let mut bytes = vec![0; Self::LENGTH];
        let count = source.read_at_least(bytes.len(), &mut bytes, 0)?;
        bytes.truncate(count);
        Ok(Self(bytes))
    }

    pub fn array_format(&self) -> Option<FileFormat> {
        match self.0[..] {
            // Safetensors is tested first, since its header length may look like another format's magic number.
            [_, _, _, _, 0, 0, 0, 0, b'{', ..] => Some(FileFormat::Safetensors),
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Some(FileFormat::Npz),
            _ if self.0.starts_with(&params::LIST_MAGIC.to_le_bytes()) => Some(FileFormat::Params),
            _ if self.0.starts_with(npy::MAGIC) => Some(FileFormat::Npy),
            _ => None,
        }
    }

    /// Whether this is a zip archive whose first member is not a `.npy` file.
    fn has_foreign_member(&self) -> bool {
        const NAME_START: usize = 30;
        let Some((&[b'P', b'K', 3, 4, .., low, high, _, _], rest)) = self.0.split_first_chunk::<NAME_START>() else {
            return false;
        };
        let name = rest.get(..usize::from(u16::from_le_bytes([low, high])));
        name.is_some_and(|name| !name.ends_with(npz::SUFFIX.as_bytes()))
    }

    /// Returns what the file is, and advice for a user who tried to read it as something else.
    fn description(&self) -> Option<(&'static CStr, &'static str)> {
        let text = String::from_utf8_lossy(&self.0).to_lowercase();
        let text = text.trim_start_matches('\u{feff}').trim_start();
        let is_index_line =
            |line: &str| line.split_whitespace().map(|word| word.parse::<u64>().is_ok()).eq([true, true]);
        Some(match self.0[..] {
            [] => (c"empty", ""),
            _ if self.array_format().is_some() => (c"a file of arrays", "; load it as one"),
            _ if self.0.starts_with(&records::MAGIC) => (c"a RecordIO file", "; open it with a record reader"),
            _ if params::is_one_array(&self.0) => (c"one array's raw bytes", "; use MXNDArrayLoadFromRawBytes"),
            [0x80, 2..=5, ..] => (c"a Python pickle", ", which mxbridge never loads because it can run code"),
            [0x1f, 0x8b, ..] => (c"compressed with gzip", "; unpack it first"),
            [0x89, b'H', b'D', b'F', ..] => (c"an HDF5 file", ""),
            _ if self.0.get(257..262) == Some(b"ustar") => (c"a tar archive", "; unpack it first"),
            _ if text.starts_with("version https://git-lfs") => {
                (c"a Git LFS pointer", ", and not the file that it stands for; run `git lfs pull`")
            }
            _ if text.starts_with('<') && (text.contains("<html") || text.contains("<!doctype html")) => {
                (c"an HTML page", "; the download probably failed or needed a login")
            }
            _ if text.starts_with("<?xml") => (c"an XML document", "; the download probably failed"),
            _ if text.starts_with('{') && text.contains("\"nodes\"") => {
                (c"an MXNet symbol (-symbol.json)", ", which holds no data; the weights are in the .params file")
            }
            _ if text.starts_with('{') => (c"JSON text", ""),
            _ if text.lines().next().is_some_and(is_index_line) => {
                (c"a RecordIO index (.idx)", "; the records are in the .rec file")
            }
            _ => return None,
        })
    }

    /// The error for a file that is not of the `expected` kind.
    pub fn mismatch(&self, expected: &str) -> Error {
        match self.description() {
            Some((what, advice)) => corrupt(0, expected, format_args!("this is {}{advice}", what.to_string_lossy())),
            None if self.0.len() <= 8 => {
                corrupt(0, expected, format_args!("the end is at offset {}; it is truncated", self.0.len()))
            }
            None => corrupt(0, expected, format_args!("it starts with \"{}\"", self.0[..8].escape_ascii())),
        }
    }
}
