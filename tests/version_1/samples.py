"""What the files in `data/` hold.

Version 0.1.0 wrote them, except `store.safetensors` and `table.safetensors`. Those are checkpoints, which came later,
in version 1 of their format. Users have such files, so never write these again: add new ones beside them.
"""

import math
from pathlib import Path

import ml_dtypes
import mxbridge as mx
import numpy as np

DATA = Path(__file__).with_name("data")

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
MXNET_DTYPES = ["bool", *INTEGERS, "float16", "bfloat16", "float32", "float64"]
COMMON_FLOAT8 = [f"float8_{name}" for name in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")]
OTHER_FLOAT8 = [f"float8_{name}" for name in ("e3m4", "e4m3", "e4m3b11fnuz")]


def dense(dtype, shape=(3,)):
    """An array whose bytes count in steps of 37, so that a byte in the wrong place shows."""
    dtype = np.dtype(getattr(ml_dtypes, dtype, dtype))
    content = (np.arange(1, 1 + math.prod(shape) * dtype.itemsize) * 37).astype("uint8")
    return (content % 2 if dtype.kind == "b" else content).view(dtype).reshape(shape)


def by_dtype(*dtypes):
    return {dtype: dense(dtype) for dtype in dtypes}


def row_sparse(dtype):
    return {"shape": (10**10, 2), "data": dense(dtype, (2, 2)), "indices": np.array([1, 10**10 - 1])}


def csr(dtype):
    return {"shape": (3, 4), "data": dense(dtype), "indices": np.array([0, 3, 1]), "indptr": np.array([0, 2, 2, 3])}


def described(value):
    """Plain values for an array, for a dict of a sparse array's parts, or for a list or dict of those."""
    if isinstance(value, mx.sparse.BaseSparseNDArray):
        parts = ["shape", "data", "indices", *(["indptr"] if value.stype == "csr" else [])]
        value = {part: getattr(value, part) for part in parts}
    if isinstance(value, mx.NDArray):
        value = None if value.stype == "undefined" else value.asnumpy()
    if isinstance(value, np.ndarray):
        return value.dtype.name, value.shape, value.tobytes()
    if isinstance(value, dict):
        return [(name, described(item)) for name, item in value.items()]
    return [described(item) for item in value] if isinstance(value, list) else value


SHAPES = {
    "arg:scalar": dense("float64", ()),
    "aux:empty": dense("int32", (0, 2)),
    "é/5 axes": dense("uint8", (1, 2, 1, 3, 2)),
}
SPARSE = {
    "rows": row_sparse("float16"),
    "matrix": csr("float64"),
    "no rows": {"shape": (4, 2), "data": dense("float32", (0, 2)), "indices": np.array([], "int64")},
    "dense": dense("int8"),
}
UNNAMED = [dense("float32", (2, 3)), dense("int64")]

# What `load` gives for each file. None stands for a none array.
ARRAY_FILES = {
    "dtypes.params": by_dtype(*MXNET_DTYPES),
    "dtypes.npz": by_dtype(*MXNET_DTYPES, "complex64", "complex128"),
    "dtypes.safetensors": by_dtype(*MXNET_DTYPES, "complex64", *COMMON_FLOAT8),
    "shapes.params": SHAPES,
    "shapes.npz": SHAPES,
    "shapes.safetensors": SHAPES,
    "sparse.params": SPARSE,
    "sparse.npz": SPARSE,
    "unnamed_csr.npz": {"": csr("float32")},
    "unnamed.params": [*UNNAMED, None],
    "unnamed.npz": {"arr_0": UNNAMED[0], "arr_1": UNNAMED[1]},
    "unnamed.safetensors": {"arr_0": UNNAMED[0], "arr_1": UNNAMED[1]},
    "nothing.params": [],
    "matrix.npy": [dense("float32", (2, 3))],
    "scalar.npy": [dense("complex128", ())],
    "bfloat16.npy": [dense("bfloat16")],
    # Each array was saved from the device that it is named for.
    "devices.params": dict.fromkeys(["cpu(3)", "cpu_pinned(0)", "cpu_shared(0)", "gpu(1)"], dense("float32")),
}
PICKLED_ARRAYS = by_dtype(*MXNET_DTYPES, "complex64", "complex128", *COMMON_FLOAT8, *OTHER_FLOAT8) | SHAPES

MAGIC = bytes.fromhex("0a23d7ce")
# The last three hold the magic number at a multiple of 4, and so were written in several pieces.
RECORDS = [b"", b"a", b"ab" + MAGIC, MAGIC, b"head" + MAGIC + b"tail!", MAGIC * 2 + b"body" + MAGIC]
# For each key of `indexed.rec`, the label, the two ids and the bytes after them.
LABELLED = {7: (2.5, 7, 0, b"seven"), -1: ([1.0, -2.0, 0.5], 2**64 - 1, 9, b""), 2**40: (0.0, 3, 2**63, MAGIC + b"x")}
NAMED_RECORDS = {"cat": b"purr", "é b": MAGIC}
