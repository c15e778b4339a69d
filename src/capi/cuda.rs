//! CUDA devices, streams and contexts. `docs/cuda.md` explains how they fit together.

use std::ffi::{c_int, c_void};

use super::args::{OutPtr, fit_int};
use super::errors::{guard, guard_as};
use super::tables::ARRAYS;
use super::types::NDArrayHandle;
use crate::device::cuda::{self, Gpu, StreamId};
use crate::dlpack;
use crate::engine::Access;
use crate::error::{Result, ensure};
use crate::kernels;
use crate::observe::Category;
use crate::storage::{self, Consumer};

/// The stream number that asks for no ordering.
pub(super) const NO_STREAM: i64 = -1;

/// Gives the number of GPUs. It is 0 wherever CUDA cannot be used, and then any other GPU call says why.
#[unsafe(no_mangle)]
pub extern "C" fn MXGetGPUCount(out: OutPtr<c_int>) -> c_int {
    guard(|| out.set_with("out", || Ok(cuda::count() as c_int)))
}

fn memory_information<T>(
    dev: c_int,
    free_mem: OutPtr<T>,
    total_mem: OutPtr<T>,
    convert: impl Fn(usize) -> Result<T>,
) -> Result<()> {
    let (free_mem, total_mem) = (free_mem.check("free_mem")?, total_mem.check("total_mem")?);
    let (free, total) = Gpu::get(dev)?.memory_info()?;
    let (total, free) = (convert(total)?, convert(free)?);
    free_mem.set(free);
    total_mem.set(total);
    Ok(())
}

/// As `MXGetGPUMemoryInformation64`. It fails for a GPU with 2 GiB or more, whose size does not fit.
#[unsafe(no_mangle)]
pub extern "C" fn MXGetGPUMemoryInformation(dev: c_int, free_mem: OutPtr<c_int>, total_mem: OutPtr<c_int>) -> c_int {
    let narrow = |bytes| fit_int(bytes as i64, "the size of the memory", "MXGetGPUMemoryInformation64");
    guard(|| memory_information(dev, free_mem, total_mem, narrow))
}

/// Gives a GPU's free and total memory in bytes, as the driver sees it. What our pool caches is not free.
#[unsafe(no_mangle)]
pub extern "C" fn MXGetGPUMemoryInformation64(dev: c_int, free_mem: OutPtr<u64>, total_mem: OutPtr<u64>) -> c_int {
    guard(|| memory_information(dev, free_mem, total_mem, |bytes| Ok(bytes as u64)))
}

fn order_consumer(handle: NDArrayHandle, consumer: Consumer) -> Result<()> {
    ARRAYS.get(handle)?.array()?.try_for_each_part(|part| part.storage().order_consumer(consumer))
}

/// As `MXPushStreamDep64` for -1, 0, 1 and 2.
///
/// Any other value is taken for half of a `CUstream` and never given to the driver. The host waits for the
/// array instead, which is right for any stream.
#[unsafe(no_mangle)]
pub extern "C" fn MXPushStreamDep(handle: NDArrayHandle, stream: c_int) -> c_int {
    let consumer = match i64::from(stream) {
        NO_STREAM => Consumer::Unordered,
        number => StreamId::default_stream(number).map_or(Consumer::OnAnyStream, Consumer::On),
    };
    guard_as(Category::Handover, || order_consumer(handle, consumer))
}

/// Makes work that is put on `stream` from now on run after all our earlier reads and writes of the array.
///
/// `stream` is 1 or 0 for the legacy default stream of the array's device, 2 for its per-thread default
/// stream, or a `CUstream`, which may be destroyed as soon as this returns. -1 orders nothing. The array must
/// be on a GPU or pinned. The host waits for the engine functions that were pushed on the array, and for no
/// GPU work, unless `stream` is capturing a graph: a capture cannot depend on work outside it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXPushStreamDep64(handle: NDArrayHandle, stream: i64) -> c_int {
    guard_as(Category::Handover, || match stream {
        NO_STREAM => order_consumer(handle, Consumer::Unordered),
        // SAFETY: the caller passes a live stream.
        number => order_consumer(handle, Consumer::On(unsafe { StreamId::new(number) }?)),
    })
}

/// Prepares a dense GPU array for kernels that the caller launches on this thread's current stream, and gives that
/// stream.
///
/// The stream follows our earlier work on the array. What is then queued there, until the array is next used or
/// freed or another stream is made current, counts as our own work on it: as a write, or as a read if the array is
/// read-only. So later operators, waits and exports follow it, and a producer's deleter runs after it.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayUseOnCurrentStream(handle: NDArrayHandle, stream: OutPtr<i64>) -> c_int {
    guard_as(Category::Handover, || {
        let out = stream.check("stream")?;
        let array = ARRAYS.get(handle)?;
        let array = array.dense()?;
        ensure!(array.context().is_gpu(), Value, "the array is on {}, which has no current stream", array.context());
        let access = if array.is_read_only() { Access::Read } else { Access::Write };
        out.set(array.storage().use_on_current_stream(access)?.number());
        Ok(())
    })
}

/// As `MXGetCurrentStream64`. It fails if the stream does not fit in an `int`, as a `CUstream` rarely does.
#[unsafe(no_mangle)]
pub extern "C" fn MXGetCurrentStream(device_id: c_int, stream: OutPtr<c_int>) -> c_int {
    let narrow = |number| fit_int(number, "the stream", "MXGetCurrentStream64");
    guard(|| stream.set_with("stream", || narrow(cuda::current_stream(device_id)?.number())))
}

/// Gives this thread's stream on a device: the one to pass to a producer's `__dlpack__`. It is 1 at first,
/// and never 0.
#[unsafe(no_mangle)]
pub extern "C" fn MXGetCurrentStream64(device_id: c_int, stream: OutPtr<i64>) -> c_int {
    guard(|| stream.set_with("stream", || Ok(cuda::current_stream(device_id)?.number())))
}

/// Sets the stream on which this thread's operators, copies and imports go on a device.
///
/// `stream` is 0, 1, 2 or a `CUstream` of our context, which stays the caller's and must live until another
/// is set. When the device changes its context, a `CUstream` gives way to 1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXSetCurrentStream64(device_id: c_int, stream: i64) -> c_int {
    // SAFETY: the caller passes a stream that lives while it is current.
    guard(|| cuda::set_current_stream(device_id, unsafe { StreamId::new(stream) }?))
}

/// Makes work that is put on `stream` from now on run after the work that is on `after` now. The host does
/// not wait, unless `stream` is capturing a graph and `after` is not.
///
/// Each is 0, 1, 2 or a `CUstream` of our context on the device, and may be destroyed as soon as this
/// returns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXStreamWaitStream(device_id: c_int, stream: i64, after: i64) -> c_int {
    // SAFETY: the caller passes live streams.
    guard_as(Category::Handover, || unsafe {
        Gpu::get(device_id)?.order_streams(StreamId::new(stream)?, StreamId::new(after)?)
    })
}

/// Gives 1 if a stream is capturing a CUDA graph, or is the legacy one and a capture forbids its use, and else 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXStreamIsCapturing(device_id: c_int, stream: i64, out: OutPtr<c_int>) -> c_int {
    guard(|| {
        // SAFETY: the caller passes a live stream.
        let (stream, out) = (unsafe { StreamId::new(stream) }?, out.check("out")?);
        out.set(Gpu::get(device_id)?.is_capturing(stream)?.into());
        Ok(())
    })
}

/// Gives the GPU that a stream belongs to. It is safe to call while the stream is capturing a graph.
///
/// `stream` is 0, 1, 2 or a `CUstream` of any context. The default streams exist on every GPU, and give
/// `default_device_id`. The driver cannot be asked about a capturing stream, which is taken to belong to the
/// thread's current context. A thread with no current context uses mxbridge's on `default_device_id` for the call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXStreamGetDevice(stream: i64, default_device_id: c_int, device_id: OutPtr<c_int>) -> c_int {
    guard(|| {
        // SAFETY: the caller passes a live stream.
        let (stream, out) = (unsafe { StreamId::new(stream) }?, device_id.check("device_id")?);
        out.set(cuda::device_of_stream(stream, default_device_id)?);
        Ok(())
    })
}

/// Compiles and loads all of mxbridge's kernels on a device, in the context that it now uses.
///
/// Otherwise each is loaded by its first launch, which may then wait for all work on the device.
#[unsafe(no_mangle)]
pub extern "C" fn MXCUDALoadKernels(device_id: c_int) -> c_int {
    guard(|| kernels::gpu::load_all(&Gpu::get(device_id)?))
}

/// Makes mxbridge use another library's `CUcontext` on that context's device. NULL means the thread's current
/// one.
///
/// The context stays its owner's, who must call `MXCUDAContextDetach` before destroying it. This fails while
/// arrays live in the context that the device has used so far, unless that is the same one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXCUDAContextAttach(context: *mut c_void) -> c_int {
    // SAFETY: the caller passes NULL, or a context that lives until it is detached.
    guard(|| storage::change_context(|| unsafe { cuda::attach(context) }))
}

/// Waits for a device's attached context, and releases all that mxbridge holds in it. It fails while arrays
/// live there.
///
/// The owner may then destroy the context. The device goes back to its primary context.
#[unsafe(no_mangle)]
pub extern "C" fn MXCUDAContextDetach(device_id: c_int) -> c_int {
    guard(|| storage::change_context(|| cuda::detach(device_id)))
}

/// Gives the `CUcontext` that mxbridge uses on a device, for another library to attach to. Do not destroy it.
///
/// Unless one was attached, it is the device's primary context, which stays valid for the life of the
/// process.
#[unsafe(no_mangle)]
pub extern "C" fn MXCUDAContextGet(device_id: c_int, out: OutPtr<*mut c_void>) -> c_int {
    guard(|| out.set_with("out", || Ok(Gpu::get(device_id)?.context_handle())))
}

/// Gives the GPU of any library's `CUcontext`. NULL means the thread's current one, and fails if there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXCUDAContextGetDevice(context: *mut c_void, device_id: OutPtr<c_int>) -> c_int {
    // SAFETY: the caller passes NULL or a live context.
    guard(|| device_id.set_with("device_id", || unsafe { cuda::device_of_context(context) }))
}

/// Makes the context that mxbridge uses on a device current on this thread, until `MXCUDAContextPop`.
///
/// No mxbridge function needs this. It is for calling a library that does, such as PyTorch's `__dlpack__`. Pairs
/// may nest. The device cannot change its context until the pop, or until the thread ends.
#[unsafe(no_mangle)]
pub extern "C" fn MXCUDAContextPush(device_id: c_int) -> c_int {
    guard(|| cuda::push_context(Gpu::get(device_id)?))
}

/// Restores the context that was current before this thread's latest `MXCUDAContextPush`. If the thread has no
/// push to undo, it fails and changes nothing.
///
/// It pops the driver's stack once, so any `cuCtxPushCurrent` since the push must have had its own pop, and no more.
#[unsafe(no_mangle)]
pub extern "C" fn MXCUDAContextPop() -> c_int {
    #[expect(clippy::redundant_closure, reason = "the closure names this function in messages")]
    guard(|| cuda::pop_context())
}

/// Gives the `DLDevice` under which the memory at `data` can be imported, for a producer that does not say.
///
/// `*device_type` is `kDLCUDA`, `kDLCUDAHost` or `kDLCUDAManaged`, and `*device_id` the GPU that the memory
/// was allocated for. This fails for any other memory. `data` is not read.
#[unsafe(no_mangle)]
pub extern "C" fn MXCUDAPointerGetDevice(
    data: *const c_void,
    device_type: OutPtr<c_int>,
    device_id: OutPtr<c_int>,
) -> c_int {
    guard(|| {
        let (device_type, device_id) = (device_type.check("device_type")?, device_id.check("device_id")?);
        let (space, id) = cuda::locate(data.cast())?;
        device_type.set(dlpack::device_type_of(space) as c_int);
        device_id.set(id);
        Ok(())
    })
}
