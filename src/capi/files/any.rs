//! The functions for files of any kind: identifying a file, and replacing it atomically.

use std::ffi::{c_char, c_int, c_void};
use std::ptr;

use crate::capi::args::{OutPtr, StrPtr, list};
use crate::capi::errors::guard;
use crate::io::{FileKind, Source, identify, save_pieces};

/// Identifies a regular file from its first bytes. It does not check the rest.
///
/// `*out_format` is the file's `MXFileFormat`, or -1 if it has none. With -1, `*out_description` says what the file is,
/// as in "a RecordIO file", or is NULL if that is unknown. The text is valid until the process ends.
#[unsafe(no_mangle)]
pub extern "C" fn MXFileIdentify(
    fname: StrPtr,
    out_format: OutPtr<c_int>,
    out_description: OutPtr<*const c_char>,
) -> c_int {
    guard(|| {
        let (path, format, description) =
            (fname.path("fname")?, out_format.check("out_format")?, out_description.check("out_description")?);
        let (flag, text) = match identify(&Source::open(path)?)? {
            FileKind::Arrays(format) => (format as c_int, ptr::null()),
            FileKind::Other(text) => (-1, text.as_ptr()),
            FileKind::Unknown => (-1, ptr::null()),
        };
        format.set(flag);
        description.set(text);
        Ok(())
    })
}

/// Replaces a file's content with `size` bytes, as a save does: atomically, and with the old file's owner and mode.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXFileSaveBytes(fname: StrPtr, buf: *const c_void, size: usize) -> c_int {
    // SAFETY: `buf` is NULL or has `size` bytes.
    guard(|| unsafe { save_pieces(fname.path("fname")?, [list(buf.cast(), size, "buf")?]) })
}
