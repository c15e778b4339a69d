"""The engine, from C.

Each pushed function adds one to a counter, and the loop checks the total. The chain's time includes the wait
for its end. Both libraries run with their default threads. With the profiler, each writes its trace to a file.
"""

import ctypes
from collections.abc import Iterator

from harness import OURS, OUTPUT, Row, compare, load, native, native_timer

CASES: list[tuple[str, str, dict[str, float]]] = [
    ("a chain of pushed functions, each", "chain", {"MXNet": 5}),
    ("push, then wait", "push_and_wait", {"MXNet": 10}),
    ("wait to write an idle array", "wait_to_write", {"MXNet": 300}),
    ("wait to read an idle array", "wait_to_read", {}),
]


def rows() -> Iterator[Row]:
    loops, peers = native("engine.c"), {name: load(name) for name in (OURS, "MXNet")}
    for case, loop, targets in CASES:
        timers = {name: native_timer(loops, loop, peer) for name, peer in peers.items()}
        yield Row(case, compare(timers), targets)

    for name, peer in peers.items():
        keys, values = (ctypes.c_char_p * 2)(b"filename", b"profile_api"), ctypes.c_char_p * 2
        assert peer.MXSetProfilerConfig(2, keys, values(bytes(OUTPUT / f"{name}-trace.json"), b"0")) == 0
        assert peer.MXSetProfilerState(1) == 0
    yield Row(
        "a chain with the profiler on, each",
        compare({name: native_timer(loops, "chain", peers[name]) for name in peers}),
    )
    for name, peer in peers.items():
        assert peer.MXDumpProfile(1) == 0
        (OUTPUT / f"{name}-trace.json").unlink()
