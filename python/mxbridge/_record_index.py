"""The text of a RecordIO index: a key, a tab and an offset on each line."""

import hashlib
import io
import json
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from mxbridge import _c_api as c
from mxbridge._buffers import c_path, is_same_file
from mxbridge._call_lock import CallLock
from mxbridge._record_stream import MAGIC
from mxbridge.errors import MXNetFileNotFoundError, MXNetOSError, MXNetValueError

REBUILD = "`mxbridge index` rebuilds it from the .rec file"


def check_paths(index_path: str, records_path: str) -> None:
    """Refuses to take a file of records for an index."""
    if is_same_file(index_path, records_path):
        raise MXNetValueError(f"{index_path}: the index and the records are one file; give each its own path")
    if os.path.isfile(index_path):
        with open(index_path, "rb") as file:
            if file.read(len(MAGIC)) == MAGIC:
                raise MXNetValueError(f"{index_path}: this is a RecordIO file, not an index; the .idx path comes first")


def line_for(key: object, offset: int) -> bytes:
    return f"{key!s}\t{offset}\n".encode()


def save(path: str, content: bytes) -> None:
    """Replaces the file all at once, and keeps its owner and mode."""
    c.MXFileSaveBytes(c_path(path), content, len(content))


class IndexWriter:
    """Adds a line for each record that is written. Threads may share it."""

    def __init__(self, path: str) -> None:
        self._path, self.file = path, io.FileIO(path, "a")
        self.offsets: dict[Any, int] = {}
        self.keys: list[Any] = []
        self._size = 0
        # Whether the file may end with part of a failed line, which would join the next line and change its key.
        self._has_failed_line = False
        self._lock = CallLock(
            "the writer", "a writer cannot be used in a forked process; give each process its own file"
        )

    def empty(self) -> None:
        """Replaces the index by a new, empty file, so that an earlier writer of this path cannot add lines to it."""
        if os.fstat(self.file.fileno()).st_size:
            # If the directory does not allow that, the old file is emptied below.
            with suppress(OSError):
                save(self._path, b"")
            self.file.close()
            self.file = io.FileIO(self._path, "a")
            self.file.truncate(0)

    def add(self, key: Any, write_record: Callable[[], int]) -> None:
        """Calls `write_record`, which returns the record's offset, and lists that under a new key.

        If the line fails, the record stays unlisted: another thread's record may already follow it.
        """
        text = str(key)
        if not text or text != text.strip() or any(separator in text for separator in "\t\r\n"):
            raise MXNetValueError(f"the key {key!r} cannot be written: it is empty, padded, or has a tab or line end")
        self._lock.run(self._add, key, write_record)

    def _add(self, key: Any, write_record: Callable[[], int]) -> None:
        """Adds the key to the file, to `offsets` and to `keys`, or to none of them, even on Ctrl-C."""
        if self._has_failed_line:
            raise MXNetOSError(f"{self._path}: a failed line could not be taken back, so no other can follow")
        if key in self.offsets:
            raise MXNetValueError(f"duplicate key: {key!r} already has a record")
        offset = write_record()
        line, size, count = line_for(key, offset), self._size, len(self.keys)
        try:
            self.offsets[key], self._size = offset, size + len(line)
            self.keys.append(key)
            while line:
                line = line[self.file.write(line) :]
        except BaseException as error:
            self.offsets.pop(key, None)
            self.keys[count:], self._size = [], size
            # A pipe cannot take a line back, and a signal handler may have closed the file.
            self._has_failed_line = True
            with suppress(OSError, ValueError):
                self.file.truncate(size)
                self._has_failed_line = False
            if isinstance(error, OSError) and error.errno:
                error.filename = self._path
            if self.file.closed and isinstance(error, ValueError):
                raise MXNetValueError(f"the index was closed before key {key!r} was added") from None
            raise

    def close(self) -> None:
        """Closes the file, once another thread's record has its line."""
        self._lock.run_after_other_threads(self.file.close)


def decode(content: bytes, errors: str = "strict") -> str:
    """The text, with Unix line ends. It is UTF-8 unless a byte-order mark says otherwise."""
    # Three bytes hold any such mark, and are too few for the function to guess from.
    encoding = json.detect_encoding(content[:3])
    return content.decode(encoding, errors).replace("\r\n", "\n").replace("\r", "\n")


def _fields(line: str) -> list[str]:
    """A line's key and offset. A key may hold spaces. As in MXNet, columns after the second are ignored."""
    columns = [column for column in map(str.strip, line.split("\t")) if column]
    return columns[:2] if len(columns) > 1 else line.strip().rsplit(None, 1)


class IndexText:
    """An index file's content."""

    def __init__(self, path: str) -> None:
        try:
            with open(path, "rb") as file:
                content = file.read()
        except FileNotFoundError:
            raise MXNetFileNotFoundError(f"{path}: there is no such index; {REBUILD}") from None
        if content.startswith(b"version https://git-lfs"):
            raise MXNetValueError(f"{path}: this is a Git LFS pointer, not an index; run `git lfs pull`")
        if content[:512].lstrip().lower().startswith((b"<!doctype html", b"<html")):
            raise MXNetValueError(f"{path}: this is an HTML page, not an index; the download probably failed")
        try:
            self._path, self._text = path, decode(content)
        except UnicodeDecodeError as error:
            raise MXNetValueError(f"{path}: at offset {error.start}: expected UTF-8 text; {REBUILD}") from None
        self.digest = hashlib.blake2b(content).digest()

    @property
    def has_whole_last_offset(self) -> bool:
        """Whether a line end or a third column follows the last offset, which shows that it has all its digits."""
        last_line = self._text[self._text.rfind("\n") + 1 :].strip()
        return not last_line or last_line.count("\t") > 1

    def offsets(self, key_type: Callable[[str], Any]) -> dict[Any, int]:
        """The offset of each key, in the file's order."""
        offsets: dict[Any, int] = {}
        for number, line in enumerate(self._text.split("\n"), 1):
            fields = line.split()
            if not fields:
                continue
            try:
                # An index may have millions of lines, so the usual line skips `_fields`.
                name, place = fields if len(fields) == 2 else _fields(line)
                key, offset = key_type(name), int(place)
            except ValueError:
                kind = getattr(key_type, "__name__", "key_type")
                problem = f"expected a key ({kind}) and an offset, but found {line[:80]!r}"
            else:
                if key in offsets:
                    problem = f"duplicate key {key!r}"
                elif offset % 4 or not 0 <= offset < 2**63:
                    problem = f"no record can start at offset {offset}"
                else:
                    offsets[key] = offset
                    continue
            raise MXNetValueError(f"{self._path}: line {number}: {problem}; {REBUILD}")
        return offsets
