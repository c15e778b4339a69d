"""Sparse arrays and a store through MXNet's C ABI, on mxbridge or on MXNet itself."""

from ctypes import CFUNCTYPE, byref, c_bool, c_int, c_int64, c_void_p

import numpy as np
from ops.client import CPU, DTYPES, Array, c_array

UPDATER = CFUNCTYPE(None, c_int, c_void_p, c_void_p, c_void_p)


def new_array(library, function, *arguments):
    handle = c_void_p()
    library.call(function, *arguments, byref(handle))
    return Array(library, handle.value)


def row_sparse(library, shape, dtype, rows=(), values=(), context=(CPU, 0)):
    """Builds the array as MXNet's frontends do."""
    described = (c_array(c_int64, shape), len(shape), *context, not len(rows), DTYPES.index(np.dtype(dtype)))
    aux = (
        1,
        c_array(c_int, [DTYPES.index(np.dtype("int64"))]),
        c_array(c_int, [1]),
        c_array(c_int64, [len(rows)]),
    )
    array = new_array(library, "MXNDArrayCreateSparseEx64", 1, *described, *aux)
    if len(rows):
        for number, part in [(-1, library.array(values)), (0, library.array(np.asarray(rows, "int64")))]:
            library.call("MXNDArraySyncCopyFromNDArray", array.handle, part.handle, number)
    return array


def densified(array):
    return array.library.invoke("cast_storage", array, stype="default").numpy()


def stored_rows(array):
    indices = new_array(array.library, "MXNDArrayGetAuxNDArray", array.handle, 0)
    return indices.numpy().tolist() if indices.shape not in [(), (0,)] else []


class Store:
    """Takes lists of (integer key, array)."""

    def __init__(self, library, kind="local"):
        self.library, self.handle = library, c_void_p()
        library.call("MXKVStoreCreate", kind.encode(), byref(self.handle))

    def __del__(self):
        self.library.raw.MXKVStoreFree(self.handle)

    def call(self, function, pairs, *rest):
        keys, arrays = zip(*pairs, strict=True)
        lists = c_array(c_int, keys), c_array(c_void_p, [array.handle for array in arrays])
        self.library.call(f"MXKVStore{function}", self.handle, len(keys), *lists, *rest)

    def init(self, pairs):
        self.call("Init", pairs)

    def push(self, pairs):
        self.call("Push", pairs, 0)

    def pull(self, pairs):
        self.call("PullWithSparse", pairs, 0, c_bool(False))

    def pull_rows(self, pairs, ids):
        self.call("PullRowSparse", pairs, c_array(c_void_p, [array.handle for array in ids]), 0)

    def accumulate(self):
        """Sets an updater that adds each sum to the stored value."""
        library = self.library

        def add(_key, pushed, stored, _argument):
            pushed, stored = Array(library, pushed), Array(library, stored)
            library.invoke("_copyto", library.invoke("elemwise_add", stored, pushed), out=stored)

        self.updater = UPDATER(add)
        library.call("MXKVStoreSetUpdater", self.handle, self.updater, None)
