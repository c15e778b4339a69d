"""Stands in for a PyTorch that has no C exchange table. See simulated.py."""

import ctypes
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import numpy as np
import simulated

strided = "strided"
autograd = SimpleNamespace(graph=SimpleNamespace(increment_version=lambda _tensor: None))
_C = SimpleNamespace(DisableTorchFunctionSubclass=nullcontext)


class Stream:
    """The class for any accelerator."""

    def __init__(self, stream_id, device_index=0, device_type=1):
        self.stream_id, self.device_index, self.device_type = stream_id, device_index, device_type
        self.device = SimpleNamespace(type="cuda" if device_type == 1 else "cpu")


class _CudaStream(Stream):
    def __init__(self, stream_id=None, **device):
        super().__init__(simulated.new_stream() if stream_id is None else stream_id, **device)
        self.cuda_stream = self.stream_id

    def query(self):
        return simulated.is_idle(self.cuda_stream)


_streams = [_CudaStream(0)]


@contextmanager
def _on(stream):
    _streams.append(stream)
    try:
        yield
    finally:
        _streams.pop()


class _Graph:
    def replay(self):
        simulated.launch(self.executable, Tensor.stream())


@contextmanager
def _capture(graph):
    cuda.synchronize()
    with _on(_CudaStream()):
        simulated.begin_capture(Tensor.stream(), 0)
        yield
        graph.executable = simulated.end_capture(Tensor.stream())


cuda = SimpleNamespace(
    Stream=_CudaStream,
    CUDAGraph=_Graph,
    stream=_on,
    graph=_capture,
    current_stream=lambda _device=None: _streams[-1],
    synchronize=lambda: simulated.call("cuCtxSynchronize"),
    _sleep=lambda cycles: simulated.stall(Tensor.stream(), cycles),
)


class Tensor(simulated.Tensor):
    requires_grad, layout, negated = False, strided, False

    @staticmethod
    def stream():
        return _streams[-1].cuda_stream or simulated.LEGACY

    def is_neg(self):
        return self.negated

    def is_inference(self):
        return False

    def is_conj(self):
        return False

    def resolve_neg(self):
        copy = Tensor.full(self.shape, 0).__iadd__(self)
        return copy.__imul__(-1 if self.negated else 1)

    def resolve_conj(self):
        return self

    def __dlpack__(self, *, stream=-1, max_version=None, copy=None):
        if stream == 2:
            raise BufferError("PyTorch refuses the per-thread stream")
        if stream != -1:
            simulated.order(stream or simulated.LEGACY, self.stream())
        return self.capsule()


class _Pinned(Tensor):
    def __imul__(self, factor):
        np.ctypeslib.as_array((ctypes.c_float * self.shape[0]).from_address(self.address))[:] *= factor
        return self

    def __dlpack_device__(self):
        return (3, 0)

    def __dlpack__(self, *, max_version=None, copy=None):
        return self.capsule(device_type=1)


def full(shape, value, device="cpu", pin_memory=False):
    if device == "cuda":
        return Tensor.full(shape, value)
    assert pin_memory
    pinned = _Pinned(simulated.made_by("cuMemHostAlloc", ctypes.c_size_t(4 * shape[0]), 0), shape)
    (ctypes.c_float * shape[0]).from_address(pinned.address)[:] = [value] * shape[0]
    return pinned


def _neg_view(tensor):
    view = Tensor(tensor.address, tensor.shape, tensor)
    view.negated = True
    return view


def from_dlpack(array):
    assert array.__dlpack_device__() == (2, 0)
    return Tensor.of_capsule(array.__dlpack__(stream=Tensor.stream(), max_version=(1, 0)))
