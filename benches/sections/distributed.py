"""The distributed store, on two ranks of this machine that have half of its cores each.

Each case sums float32 values over the ranks into separate outputs. The store does a push, a pull and a wait,
from C, and MPI does one `MPI_Allreduce` for each key. Both go through shared memory. PyTorch does one
`all_reduce` in place for each key, from Python, with Gloo on the loopback interface. Bytes are those that one
rank hands to MPI, for a table of 262,144 rows of 64.
"""

import ctypes
import dataclasses
import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness import OURS, OUTPUT, PEERS, ROOT, Row, Timer, load, native_timer, timer

MPIS = {"mpich": "MPICH", "openmpi": "Open MPI"}
LAUNCH = [sys.executable, str(ROOT / "tests/distributed/launch.py")]
BARE = "MPI_Allreduce"
TABLE = (1 << 18, 64)
ROUNDS = 9


def rows() -> Iterator[Row]:
    options = ["-O2", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", f"-I{ROOT}/include"]
    for mpi in (mpi for mpi in MPIS if (PEERS / mpi).exists()):
        loops = str(OUTPUT / f"distributed-{mpi}.so")
        source = str(ROOT / "benches/native/distributed.c")
        subprocess.run([*LAUNCH, mpi, "cc", *options, source, "-o", loops], check=True)
        with tempfile.TemporaryDirectory() as directory:
            rank = [sys.executable, "-m", "sections.distributed", mpi, loops, directory]
            subprocess.run([*LAUNCH, mpi, "2", *rank], check=True, cwd=ROOT / "benches", stdin=subprocess.DEVNULL)
            yield from (Row(**row) for row in json.loads(Path(directory, "rank0.json").read_text()))


def gloo_timer(keys: int, floats: int) -> Timer:
    torch = importlib.import_module("torch")
    tensors = [torch.zeros(floats) for _ in range(keys)]
    return timer(lambda: [torch.distributed.all_reduce(tensor) for tensor in tensors])


def times(name: str, loops: ctypes.CDLL, has_gloo: bool) -> Iterator[Row]:
    """Both ranks must make the same calls, so their numbers are fixed."""
    ours = load(OURS)
    for case, keys, floats, count, target in [
        ("push and pull 64 MiB", 1, TABLE[0] * TABLE[1], 2, 1 / 1.3),
        ("push and pull 200 keys of 1 KiB", 200, 256, 10, 1),
        ("push and pull those 200 KiB as one key", 1, 200 * 256, 10, None),
    ]:
        native_timer(loops, "prepare", ours, floats)(keys)
        timers = {
            OURS: (native_timer(loops, "push_and_pull", ours), count),
            BARE: (native_timer(loops, "all_reduce", ours), count),
        }
        if has_gloo:
            timers["PyTorch"] = gloo_timer(keys, floats), 1
        samples = [{peer: run(n) / n for peer, (run, n) in timers.items()} for _ in range(1 + ROUNDS)][1:]
        costs = {peer: statistics.median(sample[peer] for sample in samples) for peer in timers}
        yield Row(f"{case}, {name}", costs, {BARE: target} if target else {})


def traffic(loops: ctypes.CDLL) -> Iterator[Row]:
    import mxbridge as mx

    def sent(value: mx.NDArray) -> float:
        return native_timer(loops, "bytes_of_push", load(OURS), value.handle.value or 0)(1)

    native_timer(loops, "prepare", load(OURS), TABLE[0] * TABLE[1])(1)
    whole = sent(mx.ones(TABLE))
    for count in 100, 1000, 10_000:
        value = mx.sparse.row_sparse_array((mx.ones((count, TABLE[1])), list(range(0, 2 * count, 2))), shape=TABLE)
        yield Row(f"bytes sent to push {count:,} rows", {OURS: sent(value), "a dense push": whole}, unit="B")


def run_rank(mpi: str, library: str, directory: str) -> None:
    # Global, so that the store finds its counting functions in place of MPI's.
    loops = ctypes.CDLL(library, mode=os.RTLD_GLOBAL)
    rank = int(os.environ.get("PMI_RANK") or os.environ["OMPI_COMM_WORLD_RANK"])
    # Bare MPI spins, so two ranks that shared a core would wait out each other's time slices.
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, cores[rank::2] or cores)
    has_gloo = mpi == "mpich" and importlib.util.find_spec("torch") is not None
    if has_gloo:
        group = importlib.import_module("torch.distributed")
        group.init_process_group("gloo", f"file://{directory}/gloo", rank=rank, world_size=2)
    measured = [*times(MPIS[mpi], loops, has_gloo), *(traffic(loops) if mpi == "openmpi" else [])]
    if has_gloo:
        group.destroy_process_group()
    Path(directory, f"rank{rank}.json").write_text(json.dumps([dataclasses.asdict(row) for row in measured]))


if __name__ == "__main__":
    run_rank(*sys.argv[1:])
