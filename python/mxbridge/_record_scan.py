"""A pass over a whole RecordIO file, for the commands."""

import os
from collections.abc import Iterator

from mxbridge._terminal import progress_bar
from mxbridge.recordio import MXRecordIO


def scan(path: str) -> Iterator[tuple[int, bytes]]:
    """Each record with its offset. It shows progress."""
    with MXRecordIO(path, "r") as reader, progress_bar(os.path.getsize(path)) as progress:
        offset = 0
        while (record := reader.read()) is not None:
            yield offset, record
            start, offset = offset, reader.tell()
            progress.update(offset - start)
