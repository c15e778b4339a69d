"""Times hand-overs between two side streams, each beside the same with CuPy in our place. Prints them as JSON."""

import json
import sys
import timeit
from collections.abc import Callable

import mxbridge as mx
from peers import CuPy, Torch


def microseconds(cases: list[Callable[[], object]], calls: int) -> list[float]:
    """The best of seven rounds, in which the cases take turns."""
    rounds = [[timeit.timeit(case, number=calls) for case in cases] for _ in range(7)]
    return [min(seconds) / calls * 1e6 for seconds in zip(*rounds, strict=True)]


def main(calls: int) -> None:
    producer, rival = Torch(), CuPy()
    ours = producer.new_stream()
    with producer.on(producer.new_stream()), rival.on(rival.new_stream()), mx.cuda.stream(ours):
        tensor = producer.full(0)
        array, cupy_array = mx.from_dlpack(tensor), rival.from_dlpack(tensor)
        imports = microseconds([lambda: mx.from_dlpack(tensor), lambda: rival.from_dlpack(tensor)], calls)
        exports = microseconds([lambda: producer.from_dlpack(array), lambda: producer.from_dlpack(cupy_array)], calls)
    mx.waitall()
    print(json.dumps({"from PyTorch": imports, "to PyTorch": exports}))


if __name__ == "__main__":
    main(int(sys.argv[1]))
