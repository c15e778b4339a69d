"""The Python package.

Arrays have 16 float32 elements, so a time is that of the call. A round trip is `numpy.from_dlpack` of the
library's `from_dlpack`; NumPy's own column is both halves with no library between. MXNet's frontend needs an
older NumPy, so it runs in another interpreter, and trades capsules since it has no `__dlpack__`. An import is
timed inside a new interpreter.
"""

import importlib.util
import os
import subprocess
import sys
import timeit
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

from harness import OURS, OUTPUT, PEERS, ROOT, Row, Timer, compare

SETUP = "import numpy as np; source = np.ones((4, 4), 'float32')\n"
SETUPS = {
    OURS: "import mxbridge as lib; a = lib.ones((4, 4))",
    "NumPy": "lib = np; a = source.copy()",
    "PyTorch": "import torch as lib; a = lib.ones((4, 4))",
    "tvm-ffi": "import tvm_ffi as lib; a = lib.from_dlpack(source)",
    "MXNet": """
from mxnet import nd as lib
a = lib.ones((4, 4))
class Producer:
    def __init__(self, array): self.array = array
    def __dlpack__(self, stream=None): return self.array.to_dlpack_for_write()
""",
}

# Each case, its statement, what a library does in its place (None to sit out), and its targets.
CASES: list[tuple[str, str, dict[str, str | None], dict[str, float]]] = [
    (
        "NumPy to the library to NumPy",
        "np.from_dlpack(lib.from_dlpack(source))",
        {"MXNet": "np.from_dlpack(Producer(lib.from_dlpack(source.__dlpack__())))"},
        {"tvm-ffi": 1},
    ),
    ("import from NumPy", "lib.from_dlpack(source)", {"MXNet": "lib.from_dlpack(source.__dlpack__())"}, {}),
    ("import from PyTorch", "lib.from_dlpack(tensor)", {"MXNet": None}, {"tvm-ffi": 1}),
    ("export to NumPy", "np.from_dlpack(a)", {"MXNet": "np.from_dlpack(Producer(a))"}, {"tvm-ffi": 1}),
    ("a view, a[1:3]", "a[1:3]", {"tvm-ffi": None}, {"NumPy": 0.8}),
    ("a + a", "a + a", {"tvm-ffi": None}, {"NumPy": 1}),
    ("a * 2", "a * 2", {"tvm-ffi": None}, {"NumPy": 1}),
    ("zeros", "lib.zeros((4, 4))", {"tvm-ffi": None}, {"NumPy": 0.7}),
    ("copy to NumPy", "a.asnumpy()", {"tvm-ffi": None, "NumPy": None, "PyTorch": "a.numpy().copy()"}, {"PyTorch": 1}),
]

# Reads a count and a statement, and prints the seconds. The wait keeps MXNet from queueing work for later.
SERVER = """
import sys, time, timeit
for line in sys.stdin:
    count, statement = line.split(" ", 1)
    loop, start = timeit.Timer(statement, globals=globals()), time.perf_counter()
    loop.timeit(int(count))
    lib.waitall()
    print(time.perf_counter() - start, flush=True)
"""
FRONTEND = PEERS / "frontend/bin/python"
FRONTEND_ENVIRONMENT = os.environ | {"PYTHONPATH": str(PEERS / "mxnet2")}


@contextmanager
def mxnet_frontend() -> Iterator["subprocess.Popen[str]"]:
    command = [str(FRONTEND), "-c", SETUP + SETUPS["MXNet"] + SERVER]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, env=FRONTEND_ENVIRONMENT, stdin=pipe, stdout=pipe, text=True) as server:
        yield server


def time_in(server: "subprocess.Popen[str]", statement: str, count: int) -> float:
    assert server.stdin and server.stdout
    print(count, statement, file=server.stdin, flush=True)
    return float(server.stdout.readline())


def time_import(module: str, count: int) -> float:
    source = f"import time; start = time.perf_counter(); import {module}; print(time.perf_counter() - start)"
    # As after `pip install`, both packages have their bytecode.
    cached = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(OUTPUT / "bytecode")}
    env = os.environ | cached | {"PYTHONPATH": str(ROOT / "python")}
    return sum(float(subprocess.check_output([sys.executable, "-c", source], env=env)) for _ in range(count))


def rows() -> Iterator[Row]:
    sys.path.insert(0, str(ROOT / "python"))
    has_torch = importlib.util.find_spec("torch") is not None
    setup = SETUP + "import torch; tensor = torch.ones(4, 4)\n" * has_torch
    present = [name for name in SETUPS if name != "PyTorch" or has_torch]
    with mxnet_frontend() if FRONTEND.exists() else nullcontext() as server:
        for case, usual, exceptions, targets in CASES:
            if "tensor" in usual and not has_torch:
                continue
            timers: dict[str, Timer] = {}
            for name in present:
                statement = exceptions.get(name, usual)
                if statement and name != "MXNet":
                    timers[name] = timeit.Timer(statement, setup + SETUPS[name]).timeit
                elif statement and server:
                    timers[name] = partial(time_in, server, statement)
            yield Row(case, compare(timers, round_seconds=0.02), targets)
    modules = {OURS: "mxbridge", "NumPy": "numpy"}
    timers = {name: partial(time_import, module) for name, module in modules.items()}
    yield Row("import the package", compare(timers, rounds=5), {"NumPy": 4})
