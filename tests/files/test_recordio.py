"""mxbridge.recordio. test_mxnet.py compares its files with MXNet's."""

import multiprocessing
import os
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from files.samples import RECORDS, assert_raises, open_indexed, read_indexed, write_indexed, write_records
from mxbridge.recordio import IRHeader, MXIndexedRecordIO, MXRecordIO, pack, unpack
from programs import run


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
    write_indexed(RECORDS)
    records = open_indexed()
    assert (records.read_idx(12), records.read(), records.read()) == (RECORDS[12], RECORDS[5], None)
    records.seek(3)
    assert (records.read(), len(records), records[-1]) == (b"", 4, RECORDS[5])
    assert_raises(KeyError, None, records.read_idx, 0)


def test_misuse_is_an_error_and_loses_nothing():
    write_indexed(RECORDS)
    records = open_indexed()
    assert_raises(ValueError, "open for reading", records.write, b"")
    assert_raises(ValueError, "open for reading", records.write_idx, 1, b"")
    records.close()
    assert_raises(ValueError, "closed", records.read_idx, 7)
    assert_raises(ValueError, 'use "r" or "w"', MXRecordIO, "a.rec", "a")
    assert_raises(ValueError, "the .idx path comes first", MXIndexedRecordIO, "a.rec", "a.idx", "r")
    assert_raises(FileNotFoundError, "mxbridge index", MXIndexedRecordIO, "b.idx", "a.rec", "r")
    assert_raises(FileNotFoundError, None, MXIndexedRecordIO, "no/a.idx", "a.rec", "w")
    assert_raises(FileNotFoundError, None, MXIndexedRecordIO, "a.idx", "no/a.rec", "w")
    assert read_indexed() == RECORDS

    with MXIndexedRecordIO("a.idx", "a.rec", "w", key_type=str) as writer:
        writer.write_idx("two words", b"kept")
        assert_raises(ValueError, "duplicate key", writer.write_idx, "two words", b"")
        assert_raises(ValueError, "cannot be written", writer.write_idx, "a\tb", b"")
        assert_raises(ValueError, "open for writing", writer.read)
        assert_raises(TypeError, None, pickle.dumps, writer)
    assert read_indexed(key_type=str) == {"two words": b"kept"}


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
    assert read_indexed(key_type=str) == {"first": b"1", "last": b"3"}


def test_offsets_above_4_gib_are_read():
    write_indexed({1: b"far"})
    record, offset = Path("a.rec").read_bytes(), 5 << 30
    with open("a.rec", "r+b") as file:
        file.seek(offset)
        file.write(record)
    Path("a.idx").write_text(f"1\t{offset}\n")
    records = open_indexed()
    assert (records.read_idx(1), records.tell(), records.read()) == (b"far", offset + len(record), None)
    os.remove("a.rec")


def test_threads_share_a_reader_and_a_pickle_leaves_it_open():
    write_indexed(RECORDS)
    records, keys = open_indexed(), list(RECORDS) * 500
    assert list(pickle.loads(pickle.dumps(records))) == list(RECORDS.values())
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(records.read_idx, keys)) == [RECORDS[key] for key in keys]


def test_threads_that_share_a_writer_each_get_their_own_offset():
    def write(key):
        writer.write(b"not listed")
        writer.write_idx(key, b"%d" % key)

    with MXIndexedRecordIO("a.idx", "a.rec", "w") as writer, ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(3000)))
    assert read_indexed() == {key: b"%d" % key for key in range(3000)}


def test_of_threads_that_write_one_key_only_one_succeeds():
    with MXIndexedRecordIO("a.idx", "a.rec", "w") as writer, ThreadPoolExecutor(8) as pool:
        attempts = [pool.submit(writer.write_idx, number // 8, b"%d" % number) for number in range(2000)]
    winners = [number for number, attempt in enumerate(attempts) if attempt.exception() is None]
    assert len(winners) == 250 and read_indexed() == {number // 8: b"%d" % number for number in winners}


def test_threads_that_share_a_reader_get_each_record_once():
    expected = [b"%05d" % number for number in range(5000)]
    write_records(expected)
    with open("a.rec", "rb") as file:
        for records in (MXRecordIO("a.rec", "r"), MXRecordIO(file, "r")):
            with ThreadPoolExecutor(4) as pool:
                shares = pool.map(list, [iter(records.read, None) for _ in range(4)])
            assert sorted(record for share in shares for record in share) == expected


def test_a_thread_reads_where_it_sought_and_one_that_never_did_follows_the_last_seek():
    def in_another_thread(call, *arguments):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(call, *arguments).result()

    write_indexed(RECORDS)
    records = open_indexed()
    records.seek(7)
    assert in_another_thread(records.read) == RECORDS[7]
    in_another_thread(records.seek, 5)
    assert records.read() == RECORDS[3]
    in_another_thread(records.read_idx, 7)
    assert records.read() == RECORDS[12]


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
    write_indexed({key: str(key).encode() * key for key in range(400)})
    assert run(sys.executable, "-c", LOADER) == "400\n"


def test_pack_and_unpack_are_inverses():
    assert unpack(pack(IRHeader(9, 2.5, 7, 8), b"image")) == ((0, 2.5, 7, 8), b"image")
    header, rest = unpack(pack((0, [1, 2, 3], 7, 0), b"image"))
    assert (header.flag, header.label.tolist(), header.id, rest) == (3, [1, 2, 3], 7, b"image")
    for record in (b"short", pack((0, [1, 2], 0, 0), b"")[:-1]):
        assert_raises(ValueError, "expected a header", unpack, record)


@pytest.mark.parametrize("label", [2**24 + 1, -(2**24) - 1, float(2**24 + 1), np.int64(2**24 + 1), 2**60 + 1, 1e39])
def test_a_label_that_float32_would_make_another_whole_number_is_refused(label):
    for labels in (label, [label], [0.5, label], np.array(label), np.array([[0, label]])):
        assert_raises(ValueError, "stored as float32", pack, (0, labels, 0, 0), b"")


@pytest.mark.parametrize("label", [2**24, 2**24 + 2, 2**60, 0.1, 2**24 + 0.5, 1e30, True, np.inf, np.nan])
def test_any_other_label_is_stored_as_the_nearest_float32(label):
    for labels in (label, [label]):
        np.testing.assert_array_equal(unpack(pack((0, labels, 0, 0), b""))[0].label, np.float32(labels))


def test_an_id_out_of_range_is_refused():
    assert_raises(ValueError, "use integers from 0", pack, (0, 0, -1, 0), b"")
