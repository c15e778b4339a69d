"""List a file's arrays, or count its records.

It takes .params, .npy, .npz, safetensors and RecordIO files, and tells them apart by their content.
"""

import argparse
import os

from mxbridge._record_index import MAGIC
from mxbridge._record_scan import scan
from mxbridge._terminal import counted, local_path, printable, size
from mxbridge.files import ArrayInfo, Reader


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", type=local_path)


def _is_recordio(path: str) -> bool:
    if not os.path.isfile(path):
        return False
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
        infos = reader.infos
    rows = [("name", "dtype", "shape", "size"), *(_row(*pair) for pair in enumerate(infos))]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows if infos else []:
        print(*map(str.ljust, row[:-1], widths), row[-1].rjust(widths[-1]), sep="  ")
    print(f"{reader.format}: {counted(len(infos), 'array')}, {size(sum(info.nbytes for info in infos))}")
