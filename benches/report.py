"""Turns measured rows into Markdown tables and a chart."""

import html
import math
import os
import platform
import re
from dataclasses import dataclass
from pathlib import Path

from harness import OURS, Row

SCALES = {
    "s": [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")],
    "B": [(2.0**30, "GiB"), (2.0**20, "MiB"), (2.0**10, "KiB"), (1.0, "B")],
}


@dataclass
class Section:
    text: str
    """A title, and then perhaps paragraphs on the method."""
    rows: list[Row]


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores, libc = len(os.sched_getaffinity(0)), " ".join(platform.libc_ver())
    processor = model[1] if model else platform.machine()
    software = f"Linux, {libc} and Python {platform.python_version()}"
    return f"Measured on {cores} cores of {processor}, with {software}."


def rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.5 else f"{value:#.3g}".rstrip(".")


def amount(value: float, unit: str) -> str:
    scale, name = next((step for step in SCALES[unit] if value >= step[0]), SCALES[unit][-1])
    return f"{rounded(value / scale)} {name}"


def ratio(row: Row, peer: str) -> float:
    return row.costs[peer] / row.costs[OURS]


def lines(row: Row) -> list[list[str]]:
    """One line for each peer. Only the first names the case."""
    result: list[list[str]] = []
    for peer in [name for name in row.costs if name != OURS]:
        target = row.targets.get(peer)
        verdict = "" if target is None else f"{target:.3g}x" + ("" if ratio(row, peer) >= target else ", **short**")
        ours = ["", ""] if result else [row.case, amount(row.costs[OURS], row.unit)]
        result.append([*ours, peer, amount(row.costs[peer], row.unit), f"{rounded(ratio(row, peer))}x", verdict])
    return result


def table(section: Section) -> str:
    title, _, method = section.text.strip().partition("\n")
    cells = [["Case", OURS, "Peer", "Its cost", "Ratio", "Target"]]
    cells += [line for row in section.rows for line in lines(row)]
    widths = [max(len(line[column]) for line in cells) for column in range(len(cells[0]))]
    cells.insert(1, ["-" * width for width in widths])
    body = "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in cells)
    return "\n\n".join(part for part in (f"## {title.rstrip('.')}", method.strip(), body) if part)


def chart(sections: list[Section]) -> str:
    """Bars, on a logarithmic axis, of how many times faster than MXNet each timed case is."""
    rows = [row for section in sections for row in section.rows if "MXNet" in row.costs and row.unit == "s"]
    origin, decade, top, pitch = 470, 105, 56, 18
    bottom = top + pitch * len(rows)
    parts = ['<text x="12" y="24" font-size="15" font-weight="bold">Times faster than MXNet</text>']
    for power in range(4):
        x = origin + power * decade
        parts.append(f'<path d="M{x} {top - 4}V{bottom}" stroke="#d0d7de"/>')
        parts.append(f'<text x="{x}" y="{top - 10}" text-anchor="middle">{10**power:,}x</text>')
    for position, row in enumerate(rows):
        y, length = top + position * pitch, decade * math.log10(ratio(row, "MXNet"))
        left, colour = origin + min(length, 0), "#2a78d6" if length >= 0 else "#cf222e"
        parts.append(f'<text x="{origin - 40}" y="{y + 11}" text-anchor="end">{html.escape(row.case)}</text>')
        parts.append(f'<rect x="{left:.0f}" y="{y}" width="{abs(length):.0f}" height="13" fill="{colour}"/>')
        label = f"{rounded(ratio(row, 'MXNet'))}x"
        parts.append(f'<text x="{origin + max(length, 0) + 5:.0f}" y="{y + 11}">{label}</text>')
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 900 {bottom + 12}"'
    style = 'font-family="sans-serif" font-size="12" fill="#1f2328">'
    return "\n".join([f"{opening} {style}", '<rect width="100%" height="100%" fill="#fff"/>', *parts, "</svg>\n"])


def page(sections: list[Section]) -> str:
    opening = [
        "<!-- Written by `make bench ARGS=--docs`. Do not edit. -->\n",
        "# Benchmarks\n",
        f"{machine()} [Performance](performance.md) gives the method, and why some rows are short.\n",
        "![Times faster than MXNet, for each case](benchmarks.svg)\n",
    ]
    return "\n".join([*opening, *map(table, sections)])
