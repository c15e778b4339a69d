"""What DLPack cannot say about the arrays of particular libraries. None of them is imported here."""

from __future__ import annotations

import sys

from mxbridge import _native
from mxbridge._native import LEGACY_STREAM
from mxbridge.errors import CopyRequiredError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The packages whose arrays must never change, although their capsules may not say so.
_IMMUTABLE = frozenset(("jax", "jaxlib", "pyarrow", "tensorflow"))

# Caches `is_immutable_deleter`, whose look-up takes longer than importing a tensor.
# `functools.lru_cache` would slow the package's own import.
_deleters: dict[int, bool] = {}
_MAX_DELETERS = 256

# CuPy's streams that were capturing when an array was imported from them.
_kept_streams: dict[int, object] = {}


def packages_of(value: object) -> set[str]:
    """The top-level packages of the value's class and of its bases."""
    return {str(ancestor.__module__).partition(".")[0] for ancestor in type(value).__mro__}


def is_immutable(producer: object) -> bool:
    return not _IMMUTABLE.isdisjoint(packages_of(producer))


def is_immutable_deleter(address: int) -> bool:
    """Whether a deleter's code is in an immutable package. This finds such arrays behind bare capsules and wrappers."""
    found = _deleters.get(address)
    if found is None:
        if len(_deleters) >= _MAX_DELETERS:
            _deleters.clear()
        # A package's libraries lie in its own folder or, as TensorFlow's do, in `python` below that.
        folder = _native.library_at(address).rpartition("/")[0].removesuffix("/python")
        found = _deleters[address] = folder.rpartition("/")[2] in _IMMUTABLE
    return found


def is_instance(value: object, module: str, class_name: str) -> bool:
    """`isinstance` without an import. It is False if the class does not exist yet, as while its module is loading."""
    return isinstance(value, getattr(sys.modules.get(module), class_name, ()))


def is_torch(value: object) -> bool:
    return is_instance(value, "torch", "Tensor")


def _as_plain_tensors() -> Any:
    """A block in which PyTorch treats subclasses as tensors. Outside it, its read-only wrapper refuses methods."""
    return sys.modules["torch"]._C.DisableTorchFunctionSubclass()


def is_sparse_tensor(tensor: Any) -> bool:
    with _as_plain_tensors():
        return bool(tensor.layout != sys.modules["torch"].strided)


def detached(tensor: Any) -> Any:
    with _as_plain_tensors():
        return tensor.detach() if tensor.requires_grad else tensor


def increment_version(tensor: Any) -> None:
    """Makes autograd refuse a backward pass that needs the values which the tensor had before."""
    # PyTorch has had the function since 2.1.
    increment = getattr(sys.modules["torch"].autograd.graph, "increment_version", None)
    if increment is not None and not tensor.is_inference():
        increment(tensor)


def with_stored_values(tensor: Any, *, may_copy: bool, takes_conjugate: bool) -> Any:
    """A PyTorch tensor whose memory holds its values: the same one, or a copy of a lazily negated or conjugated view.

    PyTorch refuses to export a conjugated view, and exports a negated view with the wrong sign.
    """
    with _as_plain_tensors():
        if tensor.requires_grad or not (tensor.is_neg() or (takes_conjugate and tensor.is_conj())):
            return tensor
        if not may_copy:
            raise CopyRequiredError(
                "copy is False, but the tensor is a lazily negated or conjugated view, whose memory does not hold "
                "its values; call resolve_neg() and resolve_conj() on it"
            )
        return tensor.resolve_neg().resolve_conj()


def current_stream_of(producer: object, device_id: int) -> int | None:
    """The current stream of the producer's library on a GPU, or None if it cannot be asked."""
    stream = _native.producer_stream(producer, device_id)
    if stream is None and is_torch(producer):
        stream = sys.modules["torch"].cuda.current_stream(device_id).cuda_stream
    elif stream is None and "cupy" in packages_of(producer):
        stream = sys.modules["cupy"].cuda.get_current_stream(device_id).ptr
    elif stream is None and "tvm_ffi" in packages_of(producer):  # Its `__dlpack__` ignores the stream that it is given.
        tvm_ffi = sys.modules["tvm_ffi"]
        stream = tvm_ffi.get_raw_stream(tvm_ffi.device("cuda", device_id))
    return None if stream is None else stream or LEGACY_STREAM


def keep_current_stream(producer: object, device_id: int) -> bool:
    """Keeps the stream of `current_stream_of` from ever being destroyed, and returns whether that was possible."""
    if "cupy" in packages_of(producer):
        stream = sys.modules["cupy"].cuda.get_current_stream(device_id)
        _kept_streams[stream.ptr] = stream
        return True
    return is_torch(producer)  # PyTorch never destroys a stream.


def next_stream_of(producer: object, device_id: int) -> int | None:
    """The stream on which the producer's next use of its GPU array goes, or None if that is unknown."""
    stream = current_stream_of(producer, device_id) or getattr(producer, "__cuda_array_interface__", {}).get("stream")
    # Numba names no stream for an array on its default stream.
    return stream or (LEGACY_STREAM if "numba" in packages_of(producer) else None)
