//! Files of arrays, and RecordIO.

mod whole;

mod piecewise;

mod records;

use std::ffi::c_char;
use std::path::Path;

use super::args::c_string;
use crate::error::Result;
use crate::io::local_path;

pub fn live_handles() -> usize {
    piecewise::live_handles() + records::live_handles()
}

/// # Safety
///
/// `uri` must be NULL, or a C string that lives for `'a`.
unsafe fn path<'a>(uri: *const c_char, name: &str) -> Result<&'a Path> {
    // SAFETY: the caller's promise.
    local_path(unsafe { c_string(uri, name) }?)
}
