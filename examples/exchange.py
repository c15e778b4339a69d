"""Passes a non-contiguous NumPy array through libmxbridge.so to JAX and back, with plain ctypes.

It needs NumPy and JAX. $MXBRIDGE_LIBRARY names the library.
"""

import ctypes
import gc
import os
import weakref
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np

# A DLPack tensor travels in a capsule, which its consumer renames. A capsule does not copy its name.
PLAIN, PLAIN_USED = b"dltensor", b"used_dltensor"
VERSIONED, VERSIONED_USED = b"dltensor_versioned", b"used_dltensor_versioned"


def python_api(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


new_capsule = python_api("PyCapsule_New", ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
capsule_name = python_api("PyCapsule_GetName", ctypes.c_char_p, ctypes.py_object)
capsule_pointer = python_api("PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
rename_capsule = python_api("PyCapsule_SetName", ctypes.c_int, ctypes.py_object, ctypes.c_char_p)


class Library:
    """The shared library, with failed calls turned into exceptions."""

    def __init__(self, path: str | Path) -> None:
        self.dll = ctypes.CDLL(str(path))
        self.dll.MXGetLastError.restype = ctypes.c_char_p

    def call(self, function: str, *arguments: Any) -> None:
        if self.dll[function](*arguments) != 0:
            raise RuntimeError(self.dll.MXGetLastError().decode())

    def live_handles(self) -> int:
        count = ctypes.c_uint64()
        self.call("MXGetLiveHandleCount", ctypes.byref(count))
        return count.value


class Array:
    """An NDArrayHandle that shares a tensor's memory, and is itself a DLPack producer."""

    def __init__(self, library: Library, tensor: Any) -> None:
        self.library, self.handle = library, ctypes.c_void_p()
        capsule = tensor.__dlpack__(max_version=(1, 0))
        name = capsule_name(capsule)
        function = "MXNDArrayFromDLPackVersioned" if name == VERSIONED else "MXNDArrayFromDLPack"
        pointer = ctypes.c_void_p(capsule_pointer(capsule, name))
        library.call(function, pointer, ctypes.c_bool(False), ctypes.byref(self.handle))
        # Only now is the tensor ours: after a failure, the capsule still releases it.
        rename_capsule(capsule, VERSIONED_USED if name == VERSIONED else PLAIN_USED)
        weakref.finalize(self, library.call, "MXNDArrayFree", self.handle)

    def call(self, function: str, *arguments: Any) -> None:
        self.library.call(function, self.handle, *arguments)

    def __dlpack_device__(self) -> tuple[int, int]:
        return (1, 0)

    def __dlpack__(self, *, max_version: tuple[int, int] | None = None, **_: Any) -> Any:
        versioned = max_version is not None and max_version[0] >= 1
        pointer = ctypes.c_void_p()
        self.call("MXNDArrayWaitToWrite")
        self.call("MXNDArrayToDLPackVersioned" if versioned else "MXNDArrayToDLPack", ctypes.byref(pointer))
        # The library's destructor frees a tensor that no consumer takes, and keeps the consumer's exception.
        return new_capsule(pointer, VERSIONED if versioned else PLAIN, self.library.dll.MXDLPackCapsuleDestructor)


def aligned_matrix(rows: int, columns: int) -> np.ndarray:
    """A float32 matrix of 0, 1, 2 and so on. JAX copies memory that is not aligned to 64 bytes."""
    size = rows * columns
    block = np.empty(size + 16, np.float32)
    start = -block.ctypes.data % 64 // 4
    block[start : start + size] = np.arange(size)
    return block[start : start + size].reshape(rows, columns)


def main() -> None:
    default = Path(__file__).parent.parent / "target/release/libmxbridge.so"
    library = Library(os.environ.get("MXBRIDGE_LIBRARY", default))

    source = aligned_matrix(2, 3).T
    releases: list[str] = []
    weakref.finalize(source, releases.append, "released")
    print(f"A transposed NumPy array, strides {source.strides}:\n{source}\n")

    in_jax = jnp.from_dlpack(Array(library, source))
    returned = Array(library, in_jax)
    back = np.from_dlpack(returned)
    addresses = {
        "NumPy": source.ctypes.data,
        "-> mxbridge -> JAX": in_jax.unsafe_buffer_pointer(),
        "-> mxbridge -> NumPy": back.ctypes.data,
    }
    for stage, address in addresses.items():
        print(f"{stage:22}data at {address:#x}")
    assert len(set(addresses.values())) == 1 and back.strides == source.strides

    source[2, 0] = 99
    print(f"\nAfter source[2, 0] = 99, JAX sees {in_jax[2, 0]} and the returned array {back[2, 0]}.")
    assert in_jax[2, 0] == back[2, 0] == 99

    returned.__dlpack__()  # A capsule that nobody consumes gives its tensor back.
    del source, in_jax, returned
    gc.collect()
    print(f"With only the returned array left, the owner was released {len(releases)} times.")
    assert not releases

    del back
    gc.collect()
    print(f"With that gone too: {len(releases)} release, {library.live_handles()} live handles.")
    assert len(releases) == 1 and library.live_handles() == 0


if __name__ == "__main__":
    main()
