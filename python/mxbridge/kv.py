"""The key-value store, with MXNet's method names.

A key is an `int` or a `str`. Where a method takes a key and an array, it also takes a list of arrays for that
key, or a list of keys with an array or a list of arrays for each. An array may be any DLPack producer's, or a
sparse one of PyTorch or SciPy. Its owner may use it again as soon as the call returns: on the host our work on it is
done by then, and on a GPU the owner's stream follows ours.
"""

import contextlib
import functools
import operator
import os
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from ctypes import c_char_p, c_int, c_void_p
from typing import Any

from mxbridge import _c_api as c
from mxbridge import _producers, sparse
from mxbridge._c_arguments import Setting, as_ndarray, c_fname, c_settings, c_text
from mxbridge._foreign_arguments import ForeignArguments
from mxbridge._library import fetch, handles, integers
from mxbridge._native import updater_arguments
from mxbridge._ndarray import NDArray
from mxbridge.errors import MXNetError, MXNetTypeError, MXNetValueError

__all__ = ["KVStore", "create"]

Key = int | str
Keys = Key | Sequence[Key]
Updater = Callable[[Any, NDArray, NDArray], object]

# Each function of the store, for integer keys and for string keys.
_Variants = tuple[Callable[..., None], Callable[..., None]]
_INIT = c.MXKVStoreInit, c.MXKVStoreInitEx
_PUSH = c.MXKVStorePush, c.MXKVStorePushEx
_PULL = c.MXKVStorePullWithSparse, c.MXKVStorePullWithSparseEx
_PULL_ROWS = c.MXKVStorePullRowSparse, c.MXKVStorePullRowSparseEx
_PUSH_PULL = c.MXKVStorePushPull, c.MXKVStorePushPullEx
_BROADCAST = c.MXKVStoreBroadcast, c.MXKVStoreBroadcastEx


def _flatten(nested: Any) -> Iterator[Any]:
    if isinstance(nested, list | tuple):
        for item in nested:
            yield from _flatten(item)
    else:
        yield nested


def _id_arrays(nested: Any) -> Iterator[NDArray]:
    """As `_flatten`, except that a list of integers is one array."""
    if isinstance(nested, list | tuple) and not all(map(sparse._is_integer, nested)):
        for item in nested:
            yield from _id_arrays(item)
    elif isinstance(nested, list | tuple | bool) and any(isinstance(item, bool) for item in _flatten(nested)):
        raise MXNetTypeError("row_ids holds bools; pass the numbers of the rows, and not a mask")
    else:
        yield sparse._index_array(nested)


def _as_ndarray(given: Any, is_output: bool) -> NDArray:
    if isinstance(given, int | float):
        raise MXNetTypeError("a list stands for several arrays, and a number is not one; use mxbridge.array")
    return as_ndarray(given, is_output)


class _Arrays:
    """A call's arrays as a C list."""

    def __init__(self, given: list[Any], *, are_outputs: bool) -> None:
        self.foreign = ForeignArguments()
        self.arrays = [self.foreign.add(_as_ndarray(array, are_outputs), array) for array in given]
        self.count, self.handles = len(given), handles(self.arrays)
        self.written_tensors = list(filter(_producers.is_torch, given)) if are_outputs else []


class _KeyedArrays(_Arrays):
    """A call's keys and arrays as C lists, with a key for each array."""

    def __init__(self, key: Keys, arrays: Any, *, are_outputs: bool = False) -> None:
        groups: Any = [(key, arrays)]
        if isinstance(key, Sequence) and not isinstance(key, str | bytes):
            if not isinstance(arrays, list | tuple) or len(arrays) != len(key):
                raise MXNetValueError(f"there are {len(key)} keys, so a list of as many items is needed")
            groups = zip(key, arrays, strict=True)
        pairs = [(key, given) for key, group in groups for given in _flatten(group)]
        self.are_strings = any(isinstance(key, str) for key in _flatten(key))
        self.keys: Any = self._c_keys([key for key, _ in pairs])
        super().__init__([given for _, given in pairs], are_outputs=are_outputs)

    def _c_keys(self, keys: list[Any]) -> Any:
        if self.are_strings and all(isinstance(key, str) for key in keys):
            return (c_char_p * len(keys))(*(c_text(key, "a key") for key in keys))
        if self.are_strings or not all(hasattr(key, "__index__") for key in keys):
            raise MXNetTypeError(f"the keys are {keys}, but they must be all integers or all strings")
        return integers(c_int, map(operator.index, keys), "key")


class _Pushes(threading.local):
    raised: list[BaseException] | None = None
    """The exceptions that an updater raised during this thread's innermost call. The extension appends them."""


_pushes = _Pushes()


class _CheckedUpdater:
    """Calls a store's updater and checks its result. A store never replaces it, since a push may be using it."""

    updater: Updater

    def __call__(self, key: Key, pushed: NDArray, stored: NDArray) -> None:
        result = self.updater(key, pushed, stored)
        if not _is_none_or_stored(result, stored):
            raise MXNetTypeError(
                f"the updater returned a {type(result).__name__} for key {key!r}, which would have no effect; "
                "change `stored` in place, as with `stored[:] = result`, and return None"
            )


def _is_none_or_stored(result: object, stored: NDArray) -> bool:
    """Whether an updater's result is None or the stored value itself, as the result of an in-place operation is."""
    if result is None or result is stored:
        return True
    if isinstance(result, tuple):
        return all(_is_none_or_stored(item, stored) for item in result)
    if not hasattr(result, "__dlpack__") or sparse._is_sparse(result):
        return False
    values = stored.data if isinstance(stored, sparse.BaseSparseNDArray) else stored
    arrays = _as_ndarray(result, is_output=False), values
    return len({(array.shape, array.strides, array._dtype_flag(), array._address()) for array in arrays}) == 1


class KVStore:
    """Arrays by key. What is pushed for a key is summed, and replaces or updates its value.

    A call that is refused changes nothing. `priority` is accepted for MXNet's programs, and ignored.
    """

    def __init__(self, name: str = "local") -> None:
        self.handle = c_void_p()
        """The `KVStoreHandle`. It is valid while this object lives, and must not be freed."""
        c.MXKVStoreCreate(c_text(name, "name"), self.handle)
        # At exit a daemon thread may still be pushing, and the system takes the memory back anyway.
        weakref.finalize(self, c.MXKVStoreFree, self.handle).atexit = False
        self._updater = _CheckedUpdater()
        self._callback_target = (self._updater, functools.partial(getattr, _pushes, "raised"))

    def __repr__(self) -> str:
        return f"KVStore({self.type!r})"

    def __reduce__(self) -> Any:
        raise MXNetTypeError("a KVStore cannot be pickled or copied; pull its values instead")

    @property
    def type(self) -> str:
        return (fetch(c_char_p, c.MXKVStoreGetType, self.handle) or b"").decode()

    @property
    def rank(self) -> int:
        """This process's number among those that share the store."""
        return fetch(c_int, c.MXKVStoreGetRank, self.handle)

    @property
    def num_workers(self) -> int:
        """The number of processes that share the store."""
        return fetch(c_int, c.MXKVStoreGetGroupSize, self.handle)

    def barrier(self) -> None:
        """Returns once every process that shares the store has called it."""
        c.MXKVStoreBarrier(self.handle)

    def init(self, key: Keys, value: Any) -> None:
        """Adds keys, each with a copy of its value, which fixes its shape and dtype."""
        self._call(_INIT, self._for_collective_call(key, value))

    def push(self, key: Keys, value: Any, priority: int = 0) -> None:
        """Sums each key's values, and applies the sum. What an updater raises is raised here."""
        self._call(_PUSH, self._for_collective_call(key, value), 0)

    def pull(self, key: Keys, out: Any, priority: int = 0, ignore_sparse: bool = False) -> None:
        """Copies each key's value into its outputs, from first to last. `ignore_sparse` leaves sparse ones alone."""
        self._call(_PULL, _KeyedArrays(key, out, are_outputs=True), 0, ignore_sparse)

    def pushpull(self, key: Keys, value: Any, out: Any = None, priority: int = 0) -> None:
        """A push and then a pull, by default into the arrays that were pushed. All are read before any is written."""
        out = value if out is None else out
        outputs = self._for_collective_call(key, out, are_outputs=True)
        self._call_with_both(_PUSH_PULL, outputs if out is value else self._for_collective_call(key, value), outputs)

    def broadcast(self, key: Keys, value: Any, out: Any, priority: int = 0) -> None:
        """An init and then a pull."""
        values = self._for_collective_call(key, value)
        self._call_with_both(_BROADCAST, values, self._for_collective_call(key, out, are_outputs=True))

    def allreduce(self, value: Any, out: Any = None) -> None:
        """Sums a dense array, or each of a list, over all ranks: in place, or into `out`.

        It needs no key, and no updater or optimizer sees it.
        """
        with self._checking_arguments():
            values = _Arrays(list(_flatten(value)), are_outputs=out is None)
            outputs = values if out is None else _Arrays(list(_flatten(out)), are_outputs=True)
            if values.count != outputs.count:
                raise MXNetValueError(f"there are {values.count} values for {outputs.count} outputs")
        used = dict.fromkeys((values, outputs))
        self._run(c.MXKVStoreAllReduce, (values.count, values.handles, outputs.handles), *used)

    def row_sparse_pull(self, key: Keys, out: Any, priority: int = 0, row_ids: Any = None) -> None:
        """Gives each row-sparse output only the rows that its ids name, in any order and with any repeats.

        `row_ids` is one array or list of integers for all outputs, or a list with one for each.
        """
        if row_ids is None:
            raise MXNetValueError("row_ids must be given")
        outputs, ids = _KeyedArrays(key, out, are_outputs=True), list(_id_arrays(row_ids))
        if len(ids) not in (1, outputs.count):
            raise MXNetValueError(f"there are {len(ids)} arrays of row ids for {outputs.count} outputs")
        self._call(_PULL_ROWS, outputs, handles(ids * outputs.count if len(ids) == 1 else ids), 0)

    def set_updater(self, updater: Updater | None) -> None:
        """Has each push call `updater(key, pushed, stored)`, which changes `stored` in place.

        It returns None or `stored`. Any other result is a TypeError, since it would have no effect. It runs on the
        pushing thread, one thread at a time, and may use this store. If it raises, the push's later keys are left as
        they were. With None, a push replaces the value again.
        """
        if updater is None:
            c.MXKVStoreSetUpdaterEx(self.handle, None, None, None)
            return
        if not callable(updater):
            raise MXNetTypeError(f"the updater is a {type(updater).__name__}, which cannot be called")
        self._updater.updater = updater
        c.MXKVStoreSetUpdaterEx(self.handle, *updater_arguments(self._callback_target))

    # MXNet's name for it.
    _set_updater = set_updater

    def set_optimizer(self, optimizer: str, **settings: Setting) -> None:
        """Has each push run a step of "sgd", "adam", "adamw" or "adagrad" inside the library, in place of an updater.

        All take `learning_rate`, `wd`, `rescale_grad`, `clip_gradient` and `lazy_update`. "sgd" also takes
        `momentum`, both Adams take `beta1`, `beta2` and `epsilon`, and "adagrad" takes `epsilon`. Setting the
        same optimizer again, as with a new learning rate, keeps its state and the settings that are not named.
        None gives a setting its default, so `clip_gradient=None` turns clipping off.
        """
        c.MXKVStoreSetOptimizer(self.handle, c_text(optimizer, "optimizer"), *c_settings(settings))

    def save_optimizer_states(self, fname: str | os.PathLike[str]) -> None:
        """Writes what the optimizer remembers for each key. The values and the settings are not included."""
        c.MXKVStoreSaveOptimizerStates(self.handle, c_fname(fname))

    def load_optimizer_states(self, fname: str | os.PathLike[str]) -> None:
        """Reads a file from `save_optimizer_states` into a store that has the same keys and optimizer."""
        c.MXKVStoreLoadOptimizerStates(self.handle, c_fname(fname))

    def save_checkpoint(self, fname: str | os.PathLike[str]) -> None:
        """Writes the keys, their values, and the optimizer with its settings and state. Any one rank may do so."""
        c.MXKVStoreSaveCheckpoint(self.handle, c_fname(fname))

    def load_checkpoint(self, fname: str | os.PathLike[str]) -> None:
        """Restores what `save_checkpoint` wrote, on every rank. The keys need no `init`."""
        with self._checking_arguments():
            path = c_fname(fname)
        c.MXKVStoreLoadCheckpoint(self.handle, path)

    def _for_collective_call(self, key: Keys, arrays: Any, *, are_outputs: bool = False) -> _KeyedArrays:
        with self._checking_arguments():
            return _KeyedArrays(key, arrays, are_outputs=are_outputs)

    @contextlib.contextmanager
    def _checking_arguments(self) -> Iterator[None]:
        """A block before a call that every rank makes."""
        try:
            yield
        except Exception:
            # The other ranks would wait, and match this rank's next call with the failed one. An invalid push makes
            # their calls fail too.
            with contextlib.suppress(MXNetError):
                c.MXKVStorePush(self.handle, 1, None, None, 0)
            raise

    def _call(self, variants: _Variants, pairs: _KeyedArrays, *rest: object) -> None:
        self._run(variants[pairs.are_strings], (pairs.count, pairs.keys, pairs.handles, *rest), pairs)

    def _call_with_both(self, variants: _Variants, values: _KeyedArrays, outs: _KeyedArrays) -> None:
        arguments = (values.count, values.keys, outs.count, outs.keys, values.handles, outs.handles, 0)
        self._run(variants[values.are_strings], arguments, *dict.fromkeys((values, outs)))

    def _run(self, function: Callable[..., None], arguments: tuple[object, ...], *used: _Arrays) -> None:
        """Makes a call. If an updater fails it, the updater's own exception is raised in place of the library's."""
        outer, raised = _pushes.raised, list[BaseException]()
        try:
            _pushes.raised = raised
            with contextlib.ExitStack() as stack:
                for pairs in used:
                    stack.enter_context(pairs.foreign)
                function(self.handle, *arguments)
        except MXNetError:
            if not raised:
                raise
        finally:
            _pushes.raised = outer
        if raised:
            raise raised.pop()
        for pairs in used:
            for tensor in pairs.written_tensors:
                _producers.increment_version(tensor)


def create(name: str = "local") -> KVStore:
    """A new store. "local" sums on the host, and "device" sums values from GPUs on a GPU.

    "dist_sync" and "dist_device_sync" then also sum over the ranks of an MPI job, which must all create the
    store, init, push and wait at barriers in the same order.
    """
    return KVStore(name)
