"""Operators on float32, from C.

Small calls follow each other with one wait at the end, which suits MXNet's engine best. Each large call is
waited for. Unless it updates in place, a call makes a new array, which is then freed. 16M is 4096 x 4096
elements, or 64 MiB. Both libraries run with their default threads; NumPy uses one, except in a
matrix product. Two threads that call at once have separate arrays, and their time is divided among all calls.

The sparse rows are timed from Python, against SciPy. Each matrix is CSR, with a million of its 20,000 x 5,000 elements.
"""

import ctypes
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from functools import partial
from typing import Any

import mxbridge as mx
import numpy as np
import scipy.sparse  # type: ignore[import-untyped]
from harness import OURS, Row, Timer, compare, load, native, native_timer, timer
from numpy.typing import NDArray

Values = NDArray[np.float32]
# A row's title, the operator, its inputs and its parameters.
Case = tuple[str, str, list[Values], dict[str, Any]]


class Call(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("inputs", POINTER(c_void_p)),
        ("keys", POINTER(c_char_p)),
        ("values", POINTER(c_char_p)),
        ("out", c_void_p),
        ("num_inputs", c_int),
        ("num_params", c_int),
        ("wait_for_each", ctypes.c_bool),
    )


def copy_into(library: ctypes.CDLL, values: Values) -> c_void_p:
    handle, shape = c_void_p(), (c_int64 * values.ndim)(*values.shape)
    assert library.MXNDArrayCreate64(shape, values.ndim, 1, 0, 0, 0, byref(handle)) == 0
    assert library.MXNDArraySyncCopyFromCPU(handle, c_void_p(values.ctypes.data), c_size_t(values.size)) == 0
    return handle


def describe(name: str, inputs: list[c_void_p], params: Mapping[str, Any], in_place: bool, large: bool) -> Call:
    keys, values = ((c_char_p * len(params))(*(str(x).encode() for x in part)) for part in (params, params.values()))
    handles, out = (c_void_p * len(inputs))(*inputs), inputs[0] if in_place else None
    return Call(name.encode(), handles, keys, values, out, len(inputs), len(params), large)


def sparse_rows() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    theirs = [scipy.sparse.random(20_000, 5_000, 0.01, "csr", np.float32, rng) for _ in range(8)]
    ours, factors = [mx.sparse.array(matrix) for matrix in theirs], rng.random(5_000, np.float32)
    table = rng.random((5_000, 64), np.float32)
    our_factors, our_table = mx.array(factors), mx.array(table)
    cases: list[tuple[str, Callable[[], mx.NDArray], Callable[[], object]]] = [
        ("sum of each row", lambda: ours[0].sum(axis=1), lambda: theirs[0].sum(axis=1)),
        ("greatest of each column", lambda: ours[0].max(axis=0), lambda: theirs[0].max(axis=0)),
        ("product with a dense row", lambda: ours[0] * our_factors, lambda: theirs[0].multiply(factors)),
        ("matrix times a table of 64 columns", lambda: ours[0] @ our_table, lambda: theirs[0] @ table),
        ("sum of eight matrices", lambda: mx.add_n(*ours), lambda: sum(theirs[1:], theirs[0])),
    ]
    for case, our_call, their_call in cases:
        timers = {OURS: timer(partial(finish, our_call)), "SciPy": timer(their_call)}
        yield Row(f"sparse {case}", compare(timers, rounds=7))


def finish(call: Callable[[], mx.NDArray]) -> None:
    call().wait_to_read()


def rows() -> Iterator[Row]:
    yield from dense_rows()
    yield two_threads_row()
    yield from package_rows()
    yield from sparse_rows()


def softmax(a: Values) -> Values:
    powers: Values = np.exp(a - a.max(axis=1, keepdims=True))
    powers /= powers.sum(axis=1, keepdims=True)
    return powers


# What NumPy does for the same inputs.
IN_NUMPY: dict[str, Callable[..., object]] = {
    "add": np.add,
    "exp": np.exp,
    "floor": np.floor,
    "maximum": np.maximum,
    "where": np.where,
    "matrix product of 1024 rows": np.matmul,
    "softmax of each row": softmax,
    "sort each row": np.sort,
    "10 greatest of each row": lambda a: np.argpartition(a, -10)[:, -10:],
    "cumsum of each row": lambda a: a.cumsum(1),
    "tile": lambda a: np.tile(a, (2, 2)),
    "one-hot rows": lambda indices: np.put_along_axis(np.zeros((4096, 4096), "f4"), indices.astype(int)[:, None], 1, 1),
    "random integers": lambda: np.random.default_rng().integers(1000, size=(4096, 4096), dtype="i4"),
}


def large_cases(a: Values, b: Values, c: Values, indices: Values) -> list[Case]:
    """One case of each further family. Small calls of these take the same path as those of the others."""
    return [
        ("exp", "exp", [a], {}),
        ("floor", "floor", [a], {}),
        ("maximum", "broadcast_maximum", [a, b], {}),
        ("where", "where", [np.floor(c), a, b], {}),
        ("matrix product of 1024 rows", "dot", [a[:1024], b], {}),
        ("softmax of each row", "softmax", [a], {}),
        ("sort each row", "sort", [a], {}),
        ("10 greatest of each row", "topk", [a], {"k": 10}),
        ("cumsum of each row", "cumsum", [a], {"axis": 1}),
        ("tile", "tile", [a[:2048, :2048].copy()], {"reps": (2, 2)}),
        ("one-hot rows", "one_hot", [indices], {"depth": 4096}),
        ("random integers", "_random_randint", [], {"low": 0, "high": 1000, "shape": a.shape, "ctx": "cpu(0)"}),
        ("RMSProp in place", "rmsprop_update", [a, b, c], {"lr": 0.001}),
    ]


def package_rows() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    pixels, values = rng.integers(256, size=(4096, 4096), dtype="u1"), rng.standard_normal((4096, 4096), "f4")
    cases: list[tuple[str, Callable[[Any], Any], Any]] = [
        ("uint8 image / 255", lambda x: x / 255, pixels),
        ("mean of a comparison", lambda x: (x > 0).mean(), values),
        ("elements under a mask", lambda x: x[x > 0], values),
    ]
    for case, function, array in cases:
        ours = partial(finish, partial(function, mx.array(array)))
        costs = compare({OURS: timer(ours), "NumPy": timer(partial(function, array))}, rounds=7)
        yield Row(f"{case}, from Python, 16M elements", costs, {"NumPy": 1.0})


def after_a_pause(run: Timer) -> Timer:
    """OpenBLAS's threads spin for a while after a product, on the cores that the next library needs."""

    def timed(count: int) -> float:
        time.sleep(0.3)
        return run(count)

    return timed


def dense_rows() -> Iterator[Row]:
    loops, peers = native("operators.c"), {name: load(name) for name in (OURS, "MXNet")}
    rng = np.random.default_rng(0)
    for size, side in [("16", 4), ("16M", 4096)]:
        large = side > 4
        a, b, c, d = rng.random((4, side, side), np.float32) + np.float32(0.5)
        indices = rng.permutation(side).astype(np.float32)
        cases: list[Case] = [
            ("add", "broadcast_add", [a, b], {}),
            ("add in place", "broadcast_add", [a, b], {}),
            ("greater than a scalar", "_greater_scalar", [a], {"scalar": 1.0}),
            ("transpose", "transpose", [a], {}),
            ("take rows", "take", [a, indices], {}),
            ("sum of each row", "sum", [a], {"axis": 1}),
            ("uniform random numbers", "_random_uniform", [], {"shape": a.shape, "ctx": "cpu(0)"}),
            ("Adam in place", "adam_update", [a, b, c, d], {"lr": 0.001}),
        ]
        cases += large_cases(a, b, c, indices) if large else []
        for case, name, inputs, params in cases:
            arrays = {peer: [copy_into(library, x) for x in inputs] for peer, library in peers.items()}
            calls = {peer: describe(name, arrays[peer], params, "in place" in case, large) for peer in peers}
            timers = {
                peer: native_timer(loops, "invoke", library, ctypes.addressof(calls[peer]))
                for peer, library in peers.items()
            }
            targets = {"MXNet": 10.0 if case == "add" and not large else 1.0}
            if case in IN_NUMPY and large:
                timers["NumPy"], targets["NumPy"] = timer(partial(IN_NUMPY[case], *inputs)), 1.0
            if name == "dot":
                timers = {peer: after_a_pause(run) for peer, run in timers.items()}
            yield Row(f"{case}, {size} elements", compare(timers, rounds=7), targets)
            for peer, library in peers.items():
                assert all(library.MXNDArrayFree(array) == 0 for array in arrays[peer])


def two_threads_row() -> Row:
    loops, library, values = native("operators.c"), load(OURS), np.ones((4, 4), np.float32)
    calls = [describe("broadcast_add", [copy_into(library, values) for _ in "ab"], {}, False, False) for _ in range(2)]
    callers = [native_timer(loops, "invoke", library, ctypes.addressof(call)) for call in calls]
    with ThreadPoolExecutor(len(callers)) as pool:

        def together(count: int) -> float:
            start = time.perf_counter()
            list(pool.map(lambda caller: caller(count), callers))
            return (time.perf_counter() - start) / len(callers)

        costs = compare({OURS: together, "one thread": callers[0]})
    return Row("add, 16 elements, from two threads", costs, {"one thread": 1.7})
