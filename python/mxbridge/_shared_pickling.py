"""Makes `multiprocessing` pass an array in shared memory as a file descriptor, and not as a copy."""

import os
from ctypes import c_int
from multiprocessing import reduction
from multiprocessing.context import get_spawning_popen
from typing import Any
from weakref import WeakKeyDictionary

from mxbridge import _c_api as c
from mxbridge._library import integers, new_array
from mxbridge._native import array_class

# For each process that is being started, the `DupFd` of each descriptor that it will inherit.
_inherited: WeakKeyDictionary[object, dict[int, object]] = WeakKeyDictionary()


def _send(array: Any) -> Any:
    if array.stype != "default" or array.context.device_type != "cpu_shared":
        return array.__reduce__()
    shape, pid, descriptor = integers(c_int, array.shape, "shape")[:], c_int(), c_int()
    array.wait_to_read()
    c.MXNDArrayGetSharedMemHandle(array, pid, descriptor)
    return _receive, (pid.value, _sendable(descriptor.value), shape, array._dtype.flag)


def _sendable(descriptor: int) -> object:
    """Views share a descriptor, and a process cannot be spawned with one that is listed twice."""
    child = get_spawning_popen()
    listed = {} if child is None else _inherited.setdefault(child, {})
    if descriptor not in listed:
        listed[descriptor] = reduction.DupFd(descriptor)
    return listed[descriptor]


def _receive(pid: int, sent: Any, shape: list[int], dtype: int) -> Any:
    descriptor = sent.detach()
    try:
        extents = integers(c_int, shape, "shape")
        return new_array(c.MXNDArrayCreateFromSharedMem, pid, descriptor, extents, len(shape), dtype)
    except BaseException:
        os.close(descriptor)
        raise


reduction.ForkingPickler.register(array_class(), _send)
