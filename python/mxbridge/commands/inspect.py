"""List a file's arrays, or count its records.

It takes .params, .npy, .npz, safetensors and RecordIO files, and tells them apart by their content.
"""

import argparse
import os

from mxbridge._buffers import local_path
from mxbridge._record_scan import scan
from mxbridge._record_stream import MAGIC
from mxbridge._terminal import counted, printable, size
from mxbridge.files import ArrayInfo, Reader

# Caps a column's width, so that one long name does not pad every other row.
_MAX_WIDTH = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", type=local_path)


def _is_recordio(path: str) -> bool:
    if not os.path.isfile(path):
        # Only records can be read from a pipe.
        return os.path.exists(path) and not os.path.isdir(path)
    with open(path, "rb") as file:
        start = file.read(len(MAGIC))
    return start == MAGIC or (MAGIC.startswith(start) and path.endswith(".rec"))


def _row(position: int, info: ArrayInfo) -> tuple[str, str, str, str]:
    name = f"[{position}]" if info.name is None else printable(info.name) or '""'
    if info.dtype is None:
        return name, "none", "", size(0)
    dtype = info.dtype if info.stype == "default" else f"{info.dtype} {info.stype}"
    return name, dtype, str(info.shape), size(info.nbytes)


def run(arguments: argparse.Namespace) -> None:
    if _is_recordio(arguments.file):
        count = total = 0
        for _, record in scan(arguments.file):
            count, total = count + 1, total + len(record)
        print(f"RecordIO: {counted(count, 'record')}, {size(total)}")
        return
    with Reader(arguments.file) as reader:
        infos, skipped, ignored, metadata = reader.infos, reader.skipped, reader.ignored, reader.metadata
    rows = [("name", "dtype", "shape", "size"), *(_row(*pair) for pair in enumerate(infos))]
    widths = [min(_MAX_WIDTH, max(map(len, column))) for column in zip(*rows, strict=True)]
    for row in rows if infos else []:
        print(*map(str.ljust, row[:-1], widths), row[-1].rjust(widths[-1]), sep="  ")
    for name, content in skipped.items():
        print(f"not an array: {printable(name)} holds {content}")
    for part in ignored:
        print(f"ignored: {printable(part)}")
    for key, value in metadata.items():
        more = "..." if len(value) > _MAX_WIDTH else ""
        print(f"metadata: {printable(key)} = {printable(value[:_MAX_WIDTH])}{more}")
    print(f"{reader.format}: {counted(len(infos), 'array')}, {size(sum(info.nbytes for info in infos))}")
