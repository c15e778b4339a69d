"""Records what the library does, as a Chrome trace and as statistics."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import c_char_p, c_int64, c_void_p
from functools import cache
from typing import TYPE_CHECKING, ClassVar

from mxbridge import _c_api as c
from mxbridge._buffers import c_path, c_string
from mxbridge._library import fetch, integers
from mxbridge._native import ResultScope, wait_all
from mxbridge.errors import MXNetValueError

if TYPE_CHECKING:
    from mxbridge._buffers import Path

__all__ = ["Profile", "count", "mark", "task"]


class Profile:
    """Runs the process's profiler for a `with` block, at whose end it waits for queued work.

    The trace goes to `filename`, if there is one. With `all_calls`, every C call is recorded. After the block,
    `statistics` maps each category and name to its count and times in ms. Printing this object gives a table.
    """

    # The block that is open in each process. A forked child's profiler starts stopped.
    _open: ClassVar[dict[int, Profile]] = {}

    def __init__(self, filename: Path | None = None, *, all_calls: bool = False) -> None:
        self._settings = {b"filename": c_path(filename or ""), b"profile_api": b"1" if all_calls else b"0"}
        self._table = ""
        self.statistics: dict[str, dict[str, dict[str, float]]] = {}

    def __enter__(self) -> Profile:
        if os.getpid() in self._open:
            raise MXNetValueError("a Profile is already running, and a process has only one profiler")
        keys, values = ((c_char_p * 2)(*texts) for texts in (self._settings, self._settings.values()))
        c.MXSetProfilerConfig(2, keys, values)
        _statistics(reset=True)
        c.MXProfilePause(0)
        c.MXSetProfilerState(1)
        self._open[os.getpid()] = self
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        if self._open.pop(os.getpid(), None) is None:
            return
        try:
            # After an exception, such as Ctrl-C during a hang, the work may never end.
            if exception_type is None:
                wait_all()
        finally:
            self._table, self.statistics = _statistics(), json.loads(_statistics(as_json=True))["Time"]
            c.MXDumpProfile(1)

    def __repr__(self) -> str:
        return self._table.rstrip() or "Profile: nothing has been recorded"


def _statistics(*, as_json: bool = False, reset: bool = False) -> str:
    with ResultScope():
        c.MXAggregateProfileStatsPrint(text := c_char_p(), reset, as_json, 0, 0)
        return (text.value or b"").decode()


@cache
def _domain() -> int | None:
    return fetch(c_void_p, c.MXProfileCreateDomain, b"python")


@contextmanager
def task(name: str) -> Iterator[None]:
    """Times a `with` block, or each call of a function that it decorates."""
    handle = fetch(c_void_p, c.MXProfileCreateTask, _domain(), c_string(name, "name"))
    try:
        c.MXProfileDurationStart(handle)
        yield
    finally:
        c.MXProfileDurationStop(handle)
        c.MXProfileDestroyHandle(handle)


def mark(name: str) -> None:
    """Marks this moment in the trace."""
    c.MXProfileSetMarker(_domain(), c_string(name, "name"), b"process")


def count(name: str, value: int) -> None:
    """Adds a point to the trace's graph of that name."""
    (number,) = integers(c_int64, [value], "value")
    handle = fetch(c_void_p, c.MXProfileCreateCounter, _domain(), c_string(name, "name"))
    try:
        c.MXProfileSetCounter(handle, number)
    finally:
        c.MXProfileDestroyHandle(handle)
