"""Embedding tables, for any framework. `mxbridge.torch` has them as PyTorch modules."""

import contextlib
import functools
import itertools
import json
import operator
import os
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from ctypes import c_char_p, c_int64, c_void_p
from typing import Any

import numpy as np

from mxbridge import _c_api as c
from mxbridge import _constants, _native, _producers
from mxbridge._c_arguments import Setting, as_ndarray, c_fname, c_settings, c_text
from mxbridge._context import cpu
from mxbridge._foreign_arguments import ForeignArguments
from mxbridge._library import fetch, handles, integers
from mxbridge._ndarray import NDArray, empty
from mxbridge.errors import MXNetError, MXNetKeyError, MXNetTypeError, MXNetValueError

__all__ = ["Lookup", "Table"]

_POOLINGS = {None: _constants.MXPooling_None, "sum": _constants.MXPooling_Sum, "mean": _constants.MXPooling_Mean}
_STATE_KEYS = ("ids", "weight", "state", "description")
_ERROR_KINDS = [
    (TypeError, _constants.MXErrorKind_Type),
    (KeyError, _constants.MXErrorKind_Key),
    (ValueError, _constants.MXErrorKind_Value),
]
_table_numbers = itertools.count()


def _plain_integers(given: Any, name: str) -> Any:
    """Numbers as int64, since the default float32 would round them. One from 2^63 on keeps its bits."""
    if not isinstance(given, (int, np.integer, list, tuple, range)):
        return given
    items = np.asarray(given, object)
    if not all(isinstance(item, int | np.integer) and not isinstance(item, bool) for item in items.flat):
        raise MXNetTypeError(f"{name} must hold integers, in lists of equal length")
    if not all(-(2**63) <= item < 2**64 for item in items.flat):
        raise MXNetValueError(f"{name} must fit in 64 bits")
    return np.array([int(item) % 2**64 for item in items.flat], np.uint64).view(np.int64).reshape(items.shape)


class Lookup:
    """What `Table.update` needs to know of a look-up. `Table.forward` makes it."""

    # Python code in `__del__` would lose an exception from a signal handler, such as Ctrl-C's. So `__del__` is `_free`
    # itself, which is built in. Until `__init__` has set it, `int` serves as a built-in that does nothing.
    _free: Callable[[], object] = int
    __del__ = property(operator.attrgetter("_free"))

    def __init__(self) -> None:
        self._handle = c_void_p()
        self._free = functools.partial(c.MXTableLookupFree, self._handle)

    def __reduce__(self) -> Any:
        raise MXNetTypeError("a Lookup cannot be pickled or copied")


class Table:
    """Rows of `dim` float32 by 64-bit id. It holds only the rows that were updated or set, and trains them itself.

    A row starts as normally distributed numbers of deviation `init_std`, which depend on `seed` and its id alone. With
    `num_ids`, an id must be at least 0 and less than that. The row of `padding_id` starts as zeros, is never updated,
    and is left out of bags. `optimizer` and `settings` are those of `set_optimizer`.

    With `sharded`, each row is held by one rank of an MPI job, and every rank must make the same calls in the same
    order. Only the properties and `set_optimizer` involve no other rank. Gradients are summed over the ranks,
    or averaged with `mean_over_ranks`.
    """

    def __init__(
        self,
        dim: int,
        *,
        num_ids: int | None = None,
        optimizer: str = "sgd",
        sharded: bool = False,
        seed: int = 0,
        init_std: float = 1.0,
        padding_id: int | None = None,
        mean_over_ranks: bool = False,
        **settings: Setting,
    ) -> None:
        self.handle = c_void_p()
        """The `TableHandle`. It is valid while this object lives, and must not be freed."""
        self._number, self._updates, self._is_sharded = next(_table_numbers), 0, bool(sharded)
        options = {"num_ids": num_ids, "seed": seed, "init_std": init_std, "padding_id": padding_id}
        with self._checking_arguments():
            self._dim = integers(c_int64, [operator.index(dim)], "dim")[0]
            listed = c_settings(options | {"mean_over_ranks": mean_over_ranks})
            if sharded:
                # A table of this rank's own checks the optimizer while the other ranks can still be told.
                Table(1).set_optimizer(optimizer, **settings)
        c.MXTableCreate(self._dim, self._is_sharded, *listed, self.handle)
        # At exit a daemon thread may still be using it, and the system takes the memory back anyway.
        weakref.finalize(self, c.MXTableFree, self.handle).atexit = False
        self.set_optimizer(optimizer, **settings)

    def __repr__(self) -> str:
        return (
            f"Table(dim={self.dim}, num_rows={self.num_rows}, optimizer={self.optimizer!r}, sharded={self._is_sharded})"
        )

    def __getstate__(self) -> dict[str, Any]:
        return {"version": 1, "sharded": self._is_sharded, "arrays": self.state_dict()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        description = json.loads(state["arrays"]["description"].tobytes())
        Table.__init__(self, description["dim"], sharded=state["sharded"], **description["options"])
        self.load_state_dict(state["arrays"])

    def _info(self) -> Any:
        c.MXTableGetInfo(self.handle, info := c.MXTableInfo())
        return info

    def _description(self) -> Any:
        with _native.ResultScope():
            return json.loads(fetch(c_char_p, c.MXTableDescribe, self.handle) or b"")

    @property
    def dim(self) -> int:
        return int(self._dim)

    @property
    def num_rows(self) -> int:
        """The number of rows that this process holds."""
        return int(self._info().num_rows)

    @property
    def steps(self) -> int:
        """The number of updates so far. A checkpoint keeps it."""
        return int(self._info().steps)

    @property
    def rank(self) -> int:
        """This process's number among those that share the table."""
        return int(self._info().rank)

    @property
    def num_workers(self) -> int:
        """The number of processes that share the table."""
        return int(self._info().group_size)

    @property
    def optimizer(self) -> str:
        return str(self._description()["optimizer"]["name"])

    @property
    def settings(self) -> dict[str, Setting]:
        """A copy of the optimizer's settings."""
        return {name: json.loads(text) for name, text in self._description()["optimizer"]["settings"].items()}

    def set_optimizer(self, optimizer: str, **settings: Setting) -> None:
        """Chooses "sgd", "adam", "adamw", "adagrad" or "rowwise_adagrad", with the settings of a store's optimizers.

        Setting the same optimizer again, as with a new learning rate, keeps its state and the settings that are not
        named. An optimizer with another kind of state starts afresh.
        """
        c.MXTableSetOptimizer(self.handle, c_text(optimizer, "optimizer"), *c_settings(settings))

    def lookup(
        self, ids: Any, offsets: Any = None, *, pooling: str | None = None, weights: Any = None, out: Any = None
    ) -> Any:
        """The rows of `ids`, on their device, or with `pooling` the "sum" or "mean" of each bag. It adds no row.

        `offsets` says where each bag starts in a list of ids. Without it, the last axis of `ids` is a bag. In a sum,
        `weights` may have a factor for each id.
        """
        return self._look_up(ids, offsets, pooling, weights, out, None)

    def forward(
        self, ids: Any, offsets: Any = None, *, pooling: str | None = None, weights: Any = None, out: Any = None
    ) -> tuple[Any, Lookup]:
        """As `lookup`, and also gives what `update` needs."""
        lookup = Lookup()
        return self._look_up(ids, offsets, pooling, weights, out, lookup._handle), lookup

    def _look_up(self, ids: Any, offsets: Any, pooling: str | None, weights: Any, out: Any, lookup: Any) -> Any:
        """`lookup` receives a `TableLookupHandle`, or is None."""
        with ForeignArguments() as foreign:
            with self._checking_arguments():
                if pooling not in _POOLINGS:
                    raise MXNetValueError(f'pooling is {pooling!r}; use None, "sum" or "mean"')
                ids = _borrow(foreign, _plain_integers(ids, "ids"))
                offsets = None if offsets is None else _borrow(foreign, _plain_integers(offsets, "offsets"))
                weights = None if weights is None else _borrow(foreign, weights)
                if out is None:
                    bags = ids.shape if pooling is None else ids.shape[:-1] if offsets is None else offsets.shape
                    out = empty((*bags, self._dim), ids.context if ids.context.device_type == "gpu" else cpu())
                target = _borrow(foreign, out, is_output=True)
            # Given an array and not its handle, ctypes would run Python code, and turn Ctrl-C there into its own error.
            inputs = [None if array is None else array._handle for array in (ids, offsets, weights)]
            c.MXTableLookup(self.handle, *inputs, _POOLINGS[pooling], target._handle, lookup)
        if target is not out and _producers.is_torch(out):
            _producers.increment_version(out)
        return out

    def update(self, lookup: Lookup | Sequence[Lookup], gradient: Any) -> None:
        """Runs one step of the optimizer, given the gradient of a look-up's result, or a list of each.

        A row's gradients are summed over the look-ups and over the ranks, and applied once.
        """
        with ForeignArguments() as foreign:
            with self._checking_arguments():
                lookups: Any
                lookups, gradients = (lookup, gradient) if isinstance(lookup, list | tuple) else ([lookup], [gradient])
                if not all(isinstance(item, Lookup) for item in lookups):
                    raise MXNetTypeError("lookup must be the second result of `forward`, or a list of those")
                if not isinstance(gradients, list | tuple) or len(gradients) != len(lookups):
                    raise MXNetValueError(
                        f"there are {len(lookups)} look-ups, so a list of as many gradients is needed"
                    )
                arrays = [_borrow(foreign, given) for given in gradients]
                lookup_handles = (c_void_p * len(lookups))(*(item._handle for item in lookups))
            c.MXTableUpdate(self.handle, len(arrays), lookup_handles, handles(arrays))
        self._updates += 1

    def set_rows(self, ids: Any, rows: Any) -> None:
        """Sets the rows of `ids`, and leaves their optimizer state. Any rank may give any ids, or none."""
        with ForeignArguments() as foreign:
            with self._checking_arguments():
                arrays = _borrow(foreign, _plain_integers(ids, "ids")), _borrow(foreign, rows)
            c.MXTableSetRows(self.handle, *handles(arrays))

    def save_checkpoint(self, fname: str | os.PathLike[str]) -> None:
        """Writes the whole table, with its optimizer and counts of steps, to one file. Rank 0 does the writing."""
        with self._checking_arguments():
            path = c_fname(fname)
        c.MXTableSaveCheckpoint(self.handle, path)

    def load_checkpoint(self, fname: str | os.PathLike[str]) -> None:
        """Replaces the rows, the optimizer, `seed` and `init_std` with those that any number of ranks have saved."""
        with self._checking_arguments():
            path = c_fname(fname)
        c.MXTableLoadCheckpoint(self.handle, path)

    def state_dict(self) -> dict[str, Any]:
        """A copy of the whole table on every rank, as NumPy arrays.

        "ids" ascend, and "weight" and "state" have a row for each. "description" is the rest, as bytes of JSON.
        """
        made = c_void_p(), c_void_p(), c_void_p()
        with _native.ResultScope():
            c.MXTableExport(self.handle, text := c_char_p(), *made)
            description = np.frombuffer(bytearray(text.value or b""), np.uint8)
        arrays = [np.from_dlpack(_native.adopt(handle.value or 0)) for handle in made]
        order = np.argsort(arrays[0])
        # Each array is freed once it is sorted.
        return dict(zip(_STATE_KEYS, [*(arrays.pop(0)[order] for _ in made), description], strict=True))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """As `load_checkpoint`, from what `state_dict` gave. Every rank passes one, and rank 0's counts."""
        with ForeignArguments() as foreign:
            with self._checking_arguments():
                if missing := [key for key in _STATE_KEYS if key not in state]:
                    raise MXNetKeyError(f"the state has no {missing[0]!r}")
                *arrays, description = (_borrow(foreign, state[key]) for key in _STATE_KEYS)
                text = c_text(description.astype("uint8").asnumpy().tobytes(), "the description")
            c.MXTableImport(self.handle, text, *handles(arrays))

    @contextlib.contextmanager
    def _checking_arguments(self) -> Iterator[None]:
        """A block before a call that every rank makes. If it raises, the other ranks' call fails too."""
        try:
            yield
        except Exception as error:
            kind = next(
                (kind for base, kind in _ERROR_KINDS if isinstance(error, base)), _constants.MXErrorKind_Operation
            )
            if self._is_sharded:
                with contextlib.suppress(MXNetError):
                    c.MXTableFailCall(self.handle, kind, str(error).encode(errors="replace"))
            raise


def _borrow(foreign: ForeignArguments, given: Any, is_output: bool = False) -> NDArray:
    """Any library's array as ours, for the call that `foreign` surrounds."""
    if isinstance(given, NDArray):
        return given
    # A table is done with a host array at the end of a call, so the usual one needs none of the slower steps.
    array = _native.import_fast(given)
    if array is not None and array._context()[0] == _constants.MXDeviceType_Cpu:
        return array
    return foreign.add(as_ndarray(given, is_output), given)
