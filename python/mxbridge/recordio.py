"""RecordIO data sets, with the classes and functions of `mxnet.recordio`."""

from __future__ import annotations

import numbers
import os
import struct
from collections.abc import Callable, Iterator, Sequence
from ctypes import POINTER, c_char_p, c_size_t, c_void_p
from typing import Any, BinaryIO, NamedTuple, TypeVar

from mxbridge import _record_index
from mxbridge._buffers import Path, c_path, lend_bytes
from mxbridge._library import declare
from mxbridge._native import read_record
from mxbridge.errors import MXNetError, MXNetTypeError, MXNetValueError

__all__ = ["IRHeader", "MXIndexedRecordIO", "MXRecordIO", "pack", "unpack"]

_CREATE = {
    "r": declare("MXRecordIOReaderCreate", c_char_p, POINTER(c_void_p)),
    "w": declare("MXRecordIOWriterCreate", c_char_p, POINTER(c_void_p)),
}
_write = declare("MXRecordIOWriterWriteRecord", c_void_p, c_void_p, c_size_t)
_tell = declare("MXRecordIOWriterTell", c_void_p, POINTER(c_size_t))

_Self = TypeVar("_Self", bound="MXRecordIO")


class MXRecordIO:
    """Reads (`flag` "r") or writes ("w") records in order.

    A reader works after a fork, and can be pickled. Iterating over one gives all records from the start.
    """

    # The handle, in the one of these that fits, and else 0.
    _reader = _writer = 0
    # On the class, because `close` may run after the module's names are gone.
    _free_reader = declare("MXRecordIOReaderFree", c_void_p)
    _free_writer = declare("MXRecordIOWriterFree", c_void_p)

    def __init__(self, uri: Path, flag: str) -> None:
        if flag not in _CREATE:
            raise MXNetValueError(f'flag is {flag!r}; use "r" or "w"')
        self.uri, self.flag, self.writable = uri, flag, flag == "w"
        self.open()

    @property
    def is_open(self) -> bool:
        return bool(self._reader or self._writer)

    @property
    def handle(self) -> c_void_p:
        """The `RecordIOHandle`."""
        return c_void_p(self._reader or self._writer)

    def open(self) -> None:
        """Opens the file at its start. For a writer, that empties it."""
        self.close()
        handle = c_void_p()
        _CREATE[self.flag](c_path(self.uri), handle)
        number = handle.value or 0
        self._reader, self._writer = (0, number) if self.writable else (number, 0)
        self._position, self.pid = 0, os.getpid()

    def reset(self) -> None:
        """Goes back to the first record. For a writer, that empties the file."""
        self.open()

    def close(self) -> None:
        reader, writer, self._reader, self._writer = self._reader, self._writer, 0, 0
        self._free_reader(reader)
        self._free_writer(writer)

    def __del__(self) -> None:
        self.close()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> tuple[dict[str, Any], bool]:
        if self._writer:
            raise MXNetTypeError("an open writer cannot be pickled: the copy would empty the file")
        return vars(self) | {"_reader": 0}, self.is_open

    def __setstate__(self, state: tuple[dict[str, Any], bool]) -> None:
        vars(self).update(state[0])
        if state[1]:
            MXRecordIO.open(self)

    def _misuse(self) -> MXNetError:
        state = "closed" if not self.is_open else f"open for {'writing' if self.writable else 'reading'}"
        return MXNetValueError(f"{os.fsdecode(self.uri)} is {state}")

    def _reading(self) -> int:
        if not self._reader:
            raise self._misuse()
        return self._reader

    def write(self, buf: Any) -> None:
        """Appends bytes, or any other buffer, as one record."""
        if not self._writer:
            raise self._misuse()
        if self.pid != os.getpid():
            raise MXNetError("a writer cannot be used in a forked process; give each process its own file")
        _write(self._writer, *lend_bytes(buf))

    def read(self) -> bytes | None:
        """The next record, or None at the end."""
        record, self._position = read_record(self._reader or self._reading(), self._position)
        return record

    def tell(self) -> int:
        """The offset of the next record."""
        if not self._writer:
            self._reading()
            return self._position
        position = c_size_t()
        _tell(self._writer, position)
        return position.value

    def __iter__(self) -> Iterator[bytes]:
        record, offset = read_record(self._reading(), 0)
        while record is not None:
            yield record
            record, offset = read_record(self._reading(), offset)


class MXIndexedRecordIO(MXRecordIO):
    """Reads or writes records by key, with an index file. `keys` lists them, and `idx` has their offsets.

    A reader is also a sequence of records in the order of `keys`, and so a PyTorch `Dataset`. Threads may
    share it for `read_idx` and indexing.
    """

    fidx: BinaryIO | None = None

    def __init__(self, idx_path: Path, uri: Path, flag: str, key_type: Callable[[Any], Any] = int) -> None:
        self.idx_path, self.key_type = idx_path, key_type
        self.idx: dict[Any, int] = {}
        self.keys: list[Any] = []
        super().__init__(uri, flag)

    def open(self) -> None:
        if self.writable:
            # First, and without emptying it, so that one wrong path does not cost the other file.
            index = open(self.idx_path, "ab", buffering=0)  # noqa: SIM115
            try:
                super().open()
                index.truncate(0)
            except BaseException:
                index.close()
                raise
            self.fidx, self.idx, self.keys = index, {}, []
            return
        if not self.idx:
            self.idx = _record_index.read(self.idx_path, self.key_type)
            self.keys = list(self.idx)
        super().open()
        if not self.idx and read_record(self._reader, 0)[0] is not None:
            self.close()
            problem = f"the index is empty, but {os.fsdecode(self.uri)} has records"
            raise MXNetValueError(f"{os.fsdecode(self.idx_path)}: {problem}; {_record_index.REBUILD}")

    def close(self) -> None:
        index, self.fidx = self.fidx, None
        try:
            super().close()
        finally:
            if index:
                index.close()

    def seek(self, idx: Any) -> None:
        """Makes the record of this key the next to be read."""
        self._reading()
        self._position = self.idx[idx]

    def read_idx(self, idx: Any) -> bytes:
        """The record of this key. `read` goes on after it."""
        record, self._position = read_record(self._reader or self._reading(), self.idx[idx])
        if record is None:
            raise MXNetValueError(
                f"{os.fsdecode(self.uri)}: at offset {self.idx[idx]}: expected the record of key {idx!r}, "
                "but the file ends there; it is truncated, or the index is another file's"
            )
        return record

    def write_idx(self, idx: Any, buf: Any) -> None:
        """Appends a record under a new key."""
        if self.fidx is None:
            raise self._misuse()
        key, offset = self.key_type(idx), self.tell()
        if key in self.idx:
            raise MXNetValueError(f"duplicate key: {key!r} already has a record")
        line = _record_index.line_for(key, offset)
        self.write(buf)
        _record_index.append(self.fidx, line)
        self.idx[key] = offset
        self.keys.append(key)

    def __len__(self) -> int:
        return len(self.keys)

    def __bool__(self) -> bool:
        """True even with no records, as MXNet's is."""
        return True

    def __getitem__(self, position: int) -> bytes:
        return self.read_idx(self.keys[position])

    def __iter__(self) -> Iterator[bytes]:
        return map(self.read_idx, self.keys)


class IRHeader(NamedTuple):
    """What precedes an image in its record."""

    flag: int
    """How many labels follow, or 0 for the one in the header. `pack` sets it."""
    label: Any
    """A number, or a sequence of them."""
    id: int
    id2: int


HEADER = struct.Struct("<IfQQ")


def pack(header: Sequence[Any], s: Any) -> bytes:
    """Puts an `IRHeader` in front of some bytes."""
    _, label, id, id2 = header
    if isinstance(label, numbers.Number):
        return b"".join([HEADER.pack(0, label, id, id2), s])
    import numpy as np

    labels = np.asarray(label, dtype="<f4")
    return b"".join([HEADER.pack(labels.size, 0, id, id2), labels.tobytes(), s])


def unpack(s: bytes) -> tuple[IRHeader, bytes]:
    """The reverse of `pack`. Several labels come back as a NumPy array."""
    flag, label, id, id2 = HEADER.unpack_from(s) if len(s) >= HEADER.size else (0, 0, 0, 0)
    end = HEADER.size + 4 * flag
    if len(s) < end:
        raise MXNetValueError(f"expected a header of {end} bytes, but the record has {len(s)}; pack did not make it")
    if flag:
        import numpy as np

        label = np.frombuffer(s, "<f4", flag, HEADER.size)
    return IRHeader(flag, label, id, id2), s[end:]
