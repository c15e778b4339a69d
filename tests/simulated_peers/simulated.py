"""What the stand-ins for PyTorch, CuPy and JAX share: streams, graphs and float32 tensors on the simulated driver.

The stand-ins have only what tools/gpu_kit uses, and order their streams as each library's source does. They let the
kit's own code run with no GPU. They show nothing about the real libraries.
"""

import ctypes
import math
from ctypes import byref, c_double, c_int64, c_size_t, c_uint64, c_void_p

import numpy as np

driver = ctypes.CDLL("libcuda.so.1")
LEGACY, NOT_READY = 1, 600


def call(name, *arguments, allowed=(0,)):
    driver.cusimActAsPeer(1)
    status = getattr(driver, name)(*arguments)
    driver.cusimActAsPeer(0)
    assert status in allowed, f"{name} returned {status}"
    return status


def made_by(name, *arguments):
    call(name, byref(result := c_void_p()), *arguments)
    return result.value


call("cuInit", 0)
call("cuCtxSetCurrent", c_void_p(made_by("cuDevicePrimaryCtxRetain", 0)))


def new_stream():
    return made_by("cuStreamCreate", 1)


def is_idle(stream):
    """A real GPU would have finished whatever is not held up."""
    return any(call("cuStreamQuery", c_void_p(stream), allowed=(0, NOT_READY)) == 0 for _ in range(100))


def synchronize(stream):
    call("cuStreamSynchronize", c_void_p(stream))


def stall(stream, cycles):
    """The clock is slow, since the simulator takes far longer over an allocation than a driver does."""
    call("cusimStall", c_void_p(stream), c_int64(cycles // 160_000))


def order(stream, after):
    if stream != after:
        event = c_void_p(made_by("cuEventCreate", 2))
        call("cuEventRecord", event, c_void_p(after))
        call("cuStreamWaitEvent", c_void_p(stream), event, 0)
        call("cuEventDestroy_v2", event)


def begin_capture(stream, mode):
    call("cuStreamBeginCapture_v2", c_void_p(stream), mode)


def end_capture(stream):
    call("cuStreamEndCapture", c_void_p(stream), byref(graph := c_void_p()))
    return made_by("cuGraphInstantiateWithFlags", graph, c_uint64(0))


def launch(graph, stream):
    call("cuGraphLaunch", c_void_p(graph), c_void_p(stream))


def python_api(name, result, *arguments):
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


new_capsule = python_api("PyCapsule_New", ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)
capsule_name = python_api("PyCapsule_GetName", ctypes.c_char_p, ctypes.py_object)
capsule_pointer = python_api("PyCapsule_GetPointer", c_void_p, ctypes.py_object, ctypes.c_char_p)
NAME, structs = b"dltensor", []


class Tensor:
    """Contiguous memory that is never freed. A subclass has a `stream()` that gives its library's current one."""

    def __init__(self, address, shape, owner=None):
        self.address, self.shape, self.owner = address, shape, owner

    @classmethod
    def full(cls, shape, value):
        made = cls(made_by("cuMemAlloc_v2", c_size_t(4 * math.prod(shape))), shape)
        return made.update("cusimFill", c_double(value))

    @classmethod
    def of_capsule(cls, capsule):
        """The capsule stays unconsumed, so that it calls the deleter when the tensor goes."""
        name = capsule_name(capsule)
        # The DLTensor's words. In a versioned struct it starts at byte 32.
        fields = (c_uint64 * 6).from_address(capsule_pointer(capsule, name) + (0 if name == NAME else 32))
        return cls(fields[0], (c_int64.from_address(fields[3]).value,), capsule)

    def capsule(self, device_type=2):
        shape = (c_int64 * len(self.shape))(*self.shape)
        # A DLManagedTensor as eight words. The third is the rank, and then float32's code, bits and lanes.
        float32 = len(shape) | 2 << 32 | 32 << 40 | 1 << 48
        structs.append((self, shape, (c_uint64 * 8)(self.address, device_type, float32, ctypes.addressof(shape))))
        return new_capsule(ctypes.addressof(structs[-1][2]), NAME, None)

    def __dlpack_device__(self):
        return (2, 0)

    def update(self, kernel, operand):
        call(kernel, c_void_p(self.stream()), c_void_p(self.address), c_size_t(math.prod(self.shape)), operand)
        return self

    def __iadd__(self, other):
        if isinstance(other, Tensor):
            return self.update("cusimAddFrom", c_void_p(other.address))
        return self.update("cusimAdd", c_double(other))

    def __imul__(self, factor):
        return self.update("cusimScale", c_double(factor))

    def reshape(self, rows, _rest):
        return type(self)(self.address, (rows, math.prod(self.shape) // rows), self)

    def tolist(self):
        values = np.empty(self.shape, "float32")
        to, size = c_void_p(values.ctypes.data), c_size_t(values.nbytes)
        call("cuMemcpyAsync", to, c_void_p(self.address), size, c_void_p(self.stream()))
        synchronize(self.stream())
        return values.tolist()
