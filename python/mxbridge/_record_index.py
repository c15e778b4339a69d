"""The text of a RecordIO index: a key, a tab and an offset on each line."""

import codecs
import os
from collections.abc import Callable
from typing import Any, BinaryIO

from mxbridge._buffers import Path
from mxbridge.errors import MXNetFileNotFoundError, MXNetValueError

MAGIC = (0xCED7230A).to_bytes(4, "little")
REBUILD = "`mxbridge index` rebuilds it from the .rec file"


def line_for(key: object, offset: int) -> bytes:
    text = str(key)
    if not text or text != text.strip() or any(separator in text for separator in "\t\r\n"):
        raise MXNetValueError(f"the key {key!r} cannot be written: it is empty, padded, or has a tab or line end")
    return f"{text}\t{offset}\n".encode()


def append(index: BinaryIO, line: bytes) -> None:
    """Adds a line to an unbuffered file, or none of it: a part would spoil the next line, or be a wrong offset."""
    done = 0
    try:
        while done < len(line):
            done += index.write(line[done:])
    except OSError:
        if done:
            index.truncate(index.tell() - done)
        raise


def _text(path: str) -> str:
    try:
        with open(path, "rb") as file:
            # Checked first, since a data set may be larger than memory.
            if file.peek(4).startswith(MAGIC):
                raise MXNetValueError(f"{path}: this is a RecordIO file, not an index; the .idx path comes first")
            content = file.read()
    except FileNotFoundError:
        raise MXNetFileNotFoundError(f"{path}: there is no such index; {REBUILD}") from None
    if content.startswith(b"version https://git-lfs"):
        raise MXNetValueError(f"{path}: this is a Git LFS pointer, not an index; run `git lfs pull`")
    if content.lstrip().lower().startswith((b"<!doctype html", b"<html")):
        raise MXNetValueError(f"{path}: this is an HTML page, not an index; the download probably failed")
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        raise MXNetValueError(f"{path}: at offset {error.start}: expected UTF-8 text; {REBUILD}") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _fields(line: str) -> list[str]:
    """A key may hold spaces. As in MXNet, columns after the second are ignored."""
    columns = [column for column in map(str.strip, line.split("\t")) if column]
    return columns[:2] if len(columns) > 1 else line.strip().rsplit(None, 1)


def read(idx_path: Path, key_type: Callable[[str], Any]) -> dict[Any, int]:
    """The offset of each key, in the file's order."""
    path = os.fsdecode(idx_path)
    offsets: dict[Any, int] = {}
    for number, line in enumerate(_text(path).split("\n"), 1):
        fields = line.split()
        if not fields:
            continue
        try:
            # An index may have millions of lines, so the usual line takes the short way.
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
        raise MXNetValueError(f"{path}: line {number}: {problem}; {REBUILD}")
    return offsets
