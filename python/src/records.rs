//! Reads RecordIO records. The rest of RecordIO goes through ctypes, whose calls take longer than a read.

use std::ffi::{c_char, c_int};
use std::ptr;

use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::library::{check, list, mx};
use crate::sys::RecordIOHandle;
use crate::wait::blocking;

/// A record's bytes, or `None` at the end of the file.
type Record<'py> = Option<Bound<'py, PyBytes>>;

/// Returns the record at `offset` and the offset of the next one. With `seeks`, this thread's position moves there.
#[pyfunction]
#[pyo3(signature = (reader, offset, seeks = false, /))]
pub fn read_record(
    py: Python<'_>,
    reader: RecordIOHandle,
    offset: usize,
    seeks: bool,
) -> PyResult<(Record<'_>, usize)> {
    let mut next = 0;
    // SAFETY: all pointers are references, and the first call writes a record's address and size.
    let record = unsafe {
        copy_record(py, |start, size| {
            match (mx().MXRecordIOReaderReadRecordAt)(reader, offset, start, size, &mut next) {
                0 if seeks => (mx().MXRecordIOReaderSeek)(reader, next),
                status => status,
            }
        })
    }?;
    Ok((record, next))
}

#[pyfunction]
#[pyo3(signature = (reader, /))]
pub fn read_next_record(py: Python<'_>, reader: RecordIOHandle) -> PyResult<Record<'_>> {
    // SAFETY: both pointers are references, and the call writes a record's address and size.
    unsafe { copy_record(py, |start, size| (mx().MXRecordIOReaderReadNextRecord)(reader, start, size)) }
}

/// Runs `read`, which may wait for a pipe, and copies the record that it gives.
///
/// # Safety
///
/// `read` must write NULL, or the address and size of bytes that stay valid until this thread reads again.
unsafe fn copy_record(
    py: Python<'_>,
    read: impl FnOnce(&mut *const c_char, &mut usize) -> c_int + Send,
) -> PyResult<Record<'_>> {
    let (status, record) = blocking(py, || {
        let (mut start, mut size) = (ptr::null(), 0);
        let status = read(&mut start, &mut size);
        // SAFETY: the bytes are valid until this thread reads another record, and are copied before then.
        (status, (!start.is_null()).then(|| unsafe { list(start.cast::<u8>(), size) }))
    });
    check(status)?;
    Ok(record.map(|bytes| PyBytes::new(py, bytes)))
}
