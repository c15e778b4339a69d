//! Finds and opens ONNX Runtime, and wraps the conventions of its C API.

use std::ffi::{CStr, c_int};
use std::path::{Path, PathBuf};
use std::{fs, ptr};

use arc_swap::ArcSwapOption;
use once_cell::race::OnceBox;
use ort_sys::{OrtApi, OrtApiBase, OrtEnv, OrtLoggingLevel, OrtStatusPtr};

use crate::error::{Error, ErrorKind, Result};
use crate::io::excerpt;
use crate::kernels::parallel;
use crate::platform::environment;
use crate::platform::loader::{Dependency, SharedLibrary, usual_directories};

/// The minor version of the oldest release that we support.
const OLDEST: u32 = 20;

const ONNX_RUNTIME: Dependency<Library> = Dependency {
    noun: "ONNX Runtime",
    stem: "libonnxruntime",
    setting: "MXBRIDGE_ONNXRUNTIME_LIBRARY",
    advice: "run `pip install onnxruntime` (onnxruntime-gpu for a GPU)",
    bind: Library::bind,
};

static SUGGESTED_DIRECTORY: ArcSwapOption<PathBuf> = ArcSwapOption::const_empty();

/// Names a directory to search first, if ONNX Runtime has yet to be opened.
pub fn suggest_directory(directory: &Path) {
    SUGGESTED_DIRECTORY.store(Some(PathBuf::from(directory).into()));
}

struct Library(&'static OrtApi);

impl Library {
    fn bind(library: SharedLibrary) -> Result<Self, String> {
        // SAFETY: the function has this type in every release, and gives a static table. So do the table's functions.
        unsafe {
            let base = &*library.function::<unsafe extern "C" fn() -> *const OrtApiBase>("OrtGetApiBase")?();
            let version = CStr::from_ptr((base.GetVersionString)()).to_string_lossy();
            let too_old = || format!("it is version {version}, and 1.{OLDEST} or later is needed");
            // An older release would print a complaint if it were asked for the table.
            let minor = version.strip_prefix("1.").and_then(|rest| rest.split('.').next()?.parse::<u32>().ok());
            let api = minor.is_none_or(|minor| minor >= OLDEST).then(|| (base.GetApi)(ort_sys::ORT_API_VERSION));
            api.and_then(|api| api.as_ref()).map(Self).ok_or_else(too_old)
        }
    }
}

/// The entries of a directory whose names start with `prefix`.
fn entries(directory: &Path, prefix: &str) -> Vec<PathBuf> {
    let all = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut found: Vec<_> = all.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix)).collect();
    found.sort_by_key(fs::DirEntry::file_name);
    found.iter().map(fs::DirEntry::path).collect()
}

/// The wheel's library has the whole version in its name, and lies inside the Python package.
fn candidates() -> impl Iterator<Item = PathBuf> {
    let in_wheel = |directory: &Path| entries(directory, "libonnxruntime.so");
    let suggested = SUGGESTED_DIRECTORY.load_full().map(|directory| in_wheel(&directory));
    let usual = usual_directories().flat_map(move |lib| {
        let packages = entries(&lib, "python3").into_iter().map(|python| python.join("site-packages/onnxruntime/capi"));
        let installed = ["libonnxruntime.so.1", "libonnxruntime.so"].map(|name| lib.join(name));
        packages.flat_map(move |package| in_wheel(&package)).chain(installed)
    });
    suggested.into_iter().flatten().chain(usual)
}

pub struct Runtime {
    pub api: &'static OrtApi,
    /// It is never released, since a session may be in use while the process exits.
    pub environment: *mut OrtEnv,
    /// The process in which the environment started its threads, if it has any.
    threads_process: Option<u32>,
}

// SAFETY: the table is constant, and ONNX Runtime lets any thread use an environment.
unsafe impl Send for Runtime {}
// SAFETY: as for `Send`.
unsafe impl Sync for Runtime {}

impl Runtime {
    pub fn get() -> Result<&'static Self> {
        static RUNTIME: OnceBox<Runtime> = OnceBox::new();
        RUNTIME.get_or_try_init(|| {
            // The official builds would report to Microsoft, and store an id for the machine, before any call could
            // stop them.
            if std::env::var_os("ORT_DISABLE_TELEMETRY").is_none() {
                environment::add_default(c"ORT_DISABLE_TELEMETRY=1");
            }
            let chosen = ONNX_RUNTIME.load_from_setting()?;
            let Library(api) = chosen.map_or_else(|| ONNX_RUNTIME.search(candidates(), |_| true, ""), Ok)?;
            let mut runtime = Self { api, environment: ptr::null_mut(), threads_process: None };
            // Every error also comes back from its call, so the runtime need not print any.
            let level = OrtLoggingLevel::ORT_LOGGING_LEVEL_FATAL;
            // SAFETY: the name is a C string, and each call takes the objects that the earlier ones made.
            unsafe {
                let threads = runtime.create(api.ReleaseThreadingOptions, |out| (api.CreateThreadingOptions)(out))?;
                runtime.check((api.SetGlobalIntraOpNumThreads)(threads.pointer, parallel::threads() as c_int))?;
                runtime.check((api.SetGlobalInterOpNumThreads)(threads.pointer, 1))?;
                // Between single operators, spinning threads would compete with our own kernels, and they gain nothing.
                runtime.check((api.SetGlobalSpinControl)(threads.pointer, 0))?;
                let create = api.CreateEnvWithGlobalThreadPools;
                let status = create(level, c"mxbridge".as_ptr(), threads.pointer, &mut runtime.environment);
                runtime.check(status)?;
                runtime.check((api.DisableTelemetryEvents)(runtime.environment))?;
            }
            runtime.threads_process = runtime.takes_shared_threads()?.then(std::process::id);
            Ok(Box::new(runtime))
        })
    }

    /// A process has one environment, and a program that uses the runtime itself may have made it with no threads. Only
    /// starting a session tells. This one has no graph, so it fails either way.
    fn takes_shared_threads(&self) -> Result<bool> {
        let api = self.api;
        // SAFETY: the first call makes the options that the others take, and the graph's byte is valid.
        unsafe {
            let options = self.create(api.ReleaseSessionOptions, |out| (api.CreateSessionOptions)(out))?;
            self.check((api.DisablePerSessionThreads)(options.pointer))?;
            let start =
                |out| (api.CreateSessionFromArray)(self.environment, c"".as_ptr().cast(), 1, options.pointer, out);
            Ok(!self
                .create(api.ReleaseSession, start)
                .is_err_and(|error| error.to_string().contains("GlobalThreadPools")))
        }
    }

    /// Whether the environment's threads are there. A forked child lacks them.
    pub fn has_shared_threads(&self) -> bool {
        self.threads_process == Some(std::process::id())
    }

    /// Turns a call's status into a result.
    ///
    /// # Safety
    ///
    /// `status` must be what a function of [`Self::api`] has just returned.
    pub unsafe fn check(&self, OrtStatusPtr(status): OrtStatusPtr) -> Result<()> {
        if status.is_null() {
            return Ok(());
        }
        // SAFETY: the status is live and ours to release. Its message is a C string, which is copied before that.
        let message = unsafe {
            let message = CStr::from_ptr((self.api.GetErrorMessage)(status)).to_string_lossy().into_owned();
            (self.api.ReleaseStatus)(status);
            message
        };
        let says = |words: &[&str]| words.iter().any(|word| message.contains(word));
        let kind = match () {
            () if says(&["Failed to allocate", "bad_alloc"]) => ErrorKind::Memory,
            () if says(&["Could not find an implementation"]) => ErrorKind::Unsupported,
            () => ErrorKind::Value,
        };
        Err(Error::new(kind, format_args!("ONNX Runtime: {}", without_source_locations(&message))))
    }

    /// Calls a function that gives a new object, which `release` frees.
    ///
    /// # Safety
    ///
    /// `create` must return the status of a call of [`Self::api`] that writes such an object to the pointer.
    pub unsafe fn create<T>(
        &self,
        release: unsafe extern "system" fn(*mut T),
        create: impl FnOnce(*mut *mut T) -> OrtStatusPtr,
    ) -> Result<Owned<T>> {
        let mut pointer = ptr::null_mut();
        // SAFETY: the status is that of a call of the API.
        unsafe { self.check(create(&mut pointer)) }.map(|()| Owned { pointer, release })
    }
}

/// Drops the paths of ONNX Runtime's source files, which take up most of its messages.
fn without_source_locations(message: &str) -> String {
    let words = message.split_whitespace().filter(|word| !word.starts_with("/onnxruntime_src/"));
    words.map(excerpt).collect::<Vec<_>>().join(" ")
}

/// An object of ONNX Runtime's, which is released when this is dropped.
pub struct Owned<T> {
    pub pointer: *mut T,
    release: unsafe extern "system" fn(*mut T),
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: `Runtime::create` paired the object with the function that frees it.
        unsafe { (self.release)(self.pointer) }
    }
}
