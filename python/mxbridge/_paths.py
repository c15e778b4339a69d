"""Keeps relative paths valid when the working directory changes."""

import os

from mxbridge._buffers import Path, local_path


def working_directory() -> str:
    """It is "" if the directory was removed."""
    try:
        return os.getcwd()
    except FileNotFoundError:
        return ""


def seen_from(directory: str, path: Path) -> str:
    """The path of the file that `path` names in `directory`. It stays short while that is the working directory."""
    return local_path(path) if directory == working_directory() else os.path.join(directory, local_path(path))
