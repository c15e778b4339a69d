"""Orders other libraries' arrays that are passed straight to one call, so that their owners may use them after it."""

from __future__ import annotations

from mxbridge import _native, _producers
from mxbridge.errors import MXNetNotImplementedError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypeVar

    from mxbridge._ndarray import NDArray

    _Array = TypeVar("_Array", bound=NDArray)


class ForeignArguments:
    """A `with` block around a call. At its end, each owner's next use of its array is ordered after the call's work.

    The owner's stream waits if we can learn which stream that is. Otherwise the host waits.
    """

    def __init__(self) -> None:
        self._streams: list[tuple[NDArray, int | None]] = []

    def add(self, array: _Array, owner: object) -> _Array:
        """Records that `array` was imported from `owner`, unless the owner is an NDArray. Returns `array`."""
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

    def __enter__(self) -> ForeignArguments:
        return self

    def __exit__(self, *_: object) -> None:
        failure = None
        for array, stream in self._streams:
            # One array's failure must not leave the other arrays unordered.
            try:
                if stream is None:
                    array.wait_to_write()
                else:
                    array._order_consumer(stream)
            except Exception as error:
                failure = failure or error
        if failure is not None:
            raise failure
