"""Round trips between `mx.np` and PyTorch or CuPy, on the stand-in for MXNet 2.0.

MXNet's frontend needs a Python and a NumPy that a GPU machine seldom has. So `Array` makes the C calls that its
`mx.np.ndarray` makes: packed functions, `MXGetCurrentStream`, `MXPushStreamDep`, and unversioned DLPack.
"""

import ctypes
import sys
from collections.abc import Callable
from ctypes import byref, c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p, py_object, pythonapi
from functools import partial
from pathlib import Path
from typing import Any

import checks
from peers import SIZE, CuPy, Peer, Torch

LIBRARY = ctypes.CDLL(str(Path(__file__).parent.parent / "mxnet2/libmxnet.so"))
LIBRARY.MXGetLastError.restype = c_char_p
pythonapi.PyCapsule_New.restype, pythonapi.PyCapsule_GetPointer.restype = py_object, c_void_p
FRESH, USED = b"dltensor", b"used_dltensor"
INTEGER, REAL, NONE, TEXT, ARGUMENT, ARRAY = 0, 2, 4, 8, 10, 11


class Value(ctypes.Union):
    _fields_ = (("integer", c_int64), ("real", c_double), ("text", c_char_p), ("handle", c_void_p))


def call(function: str, *arguments: object) -> None:
    assert LIBRARY[function](*arguments) == 0, LIBRARY.MXGetLastError()


def packed(name: str, *arguments: Any) -> "Array":
    def encoded(argument: Any) -> tuple[Value, int]:
        if isinstance(argument, Array):
            return Value(handle=argument.handle), ARRAY
        if isinstance(argument, str):
            return Value(text=argument.encode()), TEXT
        if isinstance(argument, float):
            return Value(real=argument), REAL
        return Value(integer=argument or 0), NONE if argument is None else INTEGER

    function, result, code, count = c_void_p(), Value(), c_int(), len(arguments)
    values, codes = zip(*map(encoded, arguments), strict=True)
    call("MXNetFuncGetGlobal", name.encode(), byref(function))
    call(
        "MXNetFuncCall", function, (Value * count)(*values), (c_int * count)(*codes), count, byref(result), byref(code)
    )
    given: Array = arguments[result.integer] if code.value == ARGUMENT else Array(c_void_p(result.handle))
    return given


class Array:
    def __init__(self, handle: c_void_p) -> None:
        self.handle = handle

    def __del__(self) -> None:
        call("MXNDArrayFree", self.handle)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 2, 0

    def __dlpack__(self, stream: int | None = None, **_newer: object) -> Any:
        tensor = c_void_p()
        if stream not in (None, -1):
            call("MXPushStreamDep", self.handle, c_int64(stream))
        # The frontend also waits on the host here. Without that, only MXPushStreamDep orders the consumer.
        call("MXNDArrayToDLPack", self.handle, byref(tensor))
        return pythonapi.PyCapsule_New(tensor, FRESH, None)

    def is_all(self, value: float) -> bool:
        equal = packed("_npi.all", packed("_npi.equal", self, value, None), None, 0, None)
        answer = ctypes.c_bool()
        call("MXNDArraySyncCopyToCPU", equal.handle, byref(answer), c_size_t(1))
        return answer.value


def from_dlpack(tensor: Any) -> Array:
    stream, handle = c_int(), c_void_p()
    call("MXGetCurrentStream", 0, byref(stream))
    capsule = py_object(tensor.__dlpack__(stream=stream.value))
    call("MXNDArrayFromDLPack", c_void_p(pythonapi.PyCapsule_GetPointer(capsule, FRESH)), False, byref(handle))
    pythonapi.PyCapsule_SetName(capsule, USED)
    return Array(handle)


def their_tensor_comes_back_with_our_change(peer: Peer) -> None:
    with peer.on(peer.new_stream()):
        tensor = peer.full(5)
        peer.stall()
        tensor += 1
        array = from_dlpack(tensor)
    assert packed("_npi.multiply", array, 10, array) is array
    with peer.on(peer.new_stream()):
        again = peer.from_dlpack(array)
        again += 1
        assert peer.values(again) == peer.values(tensor) == {61}


def our_result_comes_back_with_their_change(peer: Peer) -> None:
    fives = packed("_npi.full", SIZE, "float32", 5, "gpu(0)", None)
    # The peer's default stream is ours too, so this holds up the addition.
    peer.stall()
    array = packed("_npi.add", fives, 1, None)
    with peer.on(peer.new_stream()):
        tensor = peer.from_dlpack(array)
        tensor *= 10
        again = from_dlpack(tensor)
    packed("_npi.add", again, 1.5, again)
    assert again.is_all(61.5) and array.is_all(61.5) and not fives.is_all(6)


def twice(check: Callable[[Peer], None], make_peer: Callable[[], Peer]) -> None:
    """The first run loads the kernels, which waits for the whole device, and so would hide a missing wait."""
    for _ in range(2):
        check(make_peer())


CHECKS: dict[str, Callable[[], object]] = {
    f"{check.__name__}_with_{peer.__name__.lower()}": partial(twice, check, peer)
    for peer in (Torch, CuPy)
    for check in (their_tensor_comes_back_with_our_change, our_result_comes_back_with_their_change)
}

if __name__ == "__main__":
    checks.main(CHECKS, sys.argv[1:])
