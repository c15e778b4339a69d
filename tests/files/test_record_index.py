"""An index gives each key's own record, or an error."""

import errno
import io
import os
import pickle
import random
from contextlib import suppress
from pathlib import Path
from unittest.mock import Mock

import pytest
from files.samples import RECORDS, assert_raises, open_indexed, read_indexed, write_indexed, write_records
from mxbridge.recordio import MXIndexedRecordIO, MXRecordIO, pack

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
    write_indexed(records, key_type=key_type)
    Path("a.idx").write_bytes(SPELLINGS[spelling](Path("a.idx").read_text("utf-8")))
    assert read_indexed(key_type=key_type) == records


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
    write_indexed(RECORDS)
    Path("a.idx").write_bytes(index)
    assert_raises(ValueError, words, read_indexed)


def assert_right_or_refused(expected):
    """Returns how many keys gave a record."""
    right = 0
    with suppress(ValueError), open_indexed() as records:
        for key in records.keys:
            with suppress(ValueError):
                assert records.read_idx(key) == expected[key], key
                right += 1
            with suppress(ValueError):
                records.seek(key)
                assert records.read() == expected[key], key
    return right


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_an_index_that_is_cut_at_any_byte_gives_no_wrong_record(is_shuffled):
    # Each offset that ends in 0 is ten times another.
    records = {key: b"%04d" % key for key in range(41)}
    write_indexed(records)
    lines = Path("a.idx").read_text().splitlines(keepends=True)
    if is_shuffled:
        random.Random(0).shuffle(lines)
    text = "".join(lines)
    for end in range(1, len(text) + 1):
        Path("a.idx").write_text(text[:end])
        right = assert_right_or_refused(records)
        if text[:end].endswith("\n") or end == len(text) - 1:
            assert right == len(text[:end].splitlines())


def test_an_index_may_list_some_records_in_any_order_and_one_twice():
    write_indexed({key: b"x" * key for key in range(300)})
    offsets = open_indexed().idx
    keys = random.Random(0).sample(range(300), 100)
    Path("a.idx").write_text("".join(f"{key}\t{offsets[key % 300]}\n" for key in [*keys, keys[0] + 300]))
    assert read_indexed() == {key: b"x" * (key % 300) for key in [*keys, keys[0] + 300]}


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("change", ["shuffle", "swap", "remove", "insert"])
def test_an_index_of_records_that_were_since_rewritten_gives_no_wrong_record(change, seed):
    generator = random.Random(seed)
    records = [b"%04d" % key * size for key, size in enumerate(generator.sample(range(1, 1000), 300))]
    write_indexed(dict(enumerate(records)))
    changed, at = records.copy(), generator.randrange(299)
    match change:
        case "shuffle":
            generator.shuffle(changed)
        case "swap":
            changed[at : at + 2] = changed[at + 1], changed[at]
        case "remove":
            del changed[at]
        case "insert":
            changed.insert(at, b"new")
    write_records(changed)
    assert assert_right_or_refused(records) < len(records)


def test_ids_show_that_records_of_one_size_were_shuffled_anew():
    def write(keys, ids):
        write_indexed({key: pack((0, 0, id, 0), b"") for key, id in zip(keys, ids, strict=True)})
        os.utime("a.idx", (0, 0))

    write([2, 0, 3, 1], [1, 2, 0, 3])
    assert_raises(ValueError, "key 2 has the id 1, and is newer than the index", open_indexed)
    os.utime("a.idx", (2**32, 2**32))
    assert len(read_indexed()) == 4
    for keys, ids in [([2, 0, 3, 1], [2, 0, 3, 1]), ([0, 1, 2, 3], [2, 0, 3, 1]), ([1, 2, 3, 0], [0, 1, 2, 3])]:
        write(keys, ids)
        assert list(read_indexed()) == keys


def test_a_reader_keeps_its_records_until_it_is_opened_again():
    write_indexed({0: b"zero", 1: b"one!"})
    records = open_indexed()
    pickled = pickle.dumps(records)
    write_indexed({1: b"ONE!", 0: b"ZERO", 2: b"TWO!"})
    assert list(records) == [b"zero", b"one!"]
    records.reset()
    for reader in (records, pickle.loads(pickled)):
        assert (reader.keys, reader.read_idx(0)) == ([1, 0, 2], b"ZERO")


def test_an_earlier_writer_that_is_still_open_cannot_spoil_a_new_data_set():
    with MXIndexedRecordIO("a.idx", "a.rec", "w") as earlier:
        earlier.write_idx(100, b"early")
        write_indexed(RECORDS)
        earlier.write_idx(101, b"late")
    assert read_indexed() == RECORDS


def test_keys_that_the_caller_narrowed_outlast_a_reset_and_a_pickle():
    write_indexed(RECORDS)
    records = open_indexed()
    records.keys = [5, 7]
    records.reset()
    assert list(pickle.loads(pickle.dumps(records))) == [RECORDS[5], RECORDS[7]]


@pytest.mark.parametrize("flag", "rw")
def test_records_are_never_taken_for_the_index(flag):
    assert_raises(ValueError, "are one file", MXIndexedRecordIO, "a.rec", "./a.rec", flag)
    assert os.listdir() == []
    write_indexed(RECORDS)
    os.link("a.rec", "hard")
    os.symlink("a.rec", "soft")
    for path in ("a.rec", "hard", "soft", f"file://{os.getcwd()}/a.rec"):
        assert_raises(ValueError, "are one file", MXIndexedRecordIO, path, "a.rec", flag)
    assert_raises(ValueError, "the .idx path comes first", MXIndexedRecordIO, "a.rec", "a.idx", flag)
    assert read_indexed() == RECORDS


def test_a_file_uri_names_the_index_too():
    stem = f"file://{os.getcwd()}/a"
    write_indexed(RECORDS, stem)
    assert list(MXIndexedRecordIO(f"{stem}.idx".encode(), f"{stem}.rec", "r")) == list(RECORDS.values())


def test_a_relative_path_names_the_same_file_after_a_change_of_directory():
    write_indexed(RECORDS)
    readers, writer = [open_indexed(), MXRecordIO("a.rec", "r")], MXIndexedRecordIO("b.idx", "b.rec", "w")
    os.mkdir("other")
    os.chdir("other")
    write_indexed({1: b"another file's"})
    for reader in readers:
        reader.reset()
        assert list(reader) == list(pickle.loads(pickle.dumps(reader))) == list(RECORDS.values())
    writer.reset()
    assert sorted(os.listdir()) == ["a.idx", "a.rec"]


def test_a_pickle_that_moves_with_its_files_finds_them_in_the_working_directory():
    os.mkdir("old")
    os.chdir("old")
    write_indexed(RECORDS)
    pickled = pickle.dumps(open_indexed())
    os.rename("../old", "../new")
    assert list(pickle.loads(pickled)) == list(RECORDS.values())


def test_a_slice_of_a_reader_is_a_list_of_records():
    write_indexed(RECORDS)
    assert open_indexed()[1:3] == list(RECORDS.values())[1:3]


class FullDisk(io.FileIO):
    def write(self, line):
        super().write(line[:1])
        raise OSError(errno.ENOSPC, "No space left on device")


def write_with_a_failing_index(writer, file, key):
    writer._index_writer.file = file
    assert_raises(OSError, r"No space left on device: 'a\.idx'", writer.write_idx, key, b"lost")
    writer._index_writer.file = writer.fidx


def test_a_record_whose_line_could_not_be_written_belongs_to_no_key():
    with MXIndexedRecordIO("a.idx", "a.rec", "w") as writer, FullDisk("a.idx", "a") as full:
        for key, record in RECORDS.items():
            write_with_a_failing_index(writer, full, key)
            writer.write_idx(key, record)
        write_with_a_failing_index(writer, full, 99)
    assert (writer.keys, read_indexed()) == (list(RECORDS), RECORDS)


def test_no_line_follows_one_that_could_not_be_taken_back():
    with MXIndexedRecordIO("a.idx", "a.rec", "w") as writer, FullDisk("a.idx", "a") as full:
        full.truncate = Mock(side_effect=OSError)
        write_with_a_failing_index(writer, full, 1)
        size = writer.tell()
        assert_raises(OSError, "could not be taken back", writer.write_idx, 2, b"would get the key 12")
        assert writer.tell() == size


def test_only_a_byte_order_mark_makes_an_index_anything_but_utf8():
    with MXIndexedRecordIO("a.idx", "a.rec", "w", key_type=str) as writer:
        writer.write_idx("a\0b", b"x")
    assert MXIndexedRecordIO("a.idx", "a.rec", "r", key_type=str).keys == ["a\0b"]
