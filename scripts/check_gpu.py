"""Check stream-ordered hand-overs with PyTorch on a real GPU, and time them beside PyTorch to CuPy.

It needs the mxbridge package, PyTorch and CuPy. Where a GPU or either of those two is missing, it says so and
exits with status 0.
"""

import importlib
import sys
import timeit
from collections.abc import Callable
from typing import Any

import mxbridge as mx

SIZE = 1 << 20
# About a quarter of a second: far longer than any hand-over that does not wait.
BUSY_CYCLES = 500_000_000


def to_torch(torch: Any, array: mx.NDArray, is_ordered: bool) -> Any:
    """With `is_ordered` off it leaves out the wait, as a control."""
    return torch.from_dlpack(array if is_ordered else array.__dlpack__(stream=-1))


def torch_to_mxbridge_to_torch(torch: Any, is_ordered: bool) -> tuple[bool, bool]:
    """Return whether the values are right, and whether the host got ahead of the GPU."""
    a, b, c = (torch.cuda.Stream() for _ in range(3))
    tensor, found = torch.zeros(SIZE, device="cuda"), torch.zeros(SIZE, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(a), mx.cuda.stream(b):
        torch.cuda._sleep(BUSY_CYCLES)
        tensor.fill_(1)
        array = mx.from_dlpack(tensor)
        array += 10
    with torch.cuda.stream(c):
        found.copy_(to_torch(torch, array, is_ordered).add_(100))
    is_ahead = not a.query()
    mx.waitall()
    return bool((found == 111).all()), is_ahead


def mxbridge_to_torch_to_mxbridge(torch: Any, is_ordered: bool) -> tuple[bool, bool]:
    """As `torch_to_mxbridge_to_torch`, with us at both ends."""
    a, b, c = (torch.cuda.Stream() for _ in range(3))
    first, found = mx.zeros(SIZE, mx.gpu(0)), torch.zeros(SIZE, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(a), mx.cuda.stream(a):
        torch.cuda._sleep(BUSY_CYCLES)
        first += 1
    with torch.cuda.stream(b), mx.cuda.stream(c):
        tensor = to_torch(torch, first, is_ordered).mul_(10)
        found.copy_(tensor)
        last = mx.from_dlpack(tensor)
        last += 100
    is_ahead = not a.query()
    mx.waitall()
    return bool((found == 10).all() and (first.asnumpy() == 110).all()), is_ahead


def check_ordering(torch: Any) -> bool:
    passed = True
    for scenario in (torch_to_mxbridge_to_torch, mxbridge_to_torch_to_mxbridge):
        # The first run loads kernels, which may wait for the whole GPU.
        scenario(torch, True)
        is_right, is_ahead = scenario(torch, True)
        control_is_right, _ = scenario(torch, False)
        facts = {"right values": is_right, "no host wait": is_ahead, "wrong unordered": not control_is_right}
        verdicts = (f"{fact}: {'yes' if holds else 'NO'}" for fact, holds in facts.items())
        print(f"{scenario.__name__.replace('_', ' ')}: {', '.join(verdicts)}")
        passed &= all(facts.values())
    return passed


def time_hand_overs(torch: Any, cupy: Any) -> None:
    theirs, ours = torch.cuda.Stream(), torch.cuda.Stream()
    with torch.cuda.stream(theirs), mx.cuda.stream(ours), cupy.cuda.Stream(non_blocking=True):
        tensor = torch.zeros(SIZE, device="cuda")
        array, cupy_array = mx.from_dlpack(tensor), cupy.from_dlpack(tensor)
        cases: dict[str, Callable[[], object]] = {
            "torch to CuPy": lambda: cupy.from_dlpack(tensor),
            "torch to mxbridge": lambda: mx.from_dlpack(tensor),
            "CuPy to torch": lambda: torch.from_dlpack(cupy_array),
            "mxbridge to torch": lambda: torch.from_dlpack(array),
        }
        for name, case in cases.items():
            print(f"{name:20}{min(timeit.repeat(case, number=1000, repeat=7)) * 1e3:8.2f} µs")


def import_if_present(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


def main() -> int:
    try:
        mx.cuda.current_stream(0)
    except mx.MXNetError as error:
        return skip(str(error).removeprefix("MXGetCurrentStream64: "))
    torch, cupy = import_if_present("torch"), import_if_present("cupy")
    if not torch or not torch.cuda.is_available():
        return skip("PyTorch is not installed with CUDA support")
    if not cupy:
        return skip("CuPy is not installed")
    print(f"{torch.cuda.get_device_name(0)}, PyTorch {torch.__version__}, CuPy {cupy.__version__}")
    passed = check_ordering(torch)
    time_hand_overs(torch, cupy)
    return 0 if passed else 1


def skip(reason: str) -> int:
    print(f"skipped: {reason}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
