"""What the file commands show a person: sizes, names that are safe to print, and progress."""

from __future__ import annotations

import re
import sys
import time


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
        text = text.translate({ord(one): ascii(one)[1:-1] for one in set(text) if not one.isprintable()})
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def message_of(error: Exception) -> str:
    """The name of the C function that failed means nothing on a command line."""
    return re.sub(r"^MX\w+: ", "", str(error))


class Progress:
    """A bar on stderr, if that is a terminal and the total is known. It is erased at the end of a `with` block."""

    WIDTH = 30
    PAUSE = 0.1

    def __init__(self, total_bytes: int) -> None:
        self._total, self._is_shown, self._due = total_bytes, total_bytes > 0 and sys.stderr.isatty(), 0.0

    def __enter__(self) -> Progress:
        self.show(0)
        return self

    def show(self, done: int) -> None:
        if self._is_shown and (now := time.monotonic()) >= self._due:
            self._due, share = now + self.PAUSE, min(1, done / self._total)
            bar = "#" * round(share * self.WIDTH)
            self._draw(f"[{bar:{self.WIDTH}}] {share:4.0%}  {size(done)} of {size(self._total)}")

    def __exit__(self, *_: object) -> None:
        if self._is_shown:
            self._draw("")

    def _draw(self, line: str) -> None:
        print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)
