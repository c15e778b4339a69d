"""Write the .idx file for a RecordIO file.

The keys are the ids in the records' headers if each record has one of its own, as after im2rec or
recordio.pack. Otherwise they count from 0.
"""

import argparse
import os
from array import array

from mxbridge._record_index import line_for
from mxbridge._record_scan import scan
from mxbridge._terminal import counted, local_path, printable
from mxbridge.errors import MXNetValueError
from mxbridge.recordio import HEADER


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("records", metavar="FILE.rec", type=local_path)
    parser.add_argument("index", metavar="FILE.idx", type=local_path, nargs="?", help="default: beside the records")
    parser.add_argument("--keys", choices=("id", "order"), help="use the headers' ids, or count from 0")
    parser.add_argument("-f", "--force", action="store_true", help="replace the index if it exists")


def _id(record: bytes, is_expected: bool) -> int | None:
    """The id in a header. Any bytes spell a number, so unless an id is expected only a small one counts."""
    if len(record) < HEADER.size:
        return None
    labels, _, id, id2 = HEADER.unpack_from(record)
    is_header = HEADER.size + 4 * labels <= len(record) and (is_expected or (id < 2**40 and id2 == 0))
    return int(id) if is_header else None


def _replace(path: str, content: bytes) -> None:
    path = os.path.realpath(path)
    temporary = f"{path}.{os.urandom(4).hex()}.tmp"
    try:
        with open(temporary, "xb") as file:
            file.write(content)
        os.replace(temporary, path)
    except OSError as error:
        raise OSError(f"{printable(path)}: cannot write: {error.strerror}") from None
    finally:
        if os.path.exists(temporary):
            os.remove(temporary)


def run(arguments: argparse.Namespace) -> None:
    path = arguments.index or f"{os.path.splitext(arguments.records)[0]}.idx"
    if os.path.exists(path):
        if not os.path.isfile(path) or os.path.samefile(path, arguments.records):
            raise MXNetValueError(f"{printable(path)} cannot be the index; name another file")
        if not arguments.force:
            raise FileExistsError(f"{printable(path)} exists; use --force to replace it")
    offsets, ids = array("Q"), array("Q")
    for offset, record in scan(arguments.records):
        offsets.append(offset)
        if arguments.keys != "order" and (id := _id(record, arguments.keys == "id")) is not None:
            ids.append(id)
    uses_ids = len(set(ids)) == len(offsets)
    if arguments.keys == "id" and not uses_ids:
        raise MXNetValueError(
            f"{printable(arguments.records)}: not every record has an id of its own; use --keys order"
        )
    _replace(path, b"".join(map(line_for, ids if uses_ids else range(len(offsets)), offsets)))
    keys = "the ids in their headers" if uses_ids and ids else "their order"
    print(f"{printable(path)}: {counted(len(offsets), 'record')}, keyed by {keys}")
