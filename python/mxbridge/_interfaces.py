"""NumPy's and Numba's array interfaces, in both directions: dictionaries that describe memory by address."""

from __future__ import annotations

from mxbridge import _dtypes, _native
from mxbridge._constants import kDLCPU, kDLCUDA
from mxbridge._native import LEGACY_STREAM
from mxbridge.errors import CopyRequiredError, MXNetBufferError, MXNetTypeError, MXNetValueError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

    import numpy as np

    from mxbridge._ndarray import NDArray


def is_host_accessible(array: NDArray) -> bool:
    return array.__dlpack_device__()[0] != kDLCUDA


def _describe(array: NDArray, typestr: str) -> dict[str, Any]:
    size = array._dtype.bits // 8
    return {
        "version": 3,
        "data": (array._address(), array.read_only),
        "shape": array.shape,
        "strides": tuple(stride * size for stride in array.strides),
        "typestr": typestr,
    }


class _HostMemory:
    """The base of a NumPy array over an NDArray's memory. Unlike DLPack, it works for NumPy 1.x and ml_dtypes."""

    def __init__(self, array: NDArray) -> None:
        self.array = array
        self.__array_interface__ = _describe(array, f"|V{array._dtype.bits // 8}")


def numpy_view(array: NDArray) -> np.ndarray[Any, Any]:
    import numpy as np

    dtype = array._dtype.numpy()
    if array.size == 0:
        return array.asnumpy()  # NumPy takes a NULL address for a request to allocate.
    if array.read_only:
        array.wait_to_read()
    else:
        array.wait_to_write()
    return np.asarray(_HostMemory(array)).view(dtype)


def cuda_interface(array: NDArray) -> dict[str, Any]:
    # The errors are AttributeErrors because consumers probe with `hasattr`.
    if array.context.device_type != "gpu" or array.stype != "default":
        raise AttributeError("only a dense array on a GPU has __cuda_array_interface__")
    dtype = array._dtype.find_numpy()
    if dtype is None or dtype.isbuiltin != 1:
        raise AttributeError(f"__cuda_array_interface__ cannot describe {array._dtype.name}; use DLPack")
    # The interface's stream must outlive the array, and only the legacy default stream is sure to.
    array.__dlpack__(stream=LEGACY_STREAM, max_version=(1, 0))
    return {**_describe(array, dtype.str), "stream": LEGACY_STREAM}


def why_unshareable(dtype: np.dtype[Any], shape: Sequence[int], strides: Sequence[int] | None) -> str | None:
    """The reason why an NDArray cannot share such memory, or None if it can. `strides` count bytes."""
    if not dtype.isnative:
        return f"dtype {dtype} has the other byte order, so only a copy will do"
    if any(extent > 1 and stride % (dtype.itemsize or 1) for extent, stride in zip(shape, strides or (), strict=False)):
        return f"strides {strides} are not whole {dtype} elements, so only a copy will do"
    return None


def _borrow(
    owner: object, interface: dict[str, Any], dtype: np.dtype[Any], device: tuple[int, int], **options: Any
) -> NDArray:
    ours, shape, strides = _dtypes.resolve(dtype), interface["shape"], interface.get("strides")
    if reason := why_unshareable(dtype, shape, strides):
        raise CopyRequiredError(reason)
    if strides is not None:
        strides = [stride // dtype.itemsize for stride in strides]
    address, read_only = interface["data"]
    data = (address or 0, bool(read_only))
    return _native.borrow_memory(owner, data, shape, strides, (ours.code, ours.bits), device, **options)


def borrow_numpy(array: np.ndarray[Any, Any], *, make_read_only: bool = False) -> NDArray:
    if hasattr(array, "mask"):
        raise MXNetTypeError("a masked array would lose its mask; pass its filled() or its data")
    return _borrow(array, array.__array_interface__, array.dtype, (kDLCPU, 0), make_read_only=make_read_only)


def borrow_cuda(owner: object, interface: dict[str, Any]) -> NDArray:
    import numpy as np

    from mxbridge import cuda

    if interface.get("mask") is not None:
        raise MXNetBufferError("the __cuda_array_interface__ has a mask, which an NDArray cannot hold")
    stream = interface.get("stream")
    if stream == 0:
        raise MXNetValueError("the __cuda_array_interface__ names stream 0, which its standard forbids")
    device = cuda._device_of_pointer(interface["data"][0])
    # Numba names no stream for an array on its default stream, even with a kernel queued there.
    stream = LEGACY_STREAM if stream is None else cuda._address(stream, "stream")
    return _borrow(owner, interface, np.dtype(interface["typestr"]), device, stream=stream)
