"""Inputs for the programs, and a way to look at an error."""

from contextlib import contextmanager

import numpy as np
from mapped import mx

DTYPES = ["float32", "float64", "float16", "uint8", "int8", "int32", "int64"]


def counting(*shape, dtype="float32"):
    return mx.nd.array(np.arange(np.prod(shape)).reshape(shape), dtype=dtype)


def noise(*shape, dtype="float32"):
    return mx.nd.array(np.random.uniform(-3, 3, shape), dtype=dtype)


def rows(indices, shape, ctx=None):
    values = np.random.uniform(-3, 3, (len(indices), *shape[1:])).astype("float32")
    return mx.nd.sparse.row_sparse_array((values, indices), shape=shape, ctx=ctx)


@contextmanager
def legacy_shapes():
    """MXNet saves sparse arrays only in this mode, and 2.0 starts in the other."""
    with mx.util.np_array(False), mx.np_shape(False):
        yield


def error_of(action):
    """The exception that an action or a wait on its result raises. There must be one."""
    try:
        result = action()
        if isinstance(result, mx.nd.NDArray):
            result.wait_to_read()
    except Exception as error:
        return error
    raise AssertionError(f"no error, but {result!r}")


def raised(action):
    return type(error_of(action)).__name__
