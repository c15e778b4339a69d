"""Pickles an array as MXNet's raw bytes."""

from ctypes import c_char, c_char_p, c_size_t, c_void_p, cast
from typing import Any

from mxbridge import _c_api as c
from mxbridge._context import cpu
from mxbridge._library import new_array
from mxbridge._native import Array, ResultScope, empty


def reduce(array: Array) -> tuple[Any, ...]:
    size, start = c_size_t(), c_char_p()
    with ResultScope():
        c.MXNDArraySaveRawBytes(array, size, start)
        content = (c_char * size.value).from_address(cast(start, c_void_p).value or 0).raw
        # The library keeps its copy of the bytes until the next call, so this call frees that copy.
        c.MXNDArraySaveRawBytes(empty(0, cpu()), size, start)
    return _unpickle, (content, True) if array._stands_for_scalar else (content,)


def _unpickle(content: bytes, stands_for_scalar: bool = False) -> Array:
    array = new_array(c.MXNDArrayLoadFromRawBytes, content, len(content))
    if stands_for_scalar:
        array._stand_for_scalar()
    return array


# Stored pickles name this function as `mxbridge.files._unpickle`.
_unpickle.__module__ = "mxbridge.files"
