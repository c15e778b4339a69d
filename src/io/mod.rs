//! What leaves the process: arrays in four formats, RecordIO, and shared memory.
//!
//! Files are read with `pread` and never mapped, so one that shrinks meanwhile gives an error and no `SIGBUS`.

pub mod arrays;
mod identify;
mod output;
pub mod records;
pub mod shared;
mod source;

#[cfg(test)]
mod fuzz;

use std::ffi::{CStr, OsStr};
use std::fmt::Display;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::error::{Error, Result, bail, error};

pub use source::Source;

/// The path that one of MXNet's URIs stands for.
pub fn local_path(uri: &CStr) -> Result<&Path> {
    let uri = uri.to_bytes();
    let path = Path::new(OsStr::from_bytes(uri.strip_prefix(b"file://").unwrap_or(uri)));
    let is_scheme = |prefix: &[u8]| !prefix.is_empty() && prefix.iter().all(u8::is_ascii_alphanumeric);
    let path_bytes = path.as_os_str().as_bytes();
    match path_bytes.windows(3).position(|window| window == b"://") {
        Some(end) if is_scheme(&path_bytes[..end]) => {
            bail!(Unsupported, "{}: mxbridge opens only local files; copy it here first", shown(path))
        }
        _ if path_bytes.is_empty() => bail!(Value, "the path is empty"),
        _ => Ok(path),
    }
}

/// Text from outside, with its control characters escaped, since a message may reach a terminal.
fn printable(text: impl Display) -> String {
    let escape = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    text.to_string().chars().map(escape).collect()
}

fn shown(path: &Path) -> String {
    printable(path.display())
}

fn refused(action: &str, error: &std::io::Error) -> Error {
    error!(System, "cannot {action}: {error}")
}

/// The error for content that is not what the format requires at `offset`.
fn corrupt(offset: u64, expected: impl Display, found: impl Display) -> Error {
    error!(Format, "at offset {offset}: expected {expected}, but {found}")
}

/// Grows a buffer by a size that came from a file, and so may be more than there is memory for.
fn reserve<T>(buffer: &mut Vec<T>, more: usize) -> Result<()> {
    let bytes = more.saturating_mul(size_of::<T>());
    buffer.try_reserve(more).map_err(|_| error!(Memory, "out of memory: cannot allocate {bytes} bytes"))
}
