"""Other libraries' arrays that are passed straight to one call, and that their owners may change once it returns."""

from __future__ import annotations

from ctypes import c_int64, c_void_p

from mxbridge import _native, _producers
from mxbridge._library import declare
from mxbridge.errors import MXNetNotImplementedError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypeVar

    from mxbridge._ndarray import NDArray

    _Array = TypeVar("_Array", bound=NDArray)

_order_stream = declare("MXPushStreamDep64", c_void_p, c_int64)


class Loans:
    """A `with` block around a call. At its end, each owner's next use of its array is ordered after the call's work.

    The owner's stream does the waiting where we can learn which it is, and otherwise the host.
    """

    def __init__(self) -> None:
        self._streams: list[tuple[NDArray, int | None]] = []

    def add(self, array: _Array, owner: object) -> _Array:
        """Notes that `array` stands for `owner`, unless that is one of ours, and returns it."""
        if isinstance(owner, _native.Array):
            return array
        context, stream = array.context, None
        if context.device_type == "gpu":
            from mxbridge import cuda

            if _producers.is_immutable(owner):
                return array
            stream = _producers.next_stream_of(owner, context.device_id)
            if stream is not None and cuda._is_capturing(context.device_id, stream):
                raise MXNetNotImplementedError(
                    f"the {type(owner).__name__}'s stream is capturing a CUDA graph, and work of mxbridge's cannot be "
                    "part of one; do it before the capture, during which only hand-overs work"
                )
        self._streams.append((array, stream))
        return array

    def __enter__(self) -> Loans:
        return self

    def __exit__(self, *_: object) -> None:
        failure = None
        for array, stream in self._streams:
            # One array's failure must not leave the others under queued work.
            try:
                if stream is None:
                    array.wait_to_write()
                else:
                    _order_stream(array, stream)
            except Exception as error:
                failure = failure or error
        if failure is not None:
            raise failure
