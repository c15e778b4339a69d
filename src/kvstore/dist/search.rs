//! Finding the MPI library that goes with the launcher.

use std::env;
use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::launcher;
use super::mpi::{Abi, Library};
use crate::error::{Result, bail, ensure, error};

const SETTING: &str = "MXBRIDGE_MPI_LIBRARY";

const ADVICE: &str = "install one with `pip install mpich`, `conda install -c conda-forge mpich` or \
                      `apt install openmpi-bin`, or load your cluster's MPI module, and start the job with its mpiexec";

const NAMES: [(&CStr, Option<Abi>); 5] = [
    (c"libmpi.so.12", Some(Abi::Mpich)),
    (c"libmpich.so.12", Some(Abi::Mpich)),
    (c"libmpi_cray.so.12", Some(Abi::Mpich)),
    (c"libmpi.so.40", Some(Abi::OpenMpi)),
    (c"libmpi.so", None),
];

/// The library to use, or `None` if no launcher started this process and it does not use MPI itself.
pub fn find() -> Result<Option<Library>> {
    // Two MPIs cannot share a process, so one that the program has brought leaves no choice.
    let library = match (Library::already_loaded(&NAMES.map(|name| name.0)), named_by_setting()) {
        (Some(library), _) if library.was_started() => return Ok(Some(library)),
        (Some(library), _) => library,
        (None, Some(name)) => open(&name).map_err(|why| {
            error!(System, "{SETTING} names no usable MPI library ({why}); correct it, or unset it and {ADVICE}")
        })?,
        (None, None) if launcher::is_present() => search()?,
        (None, None) => return Ok(None),
    };
    let (found, wanted) = (library.abi(), launcher::family().unwrap_or(library.abi()));
    ensure!(
        found == wanted,
        System,
        "the launcher is {wanted}'s, but the MPI library is {found}'s; \
         use {found}'s mpiexec, or set {SETTING} to {wanted}'s libmpi"
    );
    Ok(launcher::is_present().then_some(library))
}

fn named_by_setting() -> Option<PathBuf> {
    env::var_os(SETTING).filter(|name| !name.is_empty()).map(PathBuf::from)
}

fn open(path: &Path) -> Result<Library, String> {
    Library::open(&CString::new(path.as_os_str().as_bytes()).map_err(|error| error.to_string())?)
}

fn search() -> Result<Library> {
    let family = launcher::family();
    let fits = |abi: Option<Abi>| abi.zip(family).is_none_or(|(found, wanted)| found == wanted);
    let mut fault = None;
    for directory in directories() {
        for (name, _) in NAMES.iter().filter(|name| fits(name.1)) {
            match open(&directory.join(OsStr::from_bytes(name.to_bytes()))) {
                Ok(library) if fits(Some(library.abi())) => return Ok(library),
                Err(why) if !why.contains(&format!("{}: cannot open", name.to_string_lossy())) => {
                    fault.get_or_insert(why);
                }
                _ => {}
            }
        }
    }
    let whose = family.map(|abi| format!(" for {abi}'s launcher")).unwrap_or_default();
    let fault = fault.map(|why| format!(" ({why})")).unwrap_or_default();
    bail!(System, "no MPI library was found{whose}{fault}; {ADVICE}, or set {SETTING} to the path of libmpi")
}

/// The Python environment's, the empty one that stands for the loader's path, and the one that goes with `mpiexec`.
fn directories() -> impl Iterator<Item = PathBuf> {
    let beside = |program: &Path| Some(locate(program)?.parent()?.parent()?.join("lib"));
    // Not the executable, which for a virtual environment is the Python that it was made from.
    let own = env::args_os().next().and_then(|program| beside(program.as_ref()));
    let activated = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(env::var_os);
    let activated = activated.filter(|prefix| !prefix.is_empty()).map(|prefix| Path::new(&prefix).join("lib"));
    let is_python = |lib: &PathBuf| ["pyvenv.cfg", "conda-meta"].iter().any(|mark| lib.with_file_name(mark).exists());
    own.filter(is_python).into_iter().chain(activated).chain([PathBuf::new()]).chain(beside("mpiexec".as_ref()))
}

/// Where a shell would find the program, with no link followed.
fn locate(program: &Path) -> Option<PathBuf> {
    let path = match program.components().count() {
        1 => env::split_paths(&env::var_os("PATH")?).map(|bin| bin.join(program)).find(|path| path.is_file())?,
        _ => program.into(),
    };
    std::path::absolute(path).ok()
}
