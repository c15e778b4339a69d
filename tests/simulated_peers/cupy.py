"""Stands in for CuPy. See simulated.py."""

from types import SimpleNamespace

import simulated

int64 = int
RELAXED = 2


class _Stream:
    device_id = 0

    def __init__(self, non_blocking=False):
        self.ptr = simulated.new_stream() if non_blocking else 0

    def __enter__(self):
        _streams.append(self)
        return self

    def __exit__(self, *_):
        _streams.pop()

    def __cuda_stream__(self):
        return (0, self.ptr)

    @property
    def done(self):
        return simulated.is_idle(self.ptr)

    def synchronize(self):
        simulated.synchronize(self.ptr)

    def begin_capture(self):
        simulated.begin_capture(self.ptr, RELAXED)

    def end_capture(self):
        graph = simulated.end_capture(self.ptr)
        return SimpleNamespace(launch=lambda stream: simulated.launch(graph, stream.ptr))


_streams = [_Stream()]
cuda = SimpleNamespace(Stream=_Stream, get_current_stream=lambda _device_id=-1: _streams[-1])


class ndarray(simulated.Tensor):
    @staticmethod
    def stream():
        return _streams[-1].ptr or simulated.LEGACY

    def __dlpack__(self, *, stream=None, max_version=None, copy=None):
        if copy:
            raise BufferError("CuPy copies only to the host")
        if stream != -1:
            simulated.order(stream or simulated.LEGACY, self.stream())
        return self.capsule()


def RawKernel(_code, _name):
    return lambda _grid, _block, arguments: simulated.stall(ndarray.stream(), *arguments)


def full(shape, value, dtype):
    return ndarray.full(shape, value)


def from_dlpack(array):
    return ndarray.of_capsule(array.__dlpack__(stream=ndarray.stream(), max_version=(1, 0), copy=None))
