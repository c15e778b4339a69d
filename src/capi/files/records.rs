//! The functions that read and write RecordIO files.

use std::cell::RefCell;
use std::ffi::{c_char, c_int};
use std::ptr;

use parking_lot::Mutex;

use crate::capi::args::{Out, OutPtr, StrPtr, list};
use crate::capi::errors::{guard, guard_as};
use crate::capi::returned::{thread_is_exiting, with_result_buffer};
use crate::capi::types::RecordIOHandle;
use crate::error::Result;
use crate::handle::{Handle, declare_table};
use crate::io::records::{PerThread, Record, RecordBuffer, RecordReader, RecordWriter};
use crate::io::{Exclusive, reentered};
use crate::observe::Category;

/// A reader with the last record that `MXRecordIOReaderReadRecord` gave each thread.
struct BufferedReader {
    reader: RecordReader<'static>,
    buffers: PerThread<Mutex<RecordBuffer>>,
}

declare_table!(static READERS: BufferedReader as RecordReader);
declare_table!(static WRITERS: Exclusive<RecordWriter> as RecordWriter);

thread_local!(static BUFFER: RefCell<RecordBuffer> = RefCell::default());

pub fn live_handles() -> impl Iterator<Item = Handle> {
    READERS.live().chain(WRITERS.live())
}

/// Starts an empty RecordIO file at `uri`, or opens the pipe that is there. Free `*out` with `MXRecordIOWriterFree`.
///
/// A reader that has the old file open keeps its records. A forked child cannot use the writer.
#[unsafe(no_mangle)]
pub extern "C" fn MXRecordIOWriterCreate(uri: StrPtr, out: OutPtr<RecordIOHandle>) -> c_int {
    guard(|| {
        let path = uri.path("uri")?;
        out.set_with("out", || Ok(WRITERS.reserve()?.fill(RecordWriter::create(path)?.into()).into()))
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
        // If another call is still using the writer, the file closes when that call returns.
        writer.try_with(RecordWriter::close).unwrap_or(Ok(()))
    })
}

/// Appends `size` bytes, fewer than 2^29, as one record. Nothing is buffered: a reader can see it on return.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXRecordIOWriterWriteRecord(handle: RecordIOHandle, buf: *const c_char, size: usize) -> c_int {
    guard_as(Category::File, || {
        // SAFETY: `buf` is NULL or has `size` bytes.
        let record = unsafe { list(buf.cast(), size, "buf") }?;
        WRITERS.get(handle)?.with(|writer| writer.write(record).map(drop))
    })
}

/// As `MXRecordIOWriterWriteRecord`, and gives the offset at which the record starts. Threads that share a writer need
/// this for an index, since another's record may come between `MXRecordIOWriterTell` and their own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXRecordIOWriterAppendRecord(
    handle: RecordIOHandle,
    buf: *const c_char,
    size: usize,
    pos: OutPtr<usize>,
) -> c_int {
    guard_as(Category::File, || {
        // SAFETY: `buf` is NULL or has `size` bytes.
        let record = unsafe { list(buf.cast(), size, "buf") }?;
        pos.set_with("pos", || Ok(WRITERS.get(handle)?.with(|writer| writer.write(record))? as usize))
    })
}

/// Gives the offset at which the next record will start, which is what an index holds.
#[unsafe(no_mangle)]
pub extern "C" fn MXRecordIOWriterTell(handle: RecordIOHandle, pos: OutPtr<usize>) -> c_int {
    guard(|| pos.set_with("pos", || Ok(WRITERS.get(handle)?.with(|writer| Ok(writer.position()))? as usize)))
}

/// Opens a RecordIO file. A forked child may go on using the reader, with a position of its own.
///
/// `uri` may also name a pipe, a socket's descriptor or a device. That is read only in order, and by this process.
/// Free `*out` with `MXRecordIOReaderFree`.
#[unsafe(no_mangle)]
pub extern "C" fn MXRecordIOReaderCreate(uri: StrPtr, out: OutPtr<RecordIOHandle>) -> c_int {
    guard(|| {
        let (path, out) = (uri.path("uri")?, out.check("out")?);
        out.set(READERS.insert(BufferedReader { reader: RecordReader::open(path)?, buffers: PerThread::default() })?);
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
/// Threads may share a reader, and each record then goes to one of them. The reader owns `*buf`, which is followed by a
/// NUL. It is valid until this thread's next call of this function on the reader or, once this thread has ended, until
/// any thread's.
#[unsafe(no_mangle)]
pub extern "C" fn MXRecordIOReaderReadRecord(
    handle: RecordIOHandle,
    buf: OutPtr<*const c_char>,
    size: OutPtr<usize>,
) -> c_int {
    guard_as(Category::File, || {
        let results = (buf.check("buf")?, size.check("size")?);
        let buffered = READERS.get(handle)?;
        let buffer = buffered.buffers.get_or_default();
        set_results(buffered.reader.read_next(&mut *buffer.try_lock().ok_or_else(reentered)?)?, results);
        Ok(())
    })
}

/// As `MXRecordIOReaderReadRecord`, but `*buf` outlives the reader, which another thread may free meanwhile.
///
/// mxbridge owns `*buf`, which is valid until this thread calls this function or `MXRecordIOReaderReadRecordAt`.
#[unsafe(no_mangle)]
pub extern "C" fn MXRecordIOReaderReadNextRecord(
    handle: RecordIOHandle,
    buf: OutPtr<*const c_char>,
    size: OutPtr<usize>,
) -> c_int {
    guard_as(Category::File, || {
        let results = (buf.check("buf")?, size.check("size")?);
        let reader = &READERS.get(handle)?.reader;
        with_thread_buffer(|buffer| reader.read_next(buffer).map(|record| set_results(record, results)))
    })
}

/// As `MXRecordIOReaderReadRecord`, for the record at offset `pos`. `*next` is the offset of the one after it.
///
/// In a file, it neither uses nor moves the reader's position. mxbridge owns `*buf`, which is valid until this thread
/// calls this function or `MXRecordIOReaderReadNextRecord`.
#[unsafe(no_mangle)]
pub extern "C" fn MXRecordIOReaderReadRecordAt(
    handle: RecordIOHandle,
    pos: usize,
    buf: OutPtr<*const c_char>,
    size: OutPtr<usize>,
    next: OutPtr<usize>,
) -> c_int {
    guard_as(Category::File, || {
        let (buf, size, next) = (buf.check("buf")?, size.check("size")?, next.check("next")?);
        let reader = &READERS.get(handle)?.reader;
        with_thread_buffer(|buffer| {
            let record = reader.read_at(pos as u64, buffer)?;
            next.set(record.end as usize);
            set_results(record, (buf, size));
            Ok(())
        })
    })
}

fn with_thread_buffer(read: impl FnOnce(&mut RecordBuffer) -> Result<()>) -> Result<()> {
    let outcome =
        BUFFER.try_with(|buffer| with_result_buffer(buffer, RefCell::default, |buffer| read(&mut buffer.borrow_mut())));
    outcome.map_err(thread_is_exiting)?
}

fn set_results(record: Record, (buf, size): (Out<*const c_char>, Out<usize>)) {
    buf.set(record.bytes.map_or(ptr::null(), |bytes| bytes.as_ptr().cast()));
    size.set(record.bytes.map_or(0, <[u8]>::len));
}

/// Moves the reader to an offset that `MXRecordIOWriterTell` or `MXRecordIOReaderTell` gave. The next read checks it.
///
/// This thread reads on from there, whatever other threads seek meanwhile. Threads that have never called this function
/// read on from there too.
#[unsafe(no_mangle)]
pub extern "C" fn MXRecordIOReaderSeek(handle: RecordIOHandle, pos: usize) -> c_int {
    guard(|| READERS.get(handle)?.reader.seek(pos as u64))
}

/// Gives the offset of the record that this thread would read next.
#[unsafe(no_mangle)]
pub extern "C" fn MXRecordIOReaderTell(handle: RecordIOHandle, pos: OutPtr<usize>) -> c_int {
    guard(|| pos.set_with("pos", || Ok(READERS.get(handle)?.reader.position()? as usize)))
}
