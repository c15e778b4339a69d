//! Wraps a user's C function as an engine task, and exports the calls through which it completes or fails.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::Arc;

use once_cell::sync::OnceCell;
use smallvec::SmallVec;

use crate::capi::args::{StrPtr, pointer};
use crate::capi::errors::guard;
use crate::capi::returned::run_nested;
use crate::capi::types::MXContext;
use crate::context::Context;
use crate::engine::{self, Decision, RequestId, Work};
use crate::error::{Error, Result, error};
use crate::platform::sanitizers::{self, Token};
use crate::storage::{CallbackGpuWork, SharedStorage};

/// A function that is done when it returns. `run_ctx` points to an `MXRunContext`, which is valid until then.
pub type EngineSyncFunc = Option<unsafe extern "C" fn(run_ctx: *mut c_void, param: *mut c_void)>;

/// A function whose work is done when someone completes it.
///
/// `run_ctx` points to an `MXRunContext`, and `on_start` and `on_complete` each to an `MXEngineCallback`.
/// Calling `on_start` is optional. All three stay valid until the function has returned and the operation is
/// completed.
pub type EngineAsyncFunc = Option<
    unsafe extern "C" fn(run_ctx: *mut c_void, on_start: *mut c_void, on_complete: *mut c_void, param: *mut c_void),
>;

/// Frees a pushed function's parameter. It may call mxbridge.
pub type EngineFuncParamDeleter = Option<unsafe extern "C" fn(param: *mut c_void)>;

/// Where a pushed function runs, laid out as `mxnet::RunContext`.
#[repr(C)]
pub struct MXRunContext {
    pub ctx: MXContext,
    /// NULL on the CPU. On a GPU it points to a struct laid out as `mshadow::Stream<gpu>`, which is all zeros
    /// but for its first field, the `CUstream`. mxbridge owns the stream, which is for this operation's work
    /// only.
    pub stream: *mut c_void,
    /// Always NULL.
    pub aux_stream: *mut c_void,
    /// Always NULL.
    pub event_pool: *mut c_void,
}

/// Laid out as `mxnet::engine::CallbackOnStart` and `CallbackOnComplete`. A copy stays safe to use for ever.
///
/// From C, pass it to `MXEngineComplete` or `MXEngineFail`. MXNet's C++ calls `callback(engine, param,
/// error)`, where any `error` but NULL fails the operation.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct MXEngineCallback {
    pub callback: Option<unsafe extern "C" fn(engine: *mut c_void, param: *mut c_void, error: *const c_void)>,
    pub engine: *mut c_void,
    pub param: *mut c_void,
}

thread_local! {
    /// The failure slot of the synchronous callback that this thread is running, or NULL.
    static SYNC_FAILURE: Cell<*const Cell<Option<Error>>> = const { Cell::new(ptr::null()) };
}

/// A callback's parameter. Dropping it calls its deleter.
pub struct Param {
    value: *mut c_void,
    deleter: EngineFuncParamDeleter,
}

// SAFETY: `Param::new` requires that any thread may use the value and call the deleter.
unsafe impl Send for Param {}

impl Param {
    /// # Safety
    ///
    /// Any thread must be able to use `value`, and to call `deleter` on it once.
    pub unsafe fn new(value: *mut c_void, deleter: EngineFuncParamDeleter) -> Self {
        let param = Self { value, deleter };
        sanitizers::release(param.token());
        param
    }

    /// Orders the deleter, for a race detector, after the push and after both ends of an asynchronous operation.
    fn token(&self) -> Token {
        Token::for_number(self.value.addr())
    }
}

impl Drop for Param {
    fn drop(&mut self) {
        if let Some(deleter) = self.deleter {
            sanitizers::acquire(self.token());
            // SAFETY: `Param::new` requires that this one call is valid.
            run_nested(|| unsafe { deleter(self.value) });
        }
    }
}

/// Everything that a callback needs besides its function. It lives until the callback's work is done.
pub struct Call {
    pub param: Param,
    pub context: Context,
    pub storages: SmallVec<[SharedStorage; 2]>,
    pub gpu_work: Option<Arc<CallbackGpuWork>>,
}

fn run_context(context: Context, stream: *mut c_void) -> MXRunContext {
    let (ctx, null) = (MXContext { dev_type: context.device_type as c_int, dev_id: context.id }, ptr::null_mut());
    MXRunContext { ctx, stream, aux_stream: null, event_pool: null }
}

/// The arguments of an asynchronous callback. They must stay valid until the function has returned and the task is
/// completed, so each of those two events drops one `Arc` of this.
struct AsyncArguments {
    /// The run context, `on_start` and `on_complete`.
    arguments: OnceCell<(MXRunContext, MXEngineCallback, MXEngineCallback)>,
    param: Param,
}

// SAFETY: the library never dereferences the pointers in `arguments`, and `Param` is `Send`.
unsafe impl Send for AsyncArguments {}
// SAFETY: `arguments` is written once, through the `OnceCell`, and a shared `Param` only gives out its pointer.
unsafe impl Sync for AsyncArguments {}

impl Call {
    /// # Safety
    ///
    /// Any thread must be able to call `function` once, with a run context and this call's parameter.
    pub unsafe fn into_sync(self, function: EngineSyncFunc) -> Result<Work> {
        let function = function.ok_or_else(|| error!(Value, "sync_func is NULL"))?;
        Ok(Work::Sync(Box::new(move |decision| {
            if decision == Decision::Skip {
                return Ok(());
            }
            let (call, failure) = (&self, Cell::new(None));
            let invoke = |stream| {
                let mut run_context = run_context(call.context, stream);
                let outer = SYNC_FAILURE.replace(&raw const failure);
                // SAFETY: `into_sync` requires that this call is valid, and the run context outlives it.
                run_nested(|| unsafe { function((&raw mut run_context).cast(), call.param.value) });
                call.storages.iter().for_each(|storage| storage.note_last_use());
                SYNC_FAILURE.set(outer);
            };
            match &call.gpu_work {
                None => invoke(ptr::null_mut()),
                Some(work) => {
                    let outcome = work.clone().run(invoke).and_then(|()| work.finish_with_host_memory());
                    work.end();
                    failure.set(failure.take().or(outcome.err()));
                }
            }
            failure.into_inner().map_or(Ok(()), Err)
        })))
    }

    /// # Safety
    ///
    /// As for [`Self::into_sync`].
    pub unsafe fn into_async(self, function: EngineAsyncFunc) -> Result<Work> {
        extern "C" fn on_start(_: *mut c_void, _: *mut c_void, _: *const c_void) {}
        let function = function.ok_or_else(|| error!(Value, "async_func is NULL"))?;
        let Self { param, context, storages, gpu_work } = self;
        let shared = Arc::new(AsyncArguments { arguments: OnceCell::new(), param });
        let until_completed = (shared.clone(), storages, gpu_work.clone());
        let start = move |id: RequestId| {
            fn erase<T>(argument: &T) -> *mut c_void {
                ptr::from_ref(argument).cast_mut().cast()
            }
            let on_start =
                MXEngineCallback { callback: Some(on_start), engine: ptr::null_mut(), param: ptr::null_mut() };
            let invoke = |stream| {
                let (run_context, on_start, on_complete) = shared
                    .arguments
                    .get_or_init(|| (run_context(context, stream), on_start, MXEngineCallback::completing(id)));
                let outer = SYNC_FAILURE.replace(ptr::null());
                // SAFETY: `into_async` requires that this call is valid, and `shared` outlives it.
                run_nested(|| unsafe {
                    function(erase(run_context), erase(on_start), erase(on_complete), shared.param.value)
                });
                sanitizers::release(shared.param.token());
                SYNC_FAILURE.set(outer);
            };
            match gpu_work {
                None => invoke(ptr::null_mut()),
                // If `run` fails, the function was not called, so nothing else will complete the task.
                Some(work) => drop(work.run(invoke).or_else(|error| engine::complete(id, Err(error)))),
            }
        };
        let finish = move |outcome: Result<()>| {
            until_completed.2.iter().for_each(|work| work.end());
            until_completed.1.iter().for_each(|storage| storage.note_last_use());
            sanitizers::release(until_completed.0.param.token());
            drop(until_completed);
            outcome
        };
        Ok(Work::Async { start: Box::new(start), finish: Box::new(finish) })
    }
}

impl MXEngineCallback {
    /// Makes the `on_complete` object of a task. Its two pointers hold the task's id, which `complete` validates.
    ///
    /// The id's bits are inverted, because Go aborts on a pointer that is small or lies in a gap of its heap.
    fn completing(id: RequestId) -> Self {
        extern "C" fn on_complete(engine: *mut c_void, param: *mut c_void, error: *const c_void) {
            // `error` points to a C++ object whose layout is unknown here, so its message cannot be read.
            let outcome = if error.is_null() { Ok(()) } else { Err(error!(Operation, "it completed with an error")) };
            guard(|| MXEngineCallback { callback: None, engine, param }.complete(outcome));
        }
        let [engine, param] = id.to_words().map(|word| ptr::without_provenance_mut(!word as usize));
        Self { callback: Some(on_complete), engine, param }
    }

    fn complete(self, outcome: Result<()>) -> Result<()> {
        engine::complete(RequestId::from_words([self.engine, self.param].map(|word| !word.addr() as u64)), outcome)
    }
}

/// Ends an asynchronous operation, from any thread, so that the work behind it can start.
///
/// `on_complete` is the object that the function was given, or a copy. Completing an operation twice is an
/// error; only with a copy is that mistake safe, since the original is freed with the operation.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXEngineComplete(on_complete: *const MXEngineCallback) -> c_int {
    // SAFETY: the caller passes NULL or a readable pointer.
    guard(|| unsafe { pointer(on_complete, "on_complete")?.read() }.complete(Ok(())))
}

/// As `MXEngineComplete`, but the next wait on each array that the operation writes fails with `message`.
///
/// Operations that use those arrays, and are pushed before some wait has reported it, are skipped and fail alike.
/// An array that had no values yet keeps failing until it is written. `message` is copied.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn MXEngineFail(on_complete: *const MXEngineCallback, message: StrPtr) -> c_int {
    // SAFETY: the caller passes NULL or a readable pointer.
    guard(|| unsafe { pointer(on_complete, "on_complete")?.read().complete(Err(message.to_failure())) })
}

/// Called inside a synchronous function, makes it fail when it returns, as `MXEngineFail` does. `message` is
/// copied.
#[unsafe(no_mangle)]
pub extern "C" fn MXEngineFailSync(message: StrPtr) -> c_int {
    guard(|| {
        // SAFETY: `SYNC_FAILURE` is NULL, or points into a frame of `into_sync`'s closure on this thread's stack.
        let place = unsafe { SYNC_FAILURE.get().as_ref() };
        let place = place
            .ok_or_else(|| error!(Value, "this thread is not in a synchronous engine function; use MXEngineFail"))?;
        place.set(place.take().or_else(|| Some(message.to_failure())));
        Ok(())
    })
}
