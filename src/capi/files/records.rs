//! RecordIO.

use std::cell::RefCell;
use std::ffi::{c_char, c_int};
use std::ptr;

use parking_lot::Mutex;

use super::path;
use crate::capi::args::{Out, list};
use crate::capi::errors::guard;
use crate::capi::returned::{lend, thread_is_exiting};
use crate::capi::types::RecordIOHandle;
use crate::error::Result;
use crate::handle::declare_table;
use crate::io::Source;
use crate::io::records::{RecordBuffer, RecordReader, RecordWriter};

/// A reader with the position and the last record that MXNet's calls keep in it.
struct Positioned {
    reader: RecordReader<'static>,
    state: Mutex<(u64, RecordBuffer)>,
}

declare_table!(static READERS: Positioned as RecordReader);
declare_table!(static WRITERS: Mutex<RecordWriter> as RecordWriter);

thread_local!(static BUFFER: RefCell<RecordBuffer> = RefCell::default());

pub fn live_handles() -> usize {
    READERS.live() + WRITERS.live()
}

/// Creates a RecordIO file, or empties the one at `uri`. Free `*out` with `MXRecordIOWriterFree`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXRecordIOWriterCreate(uri: *const c_char, out: *mut RecordIOHandle) -> c_int {
    guard(|| {
        // SAFETY: `uri` is NULL or a C string, and `out` is NULL or writable.
        let (path, out) = unsafe { (path(uri, "uri")?, Out::new(out, "out")?) };
        out.set(WRITERS.reserve()?.fill(RecordWriter::create(path)?.into()).into());
        Ok(())
    })
}

/// Closes the file, and reports a write error that only shows then. The handle ends either way. NULL is accepted.
#[unsafe(no_mangle)]
pub extern "C" fn MXRecordIOWriterFree(handle: RecordIOHandle) -> c_int {
    guard(|| {
        if handle.is_null() {
            return Ok(());
        }
        let writer = WRITERS.get(handle)?;
        WRITERS.remove(handle)?;
        writer.lock().close()
    })
}

/// Appends `size` bytes, fewer than 2^29, as one record. Nothing is buffered: a reader can see it on return.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXRecordIOWriterWriteRecord(handle: RecordIOHandle, buf: *const c_char, size: usize) -> c_int {
    // SAFETY: `buf` is NULL or has `size` bytes.
    guard(|| WRITERS.get(handle)?.lock().write(unsafe { list(buf.cast(), size, "buf") }?))
}

/// Gives the offset at which the next record will start, which is what an index holds.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXRecordIOWriterTell(handle: RecordIOHandle, pos: *mut usize) -> c_int {
    guard(|| {
        // SAFETY: the caller passes NULL or a writable pointer.
        unsafe { Out::new(pos, "pos") }?.set(WRITERS.get(handle)?.lock().position() as usize);
        Ok(())
    })
}

/// Opens a RecordIO file. A forked child may go on using the reader, with a position of its own.
///
/// Free `*out` with `MXRecordIOReaderFree`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXRecordIOReaderCreate(uri: *const c_char, out: *mut RecordIOHandle) -> c_int {
    guard(|| {
        // SAFETY: `uri` is NULL or a C string, and `out` is NULL or writable.
        let (path, out) = unsafe { (path(uri, "uri")?, Out::new(out, "out")?) };
        let reader = RecordReader::new(Source::open(path)?);
        out.set(READERS.insert(Positioned { reader, state: Mutex::default() })?);
        Ok(())
    })
}

/// Closes the file and ends the handle. NULL is accepted.
#[unsafe(no_mangle)]
pub extern "C" fn MXRecordIOReaderFree(handle: RecordIOHandle) -> c_int {
    guard(|| READERS.free(handle))
}

/// Reads the next record. At the end of the file, `*buf` is NULL and `*size` is 0.
///
/// The reader owns `*buf`, which is followed by a NUL and is valid until the next call of this function on it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXRecordIOReaderReadRecord(
    handle: RecordIOHandle,
    buf: *mut *const c_char,
    size: *mut usize,
) -> c_int {
    guard(|| {
        // SAFETY: the caller passes NULL or writable pointers.
        let results = unsafe { (Out::new(buf, "buf")?, Out::new(size, "size")?) };
        let positioned = READERS.get(handle)?;
        let (position, buffer) = &mut *positioned.state.lock();
        *position = read(&positioned.reader, *position, buffer, results)?;
        Ok(())
    })
}

/// As `MXRecordIOReaderReadRecord`, for the record at offset `pos`. `*next` is the offset of the one after it.
///
/// It neither uses nor moves the reader's position, so threads can share a reader. mxbridge owns `*buf`, which is valid
/// until this thread calls this function again.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXRecordIOReaderReadRecordAt(
    handle: RecordIOHandle,
    pos: usize,
    buf: *mut *const c_char,
    size: *mut usize,
    next: *mut usize,
) -> c_int {
    guard(|| {
        // SAFETY: the caller passes NULL or writable pointers.
        let (buf, size, next) = unsafe { (Out::new(buf, "buf")?, Out::new(size, "size")?, Out::new(next, "next")?) };
        let reader = &READERS.get(handle)?.reader;
        let fill = |buffer: &RefCell<RecordBuffer>| read(reader, pos as u64, &mut buffer.borrow_mut(), (buf, size));
        let end = BUFFER.try_with(|buffer| lend(buffer, RefCell::default, fill));
        next.set(end.map_err(thread_is_exiting)?? as usize);
        Ok(())
    })
}

/// Returns the offset of the next record.
#[inline]
fn read(
    reader: &RecordReader,
    offset: u64,
    buffer: &mut RecordBuffer,
    (buf, size): (Out<*const c_char>, Out<usize>),
) -> Result<u64> {
    let record = reader.read(offset, buffer)?;
    buf.set(record.as_ref().map_or(ptr::null(), |record| record.bytes.as_ptr().cast()));
    size.set(record.as_ref().map_or(0, |record| record.bytes.len()));
    Ok(record.map_or(offset, |record| record.end))
}

/// Moves the reader to an offset that `MXRecordIOWriterTell` or `MXRecordIOReaderTell` gave. The next read checks it.
#[unsafe(no_mangle)]
pub extern "C" fn MXRecordIOReaderSeek(handle: RecordIOHandle, pos: usize) -> c_int {
    guard(|| READERS.get(handle).map(|positioned| positioned.state.lock().0 = pos as u64))
}

/// Gives the offset of the next record.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXRecordIOReaderTell(handle: RecordIOHandle, pos: *mut usize) -> c_int {
    guard(|| {
        // SAFETY: the caller passes NULL or a writable pointer.
        unsafe { Out::new(pos, "pos") }?.set(READERS.get(handle)?.state.lock().0 as usize);
        Ok(())
    })
}
