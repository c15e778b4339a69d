"""mxbridge from Python, through cffi and without the mxbridge package.

PKG_CONFIG_PATH=$PREFIX/lib/pkgconfig python main.py
"""

import array
import atexit
import queue
import re
import shlex
import subprocess
import threading
from collections.abc import Callable
from typing import Any

import cffi

# Large enough that operators are queued, so that a deleter can fall to one of mxbridge's threads.
LENGTH = 1 << 20


def output_of(*command: str, source: str = "") -> str:
    return subprocess.run(command, input=source, stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def declarations() -> str:
    """The installed headers, preprocessed. Of their macros, cffi takes those that are plain numbers."""
    flags = shlex.split(output_of("pkg-config", "--cflags", "mxbridge"))
    source = "#include <mxnet/c_api.h>\n#include <mxbridge/dlpack.h>\n"
    text = output_of("cc", "-E", "-P", "-dD", "-std=c99", "-DMXBRIDGE_NO_INCLUDES", *flags, "-", source=source)
    return re.sub(r"(?m)^#(?!define DLPACK_\w+ \d+$).*", "", text)


ffi = cffi.FFI()
ffi.cdef(declarations())
(libdir,) = shlex.split(output_of("pkg-config", "--variable=libdir", "mxbridge"))
mx: Any = ffi.dlopen(f"{libdir}/libmxbridge.so.0")
# This ends mxbridge's threads while the interpreter can still run a deleter for them.
atexit.register(mx.MXNotifyShutdown)


class Error(Exception):
    def __init__(self, kind: int, message: str) -> None:
        super().__init__(message)
        self.kind = kind


def check(status: int) -> None:
    """The last error is the thread's, so it is copied at once, before an `await` lets another task fail."""
    if status != 0:
        message: Any = ffi.string(mx.MXGetLastError())
        raise Error(mx.MXGetLastErrorKind(), message.decode())


def result_of(function: Callable[..., int], *arguments: object, of_type: str = "void *") -> Any:
    """Calls a function whose last argument receives its result."""
    out = ffi.new(f"{of_type} *")
    check(function(*arguments, out))
    return out[0]


# What must stay alive for each loan, by the address that its manager_ctx holds.
loans: dict[Any, tuple[Any, Callable[[], None]]] = {}


def end_loan(tensor: Any) -> None:
    """It may be called on any thread. cffi takes the GIL for it, and holds none while mxbridge waits."""
    memory, release = loans.pop(tensor.manager_ctx)
    ffi.release(memory)
    release()


# Global, because a callback dies with its Python object.
deleter = ffi.callback("void(DLManagedTensorVersioned *)", end_loan)


def lend(values: "array.array[float]", release: Callable[[], None] = lambda: None) -> Any:
    """An array over `values`, which cannot be resized until `release` is called."""
    memory, ticket = ffi.from_buffer("float[]", values), ffi.new("char *")
    shape = ffi.new("int64_t[]", [len(values)])
    view = {
        "data": memory,
        "device": [mx.kDLCPU, 0],
        "ndim": 1,
        "dtype": [mx.kDLFloat, 32, 1],
        "shape": shape,
    }
    version = [mx.DLPACK_MAJOR_VERSION, mx.DLPACK_MINOR_VERSION]
    tensor = ffi.new("DLManagedTensorVersioned *", [version, ticket, deleter, 0, view])
    loans[ticket] = memory, release
    try:
        # With transient_handle, the struct and the shape may be collected as soon as this returns.
        return result_of(mx.MXNDArrayFromDLPackVersioned, tensor, True)
    except Error:
        end_loan(tensor)
        raise


def times(source: Any, scalar: float) -> Any:
    operator = result_of(mx.NNGetOpHandle, b"_mul_scalar")
    key, value = ffi.new("char[]", b"scalar"), ffi.new("char[]", repr(scalar).encode())
    count, outputs = ffi.new("int *"), ffi.new("NDArrayHandle **")
    check(mx.MXImperativeInvoke(operator, 1, [source], count, outputs, 1, [key], [value], ffi.NULL))
    return outputs[0][0]


def main() -> None:
    releases: queue.SimpleQueue[int] = queue.SimpleQueue()
    lent = lend(array.array("f", [10]) * LENGTH, lambda: releases.put(threading.get_ident()))
    doubled = times(lent, 2)
    check(mx.MXNDArrayFree(lent))
    print("the deleter ran on", "this" if releases.get() == threading.get_ident() else "another", "thread")

    store, result = result_of(mx.MXKVStoreCreate, b"local"), lend(array.array("f", [2]) * LENGTH)
    check(mx.MXKVStoreInit(store, 1, [7], [doubled]))
    check(mx.MXKVStorePush(store, 3, [7, 7, 7], [doubled, doubled, result], 0))
    check(mx.MXKVStorePull(store, 1, [7], [result], 0))

    check(mx.MXNDArrayWaitToRead(result))  # An export does not wait for queued work.
    exported: Any = ffi.cast("DLManagedTensorVersioned *", result_of(mx.MXNDArrayToDLPackVersioned, result))
    check(mx.MXNDArrayFree(result))
    view = exported.dl_tensor
    values = ffi.cast("float *", view.data + view.byte_offset)
    print(f"pulled {view.shape[0]} values, from {values[0]:g} to {values[LENGTH - 1]:g}")
    exported.deleter(exported)

    try:
        check(mx.MXKVStorePull(store, 1, [8], [doubled], 0))
    except Error as error:
        assert error.kind == mx.MXErrorKind_Key
        print("error:", error)

    check(mx.MXNDArrayFree(doubled))
    check(mx.MXKVStoreFree(store))
    check(mx.MXNDArrayWaitAll())
    assert not loans
    print("live handles:", result_of(mx.MXGetLiveHandleCount, of_type="uint64_t"))


if __name__ == "__main__":
    main()
