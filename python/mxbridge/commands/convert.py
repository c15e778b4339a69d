"""Convert a file of arrays to another format.

One array is in memory at a time. Nothing is written if the target cannot hold them all as they are.
"""

import argparse
import os

from mxbridge._terminal import Progress, counted, local_path, printable, size
from mxbridge.errors import MXNetValueError
from mxbridge.files import FORMATS, Reader, Writer, format_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="IN", help="a .params, .npy, .npz or .safetensors file")
    parser.add_argument("target", metavar="OUT", type=local_path, help="its suffix chooses the format")
    parser.add_argument("--format", choices=FORMATS, help="the format, whatever the suffix")
    parser.add_argument("-f", "--force", action="store_true", help="replace OUT if it exists")


def run(arguments: argparse.Namespace) -> None:
    target, shown = arguments.target, printable(arguments.target)
    format = arguments.format or format_of(target)
    if format is None:
        raise MXNetValueError(f"{shown}: the suffix names no format; use .{', .'.join(FORMATS)} or --format")
    if os.path.lexists(target) and not arguments.force:
        raise FileExistsError(f"{shown} exists; use --force to replace it")
    with Reader(arguments.source) as reader:
        infos, note = reader.infos, ""
        if format == "npy" and len(infos) == 1 and infos[0].name is not None:
            infos, note = (
                [infos[0]._replace(name=None)],
                f", without its name {printable(repr(infos[0].name))}",
            )
        done = 0
        with (
            Progress(sum(info.nbytes for info in infos)) as progress,
            Writer(target, infos, format) as writer,
        ):
            for position, info in enumerate(infos):
                writer.write(reader[position])
                done += info.nbytes
                progress.show(done)
    print(f"{shown}: {counted(len(infos), 'array')}, {size(done)}{note}")
