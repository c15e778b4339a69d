"""Files, from a warm cache.

The checkpoint is 1 GiB of a transformer's matrices and biases. Each library loads it through MXNDArrayLoad in
a fresh process, and the peak is that whole process's. Records are read by key, in random order, with each
library's MXIndexedRecordIO under one Python.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import mxbridge as mx
import numpy as np
from harness import OURS, OUTPUT, PEERS, Row, library

LAYER = [(768, 768)] * 4 + [(768, 3072), (3072, 768)] + [(768,)] * 9 + [(3072,)]
LAYERS = 38
RECORDS = 20_000
ROUNDS = 5

LOAD = r"""
import ctypes, os, re, sys, time
library = ctypes.CDLL(sys.argv[1], os.RTLD_LOCAL)
results = [ctypes.byref(ctypes.c_void_p()) for _ in range(4)]
start = time.perf_counter()
assert library.MXNDArrayLoad(os.fsencode(sys.argv[2]), *results) == 0 and library.MXNDArrayWaitAll() == 0
seconds = time.perf_counter() - start
print(seconds, 1024 * int(re.search(r"VmHWM:\s*(\d+)", open("/proc/self/status").read())[1]))
"""

READ = """
import importlib, random, statistics, sys, time
def reader(package):
    return importlib.import_module(f"{package}.recordio").MXIndexedRecordIO(*sys.argv[1:], "r")
def seconds(records):
    start = time.perf_counter()
    for key in keys:
        records.read_idx(key)
    return (time.perf_counter() - start) / len(keys)
readers = reader("mxbridge"), reader("mxnet")
keys = random.Random(0).sample(readers[0].keys, len(readers[0].keys))
assert readers[0].read_idx(keys[0]) == readers[1].read_idx(keys[0])
print(*map(statistics.median, zip(*[map(seconds, readers) for _ in range(9)])))
"""


def figures(python: str | Path, script: str, *arguments: str | Path, **variables: str) -> list[float]:
    """Runs a script in a fresh process, and returns the numbers that it printed."""
    command = [python, "-c", script, *arguments]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return [float(word) for word in done.stdout.split()]


def checkpoint_rows(path: Path) -> Iterator[Row]:
    arrays = [np.random.default_rng(0).random(shape, np.float32) for shape in LAYER]
    mx.save(path, {f"{layer}.{i}": array for layer in range(LAYERS) for i, array in enumerate(arrays)})
    names = (OURS, "MXNet")
    rounds = [{name: figures(sys.executable, LOAD, library(name), path) for name in names} for _ in range(ROUNDS)]
    seconds, peaks = (
        {name: statistics.median(result[name][figure] for result in rounds) for name in names} for figure in (0, 1)
    )
    yield Row("Load a 1 GiB .params", seconds, {"MXNet": 1.5})
    yield Row("Peak memory of that", peaks | {"the file": path.stat().st_size}, {"the file": 1 / 1.1}, "B")


def record_rows(index: Path, records: Path) -> Iterator[Row]:
    python = PEERS / "frontend/bin/python"
    if not python.exists():
        print("No Python 3.8 to 3.11 for mxnet.recordio, so records are not timed.", file=sys.stderr)
        return
    generator = np.random.default_rng(0)
    with mx.recordio.MXIndexedRecordIO(index, records, "w") as writer:
        for key in range(RECORDS):
            writer.write_idx(key, generator.bytes(4096))
    packages = os.pathsep.join([str(Path(mx.__file__).parent.parent), str(PEERS / "mxnet2")])
    ours, theirs = figures(python, READ, index, records, PYTHONPATH=packages)
    yield Row("Read a 4 KiB record from Python", {OURS: ours, "MXNet": theirs}, {"MXNet": 3})


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory(dir=OUTPUT) as folder:
        yield from checkpoint_rows(Path(folder, "model.params"))
        yield from record_rows(Path(folder, "data.idx"), Path(folder, "data.rec"))
