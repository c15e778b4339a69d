"""RecordIO data sets, with the classes and functions of `mxnet.recordio`."""

import numbers
import os
import struct
from collections.abc import Callable, Iterator, Sequence
from ctypes import c_size_t, c_void_p
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, TypeVar, overload

from mxbridge import _c_api as c
from mxbridge import _image_codec, _record_index
from mxbridge._buffers import Path, c_path, pointer_and_size, resolve_path, working_directory
from mxbridge._library import fetch
from mxbridge._native import read_next_record, read_record
from mxbridge._record_checks import IndexChecks
from mxbridge._record_header import HEADER, check_label, encode_labels
from mxbridge._record_stream import RecordStream
from mxbridge.errors import MXNetError, MXNetTypeError, MXNetValueError

if TYPE_CHECKING:
    import numpy as np

__all__ = ["IRHeader", "MXIndexedRecordIO", "MXRecordIO", "pack", "pack_img", "unpack", "unpack_img"]

_Self = TypeVar("_Self", bound="MXRecordIO")


class MXRecordIO:
    """Reads (`flag` "r") or writes ("w") records in order. Threads may share it.

    `uri` names a file or a pipe. A reader also takes a binary file object, which it leaves open. A file's reader
    works after a fork, and can be pickled. Iterating gives all records from the start, or a pipe's remaining ones.
    """

    # An open file has one of these three: a reader's handle, a writer's handle, or a stream over a file object.
    _reader = _writer = 0
    _stream: RecordStream | None = None
    # The stream for a file object, which outlasts `close` because it knows where the records start.
    _source: RecordStream | None = None
    # The working directory in which relative paths were given.
    _directory = ""
    # Whether the records can be read only once, in order.
    _is_pipe = False
    # On the class, because `close` may run after the module's globals are gone.
    _free_reader = c.MXRecordIOReaderFree
    _free_writer = c.MXRecordIOWriterFree

    def __init__(self, uri: Path | BinaryIO, flag: str) -> None:
        if flag not in ("r", "w"):
            raise MXNetValueError(f'flag is {flag!r}; use "r" or "w"')
        self.uri: Any = uri
        self.flag, self.writable = flag, flag == "w"
        if isinstance(uri, str | bytes | os.PathLike):
            c_path(uri, "; MXRecordIO reads a file's content from an io.BytesIO")
            self._directory = working_directory()
        else:
            if self.writable or not hasattr(uri, "read"):
                raise MXNetTypeError(f"uri is a {type(uri).__name__}; use a path, or for a reader a binary file object")
            self._source = RecordStream(uri)
            self._is_pipe = not self._source.is_seekable
        self.open()

    @property
    def is_open(self) -> bool:
        return bool(self._reader or self._writer or self._stream)

    @property
    def handle(self) -> c_void_p:
        """The `RecordIOHandle`. It is NULL for a file object."""
        return c_void_p(self._reader or self._writer)

    def open(self) -> None:
        """Opens the file at its start. For a writer, that empties it."""
        if self._source:
            self._source.rewind()
        self.close()
        self.pid = os.getpid()
        if self._source:
            self._stream = self._source
        elif self.writable:
            self._writer = self._create()
        else:
            self._is_pipe = not os.path.isfile(self._path)
            self._reader = self._create()

    @property
    def _path(self) -> str:
        return resolve_path(self._directory, self.uri)

    def _create(self) -> int:
        create = c.MXRecordIOWriterCreate if self.writable else c.MXRecordIOReaderCreate
        return fetch(c_void_p, create, c_path(self._path)) or 0

    def reset(self) -> None:
        """Goes back to the first record. For a writer, that empties the file."""
        self.open()

    def close(self) -> None:
        # `pop` is atomic, so only one of several threads frees each handle.
        self._stream = None
        self._free_reader(vars(self).pop("_reader", 0))
        self._free_writer(vars(self).pop("_writer", 0))

    def __del__(self) -> None:
        self.close()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> tuple[dict[str, Any], bool]:
        if self._writer:
            raise MXNetTypeError("an open writer cannot be pickled: the copy would empty the file")
        if self._source or self._is_pipe:
            raise MXNetTypeError("a reader of a pipe or file object cannot be pickled: the copy could not open it")
        return vars(self) | {"_reader": 0}, self.is_open

    def __setstate__(self, state: tuple[dict[str, Any], bool]) -> None:
        vars(self).update(state[0])
        if not os.path.exists(self._path):
            # The pickle may have moved with its files, as to another machine.
            self._directory = working_directory()
        if state[1]:
            self.open()

    def _state_error(self) -> MXNetError:
        state = "closed" if not self.is_open else f"open for {'writing' if self.writable else 'reading'}"
        return MXNetValueError(f"{self._source.name if self._source else os.fsdecode(self.uri)} is {state}")

    def _reader_handle(self) -> int:
        if not self._reader:
            raise self._state_error()
        return self._reader

    def write(self, buf: Any) -> None:
        """Appends bytes, or any other buffer, as one record."""
        self._append(buf)

    def _append(self, buf: Any) -> int:
        """Returns the record's offset."""
        if not self._writer:
            raise self._state_error()
        offset = c_size_t()
        c.MXRecordIOWriterAppendRecord(self._writer, *pointer_and_size(buf), offset)
        return offset.value

    def read(self) -> bytes | None:
        """The next record, or None at the end. Of the threads that share a reader, one gets each record."""
        if stream := self._stream:
            return stream.read()
        return read_next_record(self._reader or self._reader_handle())

    def tell(self) -> int:
        """The offset of the next record."""
        if stream := self._stream:
            return stream.position
        if self._writer:
            return fetch(c_size_t, c.MXRecordIOWriterTell, self._writer)
        return fetch(c_size_t, c.MXRecordIOReaderTell, self._reader_handle())

    def __iter__(self) -> Iterator[bytes]:
        if self._is_pipe:
            yield from iter(self.read, None)
            return
        record, offset = self._read_at(0)
        while record is not None:
            yield record
            record, offset = self._read_at(offset)

    def _read_at(self, offset: int) -> tuple[bytes | None, int]:
        return stream.read_at(offset) if (stream := self._stream) else read_record(self._reader_handle(), offset)


class MXIndexedRecordIO(MXRecordIO):
    """Reads or writes records by key, with an index file. `keys` lists them, and `idx` has their offsets.

    A reader is also a sequence of records in the order of `keys`, and so a PyTorch `Dataset`. It refuses an index
    that was cut, or that does not fit the records.
    """

    fidx: BinaryIO | None = None
    _index_writer: _record_index.IndexWriter | None = None
    # The hash of the text that `idx` and `keys` were read from.
    _digest = b""
    _checks: IndexChecks

    def __init__(self, idx_path: Path, uri: Path, flag: str, key_type: Callable[[Any], Any] = int) -> None:
        if not isinstance(uri, str | bytes | os.PathLike):
            raise MXNetTypeError(f"uri is a {type(uri).__name__}; use a path, or MXRecordIO for a file object")
        c_path(idx_path)
        self.idx_path, self.key_type = idx_path, key_type
        self.idx: dict[Any, int] = {}
        self.keys: list[Any] = []
        super().__init__(uri, flag)

    def open(self) -> None:
        """Opens both files. A reader reads the index again, and a writer empties both."""
        self.close()
        self.pid, index_path, records_path = os.getpid(), resolve_path(self._directory, self.idx_path), self._path
        _record_index.check_paths(index_path, records_path)
        if self.writable:
            self._open_writer(index_path)
        else:
            self._open_reader(index_path, records_path)

    def _open_writer(self, index_path: str) -> None:
        # The index is opened first and emptied last, so that a wrong path for one file does not empty the other.
        self._index_writer = index = _record_index.IndexWriter(index_path)
        try:
            self._writer = self._create()
            index.empty()
        except BaseException:
            self.close()
            raise
        self.fidx, self.idx, self.keys = index.file, index.offsets, index.keys

    def _open_reader(self, index_path: str, records_path: str) -> None:
        text = _record_index.IndexText(index_path)
        # If the file has not changed, `idx` and `keys` stay, since the caller may have narrowed or shuffled them.
        is_new = text.digest != self._digest
        offsets = text.offsets(self.key_type) if is_new else self.idx
        reader = self._create()
        try:
            checks = IndexChecks(reader, offsets, index_path, records_path)
            checks.check_sample()
            if is_new and not text.has_whole_last_offset:
                checks.check_last_line()
        except BaseException:
            self._free_reader(reader)
            raise
        # A pickle of version 0.1.0 has no digest. Its keys stay if the file has the same offsets for them.
        if is_new and (self._digest or not self.idx or not self.idx.items() <= offsets.items()):
            self.idx, self.keys = offsets, list(offsets)
        self._digest = text.digest
        # The handle comes last, so that no thread uses it with the offsets of an earlier file.
        self._checks = checks
        self._reader = reader

    def close(self) -> None:
        try:
            if index := vars(self).pop("_index_writer", None):
                self.fidx = None
                index.close()
        finally:
            super().close()

    def __getstate__(self) -> tuple[dict[str, Any], bool]:
        attributes, is_open = super().__getstate__()
        attributes.pop("_checks", None)
        return attributes, is_open

    def seek(self, idx: Any) -> None:
        """Makes the record of this key the next that this thread reads, whatever other threads seek."""
        reader, offset = self._reader_handle(), self.idx[idx]
        self._checks.check(idx, offset)
        c.MXRecordIOReaderSeek(reader, offset)

    def read_idx(self, idx: Any) -> bytes:
        """The record of this key. `read` goes on after it."""
        record, end = read_record(self._reader or self._reader_handle(), self.idx[idx], True)
        if record is not None and end in self._checks.valid_ends:
            return record
        return self._checks.check(idx, self.idx[idx])

    def write_idx(self, idx: Any, buf: Any) -> None:
        """Appends a record under a new key."""
        if (index := self._index_writer) is None:
            raise self._state_error()
        index.add(self.key_type(idx), lambda: self._append(buf))

    def __len__(self) -> int:
        return len(self.keys)

    def __bool__(self) -> bool:
        """True even with no records, as MXNet's is."""
        return True

    @overload
    def __getitem__(self, position: int) -> bytes: ...
    @overload
    def __getitem__(self, position: slice) -> list[bytes]: ...
    def __getitem__(self, position: int | slice) -> bytes | list[bytes]:
        if isinstance(position, slice):
            return [self.read_idx(key) for key in self.keys[position]]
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


def pack(header: Sequence[Any], s: Any) -> bytes:
    """Puts an `IRHeader` in front of some bytes.

    Labels are stored as float32. A whole number that this would change is refused, since it may be a class or a key.
    """
    _, label, id, id2 = header
    if isinstance(label, numbers.Number):
        check_label(label)
        count, labels = 0, b""
    else:
        labels = encode_labels(label)
        count, label = len(labels) // 4, 0
    try:
        start = HEADER.pack(count, label, id, id2)
    except struct.error:
        raise MXNetValueError(f"id and id2 are {id!r} and {id2!r}; use integers from 0 to 2**64 - 1") from None
    return b"".join([start, labels, s])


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


def pack_img(header: Sequence[Any], img: Any, quality: int = 95, img_fmt: str = ".jpg") -> bytes:
    """Encodes an image as ".jpg" or ".png", and puts an `IRHeader` in front of it.

    `img` is gray, BGR or BGRA, with its channels last. For JPEG, `quality` goes up to 100. For PNG, which loses
    nothing, it is the effort, and 9 or more is the most.
    """
    format = _image_codec.format_of(img_fmt)
    return pack(header, _image_codec.encode(_image_codec.as_samples(img, format), format, quality, is_rgb=False))


def unpack_img(s: bytes, iscolor: int = -1) -> "tuple[IRHeader, np.ndarray[Any, Any]]":
    """The reverse of `pack_img`. The image is a NumPy array in BGR order, and has no axis of channels if it is gray.

    `iscolor` is 1 for three colors or 0 for gray, both turned upright by any EXIF orientation. With -1, the image is as
    it was stored, and may have alpha or 16 bits.
    """
    import numpy as np

    header, content = unpack(s)
    image = np.asarray(_image_codec.decode(content, iscolor, to_rgb=False, upright=iscolor != -1))
    return header, image[:, :, 0] if image.shape[2] == 1 else image
