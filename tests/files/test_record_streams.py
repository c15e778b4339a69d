"""Records from pipes and file objects."""

import gzip
import io
import os
import pickle
import random
import re
import socket
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import Mock

import pytest
from files.samples import assert_raises, write_indexed, write_records
from mxbridge.recordio import MXIndexedRecordIO, MXRecordIO

MAGIC = b"\x0a\x23\xd7\xce"
RECORDS = [b"first", b"", b"head" + MAGIC * 2 + b"x", bytes(range(256)) * 5000, MAGIC]


def content(records=RECORDS):
    write_records(records)
    return Path("a.rec").read_bytes()


class Trickle:
    """A file object that has only `read`, and gives fewer bytes than it is asked for."""

    def __init__(self, content):
        self.file = io.BytesIO(content)

    def read(self, count):
        return self.file.read((count + 1) // 2)


def test_records_cross_a_named_pipe_whichever_end_opens_first():
    os.mkfifo("pipe")
    with ThreadPoolExecutor() as pool:
        with MXRecordIO("pipe", "r") as reader:
            pool.submit(write_records, RECORDS, "pipe")
            assert (reader.read(), reader.tell(), list(reader)) == (RECORDS[0], 16, RECORDS[1:])
            assert_raises(TypeError, "cannot be pickled", pickle.dumps, reader)
        pool.submit(write_records, RECORDS, "pipe")
        assert list(MXRecordIO("pipe", "r")) == RECORDS


def test_a_record_is_given_as_soon_as_it_has_come_and_nothing_after_it_is_taken():
    ours, theirs = socket.socketpair()
    with ours, theirs, ours.makefile("rb", 0) as file:
        for source in (f"/dev/fd/{ours.fileno()}", file):
            theirs.sendall(content([b"reply"]) + b"rest")
            assert (MXRecordIO(source, "r").read(), ours.recv(10)) == (b"reply", b"rest")


def test_a_file_object_is_read_from_where_it_stands_and_left_open():
    file = io.BytesIO(b"prefix" + content())
    file.seek(6)
    with MXRecordIO(file, "r") as reader:
        assert (reader.read(), list(reader), reader.tell(), reader.read()) == (RECORDS[0], RECORDS, 16, RECORDS[1])
        reader.reset()
        assert list(iter(reader.read, None)) == RECORDS
    assert not file.closed
    assert_raises(ValueError, "the BytesIO is closed", reader.read)
    assert list(MXRecordIO(gzip.GzipFile(fileobj=io.BytesIO(gzip.compress(content()))), "r")) == RECORDS


def test_a_file_object_that_cannot_seek_is_read_once():
    reader = MXRecordIO(Trickle(content()), "r")
    assert list(reader) == RECORDS
    assert_raises(ValueError, "cannot go back", reader.reset)


def test_a_read_that_fails_inside_a_record_never_leads_to_a_wrong_one():
    class Flaky(io.BytesIO):
        def read(self, count):
            piece = super().read(count)
            if piece == b"lost" and failures:
                raise failures.pop()
            return piece

    for can_seek in (True, False):
        file, failures = Flaky(content([b"lost", b"next"])), [TimeoutError]
        file.seekable = can_seek.__bool__
        reader = MXRecordIO(file, "r")
        assert_raises(TimeoutError, None, reader.read)
        if can_seek:
            assert reader.read() == b"lost"
        else:
            assert_raises(ValueError, "an earlier read stopped inside a record", reader.read)


def test_what_cannot_be_read_in_order_is_refused():
    write_indexed({1: b"one"})
    os.mkfifo("pipe")
    assert_raises(TypeError, 'mode "rb"', MXRecordIO, io.StringIO(), "r")
    assert_raises(TypeError, "use a path", MXRecordIO, io.BytesIO(), "w")
    assert_raises(TypeError, "use a path", MXRecordIO, None, "r")
    assert_raises(TypeError, "MXRecordIO for a file object", MXIndexedRecordIO, "a.idx", io.BytesIO(), "r")
    assert_raises(ValueError, "only in order", MXIndexedRecordIO, "a.idx", "pipe", "r")


def test_a_pipe_of_something_else_is_called_what_it_is_and_its_wrong_end_is_refused():
    reading, writing = os.pipe()
    os.write(writing, b"<!DOCTYPE html><html>Sign in</html>")
    assert_raises(ValueError, "an HTML page", MXRecordIO(f"/dev/fd/{reading}", "r").read)
    assert_raises(OSError, "not open for writing", MXRecordIO, f"/dev/fd/{reading}", "w")
    assert_raises(OSError, "not open for reading", MXRecordIO, f"/dev/fd/{writing}", "r")
    os.close(reading)
    os.close(writing)


def outcome(source):
    """The records before any fault, and the offset of that."""
    records = []
    try:
        records.extend(MXRecordIO(source, "r"))
    except ValueError as error:
        return records, re.search(r"at offset (\d+)", str(error))[1]
    return records, None


def test_a_file_a_pipe_and_a_file_object_agree_on_damaged_records():
    whole, generator = content([record[:20] for record in RECORDS]), random.Random(0)
    damaged = [whole[:end] for end in range(len(whole) + 1)]
    for _ in range(500):
        at = generator.randrange(len(whole))
        damaged.append(whole[:at] + generator.choice([generator.randbytes(1), b"\x20", MAGIC, b""]) + whole[at + 1 :])
    for bad in damaged:
        Path("bad.rec").write_bytes(bad)
        reading, writing = os.pipe()
        os.write(writing, bad)
        os.close(writing)
        assert outcome("bad.rec") == outcome(f"/dev/fd/{reading}") == outcome(Trickle(bad)), bad
        os.close(reading)


def test_a_member_of_a_tar_stream_is_read_in_order():
    write_records(RECORDS)
    with tarfile.open("a.tar", "w") as archive:
        archive.add("a.rec")
    with tarfile.open("a.tar", "r|") as archive:
        assert list(MXRecordIO(archive.extractfile(archive.next()), "r")) == RECORDS


@pytest.mark.parametrize("method", ["seekable", "tell"])
@pytest.mark.parametrize("error", [NotImplementedError, io.UnsupportedOperation])
def test_a_file_object_that_cannot_say_where_it_stands_is_read_once(method, error):
    file = io.BytesIO(content())
    setattr(file, method, Mock(side_effect=error))
    reader = MXRecordIO(file, "r")
    assert list(reader) == RECORDS
    assert_raises(ValueError, "cannot go back", reader.reset)
