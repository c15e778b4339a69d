"""What stands in for C code and for other libraries: DLPack's structs, a producer, and queued work."""

import ctypes
import os
import signal
import threading
from contextlib import contextmanager
from ctypes import POINTER, c_char_p, c_int, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p

from mxbridge._library import declare

READ_ONLY, IS_COPIED = 1, 2
V1 = (1, 0)


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device", c_int32 * 2),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


Deleter = ctypes.CFUNCTYPE(None, c_void_p)


class Versioned(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32 * 2),
        ("manager_ctx", c_void_p),
        ("deleter", Deleter),
        ("flags", c_uint64),
        ("tensor", Tensor),
    )


def python_api(name, result, *arguments):
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


new_capsule = python_api("PyCapsule_New", ctypes.py_object, c_void_p, c_char_p, c_void_p)
name_of = python_api("PyCapsule_GetName", c_char_p, ctypes.py_object)
pointer_of = python_api("PyCapsule_GetPointer", c_void_p, ctypes.py_object, c_char_p)


def peek(capsule):
    """The struct in a versioned capsule, which stays unconsumed."""
    managed = Versioned.from_address(pointer_of(capsule, b"dltensor_versioned"))
    managed.capsule = capsule
    return managed


def address_of(array):
    return peek(array.__dlpack__(max_version=V1, stream=-1)).tensor.data


def live_handles():
    count = c_uint64()
    declare("MXGetLiveHandleCount", POINTER(c_uint64))(count)
    return count.value


class Producer:
    """Exports four floats, or the memory at `data`. It records each request, and counts its releases."""

    # A capsule keeps neither its name nor its struct alive.
    NAME = b"dltensor_versioned"
    everything = []  # noqa: RUF012

    def __init__(self, data=None, device=(1, 0), count=4, major=1):
        self.values, self.shape = (ctypes.c_float * 4)(0, 1, 2, 3), c_int64(count)
        self.requests, self.releases = [], 0
        data = data or ctypes.addressof(self.values)
        tensor = Tensor(data, device, 1, 2, 32, 1, ctypes.pointer(self.shape))
        self.managed = Versioned((major, 0), None, Deleter(self.release), 0, tensor)
        self.everything.append(self)

    def release(self, _):
        self.releases += 1

    def capsule(self):
        return new_capsule(ctypes.addressof(self.managed), self.NAME, None)

    def __dlpack_device__(self):
        return tuple(self.managed.tensor.device)

    def __dlpack__(self, **request):
        self.requests.append(request)
        return self.capsule()


AsyncFunction = ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_void_p, c_void_p)
Handles = POINTER(c_void_p)
_push = declare(
    "MXEnginePushAsyncND",
    *(AsyncFunction, c_void_p, c_void_p, POINTER(c_int), Handles, c_int, Handles, c_int),
    *(c_void_p, c_int, c_char_p, ctypes.c_bool),
)


class Pending:
    """An engine operation that writes an array, or reads it, until it is told to finish."""

    everything = []  # noqa: RUF012

    def __init__(self, array, reads=False):
        self.is_finished, self.started = False, threading.Event()
        self.function = AsyncFunction(self.start)
        self.everything.append(self)
        lists = (array.handle, int(reads), array.handle, int(not reads))
        _push(self.function, None, None, (c_int * 2)(1, 0), *lists, None, 0, None, False)
        assert self.started.wait(10)

    def start(self, _run_context, _on_start, on_complete, _parameter):
        self.on_complete = on_complete
        self.started.set()

    def finish(self):
        self.is_finished = True
        declare("MXEngineComplete", c_void_p)(self.on_complete)

    def fail(self, message):
        declare("MXEngineFail", c_void_p, c_char_p)(self.on_complete, message.encode())

    def finish_soon(self):
        """Finishes from another Python thread, so a wait that holds the GIL would never end."""
        threading.Timer(0.03, self.finish).start()
        return self


@contextmanager
def alarm(handler):
    """Runs `handler` on this thread as a signal handler, once the block has had the time to get stuck."""
    previous = signal.signal(signal.SIGUSR1, handler)
    timer = threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGUSR1])
    timer.start()
    try:
        yield
    finally:
        timer.join()
        signal.signal(signal.SIGUSR1, previous)
