//! Finds the MPI library that matches the launcher. `docs/distributed.md` lists the order of the search.

use super::launcher;
use super::mpi::{Abi, Library};
use crate::error::{Result, ensure};
use crate::platform::loader::{self, Dependency, SharedLibrary};

const MPI: Dependency<Library> = Dependency {
    noun: "MPI library",
    stem: "libmpi",
    setting: "MXBRIDGE_MPI_LIBRARY",
    advice: "install one with `pip install mpich`, `conda install -c conda-forge mpich` or \
             `apt install openmpi-bin`, or load your cluster's MPI module, and start the job with its mpiexec",
    bind: Library::new,
};

/// The file names to try, each with the ABI that the name implies.
const NAMES: [(&str, Option<Abi>); 5] = [
    ("libmpi.so.12", Some(Abi::Mpich)),
    ("libmpich.so.12", Some(Abi::Mpich)),
    ("libmpi_cray.so.12", Some(Abi::Mpich)),
    ("libmpi.so.40", Some(Abi::OpenMpi)),
    ("libmpi.so", None),
];

/// The library to use, or `None` if no launcher started this process and the program does not use MPI itself.
pub fn find() -> Result<Option<Library>> {
    // Two MPIs cannot share a process, so a library that the program has loaded leaves no choice.
    let library = match already_loaded() {
        Some(library) if library.is_initialized() => return Ok(Some(library)),
        Some(library) => library,
        None => match MPI.load_from_setting()? {
            Some(library) => library,
            None if launcher::is_present() => search()?,
            None => return Ok(None),
        },
    };
    let (found, wanted) = (library.abi(), launcher::abi().unwrap_or(library.abi()));
    ensure!(
        found == wanted,
        System,
        "the launcher is {wanted}'s, but the MPI library is {found}'s; \
         use {found}'s mpiexec, or set {} to {wanted}'s libmpi",
        MPI.setting
    );
    Ok(launcher::is_present().then_some(library))
}

fn already_loaded() -> Option<Library> {
    let by_name = NAMES.iter().filter_map(|(name, _)| SharedLibrary::if_loaded(name));
    // The program comes first. If it names Open MPI's constants, copy relocations have moved them into the executable.
    [SharedLibrary::PROGRAM].into_iter().chain(by_name).find_map(|library| Library::new(library).ok())
}

fn search() -> Result<Library> {
    let wanted = launcher::abi();
    let fits = |found: Option<Abi>| found.zip(wanted).is_none_or(|(found, wanted)| found == wanted);
    let names = NAMES.iter().filter(|(_, abi)| fits(*abi));
    let directories = loader::usual_directories().chain(loader::lib_beside("mpiexec".as_ref()));
    let candidates = directories.flat_map(|directory| names.clone().map(move |(name, _)| directory.join(name)));
    let purpose = wanted.map(|abi| format!(" for {abi}'s launcher")).unwrap_or_default();
    MPI.search(candidates, |library| fits(Some(library.abi())), &purpose)
}
