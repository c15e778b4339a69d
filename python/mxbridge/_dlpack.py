"""The consumer's half of the array API's interchange protocol. The extension has shortcuts for the usual cases."""

from __future__ import annotations

from mxbridge import _native, _producers
from mxbridge._interfaces import DL_CPU, DL_CUDA, DL_MANAGED, DL_PINNED, LEGACY_STREAM, NO_STREAM, PER_THREAD_STREAM
from mxbridge.errors import CopyRequiredError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from mxbridge._ndarray import NDArray

_VERSION = (1, 1)


def is_capsule(value: object) -> bool:
    return type(value).__name__ == "PyCapsule"


def borrow(producer: Any, copy: bool | None, *, to_host: bool, takes_conjugate: bool) -> tuple[NDArray, bool]:
    """An array of a producer or a capsule, and whether it is a writable copy that nothing else has.

    `copy=True` may still give shared memory, for the caller to copy. With `to_host`, a producer on a device that
    we lack is asked to bring its array to the host. With `takes_conjugate`, a conjugate view of PyTorch's is copied,
    and not refused.
    """
    if (array := _native.borrow_directly(producer)) is not None:
        return array, False
    if is_capsule(producer):
        return _consume(producer, None, None)
    if _producers.is_torch(producer):
        producer = _producers.with_stored_values(producer, may_copy=copy is not False, takes_conjugate=takes_conjugate)
    ask_device = getattr(producer, "__dlpack_device__", None)
    kind, device_id = (DL_CPU, 0) if ask_device is None else ask_device()
    keywords: dict[str, object] = {}
    if to_host and kind not in (DL_CPU, DL_CUDA, DL_PINNED, DL_MANAGED):
        keywords["dl_device"] = (DL_CPU, 0)

    def ask(copy: bool | None) -> tuple[NDArray, bool]:
        wishes = keywords if copy is None else {**keywords, "copy": copy}
        if kind == DL_CUDA:
            array, is_copy = _borrow_on_gpu(producer, device_id, wishes)
        else:
            # NumPy can hold managed memory, and refuses any stream. With none, a producer orders the legacy one.
            stream = LEGACY_STREAM if kind == DL_MANAGED else NO_STREAM
            array, is_copy = _consume(_request(producer, wishes), producer, stream, is_pinned=kind == DL_PINNED)
        if is_copy and copy is False:
            raise CopyRequiredError(f"copy is False, but the {type(producer).__name__} gave a copy")
        return array, is_copy and not array.read_only

    if not copy:
        return ask(copy)
    # Our own copy is the better one on a GPU, where PyTorch does not order its copy and CuPy makes none, and of an
    # array whose copy would be immutable too.
    shares_first = kind in (DL_CUDA, DL_MANAGED) or _producers.is_torch(producer) or _producers.is_immutable(producer)
    try:
        return ask(None if shares_first else True)
    except BufferError:
        pass
    return ask(True if shares_first else None)


def _request(producer: Any, keywords: dict[str, object]) -> object:
    """Calls `__dlpack__`. A producer from before the 2023.12 standard takes only a stream, and never copies."""
    try:
        return producer.__dlpack__(max_version=_VERSION, **keywords)
    except TypeError:
        older = {name: value for name, value in keywords.items() if name != "copy"}
        return producer.__dlpack__(**older)


def _borrow_on_gpu(producer: Any, device_id: int, keywords: dict[str, object]) -> tuple[NDArray, bool]:
    from mxbridge import cuda

    # If we can follow the producer's stream ourselves, that also works while the stream is capturing a graph.
    stream = _producers.current_stream_of(producer, device_id)
    offered: int | None = NO_STREAM  # What the producer is told, while `stream` is where its work ends up.
    lasts = False
    if stream is not None:
        lasts = cuda._is_capturing(device_id, stream) and _producers.keep_current_stream(producer, device_id)
    else:
        stream = offered = cuda.current_stream(device_id)
        if stream == PER_THREAD_STREAM:  # Some producers refuse it.
            stream = offered = LEGACY_STREAM
        elif _producers.is_immutable(producer) and cuda._is_capturing(device_id, stream):
            # Such a library works on streams of its own, which a capture cannot wait for.
            stream, offered = LEGACY_STREAM, None
    # PyTorch needs the tensor's device to be current.
    with cuda._made_current(cuda._our_context(device_id)):
        capsule = _request(producer, {"stream": offered, **keywords})
    return _consume(capsule, producer, stream, stream_lasts=lasts)


def _consume(
    capsule: object, producer: object, stream: int | None, *, is_pinned: bool = False, stream_lasts: bool = False
) -> tuple[NDArray, bool]:
    """`stream` has the producer's work. A bare capsule names none, and must be ready on our current one."""
    (kind, device_id), address, is_copy, deleter = _native.describe_capsule(capsule)
    if stream is None or (stream == NO_STREAM and kind in (DL_CUDA, DL_MANAGED)):
        stream = _our_stream(kind, device_id, address)
    read_only = _producers.is_immutable(producer) or _producers.is_immutable_deleter(deleter)
    array = _native.import_capsule(capsule, stream, read_only=read_only, pinned=is_pinned, stream_lasts=stream_lasts)
    # A bare capsule's maker may have kept its copy.
    return array, is_copy and producer is not None


def _our_stream(kind: int, device_id: int, address: int) -> int:
    if kind not in (DL_CUDA, DL_PINNED, DL_MANAGED):
        return NO_STREAM
    from mxbridge import cuda

    return cuda.current_stream(device_id if kind == DL_CUDA else cuda._device_of(address)[1])
