//! The C functions for array files and RecordIO.

// The blank lines stop rustfmt from sorting these modules, whose order is the header's.
mod whole;

mod piecewise;

mod records;

mod any;

use std::ffi::{c_char, c_int};
use std::path::Path;

use super::args::{c_string, string};
use crate::error::Result;
use crate::io::arrays::{FileFormat, Metadata, Settings, parse_metadata};
use crate::io::local_path;

pub fn live_handles() -> usize {
    piecewise::live_handles() + records::live_handles()
}

/// # Safety
///
/// `uri` must be NULL, or a C string that lives for `'a`.
unsafe fn path<'a>(uri: *const c_char, name: &str) -> Result<&'a Path> {
    // SAFETY: this function requires that `uri` is NULL or a C string.
    local_path(unsafe { c_string(uri, name) }?)
}

/// # Safety
///
/// `metadata` must be NULL or a C string.
unsafe fn settings(format: c_int, metadata: *const c_char) -> Result<Settings> {
    let metadata = match metadata.is_null() {
        true => Metadata::new(),
        // SAFETY: `metadata` is not NULL, so it is a C string.
        false => parse_metadata(unsafe { string(metadata, "metadata") }?)?,
    };
    Ok(Settings { format: FileFormat::from_flag(format)?, is_numpy_shape: false, metadata })
}
