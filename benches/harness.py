"""What a section of the benchmark is made of: libraries, timers and rows."""

import ctypes
import importlib.util
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
OUTPUT = ROOT / "build/bench"
PEERS = Path(sys.prefix) / "peers"
OURS = "mxbridge"

Timer = Callable[[int], float]
"""Does something so many times, and returns the seconds that took."""


@dataclass
class Row:
    """One case: what it cost us and each peer, and for some peers the least ratio of theirs to ours."""

    case: str
    costs: dict[str, float]
    targets: dict[str, float] = field(default_factory=dict)
    unit: str = "s"
    """Either "s" or "B"."""


def library(name: str) -> Path:
    """The shared library of mxbridge, MXNet or tvm-ffi."""
    if name == OURS:
        return Path(os.environ.get("MXBRIDGE_LIBRARY", ROOT / "target/release/libmxbridge.so"))
    if name == "MXNet":
        return PEERS / "mxnet2/mxnet/libmxnet.so"
    package = importlib.util.find_spec("tvm_ffi")
    assert name == "tvm-ffi" and package and package.origin
    return Path(package.origin).parent / "lib/libtvm_ffi.so"


def load(name: str) -> ctypes.CDLL:
    """Opens a library so that its symbols stay its own: otherwise MXNet's calls would land in ours."""
    return ctypes.CDLL(str(library(name)), mode=os.RTLD_LOCAL)


def native(source: str, *flags: str) -> ctypes.CDLL:
    """Compiles and opens a C file of benches/native, for loops too tight to time from Python."""
    OUTPUT.mkdir(parents=True, exist_ok=True)
    built = (OUTPUT / source).with_suffix(".so")
    options = ["-O2", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-pthread", f"-I{ROOT}/include"]
    subprocess.run(["cc", *options, ROOT / "benches/native" / source, "-o", built, "-ldl", *flags], check=True)
    return ctypes.CDLL(str(built))


def native_timer(loops: ctypes.CDLL, loop: str, peer: ctypes.CDLL, argument: int = 0) -> Timer:
    """Times a C function `double loop(void* peer, long count, long argument)`, which returns seconds."""
    function = loops[loop]
    function.argtypes, function.restype = [ctypes.c_void_p, ctypes.c_long, ctypes.c_long], ctypes.c_double
    return lambda count: float(function(peer._handle, count, argument))


def timer(call: Callable[[], object]) -> Timer:
    """Times a Python callable."""

    def run(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            call()
        return time.perf_counter() - start

    return run


def compare(timers: Mapping[str, Timer], rounds: int = 9, round_seconds: float = 0.04) -> dict[str, float]:
    """The median seconds that one call takes each, over rounds in which they take turns after a warm-up."""
    counts = {name: calls_that_fill(run, round_seconds) for name, run in timers.items()}
    samples = [{name: run(counts[name]) / counts[name] for name, run in timers.items()} for _ in range(rounds)]
    return {name: statistics.median(sample[name] for sample in samples) for name in timers}


def calls_that_fill(run: Timer, seconds: float) -> int:
    run(1)
    count = 1
    while (spent := run(count)) < seconds / 8:
        count *= 4
    return max(1, round(count * seconds / spent))
