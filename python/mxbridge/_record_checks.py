"""Checks that an index describes the records that it is used with.

An index may list only some of the records, in any order, and one record under several keys.
"""

import os
import shlex
from bisect import bisect_right
from functools import cached_property
from itertools import islice
from typing import Any

from mxbridge._native import read_record
from mxbridge._record_header import id_of
from mxbridge._record_index import REBUILD
from mxbridge.errors import MXNetValueError

# Opening reads about this many records, and stops early once it has read this many bytes.
_SAMPLE_RECORDS, _SAMPLE_BYTES = 64, 16 << 20


class IndexChecks:
    """`valid_ends` has the offsets at which a record is known to end where the index expects it to."""

    def __init__(self, reader: int, offsets: dict[Any, int], index_path: str, records_path: str) -> None:
        if not os.path.isfile(records_path):
            raise MXNetValueError(f"{records_path}: a pipe is read only in order; use MXRecordIO")
        self._reader, self._offsets, self._index_path, self._records_path = reader, offsets, index_path, records_path
        self.valid_ends = set(offsets.values())
        self._last_start = max(self.valid_ends, default=0)

    @cached_property
    def _starts(self) -> list[int]:
        # The caller may have removed keys from the dict. With the last start, every other offset has a successor.
        return sorted([*self._offsets.values(), self._last_start])

    def check(self, key: Any, offset: int) -> bytes:
        """Returns a key's record, if the next offset that the index lists starts another record after it."""
        record, end = self._read(offset, f"the record of key {key!r}")
        if end not in self.valid_ends and offset < self._last_start:
            following = self._starts[bisect_right(self._starts, offset)]
            if following < end:
                raise self._mismatch(
                    f"at offset {following}: expected a record, but this is inside that of key {key!r}"
                )
            self._read(following, f"the record after that of key {key!r}")
        self.valid_ends.add(end)
        return record

    def check_sample(self) -> None:
        """Checks the record that lies last, and others from all over the index."""
        if not self._offsets:
            if read_record(self._reader, 0)[0] is not None:
                problem = f"the index is empty, but {self._records_path} has records"
                raise MXNetValueError(f"{self._index_path}: {problem}; {REBUILD}")
            return
        self.check(next(key for key, at in reversed(self._offsets.items()) if at == self._last_start), self._last_start)
        ids, total = {}, 0
        for key, offset in islice(self._offsets.items(), 0, None, 1 + len(self._offsets) // _SAMPLE_RECORDS):
            record = self.check(key, offset)
            ids[key], total = id_of(record), total + len(record)
            if total > _SAMPLE_BYTES:
                break
        self._check_ids(ids)

    def _check_ids(self, ids: dict[Any, int | None]) -> None:
        """Detects records of equal size that were rewritten in another order, by the ids in their headers.

        Keys need not be ids: they may only count the records. So the check applies only if three signs agree: the
        keys are shuffled, each id is one of the keys, and the records were written after the index.
        """
        keys = [key for key in ids if key != 0]  # A face data set has key 0 last.
        are_keys = len(set(ids.values())) == len(ids) and all(id in self._offsets for id in ids.values())
        is_newer = os.path.getmtime(self._records_path) > os.path.getmtime(self._index_path)
        if are_keys and is_newer and keys != sorted(keys):
            for key, id in ids.items():
                if id != key:
                    raise self._mismatch(f"the record of key {key} has the id {id}, and is newer than the index")

    def check_last_line(self) -> None:
        """Refuses an index whose last line has no line end, unless its offset cannot have lost a digit."""
        *previous, (key, offset) = reversed(list(islice(reversed(self._offsets.items()), 2)))
        if offset == 0 or 10 * offset >= os.path.getsize(self._records_path):
            return
        if previous and read_record(self._reader, previous[0][1])[1] == offset:
            return
        # If the offset has lost a digit, the record that it named is missing from the index.
        listed, start = set(self._offsets.values()), 0
        while start in listed:
            start = self._read(start, "a record")[1]
        if start < os.path.getsize(self._records_path):
            raise MXNetValueError(
                f"{self._index_path}: the last line, for key {key!r}, has no line end, so its offset may be cut short; "
                f"add one if the line is whole, and else {REBUILD}"
            )

    def _read(self, offset: int, what: str) -> tuple[bytes, int]:
        try:
            record, end = read_record(self._reader, offset)
        except MXNetValueError as error:
            raise MXNetValueError(f"{error}; {self._advice}") from None
        if record is None:
            raise self._mismatch(f"at offset {offset}: expected {what}, but the file ends there")
        return record, end

    @property
    def _advice(self) -> str:
        command = shlex.join(["mxbridge", "index", "--force", "--partial", self._records_path, self._index_path])
        cause = f"the records are cut or damaged, or {self._index_path} is outdated or another file's"
        return f"{cause}; `{command}` indexes the whole records, up to any damage"

    def _mismatch(self, problem: str) -> MXNetValueError:
        return MXNetValueError(f"{self._records_path}: {problem}; {self._advice}")
