"""Paths, names and bytes as the C functions for files take them."""

import ctypes
import os
from typing import Any

from mxbridge.errors import MXNetTypeError, MXNetValueError

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]


_MAX_SHOWN = 60


def _without_nul(text: bytes, what: str, advice: str = "") -> bytes:
    """Refuses text with a NUL, which C would take for the end of the string."""
    if b"\0" in text:
        more = "..." if len(text) > _MAX_SHOWN else ""
        raise MXNetValueError(f"{what} is {text[:_MAX_SHOWN]!r}{more}, which contains a NUL{advice}")
    return text


def c_path(path: Path, advice: str = "") -> bytes:
    """Refuses a NUL, which mostly means that a file's content was given in place of its path."""
    return _without_nul(os.fsencode(path), "the path", advice)


def local_path(path: Path) -> str:
    """The path that the library would open. The library takes paths with or without file://."""
    return os.fsdecode(path).removeprefix("file://")


def working_directory() -> str:
    """The working directory, or "" if it was removed."""
    try:
        return os.getcwd()
    except FileNotFoundError:
        return ""


def resolve_path(directory: str, path: Path) -> str:
    """The file that `path` names relative to `directory`. It stays relative while that is the working directory."""
    return local_path(path) if directory == working_directory() else os.path.join(directory, local_path(path))


def is_same_file(first: str, second: str) -> bool:
    """Whether two paths lead to one file, or would once it is created."""
    if os.path.exists(first) and os.path.exists(second):
        return os.path.samefile(first, second)
    return os.path.realpath(first) == os.path.realpath(second)


def c_string(text: str, what: str) -> bytes:
    if not isinstance(text, str):
        raise MXNetTypeError(f"{what} must be a str, not {text!r}")
    return _without_nul(text.encode(errors="surrogateescape"), what)


def pointer_and_size(buffer: Any) -> tuple[Any, int]:
    """The arguments for a pointer and a size. Only a read-only or strided view is copied."""
    if isinstance(buffer, bytes):
        return buffer, len(buffer)
    view = memoryview(buffer)
    if view.readonly or not view.c_contiguous:
        return view.tobytes(), view.nbytes
    return (ctypes.c_char * view.nbytes).from_buffer(view), view.nbytes
