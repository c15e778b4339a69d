//! The functions that push a user's callback to the engine.

mod callback;

use std::cell::Cell;
use std::ffi::{c_int, c_void};

use smallvec::SmallVec;

use super::args::{OutPtr, StrPtr, list, pointer};
use super::errors::guard;
use super::tables::ARRAYS;
use super::types::{CBool, MXContext, NDArrayHandle};
use crate::context::Context;
use crate::engine::{self, Access, Task, Work};
use crate::error::{Result, ensure};
use crate::handle::{Handle, Kind};
use crate::observe::{Label, Name};
use crate::storage::{CallbackGpuWork, SharedStorage};
use callback::{Call, EngineAsyncFunc, EngineFuncParamDeleter, EngineSyncFunc, Param};

/// Points to an `MXContext`.
pub type ContextHandle = *const c_void;
/// Points to an `int` that holds an `MXFnProperty`.
pub type EngineFnPropertyHandle = *const c_void;
/// An array's place in the engine's order. As an argument of a push, it points to a list of these.
pub type EngineVarHandle = *mut c_void;

/// MXNet's hints about a pushed function. Only `NoSkip` changes anything here.
#[repr(i32)]
#[expect(dead_code, reason = "only C uses most of these names")]
pub enum FnProperty {
    Normal = 0,
    CopyFromGpu = 1,
    CopyToGpu = 2,
    CpuPrioritized = 3,
    Async = 4,
    DeleteVar = 5,
    GpuPrioritized = 6,
    /// The function runs even if earlier work on one of its arrays has failed.
    NoSkip = 7,
}

/// The arguments that the four push functions share.
struct Push<'call> {
    param: Param,
    ctx_handle: ContextHandle,
    /// Whether the lists hold arrays or variables.
    kind: Kind,
    reads: (*mut *mut c_void, c_int),
    writes: (*mut *mut c_void, c_int),
    prop_handle: EngineFnPropertyHandle,
    priority: c_int,
    opr_name: StrPtr<'call>,
    wait: bool,
}

type Storages = SmallVec<[SharedStorage; 2]>;

impl Push<'_> {
    /// # Safety
    ///
    /// Each pointer in `self` must be NULL or point to what the header says.
    unsafe fn run(self, into_work: impl FnOnce(Call) -> Result<Work>) -> Result<()> {
        // SAFETY: the pointer is NULL, which is checked, or points to a context.
        let MXContext { dev_type, dev_id } = unsafe { pointer(self.ctx_handle.cast(), "ctx_handle")?.read() };
        let property = match self.prop_handle.is_null() {
            true => FnProperty::Normal as c_int,
            // SAFETY: the pointer is not NULL, so it points to an int.
            false => unsafe { pointer(self.prop_handle.cast(), "prop_handle")?.read() },
        };
        let name = self.opr_name.optional().map_or(Ok(c""), |name| name.c_str("opr_name"))?;
        let label = Label::new(Name::Given(SmallVec::from_slice(name.to_bytes())));
        let (context, no_skip) = (Context::new(dev_type, dev_id)?, FnProperty::NoSkip as c_int);
        ensure!(
            (0..=no_skip).contains(&property),
            Value,
            "*prop_handle is {property}; an MXFnProperty is 0 to {no_skip}"
        );
        let mut storages = Storages::new();
        // SAFETY: the list of reads is NULL or has as many handles as its count says.
        unsafe { self.gather(Access::Read, &mut storages) }?;
        let reads = storages.len();
        // SAFETY: the same holds for the list of writes.
        unsafe { self.gather(Access::Write, &mut storages) }?;

        let access = |position| if position < reads { Access::Read } else { Access::Write };
        let uses: SmallVec<[_; 4]> =
            storages.iter().enumerate().map(|(i, storage)| storage.used_for(access(i))).collect();
        let gpu_work =
            CallbackGpuWork::new(context, storages.iter().enumerate().map(|(i, storage)| (storage, access(i))))?;
        // `SmallVec::clone` takes several times as long.
        let mut kept = Storages::new();
        storages.iter().for_each(|storage| kept.push(storage.clone()));
        let work = into_work(Call { param: self.param, context, storages: kept, gpu_work })?;
        let task = Task { work, priority: self.priority, never_skip: property == no_skip, is_callback: true };
        let outcome =
            if self.wait { engine::push_and_wait(&uses, label, task) } else { engine::push(&uses, label, task) };
        // A function that failed may have changed the contents too, but has produced none.
        let written = if outcome.is_ok() { usize::MAX } else { 0 };
        storages[reads..].iter().for_each(|storage| storage.note_write(written));
        outcome
    }

    /// Appends the storages of the arrays that are read, or of those that are written.
    ///
    /// # Safety
    ///
    /// That list must be NULL or have as many handles as its count says.
    #[inline(always)] // Saves 48 of the 2,400 instructions that a push and its run take.
    unsafe fn gather(&self, access: Access, storages: &mut Storages) -> Result<()> {
        let ((start, count), name) = match (access, self.kind) {
            (Access::Read, Kind::Array) => (self.reads, "const_nds_handle"),
            (Access::Write, Kind::Array) => (self.writes, "mutable_nds_handle"),
            (Access::Read, _) => (self.reads, "const_vars_handle"),
            (Access::Write, _) => (self.writes, "mutable_vars_handle"),
        };
        let mut add = |handle: Handle| {
            if !(handle.is_any() && handle.is(self.kind)) {
                return Err(handle.refuse(self.kind));
            }
            ARRAYS.get(handle.as_kind(Kind::Array))?.array()?.try_for_each_part(|part| {
                storages.push(part.storage().clone());
                if access == Access::Write { part.check_writable() } else { Ok(()) }
            })
        };
        // SAFETY: this function requires that `start` is NULL or has `count` handles.
        for (i, &handle) in unsafe { list(start, count, name) }?.iter().enumerate() {
            add(handle.into()).map_err(|error| error.about(format_args!("{name}[{i}]")))?;
        }
        Ok(())
    }
}

/// Queues a function to run after earlier writes of the arrays that it reads, and earlier work on those that
/// it writes.
///
/// It runs on a worker, or on a thread that waits for it, and never inside this call. Among functions that are
/// ready to run, a higher `priority` goes first. An array may be named twice, or in both lists, where it
/// counts as written. Its memory lives until the function is done, even if its handle is freed. The function
/// may call mxbridge. To reach an array it needs a live handle: put one from `MXShallowCopyNDArray` in
/// `func_param`, and free it in `deleter`.
///
/// This call first waits for a while if queued work holds more memory than `MXBRIDGE_QUEUE_MIB`.
///
/// With a GPU context the function gets a stream that follows the GPU work on its arrays, and may return with
/// its own work queued there. With any other context it starts once that work is over.
/// Inside the function, a GPU operator or copy on one of its own arrays fails, as a wait on one does.
///
/// mxbridge takes over `func_param`: `deleter`, unless NULL, is called on it exactly once, after the
/// function, or without it if this call fails or the function is skipped. All other arguments are copied.
/// `prop_handle` and `opr_name` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXEnginePushSyncND(
    sync_func: EngineSyncFunc,
    func_param: *mut c_void,
    deleter: EngineFuncParamDeleter,
    ctx_handle: ContextHandle,
    const_nds_handle: *mut NDArrayHandle,
    num_const_nds: c_int,
    mutable_nds_handle: *mut NDArrayHandle,
    num_mutable_nds: c_int,
    prop_handle: EngineFnPropertyHandle,
    priority: c_int,
    opr_name: StrPtr,
) -> c_int {
    let (reads, writes) = ((const_nds_handle, num_const_nds), (mutable_nds_handle, num_mutable_nds));
    // SAFETY: the header requires valid pointers, and a function, parameter and deleter that any thread may use.
    guard(|| unsafe {
        let param = Param::new(func_param, deleter);
        Push { param, ctx_handle, kind: Kind::Array, reads, writes, prop_handle, priority, opr_name, wait: false }
            .run(|call| call.into_sync(sync_func))
    })
}

/// As `MXEnginePushSyncND`, but the operation keeps its arrays until it is completed, from any thread.
///
/// Work on its stream need not be over by then, unless it uses a `cpu` array. A stream callback may complete
/// it.
///
/// With `wait`, the function runs inside this call, which returns the operation's outcome once it is
/// completed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXEnginePushAsyncND(
    async_func: EngineAsyncFunc,
    func_param: *mut c_void,
    deleter: EngineFuncParamDeleter,
    ctx_handle: ContextHandle,
    const_nds_handle: *mut NDArrayHandle,
    num_const_nds: c_int,
    mutable_nds_handle: *mut NDArrayHandle,
    num_mutable_nds: c_int,
    prop_handle: EngineFnPropertyHandle,
    priority: c_int,
    opr_name: StrPtr,
    wait: CBool,
) -> c_int {
    let (reads, writes) = ((const_nds_handle, num_const_nds), (mutable_nds_handle, num_mutable_nds));
    // SAFETY: as in `MXEnginePushSyncND`.
    guard(|| unsafe {
        let (param, wait) = (Param::new(func_param, deleter), wait.get());
        Push { param, ctx_handle, kind: Kind::Array, reads, writes, prop_handle, priority, opr_name, wait }
            .run(|call| call.into_async(async_func))
    })
}

/// Gives the variable that stands for an array in `MXEnginePushSync` and `MXEnginePushAsync`.
///
/// It is valid until `handle` is freed, and is not freed itself.
#[unsafe(no_mangle)]
pub extern "C" fn MXNDArrayGetEngineVar(handle: NDArrayHandle, out: OutPtr<EngineVarHandle>) -> c_int {
    guard(|| {
        let out = out.check("out")?;
        ARRAYS.get(handle)?.array()?;
        out.set(Handle::from(handle).as_kind(Kind::Variable).into());
        Ok(())
    })
}

/// As `MXEnginePushSyncND`. Each of the two `vars` arguments points to a list from `MXNDArrayGetEngineVar`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXEnginePushSync(
    sync_func: EngineSyncFunc,
    func_param: *mut c_void,
    deleter: EngineFuncParamDeleter,
    ctx_handle: ContextHandle,
    const_vars_handle: EngineVarHandle,
    num_const_vars: c_int,
    mutable_vars_handle: EngineVarHandle,
    num_mutable_vars: c_int,
    prop_handle: EngineFnPropertyHandle,
    priority: c_int,
    opr_name: StrPtr,
) -> c_int {
    let (reads, writes) = ((const_vars_handle.cast(), num_const_vars), (mutable_vars_handle.cast(), num_mutable_vars));
    // SAFETY: as in `MXEnginePushSyncND`.
    guard(|| unsafe {
        let param = Param::new(func_param, deleter);
        Push { param, ctx_handle, kind: Kind::Variable, reads, writes, prop_handle, priority, opr_name, wait: false }
            .run(|call| call.into_sync(sync_func))
    })
}

/// As `MXEnginePushAsyncND`. Each of the two `vars` arguments points to a list from `MXNDArrayGetEngineVar`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXEnginePushAsync(
    async_func: EngineAsyncFunc,
    func_param: *mut c_void,
    deleter: EngineFuncParamDeleter,
    ctx_handle: ContextHandle,
    const_vars_handle: EngineVarHandle,
    num_const_vars: c_int,
    mutable_vars_handle: EngineVarHandle,
    num_mutable_vars: c_int,
    prop_handle: EngineFnPropertyHandle,
    priority: c_int,
    opr_name: StrPtr,
    wait: CBool,
) -> c_int {
    let (reads, writes) = ((const_vars_handle.cast(), num_const_vars), (mutable_vars_handle.cast(), num_mutable_vars));
    // SAFETY: as in `MXEnginePushSyncND`.
    guard(|| unsafe {
        let (param, wait) = (Param::new(func_param, deleter), wait.get());
        Push { param, ctx_handle, kind: Kind::Variable, reads, writes, prop_handle, priority, opr_name, wait }
            .run(|call| call.into_async(async_func))
    })
}

/// Stores `bulk_size` for this thread and gives the previous value, which is 0 at first.
///
/// It changes nothing else: MXNet groups small operations to save its engine's overhead, and mxbridge runs
/// them at once.
#[unsafe(no_mangle)]
pub extern "C" fn MXEngineSetBulkSize(bulk_size: c_int, prev_bulk_size: OutPtr<c_int>) -> c_int {
    thread_local!(static BULK_SIZE: Cell<c_int> = const { Cell::new(0) });
    guard(|| {
        let previous = prev_bulk_size.check("prev_bulk_size")?;
        ensure!(bulk_size >= 0, Value, "bulk_size is {bulk_size}; it cannot be negative");
        previous.set(BULK_SIZE.replace(bulk_size));
        Ok(())
    })
}
