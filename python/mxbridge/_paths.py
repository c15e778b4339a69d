"""Checks the paths that a caller gives, and keeps relative ones valid when the working directory changes."""

import os

from mxbridge._buffers import Path, local_path
from mxbridge.errors import MXNetValueError

_MAX_SHOWN = 60


def checked_path(path: Path, advice: str = "") -> bytes:
    """Refuses a NUL, which mostly means that a file's content was given in place of its path."""
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        more = "..." if len(encoded) > _MAX_SHOWN else ""
        raise MXNetValueError(f"the path is {encoded[:_MAX_SHOWN]!r}{more}, which contains a NUL{advice}")
    return encoded


def working_directory() -> str:
    """It is "" if the directory was removed."""
    try:
        return os.getcwd()
    except FileNotFoundError:
        return ""


def seen_from(directory: str, path: Path) -> str:
    """The path of the file that `path` names in `directory`. It stays short while that is the working directory."""
    return local_path(path) if directory == working_directory() else os.path.join(directory, local_path(path))
