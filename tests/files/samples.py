"""Arrays to put in files, and hand-built files."""

import io
import struct
import warnings
import zipfile

import mxbridge as mx
import numpy as np
import pytest
from mxbridge.recordio import MXIndexedRecordIO, MXRecordIO

NUMPY_DTYPES = [
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "complex64", "complex128"),
]
MATRIX = np.array([[0, 1.5, 0], [0, 0, 0], [2, 0, 3]], "float32")
RECORDS = {key: bytes([key]) * size for key, size in [(7, 5), (3, 0), (12, 40_000), (5, 300)]}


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


def written(save, *arguments, **keywords):
    file = io.BytesIO()
    save(file, *arguments, **keywords)
    return file.getvalue()


def npy(shape, data=b"", descr="'<f4'"):
    return npy_file(f"{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, }}", data)


def zipped(*members, method=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with warnings.catch_warnings(), zipfile.ZipFile(file, "w", method) as archive:
        warnings.simplefilter("ignore")
        for member in members:
            archive.writestr(*member)
    return file.getvalue()


def safetensors_file(header, data=b""):
    return struct.pack("<Q", len(header)) + header.encode() + data


def write_records(records, path="a.rec"):
    with MXRecordIO(path, "w") as writer:
        for record in records:
            writer.write(record)


def write_indexed(records, stem="a", **options):
    """Writes a dict of records by key."""
    with MXIndexedRecordIO(f"{stem}.idx", f"{stem}.rec", "w", **options) as writer:
        for key, record in records.items():
            writer.write_idx(key, record)


def open_indexed(**options):
    return MXIndexedRecordIO("a.idx", "a.rec", "r", **options)


def read_indexed(**options):
    with open_indexed(**options) as records:
        return dict(zip(records.keys, records, strict=True))
