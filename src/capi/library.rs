//! C functions about the library as a whole: versions, features, resources and shutdown.

use std::ffi::{CStr, c_char, c_int};

use super::args::OutPtr;
use super::errors::guard;
use super::tables::live_handles;
use crate::context::Context;
use crate::error::ensure;
use crate::kernels::parallel;
use crate::{ndarray, storage};

/// An optional part of MXNet, and whether this library has it.
#[repr(C)]
pub struct LibFeature {
    pub name: *const c_char,
    pub enabled: bool,
}

const fn feature(name: &'static CStr, enabled: bool) -> LibFeature {
    LibFeature { name: name.as_ptr(), enabled }
}

/// MXNet 2.0's list, in its order, since its clients look names up and fail on one that is missing.
const FEATURES: &[LibFeature] = &[
    feature(c"CUDA", true),
    feature(c"CUDNN", false),
    feature(c"NCCL", false),
    feature(c"TENSORRT", false),
    feature(c"CUTENSOR", false),
    feature(c"CPU_SSE", cfg!(target_feature = "sse")),
    feature(c"CPU_SSE2", cfg!(target_feature = "sse2")),
    feature(c"CPU_SSE3", cfg!(target_feature = "sse3")),
    feature(c"CPU_SSE4_1", cfg!(target_feature = "sse4.1")),
    feature(c"CPU_SSE4_2", cfg!(target_feature = "sse4.2")),
    feature(c"CPU_SSE4A", false),
    feature(c"CPU_AVX", cfg!(target_feature = "avx")),
    feature(c"CPU_AVX2", cfg!(target_feature = "avx2")),
    feature(c"OPENMP", false),
    feature(c"SSE", cfg!(target_feature = "sse")),
    feature(c"F16C", cfg!(target_feature = "f16c")),
    feature(c"JEMALLOC", false),
    feature(c"BLAS_OPEN", false),
    feature(c"BLAS_ATLAS", false),
    feature(c"BLAS_MKL", false),
    feature(c"BLAS_APPLE", false),
    feature(c"LAPACK", false),
    feature(c"ONEDNN", false),
    feature(c"OPENCV", false),
    feature(c"DIST_KVSTORE", true),
    feature(c"INT64_TENSOR_SIZE", true),
    feature(c"SIGNAL_HANDLER", false),
    feature(c"DEBUG", cfg!(debug_assertions)),
    feature(c"TVM_OP", false),
];

/// Gives the version of MXNet whose ABI this is: 20000, for 2.0.0.
#[unsafe(no_mangle)]
pub extern "C" fn MXGetVersion(out: OutPtr<c_int>) -> c_int {
    guard(|| out.set_with("out", || Ok(20000)))
}

/// Gives mxbridge's own version, such as "0.1.0". The text is never freed.
#[unsafe(no_mangle)]
pub extern "C" fn MXBridgeGetVersion(out: OutPtr<*const c_char>) -> c_int {
    const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "\0");
    guard(|| out.set_with("out", || Ok(VERSION.as_ptr().cast())))
}

/// Lists MXNet's optional features, and which of them this library has. The list is never freed.
#[unsafe(no_mangle)]
pub extern "C" fn MXLibInfoFeatures(libFeature: OutPtr<*const LibFeature>, size: OutPtr<usize>) -> c_int {
    guard(|| {
        let (features, size) = (libFeature.check("libFeature")?, size.check("size")?);
        features.set(FEATURES.as_ptr());
        size.set(FEATURES.len());
        Ok(())
    })
}

/// Counts the handles of all kinds that were not freed, and the exported tensors whose deleter was not
/// called.
///
/// It is for finding leaks: it takes time in proportion to the most handles that ever lived at once.
#[unsafe(no_mangle)]
pub extern "C" fn MXGetLiveHandleCount(out: OutPtr<u64>) -> c_int {
    guard(|| out.set_with("out", || Ok(live_handles().count() as u64)))
}

/// Counts the bytes of array data that mxbridge allocated and that are still in use, on all devices.
///
/// Imported and pooled memory is not counted. Queued work keeps its arrays in use, so call `MXNDArrayWaitAll`
/// first.
#[unsafe(no_mangle)]
pub extern "C" fn MXGetLiveByteCount(out: OutPtr<u64>) -> c_int {
    guard(|| out.set_with("out", || Ok(storage::allocated_bytes() as u64)))
}

/// Gives the freed memory that is pooled for a device back to the system, and frees what single calls of network
/// operators have prepared.
#[unsafe(no_mangle)]
pub extern "C" fn MXStorageEmptyCache(dev_type: c_int, dev_id: c_int) -> c_int {
    guard(|| {
        let context = Context::new(dev_type, dev_id)?;
        #[cfg(feature = "models")]
        crate::inference::forget_operators();
        storage::empty_pool(context)
    })
}

/// Limits the threads that one large operation uses, for the whole process.
///
/// The default is `OMP_NUM_THREADS`, or else one for each core, which is also the most that are used.
#[unsafe(no_mangle)]
pub extern "C" fn MXSetNumOMPThreads(thread_num: c_int) -> c_int {
    guard(|| {
        ensure!(thread_num > 0, Value, "thread_num is {thread_num}; it must be at least 1");
        parallel::set_threads(thread_num as usize);
        Ok(())
    })
}

/// Does what `MXNDArrayWaitAll` does, then ends the library's threads.
///
/// Call it before an interpreter whose tensors were imported exits, without holding its lock. Arrays and exports
/// stay valid, and all calls still work. But no thread is started again to call producers' deleters: if queued
/// work is the last user of an imported tensor, its deleter runs in the next `MXNDArrayWaitAll`.
#[unsafe(no_mangle)]
pub extern "C" fn MXNotifyShutdown() -> c_int {
    #[expect(clippy::redundant_closure, reason = "the closure names this function in messages")]
    guard(|| ndarray::shut_down())
}
