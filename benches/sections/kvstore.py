"""A `local` store of float32 rows with 64 columns, through the C functions.

Each call is waited for. A push has no updater unless it names an optimizer. PyTorch's push is `coalesce` of
the same rows, and its pull is `unique` and `index_select`. "memcpy" moves the same bytes in one run on one
thread. The narrow table has 2.4 million rows of one element, and "dense" is our own push and pull of as
many dense elements. MXNet's optimizers are its update operators, called by an updater as its Python
frontend calls them. Extra memory is what the call leaves allocated.
"""

import ctypes
import importlib.util
from collections.abc import Callable, Iterator, Sequence
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p
from functools import partial
from typing import Any

import numpy as np
from harness import OURS, Row, Timer, compare, load, timer

COLUMNS, ROWS, TOUCHED, NARROW_ROWS = 64, 1_000_000, 20_000, 2_400_000
FLAGS = {"float32": 0, "int64": 6}
Updater = CFUNCTYPE(None, c_int, c_void_p, c_void_p, c_void_p)


def items(item_type: Any, values: Sequence[Any]) -> Any:
    return (item_type * len(values))(*values)


class Store:
    """A store with the one key 0, and the arrays that were made for it."""

    def __init__(self, name: str) -> None:
        self.library, self.handle = load(name), c_void_p()
        self.library.MXGetLastError.restype = c_char_p
        self.arrays: list[c_void_p] = []
        self.call("MXKVStoreCreate", b"local", byref(self.handle))

    def __del__(self) -> None:
        self.library.MXKVStoreFree(self.handle)
        for array in self.arrays:
            self.library.MXNDArrayFree(array)
        for dev_type in (1, 3):
            self.library.MXStorageEmptyCache(dev_type, 0)

    def call(self, function: str, *arguments: object) -> None:
        assert getattr(self.library, function)(*arguments) == 0, self.library.MXGetLastError()

    def new(self, function: str, *arguments: object) -> c_void_p:
        self.arrays.append(c_void_p())
        self.call(function, *arguments, byref(self.arrays[-1]))
        return self.arrays[-1]

    def dense(self, values: Any) -> c_void_p:
        shape = items(c_int64, values.shape)
        array = self.new("MXNDArrayCreate64", shape, values.ndim, 1, 0, 0, FLAGS[values.dtype.name])
        self.call("MXNDArraySyncCopyFromCPU", array, c_void_p(values.ctypes.data), c_size_t(values.size))
        return array

    def sparse(self, shape: Sequence[int], rows: Any = ()) -> c_void_p:
        """Ones in the given rows."""
        aux = (1, items(c_int, [FLAGS["int64"]]), items(c_int, [1]), items(c_int64, [len(rows)]))
        array = self.new("MXNDArrayCreateSparseEx64", 1, items(c_int64, shape), 2, 1, 0, not len(rows), 0, *aux)
        if len(rows):
            for number, part in [(-1, np.ones((len(rows), shape[1]), np.float32)), (0, rows)]:
                self.call("MXNDArraySyncCopyFromNDArray", array, self.dense(part), number)
                self.call("MXNDArrayFree", self.arrays.pop())
        return array

    def keyed(self, function: str, arrays: Sequence[c_void_p], *rest: object) -> Callable[[], None]:
        lists = (len(arrays), items(c_int, [0] * len(arrays)), items(c_void_p, arrays))
        return partial(self.call, f"MXKVStore{function}", self.handle, *lists, *rest)

    def init_with_ones(self, shape: Sequence[int]) -> None:
        self.keyed("Init", [self.sparse(shape, np.arange(shape[0]))])()
        self.call("MXNDArrayFree", self.arrays.pop())
        self.call("MXNDArrayWaitAll")
        self.call("MXStorageEmptyCache", 1, 0)

    def pull_rows(self, shape: Sequence[int], ids: Any) -> Callable[[], None]:
        return self.keyed("PullRowSparse", [self.sparse(shape)], items(c_void_p, [self.dense(ids)]), 0)

    def timer(self, *calls: Callable[[], None]) -> Timer:
        def run() -> None:
            for call in calls:
                call()
            self.call("MXNDArrayWaitAll")

        return timer(run)

    def update_by_operator(self, name: str, states: Sequence[c_void_p]) -> None:
        operator, keys = c_void_p(), items(c_char_p, [b"lr", b"lazy_update"])
        self.call("NNGetOpHandle", name.encode(), byref(operator))
        params = (1 if "adagrad" in name else 2, keys, items(c_char_p, [b"0.01", b"True"]))

        def update(_key: int, pushed: int, stored: int, _argument: object) -> None:
            inputs = items(c_void_p, [stored, pushed, *states])
            outputs = byref(c_int(1)), byref(ctypes.cast(inputs, POINTER(c_void_p)))
            self.call("MXImperativeInvoke", operator, len(inputs), inputs, *outputs, *params, byref(c_void_p()))
            for array in (pushed, stored):
                self.call("MXNDArrayFree", c_void_p(array))

        self.updater = Updater(update)
        self.call("MXKVStoreSetUpdater", self.handle, self.updater, None)

    def live_bytes(self) -> int:
        size = c_uint64()
        self.call("MXGetLiveByteCount", byref(size))
        return size.value


def gradient_rows(rows: int) -> list[Any]:
    rng = np.random.default_rng(0)
    return [np.sort(rng.choice(rows, TOUCHED, replace=False)) for _ in range(4)]


def random_ids(rows: int) -> Any:
    return np.random.default_rng(1).integers(0, rows, TOUCHED)


def memcpy(size: int) -> Timer:
    source, target = np.ones(size, np.uint8), np.ones(size, np.uint8)
    return timer(partial(np.copyto, target, source))


def dense_round(name: str, size: int, count: int) -> Timer:
    store = Store(name)
    *values, out = (store.dense(np.ones(size, np.float32)) for _ in range(count + 1))
    store.keyed("Init", [out])()
    return store.timer(store.keyed("Push", values, 0), store.keyed("Pull", [out], 0))


def sparse_push(name: str, rows: int, optimizer: str | None = None, operator: str = "", states: int = 0) -> Timer:
    store, shape = Store(name), (rows, COLUMNS)
    if optimizer is None:
        store.keyed("Init", [store.sparse(shape)])()
    else:
        store.init_with_ones(shape)
        if name == OURS:
            store.call("MXKVStoreSetOptimizer", store.handle, optimizer.encode(), 0, None, None)
        else:
            store.update_by_operator(operator, [store.sparse(shape) for _ in range(states)])
    return store.timer(store.keyed("Push", [store.sparse(shape, each) for each in gradient_rows(rows)], 0))


def push_to_an_empty_key(optimizer: str) -> Timer:
    """Each gradient first comes alone, so that the key has its rows out of order."""
    store, shape = Store(OURS), (ROWS, COLUMNS)
    store.keyed("Init", [store.sparse(shape)])()
    store.call("MXKVStoreSetOptimizer", store.handle, optimizer.encode(), 0, None, None)
    gradients = [store.sparse(shape, each) for each in gradient_rows(ROWS)]
    for gradient in gradients:
        store.keyed("Push", [gradient], 0)()
    return store.timer(store.keyed("Push", gradients, 0))


def sparse_pull(name: str, rows: int) -> Timer:
    store, shape = Store(name), (rows, COLUMNS)
    store.init_with_ones(shape)
    return store.timer(store.pull_rows(shape, random_ids(rows)))


def narrow_round(name: str, ids: Any) -> Timer:
    store, shape = Store(name), (NARROW_ROWS, 1)
    store.keyed("Init", [store.sparse(shape)])()
    push = store.keyed("Push", [store.sparse(shape, np.arange(NARROW_ROWS))], 0)
    return store.timer(push, store.pull_rows(shape, ids))


def extra_bytes(rows: int) -> int:
    store, shape = Store(OURS), (rows, COLUMNS)
    store.keyed("Init", [store.sparse(shape)])()
    push = store.keyed("Push", [store.sparse(shape, each) for each in gradient_rows(rows)], 0)
    run, before = store.timer(push, store.pull_rows(shape, random_ids(rows))), store.live_bytes()
    run(1)
    return store.live_bytes() - before


def torch_timers(case: str) -> dict[str, Timer]:
    if importlib.util.find_spec("torch") is None:
        return {}
    import torch

    if case == "pull":
        table, ids = torch.ones(ROWS, COLUMNS), torch.from_numpy(random_ids(ROWS))
        return {"PyTorch": timer(lambda: table.index_select(0, ids.unique()))}
    indices = torch.from_numpy(np.concatenate(gradient_rows(ROWS)))[None]
    values = torch.ones(4 * TOUCHED, COLUMNS)
    gradient = torch.sparse_coo_tensor(indices, values, (ROWS, COLUMNS), check_invariants=False)
    return {"PyTorch": timer(gradient.coalesce)}


def both(make: Callable[..., Timer], *arguments: object) -> dict[str, Timer]:
    return {name: make(name, *arguments) for name in (OURS, "MXNet")}


def rows() -> Iterator[Row]:
    row_bytes, longer = 4 * COLUMNS, "10x the rows"
    # A copy reads and writes each byte, so it takes half of the 5 + 2 passes over 16 MiB.
    timers = both(dense_round, 4 << 20, 4) | {"memcpy": memcpy(7 * (16 << 20) // 2)}
    yield Row("push four dense 16 MiB values, then pull", compare(timers), {"MXNet": 2})

    timers = both(sparse_push, ROWS) | torch_timers("push") | {"memcpy": memcpy(4 * TOUCHED * row_bytes)}
    yield Row("push four gradients of 20,000 of 1,000,000 rows", compare(timers), {"MXNet": 4, "memcpy": 0.8})
    timers = {OURS: sparse_push(OURS, 10 * ROWS), "short table": timers[OURS]}
    yield Row(f"that push, {longer}", compare(timers), {"short table": 0.5})

    timers = both(sparse_pull, ROWS) | torch_timers("pull") | {"memcpy": memcpy(TOUCHED * row_bytes)}
    yield Row("pull 20,000 random rows of 1,000,000", compare(timers), {"MXNet": 3, "memcpy": 0.5})
    timers = {"short table": timers[OURS]}
    timers[OURS] = sparse_pull(OURS, 10 * ROWS)
    yield Row(f"that pull, {longer}", compare(timers), {"short table": 0.5})
    sizes = {OURS: float(extra_bytes(10 * ROWS)), "short table": float(extra_bytes(ROWS))}
    yield Row(f"extra memory of that push and pull, {longer}", sizes, {"short table": 0.9}, "B")

    in_order = np.arange(NARROW_ROWS)
    for order, ids in [("in order", in_order), ("shuffled", np.random.default_rng(0).permutation(in_order))]:
        timers = both(narrow_round, ids) | {"dense": dense_round(OURS, NARROW_ROWS, 1)}
        yield Row(f"push and pull all of the narrow table, ids {order}", compare(timers, 5), {"dense": 0.1})

    for optimizer, operator, states in [
        ("SGD", "sgd_update", 0),
        ("AdaGrad", "_sparse_adagrad_update", 1),
        ("Adam", "adam_update", 2),
    ]:
        timers = both(sparse_push, ROWS, optimizer, operator, states)
        yield Row(f"push those four gradients with {optimizer}", compare(timers), {"MXNet": 3})
    timers = {OURS: push_to_an_empty_key("Adam"), "whole key": timers[OURS]}
    yield Row("that push, to a key that has only those rows", compare(timers))
