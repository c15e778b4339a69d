"""Arrays over other libraries' memory."""

from __future__ import annotations

from mxbridge import _dlpack, _dtypes, _interfaces, _native, _producers
from mxbridge._constants import kDLCPU
from mxbridge._context import Context, or_current
from mxbridge._foreign_arguments import ForeignArguments
from mxbridge.errors import CopyRequiredError, MXNetBufferError, MXNetError, MXNetTypeError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    import numpy as np
    from numpy.typing import DTypeLike

    from mxbridge._ndarray import NDArray


def import_slow(x: Any, device: Context | None, copy: bool | None) -> NDArray:
    """`from_dlpack`, for the cases that the extension's fast paths do not cover."""
    device = None if device is None else or_current(device)
    if _is_numpy(x) and (hasattr(x, "mask") or _interfaces.why_unshareable(x.dtype, x.shape, x.strides)):
        source, is_copy = _share_numpy(x, copy)
    else:
        source, is_copy = _dlpack.borrow(x, copy, to_host=_is_host(device), takes_conjugate=bool(copy))
    if device is not None and device.device_type in ("gpu", "cpu_pinned") and copy is not False:
        from mxbridge import cuda

        try:
            cuda.current_stream(device.device_id)
        except MXNetError as error:
            raise MXNetBufferError(f"device is {device}: {error}") from None
    try:
        return _converted(source, x, device, None, None if is_copy else copy)
    except MXNetTypeError as error:  # A dtype that can be shared, but not copied.
        raise MXNetBufferError(str(error)) from None


def _is_host(device: Context | None) -> bool:
    return device is not None and device.device_type != "gpu"


def from_numpy(ndarray: np.ndarray[Any, Any], zero_copy: bool = True) -> NDArray:
    """An array over a NumPy array's memory, or with `zero_copy=False` a copy.

    So that NumPy cannot write under queued work, `ndarray` is read-only until the last array, view and
    export that shares its memory is gone. NumPy views that were made earlier stay writable.
    """
    if not _is_numpy(ndarray):
        raise MXNetTypeError(f"from_numpy takes a NumPy array, not a {type(ndarray).__name__}; use asarray")
    return _interfaces.borrow_numpy(ndarray, make_read_only=True) if zero_copy else asarray(ndarray, copy=True)


def asarray(
    obj: object, /, *, dtype: DTypeLike | None = None, device: Context | None = None, copy: bool | None = None
) -> NDArray:
    """An array that shares `obj`'s memory if it can, and else a copy, which `copy=False` forbids.

    It takes DLPack, `__cuda_array_interface__`, the buffer protocol, and whatever `numpy.asarray` does. An
    object with no dtype of its own, such as a list, becomes float32 by default, unless that would round an integer.
    """
    wanted = None if dtype is None else _dtypes.resolve(dtype)
    device = None if device is None else or_current(device)
    source, is_copy = _share(obj, copy, to_host=_is_host(device))
    if source is None:
        if copy is False:
            raise CopyRequiredError(f"copy is False, but a {type(obj).__name__} has no memory to share")
        source, copy, device = _through_numpy(obj, wanted), True, or_current(device)
    elif wanted is not None and copy is not False and _only_numpy_casts(obj, source, wanted):
        source = _through_numpy(obj, wanted)
    return _converted(source, obj, device, wanted, None if is_copy else copy)


def copy_operand(operand: object, other: NDArray | None) -> NDArray:
    """A copy of a foreign operand, on the context of any other operand. A list gets the dtype that NumPy gives it."""
    device = None if other is None else other.context
    if isinstance(operand, list | tuple | range | int | float | complex):
        import numpy as np

        operand, device = np.asarray(_with_numpy_scalars(operand)), or_current(device)
    return asarray(operand, device=device, copy=True)


def as_copy_source(value: object, dtype: _dtypes.DType) -> NDArray:
    """`value` as the source of a copy into `dtype`."""
    source, _ = _share(value, None, to_host=True)
    if source is None or _only_numpy_casts(value, source, dtype):
        return _through_numpy(value, dtype)
    return source


def _is_numpy(value: object) -> bool:
    return _producers.is_instance(value, "numpy", "ndarray")


def _only_numpy_casts(value: object, source: NDArray, dtype: _dtypes.DType) -> bool:
    if not (_is_numpy(value) or hasattr(value, "__array_interface__")) or source._dtype is dtype:
        return False
    return not (source._dtype.has_operators and dtype.has_operators)


def _share(obj: Any, copy: bool | None, *, to_host: bool) -> tuple[NDArray | None, bool]:
    """An array over the object's memory, or None if it has none, and whether that memory had to be copied."""
    if isinstance(obj, _native.Array):
        return obj, False  # type: ignore[return-value]
    if _is_numpy(obj):
        return _share_numpy(obj, copy)
    if hasattr(obj, "__dlpack__") or _dlpack.is_capsule(obj):
        try:
            return _dlpack.borrow(obj, copy, to_host=to_host, takes_conjugate=True)
        except BufferError:
            # `__array__` may still work, as it does for a sharded JAX array. PyTorch refuses both protocols.
            if copy is False or not hasattr(obj, "__array__") or _producers.is_torch(obj):
                raise
    elif (interface := getattr(obj, "__cuda_array_interface__", None)) is not None:
        return _interfaces.borrow_cuda(obj, interface), False
    elif not hasattr(obj, "__array_interface__") and not hasattr(obj, "__array__"):
        try:
            obj = memoryview(obj)
        except TypeError:
            return None, False
    import numpy as np

    array = np.asarray(obj)
    # Before NumPy 2, `__array__` cannot be told not to copy. A copy shows as two calls that give different addresses.
    if copy is False and array.size and array.ctypes.data != np.asarray(obj).ctypes.data:
        raise CopyRequiredError(f"copy is False, but a {type(obj).__name__} gives NumPy only a copy")
    return _share_numpy(array, copy)


def _share_numpy(array: np.ndarray[Any, Any], copy: bool | None) -> tuple[NDArray, bool]:
    try:
        return _interfaces.borrow_numpy(array), False
    except CopyRequiredError:
        if copy is False:
            raise
        return _interfaces.borrow_numpy(array.astype(array.dtype.newbyteorder("="), order="C")), True


def _with_numpy_scalars(value: Any) -> Any:
    """`value` with NumPy's scalars for ours, also inside lists, where a full reduction would add an axis."""
    if not _native.holds_scalar(value):
        return value
    if isinstance(value, list | tuple):
        return [_with_numpy_scalars(item) for item in value]
    return value.asnumpy().ravel()[0]


def _through_numpy(value: object, dtype: _dtypes.DType | None) -> NDArray:
    import numpy as np

    if hasattr(value, "tocsr"):
        raise MXNetTypeError(f"a {type(value).__name__} is sparse; use mxbridge.sparse.asarray, or its toarray()")
    value = _with_numpy_scalars(value)
    # Where NumPy lacks the type, the library casts to it.
    found = None if dtype is None else dtype.find_numpy()
    values = np.asarray(value, "float32" if found is None else found)
    if dtype is None and (are_large := abs(values) >= _dtypes.FLOAT32_EXACT).any():
        _dtypes.check_float32(*np.asarray(value, object)[are_large])
    return _interfaces.borrow_numpy(values)


def _converted(
    source: NDArray, owner: object, device: Context | None, dtype: _dtypes.DType | None, copy: bool | None
) -> NDArray:
    """`source`, which was imported from `owner`, or a copy if one is asked for or needed."""
    device = device or source.context
    is_cast = dtype is not None and dtype is not source._dtype
    if not copy and not is_cast:
        if device == source.context:
            return source
        if device == Context("cpu") and source.stype == "default" and _interfaces.is_host_accessible(source):
            return _native.from_dlpack(source.__dlpack__(max_version=_dlpack.VERSION, dl_device=(kDLCPU, 0)))
    dtype = dtype or source._dtype
    if copy is False:
        raise CopyRequiredError(
            f"copy is False, but {source._dtype.name} on {source.context} is not {dtype.name} on {device}"
        )
    with ForeignArguments() as foreign:
        foreign.add(source, owner)
        if source.stype == "default":
            return source._copy(device.device_typeid, device.device_id, dtype.flag)
        return source.astype(dtype.name).as_in_context(device) if is_cast else source.copyto(device)


def to_dlpack_for_read(data: NDArray) -> Any:
    """Waits for earlier writes, and returns an unversioned capsule. A read-only array is copied."""
    return data.to_dlpack_for_read()


def to_dlpack_for_write(data: NDArray) -> Any:
    """Waits for earlier reads and writes, and returns an unversioned capsule."""
    return data.to_dlpack_for_write()
