"""The consumer's half of the array API's interchange protocol. The extension has fast paths for the usual cases."""

from __future__ import annotations

from mxbridge import _constants, _native, _producers
from mxbridge._constants import kDLCPU, kDLCUDA, kDLCUDAHost, kDLCUDAManaged
from mxbridge._native import LEGACY_STREAM, NO_STREAM, PER_THREAD_STREAM
from mxbridge.errors import CopyRequiredError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from mxbridge._ndarray import NDArray

# The version that the library's tensors follow. The header declares a later one.
VERSION = (_constants.DLPACK_MAJOR_VERSION, 1)


def is_capsule(value: object) -> bool:
    return type(value).__name__ == "PyCapsule"


def borrow(producer: Any, copy: bool | None, *, to_host: bool, takes_conjugate: bool) -> tuple[NDArray, bool]:
    """An array of a producer or a capsule, and whether it is a writable copy that nothing else refers to.

    `copy=True` may still give shared memory, for the caller to copy. With `to_host`, a producer on a device that
    we lack is asked to bring its array to the host. With `takes_conjugate`, a conjugate view of PyTorch's is copied,
    and not refused.
    """
    if (array := _native.import_fast(producer)) is not None:
        return array, False
    if is_capsule(producer):
        return _consume(producer, None, None)
    if _producers.is_torch(producer):
        producer = _producers.with_stored_values(producer, may_copy=copy is not False, takes_conjugate=takes_conjugate)
    get_device = getattr(producer, "__dlpack_device__", None)
    kind, device_id = (kDLCPU, 0) if get_device is None else get_device()
    keywords: dict[str, object] = {}
    if to_host and kind not in (kDLCPU, kDLCUDA, kDLCUDAHost, kDLCUDAManaged):
        keywords["dl_device"] = (kDLCPU, 0)

    def request(copy: bool | None) -> tuple[NDArray, bool]:
        options = keywords if copy is None else {**keywords, "copy": copy}
        if kind == kDLCUDA:
            array, is_copy = _borrow_on_gpu(producer, device_id, options)
        else:
            # NumPy can hold managed memory, and refuses any stream. Given no stream, a producer orders the legacy one.
            stream = LEGACY_STREAM if kind == kDLCUDAManaged else NO_STREAM
            array, is_copy = _consume(_request(producer, options), producer, stream, is_pinned=kind == kDLCUDAHost)
        if is_copy and copy is False:
            raise CopyRequiredError(f"copy is False, but the {type(producer).__name__} gave a copy")
        return array, is_copy and not array.read_only

    if not copy:
        return request(copy)
    # Sharing, and leaving the copy to our caller, is better in two cases. On a GPU, PyTorch does not order its copy and
    # CuPy makes none. And an immutable producer's copy would be immutable too.
    shares_first = (
        kind in (kDLCUDA, kDLCUDAManaged) or _producers.is_torch(producer) or _producers.is_immutable(producer)
    )
    try:
        return request(None if shares_first else True)
    except BufferError:
        pass
    return request(True if shares_first else None)


def _request(producer: Any, keywords: dict[str, object]) -> object:
    """Calls `__dlpack__`. A producer from before the 2023.12 standard takes only a stream, and never copies."""
    try:
        return producer.__dlpack__(max_version=VERSION, **keywords)
    except TypeError:
        older = {name: value for name, value in keywords.items() if name != "copy"}
        return producer.__dlpack__(**older)


def _borrow_on_gpu(producer: Any, device_id: int, keywords: dict[str, object]) -> tuple[NDArray, bool]:
    from mxbridge import cuda

    # Waiting for the producer's stream ourselves is preferred, because that also works during a graph capture.
    stream = _producers.current_stream_of(producer, device_id)
    offered: int | None = NO_STREAM  # The stream passed to `__dlpack__`. The producer's work ends up on `stream`.
    lasts = False
    if stream is not None:
        lasts = cuda._is_capturing(device_id, stream) and _producers.keep_current_stream(producer, device_id)
    else:
        stream = offered = cuda.current_stream(device_id)
        if stream == PER_THREAD_STREAM:  # Some producers refuse the per-thread stream.
            stream = offered = LEGACY_STREAM
        elif _producers.is_immutable(producer) and cuda._is_capturing(device_id, stream):
            # Such a library works on streams of its own, which a capture cannot wait for.
            stream, offered = LEGACY_STREAM, None
    # PyTorch needs the tensor's device to be current.
    with cuda._context_current(device_id):
        capsule = _request(producer, {"stream": offered, **keywords})
    return _consume(capsule, producer, stream, stream_lasts=lasts)


def _consume(
    capsule: object, producer: object, stream: int | None, *, is_pinned: bool = False, stream_lasts: bool = False
) -> tuple[NDArray, bool]:
    """Imports a capsule. `stream` has the producer's work. None, for a bare capsule, means our current stream."""
    (kind, device_id), address, is_copy, deleter = _native.describe_capsule(capsule)
    if stream is None or (stream == NO_STREAM and kind in (kDLCUDA, kDLCUDAManaged)):
        stream = _current_stream(kind, device_id, address)
    read_only = _producers.is_immutable(producer) or _producers.is_immutable_deleter(deleter)
    flags = read_only * _constants.MXImportFlag_ReadOnly | is_pinned * _constants.MXImportFlag_MayBePinned
    array = _native.import_capsule(capsule, stream, flags | stream_lasts * _constants.MXImportFlag_StreamLasts)
    # Whoever made a bare capsule may still refer to the copy in it.
    return array, is_copy and producer is not None


def _current_stream(kind: int, device_id: int, address: int) -> int:
    if kind not in (kDLCUDA, kDLCUDAHost, kDLCUDAManaged):
        return NO_STREAM
    from mxbridge import cuda

    return cuda.current_stream(device_id if kind == kDLCUDA else cuda._device_of_pointer(address)[1])
