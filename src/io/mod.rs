//! Input and output: array files in four formats, RecordIO, and shared memory.
//!
//! Files are read with `pread` and never mapped, so one that shrinks meanwhile gives an error and no `SIGBUS`.

pub mod arrays;
pub mod checkpoint;
mod cursor;
mod exclusive;
mod fallible;
#[cfg(feature = "models")]
mod file_name;
mod identify;
#[cfg(feature = "models")]
mod json;
mod messages;
mod open;
mod output;
mod pipe;
pub mod records;
pub mod shared;
mod source;
mod staged;

#[cfg(test)]
mod fuzz;

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::error::{Result, bail};
use fallible::out_of_memory;
use messages::{corrupt, os_error, truncated};

pub use exclusive::{Exclusive, reentered};
pub use fallible::{reserve, try_collect, try_push, zeros};
#[cfg(feature = "models")]
pub use file_name::FileName;
pub use identify::{FileKind, identify};
#[cfg(feature = "models")]
pub use json::read_json;
pub use messages::{display_path, excerpt, quoted};
pub use output::save_pieces;
pub use source::Source;
#[cfg(feature = "models")]
pub use source::Stream;

/// Converts one of MXNet's URIs to a path. Only plain paths and `file://` are supported.
pub fn local_path(uri: &CStr) -> Result<&Path> {
    let uri = uri.to_bytes();
    let path = Path::new(OsStr::from_bytes(uri.strip_prefix(b"file://").unwrap_or(uri)));
    let is_scheme = |prefix: &[u8]| !prefix.is_empty() && prefix.iter().all(u8::is_ascii_alphanumeric);
    let path_bytes = path.as_os_str().as_bytes();
    match path_bytes.windows(3).position(|window| window == b"://") {
        Some(end) if is_scheme(&path_bytes[..end]) => {
            bail!(Unsupported, "{}: mxbridge opens only local files; copy it here first", display_path(path))
        }
        _ if path_bytes.is_empty() => bail!(Value, "the path is empty"),
        _ => Ok(path),
    }
}
