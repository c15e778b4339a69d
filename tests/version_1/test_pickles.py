"""Pickles that version 0.1.0 wrote.

`objects.<protocol>.pickle` has an object of each class that could be pickled. Its readers name files of `data/` by
relative paths. `names.pickle` has every public function and class, which a pickle names by the module that defined it.
"""

import operator
import pickle
import shutil

import mxbridge as mx
import pytest
from mxbridge import recordio
from version_1.samples import DATA, LABELLED, NAMED_RECORDS, PICKLED_ARRAYS, RECORDS, csr, dense, described, row_sparse


def unpickled(name):
    return pickle.loads((DATA / f"{name}.pickle").read_bytes())


@pytest.fixture(params=range(6), ids="protocol {}".format)
def objects(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(DATA, tmp_path / "data"))
    return unpickled(f"objects.{request.param}")


def test_arrays_of_every_dtype_keep_their_bits():
    assert described(unpickled("arrays")) == described(PICKLED_ARRAYS)


def test_arrays_of_every_storage_type_keep_their_bits(objects):
    expected = [dense("float32", (2, 3)), row_sparse("float16"), csr("int32"), None]
    assert described(objects["arrays"]) == described(expected)


def test_plain_values_keep_their_classes_and_fields(objects):
    info, header, error = objects["info"], objects["header"], objects["error"]
    assert (type(info), info) == (mx.files.ArrayInfo, ("w", "float32", (2, 3), "default", 24))
    assert (type(header), header) == (recordio.IRHeader, (0, 2.5, 7, 9))
    assert type(error) is mx.errors.MXNetFileNotFoundError and "absent" in str(error)
    assert objects["closed file reader"].infos == [(None, "float32", (2, 3), "default", 24)]


@pytest.mark.parametrize("objects", range(2, 6), indirect=True)
def test_contexts_name_the_same_devices(objects):
    """The first two protocols could not pickle one."""
    assert objects["contexts"] == [mx.cpu(3), mx.gpu(1), mx.cpu_pinned(), mx.cpu_shared()]


def test_an_open_reader_starts_at_the_first_record(objects):
    with objects["reader"] as reader:
        assert list(iter(reader.read, None)) == RECORDS


def test_an_indexed_reader_keeps_the_keys_that_its_user_chose(objects):
    with objects["narrowed reader"] as reader:
        assert reader.keys == [2**40, 7]
        assert [recordio.unpack(record)[1] for record in reader] == [LABELLED[2**40][-1], LABELLED[7][-1]]


def test_an_indexed_reader_takes_an_index_that_has_changed_since(objects):
    with recordio.MXIndexedRecordIO("named.idx", "named.rec", "w", key_type=str) as writer:
        writer.write_idx("é b", b"first"), writer.write_idx("cat", b"second")
    with objects["closed indexed reader"] as reader:
        reader.open()
        assert (reader.keys, list(reader)) == (["é b", "cat"], [b"first", b"second"])


def test_a_closed_reader_can_be_opened(objects):
    with objects["closed reader"] as plain, objects["closed indexed reader"] as named:
        assert not plain.is_open and not named.is_open
        plain.open(), named.open()
        assert list(plain) == RECORDS
        assert dict(zip(named.keys, named, strict=True)) == NAMED_RECORDS


def test_a_closed_writer_can_be_opened(objects):
    with objects["closed writer"] as writer:
        assert not writer.is_open and writer.keys == [1]
        writer.open()
        writer.write_idx(5, b"five")
    with recordio.MXIndexedRecordIO("new.idx", "new.rec", "r") as reader:
        assert (reader.keys, list(reader)) == ([5], [b"five"])


def test_each_function_and_class_is_todays_of_that_name():
    names = unpickled("names")
    assert len(names) == 109
    assert names == {name: operator.attrgetter(name)(mx) for name in names}
