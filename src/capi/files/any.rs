//! The functions for files of any kind: identifying a file, and replacing it atomically.

use std::ffi::{c_char, c_int, c_void};
use std::ptr;

use super::path;
use crate::capi::args::{Out, list};
use crate::capi::errors::guard;
use crate::io::{Source, identify, save_bytes};

/// Identifies a regular file from its first bytes. It does not check the rest.
///
/// `*out_format` is the file's `MXFileFormat`, or -1 if it has none. With -1, `*out_description` says what the file is,
/// as in "a RecordIO file", or is NULL if that is unknown. The text is valid until the process ends.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXFileIdentify(
    fname: *const c_char,
    out_format: *mut c_int,
    out_description: *mut *const c_char,
) -> c_int {
    guard(|| {
        // SAFETY: `fname` is NULL or a C string, and the others are NULL or writable.
        let (path, format, description) = unsafe {
            (path(fname, "fname")?, Out::new(out_format, "out_format")?, Out::new(out_description, "out_description")?)
        };
        let found = identify(&Source::open(path)?)?;
        format.set(found.map_or(-1, |format| format as c_int));
        description.set(found.err().flatten().map_or(ptr::null(), |text| text.as_ptr()));
        Ok(())
    })
}

/// Replaces a file's content with `size` bytes, as a save does: atomically, and with the old file's owner and mode.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXFileSaveBytes(fname: *const c_char, buf: *const c_void, size: usize) -> c_int {
    // SAFETY: `fname` is NULL or a C string, and `buf` is NULL or has `size` bytes.
    guard(|| unsafe { save_bytes(path(fname, "fname")?, list(buf.cast(), size, "buf")?) })
}
