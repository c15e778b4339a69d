"""What the file commands show a person: sizes, names that are safe to print, and progress."""

from __future__ import annotations

import re
import sys
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from tqdm import tqdm

# Caps a column's width, so that one long name does not pad every other row.
MAX_WIDTH = 100


def size(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB", "TiB"):
        if count < 1024 or unit == "TiB":
            break
        count /= 1024
    return f"{count:.{0 if unit == 'B' else 1}f} {unit}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(text: str) -> str:
    """Escapes what could drive a terminal, break a line, or not be encoded."""
    if not text.isprintable():
        text = text.translate({ord(char): ascii(char)[1:-1] for char in set(text) if not char.isprintable()})
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def print_table(rows: Iterable[Sequence[str]], *, last_on_right: bool = False) -> None:
    rows = list(rows)
    widths = [min(MAX_WIDTH, max(map(len, column))) for column in zip(*rows, strict=True)]
    for row in rows:
        last = row[-1].rjust(widths[-1]) if last_on_right else row[-1]
        print("  ".join([*map(str.ljust, row[:-1], widths), last]).rstrip())


def message_of(error: Exception) -> str:
    """An error's message without the names of the C function and the operator, which mean nothing on a command line."""
    return re.sub(r"^(MXImperativeInvoke\w*: \w+|MX\w+): ", "", str(error))


def progress_bar(total_bytes: int) -> tqdm[NoReturn]:
    """A bar on stderr, if that is a terminal and the total is known. It is erased at the end of a `with` block."""
    from tqdm import tqdm

    hidden = None if total_bytes else True  # None hides the bar unless stderr is a terminal.
    # Without `ascii`, tqdm would take TQDM_ASCII=1 for a set of characters, and fail.
    return tqdm(
        total=total_bytes, unit="B", unit_scale=True, unit_divisor=1024, leave=False, ascii=None, disable=hidden
    )
