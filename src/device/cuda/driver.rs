//! Opens `libcuda.so.1` on first use, and defines the `cu*` symbols that `cust` links against.
//!
//! # Why `cust` needs trampolines and a patch
//!
//! mxbridge must build with no CUDA toolkit and load with no driver. `cust` allows neither. It declares the `cu*`
//! functions in `extern "C"` blocks and cannot look them up at run time. Its build script calls the `find_cuda_helper`
//! crate, which demands a toolkit and links `libcuda`.
//!
//! So `Cargo.toml` patches that crate with `tools/patches/find_cuda_helper`, which links nothing. That leaves the `cu*`
//! symbols undefined, and `entry_points!` defines each as a trampoline: a hidden symbol that jumps to [`forward`],
//! which finds the driver's function and calls it. To use another driver function, directly or through `cust`, add it
//! to `entry_points!`.
//!
//! The trampolines also keep error codes away from `cust`, whose `CUresult` enum cannot hold a newer driver's codes.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::mem::transmute;
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr, AtomicUsize};

use cust::sys::*;
use once_cell::race::OnceBox;

use super::driver_error::{self, DriverError};
use crate::platform::{self, loader::SharedLibrary};

/// The declarations of `cust`, and of the functions that are newer than it.
///
/// cbindgen:ignore
pub(super) mod api {
    pub(super) use cust::sys::*;

    unsafe extern "C" {
        pub(in crate::device) fn cuCtxRecordEvent(context: CUcontext, event: CUevent) -> CUresult;
    }
}

static DRIVER: OnceBox<SharedLibrary> = OnceBox::new();

/// 0 while the driver can be called. After a fork or the driver's shutdown, the code that every call returns instead.
static UNUSABLE: AtomicI32 = AtomicI32::new(0);

/// The number of threads that are starting the driver, plus one once it has started. A child forked while this is above
/// 0 cannot use CUDA.
static USERS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static LAST_ERROR: Cell<DriverError> = const { Cell::new(DriverError { function: "", code: 0 }) };
}

/// Opens the driver. The error is the dynamic loader's message.
pub fn load() -> Result<(), String> {
    DRIVER.get_or_try_init(|| SharedLibrary::open("libcuda.so.1").map(Box::new)).map(drop)
}

/// Runs `start`, which may wait for another thread that is starting the driver. A child that is forked meanwhile could
/// wait for that thread for ever, so it is refused CUDA.
pub fn while_starting<R>(start: impl FnOnce() -> R) -> R {
    extern "C" fn in_child() {
        if USERS.load(SeqCst) > 0 {
            UNUSABLE.store(driver_error::FORKED, Relaxed);
        }
    }
    // Racing threads may each register the hook, which does no harm.
    static HAS_HOOK: AtomicBool = AtomicBool::new(false);
    if !HAS_HOOK.load(SeqCst) {
        platform::in_forked_child(in_child);
        HAS_HOOK.store(true, SeqCst);
    }
    USERS.fetch_add(1, SeqCst);
    let result = start();
    USERS.fetch_sub(1, SeqCst);
    result
}

/// Notes that `cuInit` has succeeded, after which a forked child cannot use the driver.
pub fn note_initialized() {
    USERS.fetch_add(1, SeqCst);
}

/// Fails in a forked child and during exit. Callers check this before they take a lock, which a child may find held.
pub fn check_usable() -> Result<(), DriverError> {
    match UNUSABLE.load(Relaxed) {
        0 => Ok(()),
        code => Err(DriverError { function: "", code }),
    }
}

/// The error of the latest driver call that failed on this thread.
pub fn last_error() -> DriverError {
    LAST_ERROR.get()
}

pub fn error_name(code: c_int) -> Option<String> {
    type GetErrorName = unsafe extern "C" fn(c_int, *mut *const c_char) -> c_int;
    let mut name = std::ptr::null();
    // SAFETY: `GetErrorName` is the function's signature, and on success it sets `name` to a static C string.
    unsafe {
        let get_name: GetErrorName = DRIVER.get()?.function("cuGetErrorName").ok()?;
        (get_name(code, &mut name) == 0).then(|| CStr::from_ptr(name).to_string_lossy().into_owned())
    }
}

#[cold]
fn resolve(name: &str) -> *mut c_void {
    DRIVER.get().and_then(|driver| driver.symbol(name).ok()).map_or(null_mut(), NonNull::as_ptr)
}

/// Calls the driver's function `name`, whose address is cached in `entry`.
///
/// `CUresult` is a closed enum, and a newer driver's code would be an invalid value of it. So every failure reaches
/// `cust` as `CUDA_ERROR_UNKNOWN`, and [`last_error`] has the real code.
fn forward(name: &'static str, entry: &AtomicPtr<c_void>, call: impl FnOnce(*mut c_void) -> c_int) -> CUresult {
    let mut address = entry.load(Relaxed);
    if address.is_null() {
        address = resolve(name);
        entry.store(address, Relaxed);
    }
    let code = match UNUSABLE.load(Relaxed) {
        0 if address.is_null() => driver_error::MISSING_FUNCTION,
        0 => call(address),
        unusable => unusable,
    };
    if code == 0 {
        return CUresult::CUDA_SUCCESS;
    }
    if code == driver_error::DEINITIALIZED {
        UNUSABLE.store(code, Relaxed);
    }
    LAST_ERROR.set(DriverError { function: name, code });
    CUresult::CUDA_ERROR_UNKNOWN
}

#[cfg(target_arch = "x86_64")]
macro_rules! jump {
    () => {
        "jmp {target}"
    };
}

#[cfg(target_arch = "aarch64")]
macro_rules! jump {
    () => {
        "b {target}"
    };
}

/// Defines a trampoline for each function. The symbol is written in assembly, because Rust cannot define a symbol that
/// is global but hidden. `no_mangle` would export these names, which would shadow the real driver in the whole process.
macro_rules! entry_points {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[allow(non_snake_case, clippy::too_many_arguments)]
        mod $name {
            use super::*;

            const _: unsafe extern "C" fn($($type),*) -> CUresult = super::api::$name;
            type Entry = unsafe extern "C" fn($($type),*) -> c_int;

            unsafe extern "C" fn target($($argument: $type),*) -> CUresult {
                static ENTRY: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
                forward(stringify!($name), &ENTRY, |address| {
                    // SAFETY: the `const _` above checks the signature against `cust`'s declaration, and the arguments
                    // are those that the caller passed to the `unsafe` driver function.
                    unsafe { transmute::<*mut c_void, Entry>(address)($($argument),*) }
                })
            }

            std::arch::global_asm!(
                concat!(".pushsection .text.", stringify!($name), ",\"ax\",%progbits"),
                concat!(".globl ", stringify!($name)),
                concat!(".hidden ", stringify!($name)),
                concat!(".type ", stringify!($name), ",%function"),
                ".balign 4",
                concat!(stringify!($name), ":"),
                jump!(),
                ".popsection",
                target = sym target,
            );
        }
    )*};
}

// The `_ptsz` variants differ only for a null stream, which mxbridge never passes.
entry_points! {
    cuInit(flags: c_uint);
    cuDriverGetVersion(version: *mut c_int);
    cuDeviceGetCount(count: *mut c_int);
    cuDeviceGet(device: *mut CUdevice, ordinal: c_int);
    cuDeviceGetAttribute(value: *mut c_int, attribute: CUdevice_attribute, device: CUdevice);
    cuDeviceCanAccessPeer(can: *mut c_int, device: CUdevice, peer: CUdevice);
    cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: CUdevice);
    cuDevicePrimaryCtxRelease_v2(device: CUdevice);
    cuCtxGetCurrent(context: *mut CUcontext);
    cuCtxSetCurrent(context: CUcontext);
    cuCtxPushCurrent_v2(context: CUcontext);
    cuCtxPopCurrent_v2(context: *mut CUcontext);
    cuCtxGetDevice(device: *mut CUdevice);
    cuCtxSynchronize();
    cuCtxRecordEvent(context: CUcontext, event: CUevent);
    cuCtxEnablePeerAccess(peer: CUcontext, flags: c_uint);
    cuThreadExchangeStreamCaptureMode(mode: *mut CUstreamCaptureMode);
    cuMemGetInfo_v2(free: *mut usize, total: *mut usize);
    cuMemAlloc_v2(address: *mut CUdeviceptr, bytes: usize);
    cuMemFree_v2(address: CUdeviceptr);
    cuMemHostAlloc(address: *mut *mut c_void, bytes: usize, flags: c_uint);
    cuMemFreeHost(address: *mut c_void);
    cuPointerGetAttributes(
        count: c_uint, keys: *mut CUpointer_attribute, values: *mut *mut c_void, address: CUdeviceptr
    );
    cuMemcpyAsync(to: CUdeviceptr, from: CUdeviceptr, bytes: usize, stream: CUstream);
    cuMemcpyPeerAsync(
        to: CUdeviceptr, to_context: CUcontext, from: CUdeviceptr, from_context: CUcontext, bytes: usize,
        stream: CUstream
    );
    cuMemsetD8Async(to: CUdeviceptr, value: u8, count: usize, stream: CUstream);
    cuStreamCreate(stream: *mut CUstream, flags: c_uint);
    cuStreamDestroy_v2(stream: CUstream);
    cuStreamGetCtx(stream: CUstream, context: *mut CUcontext);
    cuStreamIsCapturing(stream: CUstream, status: *mut CUstreamCaptureStatus);
    cuStreamGetCaptureInfo_v2(
        stream: CUstream, status: *mut CUstreamCaptureStatus, id: *mut u64, graph: *mut CUgraph,
        dependencies: *mut *const CUgraphNode, count: *mut usize
    );
    cuStreamSynchronize(stream: CUstream);
    cuStreamWaitEvent(stream: CUstream, event: CUevent, flags: c_uint);
    cuEventCreate(event: *mut CUevent, flags: c_uint);
    cuEventDestroy_v2(event: CUevent);
    cuEventRecord(event: CUevent, stream: CUstream);
    cuEventQuery(event: CUevent);
    cuEventSynchronize(event: CUevent);
    cuModuleLoadDataEx(
        module: *mut CUmodule, image: *const c_void, count: c_uint, options: *mut CUjit_option,
        values: *mut *mut c_void
    );
    cuModuleUnload(module: CUmodule);
    cuModuleGetFunction(function: *mut CUfunction, module: CUmodule, name: *const c_char);
    cuLaunchKernel(
        function: CUfunction, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, block_x: c_uint,
        block_y: c_uint, block_z: c_uint, shared_bytes: c_uint, stream: CUstream, params: *mut *mut c_void,
        extra: *mut *mut c_void
    );
}
