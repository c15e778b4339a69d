"""Check stream-ordered hand-overs with PyTorch on a real GPU, and time them beside PyTorch to CuPy.

It needs only the built library, PyTorch and CuPy. Where one of them or a GPU is missing, it says so and
exits with status 0. If the mxbridge package can be imported, its hand-overs are timed too.
"""

import argparse
import ctypes
import importlib
import os
import sys
import timeit
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int, c_int64, c_void_p, py_object
from typing import Any

SIZE = 1 << 20
# About a quarter of a second: far longer than any hand-over that does not wait.
BUSY_CYCLES = 500_000_000

# A capsule keeps a pointer to its name, so these must outlive every capsule.
UNUSED, USED = b"dltensor", b"used_dltensor"


def python_api(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


new_capsule = python_api("PyCapsule_New", py_object, c_void_p, c_char_p, c_void_p)
capsule_pointer = python_api("PyCapsule_GetPointer", c_void_p, py_object, c_char_p)
rename_capsule = python_api("PyCapsule_SetName", c_int, py_object, c_char_p)


class Library:
    """The C ABI, with failures raised as exceptions."""

    def __init__(self, path: str) -> None:
        self._library = ctypes.CDLL(path)
        self._library.MXGetLastError.restype = c_char_p

    def __call__(self, function: str, *arguments: Any) -> None:
        if getattr(self._library, function)(*arguments) != 0:
            raise RuntimeError(self._library.MXGetLastError().decode())

    def use_stream(self, stream: int) -> None:
        self("MXSetCurrentStream64", 0, c_int64(stream))


class Array:
    """An array on GPU 0 that speaks DLPack. With `is_ordered` off it leaves out the wait, as a control."""

    def __init__(self, mx: Library, producer: Any, is_ordered: bool = True) -> None:
        self.mx, self.handle, self.is_ordered = mx, c_void_p(), is_ordered
        stream = c_int64()
        mx("MXGetCurrentStream64", 0, byref(stream))
        capsule = producer.__dlpack__(stream=stream.value)
        mx("MXNDArrayFromDLPack", c_void_p(capsule_pointer(capsule, UNUSED)), False, byref(self.handle))
        rename_capsule(capsule, USED)

    def __del__(self) -> None:
        self.mx("MXNDArrayFree", self.handle)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 2, 0

    def __dlpack__(self, stream: int | None = None, **_: Any) -> Any:
        if self.is_ordered:
            self.mx("MXPushStreamDep64", self.handle, c_int64(1 if stream is None else stream))
        tensor = c_void_p()
        self.mx("MXNDArrayToDLPack", self.handle, byref(tensor))
        # Every capsule made here is consumed, so it needs no destructor.
        return new_capsule(tensor, UNUSED, None)

    def add(self, value: int) -> None:
        operator, outputs = c_void_p(), ctypes.pointer(self.handle)
        key, text = c_char_p(b"scalar"), c_char_p(b"%d" % value)
        self.mx("NNGetOpHandle", b"_plus_scalar", byref(operator))
        arrays = (1, byref(self.handle), byref(c_int(1)), byref(outputs))
        self.mx("MXImperativeInvoke", operator, *arrays, 1, byref(key), byref(text), None)


def torch_to_mxbridge_to_torch(mx: Library, torch: Any, is_ordered: bool) -> tuple[bool, bool]:
    """Return whether the values are right, and whether the host got ahead of the GPU."""
    a, b, c = (torch.cuda.Stream() for _ in range(3))
    tensor, found = torch.zeros(SIZE, device="cuda"), torch.zeros(SIZE, device="cuda")
    torch.cuda.synchronize()
    mx.use_stream(b.cuda_stream)
    with torch.cuda.stream(a):
        torch.cuda._sleep(BUSY_CYCLES)
        tensor.fill_(1)
        array = Array(mx, tensor, is_ordered)
    array.add(10)
    with torch.cuda.stream(c):
        found.copy_(torch.from_dlpack(array).add_(100))
    is_ahead = not a.query()
    mx("MXNDArrayWaitAll")
    return bool((found == 111).all()), is_ahead


def mxbridge_to_torch_to_mxbridge(mx: Library, torch: Any, is_ordered: bool) -> tuple[bool, bool]:
    """As `torch_to_mxbridge_to_torch`, with us at both ends."""
    a, b, c = (torch.cuda.Stream() for _ in range(3))
    memory, found = torch.zeros(SIZE, device="cuda"), torch.zeros(SIZE, device="cuda")
    torch.cuda.synchronize()
    mx.use_stream(a.cuda_stream)
    first = Array(mx, memory, is_ordered)
    with torch.cuda.stream(a):
        torch.cuda._sleep(BUSY_CYCLES)
    first.add(1)
    mx.use_stream(c.cuda_stream)
    with torch.cuda.stream(b):
        tensor = torch.from_dlpack(first).mul_(10)
        found.copy_(tensor)
        last = Array(mx, tensor)
    last.add(100)
    is_ahead = not a.query()
    mx("MXNDArrayWaitAll")
    return bool((found == 10).all() and (memory == 110).all()), is_ahead


def check_ordering(mx: Library, torch: Any) -> bool:
    passed = True
    for scenario in (torch_to_mxbridge_to_torch, mxbridge_to_torch_to_mxbridge):
        # The first run loads kernels, which may wait for the whole GPU.
        scenario(mx, torch, True)
        is_right, is_ahead = scenario(mx, torch, True)
        control_is_right, _ = scenario(mx, torch, False)
        facts = {"right values": is_right, "no host wait": is_ahead, "wrong unordered": not control_is_right}
        verdicts = (f"{fact}: {'yes' if holds else 'NO'}" for fact, holds in facts.items())
        print(f"{scenario.__name__.replace('_', ' ')}: {', '.join(verdicts)}")
        passed &= all(facts.values())
    return passed


def time_hand_overs(mx: Library, torch: Any, cupy: Any) -> None:
    theirs, ours = torch.cuda.Stream(), torch.cuda.Stream()
    mx.use_stream(ours.cuda_stream)
    with torch.cuda.stream(theirs), cupy.cuda.Stream(non_blocking=True):
        tensor = torch.zeros(SIZE, device="cuda")
        array, cupy_array = Array(mx, tensor), cupy.from_dlpack(tensor)
        cases: dict[str, Callable[[], object]] = {
            "torch to CuPy": lambda: cupy.from_dlpack(tensor),
            "CuPy to torch": lambda: torch.from_dlpack(cupy_array),
            "torch to mxbridge, through ctypes": lambda: Array(mx, tensor),
            "mxbridge to torch, through ctypes": lambda: torch.from_dlpack(array),
        }
        if package := import_if_present("mxbridge"):
            packaged = package.from_dlpack(tensor)
            cases["torch to the mxbridge package"] = lambda: package.from_dlpack(tensor)
            cases["the mxbridge package to torch"] = lambda: torch.from_dlpack(packaged)
        for name, case in cases.items():
            print(f"{name:36}{min(timeit.repeat(case, number=1000, repeat=7)) * 1e3:8.2f} µs")


def import_if_present(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


def run(mx: Library) -> int:
    try:
        mx("MXGetCurrentStream64", 0, byref(c_int64()))
    except RuntimeError as error:
        return skip(str(error).removeprefix("MXGetCurrentStream64: "))
    torch, cupy = import_if_present("torch"), import_if_present("cupy")
    if not torch or not torch.cuda.is_available():
        return skip("PyTorch is not installed with CUDA support")
    if not cupy:
        return skip("CuPy is not installed")
    print(f"{torch.cuda.get_device_name(0)}, PyTorch {torch.__version__}, CuPy {cupy.__version__}")
    passed = check_ordering(mx, torch)
    time_hand_overs(mx, torch, cupy)
    return 0 if passed else 1


def skip(reason: str) -> int:
    print(f"skipped: {reason}")
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    default = os.environ.get("MXBRIDGE_LIBRARY", "target/release/libmxbridge.so")
    parser.add_argument("library", nargs="?", default=default, help="default: %(default)s")
    path = os.environ["MXBRIDGE_LIBRARY"] = os.path.abspath(parser.parse_args().library)
    mx = Library(path)
    try:
        return run(mx)
    finally:
        # PyTorch's deleters must not run on our thread while the interpreter exits.
        mx("MXNotifyShutdown")


if __name__ == "__main__":
    sys.exit(main())
