//! What started this process, as far as its environment tells.

use std::env;

use super::mpi::Abi;
use crate::error::{Result, bail};

/// The variables in which launchers give the number of ranks. The innermost launcher comes first, since `mpiexec`
/// starts its own daemons through `srun`.
const SIZES: [&str; 4] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"];

/// Those that show a launcher which may give no size.
const RANKS: [&str; 5] = ["PMIX_RANK", "PMI_RANK", "PMI_ID", "PALS_RANKID", "ALPS_APP_PE"];

/// Where `torchrun` and MXNet's `launch.py`, which do not connect MPI, give their numbers of processes.
const OTHER_SIZES: [&str; 2] = ["WORLD_SIZE", "DMLC_NUM_WORKER"];

/// Those that only one family's `mpiexec` sets, with which the other's library aborts or runs alone.
const FAMILIES: [(&str, Abi); 2] = [("OMPI_COMM_WORLD_SIZE", Abi::OpenMpi), ("MPI_LOCALNRANKS", Abi::Mpich)];

fn first_of(names: &[&'static str]) -> Option<(&'static str, u64)> {
    names.iter().find_map(|name| Some((*name, env::var(name).ok()?.trim().parse().ok()?)))
}

/// Whether a launcher of MPI programs did.
pub fn is_present() -> bool {
    first_of(&SIZES).or_else(|| first_of(&RANKS)).is_some()
}

/// The ABI that the library must have, if the launcher settles that.
pub fn abi() -> Option<Abi> {
    FAMILIES.iter().find(|family| env::var_os(family.0).is_some()).map(|family| family.1)
}

/// Fails if this process, which has found no other rank, was started as one of several.
pub fn check_alone() -> Result<()> {
    let size = first_of(&SIZES).or_else(|| first_of(&OTHER_SIZES)).filter(|size| size.1 > 1);
    if let Some((name, value)) = size.or_else(|| first_of(&RANKS).filter(|rank| rank.1 > 0)) {
        bail!(
            System,
            "this process is one of several ({name}={value}), but its launcher did not connect it to MPI, so each \
             would train alone; use the mpiexec that came with the MPI library, or srun with the --mpi that it needs"
        );
    }
    Ok(())
}
