"""Calls operators through MXNet's C ABI, on mxbridge or on MXNet itself."""

import ctypes
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_uint8, c_uint16, c_uint32, c_void_p

import ml_dtypes
import numpy as np

# In the order of MXNet's flags.
DTYPES = [np.dtype(code) for code in [*"fdeBibl?hHIL", ml_dtypes.bfloat16]]
CPU, GPU, PINNED = 1, 2, 3


class CallFailed(Exception):
    pass


class ManagedTensor(ctypes.Structure):
    _fields_ = [
        ("data", c_void_p),
        ("device_type", c_int),
        ("device_id", c_int),
        ("ndim", c_int),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_size_t),
        ("manager_ctx", c_void_p),
        ("deleter", c_void_p),
    ]


def c_array(item_type, items):
    return (item_type * len(items))(*items)


class Array:
    def __init__(self, library, handle, owner=None):
        self.library, self.handle, self.owner = library, c_void_p(handle), owner

    def __del__(self):
        if self.owner is not None:
            # Queued work may still use the memory that goes with the owner.
            self.library.raw.MXNDArrayWaitToWrite(self.handle)
        self.library.raw.MXNDArrayFree(self.handle)

    def _get(self, function, *outputs):
        self.library.call(function, self.handle, *map(byref, outputs))
        return outputs

    @property
    def shape(self):
        ndim, extents = self._get("MXNDArrayGetShape64", c_int(), POINTER(c_int64)())
        return tuple(extents[: ndim.value])

    @property
    def dtype(self):
        flag = self._get("MXNDArrayGetDType", c_int())[0].value
        return None if flag == -1 else DTYPES[flag]

    @property
    def context(self):
        return tuple(part.value for part in self._get("MXNDArrayGetContext", c_int(), c_int()))

    @property
    def address(self):
        return self._get("MXNDArrayGetData", c_void_p())[0].value

    @property
    def storage_type(self):
        return ["default", "row_sparse", "csr"][self._get("MXNDArrayGetStorageType", c_int())[0].value]

    def tostype(self, storage_type):
        return self.library.invoke("cast_storage", self, stype=storage_type)

    def wait(self):
        self.library.call("MXNDArrayWaitToRead", self.handle)

    def rows(self, begin, end):
        """A view that shares this array's memory."""
        view = c_void_p()
        self.library.call("MXNDArraySlice64", self.handle, c_int64(begin), c_int64(end), byref(view))
        return Array(self.library, view.value)

    def numpy(self):
        self.wait()
        values = np.empty(self.shape, self.dtype)
        self.library.call("MXNDArraySyncCopyToCPU", self.handle, c_void_p(values.ctypes.data), c_size_t(values.size))
        return values


class Library:
    def __init__(self, path):
        self.raw = ctypes.CDLL(str(path), ctypes.RTLD_LOCAL)
        self.raw.MXGetLastError.restype = c_char_p

    def call(self, function, *arguments):
        if getattr(self.raw, function)(*arguments) != 0:
            raise CallFailed(self.raw.MXGetLastError().decode())

    def in_use(self):
        """The live handles and bytes."""
        counts = ctypes.c_uint64(), ctypes.c_uint64()
        self.call("MXNDArrayWaitAll")
        self.call("MXGetLiveHandleCount", byref(counts[0]))
        self.call("MXGetLiveByteCount", byref(counts[1]))
        return [count.value for count in counts]

    def none(self):
        handle = c_void_p()
        self.call("MXNDArrayCreateNone", byref(handle))
        return Array(self, handle.value)

    def array(self, values, context=(CPU, 0)):
        """A copy of `values`."""
        values, handle = np.asarray(values, order="C"), c_void_p()
        shape, flag = c_array(c_int64, values.shape), DTYPES.index(values.dtype)
        self.call("MXNDArrayCreate64", shape, values.ndim, *context, 0, flag, byref(handle))
        self.call("MXNDArraySyncCopyFromCPU", handle, c_void_p(values.ctypes.data), c_size_t(values.size))
        return Array(self, handle.value)

    def borrow(self, values, address=None, owner=None):
        """An array on the memory of `values`, or with its layout at a GPU `address` that `owner` holds."""
        code = 4 if values.dtype == ml_dtypes.bfloat16 else {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}[values.dtype.kind]
        shape = c_array(c_int64, values.shape)
        strides = c_array(c_int64, [stride // values.itemsize for stride in values.strides])
        place = (values.ctypes.data, CPU) if address is None else (address, GPU)
        tensor = ManagedTensor(*place, 0, values.ndim, code, 8 * values.itemsize, 1, shape, strides)
        handle = c_void_p()
        self.call("MXNDArrayFromDLPack", byref(tensor), ctypes.c_bool(True), byref(handle))
        return Array(self, handle.value, (values, owner))

    def operator(self, name):
        handle = c_void_p()
        self.call("NNGetOpHandle", name.encode(), byref(handle))
        return handle

    def invoke(self, name, *inputs, out=None, **params):
        """Returns the output, or the list of them where there are several."""
        given = [out] if isinstance(out, Array) else out
        count, outputs = c_int(len(given or [])), POINTER(c_void_p)()
        if given:
            outputs = ctypes.cast(c_array(c_void_p, [array.handle for array in given]), POINTER(c_void_p))
        keys = c_array(c_char_p, [key.encode() for key in params])
        values = c_array(c_char_p, [str(value).encode() for value in params.values()])
        handles = c_array(c_void_p, [array.handle for array in inputs])
        arguments = (len(inputs), handles, byref(count), byref(outputs), len(params), keys, values, None)
        self.call("MXImperativeInvoke", self.operator(name), *arguments)
        results = given or [Array(self, handle) for handle in outputs[: count.value]]
        return results[0] if len(results) == 1 else results

    def operator_names(self):
        count, names = c_uint32(), POINTER(c_char_p)()
        self.call("MXListAllOpNames", byref(count), byref(names))
        return [name.decode() for name in names[: count.value]]

    def describe(self, name):
        """An operator's own name, description, arguments as (name, type, description), and count key."""
        own_name, about, count_key, count = c_char_p(), c_char_p(), c_char_p(), c_uint32()
        columns = [POINTER(c_char_p)() for _ in range(3)]
        outputs = map(byref, [own_name, about, count, *columns, count_key])
        self.call("MXSymbolGetAtomicSymbolInfo", self.operator(name), *outputs, None)
        arguments = [tuple(column[i].decode() for column in columns) for i in range(count.value)]
        return own_name.value.decode(), about.value.decode(), arguments, count_key.value.decode()

    def aliases(self):
        """Each operator's own name, in listed order, with its other names.

        Ours that only graphs have are left out: tests/models runs them, and their signatures come from MXNet.
        """
        groups = {}
        for name in self.operator_names():
            own_name, about, *_ = self.describe(name)
            if about != "MXNet's operator of this name, for inference.":
                groups.setdefault(own_name, []).extend([name] if name != own_name else [])
        return groups
