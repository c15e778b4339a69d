"""The C++ layer.

Each case goes through `mxbridge.hpp`, and through the same C calls written by hand, both built with `-O2`. A
ratio of 1 means that the layer is free.
"""

from collections.abc import Iterator

from harness import OURS, Row, compare, library, load, native, native_timer


def rows() -> Iterator[Row]:
    ours = load(OURS)
    loops = native("cpp_layer.cpp", "-std=c++17", str(library(OURS)), "-lstdc++")
    for case, loop in [
        ("create and free an array", "create"),
        ("export, import and free", "exchange"),
        ("add a scalar in place", "invoke"),
        ("push a lambda, then wait", "push"),
        ("KVStore push and pull", "store"),
    ]:
        sides = {OURS: f"{loop}_cpp", "C calls": f"{loop}_c"}
        yield Row(case, compare({name: native_timer(loops, side, ours) for name, side in sides.items()}))
