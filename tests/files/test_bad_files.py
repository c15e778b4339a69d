"""The error for a file that is damaged, hostile or something else. src/io/fuzz.rs damages at random."""

import gzip
import json
import pickle
import struct
import zipfile
import zlib
from pathlib import Path

import mxbridge as mx
import numpy as np
import pytest
import scipy.sparse
from files.samples import MATRIX, encoded, npy, params_file, safetensors_file, sparse, written, zipped
from mxbridge import recordio

ARRAY = encoded(MATRIX, 2)
LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:0123\nsize 97\n"
HTML = b"\n<!DOCTYPE html>\n<html><body>Sign in</body></html>"


def claiming(content, size):
    """A compressed member whose directory entry lies about its size."""
    file = bytearray(zipped(("a.npy", content), method=zipfile.ZIP_DEFLATED))
    entry = file.rindex(b"PK\1\2")
    struct.pack_into("<I", file, entry + 24, size)
    struct.pack_into("<I", file, entry + 16, zlib.crc32(content[:size]))
    return bytes(file)


def tensor(name, start, end, dtype="U8"):
    return f'"{name}":' + json.dumps({"dtype": dtype, "shape": [end - start], "data_offsets": [start, end]})


BAD = {
    "this is empty": b"",
    "a Git LFS pointer": LFS,
    "an HTML page": HTML,
    r"an MXNet symbol \(-symbol.json\)": b'{\n  "nodes": [\n    {"op": "null"}]}',
    "a Python pickle": pickle.dumps({"a": 1}),
    "gzip": gzip.compress(b"x"),
    "a RecordIO file": b"\x0a\x23\xd7\xce\0\0\0\0",
    "a RecordIO index": b"0\t0\n1\t8\n",
    'starts with "GIF89a': b"GIF89a\1\2\3\4",
    "a PyTorch checkpoint": zipped(("archive/data.pkl", b"")),
    'holds "model-0000.params"; unpack it': zipped(("model-0000.params", b"")),
    "pickled Python objects": written(np.save, np.array([{}], object)),
    'member "a.npy".* pickled Python objects': written(np.savez, a=np.array([{}], object)),
    "holds strings": written(np.save, np.array(["a"])),
    "holds long doubles": written(np.save, np.ones(1, np.longdouble)),
    "holds dates": written(np.save, np.zeros(1, "M8[s]")),
    'member "b.npy" holds strings; mxbridge.files.Reader .* reads the other': written(np.savez, a=MATRIX, b=["text"]),
    "a stored or deflated member, but its method is": zipped(("a.npy", npy((0,))), method=zipfile.ZIP_BZIP2),
    "holds structured records": written(np.save, np.zeros(1, "i4,f4")),
    'sparse format "coo"': written(scipy.sparse.save_npz, scipy.sparse.coo_matrix(MATRIX)),
    # Sizes that the bytes do not bear out.
    "array 0 of 1: at offset 64: expected 36 bytes of data .* the end is at offset 70": params_file([ARRAY])[:70],
    "array 1 of 16777216: at offset 100": struct.pack("<3Q", 0x112, 0, 1 << 24) + ARRAY,
    "expected 13194139533312 bytes of data": params_file([ARRAY[:12] + struct.pack("<q", 1 << 40) + ARRAY[20:]]),
    "at offset 32: expected a rank from 0 to 64, but found 65": params_file([ARRAY[:8] + b"A" + ARRAY[9:]]),
    "at offset 60: expected a dtype .* found 13": params_file([ARRAY[:36] + b"\r" + ARRAY[37:]]),
    "expected 0 or 1 names, but found 2": params_file([ARRAY], [b"a", b"b"]),
    "expected 1099511627776 bytes of a name": params_file([ARRAY])[:-8] + struct.pack("<2Q", 1, 1 << 40),
    "expected 4398046511104 bytes of data": npy((1 << 40,)),
    "overflows 64 bits": npy((1 << 32, 1 << 32)),
    "at most 10000 bytes": b"\x93NUMPY\2\0\xff\xff\xff\xff",
    "a .npy header with descr": npy("(" * 4000),
    "the member has 4": zipped(("a.npy", npy((1 << 30,), b"four"))),
    "expected 4 bytes of data, but the member has 1000000": zipped(("a.npy", npy((1,), bytes(10**6)))),
    "bytes cannot hold them": claiming(npy((10**8,)), len(npy((10**8,))) + 4 * 10**8),
    "expected the member's end, but there is more": claiming(npy((1,), bytes(10**7)), len(npy((1,))) + 4),
    "Invalid checksum": zipped(("a.npy", npy((1,), b"four"))).replace(b"four", b"five"),
    "zip archive's directory": written(np.savez, a=MATRIX)[:-30],
    "expected 1000 bytes of data": safetensors_file("{" + tensor("a", 0, 1000) + "}"),
    "invalid offset for tensor": safetensors_file(f"{{{tensor('a', 0, 2)},{tensor('b', 1, 3)}}}", b"abc"),
    "offsets 0 to 2 do not span shape": safetensors_file("{" + tensor("a", 0, 2, "F32") + "}", b"ab"),
    "at most 100000000 bytes": b"\xff\xff\xff\xff\0\0\0\0{}",
    "indptr has 0 items": written(
        np.savez, data=np.ones(1), indices=np.int64([]), indptr=np.int64([]), shape=[1 << 50, 1], format=b"csr"
    ),
    # Names.
    'two arrays are called "a"': params_file([ARRAY] * 2, [b"a", b"a"]),
    'two members are called "a.npy"': zipped(*[("a.npy", npy((0,)))] * 2),
    r'two arrays are called "\\u\{1b\}"': safetensors_file(
        "{" + tensor(r"\u001b", 0, 1) + "," + tensor(r"\u001b", 1, 2) + "}", b"ab"
    ),
    "contains a NUL": params_file([ARRAY], [b"a\0"]),
}


@pytest.mark.parametrize("words", BAD)
def test_a_bad_file_is_told_its_path_and_fault(words):
    Path("bad").write_bytes(BAD[words])
    with pytest.raises(ValueError, match=f"^MXNDArrayLoad: bad: .*{words}"):
        mx.load("bad")


def test_a_sparse_index_out_of_range_is_refused():
    mx.save("bad", sparse("row_sparse"))
    content = Path("bad").read_bytes()
    Path("bad").write_bytes(content[:-16] + struct.pack("<q", 3) + content[-8:])
    with pytest.raises(ValueError, match=r"bad: array 0: at offset \d+: .*row index"):
        mx.load("bad")


@pytest.mark.parametrize(
    ("content", "words"),
    [(LFS, "Git LFS pointer"), (HTML, "HTML page"), (params_file([]), "a file of arrays")],
)
def test_something_else_is_not_read_as_records(content, words):
    Path("bad.rec").write_bytes(content)
    with pytest.raises(ValueError, match=f"bad.rec: at offset 0: expected a RecordIO file, but this is .*{words}"):
        recordio.MXRecordIO("bad.rec", "r").read()


def test_a_missing_file_is_a_file_not_found_error():
    with pytest.raises(FileNotFoundError, match=r"missing\\n: cannot open"):
        mx.load("missing\n")


@pytest.mark.parametrize("name", [b"c.npy", b"b.npx"])
@pytest.mark.parametrize("find", [bytes.index, bytes.rindex])
def test_a_zip_member_with_two_names_is_refused(name, find):
    content = written(np.savez, a=MATRIX, b=MATRIX)
    at = find(content, b"b.npy")
    with pytest.raises(ValueError, match=r"expected the header of member .*, but it has the name"):
        mx.load_frombuffer(content[:at] + name + content[at + len(name) :])


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (mx.load, "load_frombuffer"),
        (mx.files.Reader, "load_frombuffer"),
        (lambda content: mx.save(content, []), ""),
        (lambda content: mx.files.Writer(content, []), ""),
        (lambda content: recordio.MXRecordIO(content, "r"), "BytesIO"),
        (lambda content: recordio.MXIndexedRecordIO(content, "a.rec", "r"), ""),
    ],
)
def test_content_in_place_of_a_path_gets_a_short_error(call, advice):
    with pytest.raises(ValueError, match=f"contains a NUL.*{advice}") as refusal:
        call(written(np.save, np.zeros(10_000)))
    assert len(str(refusal.value)) < 500


def test_a_path_that_is_too_long_is_shortened_in_the_error():
    with pytest.raises(OSError, match="too long") as refusal:
        mx.load("x" * 100_000)
    assert len(str(refusal.value)) < 500
