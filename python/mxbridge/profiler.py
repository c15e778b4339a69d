"""Records what the library does, as a Chrome trace and as statistics."""

from __future__ import annotations

import inspect
import json
import operator
import os
from collections.abc import Callable
from ctypes import c_char_p, c_void_p
from functools import cache, wraps
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeVar, cast

from mxbridge import _c_api as c
from mxbridge._buffers import c_path, c_string
from mxbridge._library import fetch
from mxbridge._native import ResultScope, wait_all
from mxbridge.errors import MXNetTypeError, MXNetValueError

if TYPE_CHECKING:
    from mxbridge._buffers import Path

__all__ = ["Profile", "count", "mark", "task"]


_Function = TypeVar("_Function", bound=Callable[..., Any])
_Rows = dict[str, dict[str, float]]


class Profile:
    """Runs the process's profiler for a `with` block, at whose end it waits for queued work.

    The trace goes to `filename`, if there is one. With `all_calls`, every C call is recorded. After the block, printing
    this object gives a table of its attributes.
    """

    def __init__(self, filename: Path | None = None, *, all_calls: bool = False) -> None:
        self._settings = {b"filename": c_path(filename or ""), b"profile_api": b"%d" % all_calls, b"fresh": b"1"}
        self._table, self._process = "Profile: its results come at the end of its with block", 0
        self.statistics: dict[str, _Rows] = {}
        """For each category and name, the count and the times in ms."""
        self.counters: dict[str, _Rows] = {}
        """For each domain and counter, the number of its changes and its levels."""
        self.memory: _Rows = {}
        """The same for the kB in each device's arrays."""

    def __enter__(self) -> Profile:
        keys, values = ((c_char_p * 3)(*texts) for texts in (self._settings, self._settings.values()))
        c.MXSetProfilerConfig(3, keys, values)
        c.MXSetProfilerState(1)
        self._process = os.getpid()
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        # A forked child's profiler starts stopped.
        if os.getpid() != self._process:
            return
        try:
            # After an exception, such as Ctrl-C during a hang, the work may never end.
            if exception_type is None:
                wait_all()
        finally:
            self._table, sections = _statistics(as_json=False).rstrip(), json.loads(_statistics(as_json=True))
            self.statistics, self.counters = sections["Time"], sections["Counter"]
            self.memory = sections["Memory"].get("Device Storage", {})
            c.MXDumpProfile(1)

    def __repr__(self) -> str:
        return self._table


def _statistics(*, as_json: bool) -> str:
    with ResultScope():
        c.MXAggregateProfileStatsPrint(text := c_char_p(), False, as_json, 0, 0)
        return (text.value or b"").decode()


@cache
def _domain() -> int | None:
    return fetch(c_void_p, c.MXProfileCreateDomain, b"python")


class task:
    """Times a `with` block, or each call of a function, coroutine function or generator function that it decorates."""

    def __init__(self, name: str) -> None:
        self._name, self._c_name = name, c_string(name, "name")
        self._started: list[int | None] = []

    def __enter__(self) -> None:
        self._started.append(handle := fetch(c_void_p, c.MXProfileCreateTask, _domain(), self._c_name))
        c.MXProfileDurationStart(handle)

    def __exit__(self, *_: object) -> None:
        c.MXProfileDurationStop(handle := self._started.pop())
        c.MXProfileDestroyHandle(handle)

    def __call__(self, function: _Function) -> _Function:
        def plain(*arguments: Any, **keywords: Any) -> Any:
            with task(self._name):
                return function(*arguments, **keywords)

        async def coroutine(*arguments: Any, **keywords: Any) -> Any:
            with task(self._name):
                return await function(*arguments, **keywords)

        def generator(*arguments: Any, **keywords: Any) -> Any:
            with task(self._name):
                return (yield from function(*arguments, **keywords))

        if inspect.isasyncgenfunction(function):
            raise MXNetTypeError("task cannot decorate an asynchronous generator; use a with block inside it")
        timed = generator if inspect.isgeneratorfunction(function) else plain
        return cast(_Function, wraps(function)(coroutine if inspect.iscoroutinefunction(function) else timed))


def mark(name: str) -> None:
    """Marks this moment in the trace."""
    c.MXProfileSetMarker(_domain(), c_string(name, "name"), b"process")


def count(name: str, value: int) -> None:
    """Adds a point to the trace's graph of that name."""
    if not isinstance(value, SupportsIndex):
        raise MXNetTypeError(f"value is {value!r}, but a counter holds integers; scale it and round it")
    if not -(2**63) <= (number := operator.index(value)) < 2**63:
        raise MXNetValueError(f"value is {value}, but a counter holds 64 bits")
    handle = fetch(c_void_p, c.MXProfileCreateCounter, _domain(), c_string(name, "name"))
    try:
        c.MXProfileSetCounter(handle, number)
    finally:
        c.MXProfileDestroyHandle(handle)
