"""Array files against NumPy, SciPy and safetensors, and the Python calls for them."""

import copy
import io
import itertools
import json
import pickle
import string
import warnings
import zipfile
from pathlib import Path

import mxbridge as mx
import numpy as np
import pytest
import safetensors.numpy
import scipy.sparse
from files.samples import (
    MATRIX,
    NUMPY_DTYPES,
    assert_raises,
    assert_same,
    npy,
    npy_file,
    safetensors_file,
    sparse,
    values,
    written,
    zipped,
)
from mxbridge.files import ArrayInfo, Reader, Writer

SHAPES = {
    "scalar": values("int32", ()),
    "empty": values("float64", (0, 3)),
    "large": values("int32", (3, 300_001)),
}
EVERYTHING = {dtype: values(dtype) for dtype in NUMPY_DTYPES} | SHAPES


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
@pytest.mark.parametrize(("byte_order", "order"), ["<C", ">C", "<F", ">F"])
def test_npy_loads_row_major_in_any_byte_and_axis_order(dtype, byte_order, order):
    expected = values(dtype, (2, 3, 4))
    np.save("a.npy", expected.astype(expected.dtype.newbyteorder(byte_order), order=order))
    (loaded,) = mx.load("a.npy")
    assert_same(loaded, expected)
    assert loaded.strides == (12, 4, 1)


@pytest.mark.parametrize("name", EVERYTHING)
def test_npy_is_written_as_numpy_reads_it(name):
    mx.save("a.npy", EVERYTHING[name])
    assert_same(np.load("a.npy"), EVERYTHING[name])
    assert_same(mx.load("a.npy"), [EVERYTHING[name]])


def test_npy_of_each_version_of_python_2_and_appended_to_loads():
    with open("a.npy", "wb") as file:
        for version in (1, 2, 3):
            np.lib.format.write_array(file, MATRIX, (version, 0))
        file.write(npy_file("{'descr': '<f4', 'fortran_order': False, 'shape': (3L, 3L), }", MATRIX.tobytes()))
    assert_same(mx.load("a.npy"), [MATRIX] * 4)


def numbers_from_numpy(content):
    """What NumPy loads, if that is an array of a type that we have."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            array = np.load(io.BytesIO(content))
        except (ValueError, TypeError, SyntaxError):
            return None
    return array.astype(array.dtype.name) if array.dtype.name in NUMPY_DTYPES else None


def test_every_dtype_that_numpy_reads_as_numbers_loads_with_its_values():
    sized = [f"{kind}{size}" for kind in "biufc" for size in (1, 2, 4, 8, 16, 32, "04", "+4", " 4")]
    codes = [*string.ascii_letters, "?", *np.sctypeDict, *sized]
    texts = ["".join(parts) for parts in itertools.product(["", *"<>=|"], ["", "1", "()", "(1,)", "2"], codes)]
    descrs = [*texts, "(1,1)>f4", *[(">i2", shape) for shape in [(), (1,), 1, (1, 1), (2,)]]]
    data, compared = bytes([1, 0, 0, 1, 1, 1, 0, 0] * 16), 0
    for descr in descrs:
        content = npy((2,), data, repr(descr))
        if (expected := numbers_from_numpy(content)) is not None:
            assert_same(mx.load_frombuffer(content), [expected])
            compared += 1
    assert compared > 500


@pytest.mark.parametrize(
    "header",
    [
        '{"shape":(2,3),"fortran_order":True,"descr":">i2"}',
        "  {u'descr': u'<i2', u'fortran_order': False, u'shape': (2L, 3L)}",
        "{'descr': '<i2',\n\t'fortran_order': (False), # note\n 'shape': ((+2), 3,),\r\n}",
        "{'descr': '|S1', 'shape': (), 'descr': '<i2', 'fortran_order': True, 'shape': (6,)}",
        "{'descr': '<i2', 'fortran_order': True, 'shape': ()}",
        "{'descr': '<i2', 'fortran_order': True, 'shape': (2, 0, 3)}",
    ],
)
def test_a_header_that_another_writer_spelled_loads_as_in_numpy(header):
    content = npy_file(header, bytes(range(12)))
    assert_same(mx.load_frombuffer(content), [numbers_from_numpy(content)])


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("zip64", [False, True])
def test_npz_from_numpy_loads_in_order(save, zip64, monkeypatch):
    if zip64:
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1)
    save("a.npz", **EVERYTHING, swapped=MATRIX.astype(">f4", order="F"), zeros=np.zeros(1 << 20))
    assert (b"PK\6\6" in Path("a.npz").read_bytes()[-200:]) == zip64
    expected = EVERYTHING | {"swapped": MATRIX, "zeros": np.zeros(1 << 20)}
    loaded = mx.load("a.npz")
    assert_same(loaded, expected)
    assert list(loaded) == list(expected)


def test_numpy_reads_our_npz():
    mx.save("a.npz", EVERYTHING)
    assert_same(dict(np.load("a.npz")), EVERYTHING)
    assert zipfile.ZipFile("a.npz").testzip() is None


def test_csr_crosses_to_and_from_scipy_and_is_sorted():
    unsorted = scipy.sparse.csr_array((np.float32([1.5, 3, 2]), [1, 2, 0], [0, 1, 1, 3]), shape=(3, 3))
    scipy.sparse.save_npz("a.npz", unsorted)
    assert_same(mx.load("a.npz"), {"": sparse("csr")})
    mx.save("b.npz", sparse("csr"))
    assert_same(scipy.sparse.load_npz("b.npz").toarray(), MATRIX)


def test_dense_arrays_named_like_sparse_parts_stay_dense():
    arrays = {f"a/{part}": values("int64") for part in ("data", "indices", "shape", "format")}
    mx.save("a.npz", arrays)
    assert_same(mx.load("a.npz"), arrays)


@pytest.mark.parametrize("format", ["nchw", "csr", "coo"])
def test_members_that_only_resemble_a_sparse_array_are_read_as_they_are(format):
    np.savez("a.npz", data=MATRIX, shape=[3, 3], format=format)
    with Reader("a.npz") as reader:
        assert_same(list(reader), [MATRIX, np.array([3, 3])])
        assert list(reader.skipped) == ["format"]


def test_members_that_are_not_numbers_do_not_hide_the_others():
    others = {
        "strings": np.array(["cat"]),
        "pickled Python objects": np.array([{}]),
        "dates": np.zeros(1, "M8[D]"),
        "structured records": np.zeros(1, [("a\\'(", [("b", [("c", "f4", (2,))])]), ("é", "i1")]),
    }
    np.savez("a.npz", first=MATRIX, **others, last=MATRIX.T)
    with Reader("a.npz") as reader:
        assert_same(list(reader), [MATRIX, MATRIX.T])
        assert list(reader.skipped) == list(others)
        for name in others:
            assert_raises(ValueError, f"holds {name}", reader.__getitem__, name)


def test_a_safetensors_dtype_that_we_lack_does_not_hide_the_others():
    header = {
        "packed": {"dtype": "F4", "shape": [2], "data_offsets": [0, 1]},
        "plain": {"dtype": "U8", "shape": [1], "data_offsets": [1, 2]},
    }
    Path("a").write_bytes(safetensors_file(json.dumps(header), b"\1\2"))
    with Reader("a") as reader:
        assert (reader["plain"].tolist(), list(reader.skipped)) == ([2], ["packed"])


def test_a_member_needs_no_suffix_as_in_numpy():
    content, other = written(np.save, MATRIX), written(np.save, MATRIX.T)
    archive = zipped(("a", content), ("README", b"words"), ("b.npy", content), ("b", other))
    assert_same(mx.load_frombuffer(archive), {"a": MATRIX, "b": MATRIX})


@pytest.mark.parametrize("kind", ["csr_matrix", "csr_array", "csc_matrix", "coo_array", "lil_matrix", "dok_matrix"])
def test_scipys_matrices_are_saved_as_csr(kind):
    matrix = getattr(scipy.sparse, kind)(MATRIX)
    mx.save("a.npz", matrix)
    assert_same(scipy.sparse.load_npz("a.npz").toarray(), MATRIX)
    mx.save("a.params", {"m": matrix})
    with Writer("b.params", [ArrayInfo("m", "float32", (3, 3), "csr")]) as writer:
        writer.write(matrix)
    assert_same([mx.load("a.params"), mx.load("b.params")], [{"m": sparse("csr")}] * 2)


def test_a_scipy_matrix_with_unsorted_and_repeated_columns_is_saved_and_left_as_it_is():
    matrix = scipy.sparse.csr_array(([1.0, 2.0, 4.0], [2, 0, 2], [0, 3]), shape=(1, 3))
    mx.save("a.params", matrix)
    assert mx.load("a.params")[0].asnumpy().tolist() == [[2, 0, 5]]
    assert (matrix.data.tolist(), matrix.indices.tolist()) == ([1, 2, 4], [2, 0, 2])


def test_metadata_is_text_that_only_safetensors_holds():
    mx.save("a.safetensors", MATRIX, metadata={"format": "pt"})
    assert safetensors.safe_open("a.safetensors", "np").metadata() == {"format": "pt"}
    for path, metadata, words in [
        ("b.npz", {"a": "b"}, "cannot hold metadata"),
        ("b.safetensors", {1: "a"}, "all str"),
    ]:
        with pytest.raises(mx.MXNetError, match=words):
            mx.save(path, MATRIX, metadata=metadata)
    for written_as, read_as in [("null", {}), ('{"step": 3, "a": [true]}', {"step": "3", "a": "[true]"})]:
        Path("a").write_bytes(safetensors_file(f'{{"__metadata__": {written_as}}}'))
        assert Reader("a").metadata == read_as


def test_only_the_finders_own_members_of_a_zip_archive_are_ignored():
    mx.save("a.npz", {"__MACOSX/a": MATRIX})
    with zipfile.ZipFile("a.npz", "a") as archive:
        archive.writestr("__MACOSX/folder/._a.npy", b"a resource fork")
    assert_same(mx.load("a.npz"), {"__MACOSX/a": MATRIX})


def test_safetensors_cross_in_both_directions():
    arrays = {name: array for name, array in EVERYTHING.items() if "complex" not in name}
    safetensors.numpy.save_file(arrays, "theirs.safetensors", metadata={"format": "np"})
    assert_same(mx.load("theirs.safetensors"), arrays)
    mx.save("ours.safetensors", arrays)
    assert_same(safetensors.numpy.load_file("ours.safetensors"), arrays)
    assert list(mx.load("ours.safetensors")) == list(arrays)


def test_safetensors_of_pytorchs_dtypes_are_aligned_and_keep_their_bits():
    torch = pytest.importorskip("torch")
    from safetensors.torch import load_file, save_file

    dtypes = [
        torch.float8_e4m3fn,
        torch.float8_e5m2,
        torch.uint8,
        torch.bfloat16,
        torch.float64,
        torch.complex64,
    ]
    tensors = {str(dtype): torch.arange(1.0, 4.0).to(dtype) for dtype in dtypes}
    save_file(tensors, "theirs.safetensors")
    loaded = mx.load("theirs.safetensors")
    mx.save("ours.safetensors", {name: loaded[name] for name in tensors})
    for name, tensor in load_file("ours.safetensors").items():
        for copied in (tensor, torch.from_dlpack(loaded[name])):
            assert copied.dtype == tensors[name].dtype and copied.data_ptr() % copied.itemsize == 0
            assert copied.view(torch.uint8).equal(tensors[name].view(torch.uint8))


@pytest.mark.parametrize("format", ["params", "npz", "safetensors"])
def test_names_are_data_and_the_content_tells_the_format(format):
    arrays = dict.fromkeys(["../up", "/root", "a\\b", "", "\x1b[2J\n", '"', "名前", "a.npy"], MATRIX)
    Path("inner").mkdir()
    mx.save("inner/file.npy", arrays, format=format)
    assert_same(mx.load("inner/file.npy"), arrays)
    assert_same(mx.load_frombuffer(bytearray(Path("inner/file.npy").read_bytes())), arrays)
    assert sorted(map(str, Path().rglob("*"))) == ["inner", "inner/file.npy"]


def test_a_params_name_need_not_be_text():
    mx.save("checkpoint", {"\udcff": MATRIX})
    assert Path("checkpoint").read_bytes().endswith(b"\1\0\0\0\0\0\0\0\xff")
    assert list(mx.load("checkpoint")) == ["\udcff"]


def test_a_save_sees_queued_work_and_any_layout():
    array = mx.zeros((1000, 1000))
    for _ in range(5):
        array += 1
    mx.save("a.params", [array, array[::-2, :3].T, mx.arange(3).broadcast_to((2, 3))])
    expected = [np.full((1000, 1000), 5), np.full((3, 500), 5), [[0, 1, 2]] * 2]
    assert_same(mx.load("a.params"), [np.float32(array) for array in expected])


@pytest.mark.parametrize(
    ("path", "make", "words"),
    [
        ("a.npy", lambda: [MATRIX, MATRIX], "holds one array, but there are 2"),
        ("a.npy", lambda: {"a": MATRIX}, "cannot hold a name"),
        ("a.npy", lambda: sparse("csr"), "a csr array .* cannot hold; use .params or .npz"),
        ("a.safetensors", lambda: {"a": sparse("row_sparse")}, '"a" is a row_sparse array'),
        ("a.safetensors", lambda: values("complex128"), "complex128 .* use .npz$"),
        ("a.safetensors", lambda: {"__metadata__": MATRIX}, "reserves the name"),
        ("a.params", lambda: values("complex64"), "use .npz or .safetensors"),
        ("a.params", lambda: [values("float32", ()), sparse("csr")], "both scalars and sparse"),
        ("a.npz", lambda: mx.empty(2, dtype="float8_e5m2"), "use .safetensors"),
        ("a.npz", lambda: {"a": sparse("csr"), "a/data": MATRIX}, "among the parts of a sparse array"),
        ("a.npz", lambda: {"a\0b": MATRIX}, "contains a NUL"),
        ("a.npz", lambda: {1: MATRIX}, "must be a str"),
        ("a.npz", lambda: [1, 2], "only arrays can be saved"),
    ],
)
def test_what_a_format_cannot_hold_is_refused_before_anything_is_written(path, make, words):
    with pytest.raises(mx.MXNetError, match=words):
        mx.save(path, make())
    assert not list(Path().iterdir())


def test_a_reader_lists_and_reads_by_name_or_position():
    mx.save("a.params", {"dense": MATRIX, "rows": sparse("row_sparse")})
    with Reader("a.params") as reader:
        assert reader.format == "params"
        assert reader.infos == [
            ("dense", "float32", (3, 3), "default", 36),
            ("rows", "float32", (3, 3), "row_sparse", 40),
        ]
        assert_same([reader["rows"], reader[-2]], [sparse("row_sparse"), MATRIX])
        assert "rows" in reader and "other" not in reader
        assert_raises(KeyError, None, lambda: reader["other"])
        assert_raises(IndexError, None, lambda: reader[2])
    assert_raises(ValueError, "closed", lambda: reader[0])


def test_a_writer_that_ends_early_leaves_no_file():
    infos = [ArrayInfo(name, "float32", (3, 3)) for name in "ab"]
    with pytest.raises(ValueError, match="only 1 of the 2"), Writer("a.npz", infos) as writer:
        writer.write(MATRIX)
    with pytest.raises(ZeroDivisionError), Writer("a.npz", infos[:1]) as writer:
        writer.write(MATRIX)
        raise ZeroDivisionError
    assert not list(Path().iterdir())


@pytest.mark.parametrize("protocol", [2, pickle.HIGHEST_PROTOCOL])
def test_pickling_keeps_dtype_shape_and_storage_type(protocol):
    arrays = {name: mx.asarray(array) for name, array in EVERYTHING.items()}
    arrays |= {"view": mx.array(MATRIX).T[::2], "csr": sparse("csr"), "rows": sparse("row_sparse")}
    restored = pickle.loads(pickle.dumps(arrays, protocol))
    assert_same(restored, arrays)
    assert type(restored["csr"]) is mx.sparse.CSRNDArray
    assert_same(copy.deepcopy(arrays), arrays)


def test_a_sparse_array_with_no_name_stays_at_the_top_level_beside_others():
    arrays = {"labels": np.arange(3), "": sparse("csr"), "other": sparse("row_sparse")}
    mx.save("a.npz", arrays)
    assert_same(scipy.sparse.load_npz("a.npz").toarray(), MATRIX)
    assert_same(mx.load("a.npz"), arrays)


@pytest.mark.parametrize("name", ["data", "indices", "indptr", "shape", "format", "_is_array"])
def test_no_array_takes_the_name_of_a_sparse_part_at_the_top_level(name):
    assert_raises(
        ValueError, f'"{name}" would lie among the parts', mx.save, "a.npz", {"": sparse("csr"), name: MATRIX}
    )
    assert not Path("a.npz").exists()


def test_a_slice_of_a_reader_is_a_list_of_arrays():
    mx.save("a.npz", [MATRIX, MATRIX + 1, MATRIX + 2])
    with Reader("a.npz") as reader:
        assert_same(reader[:0:-1], [MATRIX + 2, MATRIX + 1])
