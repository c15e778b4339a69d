"""CUDA devices, streams and contexts.

Streams are numbered as in the array API: 1 is the legacy default stream, 2 the per-thread default stream,
and a larger number is a `CUstream`.
"""

import gc
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import c_int, c_int64, c_uint64, c_void_p
from typing import Any

from mxbridge import _c_api as c
from mxbridge import _producers
from mxbridge._constants import MXDeviceType_Gpu, kDLCUDA
from mxbridge._context import Context, current_context, gpu
from mxbridge._library import fetch
from mxbridge._native import PER_THREAD_STREAM
from mxbridge.errors import MXNetError, MXNetTypeError, MXNetValueError

__all__ = ["attach", "current_stream", "device_count", "empty_cache", "load_kernels", "memory_info", "stream"]

# The attributes that hold a stream's number in PyTorch, CuPy, PyCUDA and Numba.
_STREAM_ATTRIBUTES = ("cuda_stream", "native_handle", "ptr", "handle")

# How many `attach` blocks are open on each device.
_attachments: Counter[int] = Counter()


def device_count() -> int:
    """The number of GPUs, which is 0 without a driver."""
    return fetch(c_int, c.MXGetGPUCount)


def memory_info(device: int | Context | None = None) -> tuple[int, int]:
    """A GPU's free and total bytes. What our pool caches is not free."""
    free, total = c_uint64(), c_uint64()
    c.MXGetGPUMemoryInformation64(_device_id(device), free, total)
    return free.value, total.value


def empty_cache(device: int | Context | None = None) -> None:
    """Gives the freed memory that is pooled for a GPU back to the driver."""
    c.MXStorageEmptyCache(MXDeviceType_Gpu, _device_id(device))


def load_kernels(device: int | Context | None = None) -> None:
    """Loads all our kernels on a GPU now. Otherwise the first use of each may wait for all work on the device."""
    c.MXCUDALoadKernels(_device_id(device))


def current_stream(device: int | Context | None = None) -> int:
    """The stream on which this thread's operators, copies and imports go."""
    return fetch(c_int64, c.MXGetCurrentStream64, _device_id(device))


@contextmanager
def stream(s: object, device: int | Context | None = None) -> Iterator[int]:
    """Makes a stream current on its device, for this thread and this block. Yields its number.

    `s` is a number, a PyTorch, CuPy, PyCUDA or Numba stream, or has `__cuda_stream__`. Only a default
    stream's number needs `device`, which is otherwise the current context's, or 0.
    """
    number = _stream_number(s)
    device_id = _device_of_stream(s, number) if device is None else _device_id(device)
    previous = current_stream(device_id)
    c.MXSetCurrentStream64(device_id, number)
    try:
        yield current_stream(device_id)
    finally:
        c.MXSetCurrentStream64(device_id, previous)


@contextmanager
def attach(context: object = None) -> Iterator[Context]:
    """Uses another library's `CUcontext` on its device for this block. Yields that device.

    `context` is an address or has one as its `handle`, as PyCUDA's does. None is the thread's current one.
    Arrays on the device must be gone when the block starts and when it ends; the owner may then destroy it.
    """
    address = 0 if context is None else _address(getattr(context, "handle", context), "context")
    _retry_after_gc(c.MXCUDAContextAttach, address)
    device_id = fetch(c_int, c.MXCUDAContextGetDevice, address)
    _attachments[device_id] += 1
    try:
        yield gpu(device_id)
    finally:
        _attachments[device_id] -= 1
        if not _attachments[device_id]:
            _retry_after_gc(c.MXCUDAContextDetach, device_id)


def _retry_after_gc(change: Callable[[int], None], argument: int) -> None:
    """Attaches or detaches a context. Live arrays forbid that, and some may be alive only in a reference cycle."""
    try:
        return change(argument)
    except MXNetError:
        gc.collect()
    return change(argument)


def _device_id(device: int | Context | None) -> int:
    if device is None:
        context = current_context()
        return context.device_id if context.device_type == "gpu" else 0
    if not isinstance(device, Context):
        return gpu(device).device_id
    if device.device_type != "gpu":
        raise MXNetValueError(f"device is {device}, which is not a GPU")
    return device.device_id


def _address(value: object, name: str) -> int:
    if isinstance(value, c_void_p):
        return value.value or 0
    if isinstance(value, bool | float) or not hasattr(value, "__int__"):
        raise MXNetTypeError(f"a {type(value).__name__} is not a CUDA {name}")
    if not 0 <= (number := int(value)) < 2**63:
        raise MXNetValueError(f"{number} is not a CUDA {name}")
    return number


def _stream_number(s: Any) -> int:
    if _producers.is_instance(s, "torch", "Stream") and not hasattr(s, "cuda_stream"):
        # `torch.accelerator.current_stream` gives this generic class, which has no CUDA handle.
        if s.device.type != "cuda":
            raise MXNetValueError(f"a torch.Stream on {s.device} is not a CUDA stream")
        s = sys.modules["torch"].cuda.Stream(
            stream_id=s.stream_id, device_index=s.device_index, device_type=s.device_type
        )
    if (protocol := getattr(s, "__cuda_stream__", None)) is not None:
        # `__cuda_stream__` was an attribute before it became a method.
        version, s = protocol() if callable(protocol) else protocol
        if version != 0:
            raise MXNetValueError(f"__cuda_stream__ has version {version}, but mxbridge reads version 0")
    else:
        s = next((getattr(s, name) for name in _STREAM_ATTRIBUTES if hasattr(s, name)), s)
    return _address(s, "stream")


def _device_of_stream(s: object, number: int) -> int:
    for name in ("device_index", "device_id"):  # PyTorch's and CuPy's
        if isinstance(stated := getattr(s, name, None), int) and stated >= 0:
            return stated
    if number <= PER_THREAD_STREAM:
        return _device_id(None)
    return fetch(c_int, c.MXStreamGetDevice, number, _device_id(None))


# What the rest of the package needs to import GPU memory


@contextmanager
def _context_current(device_id: int) -> Iterator[None]:
    """Makes our context on a device the thread's current context."""
    c.MXCUDAContextPush(device_id)
    try:
        yield
    finally:
        c.MXCUDAContextPop()


def _device_of_pointer(address: int | None) -> tuple[int, int]:
    """The DLPack device of the memory at an address. An empty array has no address, and gets the default device."""
    if not address:
        return kDLCUDA, _device_id(None)
    kind, device_id = c_int(), c_int()
    c.MXCUDAPointerGetDevice(address, kind, device_id)
    return kind.value, device_id.value


def _is_capturing(device_id: int, number: int) -> bool:
    return bool(fetch(c_int, c.MXStreamIsCapturing, device_id, number))
