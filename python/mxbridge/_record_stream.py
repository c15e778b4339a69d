"""Reads records from a binary file object.

The library reads files and pipes. It cannot call a file object's `read`, because Python ends a daemon thread at exit
wherever that thread asks for the GIL, and inside the library that would abort the process.
"""

import struct
from contextlib import suppress
from typing import BinaryIO

from mxbridge._call_lock import CallLock
from mxbridge.errors import MXNetError, MXNetTypeError, MXNetValueError

MAGIC = (0xCED7230A).to_bytes(4, "little")

_PIECE_HEADER = struct.Struct("<4sI")
_LENGTH_BITS = 29
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)
# The most bytes in one read, so that memory grows with the bytes that arrive and not with a header's claimed length.
_CHUNK = 1 << 20


class RecordStream:
    """Offsets count from the file object's initial position. Threads may share it."""

    def __init__(self, file: BinaryIO) -> None:
        if not isinstance(file.read(0), bytes):
            raise MXNetTypeError('records are bytes, but the file object gives text; open it with mode "rb"')
        name = getattr(file, "name", None)
        self.name = name if name and isinstance(name, str) else f"the {type(file).__name__}"
        self.is_seekable, self._start = False, 0
        # File objects that cannot seek say so with errors of many types. A tar stream's member raises AttributeError.
        with suppress(Exception):
            if file.seekable():
                self.is_seekable, self._start = True, file.tell()
        self.position = 0
        self._file = file
        # The file object's current offset. It is None during a read, and stays so if the read fails.
        self._offset: int | None = 0
        fork_error = f"{self.name} cannot be read in a forked process; open it there, or use its path"
        self._lock = CallLock(self.name, fork_error)

    def rewind(self) -> None:
        if self._offset != 0 and not self.is_seekable:
            raise MXNetValueError(f"{self.name} cannot go back to its first record, since it cannot seek")
        self.position = 0

    def read(self) -> bytes | None:
        return self._lock.run(self._read_next)

    def read_at(self, offset: int) -> tuple[bytes | None, int]:
        """Returns a record, or None at the end, and the next offset."""
        return self._lock.run(self._read_record, offset)

    def _read_next(self) -> bytes | None:
        record, self.position = self._read_record(self.position)
        return record

    def _read_record(self, start: int) -> tuple[bytes | None, int]:
        current, self._offset = self._offset, None
        if self.is_seekable and current != start:
            self._file.seek(self._start + start)
        elif current != start:
            raise MXNetValueError(f"{self.name}: an earlier read stopped inside a record, and it cannot seek back")
        record, offset = bytearray(), start
        while (header := self._take(_PIECE_HEADER.size)) or offset != start:
            role, length = self._parse(header, offset, is_first=offset == start)
            if offset != start:
                record += MAGIC  # The writer split the record at this word, and left it out.
            if (len(record) + length) >> _LENGTH_BITS:
                raise self._corrupt(offset, "a record of under 512 MiB", "the piece there makes it longer")
            padded = length + -length % 4
            piece = self._take(padded)
            if len(piece) < padded:
                raise self._truncated(offset, len(header) + padded, "a record", len(header) + len(piece))
            record += memoryview(piece)[:length]
            offset += len(header) + padded
            if role in (_WHOLE, _LAST):
                break
        self._offset = offset
        return (None if offset == start else bytes(record)), offset

    def _parse(self, header: bytes, offset: int, *, is_first: bool) -> tuple[int, int]:
        """Returns a piece's role and length."""
        if not MAGIC.startswith(header[: len(MAGIC)]):
            raise self._corrupt(offset, "a record's magic number", f"found {header!r}")
        if len(header) < _PIECE_HEADER.size:
            raise self._truncated(offset, _PIECE_HEADER.size, "a record's header", len(header))
        role, length = divmod(_PIECE_HEADER.unpack(header)[1], 1 << _LENGTH_BITS)
        if is_first != (role in (_WHOLE, _FIRST)):
            expected = "the start of a record" if is_first else "the rest of a record"
            raise self._corrupt(offset, expected, f"the piece there has role {role}")
        return role, length

    def _take(self, count: int) -> bytes:
        """Reads `count` bytes, or fewer at the end."""
        chunks = []
        while count and (chunk := self._file.read(min(count, _CHUNK))) != b"":
            if chunk is None:
                raise MXNetValueError(f"{self.name} is non-blocking, and has no bytes ready; make it blocking")
            chunks.append(chunk)
            count -= len(chunk)
        return b"".join(chunks)

    def _corrupt(self, offset: int, expected: str, found: str) -> MXNetError:
        return MXNetValueError(f"{self.name}: at offset {offset}: expected {expected}, but {found}")

    def _truncated(self, offset: int, size: int, what: str, found: int) -> MXNetError:
        problem = f"the end is at offset {offset + found}; it is truncated or corrupt"
        return self._corrupt(offset, f"{size} bytes of {what}", problem)
