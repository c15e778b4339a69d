//! Builds the error messages for files, and makes untrusted text safe to show in them.

use std::fmt::Display;
use std::io;
use std::path::Path;

use crate::error::{Error, ErrorDetail, error};

/// The most characters of a file's text that a message shows.
const MAX_EXCERPT: usize = 300;

/// Escapes control characters, since a message may reach a terminal.
fn printable(text: &str) -> String {
    let escape = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    text.chars().map(escape).collect()
}

/// Returns the first [`MAX_EXCERPT`] characters, and `"..."` if there are more.
fn shorten(text: &str) -> (&str, &str) {
    text.char_indices().nth(MAX_EXCERPT).map_or((text, ""), |(end, _)| (&text[..end], "..."))
}

/// Shortens and escapes text from a file.
pub fn excerpt(text: &str) -> String {
    let (start, more) = shorten(text);
    printable(start) + more
}

/// Shortens and quotes a name from a file.
pub fn quoted(name: &[u8]) -> String {
    let name = String::from_utf8_lossy(name);
    let (start, more) = shorten(&name);
    format!("{start:?}{more}")
}

/// Escapes a path, and shortens it if it is too long to name any file.
pub fn display_path(path: &Path) -> String {
    let text = path.to_string_lossy();
    if path.as_os_str().len() < libc::PATH_MAX as usize { printable(&text) } else { excerpt(&text) }
}

/// The error for a system call that failed during `action`, such as "open".
pub fn os_error(action: &str, error: &io::Error) -> Error {
    let detail = if error.kind() == io::ErrorKind::NotFound { ErrorDetail::FileNotFound } else { ErrorDetail::None };
    error!(System, "cannot {action}: {error}").with_detail(detail)
}

/// The error for content that is not what the format requires at `offset`.
pub fn corrupt(offset: u64, expected: impl Display, found: impl Display) -> Error {
    error!(Format, "at offset {offset}: expected {expected}, but {found}")
}

/// The error for a file of `length` bytes that should have `count` bytes of `what` at `offset`.
#[cold]
pub fn truncated(offset: u64, count: u64, what: impl Display, length: u64) -> Error {
    let found = format!("the end is at offset {length}; it is truncated or corrupt");
    corrupt(offset, format_args!("{count} bytes of {what}"), found)
}
