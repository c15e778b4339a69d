//! Reads a record in one call, since ctypes would take longer than the read.

use std::ffi::c_int;
use std::ptr;

use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::library::{Handle, check, list, mx};
use crate::wait::blocking;

/// `None` at the end of the file.
type Record<'py> = Option<Bound<'py, PyBytes>>;

/// Returns the record at `offset` and the offset of the next one. With `seeks`, this thread reads that one next.
#[pyfunction]
#[pyo3(signature = (reader, offset, seeks = false, /))]
pub fn read_record(py: Python<'_>, reader: Handle, offset: usize, seeks: bool) -> PyResult<(Record<'_>, usize)> {
    let mut next = 0;
    let record =
        copied(py, |start, size| match (mx().MXRecordIOReaderReadRecordAt)(reader, offset, start, size, &mut next) {
            0 if seeks => (mx().MXRecordIOReaderSeek)(reader, next),
            status => status,
        })?;
    Ok((record, next))
}

#[pyfunction]
#[pyo3(signature = (reader, /))]
pub fn read_next_record(py: Python<'_>, reader: Handle) -> PyResult<Record<'_>> {
    copied(py, |start, size| (mx().MXRecordIOReaderReadNextRecord)(reader, start, size))
}

/// Runs `read`, which may wait for a pipe, and copies the record that it gives.
#[inline]
fn copied(py: Python<'_>, read: impl FnOnce(&mut *const u8, &mut usize) -> c_int + Send) -> PyResult<Record<'_>> {
    let (status, record) = blocking(py, || {
        let (mut start, mut size) = (ptr::null(), 0);
        let status = read(&mut start, &mut size);
        // SAFETY: the bytes are valid until this thread reads another record, and are copied before then.
        (status, (!start.is_null()).then(|| unsafe { list(start, size) }))
    });
    check(py, status)?;
    Ok(record.map(|bytes| PyBytes::new(py, bytes)))
}
