"""The rules for the file that a command writes."""

import os
import stat
import sys
from collections.abc import Callable
from ctypes import c_char_p, c_int

from mxbridge import _c_api as c
from mxbridge._buffers import c_path
from mxbridge._terminal import printable
from mxbridge.errors import MXNetValueError
from mxbridge.files import _FORMAT_NAMES


def identify(path: str) -> str | None:
    """What a regular file starts as, such as "a .npz file" or "a RecordIO file", or None if that is unknown."""
    flag, description = c_int(), c_char_p()
    c.MXFileIdentify(c_path(path), flag, description)
    if flag.value >= 0:
        return f"a .{_FORMAT_NAMES[flag.value]} file"
    return None if description.value is None else description.value.decode()


def check_target(path: str, kind: str, is_that_kind: Callable[[str], bool], *, force: bool) -> None:
    """Refuses to replace a file without `force`, and refuses a file of another `kind` even with `force`.

    A shell's pattern, as in `mxbridge index -f *.rec`, easily makes a second input the target.
    """
    shown, is_link = printable(path), os.path.islink(path)
    if os.path.exists(path):
        found = os.stat(path)
        if stat.S_ISDIR(found.st_mode) or stat.S_ISBLK(found.st_mode):
            raise MXNetValueError(f"{shown} is a directory or a disk, and cannot be {kind}; name another file")
        # Writing to a pipe loses nothing. Neither does writing to /dev/stdout after `>`, a link to an empty file.
        if not stat.S_ISREG(found.st_mode) or (is_link and not found.st_size):
            return
        if found.st_size and not is_that_kind(path):
            content = identify(path) or "another kind of file"
            raise MXNetValueError(
                f"{shown} is {content}, and cannot be {kind}, even with --force; name another file, or remove it first"
            )
    if os.path.lexists(path) and not force:
        raise FileExistsError(f"{shown} exists; use --force to replace it")


def reporter(path: str) -> Callable[[str], None]:
    """Returns a function that prints a command's summary: to stdout, or to stderr if the file goes to stdout."""
    try:
        is_stdout = os.path.samestat(os.stat(path), os.fstat(1))
    except OSError:
        is_stdout = False
    return lambda summary: print(f"{printable(path)}: {summary}", file=sys.stderr if is_stdout else sys.stdout)
