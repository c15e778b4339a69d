"""RecordIO files and indexes that version 0.1.0 wrote. `samples.py` says what they hold."""

import io

import numpy as np
import pytest
from mxbridge import recordio
from version_1.samples import DATA, LABELLED, NAMED_RECORDS, RECORDS


def indexed(stem, **options):
    return recordio.MXIndexedRecordIO(DATA / f"{stem}.idx", DATA / f"{stem}.rec", "r", **options)


@pytest.mark.parametrize("source", [str, lambda path: io.BytesIO(path.read_bytes())], ids=["path", "file object"])
def test_records_of_one_piece_and_of_several_are_read_in_order(source):
    with recordio.MXRecordIO(source(DATA / "plain.rec"), "r") as reader:
        assert list(reader) == RECORDS


def test_an_index_from_the_command_line_finds_each_record():
    with indexed("plain") as reader:
        assert [(key, reader.read_idx(key)) for key in reader.keys] == list(enumerate(RECORDS))


def test_packed_records_have_their_keys_labels_and_ids():
    with indexed("indexed") as reader:
        assert reader.keys == list(LABELLED)
        for key, expected in reversed(LABELLED.items()):
            header, content = recordio.unpack(reader.read_idx(key))
            assert (np.asarray(header.label).tolist(), header.id, header.id2, content) == expected


def test_keys_may_be_text():
    with indexed("named", key_type=str) as reader:
        assert {key: reader.read_idx(key) for key in reader.keys} == NAMED_RECORDS
