//! Tells from the environment which launcher, such as `mpiexec` or `srun`, started this process.

use std::env;

use super::mpi::Abi;
use crate::error::{Result, bail};

/// The variables in which launchers give the number of ranks. The innermost launcher comes first, since `mpiexec`
/// starts its own daemons through `srun`.
const SIZE_VARIABLES: [&str; 4] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"];

/// The variables in which launchers give the process's rank. They reveal a launcher that gives no size.
const RANK_VARIABLES: [&str; 5] = ["PMIX_RANK", "PMI_RANK", "PMI_ID", "PALS_RANKID", "ALPS_APP_PE"];

/// The variables in which `torchrun` and MXNet's `launch.py`, which do not set up MPI, give the number of processes.
const NON_MPI_SIZE_VARIABLES: [&str; 2] = ["WORLD_SIZE", "DMLC_NUM_WORKER"];

/// The variables that only one MPI's `mpiexec` sets. Under that launcher the other MPI aborts, or runs alone.
const ABI_VARIABLES: [(&str, Abi); 2] = [("OMPI_COMM_WORLD_SIZE", Abi::OpenMpi), ("MPI_LOCALNRANKS", Abi::Mpich)];

/// The first of these variables that holds a number, and that number.
fn first_number(names: &[&'static str]) -> Option<(&'static str, u64)> {
    names.iter().find_map(|name| Some((*name, env::var(name).ok()?.trim().parse().ok()?)))
}

/// Whether an MPI launcher started this process.
pub fn is_present() -> bool {
    first_number(&SIZE_VARIABLES).or_else(|| first_number(&RANK_VARIABLES)).is_some()
}

/// The ABI that the library must have, if the launcher implies one.
pub fn abi() -> Option<Abi> {
    ABI_VARIABLES.iter().find(|(name, _)| env::var_os(name).is_some()).map(|(_, abi)| *abi)
}

/// Fails if this process, which has found no other rank, was started as one of several.
pub fn check_single_process() -> Result<()> {
    let size =
        first_number(&SIZE_VARIABLES).or_else(|| first_number(&NON_MPI_SIZE_VARIABLES)).filter(|size| size.1 > 1);
    if let Some((name, value)) = size.or_else(|| first_number(&RANK_VARIABLES).filter(|rank| rank.1 > 0)) {
        bail!(
            System,
            "this process is one of several ({name}={value}), but its launcher did not connect it to MPI, so each \
             would train alone; use the mpiexec that came with the MPI library, or srun with the --mpi that it needs"
        );
    }
    Ok(())
}
