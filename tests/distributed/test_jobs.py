"""How a job finds its MPI, starts and ends."""

import os
import re
import sys

import mxbridge as mx
import pytest
from distributed.launch import MPIS
from programs import ROOT, run

UNSET = {"MXBRIDGE_MPI_LIBRARY": None, "VIRTUAL_ENV": None, "CONDA_PREFIX": None}
CREATE = """
import mxbridge as mx
try:
    ranks, has_mpi = mx.kv.create("dist_sync").num_workers, "libmpi" in open("/proc/self/maps").read()
    print(f"{ranks} {has_mpi}")  # In one piece, so that ranks with unbuffered output do not mix.
except mx.MXNetError as error:
    print(error)
"""

on_mpich = pytest.mark.parametrize("mpi", ["mpich"], indirect=True)
on_open_mpi = pytest.mark.parametrize("mpi", ["openmpi"], indirect=True)


def create_without_launcher(**env):
    return run(sys.executable, "-c", CREATE, env=env, timeout=60)


def test_with_no_launcher_there_is_one_rank_and_no_mpi():
    assert create_without_launcher() == "1 False\n"


def test_dist_async_is_refused_with_the_types_that_exist():
    with pytest.raises(ValueError, match=r'"dist_async".*"local".*"device".*"dist_sync".*"dist_device_sync"'):
        mx.kv.create("dist_async")


@pytest.mark.parametrize("variable", ["WORLD_SIZE", "DMLC_NUM_WORKER"])
def test_a_launcher_that_is_not_mpis_is_refused(variable):
    assert f"one of several ({variable}=4)" in create_without_launcher(**{variable: 4})


@pytest.mark.parametrize(
    ("library", "why"), [("/missing/libmpi.so", "No such file"), ("libm.so.6", "no MPI_Get_library_version")]
)
def test_a_setting_that_names_no_mpi_says_how_to_install_one(library, why):
    assert re.search(f"{why}.*pip install mpich", create_without_launcher(MXBRIDGE_MPI_LIBRARY=library))


@on_mpich
def test_a_third_abi_is_refused(mpi):
    assert "standard ABI" in create_without_launcher(MXBRIDGE_MPI_LIBRARY=mpi.root / "lib/libmpi_abi.so.1")


@on_mpich
def test_a_launcher_that_leaves_each_process_alone_is_refused(mpi):
    env = mpi.environment() | {"SLURM_STEP_NUM_TASKS": 2}
    assert "one of several (SLURM_STEP_NUM_TASKS=2)" in create_without_launcher(**env)


def test_the_other_mpis_library_is_refused(job, mpi):
    other = next(other for other in MPIS.values() if other != mpi)
    if not other.root.exists():
        pytest.skip(f"{other.name} is not unpacked: run `make mpi`")
    printed = job(2, "endings", "creates", env={"MXBRIDGE_MPI_LIBRARY": other.library}, succeeds=False)
    assert "the launcher is" in printed
    assert " of 1" not in printed


@on_mpich
def test_missing_mpi_says_how_to_install_it(job):
    if "libmpich.so" in run("/sbin/ldconfig", "-p"):
        pytest.xfail("the system has MPICH")
    printed = job(2, "endings", "creates", env=UNSET | {"PATH": os.defpath}, succeeds=False)
    assert re.search("no MPI library was found for MPICH's launcher.*pip install mpich", printed)


@on_mpich
@pytest.mark.parametrize("variable", ["LD_LIBRARY_PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "PATH"])
def test_mpich_is_found_through(job, mpi, variable):
    place = {"LD_LIBRARY_PATH": mpi.root / "lib", "PATH": f"{mpi.root}/bin:{os.defpath}"}.get(variable, mpi.root)
    assert f"rank 1 of 2 with ['{mpi.library}']" in job(2, "endings", "creates", env=UNSET | {variable: place})


@on_mpich
def test_mpich_is_found_in_an_environment_that_is_not_activated(job, mpi, tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path)
    (tmp_path / "lib/libmpi.so.12").symlink_to(mpi.library)
    (tmp_path / "lib/mpich").symlink_to(mpi.root / "lib/mpich")
    env = UNSET | {"PYTHONPATH": ROOT / "python"}
    assert job(2, tmp_path / "bin/python", "-c", CREATE, env=env).count("2 ") == 2


@on_open_mpi
def test_open_mpis_launcher_passes_over_mpich(job):
    printed = job(2, "endings", "creates", env=UNSET | {"VIRTUAL_ENV": MPIS["mpich"].root})
    assert re.search(r"rank 1 of 2 with \['[^,]*libmpi\.so\.40", printed)


@pytest.mark.parametrize("ending", ["is_killed", "raises"])
def test_a_rank_that_dies_ends_the_job(job, ending):
    assert "rank 1 of 2" in job(2, "endings", ending, succeeds=False)


def test_a_rank_that_returns_early_is_an_error_on_the_others(job):
    assert "rank 2 of 3" in job(3, "endings", "returns_early")


def test_a_barrier_waits_without_spinning(job):
    assert "rank 1 of 2" in job(2, "endings", "is_late")


@pytest.mark.parametrize("way", ["shares_mpi", "starts_mpi_before_mpi4py", "finalizes_mpi", "has_one_mpi_thread"])
def test_beside_mpi4py(job, way):
    assert "rank 1 of 2" in job(2, "endings", way)


def test_a_rank_that_is_interrupted_tells_the_others_at_its_exit_at_the_latest(job):
    assert "told" in job(2, "endings", "is_interrupted_in_its_first_store")


def test_these_jobs_use_only_the_loopback_interface(job):
    addresses = set(re.findall(r"socket at (\w+)", job(2, "endings", "shows_its_sockets")))
    assert addresses
    assert addresses <= {"0100007F", "00000000000000000000000001000000"}
