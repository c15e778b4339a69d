"""What the library is doing and holding, for finding hangs and leaks."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Sequence
from ctypes import c_char_p
from dataclasses import dataclass
from typing import Any

from mxbridge import _c_api as c
from mxbridge._library import fetch
from mxbridge._native import ResultScope
from mxbridge._terminal import printable, size

__all__ = ["State", "dump_state"]

_MOST_ROWS = 40


@dataclass(frozen=True, repr=False)
class State:
    """The lists of `MXDumpState`. It prints as tables, of the 40 oldest operations and 40 largest handles."""

    operations: list[dict[str, Any]]
    waits: list[dict[str, Any]]
    handles: list[dict[str, Any]]
    pools: list[dict[str, Any]]

    def __repr__(self) -> str:
        largest = sorted(self.handles, key=lambda handle: -handle["storage_bytes"])
        tables = [
            _table("operations", ["id", "name", "stage", "age", "waits for", "arrays"], self.operations, _operation),
            _table("waits", ["thread", "age", "waits for"], self.waits, _wait),
            _table("handles", ["handle", "kind", "array", "size", "storage"], largest, _handle),
            _table("pools", ["context", "size", "bound"], self.pools, _pool),
        ]
        return "\n\n".join(tables)


def dump_state() -> State:
    """Describes unfinished operations, blocked threads, live handles and pools, even while other threads hang."""
    with ResultScope():
        text = fetch(c_char_p, c.MXDumpState)
    return State(**json.loads(text or b""))


def _array(array: dict[str, Any]) -> str:
    if array["shape"] is None:
        return ""
    sparse = "" if array["storage_type"] == "dense" else f" {array['storage_type']}"
    return f"{tuple(array['shape'])} {array['dtype']}{sparse} on {array['context']}"


def _first_few(items: Sequence[str]) -> str:
    return ", ".join(items[:4]) + (f" and {len(items) - 4:,} more" if len(items) > 4 else "")


def _operation(operation: dict[str, Any]) -> Iterable[object]:
    yield from (operation["id"], operation["name"], operation["stage"], f"{operation['age']:.2f} s")
    yield _first_few([str(other) for other in operation["waits_for"]])
    yield _first_few(
        [f"{array['access']} {_array(array) or 'an array with no handle'}" for array in operation["arrays"]]
    )


def _wait(wait: dict[str, Any]) -> Iterable[object]:
    return wait["thread"], f"{wait['age']:.2f} s", wait["cause"]


def _handle(handle: dict[str, Any]) -> Iterable[object]:
    yield from (handle["handle"], handle["kind"], _array(handle))
    yield from ("" if handle["shape"] is None else size(handle[field]) for field in ("bytes", "storage_bytes"))


def _pool(pool: dict[str, Any]) -> Iterable[object]:
    return pool["context"], size(pool["bytes"]), "" if pool["bound"] is None else size(pool["bound"])


def _table(
    title: str, headings: list[str], items: list[dict[str, Any]], cells: Callable[[dict[str, Any]], Iterable[object]]
) -> str:
    if not items:
        return f"{title}: none"
    rows = [headings, *([printable(str(cell)) for cell in cells(item)] for item in items[:_MOST_ROWS])]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(["", *map(str.ljust, row, widths)]).rstrip() for row in rows]
    more = [f"  and {len(items) - _MOST_ROWS:,} more"] if len(items) > _MOST_ROWS else []
    return "\n".join([f"{title}: {len(items):,}", *lines, *more])
