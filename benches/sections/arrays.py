"""Exchange and arrays, from C.

The loops are in C, in a process that has a second thread, since libc skips its atomics otherwise. A round
trip imports a 32x32 tensor, exports it, frees the handle and calls the export's deleter. tvm-ffi does that
with none of mxbridge's checks. `dlopen` is timed in a fresh process.
"""

import ctypes
import subprocess
import sys
import threading
from collections.abc import Iterator

import numpy as np
from harness import OURS, Row, Timer, compare, library, load, native, native_timer, timer

OPEN = """
import ctypes, sys, time
start = time.perf_counter()
ctypes.CDLL(sys.argv[1])
print(time.perf_counter() - start)
"""


def opening(name: str) -> Timer:
    command = [sys.executable, "-c", OPEN, str(library(name))]
    return lambda count: sum(float(subprocess.check_output(command)) for _ in range(count))


def transposed_copy(ours: ctypes.CDLL) -> Row:
    source = np.arange(4096 * 4096, dtype=np.float32).reshape(4096, 4096).T
    open_capsule = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    capsule, handle = source.__dlpack__(), ctypes.c_void_p()
    tensor = ctypes.c_void_p(open_capsule(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor"))
    assert ours.MXNDArrayFromDLPack(tensor, False, ctypes.byref(handle)) == 0
    ctypes.pythonapi.PyCapsule_SetName(ctypes.py_object(capsule), b"used_dltensor")

    def copy_out() -> np.ndarray:
        copy = np.empty(source.shape, source.dtype)
        ours.MXNDArraySyncCopyToCPU(handle, ctypes.c_void_p(copy.ctypes.data), ctypes.c_size_t(copy.size))
        return copy

    assert np.array_equal(copy_out(), source)
    costs = compare({OURS: timer(copy_out), "NumPy": timer(lambda: np.ascontiguousarray(source))}, rounds=5)
    ours.MXNDArrayFree(handle)
    return Row("copy out a transposed 4096x4096 float32 array", costs, {"NumPy": 1})


def rows() -> Iterator[Row]:
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    loops, peers = native("arrays.c"), {name: load(name) for name in (OURS, "MXNet", "tvm-ffi")}

    def row(case: str, loop: str, targets: dict[str, float]) -> Row:
        timers = {name: native_timer(loops, loop, peers[name], 32) for name in (OURS, *targets)}
        return Row(case, compare(timers), targets)

    yield row("round trip", "round_trip", {"MXNet": 12, "tvm-ffi": 1})
    yield row("export and deleter", "export_only", {"MXNet": 2.5, "tvm-ffi": 0.8})
    yield row("create and free 4 KiB", "create", {"MXNet": 8})
    yield row("slice and free", "slice", {"MXNet": 3})
    yield row("get shape", "get_shape", {"MXNet": 2.5})
    yield row("round trips on two threads", "two_threads", {"MXNet": 10})
    yield Row("dlopen", compare({name: opening(name) for name in (OURS, "MXNet")}, 5, 0.001), {"MXNet": 30})

    plain = native_timer(loops, "round_trip", peers[OURS], 32)
    large = native_timer(loops, "round_trip", peers[OURS], 16384)
    yield Row("round trip of a 1 GiB tensor", compare({OURS: large, "itself, at 4 KiB": plain}))
    crowded = native_timer(loops, "round_trip_in_a_crowd", peers[OURS], 32)
    costs = {OURS: crowded(10**7) / 10**7, "itself, with none": plain(10**7) / 10**7}
    yield Row("round trip with a million live handles", costs)
    yield transposed_copy(peers[OURS])
