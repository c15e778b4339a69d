"""PyTorch and CuPy behind one interface, so that each check of a hand-over is written once."""

import importlib
from collections.abc import Callable
from typing import Any, Protocol

SIZE = 1 << 16
# About a fifth of a second: far longer than any hand-over that does not wait.
BUSY_CYCLES = 400_000_000


class Peer(Protocol):
    """Each method that queues work does so on the library's current stream."""

    busy_cycles: int

    def new_stream(self) -> Any:
        """A stream that does not synchronize with the legacy default stream."""

    def on(self, stream: Any) -> Any:
        """A `with` block in which the stream is current."""

    def stall(self) -> None:
        """Keeps the stream busy for `busy_cycles`."""

    def is_busy(self, stream: Any) -> bool: ...

    def full(self, value: float) -> Any: ...

    def from_dlpack(self, array: object) -> Any: ...

    def values(self, tensor: Any) -> set[float]: ...

    def capture(self, body: Callable[[], object]) -> Callable[[], None]:
        """Captures what `body` queues. Returns a function that runs the graph and waits for it."""


class Torch:
    busy_cycles = BUSY_CYCLES

    def __init__(self) -> None:
        self.torch: Any = importlib.import_module("torch")

    def new_stream(self) -> Any:
        return self.torch.cuda.Stream()

    def on(self, stream: Any) -> Any:
        return self.torch.cuda.stream(stream)

    def stall(self) -> None:
        self.torch.cuda._sleep(self.busy_cycles)

    def is_busy(self, stream: Any) -> bool:
        return not stream.query()

    def full(self, value: float) -> Any:
        return self.torch.full((SIZE,), float(value), device="cuda")

    def from_dlpack(self, array: object) -> Any:
        return self.torch.from_dlpack(array)

    def values(self, tensor: Any) -> set[float]:
        return set(tensor.tolist())

    def capture(self, body: Callable[[], object]) -> Callable[[], None]:
        graph = self.torch.cuda.CUDAGraph()
        with self.torch.cuda.graph(graph):
            body()

        def run() -> None:
            graph.replay()
            self.torch.cuda.synchronize()

        return run


class CuPy:
    busy_cycles = BUSY_CYCLES
    SPIN = """extern "C" __global__ void spin(long long cycles) {
      for (long long start = clock64(); clock64() - start < cycles;) {}
    }"""

    def __init__(self) -> None:
        self.cupy: Any = importlib.import_module("cupy")
        self.spin = self.cupy.RawKernel(self.SPIN, "spin")

    def new_stream(self) -> Any:
        return self.cupy.cuda.Stream(non_blocking=True)

    def on(self, stream: Any) -> Any:
        return stream

    def stall(self) -> None:
        self.spin((1,), (1,), (self.cupy.int64(self.busy_cycles),))

    def is_busy(self, stream: Any) -> bool:
        return not stream.done

    def full(self, value: float) -> Any:
        return self.cupy.full((SIZE,), value, dtype="float32")

    def from_dlpack(self, array: object) -> Any:
        return self.cupy.from_dlpack(array)

    def values(self, tensor: Any) -> set[float]:
        return set(tensor.tolist())

    def capture(self, body: Callable[[], object]) -> Callable[[], None]:
        with self.new_stream() as stream:
            stream.begin_capture()
            try:
                body()
            finally:
                graph = stream.end_capture()

        def run() -> None:
            graph.launch(stream)
            stream.synchronize()

        return run
