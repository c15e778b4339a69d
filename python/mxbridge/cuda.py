"""CUDA devices, streams and contexts.

Streams are numbered as in the array API: 1 is the legacy default stream, 2 the per-thread default stream,
and a larger number is a `CUstream`.
"""

import ctypes
import gc
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import POINTER, byref, c_int, c_int64, c_uint64, c_void_p
from functools import cache
from typing import Any

from mxbridge import _producers
from mxbridge._context import Context, current_context, gpu
from mxbridge._interfaces import DL_CUDA, PER_THREAD_STREAM
from mxbridge._library import declare
from mxbridge.errors import MXNetError, MXNetTypeError, MXNetValueError

__all__ = ["attach", "current_stream", "device_count", "empty_cache", "load_kernels", "memory_info", "stream"]

_get_count = declare("MXGetGPUCount", POINTER(c_int))
_get_memory = declare("MXGetGPUMemoryInformation64", c_int, POINTER(c_uint64), POINTER(c_uint64))
_empty_cache = declare("MXStorageEmptyCache", c_int, c_int)
_get_stream = declare("MXGetCurrentStream64", c_int, POINTER(c_int64))
_set_stream = declare("MXSetCurrentStream64", c_int, c_int64)
_get_is_capturing = declare("MXStreamIsCapturing", c_int, c_int64, POINTER(c_int))
_load_kernels = declare("MXCUDALoadKernels", c_int)
_attach = declare("MXCUDAContextAttach", c_void_p)
_detach = declare("MXCUDAContextDetach", c_int)
_get_context = declare("MXCUDAContextGet", c_int, POINTER(c_void_p))
_get_pointer_device = declare("MXCUDAPointerGetDevice", c_void_p, POINTER(c_int), POINTER(c_int))

# Where the streams of PyTorch, CuPy, PyCUDA and Numba keep their numbers.
_STREAM_ATTRIBUTES = ("cuda_stream", "native_handle", "ptr", "handle")

# How many `attach` blocks are open on each device.
_attachments: Counter[int] = Counter()


def device_count() -> int:
    """The number of GPUs, which is 0 without a driver."""
    count = c_int()
    _get_count(count)
    return count.value


def memory_info(device: int | Context | None = None) -> tuple[int, int]:
    """A GPU's free and total bytes. What our pool caches is not free."""
    free, total = c_uint64(), c_uint64()
    _get_memory(_device_id(device), free, total)
    return free.value, total.value


def empty_cache(device: int | Context | None = None) -> None:
    """Gives the freed memory that is pooled for a GPU back to the driver."""
    context = gpu(_device_id(device))
    _empty_cache(context.device_typeid, context.device_id)


def load_kernels(device: int | Context | None = None) -> None:
    """Loads all our kernels on a GPU now. Otherwise the first use of each may wait for all work on the device."""
    _load_kernels(_device_id(device))


def current_stream(device: int | Context | None = None) -> int:
    """The stream on which this thread's operators, copies and imports go."""
    number = c_int64()
    _get_stream(_device_id(device), number)
    return number.value


@contextmanager
def stream(s: object, device: int | Context | None = None) -> Iterator[int]:
    """Makes a stream current on its device, for this thread and this block. Yields its number.

    `s` is a number, a PyTorch, CuPy, PyCUDA or Numba stream, or has `__cuda_stream__`. Only a default
    stream's number needs `device`, which is otherwise the current context's, or 0.
    """
    number = _stream_number(s)
    device_id = _device_of_stream(s, number) if device is None else _device_id(device)
    previous = current_stream(device_id)
    _set_stream(device_id, number)
    try:
        yield current_stream(device_id)
    finally:
        _set_stream(device_id, previous)


@contextmanager
def attach(context: object = None) -> Iterator[Context]:
    """Uses another library's `CUcontext` on its device for this block. Yields that device.

    `context` is an address or has one as its `handle`, as PyCUDA's does. None is the thread's current one.
    Arrays on the device must be gone when the block starts and when it ends; the owner may then destroy it.
    """
    address = _threads_context() if context is None else _address(getattr(context, "handle", context), "context")
    _despite_garbage(_attach, address)
    device_id = _device_of_context(address)
    _attachments[device_id] += 1
    try:
        yield gpu(device_id)
    finally:
        _attachments[device_id] -= 1
        if not _attachments[device_id]:
            _despite_garbage(_detach, device_id)


def _despite_garbage(change: Callable[[int], None], argument: int) -> None:
    """Arrays that only a reference cycle holds must not stand in the way of a change of context."""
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
        # The class for any accelerator, which `torch.accelerator.current_stream` gives.
        if s.device.type != "cuda":
            raise MXNetValueError(f"a torch.Stream on {s.device} is not a CUDA stream")
        s = sys.modules["torch"].cuda.Stream(
            stream_id=s.stream_id, device_index=s.device_index, device_type=s.device_type
        )
    if (protocol := getattr(s, "__cuda_stream__", None)) is not None:
        # It was an attribute before it became a method.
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
    # The driver may refuse a thread that has no context at all.
    context, is_capturing = c_void_p(_threads_context() or _our_context(_device_id(None))), c_int()
    with _made_current(context.value or 0):
        # The second question might break a capture. Whoever captures has the stream's context current.
        _call_driver("cuStreamIsCapturing", c_void_p(number), byref(is_capturing))
        if not is_capturing:
            _call_driver("cuStreamGetCtx", c_void_p(number), byref(context))
    return _device_of_context(context.value or 0)


def _threads_context() -> int:
    context = c_void_p()
    _call_driver("cuCtxGetCurrent", byref(context))
    return context.value or 0


def _our_context(device_id: int) -> int:
    context = c_void_p()
    _get_context(device_id, context)
    return context.value or 0


def _device_of_context(context: int) -> int:
    device = c_int()
    with _made_current(context):
        _call_driver("cuCtxGetDevice", byref(device))
    return device.value


@cache
def _driver() -> ctypes.CDLL:
    if not device_count():
        raise MXNetError("there is no CUDA driver, or it has no GPU")
    return ctypes.CDLL("libcuda.so.1")


def _call_driver(name: str, *arguments: object) -> None:
    if status := getattr(_driver(), name)(*arguments):
        raise MXNetError(f"{name} failed with CUDA error {status}")


@contextmanager
def _made_current(context: int) -> Iterator[None]:
    _call_driver("cuCtxPushCurrent_v2", c_void_p(context))
    try:
        yield
    finally:
        _call_driver("cuCtxPopCurrent_v2", byref(c_void_p()))


# What the rest of the package needs to import GPU memory


def _device_of(address: int | None) -> tuple[int, int]:
    """The DLPack device of the memory at an address. An empty array has none."""
    if not address:
        return DL_CUDA, _device_id(None)
    kind, device_id = c_int(), c_int()
    _get_pointer_device(address, kind, device_id)
    return kind.value, device_id.value


def _is_capturing(device_id: int, number: int) -> bool:
    _get_is_capturing(device_id, number, answer := c_int())
    return bool(answer)
