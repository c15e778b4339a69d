"""mxbridge.recordio. test_mxnet.py compares its files with MXNet's."""

import multiprocessing
import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from files.samples import assert_raises
from mxbridge.recordio import IRHeader, MXIndexedRecordIO, MXRecordIO, pack, unpack
from programs import run

RECORDS = {key: bytes([key]) * size for key, size in [(7, 5), (3, 0), (12, 40_000), (5, 300)]}


def write(records=RECORDS, **options):
    with MXIndexedRecordIO("a.idx", "a.rec", "w", **options) as writer:
        for key, record in records.items():
            writer.write_idx(key, record)


def reader(**options):
    return MXIndexedRecordIO("a.idx", "a.rec", "r", **options)


def contents(**options):
    with reader(**options) as records:
        return dict(zip(records.keys, records, strict=True))


def test_any_buffer_is_written_and_read_back_in_order():
    with MXRecordIO(Path("a.rec"), "w") as writer:
        for buffer in (b"a", bytearray(b"bc"), memoryview(b"d-e")[::2], np.uint16([0x6766]), bytearray()):
            writer.write(buffer)
        assert_raises(TypeError, None, writer.write, "text")
    records = MXRecordIO("a.rec", "r")
    assert list(iter(records.read, None)) == list(records) == [b"a", b"bc", b"de", b"fg", b""]
    records.reset()
    assert (records.read(), records.tell()) == (b"a", 12)


def test_reading_goes_on_after_a_key():
    write()
    records = reader()
    assert (records.read_idx(12), records.read(), records.read()) == (RECORDS[12], RECORDS[5], None)
    records.seek(3)
    assert (records.read(), len(records), records[-1]) == (b"", 4, RECORDS[5])
    assert_raises(KeyError, None, records.read_idx, 0)


def test_misuse_is_an_error_and_loses_nothing():
    write()
    records = reader()
    assert_raises(ValueError, "open for reading", records.write, b"")
    assert_raises(ValueError, "open for reading", records.write_idx, 1, b"")
    records.close()
    assert_raises(ValueError, "closed", records.read_idx, 7)
    assert_raises(ValueError, 'use "r" or "w"', MXRecordIO, "a.rec", "a")
    assert_raises(ValueError, "the .idx path comes first", MXIndexedRecordIO, "a.rec", "a.idx", "r")
    assert_raises(FileNotFoundError, "mxbridge index", MXIndexedRecordIO, "b.idx", "a.rec", "r")
    assert_raises(FileNotFoundError, None, MXIndexedRecordIO, "no/a.idx", "a.rec", "w")
    assert_raises(FileNotFoundError, None, MXIndexedRecordIO, "a.idx", "no/a.rec", "w")
    assert contents() == RECORDS

    with MXIndexedRecordIO("a.idx", "a.rec", "w", key_type=str) as writer:
        writer.write_idx("two words", b"kept")
        assert_raises(ValueError, "duplicate key", writer.write_idx, "two words", b"")
        assert_raises(ValueError, "cannot be written", writer.write_idx, "a\tb", b"")
        assert_raises(ValueError, "open for writing", writer.read)
        assert_raises(TypeError, None, pickle.dumps, writer)
    assert contents(key_type=str) == {"two words": b"kept"}


def test_a_forked_child_cannot_write():
    def try_to_write():
        assert_raises(RuntimeError, "forked", writer.write, b"child")

    with MXRecordIO("a.rec", "w") as writer:
        writer.write(b"parent")
        child = multiprocessing.get_context("fork").Process(target=try_to_write)
        child.start()
        child.join()
    assert child.exitcode == 0 and list(MXRecordIO("a.rec", "r")) == [b"parent"]


FULL_DISK = """
import resource
from mxbridge.recordio import MXIndexedRecordIO

with MXIndexedRecordIO("a.idx", "a.rec", "w", key_type=str) as writer:
    writer.write_idx("first", b"1")
    resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))
    try:
        writer.write_idx("long" * 20, b"2")
    except OSError:
        writer.write_idx("last", b"3")
"""


def test_a_failed_write_leaves_no_part_of_its_line_in_the_index():
    run(sys.executable, "-B", "-c", FULL_DISK)
    assert contents(key_type=str) == {"first": b"1", "last": b"3"}


SPELLINGS = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "spaces": lambda text: text.replace("\t", "   ").encode(),
    "padding": lambda text: text.replace("\n", " \t\n ").encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n \n\n")).encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "a third column": lambda text: text.replace("\n", "\tnote\n").encode(),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("key_type", [int, str])
def test_an_index_reads_the_same_however_it_was_saved(spelling, key_type):
    records = RECORDS if key_type is int else {f"clé {key}": record for key, record in RECORDS.items()}
    write(records, key_type=key_type)
    Path("a.idx").write_bytes(SPELLINGS[spelling](Path("a.idx").read_text("utf-8")))
    assert contents(key_type=key_type) == records


@pytest.mark.parametrize(
    ("index", "words"),
    [
        (b"7\t0\n3\n", "a.idx: line 2: expected a key .* found '3'"),
        (b"\n", "the index is empty, but a.rec has records"),
        (b"key\toffset\n", "line 1: expected a key"),
        (b"0\t1.000000\tcat.jpg\n", "line 1: expected a key"),
        (b"7\t0\n\n7\t16\n", "line 3: duplicate key 7"),
        (b"7\t-4\n", "no record can start at offset -4"),
        (b"7\t\xff\n", "at offset 2: expected UTF-8"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"<html></html>", "HTML page"),
        (b"7\t4\n", "a.rec: at offset 4: expected a record's magic number"),
        (b"7\t40340\n", "expected the record of key 7, but the file ends there"),
    ],
)
def test_a_bad_index_is_told_its_fault(index, words):
    write()
    Path("a.idx").write_bytes(index)
    assert_raises(ValueError, words, contents)


def test_offsets_above_4_gib_are_read():
    write({1: b"far"})
    record, offset = Path("a.rec").read_bytes(), 5 << 30
    with open("a.rec", "r+b") as file:
        file.seek(offset)
        file.write(record)
    Path("a.idx").write_text(f"1\t{offset}\n")
    records = reader()
    assert (records.read_idx(1), records.tell(), records.read()) == (b"far", offset + len(record), None)
    os.remove("a.rec")


def test_threads_share_a_reader_and_a_pickle_leaves_it_open():
    write()
    records, keys = reader(), list(RECORDS) * 500
    assert list(pickle.loads(pickle.dumps(records))) == list(RECORDS.values())
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(records.read_idx, keys)) == [RECORDS[key] for key in keys]


LOADER = """
from torch.utils.data import DataLoader
from mxbridge.recordio import MXIndexedRecordIO

records = MXIndexedRecordIO("a.idx", "a.rec", "r")
expected = sorted(records)
for method, workers in [("fork", 2), ("spawn", 1)]:
    options = {"num_workers": workers, "multiprocessing_context": method}
    loader = DataLoader(records, 8, shuffle=True, collate_fn=list, **options)
    assert sorted(record for batch in loader for record in batch) == expected
print(len(expected))
"""


def test_a_reader_is_a_pytorch_dataset_under_forked_and_spawned_workers():
    pytest.importorskip("torch")
    write({key: str(key).encode() * key for key in range(400)})
    assert run(sys.executable, "-c", LOADER) == "400\n"


def test_pack_and_unpack_are_inverses():
    assert unpack(pack(IRHeader(9, 2.5, 7, 8), b"image")) == ((0, 2.5, 7, 8), b"image")
    header, rest = unpack(pack((0, [1, 2, 3], 7, 0), b"image"))
    assert (header.flag, header.label.tolist(), header.id, rest) == (3, [1, 2, 3], 7, b"image")
    for record in (b"short", pack((0, [1, 2], 0, 0), b"")[:-1]):
        assert_raises(ValueError, "expected a header", unpack, record)
