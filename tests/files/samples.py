"""Arrays to put in files, and hand-built files."""

import struct

import mxbridge as mx
import numpy as np
import pytest

NUMPY_DTYPES = [
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "complex64", "complex128"),
]
MATRIX = np.array([[0, 1.5, 0], [0, 0, 0], [2, 0, 3]], "float32")


def values(dtype, shape=(2, 3)):
    """Elements that differ, and whose bytes are no palindrome."""
    numbers = np.random.default_rng(0).integers(0, 120, shape)
    return np.asarray(numbers % 2 if dtype == "bool" else numbers + 1j if "complex" in dtype else numbers, dtype)


def sparse(stype, dense=MATRIX):
    return mx.array(dense).tostype(stype)


def assert_same(found, expected):
    """For arrays of any library, or for lists or dicts of them."""
    if isinstance(expected, dict):
        assert sorted(found) == sorted(expected)
        for name in expected:
            assert_same(found[name], expected[name])
    elif isinstance(expected, list):
        assert isinstance(found, list)
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    else:
        if isinstance(found, mx.NDArray) and isinstance(expected, mx.NDArray):
            assert found.stype == expected.stype
        np.testing.assert_array_equal(np.asarray(found), np.asarray(expected), strict=True)


def assert_raises(error, words, call, *arguments):
    with pytest.raises(error, match=words):
        call(*arguments)


def params_file(arrays, names=()):
    """Frames encoded arrays as a .params file."""
    listed = b"".join(struct.pack("<Q", len(name)) + name for name in names)
    return struct.pack("<3Q", 0x112, 0, len(arrays)) + b"".join(arrays) + struct.pack("<Q", len(names)) + listed


def encoded(array, generation, device=(1, 0)):
    """A float32 array as each generation of MXNet wrote it. Generation 0 is the untagged one."""
    opening = [b"", b"\xc8\xfa\x93\xf9", b"\xc9\xfa\x93\xf9\0\0\0\0", b"\xca\xfa\x93\xf9\0\0\0\0"][generation]
    shape = struct.pack(f"<i{array.ndim}{'q' if generation else 'I'}", array.ndim, *array.shape)
    return opening + shape + struct.pack("<3i", *device, 0) + array.tobytes()


def npy_file(header, data=b""):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header) + 1) + header.encode() + b"\n" + data
