//! What leaves the process: arrays in four formats, RecordIO, and shared memory.
//!
//! Files are read with `pread` and never mapped, so one that shrinks meanwhile gives an error and no `SIGBUS`.

pub mod arrays;
mod exclusive;
mod identify;
mod open;
mod output;
mod pace;
mod pipe;
pub mod records;
pub mod shared;
mod source;
mod stage;

#[cfg(test)]
mod fuzz;

use std::ffi::{CStr, OsStr};
use std::fmt::Display;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::error::{Error, ErrorDetail, Result, bail, error};

pub use exclusive::{Exclusive, reentered};
pub use identify::identify;
pub use output::save_bytes;
pub use source::Source;

/// How many characters of a file's text a message shows.
const MAX_EXCERPT: usize = 300;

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

/// The start of a text from a file, which may be far too long for a message.
fn start_of(text: &str) -> (&str, &str) {
    text.char_indices().nth(MAX_EXCERPT).map_or((text, ""), |(end, _)| (&text[..end], "..."))
}

fn excerpt(text: &str) -> String {
    let (start, more) = start_of(text);
    printable(format_args!("{start}{more}"))
}

/// A name from a file, for a message.
fn quoted(name: &[u8]) -> String {
    let name = String::from_utf8_lossy(name);
    let (start, more) = start_of(&name);
    format!("{start:?}{more}")
}

/// A path, for a message. One that is too long to name a file is shortened.
fn shown(path: &Path) -> String {
    let text = path.to_string_lossy();
    if path.as_os_str().len() < libc::PATH_MAX as usize { printable(text) } else { excerpt(&text) }
}

fn refused(action: &str, error: &std::io::Error) -> Error {
    let detail =
        if error.kind() == std::io::ErrorKind::NotFound { ErrorDetail::FileNotFound } else { ErrorDetail::None };
    error!(System, "cannot {action}: {error}").with_detail(detail)
}

/// The error for content that is not what the format requires at `offset`.
fn corrupt(offset: u64, expected: impl Display, found: impl Display) -> Error {
    error!(Format, "at offset {offset}: expected {expected}, but {found}")
}

/// Grows a buffer by a size that came from a file, and so may be more than there is memory for.
fn reserve<T>(buffer: &mut Vec<T>, more: usize) -> Result<()> {
    buffer.try_reserve(more).map_err(|_| out_of_memory::<T>(buffer.len().saturating_add(more)))
}

/// As `collect`, for a list whose length came from a file.
pub fn try_collect<T>(items: impl Iterator<Item = Result<T>>) -> Result<Vec<T>> {
    let mut list = Vec::new();
    reserve(&mut list, items.size_hint().0)?;
    for item in items {
        reserve(&mut list, 1)?;
        list.push(item?);
    }
    Ok(list)
}

fn out_of_memory<T>(count: usize) -> Error {
    error!(Memory, "out of memory: cannot allocate {} bytes", count.saturating_mul(size_of::<T>()))
}
