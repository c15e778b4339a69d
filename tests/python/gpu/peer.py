"""Another CUDA library in the process, which works on the simulated driver directly."""

import ctypes
from contextlib import contextmanager
from ctypes import byref, c_double, c_int64, c_size_t, c_void_p

import numpy as np
from python.stand_ins import Producer

COUNT = 4
driver = ctypes.CDLL("libcuda.so.1")
driver.cusimThreadCount.restype = driver.cusimCount.restype = c_int64


def call(name, *arguments):
    driver.cusimActAsPeer(1)
    try:
        assert getattr(driver, name)(*arguments) == 0, name
    finally:
        driver.cusimActAsPeer(0)


def made_by(name, *arguments):
    result = c_void_p()
    call(name, byref(result), *arguments)
    return result.value


def host_waits():
    return driver.cusimThreadCount(b"host_waits")


def current_device():
    """None if the thread has no context."""
    return (made_by("cuCtxGetDevice") or 0) if made_by("cuCtxGetCurrent") else None


class Peer:
    def __init__(self, device=0, context=None):
        call("cuInit", 0)
        self.device, self.context = device, context or made_by("cuDevicePrimaryCtxRetain", device)
        self.stream = self.new_stream()

    @contextmanager
    def current(self):
        call("cuCtxPushCurrent_v2", c_void_p(self.context))
        try:
            yield
        finally:
            made_by("cuCtxPopCurrent_v2")

    def new_stream(self):
        with self.current():
            return made_by("cuStreamCreate", 1)  # Non-blocking: the legacy stream does not order it.

    def allocate(self, function="cuMemAlloc_v2", *flags):
        with self.current():
            return made_by(function, c_size_t(4 * COUNT), *flags)

    def queue(self, kernel, address, value, stream=None):
        with self.current():
            call(kernel, c_void_p(stream or self.stream), c_void_p(address), c_size_t(COUNT), c_double(value))

    def order(self, stream):
        """Makes `stream` wait for the peer's."""
        with self.current():
            event = c_void_p(made_by("cuEventCreate", 2))
            call("cuEventRecord", event, c_void_p(self.stream))
            call("cuStreamWaitEvent", c_void_p(stream), event, 0)
            call("cuEventDestroy_v2", event)

    @contextmanager
    def capturing(self):
        """Captures the peer's stream, and then runs the graph. A call that breaks the capture aborts."""
        with self.current():
            call("cuStreamBeginCapture_v2", c_void_p(self.stream), 0)
            yield
            call("cuStreamEndCapture", c_void_p(self.stream), byref(graph := c_void_p()))
            executable = made_by("cuGraphInstantiateWithFlags", graph, ctypes.c_uint64(0))
            call("cuGraphLaunch", c_void_p(executable), c_void_p(self.stream))
            call("cuStreamSynchronize", c_void_p(self.stream))

    def read(self, address, stream=None):
        values, stream = np.empty(COUNT, "float32"), c_void_p(stream or self.stream)
        with self.current():
            call(
                "cuMemcpyDtoHAsync_v2",
                c_void_p(values.ctypes.data),
                c_void_p(address),
                c_size_t(4 * COUNT),
                stream,
            )
            call("cuStreamSynchronize", stream)
        return values.tolist()


class StrictProducer(Producer):
    """Has sevens queued on the peer's stream, and makes the demands that PyTorch makes."""

    def __init__(self, peer):
        self.peer, self.address = peer, peer.allocate()
        super().__init__(self.address, (2, peer.device))
        peer.queue("cusimFill", self.address, 7)

    def __dlpack__(self, *, stream=-1, **request):
        if stream == 2 or current_device() != self.peer.device:
            raise BufferError("refused")
        if stream != -1:
            self.peer.order(stream)
        return super().__dlpack__(stream=stream, **request)


class Described:
    """Has only `__cuda_array_interface__`."""

    def __init__(self, address, **fields):
        usual = {"version": 3, "data": (address, False), "shape": (COUNT,), "typestr": "<f4"}
        self.__cuda_array_interface__ = usual | fields
