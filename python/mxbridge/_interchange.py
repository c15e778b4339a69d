"""Arrays over other libraries' memory."""

from __future__ import annotations

import sys

from mxbridge import _dtypes, _interfaces, _native
from mxbridge._context import Context, or_current
from mxbridge._interfaces import DL_CPU, DL_CUDA, DL_MANAGED, DL_PINNED
from mxbridge._ndarray import NDArray, empty
from mxbridge.errors import CopyRequiredError, MXNetTypeError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    import numpy as np
    from numpy.typing import DTypeLike

_VERSION = (1, 0)


def _from_dlpack_to(x: object, device: Context | None, copy: bool | None) -> NDArray:
    """The extension's `from_dlpack` comes here when it may have to copy."""
    if device is not None and or_current(device).device_type != "gpu" and _is_on_foreign_device(x):
        # Only its own library can bring it to the host.
        x = _native.request_capsule(x, dl_device=(DL_CPU, 0), copy=copy)
    return _converted(_native.from_dlpack(x), device, None, copy, is_foreign=not isinstance(x, NDArray))


def _is_on_foreign_device(x: Any) -> bool:
    known = (DL_CPU, DL_CUDA, DL_PINNED, DL_MANAGED)
    return hasattr(x, "__dlpack_device__") and x.__dlpack_device__()[0] not in known


def from_numpy(ndarray: np.ndarray[Any, Any], zero_copy: bool = True) -> NDArray:
    """An array over a NumPy array's memory, or with `zero_copy=False` a copy.

    So that NumPy cannot write under queued work, `ndarray` is read-only until the last array, view and
    export that shares its memory is gone. NumPy views that were made earlier stay writable.
    """
    if not _is_numpy(ndarray):
        raise MXNetTypeError(f"from_numpy takes a NumPy array, not a {type(ndarray).__name__}; use asarray")
    return _interfaces.borrow_numpy(ndarray, freeze=True) if zero_copy else asarray(ndarray, copy=True)


def asarray(
    obj: object, /, *, dtype: DTypeLike | None = None, device: Context | None = None, copy: bool | None = None
) -> NDArray:
    """An array that shares `obj`'s memory if it can, and else a copy, which `copy=False` forbids.

    It takes DLPack, `__cuda_array_interface__`, the buffer protocol, and whatever `numpy.asarray` does. An
    object with no dtype of its own, such as a list, becomes float32 by default.
    """
    wanted = None if dtype is None else _dtypes.resolve(dtype)
    source = _shared(obj, may_copy=copy is not False)
    if source is None:
        if copy is False:
            raise CopyRequiredError(f"copy is False, but a {type(obj).__name__} has no memory to share")
        source, copy, device = _through_numpy(obj, wanted), True, or_current(device)
    elif wanted is not None and copy is not False and _only_numpy_casts(obj, source, wanted):
        source = _through_numpy(obj, wanted)
    return _converted(source, device, wanted, copy, is_foreign=source is not obj)


def readable(value: object, dtype: _dtypes.DType) -> NDArray:
    """`value` as the source of a copy into `dtype`."""
    source = _shared(value, may_copy=True)
    if source is None or _only_numpy_casts(value, source, dtype):
        return _through_numpy(value, dtype)
    return source


def finish_reading(source: NDArray) -> None:
    """Lets the owner of host memory change it again. On a GPU, stream order does that."""
    if source.context.device_type != "gpu":
        source.wait_to_write()


def _is_numpy(value: object) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, numpy.ndarray)


def _only_numpy_casts(value: object, source: NDArray, dtype: _dtypes.DType) -> bool:
    if not (_is_numpy(value) or hasattr(value, "__array_interface__")) or source._dtype is dtype:
        return False
    return not (source._dtype.has_operators and dtype.has_operators)


def _shared(obj: Any, *, may_copy: bool) -> NDArray | None:
    """An array over the object's memory, or None if it has none."""
    if isinstance(obj, NDArray):
        return obj
    if not _is_numpy(obj):
        if hasattr(obj, "__dlpack__") or type(obj).__name__ == "PyCapsule":
            return _native.from_dlpack(obj)
        if (interface := getattr(obj, "__cuda_array_interface__", None)) is not None:
            return _interfaces.borrow_cuda(obj, interface)
        if not hasattr(obj, "__array_interface__") and not hasattr(obj, "__array__"):
            try:
                obj = memoryview(obj)
            except TypeError:
                return None
        import numpy as np

        obj = np.asarray(obj)
    try:
        return _interfaces.borrow_numpy(obj)
    except CopyRequiredError:
        if not may_copy:
            raise
        return _interfaces.borrow_numpy(obj.astype(obj.dtype.newbyteorder("="), order="C"))


def _through_numpy(value: object, dtype: _dtypes.DType | None) -> NDArray:
    import numpy as np

    # Where NumPy lacks the type, the library casts to it.
    found = None if dtype is None else dtype.find_numpy()
    return _interfaces.borrow_numpy(np.asarray(value, "float32" if found is None else found))


def _converted(
    source: NDArray,
    device: Context | None,
    dtype: _dtypes.DType | None,
    copy: bool | None,
    *,
    is_foreign: bool,
) -> NDArray:
    device = source.context if device is None else or_current(device)
    is_cast = dtype is not None and dtype is not source._dtype
    if not copy and not is_cast:
        if device == source.context:
            return source
        if device == Context("cpu") and source.stype == "default" and _interfaces.is_host_accessible(source):
            return _native.from_dlpack(source.__dlpack__(max_version=_VERSION, dl_device=(DL_CPU, 0)))
    if copy is False:
        wanted = f"{(dtype or source._dtype).name} on {device}"
        raise CopyRequiredError(f"copy is False, but {source._dtype.name} on {source.context} is not {wanted}")
    if dtype is None or not is_cast:
        result = source.copyto(device)
    elif source.stype == "default":
        result = source.copyto(empty(source.shape, device, dtype.name))
    else:
        result = source.astype(dtype.name).as_in_context(device)
    if is_foreign:
        finish_reading(source)
    return result


def to_dlpack_for_read(data: NDArray) -> Any:
    """Waits for earlier writes, and returns an unversioned capsule. A read-only array is copied."""
    return data.to_dlpack_for_read()


def to_dlpack_for_write(data: NDArray) -> Any:
    """Waits for earlier reads and writes, and returns an unversioned capsule."""
    return data.to_dlpack_for_write()
