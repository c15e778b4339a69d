//! Opens the shared libraries that mxbridge can run without, such as the CUDA driver and MPI.
//!
//! Nothing here takes a lock of ours. A caller opens its library on first use and keeps it in a `OnceBox`, which racing
//! threads fill without waiting for each other, so a forked child never waits for a thread that it lacks.

use std::env;
use std::ffi::{CStr, CString, c_int, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::NonNull;

use crate::error::{Result, bail, error};

/// A loaded library. It is never closed, so its symbols stay valid for the life of the process.
#[derive(Clone, Copy)]
pub struct SharedLibrary(*mut c_void);

// SAFETY: the handle is only passed to `dlsym`, which is thread-safe.
unsafe impl Send for SharedLibrary {}
// SAFETY: as for `Send`.
unsafe impl Sync for SharedLibrary {}

impl SharedLibrary {
    /// The program and every library in its global scope.
    pub const PROGRAM: Self = Self(libc::RTLD_DEFAULT);

    /// Loads a library by its path, or by a name on the dynamic loader's path. The error is the loader's message.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, String> {
        Self::dlopen(path.as_ref(), libc::RTLD_LOCAL)
    }

    /// The library of this name, if the process has already loaded it.
    pub fn if_loaded(name: &str) -> Option<Self> {
        Self::dlopen(name.as_ref(), libc::RTLD_NOLOAD).ok()
    }

    fn dlopen(path: &Path, flags: c_int) -> Result<Self, String> {
        let path = CString::new(path.as_os_str().as_bytes()).map_err(|error| error.to_string())?;
        // SAFETY: `path` is a C string. `dlerror` gives NULL, or a C string that lasts until this thread's next call.
        unsafe {
            let handle = libc::dlopen(path.as_ptr(), libc::RTLD_NOW | flags);
            let reason = || libc::dlerror().as_ref().map(|text| CStr::from_ptr(text).to_string_lossy().into_owned());
            if handle.is_null() { Err(reason().unwrap_or_default()) } else { Ok(Self(handle)) }
        }
    }

    /// The address of a function or variable.
    pub fn symbol(self, name: &str) -> Result<NonNull<c_void>, String> {
        // SAFETY: the name is a C string, and the handle is `RTLD_DEFAULT` or a library that is never closed.
        let find = |name: CString| NonNull::new(unsafe { libc::dlsym(self.0, name.as_ptr()) });
        CString::new(name).ok().and_then(find).ok_or_else(|| {
            // SAFETY: the call only clears this thread's message, which the program would take for one of its own.
            unsafe { libc::dlerror() };
            format!("it has no {name}")
        })
    }

    /// Looks up a function.
    ///
    /// # Safety
    ///
    /// `F` must be a function pointer with the function's signature.
    pub unsafe fn function<F: Copy>(self, name: &str) -> Result<F, String> {
        const { assert!(size_of::<F>() == size_of::<NonNull<c_void>>()) };
        // SAFETY: `F` is a function pointer, and the address is that of a function of its type.
        self.symbol(name).map(|address| unsafe { std::mem::transmute_copy(&address) })
    }
}

/// The file whose code is at `address`, with the offset in it, as in `plugin.so+0x11a4`.
pub fn locate(address: usize) -> Option<String> {
    let mut found = MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: the call fills in one struct, for which zeros are valid too. The file's name in it is NULL or a C string.
    unsafe {
        libc::dladdr(std::ptr::without_provenance(address), found.as_mut_ptr());
        let found = found.assume_init();
        let file = CStr::from_ptr(NonNull::new(found.dli_fname.cast_mut())?.as_ptr()).to_string_lossy();
        Some(format!("{file}+{:#x}", address - found.dli_fbase.addr()))
    }
}

/// A library that the user installs in a place of their choice, with the words for saying that it is missing.
pub struct Dependency<T> {
    /// Such as "MPI library".
    pub noun: &'static str,
    /// The file's name without its extensions.
    pub stem: &'static str,
    /// The environment variable in which the user can give the library's path.
    pub setting: &'static str,
    /// How to install the library, as an imperative clause.
    pub advice: &'static str,
    /// Looks up the symbols that mxbridge needs, or says why the library is of no use.
    pub bind: fn(SharedLibrary) -> Result<T, String>,
}

impl<T> Dependency<T> {
    fn load(&self, path: &Path) -> Result<T, String> {
        (self.bind)(SharedLibrary::open(path)?).map_err(|why| format!("{}: {why}", path.display()))
    }

    /// Loads the library that the setting names. Returns `None` if the setting is unset or empty.
    pub fn load_from_setting(&self) -> Result<Option<T>> {
        let Self { noun, setting, advice, .. } = self;
        let loaded = env::var_os(setting).filter(|path| !path.is_empty()).map(|path| self.load(path.as_ref()));
        let refuse =
            |why| error!(System, "{setting} names no usable {noun} ({why}); correct it, or unset it and {advice}");
        loaded.transpose().map_err(refuse)
    }

    /// Loads the first of `candidates` that `fits`. `purpose`, such as " for MPICH's launcher", goes into the error,
    /// and so does the failure of the first candidate that exists but cannot be used.
    pub fn search(
        &self,
        candidates: impl Iterator<Item = PathBuf>,
        fits: impl Fn(&T) -> bool,
        purpose: &str,
    ) -> Result<T> {
        let mut failure = None;
        for path in candidates {
            let is_absent = format!("{}: cannot open", path.file_name().unwrap_or_default().display());
            match self.load(&path) {
                Ok(library) if fits(&library) => return Ok(library),
                Err(why) if !why.contains(&is_absent) => _ = failure.get_or_insert(format!(" ({why})")),
                _ => {}
            }
        }
        let (Self { noun, stem, setting, advice, .. }, failure) = (self, failure.unwrap_or_default());
        bail!(System, "no {noun} was found{purpose}{failure}; {advice}, or set {setting} to the path of {stem}")
    }
}

/// Where to look for a library: the `lib/` of the running Python's environment and of any activated one, and then the
/// empty path, which stands for the dynamic loader's own search.
pub fn usual_directories() -> impl Iterator<Item = PathBuf> {
    // `argv[0]` lies in the virtual environment, whereas `current_exe` is the Python that it was made from.
    let own = env::args_os().next().and_then(|program| lib_beside(program.as_ref()));
    let is_python = |lib: &PathBuf| ["pyvenv.cfg", "conda-meta"].iter().any(|file| lib.with_file_name(file).exists());
    let activated = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(env::var_os);
    let activated = activated.filter(|prefix| !prefix.is_empty()).map(|prefix| Path::new(&prefix).join("lib"));
    own.filter(is_python).into_iter().chain(activated).chain([PathBuf::new()])
}

/// The `lib/` beside the directory in which a shell would find `program`. No symbolic link is followed.
pub fn lib_beside(program: &Path) -> Option<PathBuf> {
    let path = match program.components().count() {
        1 => env::split_paths(&env::var_os("PATH")?).map(|bin| bin.join(program)).find(|path| path.is_file())?,
        _ => program.into(),
    };
    Some(std::path::absolute(path).ok()?.parent()?.parent()?.join("lib"))
}
