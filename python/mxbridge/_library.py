"""Opens libmxbridge for the extension and for ctypes, and shuts it down at exit."""

from __future__ import annotations

import atexit
import ctypes
import os
import sys

from mxbridge import _native
from mxbridge._constants import SONAME
from mxbridge.errors import MXNetError, MXNetValueError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence
    from typing import Any, TypeVar

    from mxbridge._ndarray import NDArray

    _Value = TypeVar("_Value")

# The directory of the built files. After an editable install, the sources are elsewhere.
PREFIX = os.path.dirname(_native.__file__)


def _load() -> ctypes.CDLL:
    try:
        # A library that is already loaded wins, since a second copy would have its own handles and its own engine.
        return ctypes.CDLL(SONAME, os.RTLD_NOLOAD)
    except OSError:
        pass
    chosen = os.environ.get("MXBRIDGE_LIBRARY")
    path = os.path.abspath(chosen or os.path.join(PREFIX, "lib", SONAME))
    try:
        return ctypes.CDLL(path, os.RTLD_LOCAL)
    except OSError as error:
        origin = "the library that MXBRIDGE_LIBRARY names" if chosen else "its library"
        raise ImportError(f"mxbridge cannot load {origin}: {error}", path=path) from None


_library = _load()
PATH = os.path.abspath(_native.bind(_library._handle))


def declare(name: str, *argument_types: Any) -> Callable[..., None]:
    """A function of the C ABI that raises where it would return -1, and runs without the GIL.

    An NDArray can be passed for a `c_void_p`. If the library keeps a call's result per thread, put the call and the
    reading of its result in one `_native.ResultScope`.
    """
    function = _library[name]
    function.argtypes = argument_types
    return _native.checked(function)


def integers(item_type: Any, values: Iterable[int], name: str) -> ctypes.Array[Any]:
    """A C array of the values. ctypes alone would silently wrap one that is too large."""
    values = list(values)
    result: ctypes.Array[Any] = (item_type * len(values))(*values)
    if result[:] != values:
        bits = 8 * ctypes.sizeof(item_type)
        raise MXNetValueError(f"{name} is {tuple(values)}, but its items must fit in {bits} bits")
    return result


def handles(arrays: Sequence[NDArray]) -> ctypes.Array[ctypes.c_void_p]:
    """A C array of the handles. They are valid while `arrays` lives."""
    return (ctypes.c_void_p * len(arrays))(*(array._handle for array in arrays))


def fetch(result_type: type[ctypes._SimpleCData[_Value]], function: Callable[..., None], *arguments: object) -> _Value:
    """Calls a ctypes function whose last argument receives its result, and returns that result."""
    function(*arguments, result := result_type())
    return result.value


def new_array(function: Callable[..., None], *arguments: object) -> NDArray:
    """As `fetch`, for a function that gives a new array."""
    return _native.adopt(fetch(ctypes.c_void_p, function, *arguments) or 0)


@atexit.register
def _shut_down() -> None:
    """Ends the library's threads, since a producer's deleter on such a thread would abort an exiting interpreter."""
    try:
        _native.shut_down()
    except MXNetError as error:
        print(f"mxbridge: queued work failed, and nothing waited for it: {error}", file=sys.stderr)
