import subprocess
import sys

import pytest
from distributed.launch import MPIS, TIMED_OUT
from programs import ROOT, run


@pytest.fixture(scope="session", params=list(MPIS))
def mpi(request):
    if not MPIS[request.param].root.exists():
        pytest.skip(f"{request.param} is not unpacked: run `make mpi`")
    return MPIS[request.param]


@pytest.fixture
def job(mpi, library_path):
    """Runs a program, or else a module of tests/distributed, and returns all that the job printed."""

    def run_job(ranks, program, *arguments, env=None, succeeds=True):
        words = [sys.executable, "-m", f"distributed.{program}"] if isinstance(program, str) else [program]
        # PyTorch's OpenMP threads would spin on the cores that the other ranks need.
        environment = mpi.environment() | {"MXBRIDGE_LIBRARY": library_path, "OMP_NUM_THREADS": 1} | (env or {})
        done = subprocess.run(
            mpi.command(ranks, *words, *arguments),
            env={name: str(value) for name, value in environment.items() if value is not None},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        assert done.returncode != TIMED_OUT, f"the job hung\n{done.stdout}"
        assert (done.returncode == 0) == succeeds, f"the job exited {done.returncode}\n{done.stdout}"
        return done.stdout

    return run_job


@pytest.fixture(scope="session")
def compiled(library_path, tmp_path_factory):
    """Builds a program of c_tests/distributed, perhaps against an MPI."""
    directory = tmp_path_factory.mktemp("distributed")
    (directory / "libmxbridge.so.0").symlink_to(library_path)

    def build(name, mpi=None):
        program = directory / f"{name}-{mpi.name if mpi else 'plain'}"
        if not program.exists():
            options = ["-std=c11", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror", "-pthread", "-rdynamic"]
            options += [f"-I{ROOT}/include", f"-I{ROOT}/c_tests", f"-Wl,-rpath,{directory}", library_path]
            options += [f"-I{mpi.include}", *mpi.link_flags] if mpi else []
            run("cc", ROOT / f"c_tests/distributed/{name}.c", "-o", program, *options)
        return program

    return build
