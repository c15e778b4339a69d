"""Pushes named operations through the C API, as a plug-in would."""

import ctypes
import queue
import time
from ctypes import CFUNCTYPE, c_int, c_void_p

from mxbridge import _library

library = ctypes.CDLL(_library.PATH)
library.MXGetLastError.restype = ctypes.c_char_p
_functions = []


def call(function, *arguments):
    assert library[function](*arguments) == 0, library.MXGetLastError()


def _push(pusher, function, name, reads, writes, *wait):
    _functions.append(function)
    lists = [part for arrays in (reads, writes) for part in (_library.handles(arrays), len(arrays))]
    call(pusher, function, None, None, (c_int * 2)(1, 0), *lists, None, 0, name, *wait)


def push(name, work=lambda: None, reads=(), writes=()):
    _push("MXEnginePushSyncND", CFUNCTYPE(None, c_void_p, c_void_p)(lambda *_: work()), name, reads, writes)


class Gate:
    """An asynchronous operation that lasts until `open`. `in_function` runs inside its function."""

    def __init__(self, in_function=lambda: None):
        self._started = queue.SimpleQueue()

        def start(_context, _on_start, on_complete, _parameter):
            self._started.put(ctypes.string_at(on_complete, 24))
            in_function()

        self._start = CFUNCTYPE(None, *[c_void_p] * 4)(start)

    def push(self, name, reads=(), writes=(), wait=False):
        _push("MXEnginePushAsyncND", self._start, name, reads, writes, wait)
        return self

    def open(self):
        call("MXEngineComplete", (c_void_p * 3).from_buffer_copy(self._started.get(timeout=60)))


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.002)
    return result
