"""Runs a job on one of the MPIs that `make mpi` unpacked, over shared memory and the loopback interface only.

python tests/distributed/launch.py mpich 2 python examples/embedding.py
"""

import functools
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
PEERS = Path(sys.prefix) / "peers"
LIMIT_SECONDS = 240
TIMED_OUT = 124

LOCAL_ONLY = {
    "MPIR_CVAR_CH4_NETMOD": "ucx",
    "UCX_TLS": "self,sm",
    "UCX_NET_DEVICES": "lo",
    "FI_PROVIDER": "shm",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_osc": "sm",
    "OMPI_MCA_plm": "isolated",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "PMIX_MCA_ptl_base_if_include": "lo",
    "GLOO_SOCKET_IFNAME": "lo",
    # The first would look for X servers.
    "HWLOC_COMPONENTS": "-gl,-opencl",
}

# Without these, a job started within a cluster's allocation would spread over it.
SCHEDULERS = ("SLURM_", "PBS_", "LSB_", "PE_HOSTFILE", "HYDRA_HOST_FILE")


@dataclass(frozen=True)
class Mpi:
    name: str
    launcher: tuple
    library: Path | str

    @property
    def root(self):
        return PEERS / self.name

    @property
    def include(self):
        return next(self.root.glob("**/include/mpi.h")).parent

    @property
    def link_flags(self):
        if self.name == "openmpi":
            return [f"-l:{self.library}"]
        return [self.library, f"-Wl,-rpath,{self.root / 'lib'}"]

    def command(self, ranks, *program):
        launcher, *options = self.launcher
        words = [
            "timeout",
            "--kill-after=5",
            LIMIT_SECONDS,
            self.root / launcher,
            *options,
            "-n",
            ranks,
            *program,
        ]
        return [str(word) for word in words]

    def environment(self):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(SCHEDULERS)}
        # mpi4py lies beside MPICH, and has a module for each ABI.
        python_path = [ROOT / "python", ROOT / "tests", PEERS / "mpich"]
        return inherited | LOCAL_ONLY | {
            "LD_PRELOAD": str(loopback_library()),
            "PYTHONPATH": os.pathsep.join(map(str, python_path)),
            "MXBRIDGE_MPI_LIBRARY": str(self.library),
            "MPI4PY_LIBMPI": str(self.library),
        }  # fmt: skip


MPIS = {
    "mpich": Mpi(
        "mpich",
        (
            "bin/mpiexec",
            "-launcher",
            "fork",
            "-iface",
            "lo",
            "-localhost",
            "127.0.0.1",
            "-hosts",
            "127.0.0.1",
        ),
        PEERS / "mpich/lib/libmpi.so.12",
    ),
    "openmpi": Mpi(
        "openmpi",
        ("bin/orterun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"),
        "libmpi.so.40",
    ),
}


@functools.cache
def loopback_library():
    built = ROOT / "build/libloopback.so"
    built.parent.mkdir(exist_ok=True)
    partial = built.with_suffix(f".{os.getpid()}")
    options = ["-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"]
    subprocess.run(["cc", *options, HERE / "loopback.c", "-o", partial], check=True)
    return partial.replace(built)


def main(name, ranks, *program):
    """`cc` in place of the number of ranks compiles and links against that MPI."""
    mpi = MPIS[name]
    if ranks == "cc":
        os.execvp("cc", ["cc", f"-I{mpi.include}", *program, *mpi.link_flags])
    command = mpi.command(ranks, *program)
    os.execvpe(command[0], command, mpi.environment())


if __name__ == "__main__":
    main(*sys.argv[1:])
