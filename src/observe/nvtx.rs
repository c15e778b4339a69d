//! Passes ranges to NVIDIA's tools, through an NVTX library if the machine has one.

use std::env;
use std::ffi::{CStr, c_char, c_int};
use std::path::{Path, PathBuf};

use once_cell::race::OnceBox;

use crate::error::Result;
use crate::platform::loader::{Dependency, SharedLibrary, usual_directories};
use crate::platform::warn;

/// `nvtxEventAttributes_t`.
#[repr(C)]
struct Attributes {
    version: u16,
    size: u16,
    category: u32,
    color_type: i32,
    color: u32,
    payload_type: i32,
    reserved: i32,
    payload: u64,
    message_type: i32,
    message: *const c_char,
}

struct Nvtx {
    push: extern "C" fn(&Attributes) -> c_int,
    pop: extern "C" fn() -> c_int,
}

const NVTX: Dependency<Nvtx> = Dependency {
    noun: "NVTX library",
    stem: "libnvToolsExt or libnvtx3interop",
    setting: "MXBRIDGE_NVTX_LIBRARY",
    advice: "install CUDA's toolkit or the nvidia-nvtx package",
    bind,
};

#[allow(unsafe_code)]
fn bind(library: SharedLibrary) -> Result<Nvtx, String> {
    // SAFETY: each field has the signature of its function.
    unsafe { Ok(Nvtx { push: library.function("nvtxRangePushEx")?, pop: library.function("nvtxRangePop")? }) }
}

/// The directories in which NVIDIA's wheels for CUDA 12 and 13 put the library, under an environment's `lib/`.
fn in_wheels(lib: &Path) -> Vec<PathBuf> {
    let entries = lib.read_dir().into_iter().flatten().flatten();
    let pythons = entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"python3"));
    let under =
        |python: PathBuf| ["nvtx", "cu13"].map(|wheel| python.join(format!("site-packages/nvidia/{wheel}/lib")));
    pythons.flat_map(|python| under(python.path())).collect()
}

fn find() -> Result<Nvtx> {
    if let Some(nvtx) = NVTX.load_from_setting()?.or_else(|| bind(SharedLibrary::PROGRAM).ok()) {
        return Ok(nvtx);
    }
    let mut directories: Vec<_> = usual_directories().collect();
    directories.extend(directories.iter().flat_map(|lib| in_wheels(lib)).collect::<Vec<_>>());
    directories.push("/usr/local/cuda/lib64".into());
    let names = ["libnvToolsExt.so.1", "libnvtx3interop.so.1"];
    NVTX.search(directories.iter().flat_map(|directory| names.map(|name| directory.join(name))), |_| true, "")
}

/// A missing library is worth a word only to a user who named one, or who is running one of NVIDIA's tools.
fn nvtx() -> Option<&'static Nvtx> {
    static FOUND: OnceBox<Option<Nvtx>> = OnceBox::new();
    let is_wanted = || [NVTX.setting, "NVTX_INJECTION64_PATH"].iter().any(|name| env::var_os(name).is_some());
    let report = |error: &_| {
        if is_wanted() {
            warn(format_args!("NVTX ranges are dropped: {error}"));
        }
    };
    FOUND.get_or_init(|| Box::new(find().inspect_err(report).ok())).as_ref()
}

/// Begins a range on this thread. `rgb` is its colour, with 8 bits for each part.
pub fn push(name: &CStr, rgb: u32) {
    const ARGB: i32 = 1;
    const ASCII: i32 = 1;
    let attributes = Attributes {
        version: 2,
        size: size_of::<Attributes>() as u16,
        category: 0,
        color_type: ARGB,
        color: 0xff00_0000 | rgb,
        payload_type: 0,
        reserved: 0,
        payload: 0,
        message_type: ASCII,
        message: name.as_ptr(),
    };
    nvtx().inspect(|nvtx| _ = (nvtx.push)(&attributes));
}

pub fn pop() {
    nvtx().inspect(|nvtx| _ = (nvtx.pop)());
}
