"""The engine, from C.

Each pushed function adds one to a counter, and the loop checks the total. The chain's time includes the wait
for its end. Both libraries run with their default threads.
"""

from collections.abc import Iterator

from harness import OURS, Row, compare, load, native, native_timer

CASES: list[tuple[str, str, dict[str, float]]] = [
    ("a chain of pushed functions, each", "chain", {"MXNet": 3}),
    ("push, then wait", "push_and_wait", {"MXNet": 5}),
    ("wait to write an idle array", "wait_to_write", {"MXNet": 300}),
    ("wait to read an idle array", "wait_to_read", {}),
]


def rows() -> Iterator[Row]:
    loops, peers = native("engine.c"), {name: load(name) for name in (OURS, "MXNet")}
    for case, loop, targets in CASES:
        timers = {name: native_timer(loops, loop, peer) for name, peer in peers.items()}
        yield Row(case, compare(timers), targets)
