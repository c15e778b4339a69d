"""mxbridge inspect, convert and index."""

import itertools
import os
import pty
import subprocess
import sys
from pathlib import Path

import mxbridge as mx
import numpy as np
import pytest
from files.samples import MATRIX, assert_same, sparse, values
from mxbridge.commands import main
from mxbridge.recordio import MXIndexedRecordIO, MXRecordIO, pack
from programs import run

ARRAYS = {"arg:weight": values("float16", (64, 32)), "aux:count": values("int64", (1,))}


@pytest.fixture
def command(capsys):
    def call(line, status=0):
        assert main(line.split()) == status
        captured = capsys.readouterr()
        assert not (captured.out if status else captured.err)
        return captured.err if status else captured.out

    return call


def write_records(records):
    with MXRecordIO("a.rec", "w") as writer:
        for record in records:
            writer.write(record)


def test_inspect_lists_arrays_and_escapes_their_names(command):
    mx.save("a.params", ARRAYS | {"\x1b[2J\n": sparse("csr")})
    assert command("inspect a.params").splitlines() == [
        "name        dtype        shape        size",
        "arg:weight  float16      (64, 32)  4.0 KiB",
        "aux:count   int64        (1,)          8 B",
        r"\x1b[2J\n   float32 csr  (3, 3)       68 B",
        "params: 3 arrays, 4.1 KiB",
    ]


def test_inspect_counts_records_and_reports_damage(command):
    write_records([b"abc"] * 1200)
    assert command("inspect a.rec") == "RecordIO: 1,200 records, 3.5 KiB\n"
    os.truncate("a.rec", 22)
    assert "a.rec: at offset 12: expected 12 bytes of a record" in command("inspect a.rec", 1)


@pytest.mark.parametrize(("source", "target"), list(itertools.product(["params", "npz", "safetensors"], repeat=2)))
def test_convert_keeps_names_order_and_values(command, source, target):
    mx.save(f"a.{source}", ARRAYS)
    assert command(f"convert a.{source} b.{target}") == f"b.{target}: 2 arrays, 4.0 KiB\n"
    with mx.files.Reader(f"b.{target}") as reader:
        assert (reader.format, [info.name for info in reader.infos]) == (target, list(ARRAYS))
        assert_same(list(reader), list(ARRAYS.values()))


def test_convert_says_when_npy_drops_a_name(command):
    mx.save("a.npz", {"only": MATRIX})
    assert "without its name 'only'" in command("convert a.npz b.npy")
    assert_same(np.load("b.npy"), MATRIX)


def test_convert_overwrites_only_with_force_and_only_if_it_can(command):
    mx.save("a.params", ARRAYS)
    mx.save("sparse.params", {"table": sparse("row_sparse")})
    Path("b.safetensors").write_bytes(b"old")
    assert "use --force" in command("convert a.params b.safetensors", 1)
    assert "use --force" in command("convert a.params file://b.safetensors", 1)
    assert '"table" is a row_sparse array' in command("convert sparse.params b.safetensors --force", 1)
    assert "names no format" in command("convert a.params b.pt", 1)
    assert Path("b.safetensors").read_bytes() == b"old"
    command("convert a.params b.safetensors --force")
    command("convert b.safetensors b.safetensors --force --format npz")
    assert_same(dict(np.load("b.safetensors")), ARRAYS)


PEAK = """
import re, sys
from mxbridge.commands import main
main(sys.argv[1:])
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def test_convert_holds_one_array_at_a_time():
    def peak_mib(sizes):
        mx.save("a.params", [np.zeros(size << 20, "uint8") for size in sizes])
        output = run(sys.executable, "-c", PEAK, "convert", "-f", "a.params", "b.safetensors")
        return int(output.split()[-1]) / 1024

    assert peak_mib([8, 10, 12, 14, 16, 20]) < peak_mib([20]) + 8


def test_convert_shows_progress_on_a_terminal():
    mx.save("a.params", ARRAYS)
    screen, terminal = pty.openpty()
    subprocess.run([sys.executable, "-m", "mxbridge", "convert", "a.params", "b.npz"], stderr=terminal, check=True)
    os.close(terminal)
    with open(screen, "rb", buffering=0) as file:
        assert b"0%  0 B of 4.0 KiB" in file.read(1000)


def test_index_restores_the_keys_that_the_headers_hold(command):
    with MXIndexedRecordIO("original.idx", "a.rec", "w") as writer:
        for key in (1, 2, 9, 0):
            writer.write_idx(key, pack((0, [1, 2], key, 0), b"\x0a\x23\xd7\xce" * key))
    assert command("index a.rec") == "a.idx: 4 records, keyed by the ids in their headers\n"
    assert Path("a.idx").read_bytes() == Path("original.idx").read_bytes()
    assert "use --force" in command("index a.rec --keys order", 1)
    assert "cannot be the index" in command("index a.rec a.rec --force", 1)
    command("index a.rec --keys order --force")
    assert MXIndexedRecordIO("a.idx", "a.rec", "r").keys == [0, 1, 2, 3]


@pytest.mark.parametrize("records", [[b"a" * 50, b"b" * 50], [pack((0, 0, 5, 0), b"")] * 2, [b"", b"x"]])
def test_index_counts_from_zero_where_there_are_no_distinct_ids(command, records):
    write_records(records)
    assert "use --keys order" in command("index a.rec --keys id", 1)
    assert "keyed by their order" in command("index a.rec")
    reader = MXIndexedRecordIO("a.idx", "a.rec", "r")
    assert (reader.keys, list(reader)) == ([0, 1], records)


def test_index_writes_nothing_for_a_damaged_file(command):
    write_records([b"abcd"] * 2)
    os.truncate("a.rec", 23)
    assert "truncated" in command("index a.rec", 1)
    assert os.listdir() == ["a.rec"]


def test_records_may_be_named_by_a_file_uri(command):
    write_records([b"one", b"two"])
    uri = f"file://{Path('a.rec').resolve()}"
    assert command(f"inspect {uri}") == command("inspect a.rec")
    command(f"index {uri}")
    assert len(Path("a.idx").read_text().splitlines()) == 2
