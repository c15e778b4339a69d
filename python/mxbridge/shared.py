"""Arrays in shared memory, which `multiprocessing` passes to another process without a copy."""

from __future__ import annotations

import os
from ctypes import POINTER, c_int, c_void_p
from multiprocessing import reduction
from multiprocessing.context import get_spawning_popen
from typing import Any
from weakref import WeakKeyDictionary

from mxbridge._context import Context
from mxbridge._library import declare, integers
from mxbridge._ndarray import NDArray, new_array

_share = declare("MXNDArrayGetSharedMemHandle", c_void_p, POINTER(c_int), POINTER(c_int))
_attach = declare("MXNDArrayCreateFromSharedMem", c_int, c_int, POINTER(c_int), c_int, c_int, POINTER(c_void_p))

# What each process that is being started will inherit, by descriptor.
_inherited: WeakKeyDictionary[object, dict[int, object]] = WeakKeyDictionary()


def cpu_shared(device_id: int = 0) -> Context:
    """Host memory that other processes can map. The id is only a label."""
    return Context("cpu_shared", device_id)


def _send(array: NDArray) -> Any:
    if array.stype != "default" or array.context.device_type != "cpu_shared":
        return array.__reduce__()
    shape, pid, descriptor = integers(c_int, array.shape, "shape")[:], c_int(), c_int()
    array.wait_to_read()
    _share(array, pid, descriptor)
    return _receive, (pid.value, _sendable(descriptor.value), shape, array._dtype.flag)


def _sendable(descriptor: int) -> object:
    """Views share a descriptor, and a process cannot be spawned with one that is listed twice."""
    child = get_spawning_popen()
    listed = {} if child is None else _inherited.setdefault(child, {})
    if descriptor not in listed:
        listed[descriptor] = reduction.DupFd(descriptor)
    return listed[descriptor]


def _receive(pid: int, sent: Any, shape: list[int], dtype: int) -> NDArray:
    descriptor = sent.detach()
    try:
        return new_array(_attach, pid, descriptor, integers(c_int, shape, "shape"), len(shape), dtype)
    except BaseException:
        os.close(descriptor)
        raise


reduction.ForkingPickler.register(NDArray, _send)
