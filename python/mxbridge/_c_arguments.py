"""Turns the arguments of a store's or a table's methods into those of C functions."""

import os
from collections.abc import Mapping
from ctypes import c_char_p
from typing import Any

from mxbridge import _producers, sparse
from mxbridge._interchange import asarray
from mxbridge._ndarray import NDArray
from mxbridge.errors import CopyRequiredError, MXNetTypeError, MXNetValueError

Setting = float | bool | None


def c_text(text: str | bytes, name: str) -> bytes:
    """Encodes a C string. A NUL is refused, since C would stop there and use another key or file."""
    if not isinstance(text, str | bytes):
        raise MXNetTypeError(f"{name} is a {type(text).__name__}, but it must be a str")
    encoded = text.encode() if isinstance(text, str) else text
    if b"\0" in encoded:
        raise MXNetValueError(f"{name} is {text!r}, but it cannot hold a NUL")
    return encoded


def c_fname(fname: str | os.PathLike[str]) -> bytes:
    return c_text(os.fsencode(fname), "fname")


def c_settings(settings: Mapping[str, Any]) -> tuple[int, Any, Any]:
    """The count, the names and the values' texts."""
    names = (c_char_p * len(settings))(*(c_text(name, "a setting") for name in settings))
    texts = (str(value.item() if _producers.is_torch(value) else value) for value in settings.values())
    values = (c_char_p * len(settings))(*(c_text(text, "a setting") for text in texts))
    return len(settings), names, values


def as_ndarray(given: Any, is_output: bool) -> NDArray:
    if isinstance(given, NDArray):
        return given
    if sparse._is_sparse(given):
        if is_output:
            raise MXNetTypeError("a sparse output must be mxbridge's, since a pull gives it new parts")
        return sparse.asarray(given)
    if _producers.is_torch(given):
        given = _producers.detached(given)
    try:
        return asarray(given, copy=False if is_output else None)
    except CopyRequiredError as error:
        reason = str(error).removeprefix("copy is False, but ")
        raise CopyRequiredError(f"this {type(given).__name__} cannot be an output: {reason}") from None
