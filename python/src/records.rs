//! Reads a record in one call, since ctypes would take longer than the read.

use std::ptr;

use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::library::{Handle, check, list, mx};

/// Returns the record at `offset`, or `None` at the end of the file, and the offset of the next one.
#[pyfunction]
#[pyo3(signature = (reader, offset, /))]
pub fn read_record(py: Python<'_>, reader: Handle, offset: usize) -> PyResult<(Option<Bound<'_, PyBytes>>, usize)> {
    let (status, record, next) = py.detach(|| {
        let (mut start, mut size, mut next) = (ptr::null(), 0, 0);
        let status = (mx().MXRecordIOReaderReadRecordAt)(reader, offset, &mut start, &mut size, &mut next);
        // SAFETY: the bytes are valid until this thread reads another record, and are copied before then.
        (status, (!start.is_null()).then(|| unsafe { list(start, size) }), next)
    });
    check(py, status)?;
    Ok((record.map(|bytes| PyBytes::new(py, bytes)), next))
}
